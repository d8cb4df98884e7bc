"""The two output tables of the `ngrams` job: the text of each n-gram, and each document's sparse vector."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nli_spark.errors import InputError
from nli_spark.ngrams.keys import pack, run_starts, unpack
from nli_spark.ngrams.vocabulary import Vocabulary, join_token_spans
from nli_spark.runners.columns import ML_VECTOR, ml_vectors
from nli_spark.runners.interface import MINED_SCHEMA, MinedNgrams, Rows, fixed_size_slices
from nli_spark.runners.local.parquet import read_folder
from nli_spark.storage.locations import Location
from nli_spark.text.streams import split_tokens

_NGRAMS_PER_BATCH, _VECTORS_PER_BATCH = 100_000, 1000
_POSTINGS_SCHEMA = pa.schema(map(MINED_SCHEMA.field, ["doc", "offset", "index"]))


class Vectors(NamedTuple):
    """A binary documents × n-grams matrix, with the id and L1 of each row."""

    matrix: sparse.csr_array
    ids: list[str]
    labels: list[str | None]


def ngram_text_rows(mined: MinedNgrams, documents: Rows, identifiers: pa.Table) -> Rows:
    """Return a row per n-gram, ordered by index, with its text, document frequency and an example occurrence.

    `documents` has the columns (doc, tokens), and `identifiers` has one row per document.
    """
    example_fields = [(f"example_{name}", pa.string()) for name in identifiers.column_names]
    ngram_fields = [("index", pa.int32()), ("n", pa.int32()), ("ngram", pa.string()), ("df", pa.int32())]
    schema = pa.schema([*ngram_fields, *example_fields, ("example_position", pa.int32())])
    combined = mined.ngrams().select("index", "n", "df", "doc", "position").union(documents)
    return combined.map_ranges("doc", len(identifiers), partial(_ngram_batches, identifiers, schema), schema).sort_by(
        "index", sum(mined.counts)
    )


def document_vectors(mined: MinedNgrams, documents: Rows, identifiers: pa.Table) -> Rows:
    """Return a row per document, in order, with its columns from `identifiers` and its sparse vector in `features`."""
    schema = identifiers.schema.append(pa.field("features", ML_VECTOR))
    convert = partial(_vector_batches, identifiers, sum(mined.counts), schema)
    return mined.postings().union(documents.select("doc")).map_ranges("doc", len(identifiers), convert, schema)


def add_postings(documents: Rows, mined: MinedNgrams) -> MinedNgrams:
    """Return `mined` with added postings for more documents, which have the columns (doc, tokens)."""
    postings = documents.map(partial(_postings, mined.vocabulary()), _POSTINGS_SCHEMA)
    return replace(mined, documents=mined.postings().union(postings))


def _postings(vocabulary: Vocabulary, documents: pa.RecordBatch) -> pa.RecordBatch:
    counts = vocabulary.count_matrix(split_tokens(documents["tokens"]))
    indices = pa.ListArray.from_arrays(counts.indptr.astype(np.int32), counts.indices.astype(np.int32))
    return pa.record_batch([documents["doc"], np.zeros(len(documents), np.int32), indices], _POSTINGS_SCHEMA)


def read_vectors(folder: Location) -> Vectors:
    try:
        table = pa.concat_tables(read_folder(folder))
        vectors = table["features"].combine_chunks()
    except (pa.ArrowException, KeyError):
        raise InputError(f"There are no vectors at {folder}. Give a folder that `ngrams` wrote.") from None
    index_lists = vectors.field("indices")
    columns = np.array(index_lists.flatten())
    shape = len(table), vectors.field("size")[0].as_py()
    matrix = sparse.csr_array(
        (np.ones(len(columns)), columns, np.array(index_lists.offsets) - index_lists.offsets[0].as_py()), shape
    )
    return Vectors(matrix, table["id"].to_pylist(), table["l1"].to_pylist())


def _ngram_batches(identifiers: pa.Table, schema: pa.Schema, rows: pa.Table) -> Iterator[pa.RecordBatch]:
    is_document = rows["tokens"].is_valid()
    documents = rows.filter(is_document).sort_by("doc")
    ngrams = rows.drop_columns("tokens").filter(pc.invert(is_document))
    token_lists = split_tokens(documents["tokens"].cast(pa.large_string()).combine_chunks())
    docs = documents["doc"].to_numpy()
    for batch in ngrams.combine_chunks().to_batches(_NGRAMS_PER_BATCH):
        doc, position, n = (batch[name].to_numpy() for name in ("doc", "position", "n"))
        ngram_texts = join_token_spans(
            token_lists.values, token_lists.offsets.to_numpy()[docs.searchsorted(doc)] + position, n
        )
        examples = [column.combine_chunks() for column in identifiers.take(doc).columns]
        yield pa.RecordBatch.from_arrays(
            [batch["index"], n, ngram_texts, batch["df"], *examples, position], schema=schema
        )


def _vector_batches(identifiers: pa.Table, width: int, schema: pa.Schema, rows: pa.Table) -> Iterator[pa.RecordBatch]:
    docs = np.unique(rows["doc"].to_numpy())
    postings = rows.drop_null()
    lengths = pc.list_value_length(postings["index"]).to_numpy()
    doc, offset = (np.repeat(postings[name].to_numpy(), lengths) for name in ("doc", "offset"))
    pairs = np.sort(pack(doc, offset + pc.list_flatten(postings["index"]).to_numpy()))
    doc, index = unpack(pairs[run_starts(pairs)])
    starts = np.append(doc.searchsorted(docs), len(doc))
    matrix = sparse.csr_array((np.ones(len(index), np.int8), index, starts), (len(docs), width))
    for row_slice in fixed_size_slices(len(docs), _VECTORS_PER_BATCH):
        columns = [column.combine_chunks() for column in identifiers.take(docs[row_slice]).columns]
        yield pa.RecordBatch.from_arrays([*columns, ml_vectors(matrix[row_slice])], schema=schema)
