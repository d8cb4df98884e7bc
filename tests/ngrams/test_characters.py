"""Tests of character n-gram counting against a brute-force implementation."""

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from nli_spark.ngrams.characters import FREQUENCIES_SCHEMA, character_vocabulary, count_characters
from nli_spark.runners.local.rows import LocalRows
from nli_spark.text.streams import STREAMS
from tests.helpers import brute_force

TEXTS = ["Año 𝒜b, año!", "", "año\n\n𝒜b\0", "b, a\0", "x"]


@pytest.mark.parametrize("per_call", [1, 3])
def test_the_character_ngram_vocabulary_and_count_matrix_match_brute_force(per_call):
    streams = STREAMS["char"].tokens(pa.RecordBatch.from_pydict({"text": TEXTS}))
    expected = brute_force(streams.to_pylist(), max_n=4)
    documents = LocalRows(pa.table({"tokens": pc.binary_join(streams, " ")}))
    frequencies = documents.map(partial(count_characters, 4), FREQUENCIES_SCHEMA, per_call).sum_by("item", "df", 2)
    vocabulary, entries = character_vocabulary(frequencies["item"]), sum(frequencies["df"].to_pylist())
    assert list(map(vocabulary.spell, range(len(vocabulary)))) == list(map(" ".join, expected))
    counts = [
        [sum(doc == row for doc, _ in occurrences) for occurrences in expected.values()] for row in range(len(TEXTS))
    ]
    assert vocabulary.count_matrix(streams).toarray().tolist() == counts
    assert entries == sum(count > 0 for row in counts for count in row)
