"""Reads each source of a study: a small one on the driver, a large one on the executors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pyarrow as pa

from nli_spark import progress
from nli_spark.annotator import Annotator
from nli_spark.corpus.conform import read_part
from nli_spark.corpus.formats import parquet
from nli_spark.corpus.layouts import find_layout, list_files
from nli_spark.corpus.parts import Layout, Listing, ReadOptions, reading, stem
from nli_spark.corpus.schema import DOCUMENTS
from nli_spark.errors import InputError, listing, plural
from nli_spark.rows import DriverRows, Rows, SparkRows
from nli_spark.run import Run
from nli_spark.settings import FileOptions, Filters, Source

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Roughly how much smaller essays are in Parquet than as text.
PARQUET_COMPRESSION = 4
# On the driver `predict` needs no JVM, and scores this much more before starting one would pay.
MORE_FOR_PREDICT = 2
# Each file that the driver fetches from Hadoop costs several calls into the JVM.
MOST_REMOTE_FILES = 20


@dataclass(frozen=True)
class Input:
    """One source of documents, as read and before any filter."""

    name: str
    origin: str
    rows: Rows
    is_test: bool = False
    format: str = "table"
    codes: Mapping[str, str] | None = None
    label: str | None = None
    filter: Filters = field(default_factory=Filters)
    annotator: Annotator | None = None


def read_inputs(run: Run, *, with_test: bool = False) -> list[Input]:
    if not run.study.corpus:
        raise InputError("No corpus was given. Name one after the job, or in a study file.")
    inputs: list[Input] = []
    for role, sources in (("corpus", run.study.corpus), ("test", run.study.test if with_test else [])):
        for source in sources:
            name = source.name or (role if len(sources) == 1 else stem(run.locate(source.path).name))
            while name in [earlier.name for earlier in inputs]:
                name += "+"
            inputs.append(_read(run, source, name, is_test=role == "test"))
    return inputs


def frame_input(run: Run, frame: DataFrame, *, is_test: bool = False) -> Input:
    from nli_spark.corpus.distributed import conform_frame

    name, origin = ("test", "the test DataFrame") if is_test else ("corpus", "the DataFrame")
    return Input(name, origin, SparkRows(conform_frame(frame, origin, read_options(run))), is_test)


def read_options(run: Run, source: Source | None = None) -> ReadOptions:
    """What a source sets wins over `[read]`. Its `where` and the study's both hold."""
    keys = set(FileOptions.model_fields)
    shared = run.study.read.model_dump(include=keys)
    own = source.model_dump(include=keys, exclude_unset=True) if source else {}
    file = FileOptions.model_validate(shared | own | {"columns": shared["columns"] | own.get("columns", {})})
    where = [*run.study.filter.where.items(), *(source.filter.where.items() if source else ())]
    return ReadOptions(file, run.study.limits, tuple(where))


def _read(run: Run, source: Source, name: str, *, is_test: bool) -> Input:
    progress.detail(f"Reading {source.path}")
    location, options = run.locate(source.path), read_options(run, source)
    files = list_files(location)
    format_name, layout = find_layout(location, files, options)
    _account_for_files(run, source.path, files, layout)
    rows: Rows
    if _suits_the_driver(run, files, layout):
        rows = DriverRows(_read_on_driver(files, layout, options))
    else:
        from nli_spark.corpus.distributed import read_on_executors

        rows = SparkRows(read_on_executors(run.workspace, files, layout, options))
    return Input(
        name, source.path, rows, is_test, format_name, layout.codes, source.label, source.filter, layout.annotator
    )


def _account_for_files(run: Run, path: str, files: Listing, layout: Layout) -> None:
    for note in layout.notes:
        run.journal.note(note)
    if unread := sorted(files.sizes.keys() - {part.name for part in layout.parts} - set(layout.indexes)):
        run.journal.note(f"Did not read {plural(len(unread), 'other file')} in {path}: {listing(unread, 3)}.")
    if layout.absent:
        run.journal.warn(
            f"The index of {path} lists {plural(len(layout.absent), 'text')} with no file: {listing(layout.absent, 3)}."
        )


def _suits_the_driver(run: Run, files: Listing, layout: Layout) -> bool:
    if run.study.fitting.engine == "spark-ml":
        return False
    size = sum(
        files.sizes[part.name] * (PARQUET_COMPRESSION if part.parse is parquet.parse else 1) for part in layout.parts
    )
    most = run.study.read.driver_mb * 2**20 * (MORE_FOR_PREDICT if run.job == "predict" else 1)
    return size <= most and (files.root.is_local or len(layout.parts) <= MOST_REMOTE_FILES)


def _read_on_driver(files: Listing, layout: Layout, options: ReadOptions) -> pa.Table:
    documents: list[dict[str, object]] = []
    for part in layout.parts:
        location = files.root / part.name
        with reading(str(location), options.file.encoding):
            documents.extend(read_part(part, location.read_bytes(), options))
    return pa.Table.from_pylist(documents, DOCUMENTS)
