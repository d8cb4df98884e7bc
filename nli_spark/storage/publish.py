"""Makes outputs appear whole or not at all, and replaces only files that we wrote.

A folder is built under a hidden name and then moved into place. Its marker, a JSON file that lists
every other file, comes last: that is what makes it a result on a store without an atomic rename.
"""

import json
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any
from uuid import uuid4

from nli_spark.errors import InputError, quote_list
from nli_spark.storage.locations import Contents, Location

STAGING_PREFIX = ".nli-spark-partial-"


def json_bytes(value: Any) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()


@dataclass
class Draft:
    """An output folder that is being written, and the record that will be saved in its marker file."""

    folder: Location
    record: dict[str, Any] = field(default_factory=dict)

    def write(self, name: str, data: Contents) -> None:
        (self.folder / name).write_bytes(data)


@contextmanager
def publish_folder(
    target: Location, marker: str, *, overwrite: bool, inputs: Sequence[Location] = ()
) -> Iterator[Draft]:
    """Yield a draft folder to write in, and move it to the target if the block succeeds.

    A target that may not be overwritten is refused before the block runs.
    """
    _check_folder(target, overwrite)
    _check_inputs_are_not_overwritten(inputs, target, marker)
    with _staging_folder(target) as staging:
        draft = Draft(staging)
        yield draft
        _check_folder(target, overwrite)
        names = list(staging.file_sizes())
        draft.write(marker, json_bytes(draft.record | {"complete": True, "files": names}))
        if target.is_local and not target.exists():
            staging.move_to(target)
        else:
            _move_files(draft, names, target, marker)


@contextmanager
def publish_file(target: Location, *, overwrite: bool) -> Iterator[Location]:
    """Yield a temporary location to write a file to, and move that file to the target if the block succeeds."""
    if target.is_dir():
        raise InputError(f"{target} is a folder, and this output is one file. Give a file name.")

    def require_may_write() -> None:
        if target.exists() and not overwrite:
            raise InputError(f"{target} exists already. Choose another path, or pass --overwrite.")

    require_may_write()
    with _staging_folder(target.parent) as staging:
        yield staging / "file"
        require_may_write()  # another run may have written it meanwhile
        (staging / "file").move_to(target)


def _check_folder(target: Location, overwrite: bool) -> None:
    if target.exists() and not target.is_dir():
        raise InputError(f"{target} is a file, and this output is a folder. Choose another path.")
    if not overwrite and any(not name.startswith(STAGING_PREFIX) for name in target.file_sizes()):
        raise InputError(f"{target} exists already. Choose another path, or pass --overwrite.")


def _check_inputs_are_not_overwritten(inputs: Sequence[Location], target: Location, marker: str) -> None:
    """Raise an InputError if overwriting the target would delete one of the job's inputs."""
    inputs_in_target = [source for source in inputs if target.contains(source)]
    if inputs_in_target:
        replaced = [target / name for name in _files_in_marker(target / marker, set(target.file_sizes()))]
        if lost := [source for source in inputs_in_target if any(map(source.contains, replaced))]:
            raise InputError(f"--overwrite would delete {lost[0]}, which this job reads. Write somewhere else.")


@contextmanager
def _staging_folder(target: Location) -> Iterator[Location]:
    """Yield a hidden staging folder on the target's file system. A failure leaves no new folder behind."""
    missing_folders = list(takewhile(lambda folder: not folder.exists(), target.self_and_parents()))
    # A local folder is moved by one rename. On an object store, the parent may be a bucket root that we may not use.
    parent = missing_folders[-1].parent if missing_folders and target.is_local else target
    staging = parent / f"{STAGING_PREFIX}{uuid4().hex}"
    try:
        staging.make_folder()
    except OSError as error:
        raise InputError(f"Cannot write in {parent} ({error.strerror}). Choose another path.") from None
    try:
        yield staging
    finally:
        staging.remove()
        if not target.is_local:
            for folder in missing_folders:
                folder.remove_if_empty()


def _move_files(draft: Draft, names: list[str], target: Location, marker: str) -> None:
    existing = set(target.file_sizes())
    old_files = _files_in_marker(target / marker, existing)
    new_paths = {marker, *names, *(folder for name in names for folder in _parent_folders(name))}
    if foreign := sorted((existing - old_files) & new_paths):
        raise InputError(
            f"{target} holds {quote_list(foreign)}, which nli-spark has no record of writing. Move what is listed "
            "somewhere else, or choose another path."
        )
    if old_files.intersection(names):
        # The old result is about to be partly overwritten: mark it incomplete, and list both sets of files as ours.
        draft.write("interim", json_bytes({"complete": False, "files": sorted(old_files.union(names))}))
        (draft.folder / "interim").move_to(target / marker)
        # Other programs read every part of a Parquet folder that has `_SUCCESS`. They must not mix old and new parts.
        success_files = set(filter(_is_success_file, old_files))
        _remove_files([*success_files, *(old_files - new_paths - success_files)], target)
        old_files &= new_paths
    for name in [*sorted(names, key=_is_success_file), marker]:
        (draft.folder / name).move_to(target / name)
    _remove_files(sorted(old_files - new_paths), target)


def _is_success_file(name: str) -> bool:
    return posixpath.basename(name) == "_SUCCESS"


def _remove_files(names: list[str], target: Location) -> None:
    for name in names:
        (target / name).remove()
        for folder in _parent_folders(name):
            (target / folder).remove_if_empty()


def _files_in_marker(marker: Location, existing: set[str]) -> set[str]:
    """Return the names of the marker and of the files that it lists.

    Only names in `existing` count, so a path with `..` cannot reach outside the folder.
    """
    if marker.name not in existing:
        return set()
    try:
        record = json.loads(marker.read_bytes())
        return {marker.name} | existing.intersection(record["files"]) if "complete" in record else set()
    except (ValueError, KeyError, TypeError):
        return set()


def _parent_folders(name: str) -> Iterator[str]:
    while name := posixpath.dirname(name):
        yield name
