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


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("recipe", ["best", "bykh2012"])
def test_the_words_and_the_constant_add_up_to_the_score_and_to_the_margin(essays, recipe, masked):
    model = nli_spark.train(essays, recipe=recipe, settings={"mask_names": masked})
    text = f"« {essays[3]['text']} » , SAID TOM OF THE BIG CITY in Paris ,really !"
    found = explain(model, "essay", pa.RecordBatch.from_pylist([{"text": text}], DOCUMENT_SCHEMA))
    first, second = list(model.predict([text])[0].scores.values())[:2]
    assert "".join(found.chunks) == text
    for case in found.breakdowns:
        assert case.by_chunk.sum() + case.constant == pytest.approx(case.linear_score, abs=1e-5)
    lead = np.log(first / second) if recipe == "best" else first - second
    assert found.margin.by_chunk.sum() + found.margin.constant == pytest.approx(lead, abs=1e-4)
    assert recipe == "best" or found.breakdowns[0].linear_score == pytest.approx(first)


def test_every_word_is_shaded_and_a_planted_pattern_most(cli, jsonl, essays):
    rows = [one | {"text": one["text"].replace(". ", f". {PLANTED} ", 1)} for one in essays[:20]] + essays[20:]
    assert cli("train", jsonl(rows[1:]), "--model", "m")[0] == 0
    assert cli("predict", jsonl(rows[:1]), "--model", "m", "--out", "p.csv", "--explain")[0] == 0
    page = Path("p.html").read_text()
    marks = [(float(added), html.unescape(word)) for added, word in re.findall(r'title="(.*?)">([^<]*)</mark>', page)]
    assert [word for _, word in marks] == rows[0]["text"].split()
    assert {word for _, word in sorted(marks)[-3:]} == set(PLANTED.split())
    margin, share = map(float, re.search(r"runner-up is (\S+) .*accounts for (\d+)%", page, re.DOTALL).groups())
    assert sum(added for added, _ in marks) / margin == pytest.approx(share / 100, abs=0.015)
