import re
from pathlib import Path

import pytest

NOT_OURS = ["notes.txt", "v1/thesis.docx", "v2/corpus/essays.csv"]


@pytest.fixture
def filled(cli, jsonl, essays):
    assert cli("ngrams", jsonl(essays[:7]), "--stream", "pos", "--out", "out", "--cache", "cache")[0] == 0
    for name in NOT_OURS:
        Path("cache", name).parent.mkdir(parents=True, exist_ok=True)
        Path("cache", name).write_bytes(bytes(2**20))
    return next(Path("cache").rglob("_index.gz")).parent


def files():
    return sorted(path.relative_to("cache").as_posix() for path in Path("cache").rglob("*") if path.is_file())


def test_it_shows_what_is_kept_and_changes_nothing(cli, filled, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    before = files()
    status, shown, _ = cli("cache", "--cache", "cache")
    assert (status, files()) == (0, before)
    assert re.search(r"en_core_web_sm-\S+-tags +7 ", shown)


def test_pruning_deletes_what_is_old_or_of_no_use(cli, filled):
    assert (cli("cache", "--cache", "cache", "--prune")[0], filled.exists()) == (0, True)
    old = filled.rename(filled.with_name("20200101-000000-abcdef"))
    assert (cli("cache", "--cache", "cache", "--prune", "100000")[0], old.exists()) == (0, True)
    assert (cli("cache", "--prune", "--cache", "cache")[0], old.exists()) == (0, False)


def test_erasing_leaves_no_text_and_spares_the_users_own_files(cli, filled):
    assert "holds 0.0 MB" in cli("cache", "--cache", "cache", "--prune", "0")[1]
    assert files() == NOT_OURS
