"""Tests of merging identical feature columns before fitting a linear SVM, on synthetic data."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import LinearSVC

from nli_spark.models.learners.linear_svm import merge_identical_columns
from tests.helpers import learner_of, solved


def test_identical_columns_are_merged_and_scaled_by_the_square_root_of_their_count():
    merged = merge_identical_columns(sparse.csr_array([[1.0, 0, 1, 1, 1, 1], [0, 3, 0, 2, 0, 0]]))
    assert merged.features.toarray().tolist() == [[2, 0, 1], [0, 3, 2]]
    assert merged.original_weights(np.array([8, 5, 7])).tolist() == [4, 5, 4, 7, 4, 4]


def test_different_columns_with_the_same_fingerprint_are_not_merged():
    features = sparse.csr_array([[1, 1, 1], [0, 1e-30, 0]])
    assert merge_identical_columns(features).merged_index.tolist() == [0, 1, 0]


@pytest.mark.parametrize("distinct, width", [(10, 25), (30, 200), (100, 200)])
def test_the_weights_match_liblinear_on_the_unmerged_columns(distinct, width):
    generator = np.random.default_rng(0)
    features = sparse.csr_array((generator.random((60, distinct)) < 0.2)[:, generator.integers(distinct, size=width)])
    features, targets = features.astype(float), np.arange(60) % 3
    scorer = solved(features, targets, learner_of("linear-svm", C=0.1)).scorer
    for target in range(3):
        svm = LinearSVC(C=0.1, random_state=0).fit(features, targets == target)
        assert scorer.weights[:, target] == pytest.approx(svm.coef_[0], abs=1e-9)
