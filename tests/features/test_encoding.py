"""Tests of how counts and measures are weighted, binned and scaled."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from nli_spark.features.blocks.families import CountedFamily, MeasuredFamily
from nli_spark.features.values import Measures, Occurrences

COUNTS = np.array([[3, 0, 4, 1], [1, 2, 0, 0], [0, 1, 1, 0], [5, 0, 0, 9]])
MEASURES = np.array([[1.0], [2.0], [3.0], [np.nan], [1000.0]])


def encoded(raw, n_train, **settings):
    if sparse.issparse(raw):
        block, values = CountedFamily(family="root-pos", **settings), Occurrences(raw)
    else:
        block, values = MeasuredFamily(family="tree-depth", **settings), Measures(raw)
    encoder = block.fit_encoder(values.take(np.arange(n_train)).sufficient_stats(), n_train, [raw.shape[1]])
    return encoder.encode(values).tocsr().toarray()


@pytest.mark.parametrize(
    ("weighting", "is_binary", "transformer"),
    [
        ("binary", True, TfidfTransformer(use_idf=False, norm=None)),
        ("frequency", False, TfidfTransformer(use_idf=False)),
        ("tfidf", False, TfidfTransformer()),
        ("binary-idf", True, TfidfTransformer()),
    ],
)
def test_counts_are_weighted_as_in_scikit_learn_from_the_training_rows(weighting, is_binary, transformer):
    kept = (COUNTS.clip(0, 1) if is_binary else COUNTS)[:, :3]  # Only one training row has the last column.
    expected = transformer.fit(kept[:3]).transform(kept).toarray()
    assert encoded(sparse.csr_array(COUNTS), 3, weighting=weighting) == pytest.approx(expected)


def test_a_measure_is_binned_at_the_training_rows_quantiles():
    assert encoded(MEASURES, 4, bins=2).tolist() == [[1, 0], [1, 0], [0, 1], [0, 0], [0, 1]]


def test_a_measure_is_standardised_on_the_training_rows_and_outliers_are_clipped():
    step = 1 / np.std([1, 2, 3])
    assert encoded(MEASURES, 4, weighting="tfidf").ravel() == pytest.approx([-step, 0, step, 0, 3])
