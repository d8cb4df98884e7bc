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

from nli_spark.errors import InputError, listing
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
    with _staging(target) as staging:
        draft = Draft(staging)
        yield draft
        _check_folder(target, overwrite)
        names = list(staging.files())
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

    def require_free() -> None:
        if target.exists() and not overwrite:
            raise InputError(f"{target} exists already. Choose another path, or pass --overwrite.")

    require_free()
    with _staging(target.parent) as staging:
        yield staging / "file"
        require_free()  # another run may have written it meanwhile
        (staging / "file").move_to(target)


def _check_folder(target: Location, overwrite: bool) -> None:
    if target.exists() and not target.is_dir():
        raise InputError(f"{target} is a file, and this output is a folder. Choose another path.")
    if not overwrite and any(not name.startswith(STAGING_PREFIX) for name in target.files()):
        raise InputError(f"{target} exists already. Choose another path, or pass --overwrite.")


def _check_inputs_are_not_overwritten(inputs: Sequence[Location], target: Location, marker: str) -> None:
    """Raise an InputError if overwriting the target would delete one of the job's inputs."""
    inside = [source for source in inputs if target.holds(source)]
    if inside:
        replaced = [target / name for name in _listed_in(target / marker, set(target.files()))]
        if lost := [source for source in inside if any(map(source.holds, replaced))]:
            raise InputError(f"--overwrite would delete {lost[0]}, which this job reads. Write somewhere else.")


@contextmanager
def _staging(target: Location) -> Iterator[Location]:
    """Yield a hidden staging folder on the target's file system. A failure leaves no new folder behind."""
    absent = list(takewhile(lambda folder: not folder.exists(), target.upwards()))
    # A local folder is moved by one rename. On an object store, the parent may be a bucket root that we may not use.
    home = absent[-1].parent if absent and target.is_local else target
    staging = home / f"{STAGING_PREFIX}{uuid4().hex}"
    try:
        staging.make_folder()
    except OSError as error:
        raise InputError(f"Cannot write in {home} ({error.strerror}). Choose another path.") from None
    try:
        yield staging
    finally:
        staging.remove()
        if not target.is_local:
            for folder in absent:
                folder.remove_if_empty()


def _move_files(draft: Draft, names: list[str], target: Location, marker: str) -> None:
    present = set(target.files())
    ours = _listed_in(target / marker, present)
    wanted = {marker, *names, *(folder for name in names for folder in _folders_above(name))}
    if foreign := sorted((present - ours) & wanted):
        raise InputError(
            f"{target} holds {listing(foreign)}, which nli-spark has no record of writing. "
            "Move that away, or choose another path."
        )
    if ours.intersection(names):
        # The old result is about to be partly overwritten: mark it incomplete, and list both sets of files as ours.
        draft.write("interim", json_bytes({"complete": False, "files": sorted(ours.union(names))}))
        (draft.folder / "interim").move_to(target / marker)
        # Other programs read every part of a Parquet folder that has `_SUCCESS`. They must not mix old and new parts.
        success_files = set(filter(_is_success_file, ours))
        _remove_files([*success_files, *(ours - wanted - success_files)], target)
        ours &= wanted
    for name in [*sorted(names, key=_is_success_file), marker]:
        (draft.folder / name).move_to(target / name)
    _remove_files(sorted(ours - wanted), target)


def _is_success_file(name: str) -> bool:
    return posixpath.basename(name) == "_SUCCESS"


def _remove_files(names: list[str], target: Location) -> None:
    for name in names:
        (target / name).remove()
        for folder in _folders_above(name):
            (target / folder).remove_if_empty()


def _listed_in(marker: Location, present: set[str]) -> set[str]:
    """Return the names of the marker and of the files that it lists.

    Only names in `present` count, so a path with `..` cannot reach outside the folder.
    """
    if marker.name not in present:
        return set()
    try:
        record = json.loads(marker.read_bytes())
        return {marker.name} | present.intersection(record["files"]) if "complete" in record else set()
    except (ValueError, KeyError, TypeError):
        return set()


def _folders_above(name: str) -> Iterator[str]:
    while name := posixpath.dirname(name):
        yield name
