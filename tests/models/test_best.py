"""Tests of the default recipe, `best`, on synthetic essays."""

import json
import random
from collections import Counter

import numpy as np
import pytest

import nli_spark
from nli_spark.corpus.synthetic import LABELS, synthetic_essays
from nli_spark.evaluation import metrics
from nli_spark.models.learners import ridge
from tests.helpers import assert_refused, read_csv

PLANTED = "Kindly revert <b&soonest"


def with_pattern(essays):
    """Insert the planted words after the first sentence of every essay of the first L1."""
    return [
        essay | {"text": essay["text"].replace(". ", f". {PLANTED} ", 1)} if essay["l1"] == LABELS[0] else essay
        for essay in essays
    ]


@pytest.fixture(scope="module")
def saved_model(essays, tmp_path_factory):
    folder = tmp_path_factory.mktemp("best") / "model"
    return nli_spark.train(with_pattern(essays), out=folder), folder


@pytest.fixture(scope="module")
def new_essays():
    return with_pattern(synthetic_essays(4, seed=9, prefix="new"))


@pytest.mark.scenario
def test_best_is_the_default_recipe_and_scores_at_chance_on_shuffled_labels():
    essays = synthetic_essays(100, seed=1)
    labels = random.Random(0).sample([essay["l1"] for essay in essays], len(essays))
    result = nli_spark.evaluate([essay | {"l1": l1} for essay, l1 in zip(essays, labels, strict=True)])
    assert result.results["recipe"] == "best"
    assert result.accuracy == pytest.approx(0.2, abs=0.055)  # The tolerance is three standard errors.
    assert max(row["confidence"] for row in result.predictions) < 0.4


@pytest.mark.scenario
def test_test_texts_are_scored_independently_of_each_other_and_as_the_saved_model_scores_them(
    essays, saved_model, new_essays
):
    def scores(test):
        result = nli_spark.evaluate(with_pattern(essays), test=test)
        return [[row[f"p_{label}"] for label in LABELS] for row in result.predictions]

    before = scores(new_essays)
    after = scores(
        [
            new_essays[0] | {"text": f"{new_essays[5]['text']} Zzyzx!"},
            new_essays[1] | {"l1": LABELS[3]},
            *new_essays[2:],
        ]
    )
    assert after[0] != before[0]
    assert after[1:] == before[1:]
    predictions = saved_model[0].predict([essay["text"] for essay in new_essays])
    assert np.array(before) == pytest.approx(
        np.array([[prediction.scores[label] for label in LABELS] for prediction in predictions])
    )


def test_above_its_size_limit_ridge_is_solved_iteratively_with_a_note(essays, saved_model, new_essays):
    model = nli_spark.train(with_pattern(essays), settings={"learner.ridge_rows": 50})
    assert saved_model[0].record["learner"] == "ridge (exact)"
    assert model.record["learner"][:16] == "ridge (iterative"
    assert any("solved iteratively" in note for note in model.record["notes"])
    predictions = model.predict([essay["text"] for essay in new_essays])
    assert [prediction.label for prediction in predictions[:4]] == [LABELS[0]] * 4
    assert sum(predictions[0].scores.values()) == pytest.approx(1)


def test_an_l1_with_only_one_author_can_be_predicted(essays, new_essays):
    rows = [essay | {"author": f"writer of {essay['l1']}"} for essay in with_pattern(essays)[10:60]]
    assert nli_spark.train(rows).predict([new_essays[0]["text"]])[0].label == LABELS[0]


def test_a_prior_multiplies_the_odds(saved_model, new_essays):
    weights = dict.fromkeys(LABELS, 1) | {LABELS[1]: 3}
    equal, weighted = (
        saved_model[0].predict([new_essays[9]["text"]], prior=prior)[0].scores for prior in ("equal", weights)
    )
    assert weighted[LABELS[1]] / weighted[LABELS[2]] == pytest.approx(3 * equal[LABELS[1]] / equal[LABELS[2]])
    with pytest.raises(nli_spark.InputError, match="no weight to 'synthetic-B'"):
        saved_model[0].predict(["text"], prior={LABELS[0]: 1})


def test_predictions_are_ranked_and_flagged_and_name_their_prior(cli, jsonl, saved_model, new_essays, tmp_path):
    texts = [new_essays[0]["text"], "The.", "Wir fahren morgen früh ans Meer. " * 8, ""]
    options = ["--model", saved_model[1], "--out", "p.csv", "--prior", "equal", "--min-confidence", "0.9"]
    assert cli("predict", jsonl([{"text": text} for text in texts]), *options)[0] == 0
    rows = read_csv(tmp_path / "p.csv")
    assert [(row["predicted"], row["flags"]) for row in rows] == [
        (LABELS[0], ""), ("", "short unfamiliar unsure"), ("", "unknown unfamiliar unsure"), ("", "short"),
    ]  # fmt: skip
    assert rows[0]["ranking"].split(" > ") == sorted(LABELS, key=lambda label: -float(rows[0][label]))
    assert rows[0]["confidence"] == rows[0][LABELS[0]]
    assert rows[0]["prior"] == "equal"


def test_a_planted_pattern_is_the_top_evidence_and_recipes_are_compared_with_paired_tests(cli, jsonl, essays, tmp_path):
    (tmp_path / "twin.toml").write_text('extends = "best"')
    (tmp_path / "weak.toml").write_text("features.document-length = {}")
    recipes = ["--recipe", "best", "--recipe", "twin.toml", "--recipe", "weak.toml"]
    assert cli("evaluate", jsonl(with_pattern(essays)), *recipes, "--min-confidence", "0.8", "--out", "out")[0] == 0
    top = read_csv(tmp_path / "out" / "evidence.csv")[0]
    assert top["l1"] == LABELS[0]
    assert top["rate"] == "1.0"
    assert top["rate_in_rest"] == "0.0"
    assert top["authors"] == "10"
    assert top["ngram"] in ". Kindly revert < b & soonest"
    assert "&lt;b&amp;soonest" in (tmp_path / "out" / "evidence.html").read_text()

    results = json.loads((tmp_path / "out" / "results.json").read_bytes())
    low, high = results["intervals"]["accuracy"]
    assert low < results["accuracy"] < high
    twin, weak = (results["recipes"][name]["against_first"]["accuracy"] for name in ("twin", "weak"))
    assert twin["difference"] == 0
    assert twin["p"] == 1
    assert weak["p"] < 0.01
    confidences = [float(row["confidence"]) for row in read_csv(tmp_path / "out" / "predictions.csv")]
    assert results["abstention"]["coverage"] == sum(confidence >= 0.8 for confidence in confidences) / len(essays)


def test_the_topic_control_reveals_accuracy_that_depends_on_names(cli, jsonl, tmp_path):
    cities = {"xx": "Tokyo", "yy": "Paris"}
    rows = [
        {
            "l1": label,
            "prompt": f"p{number % 2}",
            "text": f"We live in {city} at number {number} q{index * 50 + number}",
        }
        for index, (label, city) in enumerate(cities.items())
        for number in range(20)
    ]
    assert cli("evaluate", jsonl(rows), "--recipe", "bykh2012", "--topic-control", "--out", "out")[0] == 0
    table = json.loads((tmp_path / "out" / "results.json").read_bytes())["topic_control"]
    assert [(row["names_masked"], row["prompts_held_out"], row["accuracy"] > 0.7) for row in table] == [
        (False, False, True), (False, True, True), (True, False, False), (True, True, False),
    ]  # fmt: skip


def test_a_model_trained_with_masked_names_also_masks_them_when_predicting(essays):
    model = nli_spark.train(essays, settings={"mask_names": True})
    first, second = model.predict(["We often ask for Tokyo.", "We often ask for Amsterdam."])
    assert first == second


def test_a_model_without_probabilities_cannot_abstain(cli, jsonl, essays):
    assert cli("train", jsonl(essays), "--recipe", "bykh2012", "--model", "m")[0] == 0
    outcome = cli("predict", jsonl(essays), "--model", "m", "--out", "p.csv", "--min-confidence", "0.5")
    assert_refused(outcome, "--min-confidence needs probabilities")


def test_the_calibration_error_matches_a_worked_example():
    probabilities = np.array([[0.95, 0.05], [0.95, 0.05], [0.35, 0.65], [0.35, 0.65]])
    # Accuracy is 0.05 above the confidence for the first two rows, and 0.15 below it for the last two.
    assert metrics.calibration_error(probabilities, np.array([0, 0, 1, 0])) == pytest.approx((0.05 + 0.15) / 2)


@pytest.mark.parametrize("job", [["sweep", "--stream", "word", "--max-n", "1"], ["select"]], ids=lambda job: job[0])
def test_sweep_and_select_pass_author_groups_to_ridge(cli, jsonl, essays, monkeypatch, job):
    sizes, fit = [], ridge.Ridge.fit

    def counting_fit(learner, examples, seed):
        sizes.extend(Counter(examples.groups).values())
        return fit(learner, examples, seed)

    monkeypatch.setattr(ridge.Ridge, "fit", counting_fit)
    options = ["--recipe", "best", "--out", "out", "--set", "limits.memory_mb=700"]
    assert cli(job[0], jsonl(essays), *job[1:], *options)[0] == 0
    assert set(sizes) == {2}  # Each author wrote two essays.


def test_the_limit_on_weights_leaves_out_the_rarest_ngrams_of_ridge_alone(cli, jsonl, essays, runner):
    def n_features(*options):
        status, output, _ = cli("train", jsonl(essays), "--model", "model", "--overwrite", *runner, *options)
        assert status == 0
        features = nli_spark.load_model("model").record["features"]
        return features, "limits.weights" in output

    assert n_features("--recipe", "bykh2012", "--set", "limits.weights=1000") == n_features("--recipe", "bykh2012")
    features, has_note = n_features("--set", "limits.weights=10000", "--set", "fitting.broadcast_mb=0.01")
    assert 1500 < features <= 10_000 / len(LABELS)
    assert has_note
