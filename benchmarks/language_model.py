"""The language-model family. Usage: python -m benchmarks.language_model ACTION TABLE...

scores   `best`, `best-lm` and `best-lm-quick` on the tables' folds, with prompts held out, and with shuffled labels
speed    tokens a second on one English table, against a plain loop; and with fewer layers or a smaller model
memory   two runs of `train` on 12,000 shortened texts from one Parquet table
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
TEXTS, WORDS = 60, 400
LESSER = [
    (weights.ENGLISH_MODEL, 4),
    (weights.ENGLISH_MODEL, 3),
    (weights.ENGLISH_MODEL, 2),
    ("sentence-transformers/all-MiniLM-L12-v2", 9),
]
MANY, SHORTENED = 12_000, 40
# The same layers and windows, with the runtime's default precision and threads.
PLAIN_LOOP = """
import json, sys, time, torch, transformers
transformers.logging.set_verbosity_error()
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
model = transformers.AutoModel.from_pretrained(sys.argv[1], num_hidden_layers=int(sys.argv[2])).eval()
texts, began = json.load(sys.stdin), time.monotonic()
with torch.inference_mode():
    for text in texts:
        for ids in tokenizer(text, max_length=256, truncation=True, return_overflowing_tokens=True)["input_ids"]:
            model(torch.tensor([ids]))
print(time.monotonic() - began)
"""


def scores(*tables: str) -> None:
    for table in tables:
        frame = pd.read_json(table, lines=True, dtype=False)
        authors = frame["author"].fillna(frame["id"])
        of_author = frame.groupby(authors)["l1"].first()
        shuffled = frame.assign(l1=authors.map(of_author.sample(frac=1, random_state=0).set_axis(of_author.index)))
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
                f"{100 * one['accuracy']:.1f} / {100 * one['macro_f1']:.1f}, {one['calibration']['log_loss']:.3f}"
                for one in result["recipes"].values()
            ]
            majority = f"majority {100 * result['baselines']['majority']:.1f}"
            print(Path(table).stem, name, *cells, majority, sep=" | ", flush=True)


def speed(table: str) -> None:
    texts = shortened(pd.read_json(table, lines=True)["text"][:TEXTS], WORDS).tolist()
    model = weights.find_pretrained(weights.ENGLISH_MODEL)
    command = [sys.executable, "-c", PLAIN_LOOP, str(model.path), str(model.layer)]
    plain = float(subprocess.run(command, input=json.dumps(texts), capture_output=True, text=True, check=True).stdout)
    reader, began = load_embedder(model), monotonic()
    reader.pooled_vectors(texts)
    ours, tokens = monotonic() - began, sum(len(ends) for _, ends in reader.token_directions(texts))
    print(f"{model}: plain loop {tokens / plain:,.0f} tokens/s, family {tokens / ours:,.0f}, {plain / ours:.2f}x")
    for name, layer in LESSER:
        reader, began = load_embedder(lesser := weights.find_pretrained(name, layer)), monotonic()
        reader.pooled_vectors(texts)
        print(f"{lesser}: {ours / (monotonic() - began):.2f} times as fast")


def memory(table: str) -> None:
    given = pd.read_parquet(table)
    second_halves = given.assign(id=given["id"] + "+", text=given["text"].str.split(n=SHORTENED).str[-1])
    many = pd.concat([given, second_halves], ignore_index=True)[:MANY]
    with TemporaryDirectory() as folder:
        many.assign(text=shortened(many["text"], SHORTENED)).to_parquet(short := Path(folder, "short.parquet"))
        options = ["--column", "l1=language", "--recipe", "best-lm", "--cache", f"{folder}/cache"]
        for run in ("first", "second"):
            measured = measure(*NLI_SPARK, "train", short, *options, "--model", Path(folder, run))
            notes = json.loads(Path(folder, run, "model.json").read_bytes())["notes"]
            print(f"{run} run on {len(many):,} texts: {measured}.", *(one for one in notes if one.startswith("Ran ")))


def shortened(texts: pd.Series, words: int) -> pd.Series:
    return texts.str.split().str[:words].str.join(" ")


if __name__ == "__main__":
    actions: dict[str, Callable[..., None]] = {"scores": scores, "speed": speed, "memory": memory}
    actions[sys.argv[1]](*sys.argv[2:])
