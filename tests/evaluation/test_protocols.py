"""Tests of how each evaluation protocol splits a synthetic catalog into training and test sets."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nli_spark.errors import InputError
from nli_spark.evaluation.protocols import plan_evaluation, plan_sweep
from nli_spark.feedback.journal import Journal
from nli_spark.settings.study import Protocol
from tests.helpers import catalog_of


def make_rows(per_label, labels="xyz", texts_per_author=2, **fields):
    return [
        {"id": f"{label}{number:03}", "l1": label, "author": f"{label}{number // texts_per_author}", **fields}
        for label in labels
        for number in range(per_label)
    ]


def plan(documents, planner=plan_evaluation, seed=0, journal=None, **protocol):
    return planner(catalog_of(documents), Protocol(**protocol), seed, journal or Journal())


def split_values(planned, column="id"):
    values = planned.catalog[column]
    return [[list(values[part]) for part in (split.train, *split.tests.values())] for split in planned.splits]


def test_a_sweep_draws_ten_samples_of_70_training_and_25_test_essays_per_l1():
    planned = plan(make_rows(120, texts_per_author=3), plan_sweep)
    sizes = [list(map(Counter, split)) for split in split_values(planned, "l1")]
    assert sizes == [[dict.fromkeys("xyz", 70), dict.fromkeys("xyz", 25)]] * 10
    assert len({tuple(test) for _, test in split_values(planned)}) == 10


def test_a_sweep_with_too_few_essays_falls_back_to_a_stratified_share_with_a_note():
    journal = Journal()
    planned = plan(make_rows(38, "x") + make_rows(190, "y"), plan_sweep, journal=journal)
    assert [Counter(test) for _, test in split_values(planned, "l1")] == [{"x": 10, "y": 50}] * 10
    assert "a fixed share of each L1" in journal.notes[0]


@pytest.mark.parametrize("protocol", [{"name": "random"}, {"train_size": 70}])
def test_sizes_that_the_user_asked_for_are_never_changed(protocol):
    with pytest.raises(InputError, match=r"Too few essays.*'x \(40\)'"):
        plan(make_rows(40, "x") + make_rows(200, "y"), plan_sweep, **protocol)


@settings(max_examples=40)
@given(
    name=st.sampled_from(["random", "share", "kfold"]),
    seed=st.integers(0, 99),
    copies=st.lists(st.tuples(st.integers(0, 119), st.integers(0, 119)), max_size=8),
)
def test_no_author_or_duplicate_text_is_in_both_the_training_and_the_test_set(name, seed, copies):
    documents = make_rows(40, texts_per_author=3)
    for copy, original in copies:
        documents[copy]["text"] = documents[original].get("text", documents[original]["id"])
    planned = plan(documents, seed=seed, name=name, train_size=12, test_size=5, splits=3)
    for column in ("author", "digest"):
        assert all(test and not set(train) & set(test) for train, test in split_values(planned, column))


def test_folds_test_every_essay_once_and_are_stratified_by_l1():
    planned = plan(make_rows(20, "x") + make_rows(60, "y"))
    assert sorted(name for _, test in split_values(planned) for name in test) == list(planned.catalog["id"])
    assert [Counter(test) for _, test in split_values(planned, "l1")] == [{"x": 4, "y": 12}] * 5


@pytest.mark.parametrize("name", ["share", "kfold"])
def test_the_seed_determines_the_splits(name):
    first, again, other = (split_values(plan(make_rows(20), seed=seed, name=name)) for seed in (1, 1, 2))
    assert first == again != other


def test_the_default_protocol_is_test_then_fold_then_split_then_kfold():
    split = [
        row | {"split": "test" if row["id"].endswith("0") else "train"} for row in make_rows(10, texts_per_author=1)
    ]
    fold = [row | {"fold": row["id"][-1]} for row in split]
    test = [*fold, {"id": "new", "l1": "x", "is_test": True}]
    assert plan(test).protocol == "test"
    assert plan(fold).protocol == "fold"
    assert plan(split).protocol == "split"
    assert plan(make_rows(10)).protocol == "kfold"


def test_a_split_column_scores_the_test_rows_by_default_and_the_dev_rows_on_request():
    values = {"a": "train", "b": "train", "c": "dev", "d": "test"}
    documents = [{"id": name, "l1": "xy"[name == "b"], "split": value} for name, value in values.items()]
    assert split_values(plan(documents)) == [[["a", "b", "c"], ["d"]]]
    assert split_values(plan(documents, score="dev")) == [[["a", "b"], ["c"]]]


def test_a_predefined_fold_never_trains_on_a_duplicate_of_a_test_text():
    documents = [row | {"fold": row["id"][-1]} for row in make_rows(3, "xy", texts_per_author=1)]
    documents[0]["text"] = documents[1]["text"] = "the same"
    assert split_values(plan(documents))[0] == [["x002", "y001", "y002"], ["x000", "y000"]]


def test_an_author_on_both_sides_of_a_predefined_split_is_left_out_of_training():
    documents = [row | {"fold": str(number // 2 % 2)} for number, row in enumerate(make_rows(8, texts_per_author=2))]
    documents[0]["fold"] = "1"
    journal = Journal()
    assert not any(set(train) & set(test) for train, test in split_values(plan(documents, journal=journal), "author"))
    assert "both sides" in journal.notes[0]
    allowed = plan(documents, journal=Journal(allowed=frozenset({"shared-authors"})))
    assert all(set(train) & set(test) for train, test in split_values(allowed, "author"))
    with pytest.raises(InputError, match="too little is left to train on"):
        plan([row | {"fold": str(number % 2)} for number, row in enumerate(documents)])


def test_unknown_l1s_are_dropped_from_the_test_corpus_and_its_duplicates_from_training():
    journal = Journal()
    test = [{"id": "x000", "l1": "x", "text": "x001", "is_test": True}, {"id": "new", "l1": "q", "is_test": True}]
    assert split_values(plan(make_rows(2, "xy") + test, journal=journal)) == [[["x000", "y000", "y001"], ["x000"]]]
    assert journal.dropped == {"copy of a test text": 1, "L1 only in the test corpus": 1}
    assert "'q'" in journal.warnings[0]
    assert "'y'" in journal.warnings[1]


def test_folds_are_not_described_as_grouped_by_author_when_no_author_is_known():
    assert "grouped by author" in plan(make_rows(10)).description
    assert "no author is known" in plan(make_rows(10, author="")).description


def test_a_prompt_is_held_out_with_its_authors():
    documents = [row | {"prompt": "pq"[int(row["id"][1:]) > 2]} for row in make_rows(6, "xy")]
    assert split_values(plan(documents, name="prompt")) == [
        [["x004", "x005", "y004", "y005"], ["x000", "x001", "x002", "y000", "y001", "y002"]],
        [["x000", "x001", "y000", "y001"], ["x003", "x004", "x005", "y003", "y004", "y005"]],
    ]


def test_a_cross_corpus_sweep_fixes_both_test_sets_and_reports_shared_prompts():
    journal = Journal()
    other = [
        {"id": label, "l1": label, "is_test": True, "prompt": "Cars" if label == "x" else "tea"} for label in "xyz"
    ]
    planned = plan(make_rows(30, prompt="cars") + other, plan_sweep, journal=journal, train_size=10, test_size=4)
    trains, same, cross = (set(map(tuple, side)) for side in zip(*split_values(planned), strict=True))
    assert len(trains) == 10
    assert len(same) == 1
    assert cross == {("x", "y", "z")}
    assert "share 1 prompt ('Cars'), covering 1 of the 3 test essays" in journal.warnings[0]
