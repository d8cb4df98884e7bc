"""Compares each syntactic measure on a treebank's gold trees with its value on spaCy's parse of the same text."""

import argparse
import csv
import tempfile
from pathlib import Path

from benchmarks.measure import NLI_SPARK, measure
from nli_spark.features.families import PROFILE_FAMILIES
from nli_spark.features.families.family import PARSE_LAYERS

ANNOTATORS = {
    "Gold": ["annotator.kind=conllu"],
    "spaCy, given the splits": ["annotator.kind=spacy", "annotator.pretokenized=true"],
    "spaCy, raw text": ["annotator.kind=spacy"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path)
    treebank, columns = parser.parse_args().treebank, []
    for settings in ANNOTATORS.values():
        with tempfile.TemporaryDirectory() as out:
            measure(*NLI_SPARK, "profile", treebank, "--out", out, *(f"--set={setting}" for setting in settings))
            rows = csv.DictReader(Path(out, "profile.csv").read_text("utf-8").splitlines())
            columns.append({row["measure"]: float(row["mean"]) for row in rows})
    print("| Measure |", " | ".join(ANNOTATORS), "|\n|---|---|---|---|")
    for name in [
        "sentence_length",
        *(name for family in PROFILE_FAMILIES.values() if family.layers == PARSE_LAYERS for name in family.names),
    ]:
        print(f"| `{name}` |", " | ".join(f"{column[name]:.2f}" for column in columns), "|")


if __name__ == "__main__":
    main()
