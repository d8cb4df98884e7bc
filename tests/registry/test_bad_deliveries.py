"""Synthetic deliveries that must not go live, and faults of the store that must not change which version serves."""

import errno
import json
import os
from pathlib import Path

import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from nli_spark.registry.state import RegistryState
from nli_spark.registry.store import Registry
from nli_spark.storage.locations import LocalLocation
from nli_spark.storage.names import timestamped_name
from tests.helpers import assert_refused
from tests.registry.deliveries import FIRST, LABELS, SECOND, answers, state


def without(key, essays, new_key=None):
    return [{new_key if name == key else name: one[name] for name in one if new_key or name != key} for one in essays]


def test_an_l1_that_has_lost_most_of_its_texts_is_rejected_and_the_summary_says_how_to_override(retrain, cli, jsonl):
    rows = FIRST[:8] + [essay for essay in FIRST + SECOND if essay["l1"] != LABELS[0]]
    status, shown, _ = cli("retrain", jsonl(rows), "--registry", "registry", "--margin", "0.9")
    shown = " ".join(shown.split())
    assert (status, f"texts of the L1 {LABELS[0]!r}, and the" in shown, "--force promotes it" in shown) == (
        3,
        True,
        True,
    )


def test_labels_that_have_changed_are_rejected(retrain):
    noisy = [one | {"l1": LABELS[number % 5]} if number % 7 == 0 else one for number, one in enumerate(FIRST)]
    status, record = retrain(noisy + SECOND)
    assert (status, "now have another L1" in record["reasons"][0]) == (3, True)


def test_the_training_texts_give_a_narrower_margin_than_the_few_that_are_held_out(cli, jsonl):
    noisy = [one | {"l1": LABELS[number % 5]} for number, one in enumerate(SECOND)]
    assert [cli("retrain", jsonl(rows), "--registry", "registry")[0] for rows in (FIRST, FIRST + noisy)] == [0, 3]
    by_texts = {one["texts"]: one for one in json.loads(Path("registry/log/00000002.json").read_bytes())["comparisons"]}
    found, frozen = by_texts["cross-validated"], by_texts["frozen"]
    assert found["documents"] + frozen["documents"] == len(FIRST)
    assert found["margin"] < min(frozen["margin"], found["macro_f1"] - found["candidate_macro_f1"])


@pytest.mark.parametrize(
    ("first", "second", "phrase"),
    [
        (FIRST, without("l1", SECOND, "mt_code"), "no column for the L1 in '2.jsonl'"),
        (FIRST, without("l1", SECOND[:1]), "no column for the L1 in '2.jsonl'"),
        (FIRST, without("author", SECOND), "serving version's 'author' in '2.jsonl'"),
        (without("author", FIRST, "code"), without("author", SECOND, "code"), "serving version's 'author'"),
        ([one | {"author": f"new {one['author']}"} for one in FIRST], SECOND, "The author column has changed"),
    ],
)
def test_a_delivery_whose_columns_have_changed_is_refused(retrain, cli, jsonl, first, second, phrase):
    jsonl(first, "days/1.jsonl")
    jsonl(second, "days/2.jsonl")
    assert_refused(cli("retrain", "days", "--registry", "registry"), phrase)


def test_a_class_too_small_to_learn_is_left_out_and_a_new_l1_is_announced(retrain, cli, jsonl):
    new = [one | {"l1": "synthetic-F", "text": one["text"].replace(". ", " indeed. ")} for one in SECOND[:30]]
    rows = [*FIRST, *SECOND[31:], SECOND[30] | {"l1": "TEST"}, *new]
    shown = " ".join(cli("retrain", jsonl(rows), "--registry", "registry")[1].split())
    assert nli_spark.load_model("registry").labels == [*LABELS, "synthetic-F"]
    assert ("'TEST' has under 5 texts" in shown, "now also answers 'synthetic-F'" in shown) == (True, True)


def test_a_version_may_lose_a_class_that_was_too_small(cli, jsonl):
    common = ["--registry", "registry", "--recipe", "bykh2012"]
    shown = cli("retrain", jsonl([*FIRST, SECOND[0] | {"l1": "TEST"}]), *common, "--set", "filter.min_per_l1=1")[1]
    assert ("so one was created" in " ".join(shown.split()), "TEST" in nli_spark.load_model("registry").labels) == (
        True,
        True,
    )
    status, shown, _ = cli("retrain", jsonl(FIRST + SECOND), *common)
    assert (status, "created" in shown) == (0, False)


def test_each_version_reads_the_held_out_texts_as_it_was_trained_to(cli, jsonl):
    """The words of these texts are Thai ones, which a run with word breaks divides and one without does not."""
    thai = ["โรงเรียน", "อาหาร", "ภาษา", "ประเทศ", "หนังสือ", "เพื่อน", "ทำงาน", "บ้าน", "น้ำ", "เวลา"]
    rows = []
    for number, essay in enumerate(synthetic_essays(30, 0)[:60]):
        pairs = [thai[place] + thai[(place + 1 + number // 30) % 10] for place in range(10)]
        rows.append(
            essay
            | {
                "author": essay["id"],
                "text": " ".join([*pairs[number % 10 :], *pairs[: number % 10]][:7]) + f" w{number}",
            }
        )
    common = ["--registry", "registry", "--recipe", "bykh2012", "--set", "allow=boilerplate"]
    assert cli("retrain", jsonl(rows), *common, "--set", "read.word_breaks=false")[0] == 0
    cli("retrain", jsonl(rows), *common)
    comparisons = json.loads(Path("registry/log/00000002.json").read_bytes())["comparisons"]
    assert {one["texts"]: one["macro_f1"] for one in comparisons} == {"today": 1, "frozen": 1}


@pytest.fixture
def two_versions(retrain):
    """Gives the first version's answers, while the second serves."""
    before = answers()
    assert retrain(FIRST + SECOND)[0] == 0
    return before


def test_prune_keeps_the_version_that_rollback_needs(two_versions, retrain, cli):
    assert retrain(FIRST[40:] + SECOND[30:])[0] == 3
    assert [cli(*command, "--registry", "registry")[0] for command in (["prune", "--keep", "1"], ["rollback"])] == [
        0,
        0,
    ]
    assert answers() == two_versions


def test_prune_makes_room_on_a_full_disk(retrain, cli, monkeypatch):
    assert retrain(FIRST[40:])[0] == 3
    write = LocalLocation.write_bytes

    def write_if_there_is_room(location, data):
        if len(list(Path("registry/versions").iterdir())) > 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(location, data)

    monkeypatch.setattr(LocalLocation, "write_bytes", write_if_there_is_room)
    assert (cli("prune", "--registry", "registry", "--keep", "0")[0], state().version_names) == (0, [state().serving])


@pytest.mark.parametrize("kept", [0, -20])
def test_a_damaged_last_entry_stops_everything_until_a_version_is_named(two_versions, cli, jsonl, kept):
    first, second = state().version_names
    assert cli("rollback", "--registry", "registry")[0] == 0
    for entry in ("00000002.json", "00000003.json"):
        Path("registry/log", entry).write_bytes(Path("registry/log", entry).read_bytes()[:kept])
    for job in (["predict", jsonl(FIRST), "--model"], ["retrain", jsonl(FIRST), "--registry"], ["prune", "--registry"]):
        assert_refused(cli(*job, "registry"), "00000003.json is empty or damaged", "rollback --to")
    assert (cli("rollback", "--registry", "registry", "--to", second)[0], state().serving) == (0, second)
    assert (cli("rollback", "--registry", "registry", "--to", first)[0], answers()) == (0, two_versions)


def test_an_entry_with_an_unknown_recipe_key_still_counts(two_versions, retrain, cli):
    assert cli("rollback", "--registry", "registry")[0] == 0
    entry = json.loads(Path("registry/log/00000003.json").read_bytes())
    entry["state"]["last"]["recipe"]["from_another_release"] = True
    Path("registry/log/00000003.json").write_text(json.dumps(entry))
    assert answers() == two_versions


@pytest.fixture
def empty(tmp_path):
    registry = Registry(LocalLocation(tmp_path))
    registry.create()
    return registry


def test_an_entry_that_a_dead_run_claimed_and_never_filled_is_passed_over(empty, tmp_path):
    assert empty.append(RegistryState(hold=True), {})
    for name in ("log/00000002.json", f"tmp/{timestamped_name()}.00000002.json"):
        (tmp_path / name).touch()
    assert empty.read_state() == RegistryState(number=2, hold=True)


@pytest.mark.parametrize("error", [FileExistsError(), OSError(errno.EIO, "The reply was lost")])
def test_a_link_that_is_made_and_reported_as_failed_changes_the_state_once(empty, monkeypatch, error):
    link = os.link

    def link_and_fail(source, target):
        link(source, target)
        raise error

    monkeypatch.setattr(os, "link", link_and_fail)
    empty.update(lambda state: state.replace(served=[*state.served, "version"]), {})
    assert empty.read_state() == RegistryState(number=1, served=["version"])


def test_without_atomic_creation_a_writer_gives_way_to_one_that_is_about_to_write(empty, monkeypatch):
    outcomes = []

    def move_after_a_rival(draft, target):
        is_absent = not target.exists()
        monkeypatch.setattr(LocalLocation, "move_if_absent", move)
        outcomes.append(empty.append(RegistryState(served=["second"]), {}))
        draft.move_to(target)
        return is_absent

    move = LocalLocation.move_if_absent
    monkeypatch.setattr(LocalLocation, "is_created_atomically", False)
    monkeypatch.setattr(LocalLocation, "move_if_absent", move_after_a_rival)
    monkeypatch.setattr("nli_spark.registry.store.sleep", lambda _: None)
    outcomes.append(empty.append(RegistryState(served=["first"]), {}))
    assert (outcomes, empty.read_state().serving) == ([False, True], "first")
