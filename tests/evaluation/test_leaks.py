"""Tests that authors and test rows do not leak into training, on synthetic essays."""

import json
from collections import defaultdict

import pytest

from tests.helpers import read_csv


@pytest.fixture
def term_files(essays, jsonl):
    """Write two corpus files, each with one essay by every author."""
    return [jsonl(essays[::2], "autumn.jsonl"), jsonl(essays[1::2], "spring.jsonl")]


def fold_counts_per_author(essays, predictions):
    author_of, folds = {essay["id"]: essay["author"] for essay in essays}, defaultdict(set)
    for row in read_csv(predictions):
        folds[author_of[row["id"].rpartition("/")[2]]].add(row["fold"])
    return {len(author_folds) for author_folds in folds.values()}


@pytest.mark.scenario
def test_an_author_in_two_files_stays_in_one_fold_unless_the_sources_are_unrelated(cli, essays, term_files, tmp_path):
    assert cli("annotate", *term_files, "--out", "stored", "--set", "annotate.layers=tags")[0] == 0
    runs = {
        "related": term_files,
        "stored-out": ["stored"],
        "unrelated": [*term_files, "--set", "read.unrelated_sources=true"],
    }
    for out, corpus in runs.items():
        assert cli("evaluate", *corpus, "--recipe", "bykh2012", "--out", out)[0] == 0
    assert fold_counts_per_author(essays, tmp_path / "related" / "predictions.csv") == {1}
    assert fold_counts_per_author(essays, tmp_path / "stored-out" / "predictions.csv") == {1}
    assert fold_counts_per_author(essays, tmp_path / "unrelated" / "predictions.csv") == {1, 2}


def test_an_author_id_in_two_corpora_is_the_same_author_only_if_the_l1_matches(cli, jsonl):
    corpora = [
        jsonl(
            [{"text": f"{name} {n}", "author": str(n), "l1": l1 if n else "Czech"} for n in range(9)], f"{name}.jsonl"
        )
        for name, l1 in (("a", "Dutch"), ("b", "Greek"))
    ]
    audit = json.loads(cli("inspect", *corpora, "--json")[1])["audit"]
    assert audit["authors_with_several_texts"] == 1
    assert "authors_with_several_labels" not in audit


@pytest.mark.scenario
@pytest.mark.parametrize("job", [["sweep", "--stream", "word", "--max-n", "1"], ["evaluate", "--protocol", "kfold"]])
def test_no_job_trains_on_a_test_row_unless_asked(cli, essays, jsonl, tmp_path, job):
    rows = [essay | {"split": "test" if place % 10 < 2 else "train"} for place, essay in enumerate(essays)]
    test_ids = {row["id"] for row in rows if row["split"] == "test"}
    for out, options in {"kept-out": [], "mixed": ["--set", "train.include_test=true"]}.items():
        assert cli(job[0], jsonl(rows), *job[1:], "--recipe", "bykh2012", "--out", out, *options)[0] == 0
        assert bool(test_ids & {row["id"] for row in read_csv(tmp_path / out / "splits.csv")}) == (out == "mixed")
