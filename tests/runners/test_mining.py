"""Tests n-gram mining on both runners against a brute-force count."""

from contextlib import ExitStack
from types import SimpleNamespace

import pyarrow as pa
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from nli_spark.features.vectors import document_vectors, ngram_text_rows
from nli_spark.feedback.journal import Journal
from nli_spark.ngrams.copies import TooMuchCopiedError
from nli_spark.ngrams.recurrence import Recurrence
from nli_spark.runners.local.runner import LocalRunner
from nli_spark.runners.local.workers import Workers
from nli_spark.runners.spark.runner import SparkRunner
from nli_spark.runners.spark.session import LazySession
from nli_spark.settings.study import Fitting, Mining
from tests.helpers import brute_force

JOINS_ONLY, ONE_TASK = 0, 10**9
LOCAL_RUNNER = LocalRunner(Workers())


@st.composite
def corpora(draw, max_length):
    """Generate a corpus that always includes an empty text, a one-word text and a duplicate."""
    text = st.lists(st.sampled_from(["a", "b", "ab", "é", "𝔸"]), max_size=max_length)
    texts = draw(st.lists(text, min_size=1, max_size=6))
    return draw(st.permutations([*texts, [], ["a"], draw(st.sampled_from(texts))]))


@pytest.fixture
def spark_runner(spark, tmp_path):
    with ExitStack() as cleanup:
        session = LazySession(cleanup, {}, spark)
        yield lambda finish_below: SparkRunner(
            session, str(tmp_path), 0, Mining(finish_below=finish_below), Fitting(), Journal()
        )


def mine(runner, texts, min_df=2, max_n=None, max_long_ngrams=10**9):
    table = pa.table({"doc": pa.array(range(len(texts)), pa.int32()), "tokens": [" ".join(text) for text in texts]})
    documents, ids = runner.distribute(runner.from_arrow(table)), pa.table({"id": list(map(str, range(len(texts))))})
    result = runner.mine(documents, sum(map(len, texts)), Recurrence(min_df, max_n, max_long_ngrams))
    return SimpleNamespace(
        counts=result.counts,
        entries=result.entries,
        vocabulary=result.vocabulary(),
        ngrams=ngram_text_rows(result, documents, ids).collect().to_pylist(),
        vectors=[
            vector["indices"] for vector in document_vectors(result, documents, ids).collect()["features"].to_pylist()
        ],
    )


def assert_matches_brute_force(runner, texts, min_df=2, max_n=None):
    actual, expected = mine(runner, texts, min_df, max_n), brute_force(texts, min_df, max_n)
    docs_by_ngram = [{doc for doc, _ in occurrences} for occurrences in expected.values()]
    assert [tuple(row.values()) for row in actual.ngrams] == [
        (index, len(gram), " ".join(gram), len(docs_by_ngram[index]), str(occurrences[0][0]), occurrences[0][1])
        for index, (gram, occurrences) in enumerate(expected.items())
    ]
    assert actual.vectors == [
        [index for index, docs in enumerate(docs_by_ngram) if doc in docs] for doc in range(len(texts))
    ]
    assert list(map(actual.vocabulary.spell, range(len(expected)))) == list(map(" ".join, expected))
    assert sum(actual.counts) == len(expected)
    assert actual.entries == sum(map(len, docs_by_ngram))


@pytest.mark.parametrize("route", ["joins all the way", "joins, then one task", "one task"])
@settings(max_examples=3, phases=[Phase.explicit, Phase.generate])
@given(texts=corpora(max_length=5), min_df=st.sampled_from([2, 3]))
@example(texts=[["a", "b", "a", "b"], [], ["a"], ["a", "b", "a", "b"], ["é", "b", "a"], ["é"]], min_df=2)
def test_mining_on_spark_matches_a_brute_force_count(spark_runner, route, texts, min_df):
    finish_below = {"joins all the way": JOINS_ONLY, "one task": ONE_TASK}.get(route, sum(map(len, texts)))
    assert_matches_brute_force(spark_runner(finish_below), texts, min_df)


@pytest.mark.scenario
@settings(max_examples=200)
@given(texts=corpora(max_length=14), min_df=st.integers(1, 3), max_n=st.none() | st.integers(1, 4))
def test_mining_on_the_local_runner_matches_a_brute_force_count(texts, min_df, max_n):
    assert_matches_brute_force(LOCAL_RUNNER, texts, min_df, max_n)


@pytest.mark.parametrize("finish_below", [JOINS_ONLY, ONE_TASK, None])
@pytest.mark.parametrize("texts", [[[], []], [["a"], ["b"]], [["x", "x", "end"], ["start"], ["end"], ["start"]]])
def test_ngrams_that_span_documents_or_occur_in_only_one_are_not_mined(spark_runner, finish_below, texts):
    assert_matches_brute_force(LOCAL_RUNNER if finish_below is None else spark_runner(finish_below), texts)


@pytest.mark.parametrize("by_prefix", [16, 1], ids=["ranges of prefixes", "sampled ranges"])
def test_the_output_is_the_same_for_any_number_of_partitions(spark_runner, essays, monkeypatch, by_prefix):
    monkeypatch.setattr("nli_spark.runners.spark.self_joins._MAX_RANGES_BY_PREFIX", by_prefix)
    texts, runner = [essay["text"].lower().split() for essay in essays], spark_runner(JOINS_ONLY)
    monkeypatch.setattr("nli_spark.runners.spark.workspace.ROWS_PER_PARTITION", 2500)
    joined, local = mine(runner, texts, max_n=3), mine(LOCAL_RUNNER, texts, max_n=3)
    assert runner.workspace.partitions > 4
    assert runner.joined_levels == 2
    assert joined.ngrams == local.ngrams
    assert joined.vectors == local.vectors


def test_slowly_shrinking_levels_go_to_one_task_which_rejects_too_much_copied_text(spark_runner):
    passage, runner = [f"w{number}" for number in range(120)], spark_runner(20)
    assert mine(runner, [passage, ["other", *passage]]).counts == list(range(120, 0, -1))
    assert runner.joined_levels == 2
    with pytest.raises(TooMuchCopiedError) as raised:
        mine(runner, [["w0"], passage, passage], max_long_ngrams=100)
    assert raised.value.docs == [1, 2]


def test_only_ngrams_of_up_to_30_tokens_are_written_out_as_text():
    passage = [f"w{number}" for number in range(120)]
    ngrams = mine(LOCAL_RUNNER, [passage, ["other", *passage]]).ngrams
    assert max(row["n"] for row in ngrams if row["ngram"] is not None) == 30


def test_a_vocabulary_finds_exactly_the_ngrams_that_new_texts_contain(essays):
    texts = [essay["text"].lower().split() for essay in essays]
    vocabulary = mine(LOCAL_RUNNER, texts[:30], max_n=6).vocabulary
    new_texts = [*texts[28:34], [], ["unknown"], texts[0][:3], texts[0][3:6]]
    spellings = [f" {vocabulary.spell(index)} " for index in range(len(vocabulary))]
    expected = [[float(spelling in f" {' '.join(text)} ") for spelling in spellings] for text in new_texts]
    assert vocabulary.count_matrix(pa.array(new_texts)).toarray().clip(max=1).tolist() == expected
