import json
from collections import defaultdict

import pytest

from tests.helpers import read_csv


@pytest.fixture
def terms(essays, jsonl):
    """Each author has one essay in each file."""
    return [jsonl(essays[::2], "autumn.jsonl"), jsonl(essays[1::2], "spring.jsonl")]


def folds_by_author(essays, predictions):
    author_of, folds = {essay["id"]: essay["author"] for essay in essays}, defaultdict(set)
    for row in read_csv(predictions):
        folds[author_of[row["id"].rpartition("/")[2]]].add(row["fold"])
    return {len(own) for own in folds.values()}


def test_an_author_in_two_files_stays_on_one_side_unless_they_are_unrelated(cli, essays, terms, tmp_path):
    assert cli("annotate", *terms, "--out", "stored", "--set", "annotate.layers=tags")[0] == 0
    runs = {"one": terms, "stored-out": ["stored"], "two": [*terms, "--set", "read.unrelated_sources=true"]}
    for out, corpus in runs.items():
        assert cli("evaluate", *corpus, "--recipe", "bykh2012", "--out", out)[0] == 0
    assert [folds_by_author(essays, tmp_path / out / "predictions.csv") for out in runs] == [{1}, {1}, {1, 2}]


def test_corpora_that_each_number_their_authors_share_only_those_of_one_l1(cli, jsonl):
    corpora = [
        jsonl(
            [{"text": f"{name} {n}", "author": str(n), "l1": l1 if n else "Czech"} for n in range(9)], f"{name}.jsonl"
        )
        for name, l1 in (("a", "Dutch"), ("b", "Greek"))
    ]
    audit = json.loads(cli("inspect", *corpora, "--json")[1])["audit"]
    assert (audit["authors_with_several_texts"], "authors_with_several_labels" in audit) == (1, False)


@pytest.mark.parametrize("job", [["sweep", "--stream", "word", "--max-n", "1"], ["evaluate", "--protocol", "kfold"]])
def test_no_job_trains_on_a_test_row_unless_asked(cli, essays, jsonl, tmp_path, job):
    rows = [essay | {"split": "test" if place % 10 < 2 else "train"} for place, essay in enumerate(essays)]
    tests = {row["id"] for row in rows if row["split"] == "test"}
    for out, options in {"kept-out": [], "mixed": ["--set", "train.include_test=true"]}.items():
        assert cli(job[0], jsonl(rows), *job[1:], "--recipe", "bykh2012", "--out", out, *options)[0] == 0
        assert bool(tests & {row["id"] for row in read_csv(tmp_path / out / "splits.csv")}) == (out == "mixed")
