"""What mining gives, on either runner."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.ngrams.keys import changes, pack, unpack
from nli_spark.ngrams.recurrence import NGRAMS, Recurring
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.runners.columns import opened, parcel
from nli_spark.runners.interface import Rows

TOTALS = ["n", "count", "entries", "occurrences"]
# A row has either a parcel of n-grams with their totals, or a document with the `index` of n-grams that it holds.
# Where those are to be joined again, `position` and `last` run beside it. Every index is short of its `offset`.
FOUND = pa.schema(
    [
        ("offset", pa.int32()),
        ("ngrams", pa.binary()),
        *((name, pa.int64()) for name in TOTALS),
        ("doc", pa.int32()),
        *((name, pa.list_(pa.int32())) for name in ("index", "position", "last")),
    ]
)
_NGRAMS_PER_PARCEL = 250_000
_DOCUMENTS_PER_BATCH = 1000


@dataclass(frozen=True)
class Mined:
    parcels: Rows  # those rows of FOUND that have n-grams, perhaps among others
    documents: Rows  # the same for documents
    totals: list[dict[str, int]]

    @property
    def counts(self) -> list[int]:
        """How many n-grams have length 1, 2, ..."""
        counts: Counter[int] = Counter()
        for total in self.totals:
            counts[total["n"]] += total["count"]
        return [counts[n] for n in sorted(counts)]

    @property
    def entries(self) -> int:
        """The sum of their document frequencies."""
        return sum(total["entries"] for total in self.totals)

    def ngrams(self) -> Rows:
        return self.parcels.select("offset", "ngrams").map(_ngrams_in, NGRAMS, per_call=100_000)

    def postings(self) -> Rows:
        """A document may have several rows, and an index may be repeated."""
        return self.documents.select("doc", "offset", "index")

    def vocabulary(self) -> Vocabulary:
        parcels = self.parcels.select("offset", "ngrams").collect().to_batches()
        return Vocabulary.of_ngrams(pa.Table.from_batches(map(_ngrams_in, parcels), NGRAMS).sort_by("index"))


def found_rows(levels: Iterable[Recurring]) -> Iterator[pa.RecordBatch]:
    """Of levels that are not to be joined again."""
    postings = [np.zeros(0, np.int64)]
    for ngrams, uses, level in levels:
        yield from ngram_rows(ngrams, uses)
        postings.append(pack(unpack(level.place)[0], level.gram))
    pairs = np.concatenate(postings)
    pairs.sort()
    doc, index = unpack(pairs[changes(pairs)])
    yield from document_rows(doc, index=index)


def ngram_rows(ngrams: pa.RecordBatch, uses: np.ndarray) -> Iterator[pa.RecordBatch]:
    for start in range(0, len(ngrams), _NGRAMS_PER_PARCEL):
        rows = np.arange(start, min(start + _NGRAMS_PER_PARCEL, len(ngrams)))
        some = ngrams.take(rows)  # a slice would be pickled with the whole of its batch
        yield found_batch(
            ngrams=[parcel(some)],
            n=[some["n"][0].as_py()],
            count=[len(some)],
            entries=[pc.sum(some["df"]).as_py()],
            occurrences=[int(uses[rows].sum())],
        )


def document_rows(doc: np.ndarray, **columns: np.ndarray) -> Iterator[pa.RecordBatch]:
    """One row for each run of a document's number."""
    bounds = np.append(np.flatnonzero(changes(doc)), len(doc))
    for first in range(0, len(bounds) - 1, _DOCUMENTS_PER_BATCH):
        ends = bounds[first : first + _DOCUMENTS_PER_BATCH + 1]
        starts = (ends - ends[0]).astype(np.int32)
        lists = {name: pa.ListArray.from_arrays(starts, values[ends[0] : ends[-1]]) for name, values in columns.items()}
        yield found_batch(doc=doc[ends[:-1]], **lists)


def found_batch(**columns: Any) -> pa.RecordBatch:
    rows = len(next(iter(columns.values())))
    columns["offset"] = np.zeros(rows, np.int32)
    return pa.record_batch([columns.get(field.name, pa.nulls(rows, field.type)) for field in FOUND], schema=FOUND)


def _ngrams_in(batch: pa.RecordBatch) -> pa.RecordBatch:
    batch = batch.drop_null()
    shifted = [
        ngrams.set_column(0, NGRAMS.field("index"), pc.add(ngrams["index"], offset))
        for offset, ngrams in zip(batch["offset"], opened(batch["ngrams"]), strict=True)
    ]
    return pa.concat_batches([pa.RecordBatch.from_pylist([], NGRAMS), *shifted])
