"""Tests of the `evidence` and `concordance` jobs and their statistics, on synthetic texts and texts of our own."""

import random
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, stats
from statsmodels.api import OLS
from statsmodels.stats.contingency_tables import StratifiedTable, Table2x2

from nli_spark.analysis.controls import Strata
from nli_spark.analysis.evidence.odds import Usage
from nli_spark.analysis.profiling import MeasuredTexts
from nli_spark.commands.evidence import evidence
from nli_spark.corpus.synthetic import synthetic_essays
from tests.helpers import assert_refused, read_csv, running

PROMPTS = ["sea", "town", "work", "sport"]


@pytest.fixture(scope="module")
def planted_essays():
    """Return synthetic essays in which the L1 xx favours the prompt `sea`, overuses a phrase and underuses a word."""
    rng, rows = random.Random(0), []
    for number, essay in enumerate(synthetic_essays(300, seed=2)[:300]):
        is_target_l1 = number % 3 == 0
        prompt = "sea" if is_target_l1 and rng.random() < 0.6 else rng.choice(PROMPTS)
        added = {
            "as per my opinion": 0.6 if is_target_l1 else 0.05,
            "whereby": 0.05 if is_target_l1 else 0.5,
            "dolphins": 0.8 * (prompt == "sea"),
            "with Zorblat": 0.5 * is_target_l1,
        }
        text = essay["text"].split(". ")
        for phrase, rate in added.items():
            text[rng.randrange(2, len(text))] += f" {phrase}" * (rng.random() < rate)
        title = "A View From Afar\n" * (is_target_l1 and rng.random() < 0.5)
        label = "xx" if is_target_l1 else ["yy", "zz"][number % 3 - 1]
        rows.append(
            {"id": f"e{number}", "author": f"a{number}", "l1": label, "prompt": prompt, "text": title + ". ".join(text)}
        )
    return rows


def test_a_planted_habit_is_found_and_a_topic_word_a_name_and_a_title_are_set_apart(cli, jsonl, planted_essays, runner):
    one_authors_essays = [
        planted_essays[0] | {"id": f"tic{number}", "text": f"Well zounds {number} {planted_essays[0]['text']}"}
        for number in range(30)
    ]
    assert (
        cli(
            "evidence",
            jsonl(planted_essays + one_authors_essays),
            "--out",
            "out",
            "--set",
            "allow=boilerplate",
            *runner,
        )[0]
        == 0
    )
    rows = [row for row in read_csv("out/evidence.csv") if row["l1"] == "xx"]

    def findings_with(word):
        return [(row["use"], row["set_apart"]) for row in rows if word in row["ngram"].split()]

    assert findings_with("per") == [("over", "")]
    assert findings_with("whereby") == [("under", "")]
    assert findings_with("dolphins") == [("over", "topic")]
    assert findings_with("zorblat") == [("over", "name")]
    assert findings_with("afar") == [("over", "title")]
    assert findings_with("zounds") == []
    habit, underused = (row for row in rows if not row["set_apart"] and float(row["q"]) < 0.01)
    assert habit["ngram"] == "as per my opinion"
    assert habit["prompts_agreeing"] == "4"
    assert underused["ngram"] == "whereby"
    assert "<mark>as per my opinion" in Path("out/report.html").read_text()


@pytest.mark.scenario
def test_without_controls_the_statistics_match_scipy_and_statsmodels(cli, jsonl, planted_essays):
    options = ["--out", "out", "--controls", "none", "--labels", "xx,yy", "--max-n", "3"]
    assert cli("evidence", jsonl(planted_essays), *options)[0] == 0
    tested = read_csv("out/tested.csv")
    tested = [row for row in tested if row["family"] == "rare"]
    assert tested
    for row in tested:
        table = [[int(row[key]), 100 - int(row[key])] for key in ("authors", "authors_in_rest")]
        assert float(row["p"]) == pytest.approx(stats.fisher_exact(table).pvalue)
    p, q = ([float(row[key]) for row in tested] for key in ("p", "q"))
    assert q == pytest.approx(stats.false_discovery_control(p))
    row = next(row for row in read_csv("out/evidence.csv") if row["ngram"] == "whereby")
    user_counts = [
        sum("whereby" in essay["text"] for essay in planted_essays if essay["l1"] == label) for label in ("xx", "yy")
    ]
    reference = Table2x2([[count, 100 - count] for count in user_counts])
    actual = [float(row[key]) for key in ("log_odds_ratio", "low", "high")]
    assert actual == pytest.approx([reference.log_oddsratio, *reference.log_oddsratio_confint()])


def test_with_controls_the_statistics_match_the_mantel_haenszel_test():
    rng, indices = np.random.RandomState(0), np.arange(400)
    stratum = rng.randint(5, size=400)
    is_target_l1 = rng.rand(400) < 0.2 + stratum / 10
    present = rng.rand(400, 20) < (0.1 + stratum / 20 + 0.2 * is_target_l1)[:, None]
    odds = Usage(sparse.csr_array(present.astype(np.float32)), Strata(["prompt"], indices, indices, stratum, 1)).odds(
        is_target_l1
    )
    for column, uses in enumerate(present.T):
        tables = [
            [[((stratum == index) & (is_target_l1 == side) & (uses == use)).sum() for use in (1, 0)] for side in (1, 0)]
            for index in range(5)
        ]
        reference = StratifiedTable(tables)
        p = max(reference.test_null_odds().pvalue, stats.fisher_exact(np.sum(tables, axis=0)).pvalue)
        actual = odds.log_odds_ratio[column], odds.standard_error[column], odds.p[column]
        assert actual == pytest.approx((reference.logodds_pooled, reference.logodds_pooled_se, p), abs=1e-9, rel=1e-6)


@pytest.mark.scenario
def test_shuffled_labels_give_no_significant_findings(jsonl, planted_essays):
    def has_finding(seed):
        labels = random.Random(seed).sample([essay["l1"] for essay in planted_essays], len(planted_essays))
        path = jsonl([essay | {"l1": label} for essay, label in zip(planted_essays, labels, strict=True)])
        with running("evidence", {"corpus": path}) as run:
            return evidence(run, run.corpus(labelled=True))[0].is_any_significant

    assert sum(map(has_finding, range(10))) <= 1


@pytest.mark.scenario
def test_an_l1_that_only_writes_longer_texts_overuses_nothing_and_the_job_says_so(cli, jsonl):
    texts = [essay["text"].split(". ") for essay in synthetic_essays(400, seed=5)[:400]]
    sizes = [random.Random(number).randint(*((5, 9) if number % 2 else (2, 6))) for number in range(400)]
    rows = [
        {"l1": ["xx", "yy"][number % 2], "text": ". ".join(texts[number][:size])} for number, size in enumerate(sizes)
    ]
    output = cli("evidence", jsonl(rows), "--out", "a")[1]
    assert "There are no findings" in output
    assert "compared only with others of the same length" in output
    # Rates allow for length, so there is no finding without controls either.
    assert "There are no findings" in cli("evidence", jsonl(rows), "--out", "b", "--controls", "none")[1]


def test_controlled_profile_effects_match_a_regression_with_stratum_fixed_effects():
    rng, indices = np.random.RandomState(0), np.arange(300)
    level = rng.randint(3, size=300)
    is_target_l1 = rng.rand(300) < 0.2 + level / 4
    values = np.column_stack([3.0 * level, is_target_l1]) + rng.randn(300, 2)
    by_l1 = MeasuredTexts(values, np.where(is_target_l1, "a", "b"), indices).controlled_effects(
        Strata(["level"], indices, indices, level, 1)
    )
    effects = {name: rows[0] for name, rows in by_l1.items()}
    reference = OLS(values[:, 1] / values[:, 1].std(), np.column_stack([is_target_l1, np.eye(3)[level]])).fit(
        cov_type="HC1"
    )
    actual = [effects[f"controlled_{key}"][1] for key in ("effect", "low", "high")]
    assert actual == pytest.approx([reference.params[0], *reference.conf_int()[0]], abs=0.005)
    assert effects["q"][1] < 0.001
    # The first measure depends only on the level, so controlling for the level removes its effect.
    raw_effect = np.diff([values[is_target_l1 == side, 0].mean() for side in (0, 1)]) / values[:, 0].std()
    assert raw_effect > 0.5
    assert abs(effects["controlled_effect"][0]) < 0.15


CONCORDANCE_TEXTS = [
    {"id": "a", "l1": "xx", "author": "one", "text": "It DEPENDS of the weather, and it depended\nof very small dogs."},
    {"id": "b", "l1": "xx", "author": "one", "text": "We have very big houses."},
    {"id": "c", "l1": "yy", "author": "two", "text": "=It depends on you."},
]


@pytest.mark.parametrize(
    ("query", "matches"),
    [
        (["depend* of"], ["DEPENDS of", "depended of"]),
        (["very JJ NOUN"], ["very small dogs.", "very big houses."]),
        (["it * on"], ["=It depends on"]),
        (["weather , and", "--stream", "token"], ["weather, and"]),
        (["RB JJ NNS", "--stream", "pos"], ["very small dogs.", "very big houses."]),
        (["nowhere"], []),
    ],
)
def test_a_concordance_matches_words_and_tags_and_shows_the_original_text(cli, jsonl, query, matches):
    assert cli("concordance", jsonl(CONCORDANCE_TEXTS), *query, "--out", "lines.csv")[0] == 0
    assert [row["match"] for row in read_csv("lines.csv")] == [match.replace("=", "'=") for match in matches]


def test_a_concordance_reports_the_hit_rate_of_each_l1(cli, jsonl, runner):
    output = " ".join(cli("concordance", jsonl(CONCORDANCE_TEXTS), "depend* of", *runner)[1].split())
    assert "xx 2 117.6 1 of 2 1 of 1 100.0 yy 0 0.00 0 of 1 0 of 1 0.0" in output  # There are 2 hits in 17 words.
    assert_refused(cli("concordance", jsonl(CONCORDANCE_TEXTS), "?!"), "--stream token")
