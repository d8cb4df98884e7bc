"""Evidence by rate, in synthetic texts of 250 words by 60 authors for each of three L1s."""

import random
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, stats

import nli_spark
from nli_spark.analysis.controls import Strata
from nli_spark.analysis.evidence.rates import Rates
from nli_spark.inference.saddlepoint import two_sided_p
from tests.helpers import assert_refused, read_csv

WORDS = ["the", "of", *(f"w{number}" for number in range(400))]


def corpus(the=1.0, of=1.0, seed=0):
    """The L1 xx has these multiples of the others' rates, and mostly writes on the prompt `sea`."""
    chance, rows = random.Random(seed), []
    for number in range(180):
        label = ["xx", "yy", "zz"][number % 3]
        is_own = label == "xx"
        prompt = "sea" if chance.random() < (0.6 if is_own else 0.25) else chance.choice(["town", "work"])
        habits = [40 * (the if is_own else 1), 12 * (of if is_own else 1)]
        weights = [
            *(habit * chance.gammavariate(16, 1 / 16) for habit in habits),
            *(145 / rank for rank in range(5, 405)),
        ]
        words = chance.choices(WORDS, weights, k=250)
        words[100:100] = ["whale"] * chance.randint(1, 4) * (prompt == "sea")
        rows.append({"id": f"e{number}", "l1": label, "prompt": prompt, "text": " ".join(words)})
    return rows


def findings(rows, **given):
    found = nli_spark.evidence(rows, **given).to_frame()
    return found[(found["l1"] == "xx") & (found["set_apart"] == "")].set_index("ngram")


def test_a_planted_rate_is_found_at_the_size_that_the_manual_gives_and_a_prompt_word_is_not():
    found = findings(corpus(the=0.65, of=0.45))
    assert found["use"].to_dict() == {"the": "under", "of": "under"}
    row = found.loc["the"]
    assert (row["authors"], row["test"], row["family"]) == (60, "rate", "frequent")
    assert row["rate_ratio_low"] < 0.65 < row["rate_ratio_high"] < 0.85
    texts = [(essay["l1"] == "xx", essay["text"].split()) for essay in corpus(the=0.65, of=0.45)]
    own = [word for is_own, words in texts if is_own for word in words]
    assert row["per_1000_words"] == pytest.approx(1000 * own.count("the") / len(own))


def test_a_name_of_one_prompt_says_nothing_of_an_l1_that_never_met_it():
    rows = [row for row in corpus() if (row["l1"], row["prompt"]) != ("zz", "sea")]
    tested = nli_spark.evidence(rows).tables["tested"].set_index(["l1", "ngram"])
    assert tested.loc[("zz", "whale"), "p"] == 1


def test_a_habit_of_one_prompt_is_no_topic_where_others_answered_it_without():
    rows = corpus()
    for row in [row for row in rows if (row["l1"], row["prompt"]) == ("xx", "sea")][:19]:
        row["text"] = row["text"].replace(" whale ", " whale mentionned it ", 1)
    assert any("mentionned" in phrase for phrase in findings(rows).index)


def test_each_family_is_corrected_by_itself():
    found = nli_spark.evidence(corpus(), items=["The", "w7 w9 w11 w13 w15", "nowhere", "of the"])
    tested = found.tables["tested"]
    assert set(tested["family"]) == {"frequent", "rare", "listed"}
    for _, family in tested.groupby("family"):
        assert family["q"].tolist() == pytest.approx(stats.false_discovery_control(family["p"]))
    assert len(found.to_frame().query("family == 'listed'")) == 6
    assert "2 listed items could not be tested" in found.warnings[0]


def test_a_list_shows_a_difference_that_the_whole_search_cannot():
    assert (list(findings(corpus(of=0.7)).index), list(findings(corpus(of=0.7), items=["of"]).index)) == ([], ["of"])


def test_when_nothing_passes_the_reason_and_the_candidates_are_given(cli, jsonl):
    said = cli("evidence", jsonl([row | {"prompt": ""} for row in corpus() if row["prompt"] != "sea"]), "--out", "a")[1]
    assert "No difference is large enough" in said
    assert "Candidates, which did not pass" in said
    assert {row["set_apart"] for row in read_csv("a/evidence.csv")} == {"candidate"}
    assert "No over-use" not in Path("a/report.html").read_text()


def test_what_fails_only_the_controls_is_not_listed_as_a_name_or_topic(cli, jsonl):
    rows = [row | {"level": "low" if row["l1"] == "xx" else "high", "prompt": ""} for row in corpus(the=0.3)]
    said = cli("evidence", jsonl(rows), "--out", "out")[1]
    assert "that cannot be told from level" in said
    assert "names, titles or topic" not in said


@pytest.mark.figures
def test_the_page_has_one_figure_of_all_l1s(cli, jsonl):
    assert cli("evidence", jsonl(corpus(the=0.5)), "--out", "out")[0] == 0
    assert Path("out/report.html").read_text().count("<img") == 1
    assert Path("out/figures/evidence.pdf").exists()


def test_with_no_strata_and_no_spread_the_interval_is_the_exact_one_for_two_counts():
    each = np.arange(2000)
    counts = sparse.csr_array((each % np.where(each < 1000, 50, 100) == 0)[:, None].astype(int))
    found = Rates.from_counts(counts, np.full(2000, 100), Strata([], each, each, 0 * each, 1)).ratios(each < 1000)
    low, high = (end / (1 - end) for end in stats.binomtest(20, 30).proportion_ci())
    assert np.ravel(found) == pytest.approx([0.2, 0.1, 2, low, high], rel=0.01)


def test_a_far_tail_is_near_the_exact_one_where_the_normal_curve_is_not():
    chance, users = 0.05, 60
    z = (12 - users * chance) / np.sqrt(users * chance * (1 - chance))
    (p,) = two_sided_p(np.array([z]), np.ones((users, 1)), np.full(users, chance))
    assert 2 * stats.binom.sf(12, users, chance) < p < 2 * stats.binom.sf(11, users, chance)
    assert stats.norm.sf(z) < p / 100


def test_evidence_and_concordances_take_a_column_or_a_function(cli, jsonl):
    rows = [row | {"moves": ["thanks", "excuse" if row["l1"] == "xx" else "offer"]} for row in corpus(the=0.4)]
    assert findings(rows, stream="column:moves")["use"].to_dict() == {"moves=excuse": "over", "moves=offer": "under"}
    assert "Found 60 lines" in cli("concordance", jsonl(rows), "excuse", "--stream", "column:moves")[1]

    def classes(essay):
        return ["ART" if word == "the" else word for word in essay.words]

    assert findings(rows, stream=classes)["use"].to_dict() == {"ART": "under"}
    lines = nli_spark.concordance(rows, "ART of", stream=classes).to_frame()
    assert set(lines["match"]) == {"ART of"}
    assert_refused(cli("evidence", jsonl(rows), "--stream", "moves", "--out", "out"), "column:NAME")
