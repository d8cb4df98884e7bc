"""Tests of the classification metrics and their summary statistics."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support, recall_score

from nli_spark.evaluation import metrics


@pytest.mark.filterwarnings("ignore:A single label")
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30))
def test_scores_equal_those_of_scikit_learn(pairs):
    truth, predicted = np.array(pairs).T
    matrix = metrics.confusion_matrix(truth, predicted, 4)
    assert metrics.accuracy(matrix) == pytest.approx(accuracy_score(truth, predicted))
    assert metrics.macro_f1(matrix) == pytest.approx(f1_score(truth, predicted, average="macro"))
    assert metrics.mean_recall(matrix) == pytest.approx(
        recall_score(truth, predicted, labels=np.unique(truth), average="macro")
    )
    expected = np.array(precision_recall_fscore_support(truth, predicted, labels=range(4), zero_division=0)).T
    assert np.allclose(
        [list(scores.as_json().values()) for scores in metrics.scores_per_label(matrix, list("abcd")).values()],
        expected,
    )


def test_mean_and_sd_gives_the_sample_standard_deviation():
    assert metrics.mean_and_sd([0.2, 0.4, 0.6]).as_json() == pytest.approx({"mean": 0.4, "sd": 0.2})
    assert metrics.mean_and_sd([0.5]).as_json() == {"mean": 0.5, "sd": None}
