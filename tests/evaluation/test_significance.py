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


@pytest.mark.parametrize("texts_each", [1, 25])
def test_an_interval_is_as_wide_as_its_authors_allow_however_many_texts_each_wrote(texts_each):
    """Half of 40 authors are always told rightly, and the others never."""
    rows = [
        {"id": f"{author:02}-{text:02}", "author": str(author), "l1": "xy"[author % 2]}
        for author in range(40)
        for text in range(texts_each)
    ]
    everything = np.arange(len(rows))
    plan = Plan("test", "", catalog_of(rows), [Split("all", everything, {SAME_CORPUS: everything})])
    answers = np.where(everything < len(rows) / 2, plan.targets, 1 - plan.targets)
    low, high = plan.labelled_predictions(answers).headline_scores().intervals["accuracy"]
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(0.25 / 40), abs=0.03)


def answered(is_right, authors=None):
    truth = np.arange(len(is_right)) % 2
    return LabelledPredictions(
        truth, np.where(is_right, truth, 1 - truth), np.arange(len(truth)) if authors is None else authors, 2
    )


@pytest.mark.parametrize(("right", "texts"), [(5, 5), (0, 5), (1, 1), (30, 100)])
def test_with_a_text_each_the_interval_is_close_to_scipys_exact_one(right, texts):
    ours = answered(np.arange(texts) < right).headline_scores().intervals["accuracy"]
    assert ours == pytest.approx(stats.binomtest(right, texts).proportion_ci(), abs=0.003)


def test_one_tested_author_proves_nothing_however_many_texts_differ():
    alone = np.zeros(40, int)
    tests = paired_tests(answered(np.ones(40, bool), alone), answered(np.arange(40) > 20, alone))
    assert [(test.p, test.interval[0] <= 0) for test in tests.values()] == [(1, True)] * 2


@pytest.mark.parametrize(("wins", "losses"), [(5, 0), (9, 2), (40, 25)])
def test_with_a_text_each_the_paired_test_is_mcnemars_exact_one(wins, losses):
    texts = np.arange(200)
    ours, theirs = answered(texts >= losses), answered(texts < 200 - wins)
    tolerance = 1e-12 if wins + losses <= MAX_AUTHORS_FOR_EXACT_TEST else 0.01
    expected = stats.binomtest(wins, wins + losses).pvalue
    assert paired_tests(ours, theirs)["accuracy"].p == pytest.approx(expected, abs=tolerance)


def test_the_paired_test_of_macro_f1_is_that_of_swapping_every_set_of_authors():
    chance = np.random.RandomState(0)
    truth, first, second = chance.randint(3, size=(3, 30))
    first[:15] = truth[:15]
    authors = np.arange(30) // 5

    def difference(swap):
        ours, theirs = np.where(swap[authors], second, first), np.where(swap[authors], first, second)
        return abs(f1_score(truth, ours, average="macro") - f1_score(truth, theirs, average="macro"))

    observed, *others = (difference(np.array(swap)) for swap in product([False, True], repeat=6))
    found = paired_tests(LabelledPredictions(truth, first, authors, 3), LabelledPredictions(truth, second, authors, 3))[
        "macro_f1"
    ]
    assert found.p == (1 + sum(other >= observed - 1e-12 for other in others)) / 64


@pytest.mark.parametrize("world", range(len(simulation.WORLDS)))
def test_intervals_cover_and_tests_hold_in_a_quick_simulation(world):
    """So few trials can only show a gross fault. benchmarks/simulation runs it in full."""
    trials = 20
    allowed = stats.binom.isf(0.001, trials, 0.05) / trials
    errors = simulation.tally_of(6, world, trials).errors
    assert errors
    # A withheld figure is no error.
    assert {figure: rate for figure, erred in errors.items() if (rate := np.nansum(erred) / len(erred)) > allowed} == {}
