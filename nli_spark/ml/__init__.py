"""Stages for a `pyspark.ml` Pipeline, which train and score like `nli_spark.train` and `nli_spark.predict`."""

from __future__ import annotations

from typing import Any

from pyspark import ml
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasLabelCol, HasPredictionCol, HasProbabilityCol, HasRawPredictionCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable, MLReadable, MLWritable
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import NumericType

from nli_spark import api
from nli_spark.errors import InputError, quote_list
from nli_spark.ml.saving import ModelReader, ModelWriter
from nli_spark.ml.scoring import add_prediction_columns
from nli_spark.models.model import Model

__all__ = ["NativeLanguageEstimator", "NativeLanguageModel"]


def _param(name: str, doc: str, converter: Any = TypeConverters.toString) -> Param:
    return Param(Params._dummy(), name, doc, converter)


class _SharedParams(HasLabelCol, HasPredictionCol, HasProbabilityCol, HasRawPredictionCol):
    """The Spark ML parameters that the estimator and the model share."""

    textCol = _param("textCol", "the column of essays")
    authorCol = _param("authorCol", "the column of authors; by default, one with a usual name")
    flagsCol = _param("flagsCol", "the column to write the flags in")
    recipe = _param("recipe", "a built-in recipe, or the path of one")
    settings = _param("settings", "a dict of any other keys, such as {'learner.C': 0.1}", dict)
    indexedLabels = _param("indexedLabels", "whether the labels are numbers; fit sets it", TypeConverters.toBoolean)

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(
            textCol="text", authorCol="", flagsCol="flags", recipe="best", settings={}, indexedLabels=False
        )
        self.setParams(**params)

    def setParams(self, **params: Any) -> Any:
        if unknown := [name for name in params if not self.hasParam(name)]:
            known = quote_list((param.name for param in self.params), 20)
            raise InputError(f"There is no parameter {quote_list(unknown)}. The parameters are {known}.")
        return self._set(**params)


class NativeLanguageEstimator(_SharedParams, ml.Estimator, DefaultParamsReadable, DefaultParamsWritable):
    """A Spark ML estimator that learns to predict the L1 of essays. `fit` returns a `NativeLanguageModel`.

    Parameters
    ----------
    textCol : str, default="text"
        The column of essays.
    labelCol : str, default="label"
        The column of L1s, as names or as a `StringIndexer`'s indices.
    authorCol : str, optional
        The column of authors. By default, it is recognised by name.
    recipe : str, default="best"
        A built-in recipe's name, or the path of a recipe file.
    settings : dict, optional
        Any other study or recipe keys, such as `{"learner.C": 0.1}`.
    **params
        The output columns of `NativeLanguageModel`. All parameters are copied to the fitted model.

    Attributes
    ----------
    params : list of Param
        The parameters, which `setParams` and `ParamGridBuilder` can set as for any Spark ML stage.

    Examples
    --------
    >>> fitted = Pipeline(stages=[NativeLanguageEstimator(labelCol="l1", recipe="bykh2012")]).fit(documents)
    """

    def _fit(self, dataset: DataFrame) -> NativeLanguageModel:
        column_params = {"text": self.textCol, "l1": self.labelCol, "author": self.authorCol}
        columns = {
            field: self.getOrDefault(param) for field, param in column_params.items() if self.getOrDefault(param)
        }
        if missing := [name for name in columns.values() if name not in dataset.columns]:
            raise InputError(
                f"The DataFrame has no column {quote_list(missing)}. It has {quote_list(dataset.columns, 12)}."
            )
        is_indexed = isinstance(dataset.schema[columns["l1"]].dataType, NumericType)
        settings = {f"read.columns.{field}": name for field, name in columns.items()} | self.getOrDefault(self.settings)
        documents = dataset if "id" in dataset.columns else _with_ids(dataset, list(columns.values()))
        model = api.train(dataset.sparkSession, documents, recipe=self.getOrDefault(self.recipe), settings=settings)
        invalid_labels = [label for label in model.labels if not label.isdecimal()]
        if is_indexed and invalid_labels:
            raise InputError(
                f"Numeric labels must be 0, 1, 2 and so on, not {quote_list(invalid_labels)}. Use a StringIndexer."
            )
        return self._copyValues(NativeLanguageModel(model)).setParams(indexedLabels=is_indexed)


class NativeLanguageModel(_SharedParams, ml.Model, MLReadable, MLWritable):
    """A Spark ML transformer that adds the predicted L1, scores and flags to a batch or streaming DataFrame.

    Parameters
    ----------
    model : Model, optional
        A model from `nli_spark.train` or `nli_spark.load_model`. `transform` needs one.
    textCol : str, optional
        The column of essays. The default is the one that the model was trained on, or else `text`.
    predictionCol : str, default="prediction"
        The output column for the predicted L1.
    probabilityCol : str, default="probability"
        The output column for the probabilities, if the recipe gives them.
    rawPredictionCol : str, default="rawPrediction"
        The output column for the decision values, if it does not.
    flagsCol : str, default="flags"
        The output column for the flags, separated by spaces.
    indexedLabels : bool, default=False
        Whether the labels are numeric indices. `fit` sets it.
    settings : dict, optional
        Only `prior`, `min_confidence`, `limits`, `read`, `language_model` and `allow` affect scoring.
    **params
        The estimator's other parameters, which have no effect here.

    Attributes
    ----------
    model : Model or None
        The underlying trained model.

    Examples
    --------
    >>> NativeLanguageModel(nli_spark.load_model("registry")).transform(documents)
    """

    def __init__(self, model: Model | None = None, **params: Any) -> None:
        super().__init__(**params)
        self.model = model

    def _transform(self, dataset: DataFrame) -> DataFrame:
        if self.model is None:
            raise InputError("This stage has no model. Fit a NativeLanguageEstimator, or pass it a model.")
        score_param = self.probabilityCol if self.model.recipe.gives_probabilities else self.rawPredictionCol
        output_columns = [self.getOrDefault(param) for param in (self.predictionCol, score_param, self.flagsCol)]
        text_column, settings, is_indexed = map(self.getOrDefault, (self.textCol, self.settings, self.indexedLabels))
        if not self.isSet(self.textCol):
            text_column = next(
                (name for name in self.model.training_columns["text"] if name in dataset.columns), text_column
            )
        return add_prediction_columns(dataset, text_column, output_columns, self.model, settings, is_indexed=is_indexed)

    def write(self) -> ModelWriter:
        return ModelWriter(self)

    @classmethod
    def read(cls) -> ModelReader:
        return ModelReader(cls)  # type: ignore[arg-type]


def _with_ids(dataset: DataFrame, columns: list[str]) -> DataFrame:
    """Add an `id` column hashed from each row's contents, so that ids do not depend on the partitioning."""
    content = F.sha2(F.to_json(F.struct(*(F.col(f"`{name}`") for name in columns))), 256)
    return dataset.withColumn(
        "id", F.concat_ws("-", content, F.row_number().over(Window.partitionBy(content).orderBy(content)))
    )
