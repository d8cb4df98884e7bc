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
RESULTS = pa.schema([("hash", pa.string()), ("value", pa.binary())])


def result_of(text, size):
    return random.Random(text).randbytes(size)


@pytest.fixture(params=["local", pytest.param("spark", marks=pytest.mark.spark)])
def any_runner(request, tmp_path):
    if request.param == "local":
        yield LocalRunner(Workers())
        return
    from nli_spark.runners.spark.runner import SparkRunner

    with ExitStack() as cleanup:
        connection = LazySession(cleanup, {}, request.getfixturevalue("spark"))
        yield SparkRunner(connection, str(tmp_path / "scratch"), 0, Mining(), Fitting(), Journal())


def look_up(runner, folder, texts, size=100):
    """Checks the results, and gives how many were new, and the warnings."""

    wanted = {text: result_of(text, size) for text in texts}  # executors cannot import this module
    schema = RESULTS

    def compute(batch):
        return pa.record_batch([batch["hash"], [wanted[text] for text in batch["text"].to_pylist()]], schema)

    work = CachedComputation("made up", 1, lambda rows: rows.map(compute, RESULTS), pa.binary(), 10**6, "Making")
    cache = Cache(LocalLocation(folder), runner, Journal())
    rows = runner.distribute(runner.from_arrow(pa.table({"hash": list(map(text_hash, texts)), "text": texts})))
    known, new = cache.get_or_compute(work, rows)
    found = known.collect().to_pydict()
    assert set(zip(found["hash"], found["value"], strict=True)) == {
        (text_hash(text), result_of(text, size)) for text in texts
    }
    return new, cache.journal.warnings


def flip(file, place):
    data = bytearray(file.read_bytes())
    data[place] ^= 4
    file.write_bytes(data)


DAMAGE = {
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:-20]),
    "emptied": lambda file: file.write_bytes(b""),
    "deleted": lambda file: file.unlink(),
    "a flipped bit": lambda file: flip(file, file.stat().st_size // 2),
    "a damaged index": lambda file: flip(file.with_name(INDEX_FILE), 30),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named_and_mended_once(any_runner, tmp_path, damage):
    assert look_up(any_runner, tmp_path / "cache", TEXTS) == (200, [])
    file = max((tmp_path / "cache").rglob("part-*.parquet"), key=lambda path: path.stat().st_size)
    DAMAGE[damage](file)
    new, (warning,) = look_up(any_runner, tmp_path / "cache", TEXTS)
    assert new > 0 and str(file.parent) in warning and "damaged" in warning
    assert look_up(any_runner, tmp_path / "cache", TEXTS) == (0, [])


def test_no_flipped_bit_reads_back_as_other_data(tmp_path):
    runner, generator = LocalRunner(Workers()), random.Random(0)
    for trial in range(150):
        look_up(runner, tmp_path / str(trial), TEXTS[:4], size=30)
        (file,) = (tmp_path / str(trial)).rglob("part-*.parquet")
        flip(file, generator.randrange(file.stat().st_size))
        look_up(runner, tmp_path / str(trial), TEXTS[:4], size=30)


def test_a_lookup_reads_about_what_it_needs(any_runner, tmp_path, monkeypatch):
    look_up(any_runner, tmp_path / "cache", TEXTS, size=2**16)
    sizes, read_row_group = [], pq.ParquetFile.read_row_group

    def counting(file, group, *columns):
        sizes.append(file.metadata.row_group(group).total_byte_size)
        return read_row_group(file, group, *columns)

    monkeypatch.setattr(pq.ParquetFile, "read_row_group", counting)
    assert look_up(LocalRunner(Workers()), tmp_path / "cache", TEXTS[:2], size=2**16) == (0, [])
    assert 2 * 2**16 <= sum(sizes) < 12 * 2**16


def test_a_place_that_cannot_be_written_in_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"Cannot write in .*file.*--cache"):
        look_up(LocalRunner(Workers()), tmp_path / "file" / "cache", TEXTS)


def test_a_long_run_says_after_its_first_round_how_long_the_rest_will_take(tmp_path, monkeypatch):
    minutes, said = [0], []

    def compute(batch):
        minutes[0] += 50
        return pa.record_batch([batch["hash"], [b""] * len(batch)], RESULTS)

    monkeypatch.setattr("nli_spark.runners.cache.monotonic", lambda: 60 * minutes[0])
    runner, texts = LocalRunner(Workers()), list("abcd")
    work = CachedComputation("made up", 1, lambda rows: rows.map(compute, RESULTS), pa.binary(), 2, "Making")
    rows = runner.from_arrow(pa.table({"hash": list(map(text_hash, texts)), "text": texts}))
    with progress.listening(lambda level, message: said.append((message, level == progress.ANNOUNCE_LEVEL))):
        Cache(LocalLocation(tmp_path), runner, Journal()).get_or_compute(work, rows)
    assert said == [
        ("Making: 0 of 4 texts", False),
        ("Making: 1 of 4 texts; about 2 hours left", True),
        ("Making: 2 of 4 texts; about 100 minutes left", False),
        ("Making: 3 of 4 texts; about 50 minutes left", False),
    ]


def test_a_store_that_fails_for_a_moment_does_not_make_a_round_look_damaged(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("The connection was reset")

    (tmp_path / INDEX_FILE).touch()
    monkeypatch.setattr(LocalLocation, "read_bytes", fail)
    with pytest.raises(OSError, match="reset"):
        read_index(LocalLocation(tmp_path))
