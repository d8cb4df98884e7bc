"""Tests of the means, effect sizes and intervals of the `profile` job, on synthetic texts."""

import numpy as np
import pytest

from tests.helpers import read_csv

# These are the numbers of sentences that the authors of each L1 write. Every sentence has three words.
SENTENCES = {"brief": [1, 2, 3, 2, 2], "wordy": [7, 9, 8, 11, 10]}


def corpus(essays_per_author):
    return [
        {
            "l1": label,
            "author": f"{label}{author}",
            "text": f"We saw {label}{author}x{number}. " + "The cat slept. " * (count - 1),
        }
        for label, counts in SENTENCES.items()
        for author, count in enumerate(counts)
        for number in range(essays_per_author)
    ]


@pytest.fixture
def profile(cli, jsonl, tmp_path):
    def run(rows, out="out"):
        assert cli("profile", jsonl(rows), "--out", out)[0] == 0
        return {
            row["l1"]: row for row in read_csv(tmp_path / out / "profile.csv") if row["measure"] == "document_length"
        }

    return run


@pytest.mark.scenario
def test_means_and_effects_are_correct_and_more_essays_per_author_do_not_narrow_intervals(profile, tmp_path):
    one_essay, five_essays = profile(corpus(1), "one"), profile(corpus(5), "five")
    brief, wordy = (3 * np.array(counts) for counts in SENTENCES.values())
    assert float(one_essay["wordy"]["mean"]) == 27
    assert float(one_essay["wordy"]["effect"]) == pytest.approx(
        (27 - 6) / np.sqrt((brief.var(ddof=1) + wordy.var(ddof=1)) / 2)
    )
    widths = [float(by_l1["wordy"]["high"]) - float(by_l1["wordy"]["low"]) for by_l1 in (one_essay, five_essays)]
    assert widths[1] == pytest.approx(widths[0], rel=0.15)
    assert widths[0] > 5
    assert len(read_csv(tmp_path / "five" / "essays.csv")) == 50


def test_unlabelled_texts_are_measured_without_comparisons(profile, tmp_path):
    by_l1 = profile([{"text": row["text"]} for row in corpus(1)])
    assert float(by_l1["all"]["mean"]) == 16.5
    assert by_l1["all"]["effect"] == ""
    assert not (tmp_path / "out" / "distances.csv").exists()
