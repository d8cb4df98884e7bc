"""Tests of the `cache` command, which lists and prunes the annotation cache."""

import re
from pathlib import Path

import pytest

USER_FILES = ["notes.txt", "v1/thesis.docx", "v2/corpus/essays.csv"]


@pytest.fixture
def cache_entry(cli, jsonl, essays):
    """Fill a cache with one entry and some of the user's own files, and return the entry's folder."""
    assert cli("ngrams", jsonl(essays[:7]), "--stream", "pos", "--out", "out", "--cache", "cache")[0] == 0
    for name in USER_FILES:
        Path("cache", name).parent.mkdir(parents=True, exist_ok=True)
        Path("cache", name).write_bytes(bytes(2**20))
    return next(Path("cache").rglob("_index.gz")).parent


def cached_files():
    return sorted(path.relative_to("cache").as_posix() for path in Path("cache").rglob("*") if path.is_file())


def test_cache_lists_its_contents_and_changes_nothing(cli, cache_entry, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    before = cached_files()
    status, output, _ = cli("cache", "--cache", "cache")
    assert status == 0
    assert cached_files() == before
    assert re.search(r"en_core_web_sm-\S+-tags +7 ", output)


def test_pruning_deletes_only_entries_older_than_the_limit(cli, cache_entry):
    assert cli("cache", "--cache", "cache", "--prune")[0] == 0
    assert cache_entry.exists()
    old_entry = cache_entry.rename(cache_entry.with_name("20200101-000000-abcdef"))
    assert cli("cache", "--cache", "cache", "--prune", "100000")[0] == 0
    assert old_entry.exists()
    assert cli("cache", "--prune", "--cache", "cache")[0] == 0
    assert not old_entry.exists()


def test_pruning_everything_leaves_no_text_but_keeps_the_users_own_files(cli, cache_entry):
    assert "holds 0.0 MB" in cli("cache", "--cache", "cache", "--prune", "0")[1]
    assert cached_files() == USER_FILES
