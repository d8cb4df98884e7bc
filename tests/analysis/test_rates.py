"""Tests of evidence from usage rates, on synthetic texts of 250 words by 60 authors for each of three L1s."""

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
    """Return texts in which the L1 xx uses `the` and `of` at these relative rates, and favours the prompt `sea`."""
    rng, rows = random.Random(seed), []
    for number in range(180):
        label = ["xx", "yy", "zz"][number % 3]
        is_target_l1 = label == "xx"
        prompt = "sea" if rng.random() < (0.6 if is_target_l1 else 0.25) else rng.choice(["town", "work"])
        habits = [40 * (the if is_target_l1 else 1), 12 * (of if is_target_l1 else 1)]
        weights = [
            *(habit * rng.gammavariate(16, 1 / 16) for habit in habits),
            *(145 / rank for rank in range(5, 405)),
        ]
        words = rng.choices(WORDS, weights, k=250)
        words[100:100] = ["whale"] * rng.randint(1, 4) * (prompt == "sea")
        rows.append({"id": f"e{number}", "l1": label, "prompt": prompt, "text": " ".join(words)})
    return rows


def findings(rows, **options):
    table = nli_spark.evidence(rows, **options).to_frame()
    return table[(table["l1"] == "xx") & (table["set_apart"] == "")].set_index("ngram")


def test_a_planted_rate_difference_of_the_documented_size_is_found_but_a_prompt_word_is_not():
    table = findings(corpus(the=0.65, of=0.45))
    assert table["use"].to_dict() == {"the": "under", "of": "under"}
    row = table.loc["the"]
    assert row["authors"] == 60
    assert row["test"] == "rate"
    assert row["family"] == "frequent"
    assert row["rate_ratio_low"] < 0.65 < row["rate_ratio_high"] < 0.85
    texts = [(essay["l1"] == "xx", essay["text"].split()) for essay in corpus(the=0.65, of=0.45)]
    target_words = [word for is_target_l1, words in texts if is_target_l1 for word in words]
    assert row["per_1000_words"] == pytest.approx(1000 * target_words.count("the") / len(target_words))


def test_a_word_specific_to_one_prompt_is_no_evidence_for_an_l1_that_never_had_that_prompt():
    rows = [row for row in corpus() if (row["l1"], row["prompt"]) != ("zz", "sea")]
    tested = nli_spark.evidence(rows).tables["tested"].set_index(["l1", "ngram"])
    assert tested.loc[("zz", "whale"), "p"] == 1


def test_a_habit_seen_mostly_under_one_prompt_is_no_topic_word_if_other_l1s_on_that_prompt_lack_it():
    rows = corpus()
    for row in [row for row in rows if (row["l1"], row["prompt"]) == ("xx", "sea")][:19]:
        row["text"] = row["text"].replace(" whale ", " whale mentionned it ", 1)
    assert not any("mentionned" in phrase for phrase in findings(rows).index)
    next(row for row in rows if (row["l1"], row["prompt"]) == ("xx", "town"))["text"] += " mentionned"
    assert any("mentionned" in phrase for phrase in findings(rows).index)


def test_each_family_of_tests_is_adjusted_for_multiple_testing_separately():
    result = nli_spark.evidence(corpus(), items=["The", "w7 w9 w11 w13 w15", "nowhere", "of the"])
    tested = result.tables["tested"]
    assert set(tested["family"]) == {"frequent", "rare", "listed"}
    for _, family in tested.groupby("family"):
        assert family["q"].tolist() == pytest.approx(stats.false_discovery_control(family["p"]))
    assert len(result.to_frame().query("family == 'listed'")) == 6
    assert "2 listed items could not be tested" in result.warnings[0]


def test_a_listed_item_can_be_significant_when_the_full_search_finds_nothing():
    assert list(findings(corpus(of=0.7)).index) == []
    assert list(findings(corpus(of=0.7), items=["of"]).index) == ["of"]


def test_when_nothing_is_significant_the_reason_and_the_candidates_are_reported(cli, jsonl):
    output = cli("evidence", jsonl([row | {"prompt": ""} for row in corpus() if row["prompt"] != "sea"]), "--out", "a")[
        1
    ]
    assert "No difference is large enough" in output
    assert "Not significant: the nearest to it" in output
    assert {row["set_apart"] for row in read_csv("a/evidence.csv")} == {"candidate"}
    assert "<caption>Over-used" not in Path("a/report.html").read_text()


def test_an_item_that_fails_only_the_controls_is_not_listed_as_a_name_or_topic_word(cli, jsonl):
    rows = [row | {"level": "low" if row["l1"] == "xx" else "high", "prompt": ""} for row in corpus(the=0.3)]
    output = cli("evidence", jsonl(rows), "--out", "out")[1]
    assert "level could explain the differences" in output
    assert "names, titles or topic" not in output


@pytest.mark.figures
def test_the_report_has_one_figure_for_all_l1s(cli, jsonl):
    assert cli("evidence", jsonl(corpus(the=0.5)), "--out", "out")[0] == 0
    assert Path("out/report.html").read_text().count("<img") == 1
    assert Path("out/figures/evidence.pdf").exists()


def test_without_strata_or_overdispersion_the_interval_is_the_exact_one_for_two_counts():
    indices = np.arange(2000)
    counts = sparse.csr_array((indices % np.where(indices < 1000, 50, 100) == 0)[:, None].astype(int))
    ratios = Rates.from_counts(counts, np.full(2000, 100), Strata([], indices, indices, 0 * indices, 1)).ratios(
        indices < 1000
    )
    low, high = (end / (1 - end) for end in stats.binomtest(20, 30).proportion_ci())
    assert np.ravel(ratios) == pytest.approx([0.2, 0.1, 2, low, high], rel=0.01)


def test_the_saddlepoint_tail_is_close_to_the_exact_one_where_the_normal_tail_is_not():
    probability, users = 0.05, 60
    z = (12 - users * probability) / np.sqrt(users * probability * (1 - probability))
    (p,) = two_sided_p(np.array([z]), np.ones((users, 1)), np.full(users, probability))
    assert 2 * stats.binom.sf(12, users, probability) < p < 2 * stats.binom.sf(11, users, probability)
    assert stats.norm.sf(z) < p / 100


def test_evidence_and_concordance_accept_a_column_or_a_function_as_the_stream(cli, jsonl):
    rows = [row | {"moves": ["thanks", "excuse" if row["l1"] == "xx" else "offer"]} for row in corpus(the=0.4)]
    assert findings(rows, stream="column:moves")["use"].to_dict() == {"moves=excuse": "over", "moves=offer": "under"}
    assert "Found 60 lines" in cli("concordance", jsonl(rows), "excuse", "--stream", "column:moves")[1]

    def classes(essay):
        return ["ART" if word == "the" else word for word in essay.words]

    assert findings(rows, stream=classes)["use"].to_dict() == {"ART": "under"}
    lines = nli_spark.concordance(rows, "ART of", stream=classes).to_frame()
    assert set(lines["match"]) == {"ART of"}
    assert_refused(cli("evidence", jsonl(rows), "--stream", "moves", "--out", "out"), "column:NAME")
