"""Measures how robust out-of-fold predictions are to typing habits and truncation, and how many texts are unfamiliar.

Usage: python -m benchmarks.trust TABLE.jsonl... [--foreign CORPUS]...
"""

import argparse
import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import nli_spark
from nli_spark.models.model import Model

RETYPINGS: dict[str, Callable[[str], str]] = {
    "capitals": str.upper,
    "lower case": str.lower,
    "title case": lambda text: re.sub(r"(?<!\S)\w", lambda letter: letter[0].upper(), text),
    "quotes": lambda text: re.sub('["“”„«»]([^"“”„«»]*)["“”„«»]', r"« \1 »", text).replace("'", "’"),
    "spacing": lambda text: re.sub(r"([.,;:!?])\s*", r" \1", text).replace(" ", "  "),
    "line breaks": lambda text: "\r\n".join(textwrap.wrap(text, 60, break_long_words=False)),
}
TRUNCATION_WORDS = [5, 20, 60, None]  # None keeps the whole text.


def train_on_folds(table: Path, folds: list[str]) -> Model:
    return nli_spark.train(table, settings={"filter.where.fold": folds})


def top_labels(model: Model, texts: list[str]) -> list[str]:
    return [next(iter(prediction.scores), "") for prediction in model.predict(texts)]


def flag_unfamiliar(model: Model, texts: list[str]) -> list[bool]:
    return ["unfamiliar" in prediction.flags for prediction in model.predict(texts)]


def score_truncated(model: Model, texts: list[str], truth: list[str], words: int | None) -> np.ndarray:
    """Truncate the texts to `words` words, and return a row for each text that gets a prediction.

    A row holds the confidence, whether the prediction is correct, and whether the 90% candidate set has the true L1.
    """
    truncated = pd.DataFrame(
        {"text": [re.sub(rf"(?s)^(\s*(?:\S+\s+){{{words}}}).*", r"\1", text) for text in texts] if words else texts}
    )
    predictions = (
        nli_spark.predict(truncated, model, settings={"coverage": 0.9}).assign(truth=truth).dropna(subset="predicted")
    )
    rows = zip(
        predictions["confidence"],
        predictions["predicted"],
        predictions["candidates"],
        predictions["truth"],
        strict=True,
    )
    return np.array([(confidence, predicted == l1, l1 in candidates) for confidence, predicted, candidates, l1 in rows])


def read_texts(corpus: str) -> list[str]:
    # The id column is ignored, because a treebank's files may use the same ids.
    return nli_spark.read_corpus(corpus, columns={"id": ""})["text"].tolist()


def measure(table: Path, foreign: list[str]) -> None:
    rows = list(map(json.loads, table.read_text("utf-8").splitlines()))
    folds = sorted({str(row["fold"]) for row in rows})
    results: dict[str, list] = defaultdict(list)
    for fold in folds:
        model = train_on_folds(table, [other for other in folds if other != fold])
        texts, truth = ([row[key] for row in rows if str(row["fold"]) == fold] for key in ("text", "l1"))
        results["truth"] += truth
        results["unfamiliar"] += flag_unfamiliar(model, texts)
        for words in TRUNCATION_WORDS:
            results[f"truncated to {words}"] += list(score_truncated(model, texts, truth, words))
        for name, retype in {"as written": str, **RETYPINGS}.items():
            results[name] += top_labels(model, list(map(retype, texts)))
    truth, as_written = results["truth"], np.array(results["as written"])
    print(f"{table.stem}: accuracy {(as_written == truth).mean():.1%}, unfamiliar {np.mean(results['unfamiliar']):.1%}")
    for name in RETYPINGS:
        accuracy_ratio = (np.array(results[name]) == truth).mean() / (as_written == truth).mean()
        changed_share = (as_written != results[name]).mean()
        print(f"  {name}: keeps {accuracy_ratio:.1%} of the accuracy, and changes {changed_share:.1%}")
    for words in TRUNCATION_WORDS:
        outcomes = results[f"truncated to {words}"]
        confidence, accuracy, coverage = np.mean(outcomes, axis=0)
        print(
            f"  {words or 'all'} words: {len(outcomes) / len(truth):.0%} answered, with confidence "
            f"{confidence:.1%}, accuracy {accuracy:.1%} and coverage {coverage:.1%}"
        )
    for corpus in foreign:
        flagged = flag_unfamiliar(train_on_folds(table, folds), read_texts(corpus))
        print(f"  {Path(corpus).name}: {np.mean(flagged):.1%} of {len(flagged):,} texts are unfamiliar")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--foreign", action="append", default=[], help="a corpus of other texts in that language")
    arguments = parser.parse_args()
    for table in arguments.tables:
        measure(table, arguments.foreign)
