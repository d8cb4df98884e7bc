import pyarrow as pa
import pytest

from nli_spark.features.characters import recurring_characters
from nli_spark.text.streams import STREAMS
from tests.helpers import brute_force

TEXTS = ["Año 𝒜b, año!", "", "año\n\n𝒜b\0", "b, a\0", "x"]


@pytest.mark.parametrize("partitions", [1, 3])
def test_counting_finds_the_ngrams_of_the_definition_and_finds_them_again_in_texts(spark, partitions):
    streams = STREAMS["char"].tokens(pa.RecordBatch.from_pydict({"text": TEXTS}))
    expected = brute_force(streams.to_pylist(), max_n=4)
    frame = spark.createDataFrame([(text,) for text in TEXTS], "text string").repartition(partitions)
    vocabulary, entries = recurring_characters(frame, 2, 4)
    assert list(map(vocabulary.spell, range(len(vocabulary)))) == list(map(" ".join, expected))
    counts = [[sum(doc == row for doc, _ in places) for places in expected.values()] for row in range(len(TEXTS))]
    assert vocabulary.find(streams).toarray().tolist() == counts
    assert entries == sum(count > 0 for row in counts for count in row)
