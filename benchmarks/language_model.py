"""Measures the language-model features. Usage: python -m benchmarks.language_model ACTION TABLE...

scores   Scores `best`, `best-lm` and `best-lm-quick` on the tables' folds, on held-out prompts and on shuffled labels.
speed    Compares tokens per second on one English table with a plain loop, with fewer layers and with a smaller model.
memory   Measures two runs of `train` on 12,000 truncated texts from one Parquet table.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

import pandas as pd

import nli_spark
from benchmarks.measure import NLI_SPARK, measure
from nli_spark.language_models import weights
from nli_spark.language_models.reader import load_embedder

RECIPES = ["best", "best-lm", "best-lm-quick"]
SPEED_TEXTS, SPEED_WORDS = 60, 400
SMALLER_MODELS = [
    (weights.ENGLISH_MODEL, 4),
    (weights.ENGLISH_MODEL, 3),
    (weights.ENGLISH_MODEL, 2),
    ("sentence-transformers/all-MiniLM-L12-v2", 9),
]
MEMORY_TEXTS, MEMORY_WORDS = 12_000, 40
# This baseline uses the same layers and windows as ours, with PyTorch's default precision and threads.
PLAIN_LOOP = """
import json, sys, time, torch, transformers
transformers.logging.set_verbosity_error()
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
model = transformers.AutoModel.from_pretrained(sys.argv[1], num_hidden_layers=int(sys.argv[2])).eval()
texts, started = json.load(sys.stdin), time.monotonic()
with torch.inference_mode():
    for text in texts:
        for ids in tokenizer(text, max_length=256, truncation=True, return_overflowing_tokens=True)["input_ids"]:
            model(torch.tensor([ids]))
print(time.monotonic() - started)
"""


def scores(*tables: str) -> None:
    for table in tables:
        frame = pd.read_json(table, lines=True, dtype=False)
        authors = frame["author"].fillna(frame["id"])
        l1_by_author = frame.groupby(authors)["l1"].first()
        shuffled = frame.assign(
            l1=authors.map(l1_by_author.sample(frac=1, random_state=0).set_axis(l1_by_author.index))
        )
        for name, rows, protocol in [
            ("folds", frame, "fold"),
            ("prompts", frame, "prompt"),
            ("shuffled", shuffled, "fold"),
        ]:
            try:
                result = nli_spark.evaluate(rows, recipe=RECIPES, settings={"protocol": protocol}).results
            except nli_spark.InputError as refusal:
                print(Path(table).stem, name, refusal, sep=" | ", flush=True)
                continue
            cells = [
                f"{100 * system['accuracy']:.1f} / {100 * system['macro_f1']:.1f}, "
                f"{system['calibration']['log_loss']:.3f}"
                for system in result["recipes"].values()
            ]
            majority = f"majority {100 * result['baselines']['majority']:.1f}"
            print(Path(table).stem, name, *cells, majority, sep=" | ", flush=True)


def speed(table: str) -> None:
    texts = truncate(pd.read_json(table, lines=True)["text"][:SPEED_TEXTS], SPEED_WORDS).tolist()
    model = weights.find_pretrained(weights.ENGLISH_MODEL)
    command = [sys.executable, "-c", PLAIN_LOOP, str(model.path), str(model.layer)]
    plain_seconds = float(
        subprocess.run(command, input=json.dumps(texts), capture_output=True, text=True, check=True).stdout
    )
    embedder, started = load_embedder(model), monotonic()
    embedder.pooled_vectors(texts)
    our_seconds, tokens = monotonic() - started, sum(len(ends) for _, ends in embedder.token_directions(texts))
    print(
        f"{model}: plain loop {tokens / plain_seconds:,.0f} tokens/s, family {tokens / our_seconds:,.0f}, "
        f"{plain_seconds / our_seconds:.2f}x"
    )
    for name, layer in SMALLER_MODELS:
        embedder, started = load_embedder(smaller_model := weights.find_pretrained(name, layer)), monotonic()
        embedder.pooled_vectors(texts)
        print(f"{smaller_model}: {our_seconds / (monotonic() - started):.2f} times as fast")


def memory(table: str) -> None:
    corpus = pd.read_parquet(table)
    second_halves = corpus.assign(id=corpus["id"] + "+", text=corpus["text"].str.split(n=MEMORY_WORDS).str[-1])
    enlarged = pd.concat([corpus, second_halves], ignore_index=True)[:MEMORY_TEXTS]
    with TemporaryDirectory() as folder:
        enlarged.assign(text=truncate(enlarged["text"], MEMORY_WORDS)).to_parquet(
            truncated_file := Path(folder, "short.parquet")
        )
        options = ["--column", "l1=language", "--recipe", "best-lm", "--cache", f"{folder}/cache"]
        for run in ("first", "second"):
            measured = measure(*NLI_SPARK, "train", truncated_file, *options, "--model", Path(folder, run))
            notes = json.loads(Path(folder, run, "model.json").read_bytes())["notes"]
            print(
                f"{run} run on {len(enlarged):,} texts: {measured}.",
                *(note for note in notes if note.startswith("Ran ")),
            )


def truncate(texts: pd.Series, words: int) -> pd.Series:
    return texts.str.split().str[:words].str.join(" ")


if __name__ == "__main__":
    actions: dict[str, Callable[..., None]] = {"scores": scores, "speed": speed, "memory": memory}
    actions[sys.argv[1]](*sys.argv[2:])
