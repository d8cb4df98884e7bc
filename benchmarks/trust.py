"""How answers stand up to typing habits and to short texts, and how often texts are unfamiliar, out of fold.

python -m benchmarks.trust TABLE.jsonl... [--foreign CORPUS]...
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
CUT_TO = [5, 20, 60, None]  # words


def trained(table: Path, folds: list[str]) -> Model:
    return nli_spark.train(table, settings={"filter.where.fold": folds})


def answers(model: Model, texts: list[str]) -> list[str]:
    return [next(iter(one.scores), "") for one in model.predict(texts)]


def unfamiliar(model: Model, texts: list[str]) -> list[bool]:
    return ["unfamiliar" in one.flags for one in model.predict(texts)]


def cut_answers(model: Model, texts: list[str], truth: list[str], words: int | None) -> np.ndarray:
    """Return each answered text's confidence, whether the answer is right, and whether its 90% set has the true one."""
    cut = pd.DataFrame(
        {"text": [re.sub(rf"(?s)^(\s*(?:\S+\s+){{{words}}}).*", r"\1", text) for text in texts] if words else texts}
    )
    found = nli_spark.predict(cut, model, settings={"coverage": 0.9}).assign(truth=truth).dropna(subset="predicted")
    rows = zip(found["confidence"], found["predicted"], found["candidates"], found["truth"], strict=True)
    return np.array([(confidence, answer == l1, l1 in candidates) for confidence, answer, candidates, l1 in rows])


def texts_of(corpus: str) -> list[str]:
    # A treebank's files may repeat one another's ids.
    return nli_spark.read_corpus(corpus, columns={"id": ""})["text"].tolist()


def measure(table: Path, foreign: list[str]) -> None:
    rows = list(map(json.loads, table.read_text("utf-8").splitlines()))
    folds = sorted({str(row["fold"]) for row in rows})
    found: dict[str, list] = defaultdict(list)
    for fold in folds:
        model = trained(table, [other for other in folds if other != fold])
        texts, truth = ([row[key] for row in rows if str(row["fold"]) == fold] for key in ("text", "l1"))
        found["truth"] += truth
        found["unfamiliar"] += unfamiliar(model, texts)
        for words in CUT_TO:
            found[f"cut to {words}"] += list(cut_answers(model, texts, truth, words))
        for name, retype in {"as written": str, **RETYPINGS}.items():
            found[name] += answers(model, list(map(retype, texts)))
    truth, written = found["truth"], np.array(found["as written"])
    print(f"{table.stem}: accuracy {(written == truth).mean():.1%}, unfamiliar {np.mean(found['unfamiliar']):.1%}")
    for name in RETYPINGS:
        kept = (np.array(found[name]) == truth).mean() / (written == truth).mean()
        print(f"  {name}: keeps {kept:.1%} of the accuracy, and changes {(written != found[name]).mean():.1%}")
    for words in CUT_TO:
        confidence, accuracy, coverage = np.mean(found[f"cut to {words}"], axis=0)
        print(
            f"  {words or 'all'} words: {len(found[f'cut to {words}']) / len(truth):.0%} answered, with confidence "
            f"{confidence:.1%}, accuracy {accuracy:.1%} and coverage {coverage:.1%}"
        )
    for corpus in foreign:
        flagged = unfamiliar(trained(table, folds), texts_of(corpus))
        print(f"  {Path(corpus).name}: {np.mean(flagged):.1%} of {len(flagged):,} texts are unfamiliar")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--foreign", action="append", default=[], help="a corpus of other texts in that language")
    given = parser.parse_args()
    for one in given.tables:
        measure(one, given.foreign)
