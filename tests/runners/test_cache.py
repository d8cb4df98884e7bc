"""Tests the cache of per-text results: lookups, recovery from damage and progress messages."""

import random
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nli_spark import InputError
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.runners.cache import INDEX_FILE, Cache, CachedComputation, read_index, text_hash
from nli_spark.runners.local.runner import LocalRunner
from nli_spark.runners.local.workers import Workers
from nli_spark.runners.spark.session import LazySession
from nli_spark.settings.study import Fitting, Mining
from nli_spark.storage.locations import LocalLocation

TEXTS = [f"text {number}" for number in range(200)]
RESULT_SCHEMA = pa.schema([("hash", pa.string()), ("value", pa.binary())])


def fake_result(text, size):
    return random.Random(text).randbytes(size)


@pytest.fixture(params=["local", pytest.param("spark", marks=pytest.mark.spark)])
def any_runner(request, tmp_path):
    if request.param == "local":
        yield LocalRunner(Workers())
        return
    from nli_spark.runners.spark.runner import SparkRunner

    with ExitStack() as cleanup:
        session = LazySession(cleanup, {}, request.getfixturevalue("spark"))
        yield SparkRunner(session, str(tmp_path / "scratch"), 0, Mining(), Fitting(), Journal())


def look_up(runner, folder, texts, size=100):
    """Look up the texts, check their results, and return the number newly computed and the warnings."""

    result_by_text = {text: fake_result(text, size) for text in texts}  # executors cannot import this module
    schema = RESULT_SCHEMA

    def compute(batch):
        return pa.record_batch([batch["hash"], [result_by_text[text] for text in batch["text"].to_pylist()]], schema)

    computation = CachedComputation(
        "made up", 1, lambda rows: rows.map(compute, RESULT_SCHEMA), pa.binary(), 10**6, "Making"
    )
    cache = Cache(LocalLocation(folder), runner, Journal())
    rows = runner.distribute(runner.from_arrow(pa.table({"hash": list(map(text_hash, texts)), "text": texts})))
    results, n_computed = cache.get_or_compute(computation, rows)
    columns = results.collect().to_pydict()
    assert set(zip(columns["hash"], columns["value"], strict=True)) == {
        (text_hash(text), fake_result(text, size)) for text in texts
    }
    return n_computed, cache.journal.warnings


def flip_bit(file, offset):
    data = bytearray(file.read_bytes())
    data[offset] ^= 4
    file.write_bytes(data)


DAMAGE = {
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:-20]),
    "emptied": lambda file: file.write_bytes(b""),
    "deleted": lambda file: file.unlink(),
    "a flipped bit": lambda file: flip_bit(file, file.stat().st_size // 2),
    "a damaged index": lambda file: flip_bit(file.with_name(INDEX_FILE), 30),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_file_is_reported_once_and_recomputed(any_runner, tmp_path, damage):
    assert look_up(any_runner, tmp_path / "cache", TEXTS) == (200, [])
    file = max((tmp_path / "cache").rglob("part-*.parquet"), key=lambda path: path.stat().st_size)
    DAMAGE[damage](file)
    n_computed, (warning,) = look_up(any_runner, tmp_path / "cache", TEXTS)
    assert n_computed > 0
    assert str(file.parent) in warning
    assert "damaged" in warning
    assert look_up(any_runner, tmp_path / "cache", TEXTS) == (0, [])


@pytest.mark.scenario
def test_a_flipped_bit_never_produces_a_wrong_result(tmp_path):
    runner, generator = LocalRunner(Workers()), random.Random(0)
    for trial in range(150):
        look_up(runner, tmp_path / str(trial), TEXTS[:4], size=30)
        (file,) = (tmp_path / str(trial)).rglob("part-*.parquet")
        flip_bit(file, generator.randrange(file.stat().st_size))
        look_up(runner, tmp_path / str(trial), TEXTS[:4], size=30)


def test_a_lookup_reads_little_more_than_the_entries_it_needs(any_runner, tmp_path, monkeypatch):
    look_up(any_runner, tmp_path / "cache", TEXTS, size=2**16)
    sizes, read_row_group = [], pq.ParquetFile.read_row_group

    def recording_read(file, group, *columns):
        sizes.append(file.metadata.row_group(group).total_byte_size)
        return read_row_group(file, group, *columns)

    monkeypatch.setattr(pq.ParquetFile, "read_row_group", recording_read)
    assert look_up(LocalRunner(Workers()), tmp_path / "cache", TEXTS[:2], size=2**16) == (0, [])
    assert 2 * 2**16 <= sum(sizes) < 12 * 2**16


def test_an_unwritable_cache_folder_is_named_in_the_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"Cannot write in .*file.*--cache"):
        look_up(LocalRunner(Workers()), tmp_path / "file" / "cache", TEXTS)


def test_a_long_run_estimates_the_remaining_time_after_its_first_round(tmp_path, monkeypatch):
    minutes, messages = [0], []

    def compute(batch):
        minutes[0] += 50
        return pa.record_batch([batch["hash"], [b""] * len(batch)], RESULT_SCHEMA)

    monkeypatch.setattr("nli_spark.runners.cache.monotonic", lambda: 60 * minutes[0])
    runner, texts = LocalRunner(Workers()), list("abcd")
    computation = CachedComputation(
        "made up", 1, lambda rows: rows.map(compute, RESULT_SCHEMA), pa.binary(), 2, "Making"
    )
    rows = runner.from_arrow(pa.table({"hash": list(map(text_hash, texts)), "text": texts}))
    with progress.listening(lambda level, message: messages.append((message, level == progress.ANNOUNCE_LEVEL))):
        Cache(LocalLocation(tmp_path), runner, Journal()).get_or_compute(computation, rows)
    assert messages == [
        ("Making: 0 of 4 texts", False),
        ("Making: 1 of 4 texts; about 2 hours left", True),
        ("Making: 2 of 4 texts; about 100 minutes left", False),
        ("Making: 3 of 4 texts; about 50 minutes left", False),
    ]


def test_a_transient_storage_error_is_not_mistaken_for_a_damaged_index(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("The connection was reset")

    (tmp_path / INDEX_FILE).touch()
    monkeypatch.setattr(LocalLocation, "read_bytes", fail)
    with pytest.raises(OSError, match="reset"):
        read_index(LocalLocation(tmp_path))
