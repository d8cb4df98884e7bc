"""Conversion of an API call's arguments into a run, with its session, settings, recipes and inputs."""

from __future__ import annotations

import logging
import os
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from threading import current_thread, main_thread
from typing import Any

import numpy as np
import pandas as pd

from nli_spark.commands.job import Job
from nli_spark.commands.run import InMemoryInputs, Run, open_run
from nli_spark.errors import InputError, quote_list
from nli_spark.feedback.display import showing_progress_if_interactive
from nli_spark.feedback.journal import Journal
from nli_spark.models.model import Model
from nli_spark.readers.files import stem
from nli_spark.readers.in_memory import InMemoryTable, as_table
from nli_spark.runners.interrupts import cancelling_on_signals, ending_on_signals
from nli_spark.runners.spark.installed import require_supported
from nli_spark.runners.spark.session import is_connect, with_our_python
from nli_spark.settings.study import as_list

PathLike = str | os.PathLike[str]
Settings = Mapping[str, Any] | None
Recipe = PathLike | Mapping[str, Any]
Stream = str | Callable[[Any], Any] | Mapping[str, Any] | None
_PYTHON_USAGE_NOTE = (
    "In Python, --column text=NAME is columns={'text': 'NAME'}, and --set KEY=VALUE is settings={'KEY': VALUE}. "
    "docs/reference/settings.md gives the key of every other flag."
)
_MAX_FILE_NAME_LENGTH = 250


@contextmanager
def open_api_run(
    job: Job,
    spark: Any,
    documents: Any,
    settings: Settings,
    *,
    test: Any = None,
    adapt_to: Any = None,
    trained_model: Model | None = None,  # the model to score with
    quiet: bool = False,  # hides the progress display
    **extra_settings: Any,
) -> Iterator[Run]:
    """Open a run of `job` for an API call, and log its warnings afterwards.

    `extra_settings` override `settings` unless they are None.
    """
    if documents is None:
        raise InputError("No corpus was given. Give a path, a table or a list of texts.")
    overrides = {**(settings or {}), **{key: value for key, value in extra_settings.items() if value is not None}}
    overrides |= {f"read.columns.{field}": name for field, name in overrides.pop("columns", {}).items()}
    tables, frames = {}, {}
    for role, data in {"corpus": documents, "test": test, "adapt_to": adapt_to}.items():
        if is_spark(data, "DataFrame"):
            frames[role] = data
            spark = spark or data.sparkSession
        elif _is_path(data):
            overrides[role] = data
        elif data is not None:
            tables[role] = data
    in_memory = InMemoryInputs(spark, tables, frames, _extract_inline_recipes(overrides), trained_model)
    if spark:
        require_supported(spark.version)
    try:
        with (
            ending_on_signals([signal.SIGINT]) if current_thread() is main_thread() else nullcontext(),
            cancelling_on_signals(spark.sparkContext) if spark and not is_connect(spark) else nullcontext(),
            nullcontext() if quiet else showing_progress_if_interactive(),
            with_our_python(spark) if spark else nullcontext(),
            open_run(
                job, {key: _paths_as_strings(value) for key, value in overrides.items()}, in_memory=in_memory
            ) as run,
        ):
            yield run
    except InputError as error:
        if " --" in str(error):
            error.add_note(_PYTHON_USAGE_NOTE)
        raise
    log_warnings(run.journal)


def stream_settings(stream: Stream, key: str) -> dict[str, Any]:
    """Return the settings that set `key` to a stream. A function or block is wrapped in a recipe of its own."""
    if stream is None or isinstance(stream, str):
        return {key: stream}
    block = stream if isinstance(stream, Mapping) else {"stream": stream}
    return {key: "own", "recipe": {"features": {"own": dict(block)}}}


def align_session_argument(*arguments: Any) -> Sequence[Any]:
    """Return the arguments with the session first, shifting the positional ones along if it was left out."""
    first, *others = arguments
    if first is None or is_spark(first, "SparkSession"):
        return arguments
    empty_index = next((index for index, argument in enumerate(others) if argument is None), None)
    if empty_index is None:
        raise InputError(
            "There are too many positional arguments. Give all but the first by name, as in recipe='best'."
        )
    return [None, first, *others[:empty_index], *others[empty_index + 1 :]]


def is_spark(value: Any, kind: str) -> bool:
    """Return whether `value` is an instance of the PySpark class named `kind`, without importing PySpark."""
    return any(base.__module__.startswith("pyspark.sql") and base.__name__ == kind for base in type(value).__mro__)


def log_warnings(journal: Journal) -> None:
    for warning in journal.warnings:
        logging.getLogger("nli_spark").warning(warning)


def external_predictions(predictions: Any, test_table: InMemoryTable | None) -> dict[str, Any]:
    """Return other systems' predictions by system name, each as a path or a table with ids."""
    if predictions is None:
        return {}
    if not isinstance(predictions, Mapping):
        name = stem(os.fspath(predictions)) if isinstance(predictions, str | os.PathLike) else "predictions"
        predictions = {name: predictions}
    return {
        str(name): _paths_as_strings(predicted)
        if isinstance(predicted, str | os.PathLike)
        else _with_ids(predicted, test_table)
        for name, predicted in predictions.items()
    }


def _with_ids(predictions: Any, test_table: InMemoryTable | None) -> Any:
    if isinstance(predictions, pd.Series):
        predictions = predictions.to_frame("predicted")
    elif not hasattr(predictions, "columns") and np.ndim(predictions) == 1:
        if not test_table or len(predictions) != len(test_table.index):
            raise InputError(
                "A plain list of predictions is matched by position, so the test texts must be a table with one row "
                "for each prediction. Otherwise, give the predictions as a table with an id column."
            )
        predictions = pd.DataFrame({"predicted": list(predictions)}, test_table.index)
    table = as_table(predictions)
    if not (test_table and isinstance(table, pd.DataFrame)):
        return table
    ids = pd.Series(list(test_table.position_by_id), test_table.index.take(list(test_table.position_by_id.values())))
    if "id" in table:
        _require_same_rows(table, ids)
        return table
    if table.index.equals(test_table.index):
        return table.iloc[list(test_table.position_by_id.values())].assign(id=ids.to_numpy())
    if not ids.index.is_unique:
        raise InputError(
            "The table's index has repeated values, so predictions cannot be matched by it. Give the predictions an id "
            "column."
        )
    is_known = table.index.isin(ids.index)
    if not is_known.any():
        raise InputError(
            f"The predictions' index, {quote_list(table.index, 3)}, does not match the table's index. Give the "
            "predictions an id column."
        )
    return table[is_known].assign(id=ids.loc[table.index[is_known]].to_numpy())


def _require_same_rows(predictions: pd.DataFrame, ids: pd.Series) -> None:
    """Reject predictions whose generated ids disagree with their index.

    A generated id is a row position, which sorting or filtering changes. The check is skipped if the predictions
    include the true L1s, since those would reveal a mismatch.
    """
    are_generated = ids.str.fullmatch(r"row-\d+").all()
    if are_generated and "l1" not in predictions and not {*predictions["id"].items()} >= {*ids.items()}:
        raise InputError(
            "The table has no ids, and the predictions' ids and index name different rows of it. Give the table an id "
            "column, or pass predictions['predicted'] to match by index."
        )


def _extract_inline_recipes(settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Replace each dict in `settings["recipe"]` with a name, in place, and return the dicts by that name."""
    if settings.get("recipe") is None:
        return {}
    inline_recipes: dict[str, dict[str, Any]] = {}
    settings["recipe"] = list(as_list(settings["recipe"]))
    for index, recipe in enumerate(settings["recipe"]):
        if isinstance(recipe, Mapping):
            parts = [recipe.get("extends"), *(recipe.get("features") or [f"recipe-{index + 1}"])]
            name = str(recipe.get("name") or "+".join(map(str, filter(None, parts))))
            if "name" not in recipe and name in (other["name"] for other in inline_recipes.values()):
                name += f"-{index + 1}"
            key = f"number {index + 1} ({name.replace(',', ' ')})"
            settings["recipe"][index] = key
            inline_recipes[key] = {**recipe, "name": name}
    return inline_recipes


def _is_path(data: Any) -> bool:
    if isinstance(data, str) and (
        "\n" in data
        or max(map(len, data.split("/"))) > _MAX_FILE_NAME_LENGTH
        or (" " in data and data.rstrip()[-1:] in ".!?")
    ):
        raise InputError("A single string is read as a path, but this one looks like a text. Put it in a list: [text].")
    if isinstance(data, list | tuple):
        return bool(data) and all(isinstance(item, os.PathLike) for item in data)
    return isinstance(data, str | os.PathLike)


def _paths_as_strings(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_paths_as_strings, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value
