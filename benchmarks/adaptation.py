"""Measures adaptation between real corpora, with right and wrong assumptions about the L1s' shares.

Its argument is a folder that holds `tables/`, `other/pelic-sample.jsonl` and `merlin/`.
"""

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import nli_spark

Pair = tuple[str, pd.DataFrame, pd.DataFrame]


def pairs(folder: Path) -> Iterator[Pair]:
    two_l1s = {"filter.labels": "Chinese,Korean"}
    micusp = nli_spark.read_corpus(folder / "tables/micusp-l1.jsonl", settings=two_l1s)
    pelic = nli_spark.read_corpus(folder / "other/pelic-sample.jsonl", columns={"split": ""}, settings=two_l1s)
    pelic = pelic[["id", "text", "l1"]]
    yield "`micusp-l1` to PELIC", micusp, pelic
    yield "PELIC to `micusp-l1`", pelic, micusp
    levels = nli_spark.read_corpus(folder / "merlin").set_index("id")["level"]
    for name in ("merlin-de", "merlin-it"):
        table = nli_spark.read_corpus(folder / f"tables/{name}.jsonl")
        is_basic = table["id"].map(levels).isin(["A1", "A2"])
        yield f"`{name}`, from A1 and A2 to the higher levels", table[is_basic], table[~is_basic]
        yield f"`{name}`, from the higher levels to A1 and A2", table[~is_basic], table[is_basic]


def mean_recalls(source: pd.DataFrame, target: pd.DataFrame) -> list[str]:
    rows = nli_spark.evaluate(source, test=target, adapt=True, settings={"prior": "equal"}).results["across_corpora"]
    return [f"{100 * row['mean_recall']:.1f}" for row in rows]


def one_l1(source: pd.DataFrame, target: pd.DataFrame) -> list[str]:
    """Return the recall on the target's commonest L1 alone: unadapted, and adapted under three priors."""
    label = target["l1"].mode()[0]
    batch = target[target["l1"] == label]
    expected = {name: 9 * (source["l1"].nunique() - 1) if name == label else 1 for name in source["l1"].unique()}

    def recall(adapt_to: pd.DataFrame | None, prior: object) -> str:
        try:
            model = nli_spark.train(source, adapt_to=adapt_to, settings={"prior": prior})
        except nli_spark.InputError:
            return "Refused"
        return f"{100 * (nli_spark.predict(batch, model=model)['predicted'] == label).mean():.1f}"

    return [label, recall(None, None), recall(batch, None), recall(batch, "equal"), recall(batch, expected)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    all_pairs = list(pairs(parser.parse_args().folder))
    logging.disable(logging.WARNING)
    print("| Pair | Within | Unadapted | Adapted | Masked, unadapted | Masked, adapted |\n" + "|---" * 6 + "|")
    for name, source, target in all_pairs:
        cells = mean_recalls(source, target)
        print(f"| {name} | {' | '.join(['–'] * (5 - len(cells)) + cells)} |", flush=True)
    print("\n| Pair | The one L1 | Unadapted | No prior given | `equal` | 90% that L1 |\n" + "|---" * 6 + "|")
    for name, source, target in all_pairs:
        print(f"| {name} | {' | '.join(one_l1(source, target))} |", flush=True)


if __name__ == "__main__":
    main()
