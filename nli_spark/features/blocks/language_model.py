"""The block of pooled hidden states from a frozen language model. docs/language-models.md gives the method."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, InstanceOf, PositiveInt
from scipy import sparse

from nli_spark.annotation.annotating import AnnotationService
from nli_spark.corpus.loading import Corpus
from nli_spark.features.blocks.block import Attribution, WeightedBlock, source_name
from nli_spark.features.texts import Texts
from nli_spark.feedback.journal import Journal
from nli_spark.language_models.choice import choose_pretrained
from nli_spark.language_models.pooling import WIDTH, as_records, token_contributions
from nli_spark.language_models.reader import cached_vectors, load_embedder
from nli_spark.language_models.weights import Pretrained
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.runners.cache import Cache
from nli_spark.runners.interface import Rows, ShipFiles, fixed_size_slices
from nli_spark.settings.study import field_omitted_if_empty
from nli_spark.text.spans import chunks

_CELLS_PER_BATCH = 2**24


@dataclass(frozen=True)
class PooledVectors:
    """The quantized pooled vectors of some texts."""

    records: np.ndarray  # with the dtype POOLED

    def take(self, rows: np.ndarray) -> Self:
        is_all = np.array_equal(rows, np.arange(len(self.records)))
        return self if is_all else type(self)(self.records[rows])  # a copy may take gigabytes

    @classmethod
    def stack(cls, pieces: Sequence[Self]) -> Self:
        return cls(np.concatenate([piece.records for piece in pieces]))

    def sufficient_stats(self) -> np.ndarray:
        """Return the sum of the vectors."""
        uncentred = DensePart(self.records, np.zeros(WIDTH, np.float32), np.ones(len(self.records), np.float32))
        return sum((batch.sum(axis=0, dtype=float) for _, batch in uncentred.row_batches()), np.zeros(WIDTH))


@dataclass(frozen=True)
class CentringEncoder:
    """An encoder that subtracts the training mean from a pooled vector and scales it to squared norm `weight`."""

    source: str
    mean: np.ndarray
    weight: float

    @property
    def width(self) -> int:
        return len(self.mean)

    def encode(self, values: PooledVectors) -> "DensePart":
        records = values.records
        unscaled = DensePart(records, self.mean, np.ones(len(records), np.float32))
        norms = np.sqrt(
            np.concatenate([[], *(np.einsum("ij,ij->i", batch, batch) for _, batch in unscaled.row_batches())])
        )
        # A one-token text has no vector, and must stay zero after centring.
        has_vector = (records["step"] > 0) & (norms > 1e-6)
        return DensePart(records, self.mean, (has_vector * self.weight**0.5 / norms.clip(1e-6)).astype(np.float32))


@dataclass(frozen=True)
class DensePart:
    """A dense part of the matrix, stored quantized. It is dequantized, centred and scaled a slice at a time."""

    records: np.ndarray  # with the dtype POOLED
    mean: np.ndarray
    scales: np.ndarray  # one multiplier per row, applied after centring

    @property
    def width(self) -> int:
        return len(self.mean)

    @property
    def entries(self) -> int:
        return len(self.records) * self.width

    @classmethod
    def merge_adjacent(cls, neighbours: list[Self]) -> list[Self]:
        return neighbours

    def to_column_major(self) -> Self:
        return self

    def row_batches(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield (row slice, dense rows) pairs, a few whole rows at a time."""
        for rows in fixed_size_slices(len(self.records), _CELLS_PER_BATCH // self.width):
            yield rows, self._dense_slice(rows, slice(None))

    def _dense_slice(self, rows: slice, columns: slice) -> np.ndarray:
        cells = self.records["values"][rows, columns] * self.records["step"][rows, None]
        cells -= self.mean[columns]
        cells *= self.scales[rows, None]
        return cells

    def times(self, weights: np.ndarray) -> np.ndarray:
        return np.vstack([weights[:0], *(batch @ weights for _, batch in self.row_batches())])

    def transpose_times(self, dual: np.ndarray) -> np.ndarray:
        return np.asarray(sum(batch.T @ dual[rows].astype(np.float32) for rows, batch in self.row_batches()))

    def squared_transpose_times(self, dual: np.ndarray) -> np.ndarray:
        return np.asarray(sum((batch**2).T @ dual[rows] for rows, batch in self.row_batches()))

    def gram_terms(self) -> Iterator[np.ndarray]:
        for columns in fixed_size_slices(self.width, 2 * _CELLS_PER_BATCH // max(len(self.records), 1)):
            block = self._dense_slice(slice(None), columns)
            yield block @ block.T

    def tocsr(self) -> sparse.csr_array:
        cells = self._dense_slice(slice(None), slice(None))
        columns = np.tile(np.arange(self.width, dtype=np.int32), len(cells))
        return sparse.csr_array((cells.ravel(), columns, np.arange(len(cells) + 1) * self.width), cells.shape)


class LanguageModelBlock(WeightedBlock):
    """A block with one dense vector per text, pooled from a pretrained model's hidden states."""

    #: The name or folder of the language model. By default one is chosen for the texts' language
    model: str = field_omitted_if_empty("")
    #: The layer of the language model to use. By default it is at three quarters of the model's depth
    layer: PositiveInt | None = field_omitted_if_empty(None)
    chosen: InstanceOf[Pretrained] | None = Field(default=None, exclude=True)  # set once resolved or restored

    families = ("language-model",)
    column_type = pa.binary()
    encoders: ClassVar = {"centred": CentringEncoder}
    is_cached = True
    bytes_per_text = WIDTH

    @property
    def pretrained(self) -> Pretrained:
        assert self.chosen
        return self.chosen

    def with_pretrained(self, pretrained: Pretrained) -> Self:
        return self.model_copy(update={"chosen": pretrained})

    @property
    def source(self) -> str:
        return source_name(self.family, (self.model, self.layer)) if self.model or self.layer else self.family

    def resolve_for_corpus(self, corpus: Corpus, annotation: AnnotationService, journal: Journal) -> Self:
        return self if self.chosen else self.with_pretrained(choose_pretrained(self.model, self.layer, corpus, journal))

    def extract(self, texts: Texts) -> pa.Array:
        return load_embedder(self.pretrained).pooled_vectors(texts.prepared["text"].fill_null("").to_pylist())

    def extract_with_cache(self, texts: Rows, cache: Cache) -> Rows:
        return cached_vectors(self.pretrained, texts, cache)

    def values(self, column: pa.Array, vocabulary: Vocabulary | None) -> PooledVectors:
        return PooledVectors(as_records(column))

    def fit_encoder(self, stats: np.ndarray, n_rows: int, vocabulary_sizes: list[int]) -> CentringEncoder:
        return CentringEncoder(self.source, (stats / n_rows).astype(np.float32), self.squared_norm)

    def attribute(
        self,
        text: Texts,
        values: PooledVectors,
        encoder: CentringEncoder,
        weights: np.ndarray,
        vocabulary: Vocabulary | None,
    ) -> Attribution:
        """Attribute to each token its own term, plus an equal share of the residual from centring and rounding."""
        original = text.documents["text"][0].as_py()
        prepared, origins = text.preparation.prepare_with_origins(original)
        ((directions, token_ends),) = load_embedder(self.pretrained).token_directions([prepared])
        by_chunk = np.zeros((len(chunks(original)), weights.shape[1]))
        if len(directions):
            row = encoder.encode(values)
            contributions = token_contributions(directions, row.scales[0] * weights)
            residual = row.times(weights.astype(float))[0] - contributions.sum(axis=0, dtype=float)
            chunk_starts = len(prepared) - len(prepared.lstrip()) + np.cumsum([0, *map(len, chunks(prepared))][:-1])
            chunk_indices = (np.searchsorted(chunk_starts, token_ends - 1, side="right") - 1).clip(0)
            np.add.at(by_chunk, origins[chunk_indices], contributions + residual / len(directions))
        return Attribution(by_chunk)

    def describe(self, name: str) -> str:
        model = self.pretrained
        version = f"revision {model.revision[:12]}" if model.revision else f"checksum {model.sha256[:12]}"
        return f"second-order pooled token states from layer {model.layer} of the frozen {model.name} ({version})"

    def record(self, name: str) -> dict[str, dict[str, Any]]:
        return {"language_models": {self.source: self.chosen.record()}} if self.chosen else {}

    @property
    def checksum(self) -> str:
        return self.pretrained.sha256

    def restore_from_record(self, record: Mapping[str, Any]) -> Self:
        return self.with_pretrained(Pretrained(**record["language_models"][self.source]))

    def with_shipped_files(self, share: ShipFiles) -> Self:
        return self.with_pretrained(self.pretrained.with_shipped_files(share))
