"""Tests of adaptation to unlabelled texts, and of the scores that are given beside one on a test corpus."""

import json
import random
from pathlib import Path

import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from tests.helpers import assert_refused, read_csv

pytestmark = pytest.mark.scenario

QUICK = {"recipe": "best-v1", "features.characters.n_max": 2, "learner.C_factors": [1]}
QUICK_FLAGS = ["--recipe", "best-v1", "--set", "features.characters.n_max=2", "--set", "learner.C_factors=[1]"]
EQUAL = QUICK | {"prior": "equal"}


@pytest.fixture(scope="module")
def source():
    """Return essays of three L1s, of which the first often uses one phrase."""
    essays = synthetic_essays(30, seed=1)[:90]
    return [
        essay | {"text": essay["text"] + " Kind of so." * (row < 30 or row % 10 == 0)}
        for row, essay in enumerate(essays)
    ]


@pytest.fixture(scope="module")
def target():
    """Return other authors' essays, in a genre in which everyone uses that phrase."""
    return [
        essay | {"text": f"{essay['text']} Kind of so."} for essay in synthetic_essays(24, seed=2, prefix="new")[:72]
    ]


def mean_recalls(results):
    return {
        (row["corpus"], row["adapted"], row["names_masked"]): row["mean_recall"] for row in results["across_corpora"]
    }


def test_adaptation_undoes_a_shift_of_genre_and_is_reported_beside_the_unadapted_score(source, target, tmp_path):
    plain = nli_spark.evaluate(source, test=target, settings=EQUAL).results
    adapted = nli_spark.evaluate(source, test=target, adapt=True, out=tmp_path, settings=EQUAL | {"overwrite": True})
    recalls = mean_recalls(adapted.results)
    assert "adaptation" not in plain
    assert mean_recalls(plain).items() <= recalls.items()
    assert recalls["test", True, False] > recalls["test", False, False] + 0.1
    assert recalls["test", True, False] == adapted.results["other_metrics"]["mean_recall"]
    assert {("test", False, True), ("test", True, True)} <= recalls.keys()
    assert list(adapted.results["adaptation"]["assumed_shares"].values()) == pytest.approx([1 / 3] * 3)
    rows = read_csv(tmp_path / "predictions.csv")
    assert sum(row["predicted"] == row["l1"] for row in rows) / len(rows) == adapted.accuracy
    for name in ("methods.txt", "report.html"):
        text = (tmp_path / name).read_text()
        assert "transductive" in text
        assert "without adaptation" in text
        assert "training texts alone" not in text


def test_shuffling_the_targets_labels_changes_no_probability(source, target):
    labels = [*(essay["l1"] for essay in target[:66]), *["Basque"] * 6]  # an L1 that training lacks is not scored

    def probabilities(seed):
        shuffled = random.Random(seed).sample(labels, len(labels))
        texts = [essay | {"l1": label} for essay, label in zip(target, shuffled, strict=True)]
        settings = EQUAL | {"mask_names": True}
        rows = nli_spark.evaluate(source, test=texts, adapt=True, settings=settings).predictions
        return {row["id"]: [row[key] for key in row if key.startswith("p_")] for row in rows}

    first, second = probabilities(0), probabilities(1)
    common = sorted(first.keys() & second.keys())
    assert len(common) >= 60
    assert [first[key] for key in common] == [second[key] for key in common]


def test_train_saves_an_ordinary_model_with_the_answers_of_evaluate(cli, runner, jsonl, source, target):
    corpus, labelled = jsonl(source), jsonl(target, "labelled.jsonl")
    unlabelled = jsonl([{key: essay[key] for key in ("id", "text", "author")} for essay in target], "new.jsonl")
    options = [*QUICK_FLAGS, "--prior", "equal", "--mask-names"]
    status, summary, _ = cli("train", corpus, "--adapt-to", unlabelled, "--model", "model", *options, *runner)
    assert status == 0
    assert "72 unlabelled texts" in " ".join(summary.split())
    assert cli("evaluate", corpus, "--test", labelled, "--adapt", "--out", "out", *options)[0] == 0
    model = nli_spark.load_model("model")
    expected = {row["id"]: row for row in read_csv("out/predictions.csv")}
    for essay, (label, scores, _) in zip(target, model.predict([essay["text"] for essay in target]), strict=True):
        assert scores[label] == pytest.approx(float(expected[essay["id"]][f"p_{label}"]), abs=1e-4)
    assert (model.record["adaptation"]["texts"], model.record["data"]["documents"]) == (72, 90)


def test_train_ignores_the_labels_of_the_texts_that_it_adapts_to(source, target):
    texts = [essay["text"] for essay in target]
    mislabelled = [essay | {"l1": "Basque", "split": "unheard of"} for essay in target]
    settings = EQUAL | {"filter.labels": sorted({essay["l1"] for essay in source})}
    first, second = (nli_spark.train(source, adapt_to=data, settings=settings) for data in (target, mislabelled))
    assert first.predict(texts) == second.predict(texts)


@pytest.mark.spark
def test_adaptation_with_the_matrix_on_the_executors_gives_the_same_answers(spark, source, target):
    settings = EQUAL | {"learner.ridge_rows": 1, "learner.max_iter": 2}
    local = nli_spark.train(source, adapt_to=target, settings=settings)
    frames = spark.createDataFrame(source), spark.createDataFrame(target)
    sharded = nli_spark.train(frames[0], adapt_to=frames[1], settings=settings | {"fitting.broadcast_mb": 0.001})
    texts = [essay["text"] for essay in target]
    for actual, expected in zip(sharded.predict(texts), local.predict(texts), strict=True):
        assert actual.scores == pytest.approx(expected.scores, abs=0.01)


def test_a_batch_of_one_l1_is_not_spread_over_the_others_unless_the_user_states_those_shares(cli, jsonl, source):
    batch = synthetic_essays(60, seed=3, prefix="new")[60:120]
    label = batch[0]["l1"]
    train = ["train", jsonl(source), "--adapt-to", jsonl(batch, "batch.jsonl"), *QUICK_FLAGS, "--model"]
    assert_refused(cli(*train, "refused"), f"classified as {label}", "--prior")
    assert cli(*train, "equal", "--prior", "equal")[0] == 0
    assert any("mostly of one L1" in warning for warning in nli_spark.load_model("equal").record["warnings"])
    prior = ",".join(f"{name}={50 if name == label else 1}" for name in {essay["l1"] for essay in source})
    assert cli(*train, "skewed", "--prior", prior)[0] == 0
    answers = nli_spark.load_model("skewed").predict([essay["text"] for essay in batch])
    assert sum(answer.label == label for answer in answers) >= 57


def test_adaptation_that_cannot_work_is_refused(cli, jsonl, source, target):
    evaluate = ["evaluate", jsonl(source), "--out", "out", "--adapt"]
    assert_refused(cli(*evaluate), "--test")
    assert_refused(cli(*evaluate, "--test", jsonl(target[::8], "few.jsonl")), "20 authors")
    with_target = [*evaluate, "--test", jsonl(target, "target.jsonl")]
    assert_refused(cli(*with_target, "--recipe", "bykh2012"), "--adapt needs probabilities")
    assert_refused(cli(*with_target, "--coverage", "0.9"), "--coverage")
    for option in ("--cut-texts", "--topic-control"):
        assert_refused(cli(*with_target, option), "would already have learned them")


def test_a_placeholder_for_an_unknown_author_is_not_counted_as_one_author(source, target):
    anonymous = [essay | {"author": "anonymous"} for essay in target]
    assert nli_spark.train(source, adapt_to=anonymous, settings=EQUAL).record["adaptation"]["texts"] == 72


def test_the_score_within_the_training_corpus_is_its_cross_validation_on_the_tested_l1s(cli, jsonl, source, target):
    corpus, two_l1s = jsonl(source), jsonl(target[:48], "two.jsonl")
    assert cli("evaluate", corpus, "--out", "within", "--recipe", "bykh2012")[0] == 0
    assert cli("evaluate", corpus, "--test", two_l1s, "--out", "across", "--recipe", "bykh2012,best-v1")[0] == 0
    within, across = (json.loads(Path(folder, "results.json").read_text()) for folder in ("within", "across"))
    expected = [within["per_l1"][label]["recall"] for label in {essay["l1"] for essay in target[:48]}]
    assert mean_recalls(across)["training", False, False] == pytest.approx(sum(expected) / 2)
    assert [row["recipe"] for row in read_csv("across/tables/across-corpora.csv")] == ["bykh2012"] * 2 + ["best-v1"] * 2
