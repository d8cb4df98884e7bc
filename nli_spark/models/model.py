"""A trained model, and the one routine by which it scores documents."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nli_spark.annotation.in_process import annotate_batch
from nli_spark.corpus.schema import DOCUMENTS
from nli_spark.features.encoding import Raw
from nli_spark.features.sources import raw_features
from nli_spark.models.calibration import prior_shares, prior_shift, softmax
from nli_spark.models.fits import Classifier
from nli_spark.models.heads import Head
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.settings.loading import validated_decision
from nli_spark.settings.recipe import Recipe
from nli_spark.settings.study import Decision, Prior
from nli_spark.text.annotator import Annotator
from nli_spark.text.names import mask_names
from nli_spark.text.streams import STREAMS

FEWEST_WORDS = 30
MOST_UNKNOWN = 0.5
FLAGS = {
    "short": f"under {FEWEST_WORDS} words",
    "unknown": "words that are mostly unknown to the model, as in another language",
    "unsure": "a confidence below --min-confidence, and so no answer",
}


class Prediction(NamedTuple):
    """`scores` are ranked. `label` is None for a text that is flagged `unsure`, or has no words and so no scores."""

    label: str | None
    scores: dict[str, float]
    flags: list[str]


class Scored(NamedTuple):
    scores: np.ndarray  # documents × labels; NaN for a text with no words
    lengths: np.ndarray  # in words
    answers: list[str | None]
    flags: list[list[str]]


@dataclass(frozen=True)
class Parameters:
    """All that training finds."""

    vocabularies: dict[str, Vocabulary]  # by stream or family
    classifiers: list[Classifier]
    head: Head
    shares: np.ndarray  # of each label among the training texts

    @cached_property
    def words(self) -> set[str]:
        streams = (self.vocabularies[name] for name in ("word", "token") if name in self.vocabularies)
        return {token.lower() for vocabulary in streams for token in vocabulary.tokens}

    def scores(self, sources: Mapping[str, Raw]) -> np.ndarray:
        return self.head.scores([classifier.scores(sources) for classifier in self.classifiers])


@dataclass(frozen=True, eq=False)
class Model:
    """Only `labels`, `record` and `predict` are public."""

    labels: list[str]
    recipe: Recipe = field(repr=False)
    learned: Parameters = field(repr=False)
    record: dict[str, Any] = field(repr=False)
    annotator: Annotator | None = field(default=None, repr=False)
    min_confidence: float = field(default=0, repr=False)

    def predict(
        self, texts: Iterable[str | None], *, prior: Prior | None = None, min_confidence: float = 0
    ) -> list[Prediction]:
        """Score texts in this process, with no JVM. The highest score gives the label."""
        if isinstance(texts, str):
            raise TypeError("predict takes a list of texts: put this one in [...]")
        documents = pa.RecordBatch.from_pylist([{"text": text or ""} for text in texts], DOCUMENTS)
        model = self.deciding(validated_decision({"prior": prior, "min_confidence": min_confidence}))
        scored = model.score(annotate_batch(self.annotator, documents) if self.annotator else documents)
        return [
            Prediction(label, {self.labels[one]: float(row[one]) for one in ranked(row) if length}, flags)
            for row, length, label, flags in zip(*scored, strict=True)
        ]

    def deciding(self, decision: Decision) -> "Model":
        """The same model, with this prior and least confidence."""
        if decision.prior or decision.min_confidence:
            self.recipe.require_probabilities("--prior" if decision.prior else "--min-confidence")
        recipe = self.recipe.model_copy(update={"prior": decision.prior or self.recipe.prior})
        prior_shares(recipe.prior, self.learned.shares, self.labels)  # refuses a bad prior before the work
        return replace(self, recipe=recipe, min_confidence=decision.min_confidence)

    def as_seen(self, documents: pa.RecordBatch) -> pa.RecordBatch:
        return mask_names(documents) if self.recipe.mask_names else documents

    def score(self, documents: pa.RecordBatch) -> Scored:
        documents = self.as_seen(documents)
        words = STREAMS["word"].tokens(documents)
        sources = (block.source for block in self.recipe.features.values())
        scores = self.learned.scores(raw_features(sources, self.learned.vocabularies, documents, words))
        if self.recipe.gives_probabilities:
            scores = softmax(scores + prior_shift(self.recipe.prior, self.learned.shares, self.labels))
        lengths = words.value_lengths().to_numpy().astype(np.int64)
        scores[lengths == 0] = np.nan
        unsure = (scores.max(axis=1) < self.min_confidence) & self.recipe.gives_probabilities
        raised = np.column_stack([lengths < FEWEST_WORDS, self._unknown_words(words) > MOST_UNKNOWN * lengths, unsure])
        silent = unsure | (lengths == 0)
        answers = [None if no else self.labels[one] for one, no in zip(scores.argmax(axis=1), silent, strict=True)]
        return Scored(scores, lengths, answers, [list(compress(FLAGS, row)) for row in raised.tolist()])

    def _unknown_words(self, words: pa.ListArray) -> np.ndarray:
        """How many of each text's words are in none of the model's n-grams. A model without words knows no better."""
        if not (known := self.learned.words):
            return np.zeros(len(words))
        encoded = words.flatten().dictionary_encode()
        is_unknown = np.array([word not in known for word in encoded.dictionary.to_pylist()], bool)
        return np.bincount(words.value_parent_indices(), is_unknown[encoded.indices.to_numpy()], len(words))


def ranked(scores: np.ndarray) -> np.ndarray:
    return np.argsort(-scores, kind="stable")
