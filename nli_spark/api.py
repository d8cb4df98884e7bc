"""The Python API. Each function takes the caller's session, and leaves it running and as it was.

`settings` holds any keys of a study or recipe, dotted or nested, as `--set` does. Bad input raises
InputError. Progress goes to the logger `nli_spark.progress`, and warnings to `nli_spark`.
"""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

from nli_spark.cluster import on_a_cluster, prepare_executors
from nli_spark.commands.evaluate import write_evaluation
from nli_spark.commands.outcome import output_folder
from nli_spark.commands.sweep import write_sweep
from nli_spark.corpus.loading import Corpus, load_corpus
from nli_spark.corpus.reading import frame_input
from nli_spark.errors import InputError
from nli_spark.features.vectors import Vectors, read_vectors
from nli_spark.learn.model import Model
from nli_spark.learn.model_files import MARKER, write_model
from nli_spark.publish import publish_folder
from nli_spark.registry.store import open_model
from nli_spark.run import Run, open_run
from nli_spark.storage import Location, locate
from nli_spark.studies import evaluation, sweeping, training
from nli_spark.studies.prediction import annotated_for, answer_columns, score_rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

Path = str | os.PathLike[str]
Settings = Mapping[str, Any] | None


class Ngrams(NamedTuple):
    ngrams: DataFrame
    vectors: DataFrame


def mine_ngrams(
    spark: SparkSession,
    documents: DataFrame,
    *,
    out: Path,
    stream: str | None = None,
    min_df: int | None = None,
    max_n: int | None = None,
    settings: Settings = None,
) -> Ngrams:
    """Write what the job `ngrams` does to `out`, and give its two tables as frames that read from there."""
    from nli_spark.commands.ngrams import NGRAMS, VECTORS, write_ngrams

    given = {"out": out, "ngrams.stream": stream, "ngrams.min_df": min_df, "ngrams.max_n": max_n}
    with _open("ngrams", spark, settings, given) as run:
        with output_folder(run) as draft:
            write_ngrams(run, [frame_input(run, documents)], draft)
        return Ngrams(*(spark.read.parquet((run.locate(out) / name).pattern) for name in (NGRAMS, VECTORS)))


def evaluate(
    spark: SparkSession,
    documents: DataFrame,
    *,
    test: DataFrame | None = None,
    recipe: Path | Sequence[Path] | None = None,
    out: Path | None = None,
    settings: Settings = None,
) -> evaluation.Evaluation:
    """Score a recipe, or several side by side, under one protocol. With `out`, also write the job's folder."""
    with (
        _open("evaluate", spark, settings, {"recipe": recipe, "out": out}) as run,
        output_folder(run) if run.study.out else nullcontext() as draft,
    ):
        result = evaluation.evaluate(run, _labelled(run, documents, test))
        if draft:
            write_evaluation(run, result, draft)
        return result


def sweep(
    spark: SparkSession,
    documents: DataFrame,
    *,
    test: DataFrame | None = None,
    recipe: Path | None = None,
    out: Path | None = None,
    settings: Settings = None,
) -> sweeping.Sweep:
    """Score each n and each [1, n] over random splits. With `out`, also write the job's folder."""
    with (
        _open("sweep", spark, settings, {"recipe": recipe, "out": out}) as run,
        output_folder(run) if run.study.out else nullcontext() as draft,
    ):
        result = sweeping.sweep(run, _labelled(run, documents, test))
        if draft:
            write_sweep(run, result, draft)
        return result


def train(
    spark: SparkSession,
    documents: DataFrame,
    *,
    recipe: Path | None = None,
    out: Path | None = None,
    settings: Settings = None,
) -> Model:
    """Fit one model. With `out`, also save it as a model folder."""
    with _open("train", spark, settings, {"recipe": recipe, "model": out}) as run:
        target, overwrite = run.study.model, run.study.overwrite
        with publish_folder(run.locate(target), MARKER, overwrite=overwrite) if target else nullcontext() as draft:
            model = training.train(run, _labelled(run, documents, None))
            if draft:
                write_model(model, draft)
            return model


def predict(spark: SparkSession, documents: DataFrame, model: Model | Path, *, settings: Settings = None) -> DataFrame:
    """A lazy frame with the columns that the job `predict` writes, and a row for each document."""
    if not isinstance(model, Model):
        model = load_model(model, spark=spark)
    with _open("predict", spark, settings, {}) as run:
        model = model.deciding(run.study)
        scored = score_rows(annotated_for(run, frame_input(run, documents), model, lazily=True), model)
    columns = answer_columns(model)
    return scored.to_frame(spark, ["id", *columns.values()]).toDF("id", *columns)


def load_model(path: Path, *, spark: SparkSession | None = None) -> Model:
    """Open a model folder, or a registry's serving model. Only a Hadoop URI needs `spark`."""
    return open_model(_locate(path, spark))


def load_vectors(path: Path, *, spark: SparkSession | None = None) -> Vectors:
    """Load `vectors.parquet`, or the folder that holds it, as (SciPy CSR matrix, ids, labels)."""
    location = _locate(path, spark)
    inner = location / "vectors.parquet"
    return read_vectors(inner if inner.is_dir() else location)


@contextmanager
def _open(job: str, spark: SparkSession, settings: Settings, given: dict[str, Any]) -> Iterator[Run]:
    merged = {**(settings or {}), **{key: value for key, value in given.items() if value is not None}}
    overrides = {key: _plain(value) for key, value in merged.items()}
    context = spark.sparkContext
    python = context.pythonExec
    if not on_a_cluster(spark) and "PYSPARK_PYTHON" not in os.environ:
        context.pythonExec = sys.executable  # the `python3` on the PATH may lack this package
    try:
        with open_run(job, overrides, spark=spark) as run:
            prepare_executors(spark, run.journal)
            yield run
    finally:
        context.pythonExec = python
    for warning in run.journal.warnings:
        logging.getLogger("nli_spark").warning(warning)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _labelled(run: Run, documents: DataFrame, test: DataFrame | None) -> Corpus:
    tests = [] if test is None else [frame_input(run, test, is_test=True)]
    return load_corpus(run, [frame_input(run, documents), *tests], labelled=True)


def _locate(path: Path, spark: SparkSession | None) -> Location:
    def connect() -> SparkSession:
        if spark is None:
            raise InputError(f"Reading {path} needs Spark. Pass your session as spark=.")
        return spark

    return locate(path, connect)
