"""Scores a prepared batch of texts with a model's learned parameters, and decides each text's label and flags."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from nli_spark.features.extraction import extract_values
from nli_spark.features.texts import Texts
from nli_spark.features.values import Values
from nli_spark.models.calibration import LengthDiscount, prior_shift
from nli_spark.models.familiarity import Familiarity
from nli_spark.models.fits import Classifier
from nli_spark.models.heads import Head
from nli_spark.models.held_out_predictions import HeldOutPredictions
from nli_spark.models.recipe import Recipe
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.readers.files import Cleaning
from nli_spark.settings.study import DecisionOptions
from nli_spark.text.annotator import Annotator
from nli_spark.text.preparation import Preparation
from nli_spark.text.streams import split_tokens
from nli_spark.text.typing_habits import is_oddly_typed

SHORT_TEXT_WORDS = 30
MAX_UNKNOWN_SHARE = 0.5
FLAGS = {
    "short": f"fewer than {SHORT_TEXT_WORDS} words, which is too few for a reliable answer",
    "unknown": "words that are mostly unknown to the model",
    "unfamiliar": "wording unlike that of the training texts, so the model's confidence cannot be trusted",
    "typing": "unusual capitals or spacing, which can mislead this model",
    "unsure": "no answer, because the model's confidence is below the required minimum",
}
# Why a text of mostly unknown words gets no prediction, keyed by whether it is `foreign`.
ABSTENTION_CAUSES = {
    True: "hardly any of the most common words of the training texts, so it may be in another language or be a list",
    False: "many unknown words but seems to be in the right language, so it may be on a specialised subject",
}


class PredictionBatch(NamedTuple):
    """The scores, flags and predicted labels of a batch of documents."""

    scores: np.ndarray  # documents × labels; NaN for a text with no words
    lengths: np.ndarray  # in words
    flag_masks: dict[str, np.ndarray]  # a mask for each flag, and one for `foreign`, which is not output as a flag
    predicted: list[str | None]
    candidates: np.ndarray | None  # a documents × labels mask, if a coverage is wanted

    @property
    def flags(self) -> list[list[str]]:
        return [
            list(compress(FLAGS, row)) for row in np.column_stack([self.flag_masks[flag] for flag in FLAGS]).tolist()
        ]

    def ranked_scores(self, row: int, labels: list[str]) -> dict[str, float]:
        """Return one document's scores by label, from highest to lowest. A text with no words has none."""
        order = argsort_descending(self.scores[row]).tolist() if self.lengths[row] else []
        return {labels[index]: float(self.scores[row, index]) for index in order}

    def ranked_candidates(self, row: int, labels: list[str]) -> list[str] | None:
        """Return one document's candidate labels, most probable first, or None if no coverage was set."""
        if self.candidates is None:
            return None
        return [labels[index] for index in argsort_descending(self.scores[row]) if self.candidates[row, index]]


@dataclass(frozen=True)
class Parameters:
    """Everything that a model learns in training."""

    vocabularies: dict[str, Vocabulary]  # by source
    classifiers: list[Classifier]
    head: Head
    shares: np.ndarray  # of each label among the training texts
    held_out: HeldOutPredictions | None = None
    familiarity: Familiarity | None = None
    full_length: float = 0  # as in `LengthDiscount`

    @cached_property
    def words(self) -> set[str]:
        streams = (self.vocabularies[name] for name in ("word", "token") if name in self.vocabularies)
        return {token.lower() for vocabulary in streams for token in vocabulary.tokens}

    def scores(self, by_source: Mapping[str, Values]) -> np.ndarray:
        return self.head.scores([classifier.scores(by_source) for classifier in self.classifiers])


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A recipe with its learned parameters, which scores a prepared batch of texts."""

    labels: list[str]
    recipe: Recipe = field(repr=False)
    learned: Parameters = field(repr=False)
    record: dict[str, Any] = field(repr=False)
    annotator: Annotator | None = field(default=None, repr=False)
    cleaning: Cleaning = field(default_factory=Cleaning, repr=False)
    masks_placeholders: bool = field(default=True, repr=False)  # if its recipe masks names
    is_parsing_known: bool = field(default=True, repr=False)  # whether `annotator` says if the texts were parsed
    decision: DecisionOptions = field(default_factory=DecisionOptions, repr=False)
    registered_as: str | None = field(default=None, repr=False)  # its version name, if it came from a registry

    @property
    def version(self) -> str:
        """Return the model's name in a registry, or else the name of its stored data folder, or else "unsaved"."""
        return self.registered_as or self.record.get("folder", "unsaved")

    @property
    def training_columns(self) -> dict[str, list[str]]:
        """Return, for each field, the names of the columns that it was read from in training, where recorded."""
        study = self.record.get("study", {})
        configured = [source.get("columns", {}) for source in [study.get("read", {}), *study.get("corpus", [])]]
        detected = [source.get("columns", {}) for source in self.record.get("data", {}).get("sources", [])]
        columns = {}
        for role in ("text", "l1", "prompt", "level", "corrected"):
            names = [mapping[role] for mapping in configured if mapping.get(role)]
            names += [name for source in detected for name in source.get(role, [])]
            # A column that was selected by position says nothing about another table.
            columns[role] = [name for name in dict.fromkeys(names) if not name.isdecimal()]
        return columns

    @property
    def preparation(self) -> Preparation:
        return replace(self.recipe.preparation(), masks_placeholders=self.masks_placeholders)

    def accepts_annotation(self, corpus_annotator: Annotator | None) -> bool:
        """Return whether a corpus's existing annotation is compatible with the annotation used in training."""
        if not (corpus_annotator and self.annotator):
            return False
        return (
            corpus_annotator.is_reusable_for(self.annotator)
            if self.is_parsing_known
            else corpus_annotator.covers(self.annotator)
        )

    @property
    def prior_shift(self) -> np.ndarray:
        return prior_shift(self.recipe.prior, self.learned.shares, self.labels)

    @property
    def discount(self) -> LengthDiscount:
        return LengthDiscount(self.learned.full_length, self.recipe.prior, self.learned.shares, self.labels)

    def extract_features(self, texts: Texts) -> dict[str, Values]:
        return extract_values(texts, self.recipe.blocks, self.learned.vocabularies)

    def score(self, documents: pa.RecordBatch) -> PredictionBatch:
        texts = Texts(documents, self.preparation)
        words = split_tokens(texts.joined_words)
        familiarity = self.learned.familiarity
        scores = self.learned.scores(self.extract_features(texts))
        lengths = words.value_lengths().to_numpy().astype(np.int64)
        if self.recipe.gives_probabilities:
            scores = softmax(self.discount.logits(scores, lengths), axis=1)
        scores[lengths == 0] = np.nan
        flag_masks = {
            "short": lengths < SHORT_TEXT_WORDS,
            "unknown": self._count_unknown_words(words) > MAX_UNKNOWN_SHARE * lengths,
            "unfamiliar": familiarity.is_unfamiliar(words) if familiarity else np.zeros(len(words), bool),
            "typing": self._has_misleading_typing(documents),
        }
        flag_masks["foreign"] = ~self.is_classifiable(lengths, flag_masks) & (lengths > 0)
        if familiarity and flag_masks["foreign"].any():
            flag_masks["foreign"] &= ~familiarity.has_common_words(words)
        return self.decide(scores, lengths, flag_masks, self.learned.held_out)

    def is_classifiable(self, lengths: np.ndarray, flag_masks: dict[str, np.ndarray]) -> np.ndarray:
        """Return a mask of the texts that can be classified.

        It excludes empty texts, and those flagged `unknown` and `unfamiliar` but not `short`. `unknown` alone is not
        enough, because a small model knows few of the words of any text.
        """
        return (lengths > 0) & ~(flag_masks["unknown"] & flag_masks["unfamiliar"] & ~flag_masks["short"])

    def decide(
        self,
        scores: np.ndarray,
        lengths: np.ndarray,
        flag_masks: dict[str, np.ndarray],
        held_out: HeldOutPredictions | None,
    ) -> PredictionBatch:
        """Turn scores into labels and candidate sets, applying the minimum confidence and the coverage."""
        is_unsure = (scores.max(axis=1) < self.decision.min_confidence) & self.recipe.gives_probabilities
        is_classifiable = self.is_classifiable(lengths, flag_masks)
        pairs = zip(scores.argmax(axis=1), is_classifiable & ~is_unsure, strict=True)
        predictions = [self.labels[best] if has_prediction else None for best, has_prediction in pairs]
        candidates = None
        if self.decision.coverage and held_out:
            is_short = lengths < self.learned.full_length
            candidates = (
                held_out.candidate_mask(scores, self.decision.coverage, self.prior_shift, is_short)
                & is_classifiable[:, None]
            )
        return PredictionBatch(scores, lengths, flag_masks | {"unsure": is_unsure}, predictions, candidates)

    def flag_shares(self, lengths: np.ndarray, sample: pa.Array) -> dict[str, float]:
        """Estimate the flag rates of the training texts, from all their lengths and the joined words of a sample."""
        words = split_tokens(sample)
        is_unknown = self._count_unknown_words(words) > MAX_UNKNOWN_SHARE * words.value_lengths().to_numpy()
        shares = {"short": float((lengths < SHORT_TEXT_WORDS).mean()), "unknown": float(is_unknown.mean())}
        return shares | {"typing": 0.0} if self._ignores_typing else shares

    @property
    def _ignores_typing(self) -> bool:
        return self.recipe.even_typing or all(block.source == "word" for block in self.recipe.blocks)

    def _has_misleading_typing(self, documents: pa.RecordBatch) -> np.ndarray:
        if self._ignores_typing:
            return np.zeros(len(documents), bool)
        return np.array(list(map(is_oddly_typed, documents["text"].to_pylist())), bool)

    def _count_unknown_words(self, words: pa.ListArray) -> np.ndarray:
        """Count each text's words that are in none of the model's n-grams, or return zeros if it has no words."""
        known_words = self.learned.words
        if not known_words:
            return np.zeros(len(words))
        encoded = words.flatten().dictionary_encode()
        is_unknown = np.array([word not in known_words for word in encoded.dictionary.to_pylist()], bool)
        return np.bincount(words.value_parent_indices(), is_unknown[encoded.indices.to_numpy()], len(words))


def argsort_descending(scores: np.ndarray) -> np.ndarray:
    """Return the indices that sort the scores from highest to lowest. Ties keep their order."""
    return np.argsort(-scores, kind="stable")
