"""A scikit-learn classifier that trains any recipe."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from nli_spark.api.calls import Recipe, Settings, open_api_run
from nli_spark.commands import predict, train
from nli_spark.errors import InputError
from nli_spark.features.blocks.custom import CustomBlock
from nli_spark.models.model import Model
from nli_spark.models.model_files import model_as_files, model_from_files, with_functions
from nli_spark.models.prediction_table import predictions_from_table
from nli_spark.models.predictor import Predictor
from nli_spark.readers.conform import as_category
from nli_spark.settings.effects import keys_under
from nli_spark.sklearn.tables import as_corpus, settings_for


class NativeLanguageClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that trains and scores like `nli_spark.train` and `nli_spark.predict`, but never abstains.

    In `fit(X, y, groups=None)`, `X` is the texts, or a table with any columns that the recipe needs. `groups` are the
    authors, by default those in that table. The classifier has `predict_proba` if the recipe gives probabilities, and
    `decision_function` otherwise.

    Parameters
    ----------
    recipe : str, path or dict, default="best"
        The features and classifier: a built-in recipe's name, a recipe file or a dict.
    settings : dict, optional
        Any study or recipe keys except `filter` and `l1.merge`, because scikit-learn chooses the rows and classes.

    Attributes
    ----------
    classes_ : ndarray
        The sorted class labels.
    model_ : Model
        The trained model, which `nli_spark.explain` accepts.

    Examples
    --------
    >>> NativeLanguageClassifier(recipe="best").fit(essays["text"], essays["l1"], groups=essays["author"])
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(self, recipe: Recipe = "best", *, settings: Settings = None) -> None:
        self.recipe, self.settings = recipe, settings

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Store the model in its own format, so that a pickle names no internal class."""
        state = dict(super().__getstate__())
        if model := state.get("model_"):
            functions = {
                name: block.function for name, block in model.recipe.blocks_of_type(CustomBlock).items() if block.own
            }
            state["model_"] = (model_as_files(model), functions)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "model_" in state:
            files, functions = state["model_"]
            self.model_: Model = with_functions(model_from_files(files), functions)

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train on the texts or table `X` with the L1s `y`. `groups` are the authors."""
        if y is None:
            raise InputError("This classifier requires y to be passed, but the target y is None.")
        y = column_or_1d(y, warn=True)
        if pd.isna(y).any():
            raise InputError("y has missing values. Leave out the texts that have no L1.")
        check_classification_targets(y)
        frame, columns = as_corpus(X, y, groups)
        overrides: dict[str, Any] = {"recipe": self.recipe, "columns": columns, "l1.map": False}
        settings = settings_for(y, groups) | dict(self.settings or {})
        with open_api_run(train.JOB, None, frame, settings, quiet=True, **overrides) as run:
            if filters := keys_under(run.settings.user_keys, ["filter", "l1.merge"]):
                raise InputError(f"scikit-learn chooses the rows and classes, so {filters[0]} cannot be set here.")
            model = train.train(run, run.corpus(labelled=True))
        classes = np.unique(y)
        class_indices = {as_category(value): index for index, value in enumerate(classes.tolist())}
        if len(class_indices) < len(classes):
            raise InputError("Two classes differ only in white space. Spell them in the same way.")
        self.model_, self.classes_ = model, classes
        self._places = [class_indices[label] for label in model.labels]  # each label's index in `classes_`
        # The settings for reading texts at prediction time.
        self._reading = run.study.model_dump(include={"read", "limits", "cache", "allow"}, exclude_unset=True)
        self._reading["read"]["columns"] |= {"id": "", "l1": "", "author": ""}
        return self

    def predict(self, X: Any) -> np.ndarray:
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def _gives_probabilities(self) -> bool:
        if hasattr(self, "model_"):
            return self.model_.recipe.gives_probabilities
        with open_api_run(train.JOB, None, [], self.settings, quiet=True, recipe=self.recipe) as run:
            return run.recipe.gives_probabilities

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each text's class probabilities. A text with no words gets the prior."""
        return self._scores(X)

    @available_if(lambda self: not self._gives_probabilities())
    def decision_function(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        return (scores[:, 1] - scores[:, 0]) / 2 if len(self.classes_) == 2 else scores

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        model, settings = self.model_, self._reading
        if model.recipe.blocks_of_type(CustomBlock):  # a function may look an essay up by its id
            columns = {field: name for field, name in settings["read"]["columns"].items() if field != "id"}
            settings = settings | {"read": settings["read"] | {"columns": columns}}
        with open_api_run(predict.JOB, None, as_corpus(X)[0], settings, trained_model=model, quiet=True) as run:
            (source,) = run.inputs()
            predictions = Predictor(run.model, run.journal, run.annotation).predict(source).collect().sort_by("row")
        by_label = predictions_from_table(predictions, model).scores
        are_probabilities = model.recipe.gives_probabilities
        prior = softmax(np.log(model.learned.shares)[None] + model.prior_shift, axis=1)
        by_label[np.isnan(by_label[:, 0])] = prior if are_probabilities else 2 * prior - 1
        # A class whose training texts had no words is not in the model, so it is never predicted.
        scores = np.full((len(by_label), len(self.classes_)), 0.0 if are_probabilities else -np.inf)
        scores[:, self._places] = by_label
        return scores
