"""Times `annotate` on a table's English texts against a plain nlp.pipe loop, and then mines their POS n-grams."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import NLI_SPARK, measure

PLAIN_LOOP = """
import sys, pyarrow.parquet, spacy
texts = pyarrow.parquet.read_table(sys.argv[1], filters=[("language", "=", "en")])["text"].to_pylist()
print(sum(len(doc) for doc in spacy.load("en_core_web_sm", exclude=["ner"]).pipe(texts)), "tokens")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a Parquet file with text and language")
    parser.add_argument("--cache", help="an empty folder in which to keep the annotation afterwards")
    arguments = parser.parse_args()
    table = arguments.table
    with tempfile.TemporaryDirectory() as folder:
        common = [table, "--where", "language=en", "--cache", arguments.cache or f"{folder}/cache"]
        runs = {
            "annotate": ["annotate", *common],
            "annotate again": ["annotate", *common],
            "POS n-grams of every length, annotation cached": ["ngrams", *common, "--stream", "pos"],
        }
        measured = {}
        for number, (name, words) in enumerate(runs.items()):
            measured[name] = measure(*NLI_SPARK, *words, "--out", f"{folder}/{number}")
            facts = [line for line in measured[name].output.splitlines() if "Annotated" in line or "Mined" in line]
            print(f"{name}: {measured[name]}", *facts, sep="\n    ", flush=True)
    plain = measure(sys.executable, "-c", PLAIN_LOOP, table)
    print(
        f"nlp.pipe: {plain}; {plain.output.strip()}. Ratio of times: {plain.seconds / measured['annotate'].seconds:.2f}"
    )


if __name__ == "__main__":
    main()
