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
LOCAL = LocalRunner(Workers())


@st.composite
def corpora(draw, longest):
    """Always with an empty, a one-word and a copied text."""
    text = st.lists(st.sampled_from(["a", "b", "ab", "é", "𝔸"]), max_size=longest)
    texts = draw(st.lists(text, min_size=1, max_size=6))
    return draw(st.permutations([*texts, [], ["a"], draw(st.sampled_from(texts))]))


@pytest.fixture
def on_spark(spark, tmp_path):
    with ExitStack() as cleanup:
        connection = LazySession(cleanup, {}, spark)
        yield lambda below: SparkRunner(connection, str(tmp_path), 0, Mining(finish_below=below), Fitting(), Journal())


def mined(runner, texts, min_df=2, max_n=None, copied_limit=10**9):
    table = pa.table({"doc": pa.array(range(len(texts)), pa.int32()), "tokens": [" ".join(text) for text in texts]})
    documents, names = runner.distribute(runner.from_arrow(table)), pa.table({"id": list(map(str, range(len(texts))))})
    found = runner.mine(documents, sum(map(len, texts)), Recurrence(min_df, max_n, copied_limit))
    return SimpleNamespace(
        counts=found.counts,
        entries=found.entries,
        vocabulary=found.vocabulary(),
        ngrams=ngram_text_rows(found, documents, names).collect().to_pylist(),
        vectors=[one["indices"] for one in document_vectors(found, documents, names).collect()["features"].to_pylist()],
    )


def assert_exact(runner, texts, min_df=2, max_n=None):
    found, expected = mined(runner, texts, min_df, max_n), brute_force(texts, min_df, max_n)
    holders = [{doc for doc, _ in places} for places in expected.values()]
    assert [tuple(row.values()) for row in found.ngrams] == [
        (index, len(gram), " ".join(gram), len(holders[index]), str(places[0][0]), places[0][1])
        for index, (gram, places) in enumerate(expected.items())
    ]
    assert found.vectors == [[index for index, docs in enumerate(holders) if doc in docs] for doc in range(len(texts))]
    assert list(map(found.vocabulary.spell, range(len(expected)))) == list(map(" ".join, expected))
    assert (sum(found.counts), found.entries) == (len(expected), sum(map(len, holders)))


@pytest.mark.parametrize("route", ["joins all the way", "joins, then one task", "one task"])
@settings(max_examples=3, phases=[Phase.explicit, Phase.generate])
@given(texts=corpora(longest=5), min_df=st.sampled_from([2, 3]))
@example(texts=[["a", "b", "a", "b"], [], ["a"], ["a", "b", "a", "b"], ["é", "b", "a"], ["é"]], min_df=2)
def test_spark_equals_a_brute_force_count(on_spark, route, texts, min_df):
    finish_below = {"joins all the way": JOINS_ONLY, "one task": ONE_TASK}.get(route, sum(map(len, texts)))
    assert_exact(on_spark(finish_below), texts, min_df)


@settings(max_examples=200)
@given(texts=corpora(longest=14), min_df=st.integers(1, 3), max_n=st.none() | st.integers(1, 4))
def test_the_local_runner_equals_a_brute_force_count(texts, min_df, max_n):
    assert_exact(LOCAL, texts, min_df, max_n)


@pytest.mark.parametrize("finish_below", [JOINS_ONLY, ONE_TASK, None])
@pytest.mark.parametrize("texts", [[[], []], [["a"], ["b"]], [["x", "x", "end"], ["start"], ["end"], ["start"]]])
def test_nothing_need_recur_and_no_ngram_crosses_a_documents_end_or_recurs_within_one(on_spark, finish_below, texts):
    assert_exact(LOCAL if finish_below is None else on_spark(finish_below), texts)


@pytest.mark.parametrize("by_prefix", [16, 1], ids=["ranges of prefixes", "sampled ranges"])
def test_the_output_is_the_same_for_any_number_of_partitions(on_spark, essays, monkeypatch, by_prefix):
    monkeypatch.setattr("nli_spark.runners.spark.self_joins._MAX_RANGES_BY_PREFIX", by_prefix)
    texts, runner = [essay["text"].lower().split() for essay in essays], on_spark(JOINS_ONLY)
    monkeypatch.setattr("nli_spark.runners.spark.workspace.ROWS_PER_PARTITION", 2500)
    joined, whole = mined(runner, texts, max_n=3), mined(LOCAL, texts, max_n=3)
    assert (runner.workspace.partitions > 4, runner.joined_levels) == (True, 2)
    assert (joined.ngrams, joined.vectors) == (whole.ngrams, whole.vectors)


def test_levels_that_hardly_shrink_go_to_one_task_which_refuses_too_much_copying(on_spark):
    passage, runner = [f"w{number}" for number in range(120)], on_spark(20)
    assert mined(runner, [passage, ["other", *passage]]).counts == list(range(120, 0, -1))
    assert runner.joined_levels == 2
    with pytest.raises(TooMuchCopiedError) as refusal:
        mined(runner, [["w0"], passage, passage], copied_limit=100)
    assert refusal.value.docs == [1, 2]


def test_a_long_copied_passage_is_spelled_up_to_30_tokens():
    passage = [f"w{number}" for number in range(120)]
    ngrams = mined(LOCAL, [passage, ["other", *passage]]).ngrams
    assert max(row["n"] for row in ngrams if row["ngram"] is not None) == 30


def test_a_vocabulary_finds_in_new_texts_just_the_ngrams_that_they_hold(essays):
    texts = [essay["text"].lower().split() for essay in essays]
    vocabulary = mined(LOCAL, texts[:30], max_n=6).vocabulary
    new = [*texts[28:34], [], ["unknown"], texts[0][:3], texts[0][3:6]]
    spellings = [f" {vocabulary.spell(index)} " for index in range(len(vocabulary))]
    expected = [[float(spelling in f" {' '.join(text)} ") for spelling in spellings] for text in new]
    assert vocabulary.count_matrix(pa.array(new)).toarray().clip(max=1).tolist() == expected
