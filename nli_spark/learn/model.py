"""A trained model, and the one routine by which it scores documents."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from nli_spark.annotation.in_process import annotate_batch
from nli_spark.annotator import Annotator
from nli_spark.corpus.schema import DOCUMENTS
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.recipe import Recipe
from nli_spark.text.streams import STREAMS


class Prediction(NamedTuple):
    """`label` is None, and `scores` empty, for a text with no words."""

    label: str | None
    scores: dict[str, float]


@dataclass(frozen=True, eq=False)
class Model:
    """Only `labels`, `record` and `predict` are public."""

    labels: list[str]
    recipe: Recipe = field(repr=False)
    vocabularies: dict[str, Vocabulary] = field(repr=False)  # by block, in the recipe's order
    weights: np.ndarray = field(repr=False)  # features × labels
    intercepts: np.ndarray = field(repr=False)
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

    def score(self, documents: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
        """Scores, documents × labels, and lengths in words. A text with no words scores NaN."""
        streams = {name: STREAMS[name].tokens(documents) for name in self.recipe.streams | {"word"}}
        blocks = []
        for name, block in self.recipe.features.items():
            vocabulary = self.vocabularies[name]
            blocks.append(vocabulary.find(streams[block.stream])[:, vocabulary.first_of_length(block.n_min) :])
        scores = sparse.hstack(blocks, format="csr") @ self.weights + self.intercepts
        lengths = streams["word"].value_lengths().to_numpy()
        scores[lengths == 0] = np.nan
        return scores, lengths

    def choose(self, scores: np.ndarray) -> list[str | None]:
        return [None if np.isnan(row[0]) else self.labels[row.argmax()] for row in scores]

    def width(self) -> int:
        """How many features the vocabularies give. N-grams below `n_min` are there only as prefixes."""
        return sum(
            len(self.vocabularies[name]) - self.vocabularies[name].first_of_length(block.n_min)
            for name, block in self.recipe.features.items()
        )
