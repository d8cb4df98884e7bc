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
        shared_options = [table, "--where", "language=en", "--cache", arguments.cache or f"{folder}/cache"]
        runs = {
            "annotate": ["annotate", *shared_options],
            "annotate again": ["annotate", *shared_options],
            "POS n-grams of every length, annotation cached": ["ngrams", *shared_options, "--stream", "pos"],
        }
        measurements = {}
        for number, (name, command) in enumerate(runs.items()):
            measurements[name] = measure(*NLI_SPARK, *command, "--out", f"{folder}/{number}")
            summary_lines = [
                line for line in measurements[name].output.splitlines() if "Annotated" in line or "Mined" in line
            ]
            print(f"{name}: {measurements[name]}", *summary_lines, sep="\n    ", flush=True)
    plain_loop = measure(sys.executable, "-c", PLAIN_LOOP, table)
    ratio = plain_loop.seconds / measurements["annotate"].seconds
    print(f"nlp.pipe: {plain_loop}; {plain_loop.output.strip()}. Ratio of times: {ratio:.2f}")


if __name__ == "__main__":
    main()
