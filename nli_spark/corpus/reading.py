"""Reads a corpus: a small one on the driver, a large one on the executors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from nli_spark import progress
from nli_spark.corpus.conform import conform, reading
from nli_spark.corpus.formats import parquet
from nli_spark.corpus.layouts import find_layout
from nli_spark.corpus.parts import Layout, ReadOptions
from nli_spark.corpus.schema import DOCUMENTS
from nli_spark.errors import InputError
from nli_spark.rows import DriverRows, Rows, SparkRows
from nli_spark.run import Run
from nli_spark.settings import Source

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Roughly how much smaller essays are in Parquet than as text.
PARQUET_COMPRESSION = 4


@dataclass(frozen=True)
class Input:
    """One source of documents, as read and before any filter."""

    name: str
    origin: str
    rows: Rows
    is_test: bool = False


def read_inputs(run: Run, *, with_test: bool = False) -> list[Input]:
    if not run.study.corpus:
        raise InputError("No corpus was given. Name one after the job, or in a study file.")
    if len(run.study.corpus) > 1 or len(run.study.test) > 1:
        raise InputError("Give one corpus, and at most one test corpus.")
    sources = [(source, False) for source in run.study.corpus]
    sources += [(source, True) for source in run.study.test if with_test]
    return [
        Input("test" if is_test else "corpus", source.path, _read(run, source), is_test) for source, is_test in sources
    ]


def frame_input(run: Run, frame: DataFrame, *, is_test: bool = False) -> Input:
    from nli_spark.corpus.distributed import conform_frame

    name = "test" if is_test else "corpus"
    origin = "the test DataFrame" if is_test else "the DataFrame"
    options = ReadOptions(where=run.study.filter.where)
    return Input(name, origin, SparkRows(conform_frame(frame, origin, options)), is_test)


def _read(run: Run, source: Source) -> Rows:
    progress.detail(f"Reading {source.path}")
    layout = find_layout(run.locate(source.path))
    options = ReadOptions(where=run.study.filter.where)
    size = sum(part.size * (PARQUET_COMPRESSION if part.parse is parquet.parse else 1) for part in layout.parts)
    if size <= run.study.read.driver_mb * 2**20:
        return DriverRows(_read_on_driver(layout, options))
    from nli_spark.corpus.distributed import read_on_executors

    return SparkRows(read_on_executors(run.workspace, layout, options))


def _read_on_driver(layout: Layout, options: ReadOptions) -> pa.Table:
    documents: list[dict[str, object]] = []
    for part in layout.parts:
        location = layout.root / part.name
        with reading(str(location)):
            documents.extend(conform(part.name, part.parse(location.read_bytes(), options), options))
    return pa.Table.from_pylist(documents, DOCUMENTS)
