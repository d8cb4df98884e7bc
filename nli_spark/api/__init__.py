"""The Python API. docs/python.md is its guide.

Bad input raises `nli_spark.InputError`, and warnings go to the logger `nli_spark`. A Spark session that you pass in is
left running, with its options restored.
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
from nli_spark.api.calls import PathLike, Recipe, Settings, Stream, align_session_argument, is_spark, open_api_run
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
from nli_spark.commands.job import Work
from nli_spark.commands.ngrams import NGRAMS_FILE, VECTORS_FILE, ngram_tables, write_ngrams
from nli_spark.commands.outputs import output_folder
from nli_spark.commands.predicting import predict_inputs
from nli_spark.commands.run import Run
from nli_spark.corpus.strings import Strings
from nli_spark.errors import InputError
from nli_spark.features.vectors import Vectors, read_vectors
from nli_spark.feedback.journal import Journal
from nli_spark.models.explanation import require_linear
from nli_spark.models.model import Model
from nli_spark.models.model_files import FeatureFunctions
from nli_spark.readers.columns import EVERY_COLUMN
from nli_spark.readers.corrected import with_corrected_text
from nli_spark.readers.numbers import as_number, is_number
from nli_spark.readers.schema import METADATA_FIELDS
from nli_spark.registry.store import open_model
from nli_spark.runners.spark.cluster import require_visible_to_executors
from nli_spark.runners.spark.session import LazySession, is_connect
from nli_spark.settings.paths import is_remote
from nli_spark.storage.locations import Location, escape_glob, locate
from nli_spark.text.edits import EDITS_COLUMN

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

ColumnNames = Mapping[str, str] | None


class Ngrams(NamedTuple):
    """The two tables that `mine_ngrams` writes, as Spark DataFrames."""

    ngrams: DataFrame
    vectors: DataFrame


def read_corpus(documents: Any, *, columns: ColumnNames = None, settings: Settings = None) -> pd.DataFrame:
    """Read a corpus in any supported format, standardising its L1 names and keeping its other columns.

    Parameters
    ----------
    documents : path, DataFrame or list
        A path, a pandas or Spark DataFrame, any object that exports Arrow, or a list of dicts or of texts.
    columns : dict, optional
        The column that holds each field, such as `{"author": "id"}`. By default, columns are recognised by name.
    settings : dict, optional
        Any study or recipe keys, as with `--set`, such as `{"filter.min_words": 50}`.

    Returns
    -------
    pandas.DataFrame
        One row per text, with `text`, whichever of `id`, `l1`, `author` and the other fields the corpus has, and its
        extra columns. If it has corrections, `corrected` holds the corrected text.

    Examples
    --------
    >>> essays = nli_spark.read_corpus("essays.csv", settings={"filter.min_words": 20})
    """
    job = replace(
        inspect_job.JOB, describe_work=lambda settings: Work(extra_columns=(EVERY_COLUMN,)), prevents_leaks=False
    )
    with open_api_run(job, None, documents, settings, columns=columns) as run:
        corpus = run.corpus(labelled=False)
        rows = corpus.documents_with_metadata("text", "extras").collect().sort_by("doc")
    catalog = corpus.catalog
    extras = pd.DataFrame([json.loads(cells or "{}") for cells in rows["extras"].to_pylist()])
    if EDITS_COLUMN in extras and extras[EDITS_COLUMN].isna().all():  # a stored corpus always has that column
        extras = extras.drop(columns=EDITS_COLUMN)
    if EDITS_COLUMN in extras and "corrected" not in extras:
        pairs = map(with_corrected_text, rows["text"].to_pylist(), extras[EDITS_COLUMN])
        extras[[EDITS_COLUMN, "corrected"]] = list(pairs)
    for name in extras.select_dtypes(exclude=["number", "bool"]):  # CSV cells are read as strings
        extras[name] = _as_numbers(extras[name])
    frame = rows.select(["id", "text", *filter(catalog.has_values, METADATA_FIELDS)]).to_pandas()
    if len(corpus.rows) > 1:  # the sources are merged into one table, so keep their ids and authors distinct
        frame["id"] = Strings.concat_ws("/", catalog["source"], catalog["id"]).tolist()
        if catalog.has_values("author"):
            frame["author"] = catalog["person"].tolist()
    if not catalog["has_own_id"].any():  # generated ids would be read back as real ones, changing the splits
        frame = frame.drop(columns="id")
    positions = pd.DataFrame({name: catalog.codes(name) for name in ("source", "file", "row")})
    if table := run.tables.get("corpus"):
        frame = results.InputRows.from_table(table).with_own_ids(frame)
    return frame.join(extras).loc[positions.sort_values(list(positions)).index].reset_index(drop=True)


def inspect(documents: Any, *, columns: ColumnNames = None, settings: Settings = None) -> results.Inspection:
    """Summarise a corpus, and audit it for ways in which its labels could leak.

    Parameters
    ----------
    documents : path, DataFrame or list
        A path, a pandas or Spark DataFrame, any object that exports Arrow, or a list of dicts or of texts.
    columns : dict, optional
        The column that holds each field, such as `{"author": "id"}`. By default, columns are recognised by name.
    settings : dict, optional
        Any study or recipe keys, as with `--set`, such as `{"filter.min_words": 50}`.

    Returns
    -------
    Inspection
        The corpus's counts and the audit's findings.

    Examples
    --------
    >>> nli_spark.inspect(essays).warnings
    """
    with open_api_run(inspect_job.JOB, None, documents, settings, columns=columns) as run:
        inspection = inspect_job.inspect(run, run.corpus(labelled=False))
    return results.Inspection(inspection.summary, inspection.json_data, inspection.tables, _journal=run.journal)


def evaluate(
    spark: Any = None,
    documents: Any = None,
    *,
    test: Any = None,
    adapt: bool | None = None,
    recipe: Recipe | Sequence[Recipe] | None = None,
    predictions: Any = None,
    out: PathLike | None = None,
    columns: ColumnNames = None,
    settings: Settings = None,
) -> results.Evaluation:
    """Train and score a recipe, or several on the same splits, under one evaluation protocol.

    Parameters
    ----------
    spark : SparkSession, optional
        The session to use. It can be left out, so that `documents` comes first. A Spark DataFrame supplies its own.
    documents : path, DataFrame or list
        A path, a pandas or Spark DataFrame, any object that exports Arrow, or a list of dicts or of texts.
    test : path, DataFrame or list, optional
        A separate corpus to score on, in any form that `documents` takes.
    adapt : bool, optional
        Whether to also learn from the texts of `test`, without their labels. The scores are then transductive.
    recipe : str, path, dict or list, optional
        The features and classifier: a built-in recipe's name, a recipe file or a dict. A list compares several. The
        default is `"best"`.
    predictions : path, DataFrame, Series, list or dict, optional
        Another system's predictions to compare with, or a dict of several by system name. They are matched by `id`, by
        pandas index or, for a list, by position.
    out : path, optional
        A folder in which to also write the files of the job with the same name.
    columns : dict, optional
        The column that holds each field, such as `{"author": "id"}`. By default, columns are recognised by name.
    settings : dict, optional
        Any study or recipe keys, as with `--set`, such as `{"filter.min_words": 50}`.

    Returns
    -------
    Evaluation
        The scores, predictions, tables and figures.

    Examples
    --------
    >>> nli_spark.evaluate(essays, recipe=["best", "bykh2012"]).tables["paired-tests"]
    """
    spark, documents = align_session_argument(spark, documents)
    overrides: dict[str, Any] = {"evaluate.adapt": adapt, "recipe": recipe, "out": out, "columns": columns}
    with open_api_run(evaluate_job.JOB, spark, documents, settings, test=test, **overrides) as run:
        table = run.tables.get("test" if test is not None or run.study.test else "corpus")
        evaluation = evaluate_job.run_evaluate(run, calls.external_predictions(predictions, table))
    return results.Evaluation._from_job_result(
        evaluation, run.journal, table if run.study.evaluate.by == "text" else None
    )


def sweep(
    spark: Any = None,
    documents: Any = None,
    *,
    test: Any = None,
    recipe: Recipe | None = None,
    out: PathLike | None = None,
    columns: ColumnNames = None,
    settings: Settings = None,
) -> results.Sweep:
    """Score n-grams of each length n, and of each range [1, n], by default over random splits.

    Parameters
    ----------
    spark : SparkSession, optional
        The session to use. It can be left out, so that `documents` comes first. A Spark DataFrame supplies its own.
    documents : path, DataFrame or list
        A path, a pandas or Spark DataFrame, any object that exports Arrow, or a list of dicts or of texts.
    test : path, DataFrame or list, optional
        A separate corpus to score on, in any form that `documents` takes.
    recipe : str, path or dict, optional
        The recipe that supplies the classifier, `min_df` and the weighting. The default is `"bykh2012"`.
    out : path, optional
        A folder in which to also write the files of the job with the same name.
    columns : dict, optional
        The column that holds each field, such as `{"author": "id"}`. By default, columns are recognised by name.
    settings : dict, optional
        Any study or recipe keys, as with `--set`, such as `{"filter.min_words": 50}`.

    Returns
    -------
    Sweep
        The scores of every stream and n-gram range.

    Examples
    --------
    >>> nli_spark.sweep(essays, settings={"sweep.streams": "word", "sweep.max_n": 2}).figure()
    """
    spark, documents = align_session_argument(spark, documents)
    with open_api_run(
        sweep_job.JOB, spark, documents, settings, test=test, recipe=recipe, out=out, columns=columns
    ) as run:
        return results.Sweep._from_job_result(sweep_job.run_sweep(run), run.journal)


def train(
    spark: Any = None,
    documents: Any = None,
    *,
    recipe: Recipe | None = None,
    adapt_to: Any = None,
    out: PathLike | None = None,
    columns: ColumnNames = None,
    settings: Settings = None,
) -> Model:
    """Train one model on a corpus.

    Parameters
    ----------
    spark : SparkSession, optional
        The session to use. It can be left out, so that `documents` comes first. A Spark DataFrame supplies its own.
    documents : path, DataFrame or list
        A path, a pandas or Spark DataFrame, any object that exports Arrow, or a list of dicts or of texts.
    recipe : str, path or dict, optional
        The features and classifier: a built-in recipe's name, a recipe file or a dict. The default is `"best"`.
    adapt_to : path, DataFrame or list, optional
        Unlabelled texts of the kind that the model is for. The setting `prior` gives the L1s' expected shares in them.
    out : path, optional
        A folder in which to also save the model, for `load_model`.
    columns : dict, optional
        The column that holds each field, such as `{"author": "id"}`. By default, columns are recognised by name.
    settings : dict, optional
        Any study or recipe keys, as with `--set`, such as `{"filter.min_words": 50}`.

    Returns
    -------
    Model
        The trained model, with `predict`, `labels` and `record`.

    Examples
    --------
    >>> model = nli_spark.train(essays, out="model")
    """
    spark, documents = align_session_argument(spark, documents)
    with open_api_run(
        train_job.JOB, spark, documents, settings, adapt_to=adapt_to, recipe=recipe, model=out, columns=columns
    ) as run:
        return train_job.run_train(run)


def predict(
    spark: Any = None,
    documents: Any = None,
    model: Model | PathLike | None = None,
    *,
    columns: ColumnNames = None,
    settings: Settings = None,
) -> Any:
    """Predict the L1 of each text with a trained model.

    Parameters
    ----------
    spark : SparkSession, optional
        The session to use. It can be left out, so that `documents` comes first. A Spark DataFrame supplies its own.
    documents : path, DataFrame or list
        A path, a pandas or Spark DataFrame, any object that exports Arrow, or a list of dicts or of texts.
    model : Model or path
        A trained model, or the path of a model folder or registry.
    columns : dict, optional
        The column that holds each field, such as `{"author": "id"}`. By default, columns are recognised by name.
    settings : dict, optional
        Any study or recipe keys, as with `--set`, such as `{"filter.min_words": 50}`.

    Returns
    -------
    pandas.DataFrame or pyspark.sql.DataFrame
        The table that the `predict` job writes, under the input's index: `id`, `predicted`, a score for each L1 and, if
        the model has probabilities, `confidence`, `ranking`, `flags` and `prior`. A Spark DataFrame gives a lazy Spark
        DataFrame, in no fixed order.

    Examples
    --------
    >>> nli_spark.predict(essays, model, settings={"coverage": 0.9})
    """
    spark, documents, model = align_session_argument(spark, documents, model)
    is_lazy = is_spark(documents, "DataFrame")
    model = _as_model(model, documents.sparkSession if is_lazy else spark)
    with open_api_run(predict_job.JOB, spark, documents, settings, trained_model=model, columns=columns) as run:
        if is_lazy:
            return predict_lazily(run)
        predictions = predict_inputs(run, run.inputs(), run.model).table.to_pandas()
    return (
        predictions
        if run.study.predict.by == "author"
        else results.InputRows.from_table(run.tables.get("corpus")).align(predictions)
    )


def explain(
    documents: Any,
    model: Model | PathLike,
    *,
    against: str | None = None,
    columns: ColumnNames = None,
    settings: Settings = None,
) -> results.Explanations:
    """Show how much each word contributes to a linear model's predictions.

    Only the first `predict.explained_texts` texts (50 by default) are explained.

    Parameters
    ----------
    documents : path, DataFrame or list
        A path, a pandas or Spark DataFrame, any object that exports Arrow, or a list of dicts or of texts.
    model : Model or path
        A trained model, or the path of a model folder or registry.
    against : str, optional
        The L1 to contrast the prediction with. The default is the runner-up.
    columns : dict, optional
        The column that holds each field, such as `{"author": "id"}`. By default, columns are recognised by name.
    settings : dict, optional
        Any study or recipe keys, as with `--set`, such as `{"filter.min_words": 50}`.

    Returns
    -------
    Explanations
        Each word's contribution to the margin between the two L1s.

    Examples
    --------
    >>> nli_spark.explain(essays.head(2), model).to_frame()
    """
    model = _as_model(model, None)
    require_linear(model)
    overrides: dict[str, Any] = {"predict.against": against, "columns": columns}
    with open_api_run(predict_job.JOB, None, documents, settings, trained_model=model, **overrides) as run:
        model = run.model
        explanations = predict_job.explanations(run, model, predict_inputs(run, run.inputs(), model))
    return results.Explanations(
        model, explanations, _journal=run.journal, _origin=results.InputRows.from_table(run.tables.get("corpus"))
    )


def weights(model: Model | PathLike, *, most: int | None = None) -> pd.DataFrame:
    """List the features with the largest weights for each L1 in a linear model.

    Parameters
    ----------
    model : Model or path
        A trained model, or the path of a model folder or registry.
    most : int, optional
        How many features to list for each L1 and feature block. The default is 10.

    Returns
    -------
    pandas.DataFrame
        The columns `l1`, `block`, `feature` and `weight`.

    Examples
    --------
    >>> nli_spark.weights(model, most=5)
    """
    overrides: dict[str, Any] = {"weights.most": most}
    with open_api_run(weights_job.JOB, None, [], None, trained_model=_as_model(model, None), **overrides) as run:
        return pd.DataFrame(weights_job.weights(run))


def evidence(
    documents: Any,
    *,
    stream: Stream = None,
    items: Sequence[str] | None = None,
    labels: Sequence[str] | None = None,
    out: PathLike | None = None,
    columns: ColumnNames = None,
    settings: Settings = None,
) -> results.Evidence:
    """Test which n-grams or other items each L1 over-uses and under-uses, compared with the other L1s.

    Parameters
    ----------
    documents : path, DataFrame or list
        A path, a pandas or Spark DataFrame, any object that exports Arrow, or a list of dicts or of texts.
    stream : str, callable or dict, optional
        What to count. A name that `--stream` accepts, a function from an essay to its tokens, or a recipe's feature
        block as a dict. The default is `"word"`.
    items : list of str, optional
        Items of your own choice to test. They are adjusted for multiple testing separately from the rest.
    labels : list of str, optional
        The L1s to compare. The default is all of them.
    out : path, optional
        A folder in which to also write the files of the job with the same name.
    columns : dict, optional
        The column that holds each field, such as `{"author": "id"}`. By default, columns are recognised by name.
    settings : dict, optional
        Any study or recipe keys, as with `--set`, such as `{"filter.min_words": 50}`.

    Returns
    -------
    Evidence
        The phrases found, with their rates, tests and example lines.

    Examples
    --------
    >>> nli_spark.evidence(essays).to_frame()
    """
    overrides: dict[str, Any] = {"evidence.items": items, "filter.labels": labels, "out": out, "columns": columns}
    overrides |= calls.stream_settings(stream, "evidence.stream")
    with open_api_run(evidence_job.JOB, None, documents, settings, **overrides) as run:
        found = evidence_job.run_evidence(run)
        return results.Evidence._from_job_result(replace(found, all_tests=found.all_tests.collect()), run.journal)


def concordance(
    documents: Any,
    query: str,
    *,
    stream: Stream = None,
    out: PathLike | None = None,
    columns: ColumnNames = None,
    settings: Settings = None,
) -> results.Concordance:
    """Find every occurrence of a phrase or an error in context, with its rate in each L1.

    Parameters
    ----------
    documents : path, DataFrame or list
        A path, a pandas or Spark DataFrame, any object that exports Arrow, or a list of dicts or of texts.
    query : str
        What to search for. It may contain wildcards, alternatives and part-of-speech tags.
    stream : str, callable or dict, optional
        A stream, as for `evidence`, whose tokens are matched exactly. By default, words and tags are searched.
    out : path, optional
        A folder in which to also write the files of the job with the same name.
    columns : dict, optional
        The column that holds each field, such as `{"author": "id"}`. By default, columns are recognised by name.
    settings : dict, optional
        Any study or recipe keys, as with `--set`, such as `{"filter.min_words": 50}`.

    Returns
    -------
    Concordance
        The matching lines and the rates.

    Examples
    --------
    >>> nli_spark.concordance(essays, "depend* on").to_frame()
    """
    overrides: dict[str, Any] = {"concordance.query": query, "out": out, "columns": columns}
    overrides |= calls.stream_settings(stream, "concordance.stream")
    with open_api_run(concordance_job.JOB, None, documents, settings, **overrides) as run:
        result = concordance_job.concordance(run)
    return results.Concordance(
        result.query, result.rates, result.lines, run.study.concordance.lines, _journal=run.journal
    )


def profile(
    documents: Any, *, out: PathLike | None = None, columns: ColumnNames = None, settings: Settings = None
) -> results.Profile:
    """Compute linguistic measures for each essay, and compare them between L1s. This needs a parser.

    Parameters
    ----------
    documents : path, DataFrame or list
        A path, a pandas or Spark DataFrame, any object that exports Arrow, or a list of dicts or of texts.
    out : path, optional
        A folder in which to also write the files of the job with the same name.
    columns : dict, optional
        The column that holds each field, such as `{"author": "id"}`. By default, columns are recognised by name.
    settings : dict, optional
        Any study or recipe keys, as with `--set`, such as `{"filter.min_words": 50}`.

    Returns
    -------
    Profile
        The measures by essay and by L1.

    Examples
    --------
    >>> nli_spark.profile(essays).figure()
    """
    with open_api_run(profile_job.JOB, None, documents, settings, out=out, columns=columns) as run:
        return results.Profile._from_job_result(profile_job.run_profile(run), run.journal, run.tables.get("corpus"))


def mine_ngrams(
    spark: SparkSession,
    documents: DataFrame,
    *,
    out: PathLike,
    stream: str | None = None,
    min_df: int | None = None,
    max_n: int | None = None,
    settings: Settings = None,
) -> Ngrams:
    """Mine a corpus's recurring n-grams on Spark, and write the files of the `ngrams` job.

    Parameters
    ----------
    spark : SparkSession
        The session to use.
    documents : pyspark.sql.DataFrame
        The corpus.
    out : path
        The folder to write.
    stream : str, optional
        The tokens to mine, such as `"pos"` or `"char"`. The default is `"word"`.
    min_df : int, optional
        The fewest documents in which an n-gram must occur. The default is 2.
    max_n : int, optional
        The greatest n-gram length. By default there is no limit.
    settings : dict, optional
        Any study or recipe keys, as with `--set`, such as `{"filter.min_words": 50}`.

    Returns
    -------
    ngrams : pyspark.sql.DataFrame
        One row per n-gram, read from `out`.
    vectors : pyspark.sql.DataFrame
        One row per document, with its binary feature vector, read from `out`.

    Examples
    --------
    >>> ngrams, vectors = nli_spark.mine_ngrams(spark, documents, out="ngrams", max_n=3)
    """
    overrides: dict[str, Any] = {"out": out, "ngrams.stream": stream, "ngrams.min_df": min_df, "ngrams.max_n": max_n}
    with open_api_run(ngrams_job.JOB, spark, documents, settings, **overrides) as run:
        if is_connect(spark) and is_remote(str(run.study.out)):
            return _write_on_connect_server(spark, run)
        with output_folder(run) as draft:
            require_visible_to_executors(spark, draft.folder, "the folder to write in")
            write_ngrams(run, run.corpus(labelled=False), draft)
        return Ngrams(
            *(spark.read.parquet((run.locate(out) / name).glob_pattern) for name in (NGRAMS_FILE, VECTORS_FILE))
        )


def load_model(
    path: PathLike,
    *,
    functions: FeatureFunctions | None = None,
    language_model: PathLike | None = None,
    spark: SparkSession | None = None,
) -> Model:
    """Load a model folder, or the version that a registry currently serves.

    Parameters
    ----------
    path : path
        The model folder or registry.
    functions : dict, optional
        Each function of yours that the model was trained with, by the name of its feature block. A model stores no
        code.
    language_model : path, optional
        The folder of the model's pretrained weights, if they have moved.
    spark : SparkSession, optional
        Needed only if `path` is a Hadoop URI.

    Returns
    -------
    Model
        The trained model, with `predict`, `labels` and `record`.

    Examples
    --------
    >>> nli_spark.load_model("model").predict(["An essay."])
    """
    journal = Journal()
    model = open_model(_locate(path, spark), journal, functions)
    calls.log_warnings(journal)
    return model.with_verified_weights(os.fspath(language_model)) if language_model else model


def load_results(path: PathLike, *, spark: SparkSession | None = None) -> results.Result:
    """Load the output folder of a job.

    Parameters
    ----------
    path : path
        The folder that the job wrote.
    spark : SparkSession, optional
        Needed only if `path` is a Hadoop URI.

    Returns
    -------
    Evaluation, Sweep or SavedRun
        For `evaluate` and `sweep`, the class that the function returns. For any other job, a `SavedRun`.

    Examples
    --------
    >>> nli_spark.load_results("results").figure("confusion")
    """
    return results.load(_locate(path, spark))


def load_vectors(path: PathLike, *, spark: SparkSession | None = None) -> Vectors:
    """Load the document vectors that `mine_ngrams` or the `ngrams` job wrote.

    Parameters
    ----------
    path : path
        `vectors.parquet`, or the folder that contains it.
    spark : SparkSession, optional
        Needed only if `path` is a Hadoop URI.

    Returns
    -------
    matrix : scipy.sparse.csr_array
        A binary matrix with one row per document and one column per n-gram.
    ids : list of str
        The id of each row.
    labels : list of str or None
        The L1 of each row.

    Examples
    --------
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


def _as_model(model: Any, spark: SparkSession | None) -> Model:
    if not isinstance(model, Model | str | os.PathLike):
        raise InputError("The texts come first, and then a model or its path, as in predict(essays, model).")
    return model if isinstance(model, Model) else load_model(model, spark=spark)


def _write_on_connect_server(spark: SparkSession, run: Run) -> Ngrams:
    """Have the Spark Connect server write just the two tables, since the client cannot reach the remote store."""
    runner = run.runner.require_spark("A DataFrame")
    uri = str(run.study.out).rstrip("/")
    tables = ngram_tables(run, run.corpus(labelled=False))
    for name, rows in {NGRAMS_FILE: tables.ngrams, VECTORS_FILE: tables.vectors}.items():
        runner.distribute(rows).frame.write.parquet(f"{uri}/{name}", "overwrite" if run.study.overwrite else "error")
    return Ngrams(*(spark.read.parquet(escape_glob(f"{uri}/{name}")) for name in (NGRAMS_FILE, VECTORS_FILE)))


def _locate(path: PathLike, spark: SparkSession | None) -> Location:
    def locate_remote(uri: str) -> Location:
        if spark is None:
            raise InputError(f"Reading {path} needs Spark. Pass your session as spark=.")
        return LazySession(ExitStack(), {}, spark).locate(uri)

    return locate(path, locate_remote)
