import pyarrow as pa
import pytest
from chispa import assert_df_equality
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from nli_spark.features.mining import MinedStream
from nli_spark.features.vectors import collect_matrix
from nli_spark.ngrams.finish import Finish
from nli_spark.ngrams.miner import mine
from nli_spark.ngrams.spelling import spell
from nli_spark.workspace import open_workspace
from tests.helpers import brute_force

JOINS_ONLY, ONE_TASK = 0, 10**9


@st.composite
def corpora(draw, longest):
    """Always with an empty, a one-word and a copied text."""
    text = st.lists(st.sampled_from(["a", "b", "ab", "é", "𝔸"]), max_size=longest)
    texts = draw(st.lists(text, min_size=1, max_size=6))
    return draw(st.permutations([*texts, [], ["a"], draw(st.sampled_from(texts))]))


@pytest.fixture
def workspace(spark, tmp_path):
    with open_workspace(spark, str(tmp_path)) as opened:
        yield opened


def mined(workspace, texts, finish_below, min_df=2, max_n=None, partitions=1):
    rows = pa.table({"doc": pa.array(range(len(texts)), pa.int32()), "tokens": [" ".join(text) for text in texts]})
    documents = workspace.spark.createDataFrame(rows).repartition(partitions)
    length = sum(map(len, texts))
    found = mine(
        workspace, documents, length, min_df=min_df, max_n=max_n, finish_below=finish_below, copied_limit=10**9
    )
    return MinedStream(documents, found)


def matrix_of(stream, texts):
    return collect_matrix(stream.vectors(counted=False), (len(texts), sum(stream.sizes)))


def assert_exact(stream, texts, min_df=2, max_n=None):
    expected = brute_force(texts, min_df, max_n)
    rows = sorted(spell(stream.mined.ngrams, stream.documents).collect(), key=lambda row: row["index"])
    assert [(row["index"], row.n, row.ngram, row.df, (row.doc, row.position)) for row in rows] == [
        (index, len(gram), " ".join(gram), len({doc for doc, _ in places}), places[0])
        for index, (gram, places) in enumerate(expected.items())
    ]
    matrix = matrix_of(stream, texts)
    assert matrix.has_sorted_indices
    assert matrix.toarray().tolist() == [
        [int(any(place[0] == doc for place in places)) for places in expected.values()] for doc in range(len(texts))
    ]
    assert list(map(stream.vocabulary.spell, range(len(expected)))) == list(map(" ".join, expected))


@pytest.mark.parametrize("route", ["joins all the way", "joins, then one task", "one task"])
@settings(max_examples=5, phases=[Phase.explicit, Phase.generate])
@given(texts=corpora(longest=5), min_df=st.sampled_from([2, 3]))
@example(texts=[["a", "b", "a", "b"], [], ["a"], ["a", "b", "a", "b"], ["é", "b", "a"], ["x"]], min_df=2)
def test_the_miner_equals_a_brute_force_count(workspace, route, texts, min_df):
    finish_below = {"joins all the way": JOINS_ONLY, "one task": ONE_TASK}.get(route, sum(map(len, texts)))
    assert_exact(mined(workspace, texts, finish_below, min_df), texts, min_df)


@settings(max_examples=300)
@given(texts=corpora(longest=14), min_df=st.integers(1, 3), max_n=st.none() | st.integers(1, 4))
def test_the_finish_alone_equals_a_brute_force_count(texts, min_df, max_n):
    rows = [{"doc": doc, "tokens": " ".join(text)} for doc, text in enumerate(texts) if text]
    found = [
        row
        for batch in Finish(0, 0, min_df, max_n, 10**9)([pa.RecordBatch.from_pylist(rows)])
        for row in batch.to_pylist()
    ]
    expected = brute_force(texts, min_df, max_n)
    ngrams = [tuple(texts[row["doc"]][row["position"] :][: row["n"]]) for row in found if row["n"]]
    assert ngrams == list(expected)
    assert {(row["doc"], ngrams[index]) for row in found for index in row["indices"] or []} == {
        (doc, gram) for gram, places in expected.items() for doc, _ in places
    }


@pytest.mark.parametrize("finish_below", [JOINS_ONLY, ONE_TASK])
def test_no_ngram_crosses_a_documents_end_or_recurs_within_one(workspace, finish_below):
    stream = mined(workspace, [["x", "x", "end"], ["start"], ["end"], ["start"]], finish_below)
    expected = workspace.spark.createDataFrame([(0, "end", 2), (1, "start", 2)], "index int, ngram string, df int")
    found = spell(stream.mined.ngrams, stream.documents).select("index", "ngram", "df")
    assert_df_equality(found, expected, ignore_row_order=True, ignore_nullable=True)


@pytest.mark.parametrize("finish_below", [JOINS_ONLY, ONE_TASK])
@pytest.mark.parametrize("texts", [[[], []], [["a"], ["b"]]])
def test_a_corpus_in_which_nothing_recurs_has_no_ngrams(workspace, finish_below, texts):
    stream = mined(workspace, texts, finish_below)
    assert (stream.mined.counts, matrix_of(stream, texts).shape) == ([], (2, 0))


def test_the_output_is_the_same_for_any_number_of_partitions(workspace, essays, monkeypatch):
    texts = [essay["text"].lower().split() for essay in essays]
    one_task = mined(workspace, texts, ONE_TASK, max_n=3)
    monkeypatch.setattr("nli_spark.workspace.ROWS_PER_PARTITION", 2500)
    monkeypatch.setattr("nli_spark.ngrams.miner.KEY_RANGES", 5)
    joined = mined(workspace, texts, JOINS_ONLY, max_n=3, partitions=3)
    assert workspace.partitions > 4
    assert_df_equality(joined.mined.ngrams, one_task.mined.ngrams, ignore_row_order=True, ignore_nullable=True)
    assert (matrix_of(joined, texts) != matrix_of(one_task, texts)).nnz == 0


def test_a_long_copied_passage_is_mined_to_its_end_and_spelled_up_to_30_tokens(workspace):
    passage = [f"w{number}" for number in range(120)]
    stream = mined(workspace, [passage, ["other", *passage]], ONE_TASK)
    assert stream.mined.counts == list(range(120, 0, -1))
    spelled = spell(stream.mined.ngrams, stream.documents).where("ngram is not null")
    assert spelled.groupBy().max("n").first()[0] == 30


def test_a_vocabulary_finds_in_new_texts_just_the_ngrams_that_they_hold(workspace, essays):
    texts = [essay["text"].lower().split() for essay in essays]
    vocabulary = mined(workspace, texts[:30], ONE_TASK, max_n=6).vocabulary
    new = [*texts[28:34], [], ["unknown"], texts[0][:3], texts[0][3:6]]
    spellings = [f" {vocabulary.spell(index)} " for index in range(len(vocabulary))]
    expected = [[float(spelling in f" {' '.join(text)} ") for spelling in spellings] for text in new]
    assert vocabulary.find(pa.array(new)).toarray().clip(max=1).tolist() == expected
