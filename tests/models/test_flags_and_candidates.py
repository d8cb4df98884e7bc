"""Tests of prediction flags, candidate sets and pooling by author, on synthetic essays."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

import nli_spark
from nli_spark.corpus.synthetic import LABELS, synthetic_essays
from nli_spark.models.held_out_predictions import HeldOutPredictions
from tests.helpers import assert_refused, read_csv

GERMAN = "Wir fahren morgen früh mit unseren Kindern ans Meer und bleiben eine Woche dort. " * 10


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trust") / "model"
    return nli_spark.train(synthetic_essays(40, seed=3), out=folder), folder


@pytest.fixture(scope="module")
def new_essays():
    return synthetic_essays(60, seed=4, prefix="new")


def scrambled(text):
    return " ".join(random.Random(0).sample(text.lower().split(), len(text.split())))


def test_capitals_affect_predictions_only_if_typing_is_not_normalised_and_are_then_flagged(essays, new_essays):
    rows = [essay | {"text": essay["text"].upper()} if index < 5 else essay for index, essay in enumerate(essays)]
    texts = [essay["text"] for essay in new_essays[::10]]
    normalised, unnormalised = (
        nli_spark.train(rows, settings={"even_typing": value, "features.characters.stream": "char"})
        for value in (True, False)
    )
    upper_case_texts = [text.upper() for text in texts]
    expected = [prediction.label for prediction in normalised.predict(texts)]
    assert [prediction.label for prediction in normalised.predict(upper_case_texts)] == expected
    predictions = unnormalised.predict(upper_case_texts)
    assert {prediction.label for prediction in predictions} == {LABELS[0]}
    assert all("typing" in prediction.flags for prediction in predictions)
    assert not any("typing" in prediction.flags for prediction in unnormalised.predict(texts))


def test_an_upper_case_text_is_converted_to_sentence_case_before_tagging(essays):
    model = nli_spark.train(essays[::4], recipe="bykh2012", settings={"stream": "pos"})
    original, upper_case = model.predict([essays[0]["text"], essays[0]["text"].upper()])
    assert upper_case.scores == pytest.approx(original.scores)


def test_scrambled_repetitive_and_short_texts_are_flagged_as_unfamiliar_but_few_others_are(saved_model, new_essays):
    def unfamiliar_share(texts):
        return np.mean(["unfamiliar" in prediction.flags for prediction in saved_model[0].predict(texts)])

    texts = [essay["text"] for essay in new_essays]
    assert unfamiliar_share(texts) <= 0.09
    assert unfamiliar_share(map(scrambled, texts)) == 1  # Only the word bigrams differ.
    assert unfamiliar_share(["Most people often talk about traffic every day. " * 15]) == 1  # Every bigram is known.
    assert unfamiliar_share([" ".join(text.split()[:35]) for text in texts]) == 1


def test_another_language_gets_no_prediction_and_an_unfamiliar_batch_causes_one_warning(
    cli, jsonl, saved_model, new_essays
):
    def run_predict(texts):
        output = cli(
            "predict",
            jsonl([{"text": text} for text in texts]),
            "--model",
            saved_model[1],
            "--out",
            "p.csv",
            "--overwrite",
        )[1]
        return output.count("does not fit this data"), read_csv("p.csv")

    warning_count, rows = run_predict([GERMAN, *(scrambled(essay["text"]) for essay in new_essays[:9])])
    assert warning_count == 1
    assert rows[0]["predicted"] == ""
    assert rows[0]["flags"] == "unknown unfamiliar"
    assert all(row["predicted"] for row in rows[1:])
    assert run_predict([essay["text"] for essay in new_essays[:40]])[0] == 0


def test_a_model_without_probabilities_writes_flags_on_request_and_has_no_candidate_sets(cli, jsonl, essays):
    assert cli("train", jsonl(essays), "--recipe", "bykh2012", "--model", "m")[0] == 0
    arguments = ["predict", jsonl([{"text": scrambled(essays[0]["text"])}]), "--model", "m", "--out"]
    assert "to the output, pass --flags" in cli(*arguments, "p.csv")[1]
    assert cli(*arguments, "q.csv", "--flags")[0] == 0
    assert read_csv("q.csv")[0]["flags"] == "unfamiliar"
    assert_refused(cli(*arguments, "r.csv", "--coverage", "0.9"), "--coverage needs probabilities")


@pytest.mark.parametrize("prior", ["halfway", ",".join(f"{label}={1 + 9 * (label == LABELS[0])}" for label in LABELS)])
def test_candidate_sets_reach_the_requested_coverage_under_any_prior(cli, jsonl, saved_model, new_essays, prior):
    sizes = []
    for coverage in (0.9, 0.97):
        options = ["--coverage", coverage, "--prior", prior, "--out", "p.csv", "--overwrite"]
        assert cli("predict", jsonl(new_essays), "--model", saved_model[1], *options)[0] == 0
        rows = read_csv("p.csv")
        candidate_sets = [row["candidates"].split("|") for row in rows]
        assert all(
            candidates == row["ranking"].split(" > ")[: len(candidates)]
            for candidates, row in zip(candidate_sets, rows, strict=True)
        )
        assert np.mean(
            [essay["l1"] in candidates for essay, candidates in zip(new_essays, candidate_sets, strict=True)]
        ) == pytest.approx(coverage, abs=0.05)
        sizes.append(np.mean(list(map(len, candidate_sets))))
    assert sizes[0] < sizes[1] < len(LABELS)


def test_too_few_held_out_texts_put_every_l1_in_the_candidate_set():
    held_out = HeldOutPredictions.from_logits(
        np.array([[2.0, 0], [0, 2], [1, 0]]), np.array([0, 1, 0]), np.arange(3), np.arange(3)
    )
    assert held_out.conformal_threshold(0.9, np.zeros(2)) == 0


def test_correlation_is_estimated_as_low_for_independent_texts_and_high_for_repeated_ones():
    random_state, targets = np.random.RandomState(0), np.arange(2000) % 2

    def correlation(noise):
        evidence = 2 * ((2 * targets.repeat(4) - 1) + noise * 2) / 4  # These are the true log odds of each text.
        held_out = HeldOutPredictions.from_logits(
            np.column_stack([0 * evidence, evidence]), targets.repeat(4), np.arange(8000) // 4, np.arange(8000)
        )
        return held_out.estimate_correlation(np.array([0.5, 0.5]))

    assert correlation(random_state.randn(8000)) <= 0.05
    assert correlation(random_state.randn(2000).repeat(4)) >= 0.85


def test_pooling_an_authors_texts_improves_accuracy(cli, jsonl, saved_model, new_essays, runner):
    rows = [
        *new_essays,
        new_essays[0] | {"id": "german", "text": GERMAN},
        new_essays[0] | {"id": "anonymous", "author": None},
    ]
    arguments = ["predict", jsonl(rows), "--model", saved_model[1], *runner, "--coverage", "0.9", "--out"]
    assert cli(*arguments, "texts.csv")[0] == 0
    assert cli(*arguments, "authors.csv", "--by", "author")[0] == 0
    texts, (*authors, anonymous) = read_csv("texts.csv"), read_csv("authors.csv")
    assert [(row["id"], row["texts"]) for row in authors] == [
        (essay["author"], "3" if essay is new_essays[0] else "2") for essay in new_essays[::2]
    ]
    assert anonymous["id"] == "anonymous"
    assert anonymous["author"] == ""
    assert anonymous["predicted"] == texts[0]["predicted"]
    assert float(anonymous["confidence"]) == pytest.approx(float(texts[0]["confidence"]))
    by_text = np.mean([row["predicted"] == essay["l1"] for row, essay in zip(texts, new_essays, strict=False)])
    assert (
        np.mean([row["predicted"] == essay["l1"] for row, essay in zip(authors, new_essays[::2], strict=True)])
        > by_text + 0.05
    )


def test_pooling_by_author_is_refused_without_an_author_column(cli, jsonl, saved_model):
    outcome = cli("predict", jsonl([{"text": "No author."}]), "--model", saved_model[1], "--by", "author")
    assert_refused(outcome, "--column author=NAME")


@pytest.mark.scenario
@pytest.mark.figures
def test_evaluate_writes_publication_tables_and_its_output_fits_in_80_columns(cli, jsonl, essays, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    rows = [essay | {"level": "AB"[index % 2]} for index, essay in enumerate(essays)]
    options = ["--recipe", "best,bykh2012", "--coverage", "0.9", "--unseen-l1s", "--learning-curve"]
    status, output, _ = cli("evaluate", jsonl(rows), *options, "--out", "out")
    results, predictions = json.loads(Path("out/results.json").read_bytes()), read_csv("out/predictions.csv")
    assert status == 0
    assert "with the option --topic-control" in output
    assert "…" not in output
    assert all(f"{label} " in f"{output} ".replace("\n", " ") for label in LABELS)
    level = {essay["id"]: essay["level"] for essay in rows}
    by_level = [
        np.mean([row["predicted"] == row["l1"] for row in predictions if level[row["id"]] == name]) for name in "AB"
    ]
    assert [float(row["accuracy"]) for row in read_csv("out/tables/by-level.csv")] == pytest.approx(by_level)
    assert all(
        float(row["f1_low"]) < float(row["f1"]) < float(row["f1_high"]) for row in read_csv("out/tables/by-l1.csv")
    )
    assert results["candidates"]["covered"] == np.mean(
        [row["l1"] in row["candidates"].split("|") for row in predictions]
    )
    curve = results["learning_curve"]
    assert curve[-1]["accuracy"] == results["accuracy"]
    assert curve[0]["accuracy"] < results["accuracy"]
    assert [row["l1"] for row in results["unseen_l1s"] if row["taken_for"] != row["l1"]] == LABELS
    for name in ("tables/by-prompt.tex", "tables/by-length.csv", "figures/learning-curve.pdf", "figures/accuracy.svg"):
        assert Path("out", name).stat().st_size
