"""A trained model, and the one routine by which it scores documents."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nli_spark.annotation.in_process import annotate_batch
from nli_spark.annotator import Annotator
from nli_spark.corpus.schema import DOCUMENTS
from nli_spark.features.encoding import Raw
from nli_spark.features.sources import raw_features
from nli_spark.learn.calibration import prior_shift, softmax
from nli_spark.learn.fitting import Classifier
from nli_spark.learn.heads import Head
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.recipe import Recipe
from nli_spark.text.words import words


class Prediction(NamedTuple):
    """`label` is None, and `scores` empty, for a text with no words."""

    label: str | None
    scores: dict[str, float]


@dataclass(frozen=True)
class Learned:
    """All that training finds."""

    vocabularies: dict[str, Vocabulary]  # by stream or family
    classifiers: list[Classifier]
    head: Head
    shares: np.ndarray  # of each label among the training texts

    def scores(self, sources: Mapping[str, Raw]) -> np.ndarray:
        return self.head.scores([classifier.scores(sources) for classifier in self.classifiers])


@dataclass(frozen=True, eq=False)
class Model:
    """Only `labels`, `record` and `predict` are public."""

    labels: list[str]
    recipe: Recipe = field(repr=False)
    learned: Learned = field(repr=False)
    record: dict[str, Any] = field(repr=False)
    annotator: Annotator | None = field(default=None, repr=False)

    def predict(self, texts: Iterable[str | None]) -> list[Prediction]:
        """Score texts in this process, with no JVM. The highest score gives the label."""
        if isinstance(texts, str):
            raise TypeError("predict takes a list of texts: put this one in [...]")
        documents = pa.RecordBatch.from_pylist([{"text": text or ""} for text in texts], DOCUMENTS)
        scores, _ = self.score(annotate_batch(self.annotator, documents) if self.annotator else documents)
        return [
            Prediction(label, dict(zip(self.labels, row, strict=True)) if label else {})
            for label, row in zip(self.choose(scores), scores.tolist(), strict=True)
        ]

    def features(self, documents: pa.RecordBatch) -> dict[str, Raw]:
        sources = (block.source for block in self.recipe.features.values())
        return raw_features(sources, self.learned.vocabularies, documents)

    def score(self, documents: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
        """Scores, documents × labels, and lengths in words. A text with no words scores NaN."""
        scores = self.learned.scores(self.features(documents))
        if self.recipe.gives_probabilities:
            scores = softmax(scores + prior_shift(self.recipe.prior, self.learned.shares, self.labels))
        lengths = np.array([len(words(text)) for text in documents["text"].to_pylist()], np.int64)
        scores[lengths == 0] = np.nan
        return scores, lengths

    def choose(self, scores: np.ndarray) -> list[str | None]:
        return [None if np.isnan(row[0]) else self.labels[row.argmax()] for row in scores]
