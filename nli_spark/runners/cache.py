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
from nli_spark.runners.local.parquet import is_part_file
from nli_spark.storage.locations import Location
from nli_spark.storage.names import age_in_days, timestamped_name

LAYOUT_VERSION = "v2"
# The file that lists a round's hashes. It is written last, and its leading underscore makes Spark skip it.
INDEX_FILE = "_index.gz"
_LENGTHS_SCHEMA = pa.schema([("hash", pa.string()), ("size", pa.int32())])
_ROUND_PATH = re.compile(rf"{LAYOUT_VERSION}/([\w.-]+)-[0-9a-f]{{16}}/(\d{{8}}-\d{{6}}-[0-9a-f]+)(?=/)")
UNFINISHED = "(unfinished or damaged)"
_MAX_UNFINISHED_DAYS = 1


def text_hash(text: str) -> str:
    return blake2b(text.encode(), digest_size=16).hexdigest()


def read_index(folder: Location) -> list[str] | None:
    """Return the text hashes that a round's index lists, or None if the index is missing, empty or damaged."""
    try:
        return gzip.decompress((folder / INDEX_FILE).read_bytes()).decode().split() or None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return None
    except OSError:
        if (folder / INDEX_FILE).exists():  # a store's passing failure is no reason to delete the round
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
    progress_label: str  # how progress messages describe the work

    @property
    def folder_name(self) -> str:
        prefix = re.sub(r"[^A-Za-z0-9._]+", "-", self.name).strip("-._")[:80]
        return f"{prefix}-{text_hash(json.dumps(self.key))[:16]}"

    @property
    def entry_schema(self) -> pa.Schema:
        return pa.schema([("hash", pa.string()), ("value", self.value_type), ("checksum", pa.int64())])


@dataclass(frozen=True)
class Cache:
    """Returns the saved results of per-text computations, and computes and saves those that are missing."""

    location: Location | None  # None unless the user chose a location
    runner: Runner
    journal: Journal

    def get_or_compute(self, computation: CachedComputation, texts: Rows) -> tuple[Rows, int]:
        """Return (hash, value) rows for the given (hash, text) rows, and how many results had to be computed."""
        work_folder = (self.location or self.runner.cache_folder()) / LAYOUT_VERSION / computation.folder_name
        lengths = (
            texts.map(_text_lengths, _LENGTHS_SCHEMA)
            .collect()
            .group_by(_LENGTHS_SCHEMA.names)
            .aggregate([])
            .sort_by("hash")
        )
        rounds = self._find_rounds(work_folder, set(lengths["hash"].to_pylist()))
        cached, valid_hashes = self._read(computation, rounds)
        for folder, hashes in rounds:
            if damaged := hashes - valid_hashes:
                self._warn_of_damage(folder, len(damaged))

        missing = lengths.filter(pc.invert(pc.is_in(lengths["hash"], pa.array(valid_hashes, pa.string()))))
        if not len(missing):
            return cached, 0
        computed, written_hashes = self._read(computation, self._compute(computation, texts, missing, work_folder))
        if n_lost := len(missing) - len(written_hashes):
            raise InputError(
                f"The results for {plural(n_lost, 'text')} were written to {work_folder}, and cannot be read back. "
                "Give --cache a place that every machine shares."
            )
        return cached.union(computed), len(missing)

    def _find_rounds(self, work_folder: Location, wanted_hashes: set[str]) -> list[tuple[Location, set[str]]]:
        """Return each round that lists any of the wanted hashes, together with those hashes.

        A round whose index is damaged is deleted.
        """
        rounds = []
        for folder in (
            work_folder / name.removesuffix(f"/{INDEX_FILE}")
            for name in work_folder.file_sizes()
            if name.endswith(INDEX_FILE)
        ):
            listed_hashes = read_index(folder)
            if listed_hashes is None:
                self.journal.warn(f"{folder / INDEX_FILE} is damaged, so that part of the cache was deleted.")
                folder.remove()
            elif hashes := wanted_hashes.intersection(listed_hashes):
                rounds.append((folder, hashes))
        return rounds

    def _read(self, computation: CachedComputation, rounds: list[tuple[Location, set[str]]]) -> tuple[Rows, set[str]]:
        """Return the entries whose checksums are valid, and the set of their hashes."""
        keys = pa.array({key for _, hashes in rounds for key in hashes}, pa.string())
        entries = self.runner.read_by_keys(
            [folder for folder, _ in rounds], computation.entry_schema, pa.table({"hash": keys})
        )
        valid_entries = entries.map(_drop_corrupt_entries, computation.entry_schema).select("hash", "value").persist()
        return valid_entries, set(valid_entries.select("hash").collect()["hash"].to_pylist())

    def _warn_of_damage(self, folder: Location, n_damaged: int) -> None:
        parts = list(filter(is_part_file, folder.file_sizes()))
        location = folder / parts[0] if len(parts) == 1 else folder
        self.journal.warn(
            f"The cache is damaged at {location}, so the results for {plural(n_damaged, 'text')} were computed again."
        )

    def _compute(
        self, computation: CachedComputation, texts: Rows, lengths: pa.Table, work_folder: Location
    ) -> list[tuple[Location, set[str]]]:
        runner, cores = self.runner, self.runner.cores
        try:
            work_folder.parent.make_private_folder()  # annotations contain the authors' words
            work_folder.make_folder()
        except OSError as error:
            raise InputError(
                f"Cannot write in {work_folder} ({error.strerror}). Name another place with --cache."
            ) from None
        ends = np.cumsum(lengths["size"].to_numpy() + 1)
        n_tasks = math.ceil(ends[-1] / computation.characters_per_task / cores) * cores
        # All tasks get about the same number of characters, so that no core waits at the end of a round.
        task_ids = (ends - 1) * n_tasks // ends[-1]
        assignments = runner.distribute(runner.from_arrow(pa.table({"hash": lengths["hash"], "task": task_ids})))
        assigned_texts = assignments.join(texts, "hash").persist()
        rounds = []
        first_tasks = np.unique(task_ids // cores * cores).tolist()
        start_time = monotonic()
        for n_done, first_task in enumerate(first_tasks):
            n_done = int((task_ids < first_task).sum())
            message = f"{computation.progress_label}: {n_done:,} of {plural(len(task_ids), 'text')}"
            # Rounds are equal in size, so the time of the first predicts that of the rest.
            minutes = round((monotonic() - start_time) / 60 * (len(first_tasks) - n_done) / n_done) if n_done else 0
            report = progress.announce if minutes and n_done == 1 else progress.stage
            report(f"{message}; about {_format_duration(minutes)} left" if minutes else message)
            round_texts = assigned_texts.join(
                pa.table({"task": first_task + np.arange(cores), "core": np.arange(cores)}), "task"
            )
            folder = work_folder / timestamped_name()
            runner.write_keyed_rows(
                computation.run(round_texts).map(
                    partial(_with_checksums, computation.entry_schema), computation.entry_schema
                ),
                folder,
            )
            hashes = lengths["hash"].filter(task_ids // cores * cores == first_task).to_pylist()
            (folder / "_draft").write_bytes(gzip.compress("\n".join(hashes).encode()))
            (folder / "_draft").move_to(folder / INDEX_FILE)
            rounds.append((folder, set(hashes)))
        return rounds


def _format_duration(minutes: int) -> str:
    return plural(minutes, "minute") if minutes < 120 else plural(round(minutes / 60), "hour")


def _text_lengths(texts: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch([texts["hash"], pc.utf8_length(texts["text"])], _LENGTHS_SCHEMA)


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
class CacheRound:
    """A summary of one saved batch of cache entries."""

    folder: Location
    computation: str  # the name of the computation, or UNFINISHED
    n_texts: int
    n_bytes: int  # in bytes
    age_days: float  # in days

    def is_expired(self, days: float) -> bool:
        return self.age_days >= (min(days, _MAX_UNFINISHED_DAYS) if self.computation == UNFINISHED else days)


def list_rounds(root: Location) -> list[CacheRound]:
    """Return a summary of every round in the cache at `root`."""
    sizes: Counter[tuple[str, str, str]] = Counter()
    for name, size in root.file_sizes().items():
        if match := _ROUND_PATH.match(name):
            sizes[match[0], match[1], match[2]] += size
    rounds = []
    for (name, computation_name, round_name), size in sizes.items():
        hashes = read_index(root / name) or []
        rounds.append(
            CacheRound(
                root / name, computation_name if hashes else UNFINISHED, len(hashes), size, age_in_days(round_name)
            )
        )
    return rounds


def prune(root: Location, days: float) -> list[CacheRound]:
    """Delete and return the rounds that are at least `days` old, and unfinished or damaged ones over a day old."""
    expired = [saved_round for saved_round in list_rounds(root) if saved_round.is_expired(days)]
    for saved_round in expired:
        saved_round.folder.remove()
        saved_round.folder.parent.remove_if_empty()
    return expired


def describe_cache_use(n_computed: int) -> str:
    """Return the end of a note that says how many texts had to be processed."""
    return ". Any other texts were already in the cache" if n_computed else ", because all were already in the cache"
