"""All texts are synthetic."""

import numpy as np
import pandas as pd
import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from nli_spark.models.calibration import LengthDiscount


@pytest.fixture(scope="module")
def model():
    return nli_spark.train(synthetic_essays(60, seed=0))


@pytest.mark.parametrize("words", [5, 20, 60, 1000])
def test_confidence_and_candidate_sets_hold_at_every_length(model, words):
    new = pd.DataFrame(synthetic_essays(80, seed=1))
    new["text"] = [" ".join(text.split()[:words]) for text in new["text"]]
    answers = nli_spark.predict(new, model, settings={"coverage": 0.9}).merge(new[["id", "l1"]], on="id")
    assert answers["confidence"].mean() == pytest.approx((answers["predicted"] == answers["l1"]).mean(), abs=0.1)
    assert np.mean([row.l1 in row.candidates for row in answers.itertuples()]) >= 0.85


def test_a_quarter_of_the_length_keeps_half_of_the_evidence():
    shares = np.array([0.5, 0.5])
    discount = LengthDiscount(100, "training", shares, ["x", "y"])
    logits = discount.logits(np.tile(np.log(shares) + np.array([2, 0]), (3, 1)), np.array([25, 100, 400]))
    assert logits[:, 0] - logits[:, 1] == pytest.approx([1, 2, 2])
