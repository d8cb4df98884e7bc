"""A cache of slow per-text results, keyed by each text's hash. Missing and damaged results are computed again.

Results are computed and saved in rounds, one folder each, so an interrupted run can resume. A saved round is never
modified, so runs can share the cache.
"""

import gzip
import json
import math
import re
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from time import monotonic
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.errors import InputError, plural
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.runners.interface import Rows, Runner
from nli_spark.runners.local.parquet import is_part
from nli_spark.storage.locations import Location
from nli_spark.storage.names import age_in_days, new_name

LAYOUT = "v2"
# The file that lists a round's hashes. It is written last, and its leading underscore makes Spark skip it.
INDEX = "_index.gz"
_TEXT_LENGTHS = pa.schema([("hash", pa.string()), ("size", pa.int32())])
_ROUND = re.compile(rf"{LAYOUT}/([\w.-]+)-[0-9a-f]{{16}}/(\d{{8}}-\d{{6}}-[0-9a-f]+)(?=/)")
UNFINISHED = "(unfinished or damaged)"
_DAYS_TO_FINISH = 1


def text_hash(text: str) -> str:
    return blake2b(text.encode(), digest_size=16).hexdigest()


def hashes_in(folder: Location) -> list[str] | None:
    """Return the text hashes that a round's index lists, or None if the index is missing, empty or damaged."""
    try:
        return gzip.decompress((folder / INDEX).read_bytes()).decode().split() or None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return None
    except OSError:
        if (folder / INDEX).exists():  # a store's passing failure is no reason to delete the round
            raise
        return None


@dataclass(frozen=True)
class CachedComputation:
    """A slow per-text computation, such as annotation, whose results are cached."""

    name: str  # a readable prefix for the name of its cache folder
    key: Any  # everything besides the text that determines a result
    run: Callable[[Rows], Rows]  # maps rows of (hash, text, core) to rows of (hash, value)
    value_type: pa.DataType
    characters_per_task: int
    doing: str

    @property
    def folder_name(self) -> str:
        plain = re.sub(r"[^A-Za-z0-9._]+", "-", self.name).strip("-._")[:80]
        return f"{plain}-{text_hash(json.dumps(self.key))[:16]}"

    @property
    def stored(self) -> pa.Schema:
        return pa.schema([("hash", pa.string()), ("value", self.value_type), ("checksum", pa.int64())])


@dataclass(frozen=True)
class Cache:
    place: Location | None  # None unless the user chose a location
    runner: Runner
    journal: Journal

    def results(self, work: CachedComputation, texts: Rows) -> tuple[Rows, int]:
        """Return (hash, value) rows for the given (hash, text) rows, and how many results had to be computed."""
        work_folder = (self.place or self.runner.cache_folder()) / LAYOUT / work.folder_name
        sizes = (
            texts.map(_text_lengths, _TEXT_LENGTHS)
            .collect()
            .group_by(_TEXT_LENGTHS.names)
            .aggregate([])
            .sort_by("hash")
        )
        rounds = self._rounds_with(work_folder, set(sizes["hash"].to_pylist()))
        known, intact = self._read(work, rounds)
        for folder, hashes in rounds:
            if damaged := hashes - intact:
                self._warn_of_damage(folder, len(damaged))

        missing = sizes.filter(pc.invert(pc.is_in(sizes["hash"], pa.array(intact, pa.string()))))
        if not len(missing):
            return known, 0
        new, written = self._read(work, self._compute(work, texts, missing, work_folder))
        if lost := len(missing) - len(written):
            raise InputError(
                f"The work on {plural(lost, 'text')} was written to {work_folder}, and cannot be read back. "
                "Give --cache a place that every machine shares."
            )
        return known.union(new), len(missing)

    def _rounds_with(self, work_folder: Location, wanted: set[str]) -> list[tuple[Location, set[str]]]:
        """Return each round that lists any of the wanted hashes, together with those hashes.

        A round whose index is damaged is deleted.
        """
        rounds = []
        for folder in (
            work_folder / name.removesuffix(f"/{INDEX}") for name in work_folder.files() if name.endswith(INDEX)
        ):
            listed = hashes_in(folder)
            if listed is None:
                self.journal.warn(f"{folder / INDEX} is damaged, so that part of the cache was deleted.")
                folder.remove()
            elif hashes := wanted.intersection(listed):
                rounds.append((folder, hashes))
        return rounds

    def _read(self, work: CachedComputation, rounds: list[tuple[Location, set[str]]]) -> tuple[Rows, set[str]]:
        """Return the entries whose checksums are valid, and the set of their hashes."""
        keys = pa.array({key for _, hashes in rounds for key in hashes}, pa.string())
        found = self.runner.read_entries([folder for folder, _ in rounds], work.stored, pa.table({"hash": keys}))
        intact = found.map(_drop_corrupt_entries, work.stored).select("hash", "value").keep()
        return intact, set(intact.select("hash").collect()["hash"].to_pylist())

    def _warn_of_damage(self, folder: Location, damaged: int) -> None:
        parts = list(filter(is_part, folder.files()))
        place = folder / parts[0] if len(parts) == 1 else folder
        self.journal.warn(f"The cache is damaged at {place}, so the work on {plural(damaged, 'text')} was done again.")

    def _compute(
        self, work: CachedComputation, texts: Rows, sizes: pa.Table, work_folder: Location
    ) -> list[tuple[Location, set[str]]]:
        runner, cores = self.runner, self.runner.cores
        try:
            work_folder.parent.make_private_folder()  # annotations contain the authors' words
            work_folder.make_folder()
        except OSError as error:
            raise InputError(
                f"Cannot write in {work_folder} ({error.strerror}). Name another place with --cache."
            ) from None
        ends = np.cumsum(sizes["size"].to_numpy() + 1)
        tasks = math.ceil(ends[-1] / work.characters_per_task / cores) * cores
        # All tasks get about the same number of characters, so that no core waits at the end of a round.
        task = (ends - 1) * tasks // ends[-1]
        plan = runner.spread(runner.rows(pa.table({"hash": sizes["hash"], "task": task})))
        planned = plan.lookup(texts, "hash").keep()
        rounds = []
        first_tasks = np.unique(task // cores * cores).tolist()
        began = monotonic()
        for done, first in enumerate(first_tasks):
            message = f"{work.doing}: {int((task < first).sum()):,} of {plural(len(task), 'text')}"
            # Rounds are equal in size, so the time of the first predicts that of the rest.
            minutes = round((monotonic() - began) / 60 * (len(first_tasks) - done) / done) if done else 0
            report = progress.announce if minutes and done == 1 else progress.stage
            report(f"{message}; about {_duration(minutes)} left" if minutes else message)
            round_texts = planned.lookup(pa.table({"task": first + np.arange(cores), "core": np.arange(cores)}), "task")
            folder = work_folder / new_name()
            runner.write_entries(work.run(round_texts).map(partial(_with_checksums, work.stored), work.stored), folder)
            hashes = sizes["hash"].filter(task // cores * cores == first).to_pylist()
            (folder / "_draft").write_bytes(gzip.compress("\n".join(hashes).encode()))
            (folder / "_draft").move_to(folder / INDEX)
            rounds.append((folder, set(hashes)))
        return rounds


def _duration(minutes: int) -> str:
    return plural(minutes, "minute") if minutes < 120 else plural(round(minutes / 60), "hour")


def _text_lengths(texts: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch([texts["hash"], pc.utf8_length(texts["text"])], _TEXT_LENGTHS)


def _checksums(entries: pa.RecordBatch) -> pa.Array:
    """Return a CRC-32 of each entry. It covers the hash too, so a value cannot be mistaken for another text's."""
    keys, values = (entries[name].cast(pa.binary()).fill_null(b"") for name in ("hash", "value"))
    sums = [zlib.crc32(value.as_buffer(), zlib.crc32(key.as_buffer())) for key, value in zip(keys, values, strict=True)]
    return pa.array(sums, pa.int64())


def _with_checksums(schema: pa.Schema, entries: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch([entries["hash"], entries["value"], _checksums(entries)], schema)


def _drop_corrupt_entries(entries: pa.RecordBatch) -> pa.RecordBatch:
    return entries.filter(pc.equal(entries["checksum"], _checksums(entries)))


@dataclass(frozen=True)
class Round:
    """A summary of one saved batch of cache entries."""

    folder: Location
    work: str
    texts: int
    size: int
    age: float  # in days

    def is_due(self, days: float) -> bool:
        return self.age >= (min(days, _DAYS_TO_FINISH) if self.work == UNFINISHED else days)


def rounds_in(root: Location) -> list[Round]:
    """Return a summary of every round in the cache at `root`."""
    sizes: Counter[tuple[str, str, str]] = Counter()
    for name, size in root.files().items():
        if found := _ROUND.match(name):
            sizes[found[0], found[1], found[2]] += size
    rounds = []
    for (name, work, started), size in sizes.items():
        hashes = hashes_in(root / name) or []
        rounds.append(Round(root / name, work if hashes else UNFINISHED, len(hashes), size, age_in_days(started)))
    return rounds


def prune(root: Location, days: float) -> list[Round]:
    """Delete and return the rounds that are at least `days` old, and unfinished or damaged ones over a day old."""
    due = [found for found in rounds_in(root) if found.is_due(days)]
    for found in due:
        found.folder.remove()
        found.folder.parent.remove_if_empty()
    return due
