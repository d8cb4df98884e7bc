"""The trained model, as users and jobs hold it. scoring.py has its fields and its arithmetic."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from nli_spark.errors import InputError
from nli_spark.features.blocks.language_model import LanguageModelBlock
from nli_spark.models.calibration import prior_shares
from nli_spark.models.predictor import Predictor
from nli_spark.models.scoring import FittedModel
from nli_spark.readers.files import ReadOptions
from nli_spark.runners.interface import ShipFiles
from nli_spark.settings.loading import validate
from nli_spark.settings.study import DecisionOptions, Prior

NO_HELD_OUT_PREDICTIONS = (
    "--coverage needs the predictions for held-out authors, which this model lacks. Train it again, with the recipe "
    "best or with --set learner.probabilities=true, and without adaptation."
)


class Prediction(NamedTuple):
    """The result of `Model.predict` for one text.

    Attributes
    ----------
    label : str or None
        The predicted L1. It is None if the text has no words, if it is flagged `unsure`, or if it is flagged both
        `unknown` and `unfamiliar` but not `short`.
    scores : dict of str to float
        The score of each L1, from highest to lowest. Scores are probabilities if the recipe gives them, and decision
        values otherwise. The dict is empty for a text with no words.
    flags : list of str
        Reasons to distrust the prediction: `short` (under 30 words), `unknown` (most words are unknown to the model),
        `unfamiliar` (wording unlike that of the training texts), `typing` (capitals or spacing that can mislead the
        model) and `unsure` (the highest probability is below `min_confidence`).

    Examples
    --------
    >>> label, scores, flags = nli_spark.load_model("model").predict(["One more essay."])[0]
    """

    label: str | None
    scores: dict[str, float]
    flags: list[str]


@dataclass(frozen=True, eq=False)
class Model(FittedModel):
    """A trained model that predicts the native language (L1) of a text's author.

    Get one from `nli_spark.train` or `nli_spark.load_model`. Only `labels`, `record` and `predict` are public.

    Attributes
    ----------
    labels : list of str
        The L1s that the model can predict.
    record : dict
        How the model was trained, including its recipe, its settings and a summary of the training data.

    Examples
    --------
    >>> labels = nli_spark.load_model("model").labels
    """

    def predict(
        self, texts: Iterable[str | None], *, prior: Prior | None = None, min_confidence: float = 0
    ) -> list[Prediction]:
        """Predict the L1 of each text, in this process and without a JVM.

        The label is the L1 with the highest score.

        Parameters
        ----------
        texts : iterable of str or None
            The texts to classify. A missing value is treated as an empty text.
        prior : {"training", "halfway", "equal"} or dict of str to float, optional
            How often each L1 is assumed to occur: in its training share, in proportion to the square root of that
            share, equally often, or in proportion to the weights in a dict, which must name every L1. The default is
            the prior of the model's recipe. Setting it requires a recipe that gives probabilities.
        min_confidence : float, default 0
            A text whose highest probability is below this value, from 0 to 1, gets no label and is flagged `unsure`.
            A value above 0 requires a recipe that gives probabilities.

        Returns
        -------
        list of Prediction
            One prediction for each text, in the order of `texts`.

        Raises
        ------
        InputError
            If `texts` is a single string or a table, if a text is over the length limit, if an option is invalid for
            this model, or if the model's features need more than the text, such as another column.

        Examples
        --------
        >>> (answer,) = nli_spark.load_model("model").predict(["One more essay."], prior="equal")
        """
        decision = validate(DecisionOptions, {"prior": prior, "min_confidence": min_confidence}, "the options")
        scored = Predictor(self.with_decision(decision)).predict_texts(texts, ReadOptions())
        return [
            Prediction(label, scored.ranked_scores(row, self.labels), flags)
            for row, (label, flags) in enumerate(zip(scored.predicted, scored.flags, strict=True))
        ]

    def with_decision(self, decision: DecisionOptions) -> "Model":
        """Return a copy of the model that uses this prior, minimum confidence and coverage."""
        for key in decision.given_keys:
            self.recipe.require_probabilities(key)
        if decision.coverage and not self.learned.held_out:
            raise InputError(NO_HELD_OUT_PREDICTIONS)
        recipe = self.recipe.model_copy(update={"prior": decision.prior or self.recipe.prior})
        prior_shares(recipe.prior, self.learned.shares, self.labels)  # rejects an invalid prior before any scoring
        return replace(self, recipe=recipe, decision=decision)

    def with_verified_weights(self, weights_path: str | None = None) -> "Model":
        """Return a copy of the model with the weights of its language models found and their checksums verified.

        `weights_path` is another location for the weights of the first language model.
        """
        blocks = self.recipe.blocks_of_type(LanguageModelBlock)
        first_checksum = next((block.pretrained.sha256 for block in blocks.values()), None)
        for name, block in blocks.items():
            folder = weights_path if block.pretrained.sha256 == first_checksum else None
            blocks[name] = block.with_pretrained(block.pretrained.locate_weights(folder))
        return replace(self, recipe=self.recipe.replace_blocks(blocks))

    def with_shipped_files(self, ship_files: ShipFiles) -> "Model":
        """Return a copy of the model whose blocks' files are shared with the workers, for use without the cache."""
        return replace(self, recipe=self.recipe.map_blocks(lambda block: block.with_shipped_files(ship_files)))
