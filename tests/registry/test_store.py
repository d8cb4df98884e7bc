"""Tests of the registry's log, and of rollback, release and prune. No model is trained."""

import errno
import json
import os
from types import SimpleNamespace

import pytest

from nli_spark.errors import InputError
from nli_spark.registry.state import LastRun, RegistryState, Version
from nli_spark.registry.store import Registry, model_folder
from nli_spark.registry.upkeep import prune, release_hold, roll_back
from nli_spark.storage.locations import LocalLocation
from nli_spark.storage.names import timestamped_name

CREATED = "2020-01-01T00:00:00+00:00"


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """Return an empty registry that never sleeps, and in which `roll_back` reads a stub instead of a model."""
    model = SimpleNamespace(record={"created": CREATED, "recipe": {"name": "bykh2012"}, "data": {"documents": 200}})
    monkeypatch.setattr("nli_spark.registry.upkeep.read_model", lambda _: model)
    monkeypatch.setattr("nli_spark.registry.store.sleep", lambda _: None)
    registry = Registry(LocalLocation(tmp_path))
    registry.create()
    return registry


def add_version(registry, name, decision="promoted"):
    """Create an empty version folder, and log the decision as `retrain` would."""
    registry.version_folder(name).make_folder()
    version = Version(name=name, created=CREATED, recipe="bykh2012", documents=200, macro_f1=0.9, decision=decision)
    last_run = LastRun(key=name, version=name, decision=decision, reasons=[], recipe={}, held_out=0.15)
    state = registry.read_state()
    state = state.replace(versions=[*state.versions, version], last=last_run)
    if last_run.is_promoted:
        state = state.replace(served=[*state.served, name], benchmark=name)
    assert registry.append(state, {})


def version_folders(registry):
    return sorted((registry.root / "versions").listdir())


def test_rollback_serves_the_previous_version_and_holds_it_until_release(registry):
    add_version(registry, "first")
    add_version(registry, "second")
    roll_back(registry, None)
    assert registry.read_state().serving == "first"
    assert registry.read_state().hold

    assert release_hold(registry)
    assert registry.read_state().serving == "first"
    assert not registry.read_state().hold


def test_rollback_is_refused_without_an_earlier_version_or_to_a_pruned_one(registry):
    add_version(registry, "first")
    add_version(registry, "second", "rejected")
    prune(registry, keep=0)
    with pytest.raises(InputError, match="no previously served version"):
        roll_back(registry, None)
    with pytest.raises(InputError, match="There is no version"):
        roll_back(registry, "second")


def test_prune_keeps_the_version_that_rollback_needs(registry):
    add_version(registry, "first")
    add_version(registry, "second")
    add_version(registry, "third", "rejected")
    prune(registry, keep=1)
    assert "first" in version_folders(registry)
    assert roll_back(registry, None).serving == "first"


def test_prune_deletes_an_unlisted_folder_only_if_it_is_old(registry):
    add_version(registry, "first")
    add_version(registry, "second", "rejected")
    crashed_run, running_run = "20200101-000000-dead00", "29990101-000000-going0"
    for name in (crashed_run, running_run):
        registry.version_folder(name).make_folder()
    assert prune(registry, keep=0) == ["second"]
    assert version_folders(registry) == [running_run, "first"]


def test_prune_makes_room_on_a_full_disk(registry, monkeypatch):
    add_version(registry, "first")
    add_version(registry, "second", "rejected")
    write = LocalLocation.write_bytes

    def write_if_there_is_room(location, data):
        if len(version_folders(registry)) > 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(location, data)

    monkeypatch.setattr(LocalLocation, "write_bytes", write_if_there_is_room)
    prune(registry, keep=0)
    assert registry.read_state().version_names == ["first"]
    assert registry.read_state().serving == "first"


@pytest.mark.parametrize("end", [0, -20], ids=["empty", "truncated"])
def test_a_damaged_last_entry_is_refused_until_rollback_names_a_version(registry, end):
    add_version(registry, "first")
    add_version(registry, "second")
    roll_back(registry, None)
    for entry in (registry.log_entry_file(2), registry.log_entry_file(3)):
        entry.write_bytes(entry.read_bytes()[:end])

    message = r"00000003\.json is empty or damaged.*rollback --to"
    with pytest.raises(InputError, match=message):
        registry.read_state()
    with pytest.raises(InputError, match=message):
        model_folder(registry.root, registry.journal)
    with pytest.raises(InputError, match=message):
        prune(registry, keep=1)

    # Only the damaged entries listed the second version, so it has to be found by its folder.
    for name in ("second", "first"):
        roll_back(registry, name)
        assert registry.read_state().serving == name


def test_an_entry_with_an_unknown_recipe_key_is_still_read(registry):
    add_version(registry, "first")
    add_version(registry, "second")
    roll_back(registry, None)
    entry = json.loads(registry.log_entry_file(3).read_bytes())
    entry["state"]["last"]["recipe"]["from_another_release"] = True
    registry.log_entry_file(3).write_bytes(json.dumps(entry).encode())
    assert registry.read_state().serving == "first"


def test_an_empty_entry_that_a_crashed_run_claimed_is_skipped(registry, tmp_path):
    assert registry.append(RegistryState(hold=True), {})
    for name in ("log/00000002.json", f"tmp/{timestamped_name()}.00000002.json"):
        (tmp_path / name).touch()
    assert registry.read_state() == RegistryState(number=2, hold=True)


def test_only_one_of_two_competing_writers_appends_the_next_entry(registry):
    add_version(registry, "first")
    state = registry.read_state()
    assert registry.append(state.replace(hold=True), {})
    assert not registry.append(state.replace(hold=False), {})
    assert registry.read_state().hold


@pytest.mark.parametrize("error", [FileExistsError(), OSError(errno.EIO, "The reply was lost")])
def test_a_link_that_succeeds_but_reports_failure_changes_the_state_once(registry, monkeypatch, error):
    link = os.link

    def link_and_fail(source, target):
        link(source, target)
        raise error

    monkeypatch.setattr(os, "link", link_and_fail)
    registry.update(lambda state: state.replace(served=[*state.served, "version"]), {})
    assert registry.read_state() == RegistryState(number=1, served=["version"])


def test_without_atomic_creation_a_writer_yields_to_one_that_is_about_to_write(registry, monkeypatch):
    competitor_outcomes = []

    def move_after_a_competitor_tries(draft, target):
        is_absent = not target.exists()
        monkeypatch.setattr(LocalLocation, "move_if_absent", move)
        competitor_outcomes.append(registry.append(RegistryState(served=["second"]), {}))
        draft.move_to(target)
        return is_absent

    move = LocalLocation.move_if_absent
    monkeypatch.setattr(LocalLocation, "is_created_atomically", False)
    monkeypatch.setattr(LocalLocation, "move_if_absent", move_after_a_competitor_tries)
    assert registry.append(RegistryState(served=["first"]), {})
    assert competitor_outcomes == [False]
    assert registry.read_state().serving == "first"
