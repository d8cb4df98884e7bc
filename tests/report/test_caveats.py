"""Tests that reports point out whatever could make a score misleading, on synthetic essays."""

import re

import numpy as np
import pandas as pd
import pytest

import nli_spark
from nli_spark.corpus.synthetic import LABELS, synthetic_essays


@pytest.fixture(scope="module")
def cross_corpus_result(essays):
    """Most training texts have the first L1. Most test texts have the second, and all have their words reversed."""
    others = [row | {"text": " ".join(row["text"].split()[::-1])} for row in synthetic_essays(20, 1, "other")]
    settings = {"l1.merge": {LABELS[2]: LABELS[0]}}
    return nli_spark.evaluate(essays[:60], test=others[15:40], settings=settings)


def test_both_majority_baselines_are_reported_and_accuracy_is_compared_with_the_higher(cross_corpus_result):
    assert cross_corpus_result.results["baselines"] == {"majority": 0.2, "tested_majority": 0.8, "random": 0.5}
    for text in (str(cross_corpus_result), cross_corpus_result.methods):
        assert "is not shown to be better than the 80.0% reached by always giving the most common answer" in text
        assert "in training would get 20.0%" in text
    assert "Test-set majority baseline" in str(cross_corpus_result)


def test_unfamiliar_test_texts_cause_a_warning_and_familiar_ones_do_not(cross_corpus_result, essays):
    assert cross_corpus_result.results["unfamiliar"] == 1
    assert any("25 of 25 texts are unfamiliar" in warning for warning in cross_corpus_result.warnings)
    familiar = nli_spark.evaluate(essays, test=synthetic_essays(8, 1, "other"), recipe="bykh2012")
    assert familiar.results["unfamiliar"] < 0.25
    assert "unfamiliar" not in str(familiar.warnings)


def test_the_methods_text_counts_each_corpus_and_names_merged_l1s(cross_corpus_result):
    assert "The training data were 60 texts" in cross_corpus_result.methods
    assert "The test data were 25 texts" in cross_corpus_result.methods
    assert f"Texts labelled {LABELS[2]} were counted as {LABELS[0]}." in cross_corpus_result.methods


def test_perfect_accuracy_on_a_few_texts_still_has_wide_intervals(essays):
    rows = [
        row | {"text": row["text"].replace(". ", f" {row['l1']}. "), "level": f"L{n % 7}"}
        for n, row in enumerate(essays)
    ]
    results = nli_spark.evaluate(
        rows[:40], recipe={"features": {"words": {"stream": "word", "weighting": "frequency"}}}
    ).results
    intervals = [*results["f1_intervals"].values(), *results["intervals"].values()]
    intervals += [(row["low"], row["high"]) for rows in results["by"].values() for row in rows]
    assert results["accuracy"] == 1
    assert all(low < 0.9 and high == 1 for low, high in intervals)


@pytest.mark.scenario
def test_a_numeric_level_with_many_values_is_binned_and_thin_strata_are_reported(essays):
    frame = pd.DataFrame(essays).assign(level=np.arange(100) % 25 + 0.5)
    levels = [row["level"] for row in nli_spark.evaluate(frame, recipe="bykh2012").results["by"]["level"]]
    assert levels == ["0.5 to 4.5", "5.5 to 9.5", "10.5 to 14.5", "15.5 to 19.5", "20.5 to 24.5"]
    output = str(nli_spark.evidence(frame, settings={"controls": "level"}))
    assert "a number with 25 values" in output
    assert "most texts are in a group of fewer than" not in output
    assert "most texts are in a group of fewer than" in str(
        nli_spark.evidence(frame.assign(level="L" + frame["level"].astype(str))[:75].assign(prompt="one"))
    )


@pytest.mark.parametrize(
    ("text", "cause", "wrong_cause"),
    [
        (
            "Phosphorylation of the kinase in the cytosol activates a cascade of effectors, and the binding of ligands "
            "to a receptor triggers endocytosis. Inhibitors of the pathway suppress proliferation in the epithelium, "
            "and mutations in the promoter abolish transcription of the enzyme.",
            "specialised subject",
            "another language",
        ),
        (
            "Gestern sind wir mit dem Zug nach Hause gefahren, weil es so stark geregnet hat. " * 3,
            "another language",
            "specialised",
        ),
    ],
)
def test_a_text_of_unknown_words_gets_no_prediction_and_the_right_reason_is_given(
    cli, jsonl, essays, tmp_path, text, cause, wrong_cause
):
    nli_spark.train(essays, out=tmp_path / "model")
    output = cli("predict", jsonl([{"text": text}]), "--model", "model", "--out", "answer.csv", "--explain")[1]
    for message in (" ".join(output.split()), (tmp_path / "answer.html").read_text()):
        assert cause in message
        assert wrong_cause not in message


def test_the_report_opens_with_what_was_found_and_explains_every_table(essays, tmp_path):
    result = nli_spark.evaluate(essays, out=tmp_path / "out", settings={"evaluate.cut_texts": True, "coverage": 0.9})
    report = (tmp_path / "out/report.html").read_text()
    sentences = re.search(r'<main>\s*<p class="lead">(.*?)</p>', report)[1].split(". ")
    recalls = {label: scores["recall"] for label, scores in result.results["per_l1"].items()}
    assert len(sentences) == 3
    assert f"correctly in {100 * result.accuracy:.1f}% of 100 answers" in sentences[0]
    assert "clearly better than the 20.0%" in sentences[1]
    assert f"the {min(recalls, key=recalls.get)} group least often" in sentences[2]
    assert report.count('</table></div>\n<p class="aside">') == report.count("<table") > 5
