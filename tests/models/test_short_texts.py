"""Tests of calibration on short texts. All texts are synthetic."""

import numpy as np
import pandas as pd
import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from nli_spark.models.calibration import LengthDiscount


@pytest.fixture(scope="module")
def model():
    return nli_spark.train(synthetic_essays(60, seed=0))


@pytest.mark.scenario
@pytest.mark.parametrize("words", [5, 20, 60, 1000])
def test_confidence_and_candidate_sets_are_calibrated_at_every_text_length(model, words):
    new_essays = pd.DataFrame(synthetic_essays(80, seed=1))
    new_essays["text"] = [" ".join(text.split()[:words]) for text in new_essays["text"]]
    predictions = nli_spark.predict(new_essays, model, settings={"coverage": 0.9}).merge(
        new_essays[["id", "l1"]], on="id"
    )
    assert predictions["confidence"].mean() == pytest.approx(
        (predictions["predicted"] == predictions["l1"]).mean(), abs=0.1
    )
    assert np.mean([row.l1 in row.candidates for row in predictions.itertuples()]) >= 0.85


def test_a_text_a_quarter_as_long_has_its_log_odds_halved():
    shares = np.array([0.5, 0.5])
    discount = LengthDiscount(100, "training", shares, ["x", "y"])
    logits = discount.logits(np.tile(np.log(shares) + np.array([2, 0]), (3, 1)), np.array([25, 100, 400]))
    assert logits[:, 0] - logits[:, 1] == pytest.approx([1, 2, 2])
