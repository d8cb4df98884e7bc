"""Tests of confidence intervals and paired significance tests, on synthetic predictions."""

from itertools import product

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from benchmarks import simulation
from nli_spark.evaluation.plan import Plan
from nli_spark.evaluation.significance import LabelledPredictions, paired_tests
from nli_spark.evaluation.splits import SAME_CORPUS, Split
from nli_spark.inference.permutation import MAX_AUTHORS_FOR_EXACT_TEST
from tests.helpers import catalog_of


@pytest.mark.parametrize("texts_per_author", [1, 25])
def test_interval_width_depends_on_the_number_of_authors_and_not_of_texts(texts_per_author):
    """Half of the 40 authors are always classified correctly, and the others never are."""
    rows = [
        {"id": f"{author:02}-{text:02}", "author": str(author), "l1": "xy"[author % 2]}
        for author in range(40)
        for text in range(texts_per_author)
    ]
    all_rows = np.arange(len(rows))
    plan = Plan("test", "", catalog_of(rows), [Split("all", all_rows, {SAME_CORPUS: all_rows})])
    predicted = np.where(all_rows < len(rows) / 2, plan.targets, 1 - plan.targets)
    low, high = plan.labelled_predictions(predicted).headline_scores().intervals["accuracy"]
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(0.25 / 40), abs=0.03)


def make_predictions(is_correct, authors=None):
    truth = np.arange(len(is_correct)) % 2
    return LabelledPredictions(
        truth, np.where(is_correct, truth, 1 - truth), np.arange(len(truth)) if authors is None else authors, 2
    )


@pytest.mark.parametrize(("correct", "texts"), [(5, 5), (0, 5), (1, 1), (30, 100)])
def test_with_one_text_per_author_the_interval_is_close_to_scipys_exact_interval(correct, texts):
    interval = make_predictions(np.arange(texts) < correct).headline_scores().intervals["accuracy"]
    assert interval == pytest.approx(stats.binomtest(correct, texts).proportion_ci(), abs=0.003)


def test_a_difference_on_a_single_author_is_not_significant_however_many_texts_differ():
    one_author = np.zeros(40, int)
    tests = paired_tests(
        make_predictions(np.ones(40, bool), one_author), make_predictions(np.arange(40) > 20, one_author)
    )
    assert len(tests) == 2
    for test in tests.values():
        assert test.p == 1
        assert test.interval[0] <= 0


@pytest.mark.parametrize(("wins", "losses"), [(5, 0), (9, 2), (40, 25)])
def test_with_one_text_per_author_the_paired_test_equals_mcnemars_exact_test(wins, losses):
    texts = np.arange(200)
    ours, theirs = make_predictions(texts >= losses), make_predictions(texts < 200 - wins)
    tolerance = 1e-12 if wins + losses <= MAX_AUTHORS_FOR_EXACT_TEST else 0.01
    expected = stats.binomtest(wins, wins + losses).pvalue
    assert paired_tests(ours, theirs)["accuracy"].p == pytest.approx(expected, abs=tolerance)


def test_the_paired_test_of_macro_f1_equals_an_exhaustive_permutation_test_over_authors():
    rng = np.random.RandomState(0)
    truth, first, second = rng.randint(3, size=(3, 30))
    first[:15] = truth[:15]
    authors = np.arange(30) // 5

    def difference(swap):
        ours, theirs = np.where(swap[authors], second, first), np.where(swap[authors], first, second)
        return abs(f1_score(truth, ours, average="macro") - f1_score(truth, theirs, average="macro"))

    observed, *others = (difference(np.array(swap)) for swap in product([False, True], repeat=6))
    tests = paired_tests(LabelledPredictions(truth, first, authors, 3), LabelledPredictions(truth, second, authors, 3))
    assert tests["macro_f1"].p == (1 + sum(other >= observed - 1e-12 for other in others)) / 64


@pytest.mark.scenario
@pytest.mark.parametrize("world", range(len(simulation.WORLDS)))
def test_interval_coverage_and_false_positive_rates_hold_in_a_short_simulation(world):
    """So few trials can reveal only a gross error. The full simulation is in benchmarks/simulation."""
    trials = 20
    max_error_rate = stats.binom.isf(0.001, trials, 0.05) / trials
    errors = simulation.tally_of(6, world, trials).errors
    assert errors
    # A statistic that was not reported is NaN, and does not count as an error.
    assert {
        statistic: rate
        for statistic, outcomes in errors.items()
        if (rate := np.nansum(outcomes) / len(outcomes)) > max_error_rate
    } == {}
