"""Reads and writes a registry's files.

No file is ever rewritten. Each change is appended as the next numbered log file, which holds the whole new state and is
created only if it does not exist yet. There is therefore no lock for a crashed run to leave behind, and when two
writers race, one of them has to read the state again and retry.
"""

import json
import random
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from hashlib import sha256
from time import sleep
from typing import Any

from nli_spark.errors import InputError
from nli_spark.feedback.journal import Journal
from nli_spark.models.model import Model
from nli_spark.models.model_files import FeatureFunctions, read_model, warn_if_name_list_differs, with_functions
from nli_spark.registry.held_out import check_held_out_files
from nli_spark.registry.state import RegistryState
from nli_spark.registry.training_sample import TrainingSample
from nli_spark.storage.locations import Location
from nli_spark.storage.names import age_in_days, timestamped_name
from nli_spark.storage.publish import json_bytes
from nli_spark.version import __version__

MARKER = "registry.json"
FORMAT = "nli-spark-registry"
FORMAT_VERSION = 1
_HEADER = {"format": FORMAT, "format_version": FORMAT_VERSION}
_EMPTY_ENTRY_WAIT_SECONDS = 1  # without hard links, a new entry is empty for a moment
_MAX_DRAFT_AGE_DAYS = 5 / (24 * 60)  # an older draft was left by a run that crashed
LOG_FOLDER, VERSIONS_FOLDER, DRAFTS_FOLDER = "log", "versions", "tmp"
_ENTRY_NAME_PATTERN = re.compile(r"\d{8}\.json")


def utc_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Registry:
    """A folder of model versions, with an append-only log of which one is serving."""

    root: Location
    journal: Journal = field(default_factory=Journal)

    def exists(self) -> bool:
        return self.root.is_dir() and (self.root / MARKER).exists()

    def require(self) -> None:
        if not self.exists():
            raise InputError(f"There is no registry at {self.root}. Give a folder that `retrain` wrote.")

    def check_root(self) -> None:
        """Raise an InputError unless the root is a registry, an empty folder or a new path.

        The folder is listed before the marker is checked, because another run may be creating the registry.
        """
        is_taken = set(self.root.listdir()) - {DRAFTS_FOLDER, "lost+found"} or (
            self.root.exists() and not self.root.is_dir()
        )
        if is_taken and not self.exists():
            raise InputError(
                f"{self.root} already holds something else, and is not a registry. Give a new or empty folder."
            )

    def create(self) -> None:
        while not self.exists():
            self._write_if_absent(self.root / MARKER, _HEADER)

    def version_folder(self, name: str) -> Location:
        return self.root / VERSIONS_FOLDER / name

    def model_folder(self, name: str) -> Location:
        return self.version_folder(name) / "model"

    def log_entry_file(self, number: int) -> Location:
        return self.root / LOG_FOLDER / f"{number:08}.json"

    def read_state(self, *, skip_damaged: bool = False) -> RegistryState:
        """Return the state in the last log entry.

        If that entry is damaged, raise an InputError, or with `skip_damaged` fall back to an earlier entry.
        """
        if not self.exists():
            return RegistryState()
        self._check_format()
        entries = list(filter(_ENTRY_NAME_PATTERN.fullmatch, (self.root / LOG_FOLDER).listdir()))
        number = int(entries[-1].removesuffix(".json")) if entries else 0
        for name in reversed(entries):
            if state := self._read_state(self.root / LOG_FOLDER / name):
                return state.replace(number=number)
            if not (skip_damaged or self._is_abandoned_entry(name)):
                raise InputError(
                    f"{self.root / LOG_FOLDER / name} is empty or damaged, so it is not known which version should be "
                    "served. Restore it, or name the version with `rollback --to VERSION`. The registry's folder "
                    "`versions` lists the versions."
                )
        return RegistryState(number=number)

    def identity(self) -> str:
        """Return a hash that distinguishes this registry from any other that is created at the same path."""
        self.require()
        return sha256(self.log_entry_file(1).read_bytes()).hexdigest()

    def _is_abandoned_entry(self, entry: str) -> bool:
        """Return whether a log entry is empty because its writer crashed, and not because it was damaged later.

        Without hard links, a run can crash between claiming its entry and writing it, which leaves its draft behind.
        """
        is_first = entry == self.log_entry_file(1).name  # skipping it cannot bring back an outdated state
        return not (self.root / LOG_FOLDER / entry).size() and (is_first or bool(self._list_drafts(entry)))

    def _list_drafts(self, entry: str) -> list[str]:
        return [name for name in (self.root / DRAFTS_FOLDER).listdir() if name.endswith(f".{entry}")]

    def _check_format(self) -> None:
        file = self.root / MARKER
        try:
            version = json.loads(file.read_bytes())["format_version"]
            is_newer = version > FORMAT_VERSION
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{file} is damaged. Restore it. It should contain {json.dumps(_HEADER)}.") from None
        if is_newer:
            raise InputError(
                f"The registry at {self.root} has format version {version}, and nli-spark {__version__} reads up to "
                f"{FORMAT_VERSION}. Upgrade nli-spark."
            )

    def _read_state(self, entry: Location) -> RegistryState | None:
        if not entry.size():
            sleep(_EMPTY_ENTRY_WAIT_SECONDS)
        try:
            return RegistryState.model_validate(json.loads(entry.read_bytes())["state"])
        except (ValueError, KeyError, TypeError):
            return None

    def check_version(self, name: str) -> None:
        """Raise an InputError that names the file if any of the version's files is missing or damaged."""
        read_model(self.model_folder(name))
        check_held_out_files(self.version_folder(name))
        TrainingSample.read(self.version_folder(name))

    def append(self, state: RegistryState, record: dict[str, Any]) -> bool:
        """Write `state` as the next log entry, and return whether that succeeded.

        It fails if the registry has changed since this state, or the one that it was derived from, was read.
        """
        entry = record | {"recorded": utc_timestamp(), "state": state.model_dump(mode="json", exclude={"number"})}
        return self._write_if_absent(self.log_entry_file(state.number + 1), entry)

    def update(
        self, change: Callable[[RegistryState], RegistryState], record: dict[str, Any], *, skip_damaged: bool = False
    ) -> tuple[RegistryState, RegistryState]:
        """Apply `change` to the current state, retrying on conflict, and return the states before and after."""
        while True:
            before = self.read_state(skip_damaged=skip_damaged)
            after = change(before)
            if self.append(after, record):
                return before, after

    def _write_if_absent(self, target: Location, content: dict[str, Any]) -> bool:
        draft = self.root / DRAFTS_FOLDER / f"{timestamped_name()}.{target.name}"
        try:
            draft.write_bytes(json_bytes(content))
            if not target.is_created_atomically and self._has_competing_writer(draft.name, target.name):
                return False
            return draft.move_if_absent(target)
        finally:
            draft.remove()

    def _has_competing_writer(self, draft: str, entry: str) -> bool:
        """Return whether another writer is drafting the same entry. If so, remove our draft and wait a random time.

        Each writer lists the drafts after writing its own, so at least one of two concurrent writers sees the other.
        """
        competing = [
            name for name in self._list_drafts(entry) if name != draft and age_in_days(name) < _MAX_DRAFT_AGE_DAYS
        ]
        if competing:
            (self.root / DRAFTS_FOLDER / draft).remove()
            sleep(random.uniform(0, 2 * _EMPTY_ENTRY_WAIT_SECONDS))
        return bool(competing)


def model_folder(location: Location, journal: Journal) -> Location:
    """Return the serving model's folder if the location is a registry, and otherwise the location itself."""
    registry = Registry(location, journal)
    if not registry.exists():
        return location
    if not (serving := registry.read_state().serving):
        raise InputError(f"The registry at {location} has no model yet. Run `retrain`.")
    return registry.model_folder(serving)


def open_model(location: Location, journal: Journal, functions: FeatureFunctions | None = None) -> Model:
    """Load the model in a folder, or the serving model of a registry."""
    while True:
        folder = model_folder(location, journal)
        try:
            model = read_model(folder)
        except Exception:
            # It may have been replaced, and then pruned, while it was being read.
            if model_folder(location, journal).uri == folder.uri:
                raise
        else:
            warn_if_name_list_differs(model.record, journal)
            model = model if folder is location else replace(model, registered_as=folder.parent.name)
            return with_functions(model, functions or {})


def enclosing_registry(location: Location) -> Location | None:
    """Return the root of the registry that contains this location, or None if there is none."""
    with suppress(OSError):  # an object store may deny access above our own prefix
        return next((folder for folder in location.resolved().self_and_parents() if Registry(folder).exists()), None)
    return None
