"""Tokenises each input once, and checks what every job needs to be true of it."""

from collections import Counter
from hashlib import blake2b

import pyarrow as pa

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.reading import Input
from nli_spark.corpus.schema import DOCUMENTS
from nli_spark.errors import InputError, listing
from nli_spark.rows import Rows, SparkRows
from nli_spark.run import Run
from nli_spark.text.words import words

# `words` are joined by spaces, since the JVM moves one string far faster than a list of them.
# `checksum` is of the text as given. `digest` is of its words, so texts that differ only in case,
# spacing or punctuation share it.
SURVEYED = pa.schema(
    [
        *DOCUMENTS,
        ("words", pa.string()),
        ("length", pa.int64()),
        ("checksum", pa.string()),
        ("digest", pa.string()),
    ]
)
CATALOGUED = [name for name in SURVEYED.names if name not in ("text", "words")]


def survey(run: Run, source: Input) -> tuple[Rows, Catalog]:
    rows = source.rows.map(_measure, SURVEYED)
    if isinstance(rows, SparkRows):
        rows = SparkRows(run.workspace.cut(rows.frame))
    catalog = Catalog.from_table(rows.collect(CATALOGUED))
    check_ids(catalog, source.origin)
    return rows, catalog.with_columns(source=source.name, is_test=source.is_test)


def check_ids(catalog: Catalog, origin: str) -> None:
    if not len(catalog):
        raise InputError(f"There are no documents in {origin}. Check that it is the right one.")
    if (missing := catalog["id"] == "").any():
        file, row = min(zip(catalog["file"][missing], catalog["row"][missing], strict=True))
        place = f"Row {row} of {file}" if file else f"A row of {origin}"
        raise InputError(f"{place} has no id. Give every document one.")
    if repeated := sorted(name for name, count in Counter(catalog["id"]).items() if count > 1):
        raise InputError(f"Ids are repeated in {origin}: {listing(repeated)}. Give every document its own.")


def _measure(documents: pa.RecordBatch) -> pa.RecordBatch:
    texts = documents["text"].to_pylist()
    tokens = [words(text) for text in texts]
    joined = [" ".join(one) for one in tokens]
    added = [joined, list(map(len, tokens)), list(map(_hash, texts)), list(map(_hash, joined))]
    return pa.RecordBatch.from_arrays([*documents.columns, *added], schema=SURVEYED)


def _hash(text: str) -> str:
    return blake2b(text.encode(), digest_size=16).hexdigest()
