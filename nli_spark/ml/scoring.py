"""Scoring of a DataFrame with a pandas UDF. Only the columns that the model reads leave the JVM."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from nli_spark.commands import predict
from nli_spark.commands.run import InMemoryInputs, open_run
from nli_spark.errors import InputError, quote_list
from nli_spark.features.blocks.custom import CustomBlock
from nli_spark.models.model import Model
from nli_spark.models.predictor import Predictor
from nli_spark.readers.columns import ColumnRules
from nli_spark.readers.files import ReadOptions, translate_read_errors
from nli_spark.runners.spark.cluster import prepare_executors
from nli_spark.runners.spark.session import with_our_python
from nli_spark.runners.spark.shipped_files import ship
from nli_spark.settings.loading import nest
from nli_spark.settings.study import FieldName

# The estimator's settings that apply to scoring. Filters do not, because a stage must score every row.
_SCORING_KEYS = ("prior", "min_confidence", "limits", "read", "language_model", "allow")
_UDF_COLUMN = "_nli_spark_answer"


def add_prediction_columns(
    dataset: DataFrame,
    text_column: str,
    output_columns: list[str],
    model: Model,
    settings: Mapping[str, Any],
    *,
    is_indexed: bool,
) -> DataFrame:
    """Add the prediction, score vector and flags to `dataset`, under the three names in `output_columns`.

    With indexed labels, a text that gets no prediction has NaN.
    """
    _require_scorable(dataset, text_column, output_columns, model)
    spark = dataset.sparkSession
    nested = nest(settings)
    overrides = {key: nested[key] for key in _SCORING_KEYS if key in nested} | {"read.columns.text": text_column}
    with open_run(predict.JOB, overrides, in_memory=InMemoryInputs(model=model)) as run:
        prepare_executors(spark, run.journal)
        predictor = Predictor(run.model.with_shipped_files(partial(ship, spark)))
        options = run.read_options()
    inputs = _input_columns(dataset, options, model)
    options = replace(options, file=options.file.model_copy(update={"columns": {}}))
    label_indices = list(map(int, model.labels)) if is_indexed else list(range(len(model.labels)))
    fill_score = 0 if model.recipe.gives_probabilities else -np.inf
    names = list(inputs)

    def predict_batch(*columns: pd.Series) -> pd.DataFrame:
        scored = predictor.predict_table(
            pd.DataFrame(dict(zip(names, columns, strict=True))), options, is_streaming=True
        )
        vectors = np.full((len(scored.predicted), max(label_indices) + 1), fill_score, float)
        vectors[:, label_indices] = scored.scores
        flags = list(map(" ".join, scored.flags))
        return pd.DataFrame({"label": scored.predicted, "vector": vectors.tolist(), "flags": flags}, dtype=object)

    with with_our_python(spark):
        udf = F.pandas_udf(predict_batch, "label string, vector array<double>, flags string")  # type: ignore[call-overload]
        with_predictions = dataset.withColumn(_UDF_COLUMN, udf(*inputs.values()))
    label, vector, flags = (F.col(_UDF_COLUMN)[name] for name in ("label", "vector", "flags"))
    nan = F.lit(float("nan"))  # a pandas UDF returns NaN as null
    values = [
        F.coalesce(label.cast("double"), nan) if is_indexed else label,
        array_to_vector(F.array(*(F.coalesce(vector[index], nan) for index in range(max(label_indices) + 1)))),
        flags,
    ]
    new_columns = {name: value for name, value in zip(output_columns, values, strict=True) if name}
    return with_predictions.withColumns(new_columns).drop(_UDF_COLUMN)


def _input_columns(dataset: DataFrame, options: ReadOptions, model: Model) -> dict[str, Column]:
    """Return the columns that the model reads, keyed by the model's names for them."""
    fields = ["text", *(name for block in model.recipe.blocks for name in block.needed_fields)]
    if options.wants_corrections:
        fields.append("corrected")
    if any(
        block.own for block in model.recipe.blocks_of_type(CustomBlock).values()
    ):  # a function may read any of these
        fields += ["id", "level", "prompt"]
    column_by_field = {name: options.file.columns.get(name) if name in fields else "" for name in get_args(FieldName)}
    with translate_read_errors("the DataFrame"):
        columns = ColumnRules(
            {name: column for name, column in column_by_field.items() if column is not None},
            [],
            options.extra_columns,
            preferred=model.training_columns,
        )
        resolved = columns.resolve(dataset.columns)
    inputs = {}
    for name, column in (resolved.extras | resolved.fields).items():
        is_vector = isinstance(dataset.schema[column].dataType, VectorUDT)
        inputs[name] = vector_to_array(dataset[f"`{column}`"]) if is_vector else dataset[f"`{column}`"]
    return inputs | {"text": inputs["text"].cast("string")}


def _require_scorable(dataset: DataFrame, text_column: str, output_columns: list[str], model: Model) -> None:
    if text_column not in dataset.columns:
        raise InputError(
            f"The DataFrame has no column {text_column!r}. Set textCol to one of {quote_list(dataset.columns, 12)}."
        )
    if clashing := [name for name in output_columns if name.lower() in map(str.lower, dataset.columns)]:
        raise InputError(f"The DataFrame has a column {quote_list(clashing)} already. Drop it, or name another output.")
    if model.annotator and model.annotator.kind != "spacy":
        raise InputError(f"This stage cannot annotate with {model.annotator}. Use nli_spark.predict.")
