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
def planted():
    """Synthetic. The L1 xx favours the prompt `sea`, has one habit, and lacks another."""
    chance, rows = random.Random(0), []
    for number, essay in enumerate(synthetic_essays(300, seed=2)[:300]):
        is_own = number % 3 == 0
        prompt = "sea" if is_own and chance.random() < 0.6 else chance.choice(PROMPTS)
        added = {
            "as per my opinion": 0.6 if is_own else 0.05,
            "whereby": 0.05 if is_own else 0.5,
            "dolphins": 0.8 * (prompt == "sea"),
            "with Zorblat": 0.5 * is_own,
        }
        text = essay["text"].split(". ")
        for phrase, rate in added.items():
            text[chance.randrange(2, len(text))] += f" {phrase}" * (chance.random() < rate)
        title = "A View From Afar\n" * (is_own and chance.random() < 0.5)
        label = "xx" if is_own else ["yy", "zz"][number % 3 - 1]
        rows.append(
            {"id": f"e{number}", "author": f"a{number}", "l1": label, "prompt": prompt, "text": title + ". ".join(text)}
        )
    return rows


def test_a_habit_is_found_and_a_topic_a_name_and_a_title_are_set_apart(cli, jsonl, planted, runner):
    tics = [
        planted[0] | {"id": f"tic{number}", "text": f"Well zounds {number} {planted[0]['text']}"}
        for number in range(30)
    ]
    assert cli("evidence", jsonl(planted + tics), "--out", "out", "--set", "allow=boilerplate", *runner)[0] == 0
    rows = [row for row in read_csv("out/evidence.csv") if row["l1"] == "xx"]

    def about(word):
        return [(row["use"], row["set_apart"]) for row in rows if word in row["ngram"].split()]

    assert [about(word) for word in ("per", "whereby", "dolphins", "zorblat", "afar", "zounds")] == [
        [("over", "")], [("under", "")], [("over", "topic")], [("over", "name")], [("over", "title")], [],
    ]  # fmt: skip
    habit, unused = (row for row in rows if not row["set_apart"] and float(row["q"]) < 0.01)
    assert (habit["ngram"], habit["prompts_agreeing"], unused["ngram"]) == ("as per my opinion", "4", "whereby")
    assert "<mark>as per my opinion" in Path("out/report.html").read_text()


def test_without_controls_the_figures_are_scipys_and_statsmodels(cli, jsonl, planted):
    assert (
        cli("evidence", jsonl(planted), "--out", "out", "--controls", "none", "--labels", "xx,yy", "--max-n", "3")[0]
        == 0
    )
    tested = read_csv("out/tested.csv")
    tested = [row for row in tested if row["family"] == "rare"]
    assert tested
    for row in tested:
        table = [[int(row[key]), 100 - int(row[key])] for key in ("authors", "authors_in_rest")]
        assert float(row["p"]) == pytest.approx(stats.fisher_exact(table).pvalue)
    p, q = ([float(row[key]) for row in tested] for key in ("p", "q"))
    assert q == pytest.approx(stats.false_discovery_control(p))
    row = next(row for row in read_csv("out/evidence.csv") if row["ngram"] == "whereby")
    used = [sum("whereby" in one["text"] for one in planted if one["l1"] == label) for label in ("xx", "yy")]
    theirs = Table2x2([[count, 100 - count] for count in used])
    ours = [float(row[key]) for key in ("log_odds_ratio", "low", "high")]
    assert ours == pytest.approx([theirs.log_oddsratio, *theirs.log_oddsratio_confint()])


def test_with_controls_the_figures_are_mantel_and_haenszels():
    chance, each = np.random.RandomState(0), np.arange(400)
    stratum = chance.randint(5, size=400)
    is_own = chance.rand(400) < 0.2 + stratum / 10
    present = chance.rand(400, 20) < (0.1 + stratum / 20 + 0.2 * is_own)[:, None]
    odds = Usage(sparse.csr_array(present.astype(np.float32)), Strata(["prompt"], each, each, stratum, 1)).odds(is_own)
    for column, uses in enumerate(present.T):
        tables = [
            [[((stratum == one) & (is_own == side) & (uses == use)).sum() for use in (1, 0)] for side in (1, 0)]
            for one in range(5)
        ]
        theirs = StratifiedTable(tables)
        p = max(theirs.test_null_odds().pvalue, stats.fisher_exact(np.sum(tables, axis=0)).pvalue)
        ours = odds.log_odds_ratio[column], odds.standard_error[column], odds.p[column]
        assert ours == pytest.approx((theirs.logodds_pooled, theirs.logodds_pooled_se, p), abs=1e-9, rel=1e-6)


def test_shuffled_labels_pass_nothing(jsonl, planted):
    def passes(seed):
        labels = random.Random(seed).sample([one["l1"] for one in planted], len(planted))
        path = jsonl([one | {"l1": label} for one, label in zip(planted, labels, strict=True)])
        with running("evidence", {"corpus": path}) as run:
            return evidence(run, run.corpus(labelled=True))[0].test_columns["q"].min() <= 0.05

    assert sum(map(passes, range(10))) <= 1


def test_an_l1_that_only_writes_more_over_uses_nothing_and_the_job_says_so(cli, jsonl):
    texts = [one["text"].split(". ") for one in synthetic_essays(400, seed=5)[:400]]
    sizes = [random.Random(number).randint(*((5, 9) if number % 2 else (2, 6))) for number in range(400)]
    rows = [
        {"l1": ["xx", "yy"][number % 2], "text": ". ".join(texts[number][:size])} for number, size in enumerate(sizes)
    ]
    assert "controlled for length, nothing passed" in cli("evidence", jsonl(rows), "--out", "a")[1]
    assert "nothing passed" in cli("evidence", jsonl(rows), "--out", "b", "--controls", "none")[1]  # nor as rates


def test_a_profiles_effects_are_those_of_a_regression_within_strata():
    chance, each = np.random.RandomState(0), np.arange(300)
    level = chance.randint(3, size=300)
    is_own = chance.rand(300) < 0.2 + level / 4
    values = np.column_stack([3.0 * level, is_own]) + chance.randn(300, 2)
    by_l1 = MeasuredTexts(values, np.where(is_own, "a", "b"), each).controlled_effects(
        Strata(["level"], each, each, level, 1)
    )
    found = {name: rows[0] for name, rows in by_l1.items()}
    theirs = OLS(values[:, 1] / values[:, 1].std(), np.column_stack([is_own, np.eye(3)[level]])).fit(cov_type="HC1")
    ours = [found[f"controlled_{key}"][1] for key in ("effect", "low", "high")]
    assert ours == pytest.approx([theirs.params[0], *theirs.conf_int()[0]], abs=0.005)
    assert found["q"][1] < 0.001
    assert (
        abs(found["controlled_effect"][0])
        < 0.15
        < 0.5
        < np.diff([values[is_own == side, 0].mean() for side in (0, 1)]) / values[:, 0].std()
    )


LINES = [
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
def test_a_concordance_finds_words_and_tags_as_they_were_written(cli, jsonl, query, matches):
    assert cli("concordance", jsonl(LINES), *query, "--out", "lines.csv")[0] == 0
    assert [row["match"] for row in read_csv("lines.csv")] == [one.replace("=", "'=") for one in matches]


def test_a_concordance_gives_each_l1s_rate(cli, jsonl, runner):
    shown = " ".join(cli("concordance", jsonl(LINES), "depend* of", *runner)[1].split())
    assert "xx 2 1,176.5 1 of 2 1 of 1 100.0 yy 0 0.0 0 of 1 0 of 1 0.0" in shown  # 2 in 17 words
    assert_refused(cli("concordance", jsonl(LINES), "?!"), "--stream token")
