"""The Python API. docs/python.md is its guide.

`documents` is a path, a pandas or Spark DataFrame, anything that exports Arrow, or a list of dicts or of texts.
`columns` says which column holds a field. `settings` holds any keys of a study or recipe, as `--set` does.
A call whose first parameter is `spark` can leave it out. A caller's session is left running, and as it was.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from nli_spark.api import calls, results
from nli_spark.api.calls import Path, Recipe, Settings, Stream, calling, is_spark, session_first
from nli_spark.api.lazy_predict import predict_lazily
from nli_spark.commands import concordance as concordance_job
from nli_spark.commands import evaluate as evaluate_job
from nli_spark.commands import evidence as evidence_job
from nli_spark.commands import inspect as inspect_job
from nli_spark.commands import ngrams as ngrams_job
from nli_spark.commands import predict as predict_job
from nli_spark.commands import profile as profile_job
from nli_spark.commands import sweep as sweep_job
from nli_spark.commands import train as train_job
from nli_spark.commands import weights as weights_job
from nli_spark.commands.answering import answer
from nli_spark.commands.job import Work
from nli_spark.commands.ngrams import NGRAMS, VECTORS, ngram_tables, write_ngrams
from nli_spark.commands.outputs import output_folder
from nli_spark.commands.run import Run
from nli_spark.corpus.strings import Strings
from nli_spark.errors import InputError
from nli_spark.features.vectors import Vectors, read_vectors
from nli_spark.feedback.journal import Journal
from nli_spark.models.explanation import require_linear
from nli_spark.models.model import Model
from nli_spark.models.model_files import Functions
from nli_spark.readers.columns import EVERY_COLUMN
from nli_spark.readers.numbers import as_number, is_number
from nli_spark.readers.schema import METADATA
from nli_spark.registry.store import open_model
from nli_spark.runners.spark.cluster import require_shared
from nli_spark.runners.spark.session import Connection, is_connect
from nli_spark.settings.paths import is_remote
from nli_spark.storage.locations import Location, as_pattern, locate
from nli_spark.text.edits import EDITS

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

ColumnNames = Mapping[str, str] | None


class Ngrams(NamedTuple):
    ngrams: DataFrame
    vectors: DataFrame


def read_corpus(documents: Any, *, columns: ColumnNames = None, settings: Settings = None) -> pd.DataFrame:
    """Read a corpus in any format that the jobs take, with its L1s named alike and its other columns kept.

    >>> essays = nli_spark.read_corpus("essays.csv", settings={"filter.min_words": 20})
    """
    job = replace(inspect_job.JOB, work=lambda settings: Work(columns=(EVERY_COLUMN,)), prevents_leaks=False)
    with calling(job, None, documents, settings, columns=columns) as run:
        corpus = run.corpus(labelled=False)
        rows = corpus.described("text", "extras").collect().sort_by("doc")
    catalog = corpus.catalog
    extras = pd.DataFrame([json.loads(cells or "{}") for cells in rows["extras"].to_pylist()])
    if EDITS in extras and extras[EDITS].isna().all():  # a stored corpus always has that column
        extras = extras.drop(columns=EDITS)
    for name in extras.select_dtypes(exclude=["number", "bool"]):  # a CSV file has only text
        extras[name] = _as_numbers(extras[name])
    frame = rows.select(["id", "text", *filter(catalog.has, METADATA)]).to_pandas()
    if len(corpus.rows) > 1:  # one table is one source, so its ids and authors must stay apart by themselves
        frame["id"] = Strings.joined("/", catalog["source"], catalog["id"]).tolist()
        if catalog.has("author"):
            frame["author"] = catalog["person"].tolist()
    if not catalog["has_own_id"].any():  # a made-up id would be taken for the text's own, and so change the splits
        frame = frame.drop(columns="id")
    places = pd.DataFrame({name: catalog.numbers(name) for name in ("source", "file", "row")})
    return frame.join(extras).loc[places.sort_values(list(places)).index].reset_index(drop=True)


def inspect(documents: Any, *, columns: ColumnNames = None, settings: Settings = None) -> results.Inspection:
    """Show what a corpus holds, and the ways in which its labels could leak.

    >>> nli_spark.inspect(essays).warnings
    """
    with calling(inspect_job.JOB, None, documents, settings, columns=columns) as run:
        found = inspect_job.inspect(run, run.corpus(labelled=False))
    return results.Inspection(found.summary, found.data, found.views, _journal=run.journal)


def evaluate(
    spark: Any = None,
    documents: Any = None,
    *,
    test: Any = None,
    recipe: Recipe | Sequence[Recipe] | None = None,
    predictions: Any = None,
    out: Path | None = None,
    columns: ColumnNames = None,
    settings: Settings = None,
) -> results.Evaluation:
    """Score a recipe, or several side by side, under one protocol. With `out`, also write the job's folder.

    `predictions` are another system's answers: a file, a table, a Series, or a dict of those by name.

    >>> nli_spark.evaluate(essays, recipe=["best", "bykh2012"]).tables["paired-tests"]
    """
    spark, documents = session_first(spark, documents)
    with calling(
        evaluate_job.JOB, spark, documents, settings, test=test, recipe=recipe, out=out, columns=columns
    ) as run:
        table = run.tables.get("test" if test is not None or run.study.test else "corpus")
        found = evaluate_job.run_evaluate(run, calls.other_answers(predictions, table))
    return results.Evaluation._of(found, run.journal, table if run.study.evaluate.by == "text" else None)


def sweep(
    spark: Any = None,
    documents: Any = None,
    *,
    test: Any = None,
    recipe: Recipe | None = None,
    out: Path | None = None,
    columns: ColumnNames = None,
    settings: Settings = None,
) -> results.Sweep:
    """Score each n and each [1, n] over random splits. With `out`, also write the job's folder.

    >>> nli_spark.sweep(essays, settings={"sweep.streams": "word", "sweep.max_n": 2}).figure()
    """
    spark, documents = session_first(spark, documents)
    with calling(sweep_job.JOB, spark, documents, settings, test=test, recipe=recipe, out=out, columns=columns) as run:
        return results.Sweep._of(sweep_job.run_sweep(run), run.journal)


def train(
    spark: Any = None,
    documents: Any = None,
    *,
    recipe: Recipe | None = None,
    out: Path | None = None,
    columns: ColumnNames = None,
    settings: Settings = None,
) -> Model:
    """Fit one model. With `out`, also save it as a model folder.

    >>> model = nli_spark.train(essays, out="model")
    """
    spark, documents = session_first(spark, documents)
    with calling(train_job.JOB, spark, documents, settings, recipe=recipe, model=out, columns=columns) as run:
        return train_job.run_train(run)


def predict(
    spark: Any = None,
    documents: Any = None,
    model: Model | Path | None = None,
    *,
    columns: ColumnNames = None,
    settings: Settings = None,
) -> Any:
    """What the job `predict` writes, under the input's index. A Spark DataFrame gives a lazy one, in no set order.

    >>> nli_spark.predict(essays, model, settings={"coverage": 0.9})
    """
    spark, documents, model = session_first(spark, documents, model)
    is_lazy = is_spark(documents, "DataFrame")
    model = _model(model, documents.sparkSession if is_lazy else spark)
    with calling(predict_job.JOB, spark, documents, settings, using=model, columns=columns) as run:
        if is_lazy:
            return predict_lazily(run)
        answers = answer(run, run.inputs(), run.model).table.to_pandas()
    return answers if run.study.predict.by == "author" else results.Origin.of(run.tables.get("corpus")).frame(answers)


def explain(
    documents: Any,
    model: Model | Path,
    *,
    against: str | None = None,
    columns: ColumnNames = None,
    settings: Settings = None,
) -> results.Explanations:
    """Show what each word adds to a model's answer, for the first `predict.explained_texts` texts.

    The answer is set against the L1 `against`, or else the runner-up.

    >>> nli_spark.explain(essays.head(2), model).to_frame()
    """
    model = _model(model, None)
    require_linear(model)
    given: dict[str, Any] = {"predict.against": against, "columns": columns}
    with calling(predict_job.JOB, None, documents, settings, using=model, **given) as run:
        model = run.model
        found = predict_job.explanations(run, model, answer(run, run.inputs(), model))
    return results.Explanations(model, found, _journal=run.journal, _origin=results.Origin.of(run.tables.get("corpus")))


def weights(model: Model | Path, *, most: int | None = None) -> pd.DataFrame:
    """List what weighs most for each L1 in a linear model, block by block.

    >>> nli_spark.weights(model, most=5)
    """
    given: dict[str, Any] = {"weights.most": most}
    with calling(weights_job.JOB, None, [], None, using=_model(model, None), **given) as run:
        return pd.DataFrame(weights_job.weights(run))


def evidence(
    documents: Any,
    *,
    stream: Stream = None,
    items: Sequence[str] | None = None,
    labels: Sequence[str] | None = None,
    out: Path | None = None,
    columns: ColumnNames = None,
    settings: Settings = None,
) -> results.Evidence:
    """Test what each L1 over-uses and under-uses, among all L1s or those in `labels`.

    `stream` is a name as `--stream` takes it, a function from an essay to its tokens, or a block of a recipe as a dict.
    `items` are corrected as a family of their own.

    >>> nli_spark.evidence(essays).to_frame()
    """
    given: dict[str, Any] = {"evidence.items": items, "filter.labels": labels, "out": out, "columns": columns}
    given |= calls.naming(stream, "evidence.stream")
    with calling(evidence_job.JOB, None, documents, settings, **given) as run:
        return results.Evidence._of(evidence_job.run_evidence(run), run.journal)


def concordance(
    documents: Any,
    query: str,
    *,
    stream: Stream = None,
    out: Path | None = None,
    columns: ColumnNames = None,
    settings: Settings = None,
) -> results.Concordance:
    """Find a phrase or an error in its contexts, with its rate in each L1. `stream` is as for `evidence`.

    >>> nli_spark.concordance(essays, "depend* on").to_frame()
    """
    given: dict[str, Any] = {"concordance.query": query, "out": out, "columns": columns}
    given |= calls.naming(stream, "concordance.stream")
    with calling(concordance_job.JOB, None, documents, settings, **given) as run:
        found = concordance_job.concordance(run)
    return results.Concordance(found.query, found.rates, found.lines, run.study.concordance.lines, _journal=run.journal)


def profile(
    documents: Any, *, out: Path | None = None, columns: ColumnNames = None, settings: Settings = None
) -> results.Profile:
    """Measure the language of each L1's essays, and of each essay. It needs a parser.

    >>> nli_spark.profile(essays).figure()
    """
    with calling(profile_job.JOB, None, documents, settings, out=out, columns=columns) as run:
        return results.Profile._of(profile_job.run_profile(run), run.journal, run.tables.get("corpus"))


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
    """Write what the job `ngrams` does to `out`, and give its two tables as Spark DataFrames that read from there.

    >>> ngrams, vectors = nli_spark.mine_ngrams(spark, documents, out="ngrams", max_n=3)
    """
    given: dict[str, Any] = {"out": out, "ngrams.stream": stream, "ngrams.min_df": min_df, "ngrams.max_n": max_n}
    with calling(ngrams_job.JOB, spark, documents, settings, **given) as run:
        if is_connect(spark) and is_remote(str(run.study.out)):
            return _written_by_server(spark, run)
        with output_folder(run) as draft:
            require_shared(spark, draft.folder, "the folder to write in")
            write_ngrams(run, run.corpus(labelled=False), draft)
        return Ngrams(*(spark.read.parquet((run.locate(out) / name).pattern) for name in (NGRAMS, VECTORS)))


def load_model(
    path: Path,
    *,
    functions: Functions | None = None,
    language_model: Path | None = None,
    spark: SparkSession | None = None,
) -> Model:
    """Open a model folder, or a registry's serving model. Only a Hadoop URI needs `spark`.

    `functions` gives, by the name of its block, each function of yours that the model was trained with.
    `language_model` says where its pretrained weights are, if they have moved.

    >>> nli_spark.load_model("model").predict(["An essay."])
    """
    journal = Journal()
    model = open_model(_locate(path, spark), journal, functions)
    calls.log_warnings(journal)
    return model.located(os.fspath(language_model)) if language_model else model


def load_results(path: Path, *, spark: SparkSession | None = None) -> results.Result:
    """Open a folder that a job wrote. `evaluate` and `sweep` give what their calls do; others, a record and tables.

    >>> nli_spark.load_results("results").figure("confusion")
    """
    return results.load(_locate(path, spark))


def load_vectors(path: Path, *, spark: SparkSession | None = None) -> Vectors:
    """Load `vectors.parquet`, or the folder that holds it, as (SciPy CSR matrix, ids, labels).

    >>> matrix, ids, labels = nli_spark.load_vectors("ngrams")
    """
    location = _locate(path, spark)
    inner = location / "vectors.parquet"
    return read_vectors(inner if inner.is_dir() else location)


def _as_numbers(column: pd.Series) -> pd.Series:
    """Convert a column whose cells are all numbers. One with a code such as `007`, or a long id, stays text."""
    cells = column.fillna("").astype(str).str.strip()
    is_missing = cells.str.lower().isin(["", "nan"])
    if not all(is_number(cell) and abs(as_number(cell) or 0) < 2**53 for cell in cells[~is_missing].unique()):
        return column
    return pd.to_numeric(cells.str.replace(",", ".").mask(is_missing))


def _model(model: Any, spark: SparkSession | None) -> Model:
    if not isinstance(model, Model | str | os.PathLike):
        raise InputError("The texts come first, and then a model or its path, as in predict(essays, model).")
    return model if isinstance(model, Model) else load_model(model, spark=spark)


def _written_by_server(spark: SparkSession, run: Run) -> Ngrams:
    """A Spark Connect client cannot reach the store, so this writes the two tables alone."""
    runner = run.runner.spark("A DataFrame")
    uri = str(run.study.out).rstrip("/")
    tables = ngram_tables(run, run.corpus(labelled=False))
    for name, rows in {NGRAMS: tables.ngrams, VECTORS: tables.vectors}.items():
        runner.spread(rows).frame.write.parquet(f"{uri}/{name}", "overwrite" if run.study.overwrite else "error")
    return Ngrams(*(spark.read.parquet(as_pattern(f"{uri}/{name}")) for name in (NGRAMS, VECTORS)))


def _locate(path: Path, spark: SparkSession | None) -> Location:
    def remote(uri: str) -> Location:
        if spark is None:
            raise InputError(f"Reading {path} needs Spark. Pass your session as spark=.")
        return Connection(ExitStack(), {}, spark).locate(uri)

    return locate(path, remote)
