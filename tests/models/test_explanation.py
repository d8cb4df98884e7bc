"""Tests of the per-word explanation of a prediction, on synthetic essays."""

import html
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import nli_spark
from nli_spark.models.explanation import explain
from nli_spark.readers.schema import DOCUMENT_SCHEMA

PLANTED = "Kindly revert <b&soonest"


@pytest.mark.scenario
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("recipe", ["best", "bykh2012"])
def test_word_contributions_and_the_constant_sum_to_the_score_and_to_the_margin(essays, recipe, masked):
    model = nli_spark.train(essays, recipe=recipe, settings={"mask_names": masked})
    text = f"« {essays[3]['text']} » , SAID TOM OF THE BIG CITY in Paris ,really !"
    explanation = explain(model, "essay", pa.RecordBatch.from_pylist([{"text": text}], DOCUMENT_SCHEMA))
    first, second = list(model.predict([text])[0].scores.values())[:2]
    assert "".join(explanation.chunks) == text
    for breakdown in explanation.breakdowns:
        assert breakdown.by_chunk.sum() + breakdown.constant == pytest.approx(breakdown.linear_score, abs=1e-5)
    margin = np.log(first / second) if recipe == "best" else first - second
    assert explanation.margin.by_chunk.sum() + explanation.margin.constant == pytest.approx(margin, abs=1e-4)
    assert recipe == "best" or explanation.breakdowns[0].linear_score == pytest.approx(first)


def test_every_word_is_highlighted_and_a_planted_pattern_contributes_most(cli, jsonl, essays):
    rows = [essay | {"text": essay["text"].replace(". ", f". {PLANTED} ", 1)} for essay in essays[:20]] + essays[20:]
    assert cli("train", jsonl(rows[1:]), "--model", "m")[0] == 0
    assert cli("predict", jsonl(rows[:1]), "--model", "m", "--out", "p.csv", "--explain")[0] == 0
    page = Path("p.html").read_text()
    marks = [
        (float(opacity) * (red == "33"), html.unescape(word))
        for red, opacity, word in re.findall(r'rgba\((\d+), \d+, \d+, ([\d.]+)\)">([^<]*)</mark>', page)
    ]
    assert [word for _, word in marks] == rows[0]["text"].split()
    assert {word for blue, word in marks if blue == max(marks)[0]} >= set(PLANTED.split())
    assert html.unescape(re.search(r"Strongest for.*?<code.*?>(.*?)</code>", page)[1]) in PLANTED
