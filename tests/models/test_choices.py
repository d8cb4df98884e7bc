"""What ridge chooses on held-out authors: the weights of blocks, and the mixing of scores."""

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


def in_parts(*arrays):
    return Matrix([SparsePart(sparse.csr_array(array.astype(np.float32))) for array in arrays])


def plain_ridge(features, targets, C):
    """Gives a function from features to scores."""
    ridge = Ridge(alpha=1 / (2 * C), fit_intercept=False)
    ridge.fit(np.column_stack([features, np.ones(len(features))]), np.eye(targets.max() + 1)[targets])
    return lambda new: ridge.predict(np.column_stack([new, np.ones(len(new))]))


@pytest.mark.parametrize(("signal", "factor"), [(0, 0), (1, 4)], ids=["noise", "evidence"])
def test_a_block_is_weighed_by_its_use_and_the_weights_are_those_of_a_plain_fit_at_that_length(signal, factor):
    random, targets = np.random.default_rng(0), np.arange(150) % 3
    truth = np.eye(3)[targets]
    first = 0.1 * (random.normal(size=(150, 120)) + 0.3 * (1 - signal) * np.tile(truth, 40))
    second = 0.1 * (random.normal(size=(150, 120)) + 0.15 * signal * np.tile(truth, 40))
    examples = Examples(in_parts(first, second), targets, np.arange(150), factor_grids={1: (0, 1, 4)})
    found = learner_of("ridge").fit_or_constant(examples, 0)
    scaled = np.hstack([first, factor**0.5 * second])
    assert found.best_params.factors == {1: factor}
    assert found.scorer.scores(examples.matrix) == pytest.approx(plain_ridge(scaled, targets, 1)(scaled), abs=1e-4)


def test_levelled_scores_do_not_hold_against_a_class_that_its_own_author_is_left_out():
    random, authors = np.random.default_rng(0), np.arange(120) // 10
    targets = authors % 3
    # Each author has habits, and no class has.
    features = 0.02 * (random.normal(size=(120, 2000)) + random.normal(size=(12, 2000))[authors])

    def lead_of_truth(levels):
        scores = fit_exactly(
            Examples(in_parts(features), targets, authors), learner_of("ridge"), correct_imbalance=levels
        ).held_out_scores
        return (scores[np.arange(120), targets] - scores.mean(axis=1)).mean()

    assert lead_of_truth(levels=False) < -0.04
    assert lead_of_truth(levels=True) == pytest.approx(0, abs=0.015)


def related(rows, seed, kinship):
    """Scores of four classes, in which the first also raises the second's, and the third the fourth's."""
    targets = np.arange(rows) % 4
    means = np.eye(4) + kinship * np.kron(np.eye(2), [[0, 1], [0, 0]])
    return means[targets] + np.random.default_rng(seed).normal(size=(rows, 4)), targets


def unmixed(scores):
    return Solution(LinearScorer(np.eye(4, dtype=np.float32), np.zeros(4)), "", held_out_scores=scores)


def test_mixing_helps_on_new_rows_as_much_as_its_held_out_scores_say():
    (scores, targets), (new, truth) = related(2000, 0, kinship=1), related(4000, 1, kinship=1)
    found = apply_mixing(unmixed(scores), targets, np.arange(2000))
    after = calibrated_log_loss(found.scorer.scores(as_matrix(sparse.csr_array(new))), truth)
    assert after < calibrated_log_loss(new, truth) - 0.05
    assert calibrated_log_loss(found.held_out_scores, targets) == pytest.approx(after, abs=0.05)


def test_taking_back_an_authors_pull_comes_close_to_fitting_without_them():
    scores, targets = related(200, 0, kinship=1)
    authors = np.arange(200) % 100
    every = MixingData(scores - scores.mean(axis=0), scores, targets, authors)
    matrix = every.fit_matrix(4)
    seen = scores + every.standardised @ matrix
    refitted = np.zeros_like(scores)
    for author in range(100):
        own = authors == author
        others = MixingData(every.standardised[~own], scores[~own], targets[~own], authors[~own])
        refitted[own] = scores[own] + every.standardised[own] @ others.fit_matrix(4)
    assert np.linalg.norm(every.leave_one_author_out_logits(matrix, 4) - refitted) < 0.25 * np.linalg.norm(
        seen - refitted
    )


def test_scores_are_mostly_left_alone_where_no_classes_are_related():
    samples = [related(400, seed, kinship=0) for seed in range(10)]
    chosen = [
        apply_mixing(unmixed(scores), targets, np.arange(400)).best_params.mixing_penalty for scores, targets in samples
    ]
    assert chosen.count(None) >= 7


@pytest.mark.parametrize("authors", [1, 2, 5])
def test_with_few_authors_of_each_class_a_low_score_is_not_taken_to_speak_for_it(authors):
    random, targets = np.random.default_rng(0), np.arange(8 * authors) % 8
    features = sparse.csr_array(0.1 * random.normal(size=(len(targets), 300)))
    found = solved(features, targets, learner_of("ridge", mixing=True))
    assert found.best_params.mixing_penalty is None
    assert found.scorer.scores(as_matrix(features)).argmax(axis=1).tolist() == targets.tolist()


def test_a_learner_that_chooses_no_weights_warns_of_them_and_claims_no_choice(cli, jsonl, essays, tmp_path):
    options = ["--set", "learner.kind=linear-svm", "--set", "features.counted-characters.weight_factors=[0, 1]"]
    assert cli("train", jsonl(essays), "--model", "model", *options)[0] == 0
    model = nli_spark.load_model("model")
    assert any("weight_factors" in warning and "no effect" in warning for warning in model.record["warnings"])
    assert "counted-characters" not in " ".join(recipe_sentences(model.recipe, "liblinear, ridge (exact)"))


def test_the_iterative_solver_mixes_too():
    features, targets = related(3000, 0, kinship=1)
    found = solved(sparse.csr_array(features), targets, learner_of("ridge", mixing=True, ridge_rows=1))
    scores = found.scorer.scores(as_matrix(sparse.csr_array(features)))[found.held_out_rows]
    assert found.best_params.mixing_penalty
    assert np.corrcoef(scores.ravel(), found.held_out_scores.ravel())[0, 1] > 0.98


def test_a_run_records_the_choices_and_the_older_recipe_makes_none(essays):
    found = nli_spark.evaluate(essays, recipe="best")
    assert {split["chosen_weight_factors"]["counted-characters"] for split in found.results["splits"]} <= {0, 1, 4, 16}
    older = nli_spark.train(essays, recipe="best-v1")
    assert list(older.recipe.features) == ["tokens", "characters"]
    assert (older.record["chosen_weight_factors"], older.record["chosen_mixing_penalty"]) == ({}, None)
