"""Tests of the classifiers, calibration and inner folds against reference implementations, on synthetic data."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from nli_spark.features.gram import row_inner_products
from nli_spark.models.calibration import fit_calibration
from nli_spark.models.folds import stratified_group_folds
from nli_spark.models.heads import VotingHead
from nli_spark.models.learners.iterative_ridge import choose_held_out_mask
from tests.helpers import as_matrix, learner_of, solved


def planted_data(classes, rows=90):
    rng = np.random.default_rng(0)
    targets = np.arange(rows) % classes
    rates = rng.random((classes, 200)) ** 6
    return sparse.csr_array((rng.random((rows, 200)) < rates[targets]).astype(float)), targets


def test_row_inner_products_equal_the_plain_matrix_product():
    features, _ = planted_data(3)
    assert np.array_equal(row_inner_products(features, features), (features @ features.T).toarray())
    assert np.array_equal(row_inner_products(features[:7], features), (features[:7] @ features.T).toarray())


@pytest.mark.parametrize("classes", [2, 4])
def test_maxent_probabilities_match_scikit_learn(classes):
    features, targets = planted_data(classes)
    actual = softmax(
        solved(features, targets, learner_of("maxent", C=0.1, tol=1e-8)).scorer.scores(as_matrix(features)), axis=1
    )
    expected = LogisticRegression(C=0.1, tol=1e-10).fit(features, targets).predict_proba(features)
    assert actual == pytest.approx(expected, abs=1e-4)


def test_polynomial_svm_scores_match_libsvm():
    features, targets = planted_data(3)
    actual = solved(features[:60], targets[:60], learner_of("polynomial-svm", degree=3)).scorer.scores(
        as_matrix(features)
    )
    svm = SVC(kernel="poly", degree=3, coef0=1, gamma=60 / features[:60].sum())
    expected = OneVsRestClassifier(svm).fit(features[:60].toarray(), targets[:60]).decision_function(features.toarray())
    assert actual == pytest.approx(expected, abs=1e-2)


def test_calibration_recovers_planted_probabilities():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 3))
    truth = softmax(2 * scores + [1, 0, -1], axis=1)
    targets = (rng.random((5000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    assert softmax(fit_calibration(scores, targets).logits(scores), axis=1) == pytest.approx(truth, abs=0.05)


def test_the_majority_wins_a_vote_and_the_best_component_breaks_a_tie():
    def winner(votes, ranks):
        return VotingHead(np.array(ranks)).scores([np.eye(3)[[vote]] for vote in votes]).argmax()

    assert winner([0, 1, 1, 2], ranks=[0, 3, 2, 1]) == 1
    assert winner([0, 0, 1, 1], ranks=[1, 2, 3, 0]) == 1
    assert winner([0, 0, 1, 1], ranks=[0, 3, 2, 1]) == 0


def test_inner_folds_keep_each_author_together_and_are_stratified_by_class():
    authors = np.arange(60) // 3
    folds = stratified_group_folds(authors % 2, authors, 5, seed=0)
    assert sorted(np.concatenate(folds)) == list(range(60))
    assert sum(len(set(authors[rows])) for rows in folds) == 20
    assert [np.bincount(authors[rows] % 2).tolist() for rows in folds] == [[6, 6]] * 5


@pytest.mark.parametrize("classes", [2, 3])
def test_exact_ridge_matches_reference_fits_with_and_without_each_author(classes):
    features, targets = planted_data(classes, rows=30)
    authors, truth = np.arange(30) % 7, np.eye(classes)[targets]
    with_ones = np.column_stack([features.toarray(), np.ones(30)])

    def reference_scores(train):
        return Ridge(alpha=1 / (2 * 0.1), fit_intercept=False).fit(with_ones[train], truth[train]).predict(with_ones)

    solution = solved(features, targets, learner_of("ridge", C=0.1), authors)
    assert solution.scorer.scores(as_matrix(features)) == pytest.approx(reference_scores(authors >= 0), abs=1e-6)
    for author in range(7):
        assert solution.held_out_scores[authors == author] == pytest.approx(
            reference_scores(authors != author)[authors == author], abs=1e-6
        )


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize(("factors", "cells"), [((1,), 250), ((16, 1, 4), 10_000)], ids=["class-by-class", "at-once"])
def test_iterative_ridge_matches_reference_fits_with_and_without_its_held_out_authors(
    monkeypatch, balanced, factors, cells
):
    monkeypatch.setattr("nli_spark.models.learners.iterative_ridge.MAX_ARRAY_CELLS", cells)
    monkeypatch.setattr("nli_spark.models.learners.iterative_ridge.TOLERANCE", 1e-6)
    features, targets = (array[:-8] for array in planted_data(3, rows=60))
    targets[:6], authors = 0, np.arange(len(targets)) // 2
    learner = learner_of("ridge", C=0.01, C_factors=factors, ridge_rows=1, balanced=balanced)
    solution = solved(features, targets, learner, authors)
    with_ones = np.column_stack([features.toarray(), np.ones(len(targets))])
    is_held_out = np.isin(np.arange(len(targets)), solution.held_out_rows)
    weights = learner.class_weights(targets)[targets]

    def reference_scores(train):
        ridge = Ridge(alpha=1 / (2 * solution.best_params.C), fit_intercept=False)
        return ridge.fit(with_ones[train], np.eye(3)[targets[train]], weights[train]).predict(with_ones)

    assert solution.converged
    assert set(authors[is_held_out]) & set(authors[~is_held_out]) == set()
    assert is_held_out.mean() == pytest.approx(0.2, abs=0.05)
    assert solution.scorer.scores(as_matrix(features)) == pytest.approx(reference_scores(authors >= 0), abs=1e-5)
    assert solution.held_out_scores == pytest.approx(reference_scores(~is_held_out)[is_held_out], abs=1e-5)


def test_iterative_ridge_holds_out_an_author_of_every_class_and_calibrates_to_training_shares():
    features, targets = planted_data(6, rows=120)
    # Each class has two authors.
    solution = solved(features, targets, learner_of("ridge", ridge_rows=1), np.arange(120) % 12)
    assert np.bincount(targets[solution.held_out_rows]).tolist() == [10] * 6

    held_out_rows = np.union1d(solution.held_out_rows, np.flatnonzero(targets == 0))
    calibration = fit_calibration(np.zeros((len(held_out_rows), 6)), targets, held_out_rows)
    assert softmax(calibration.logits(np.zeros((1, 6))), axis=1)[0] == pytest.approx([1 / 6] * 6, abs=1e-3)


def test_iterative_ridge_tries_a_higher_c_only_while_that_improves_the_fit():
    rng = np.random.default_rng(0)
    targets = np.arange(600) % 2

    def chosen_c(features):
        learner = learner_of("ridge", C=0.001, C_factors=(1, 30, 1000), ridge_rows=1)
        return solved(sparse.csr_array(features), targets, learner).best_params.C

    # The label is the small difference of two columns, which only a light penalty lets the weights find.
    shared = rng.normal(size=600)
    assert chosen_c(np.column_stack([shared, shared + 0.05 * (targets + rng.normal(0, 0.5, 600))])) == 1
    assert chosen_c(rng.normal(size=(600, 400)) + 0.1 * targets[:, None]) == 0.001 / 16


def test_a_large_corpus_holds_out_less_than_a_fifth_unless_it_has_few_authors():
    def held_out_share(authors):
        author = np.arange(200_000) % authors
        return choose_held_out_mask(author % 4, author, 0).mean()

    assert held_out_share(4000) == pytest.approx(0.1)
    assert held_out_share(200) == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("rows", "entries_per_row", "is_exact"),
    [(3000, 400, True), (10_000, 400, False), (10_000, 4500, True), (16_000, 100_000, False)],
    ids=["few posts", "many posts", "as many essays", "past ridge_rows"],
)
def test_ridge_is_solved_exactly_unless_that_is_far_slower(rows, entries_per_row, is_exact):
    assert bool(learner_of("ridge", C_factors=(1, 4, 16)).kernel_rows(rows, rows * entries_per_row, 11)) == is_exact
