"""Tests of the block weights and score mixing that ridge selects on held-out authors, on synthetic data."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

import nli_spark
from nli_spark.features.matrix import Matrix, SparsePart
from nli_spark.models.calibration import calibrated_log_loss
from nli_spark.models.learners.exact_ridge import fit_exactly
from nli_spark.models.learners.mixing import MixingData, apply_mixing
from nli_spark.models.learners.solution import Examples, Solution
from nli_spark.models.scorers import LinearScorer
from nli_spark.report.methods import recipe_sentences
from tests.helpers import as_matrix, learner_of, solved


def block_matrix(*arrays):
    return Matrix([SparsePart(sparse.csr_array(array.astype(np.float32))) for array in arrays])


def plain_ridge(features, targets, C):
    """Fit scikit-learn's ridge and return a function from features to scores."""
    ridge = Ridge(alpha=1 / (2 * C), fit_intercept=False)
    ridge.fit(np.column_stack([features, np.ones(len(features))]), np.eye(targets.max() + 1)[targets])
    return lambda new: ridge.predict(np.column_stack([new, np.ones(len(new))]))


@pytest.mark.parametrize(("signal", "factor"), [(0, 0), (1, 4)], ids=["noise", "evidence"])
def test_a_block_is_weighted_by_its_usefulness_and_the_fit_equals_plain_ridge_at_that_scale(signal, factor):
    rng, targets = np.random.default_rng(0), np.arange(150) % 3
    truth = np.eye(3)[targets]
    first = 0.1 * (rng.normal(size=(150, 120)) + 0.3 * (1 - signal) * np.tile(truth, 40))
    second = 0.1 * (rng.normal(size=(150, 120)) + 0.15 * signal * np.tile(truth, 40))
    examples = Examples(block_matrix(first, second), targets, np.arange(150), factor_grids={1: (0, 1, 4)})
    solution = learner_of("ridge").fit_or_constant(examples, 0)
    scaled = np.hstack([first, factor**0.5 * second])
    assert solution.best_params.factors == {1: factor}
    assert solution.scorer.scores(examples.matrix) == pytest.approx(plain_ridge(scaled, targets, 1)(scaled), abs=1e-4)


def test_imbalance_correction_removes_the_bias_from_leaving_out_an_author():
    rng, authors = np.random.default_rng(0), np.arange(120) // 10
    targets = authors % 3
    # The features depend on the author but not on the class.
    features = 0.02 * (rng.normal(size=(120, 2000)) + rng.normal(size=(12, 2000))[authors])

    def true_class_margin(correct_imbalance):
        scores = fit_exactly(
            Examples(block_matrix(features), targets, authors), learner_of("ridge"), correct_imbalance=correct_imbalance
        ).held_out_scores
        return (scores[np.arange(120), targets] - scores.mean(axis=1)).mean()

    assert true_class_margin(correct_imbalance=False) < -0.04
    assert true_class_margin(correct_imbalance=True) == pytest.approx(0, abs=0.015)


def related_class_scores(rows, seed, relatedness):
    """Return scores and targets for four classes. Class 0 also raises the score of 1, and class 2 that of 3."""
    targets = np.arange(rows) % 4
    means = np.eye(4) + relatedness * np.kron(np.eye(2), [[0, 1], [0, 0]])
    return means[targets] + np.random.default_rng(seed).normal(size=(rows, 4)), targets


def unmixed_solution(scores):
    return Solution(LinearScorer(np.eye(4, dtype=np.float32), np.zeros(4)), "", held_out_scores=scores)


def test_mixing_improves_log_loss_on_new_rows_as_much_as_its_held_out_scores_estimate():
    (scores, targets), (new_scores, truth) = (
        related_class_scores(2000, 0, relatedness=1),
        related_class_scores(4000, 1, relatedness=1),
    )
    solution = apply_mixing(unmixed_solution(scores), targets, np.arange(2000))
    after = calibrated_log_loss(solution.scorer.scores(as_matrix(sparse.csr_array(new_scores))), truth)
    assert after < calibrated_log_loss(new_scores, truth) - 0.05
    assert calibrated_log_loss(solution.held_out_scores, targets) == pytest.approx(after, abs=0.05)


def test_the_leave_one_author_out_approximation_is_close_to_refitting():
    scores, targets = related_class_scores(200, 0, relatedness=1)
    authors = np.arange(200) % 100
    all_data = MixingData(scores - scores.mean(axis=0), scores, targets, authors)
    matrix = all_data.fit_matrix(4)
    in_sample = scores + all_data.standardised @ matrix
    refitted = np.zeros_like(scores)
    for author in range(100):
        is_author = authors == author
        others = MixingData(
            all_data.standardised[~is_author], scores[~is_author], targets[~is_author], authors[~is_author]
        )
        refitted[is_author] = scores[is_author] + all_data.standardised[is_author] @ others.fit_matrix(4)
    approximated = all_data.leave_one_author_out_logits(matrix, 4)
    assert np.linalg.norm(approximated - refitted) < 0.25 * np.linalg.norm(in_sample - refitted)


def test_mixing_is_rarely_selected_when_no_classes_are_related():
    samples = [related_class_scores(400, seed, relatedness=0) for seed in range(10)]
    chosen = [
        apply_mixing(unmixed_solution(scores), targets, np.arange(400)).best_params.mixing_penalty
        for scores, targets in samples
    ]
    assert chosen.count(None) >= 7


@pytest.mark.parametrize("authors", [1, 2, 5])
def test_mixing_is_not_selected_when_each_class_has_few_authors(authors):
    rng, targets = np.random.default_rng(0), np.arange(8 * authors) % 8
    features = sparse.csr_array(0.1 * rng.normal(size=(len(targets), 300)))
    solution = solved(features, targets, learner_of("ridge", mixing=True))
    assert solution.best_params.mixing_penalty is None
    assert solution.scorer.scores(as_matrix(features)).argmax(axis=1).tolist() == targets.tolist()


def test_a_classifier_that_cannot_select_block_weights_warns_and_does_not_claim_to(cli, jsonl, essays, tmp_path):
    options = ["--set", "learner.kind=linear-svm", "--set", "features.counted-characters.weight_factors=[0, 1]"]
    assert cli("train", jsonl(essays), "--model", "model", *options)[0] == 0
    model = nli_spark.load_model("model")
    assert any("weight_factors" in warning and "no effect" in warning for warning in model.record["warnings"])
    assert "counted-characters" not in " ".join(recipe_sentences(model.recipe, "liblinear, ridge (exact)"))


def test_the_iterative_solver_also_mixes_scores():
    features, targets = related_class_scores(3000, 0, relatedness=1)
    solution = solved(sparse.csr_array(features), targets, learner_of("ridge", mixing=True, ridge_rows=1))
    scores = solution.scorer.scores(as_matrix(sparse.csr_array(features)))[solution.held_out_rows]
    assert solution.best_params.mixing_penalty
    assert np.corrcoef(scores.ravel(), solution.held_out_scores.ravel())[0, 1] > 0.98


@pytest.mark.scenario
def test_a_run_records_the_selected_hyperparameters_and_best_v1_selects_none(essays):
    result = nli_spark.evaluate(essays, recipe="best")
    assert {split["chosen_weight_factors"]["counted-characters"] for split in result.results["splits"]} <= {0, 1, 4, 16}
    older = nli_spark.train(essays, recipe="best-v1")
    assert list(older.recipe.features) == ["tokens", "characters"]
    assert older.record["chosen_weight_factors"] == {}
    assert older.record["chosen_mixing_penalty"] is None
