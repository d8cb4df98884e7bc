"""Typing habits, unfamiliar texts, sets of candidates and authors, on synthetic essays."""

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
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trust") / "model"
    return nli_spark.train(synthetic_essays(40, seed=3), out=folder), folder


@pytest.fixture(scope="module")
def new():
    return synthetic_essays(60, seed=4, prefix="new")


def scrambled(text):
    return " ".join(random.Random(0).sample(text.lower().split(), len(text.split())))


def test_capitals_in_one_l1s_training_texts_do_not_decide_unless_typing_is_kept_and_then_are_flagged(essays, new):
    rows = [one | {"text": one["text"].upper()} if place < 5 else one for place, one in enumerate(essays)]
    texts = [one["text"] for one in new[::10]]
    even, kept = (
        nli_spark.train(rows, settings={"even_typing": value, "features.characters.stream": "char"})
        for value in (True, False)
    )
    assert [one.label for one in even.predict(map(str.upper, texts))] == [one.label for one in even.predict(texts)]
    assert {(one.label, "typing" in one.flags) for one in kept.predict(map(str.upper, texts))} == {(LABELS[0], True)}
    assert not any("typing" in one.flags for one in kept.predict(texts))


def test_a_tagger_sees_a_text_in_capitals_in_sentence_case(essays):
    model = nli_spark.train(essays[::4], recipe="bykh2012", settings={"stream": "pos"})
    written, capitals = model.predict([essays[0]["text"], essays[0]["text"].upper()])
    assert capitals.scores == pytest.approx(written.scores)


def test_few_like_texts_are_unfamiliar_and_each_sign_catches_its_own_kind(saved, new):
    def share(texts):
        return np.mean(["unfamiliar" in one.flags for one in saved[0].predict(texts)])

    texts = [one["text"] for one in new]
    assert share(texts) <= 0.09
    assert share(map(scrambled, texts)) == 1  # only the word pairs differ
    assert share(["Most people often talk about traffic every day. " * 15]) == 1  # every pair is known
    assert share([" ".join(text.split()[:35]) for text in texts]) == 1


def test_another_language_gets_no_answer_and_a_batch_that_does_not_fit_is_told_once(cli, jsonl, saved, new):
    def predicted(texts):
        shown = cli(
            "predict", jsonl([{"text": one} for one in texts]), "--model", saved[1], "--out", "p.csv", "--overwrite"
        )[1]
        return shown.count("does not fit this data"), read_csv("p.csv")

    told, rows = predicted([GERMAN, *(scrambled(one["text"]) for one in new[:9])])
    assert (told, rows[0]["predicted"], rows[0]["flags"]) == (1, "", "unknown unfamiliar")
    assert all(row["predicted"] for row in rows[1:])
    assert predicted([one["text"] for one in new[:40]])[0] == 0


def test_a_model_without_probabilities_writes_its_flags_on_request_and_has_no_sets(cli, jsonl, essays):
    assert cli("train", jsonl(essays), "--recipe", "bykh2012", "--model", "m")[0] == 0
    arguments = ["predict", jsonl([{"text": scrambled(essays[0]["text"])}]), "--model", "m", "--out"]
    assert "--flags adds" in cli(*arguments, "p.csv")[1]
    assert (cli(*arguments, "q.csv", "--flags")[0], read_csv("q.csv")[0]["flags"]) == (0, "unfamiliar")
    assert_refused(cli(*arguments, "r.csv", "--coverage", "0.9"), "--coverage needs probabilities")


@pytest.mark.parametrize("prior", ["halfway", ",".join(f"{label}={1 + 9 * (label == LABELS[0])}" for label in LABELS)])
def test_sets_hold_the_true_l1_as_often_as_asked_under_any_prior(cli, jsonl, saved, new, prior):
    sizes = []
    for coverage in (0.9, 0.97):
        options = ["--coverage", coverage, "--prior", prior, "--out", "p.csv", "--overwrite"]
        assert cli("predict", jsonl(new), "--model", saved[1], *options)[0] == 0
        rows = read_csv("p.csv")
        sets = [row["candidates"].split("|") for row in rows]
        assert all(own == row["ranking"].split(" > ")[: len(own)] for own, row in zip(sets, rows, strict=True))
        assert np.mean([one["l1"] in own for one, own in zip(new, sets, strict=True)]) == pytest.approx(
            coverage, abs=0.05
        )
        sizes.append(np.mean(list(map(len, sets))))
    assert sizes[0] < sizes[1] < len(LABELS)


def test_too_few_held_out_texts_give_every_l1():
    few = HeldOutPredictions.from_logits(
        np.array([[2.0, 0], [0, 2], [1, 0]]), np.array([0, 1, 0]), np.arange(3), np.arange(3)
    )
    assert few.conformal_threshold(0.9, np.zeros(2)) == 0


def test_texts_that_repeat_an_authors_evidence_are_not_counted_again():
    random_state, targets = np.random.RandomState(0), np.arange(2000) % 2

    def likeness(noise):
        evidence = 2 * ((2 * targets.repeat(4) - 1) + noise * 2) / 4  # the true log odds of one text
        answers = HeldOutPredictions.from_logits(
            np.column_stack([0 * evidence, evidence]), targets.repeat(4), np.arange(8000) // 4, np.arange(8000)
        )
        return answers.estimate_correlation(np.array([0.5, 0.5]))

    assert likeness(random_state.randn(8000)) <= 0.05
    assert likeness(random_state.randn(2000).repeat(4)) >= 0.85


def test_an_authors_texts_are_pooled_into_a_better_answer(cli, jsonl, saved, new, runner):
    rows = [*new, new[0] | {"id": "german", "text": GERMAN}, new[0] | {"id": "anonymous", "author": None}]
    arguments = ["predict", jsonl(rows), "--model", saved[1], *runner, "--coverage", "0.9", "--out"]
    assert [cli(*arguments, "texts.csv")[0], cli(*arguments, "authors.csv", "--by", "author")[0]] == [0, 0]
    texts, (*authors, anonymous) = read_csv("texts.csv"), read_csv("authors.csv")
    assert [(row["id"], row["texts"]) for row in authors] == [(one["author"], "23"[one is new[0]]) for one in new[::2]]
    assert (anonymous["id"], anonymous["author"], anonymous["predicted"]) == ("anonymous", "", texts[0]["predicted"])
    assert float(anonymous["confidence"]) == pytest.approx(float(texts[0]["confidence"]))
    by_text = np.mean([row["predicted"] == one["l1"] for row, one in zip(texts, new, strict=False)])
    assert np.mean([row["predicted"] == one["l1"] for row, one in zip(authors, new[::2], strict=True)]) > by_text + 0.05


def test_pooling_needs_authors(cli, jsonl, saved):
    outcome = cli("predict", jsonl([{"text": "No author."}]), "--model", saved[1], "--by", "author")
    assert_refused(outcome, "--column author=NAME")


@pytest.mark.figures
def test_evaluate_gives_the_tables_of_a_paper_within_80_columns(cli, jsonl, essays, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    rows = [one | {"level": "AB"[place % 2]} for place, one in enumerate(essays)]
    options = ["--recipe", "best,bykh2012", "--coverage", "0.9", "--unseen-l1s", "--learning-curve"]
    status, shown, _ = cli("evaluate", jsonl(rows), *options, "--out", "out")
    results, answers = json.loads(Path("out/results.json").read_bytes()), read_csv("out/predictions.csv")
    assert (status, "--topic-control also gives" in shown, "…" in shown) == (0, True, False)
    assert all(f"{label} " in f"{shown} ".replace("\n", " ") for label in LABELS)
    level = {one["id"]: one["level"] for one in rows}
    by_level = [np.mean([row["predicted"] == row["l1"] for row in answers if level[row["id"]] == one]) for one in "AB"]
    assert [float(row["accuracy"]) for row in read_csv("out/tables/by-level.csv")] == pytest.approx(by_level)
    assert all(
        float(row["f1_low"]) < float(row["f1"]) < float(row["f1_high"]) for row in read_csv("out/tables/by-l1.csv")
    )
    assert results["candidates"]["covered"] == np.mean([row["l1"] in row["candidates"].split("|") for row in answers])
    curve = results["learning_curve"]
    assert (curve[-1]["accuracy"], curve[0]["accuracy"] < results["accuracy"]) == (results["accuracy"], True)
    assert [row["l1"] for row in results["unseen_l1s"] if row["taken_for"] != row["l1"]] == LABELS
    for name in ("tables/by-prompt.tex", "tables/by-length.csv", "figures/learning-curve.pdf", "figures/accuracy.svg"):
        assert Path("out", name).stat().st_size
