"""Measures the Penn-tag accuracy of `nli-spark annotate` on a treebank, using the treebank's own tokens."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.measure import NLI_SPARK, measure
from nli_spark.readers.files import ReadOptions
from nli_spark.readers.formats import conllu
from nli_spark.readers.schema import ANNOTATION_COLUMN
from nli_spark.text.conllu import Token, parse_conllu


def tag_accuracy(gold: Path, tagged: Path) -> float:
    def tokens(path: Path) -> list[Token]:
        documents = sorted(
            (cells.get("id", ""), cells[ANNOTATION_COLUMN])
            for _, cells in conllu.parse(path.read_bytes(), ReadOptions())
        )
        return [token for _, text in documents for sentence in parse_conllu(text) for token in sentence]

    pairs = list(zip(tokens(gold), tokens(tagged), strict=True))
    return sum(gold_token.fine == tagged_token.fine for gold_token, tagged_token in pairs) / len(pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path)
    parser.add_argument("options", nargs=argparse.REMAINDER, help="passed on, to choose another annotator")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        settings = ["--set", "annotator.pretokenized=true", "--cache", folder, *arguments.options]
        measure(*NLI_SPARK, "annotate", arguments.treebank, "--out", out, "--conllu", *settings)
        print(f"{arguments.treebank.name}: {tag_accuracy(arguments.treebank, out / 'corpus.conllu'):.2%}")


if __name__ == "__main__":
    main()
