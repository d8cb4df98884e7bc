"""Times `inspect` on 12,100 small files in TOEFL11's layout, and on the same texts in Parquet."""

import argparse
import tempfile
from itertools import cycle, islice
from pathlib import Path
from time import monotonic

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import NLI_SPARK, measure
from nli_spark.commands import inspect
from nli_spark.commands.run import open_run
from nli_spark.readers.named.toefl11 import L1_CODES

ESSAYS = 12_100


def write_corpora(table: Path, folder: Path) -> list[Path]:
    """Write the table's texts, repeated to TOEFL11's size, in both formats. The labels are synthetic."""
    texts = islice(cycle(pq.read_table(table)["text"].to_pylist()), ESSAYS)
    rows = [{"id": f"{n:05}", "text": text, "l1": code} for n, (text, code) in enumerate(zip(texts, cycle(L1_CODES)))]
    responses = folder / "toefl11" / "data" / "text" / "responses"
    for version in ("original", "tokenized"):
        (responses / version).mkdir(parents=True)
        for row in rows:
            (responses / version / f"{row['id']}.txt").write_text(row["text"], "utf-8")
    (responses.parent / "index.csv").write_text("".join(f"{row['id']}.txt,P1,{row['l1']},low\n" for row in rows))
    pq.write_table(pa.Table.from_pylist(rows), folder / "same.parquet")
    return [folder / "toefl11", folder / "same.parquet"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a Parquet file with a column of texts")
    with tempfile.TemporaryDirectory() as folder:
        for corpus in write_corpora(parser.parse_args().table, Path(folder)):
            measured = measure(*NLI_SPARK, "inspect", corpus)
            with open_run(inspect.JOB, {"corpus": str(corpus)}) as run:
                started = monotonic()
                inputs = run.inputs()
                parse_seconds = monotonic() - started
                run.corpus(inputs, labelled=True)
                load_seconds = monotonic() - started
            print(f"{corpus.name}: inspect {measured}; parsed in {parse_seconds:.1f} s, loaded in {load_seconds:.1f} s")


if __name__ == "__main__":
    main()
