"""Sends files from the driver to the executors: a folder, or a function that is too large for one message.

Large serialized values are spilled to files that tasks open directly. Otherwise the JVM would copy each value several
times in every pass.
"""

import pickle
import tarfile
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import SparkSession

from nli_spark.errors import InputError
from nli_spark.feedback import progress
from nli_spark.runners.columns import serialize
from nli_spark.runners.spark.cluster import application_id
from nli_spark.runners.spark.restrictions import SERVERLESS_REMEDY, fail_if_refused
from nli_spark.runners.spark.session import is_connect, is_on_cluster
from nli_spark.storage.home import ensure_cached_file
from nli_spark.storage.locations import Location

MAX_MESSAGE_BYTES = 32 * 2**20  # one query may hold several functions
_shipped: set[tuple[str, str]] = set()
_MIN_SPILL_BYTES = 2**16


def ship(spark: SparkSession, files: list[Path], name: str) -> Callable[[], Path]:
    """Send files to the executors once, and return a function that gives a task their folder on its machine."""
    if not is_on_cluster(spark):
        return partial(Path, files[0].parent)
    key = (application_id(spark), name)
    if key not in _shipped:
        progress.stage(f"Sending {name} to the executors")
        # The archive outlives the run, since an executor that starts later fetches it from here.
        archive = ensure_cached_file(f"packages/{name}.tar", partial(_write_archive, files))
        if is_connect(spark):
            with fail_if_refused(f"addArtifacts, by which {name} goes to the executors"):
                spark.addArtifacts(f"{archive}#{name}", archive=True)
        else:
            spark.sparkContext.addArchive(f"{archive}#{name}")
        _shipped.add(key)
    return partial(_shipped_path, name)


def make_sendable(spark: SparkSession, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return the function, or a small stand-in that loads it from a shipped file if it is too large to send.

    Spark Connect limits a message to 128 MB, which a function that holds large weights can exceed.
    """
    if not is_connect(spark) or len(data := cloudpickle.dumps(function)) <= MAX_MESSAGE_BYTES:
        return function
    name = f"nli-spark-{sha256(data).hexdigest()[:16]}.pickle"
    if (key := (application_id(spark), name)) not in _shipped:
        with (
            TemporaryDirectory() as folder,
            fail_if_refused("addArtifacts, by which large weights go to the executors"),
        ):
            Path(folder, name).write_bytes(data)
            spark.addArtifacts(str(Path(folder, name)), file=True)
        _shipped.add(key)
    return partial(_call_shipped, name)


def _call_shipped(name: str, argument: Any) -> Any:
    with _shipped_path(name).open("rb") as file:
        return cloudpickle.load(file)(argument)


def _write_archive(files: list[Path], target: Path) -> None:
    with tarfile.open(target, "w", dereference=True) as archive:
        for file in files:
            archive.add(file, file.name)


def _shipped_path(name: str) -> Path:
    from pyspark import SparkFiles

    folder = Path(SparkFiles.get(name))
    if not folder.exists():
        raise InputError(
            f"This Spark session accepted {name}, but did not pass it on to its tasks. {SERVERLESS_REMEDY}"
        )
    return folder


class _FileReference:
    """A reference that unpickles as the value in its file, so `deserialize` needs no special case for it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (str(self.path),)


def spill_to_file(folder: str, serialized: pa.RecordBatch) -> pa.RecordBatch:
    """Write each large cell to a file in `folder`, and replace it with a reference to that file.

    Every binary column must hold serialized values. A retried task leaves unreferenced files behind.
    """

    def spill(cell: pa.BinaryScalar) -> bytes:
        if cell.as_buffer().size < _MIN_SPILL_BYTES:
            return cell.as_py()
        path = Path(folder, uuid4().hex)
        path.write_bytes(cell.as_buffer())
        return serialize(_FileReference(path))

    columns = [list(map(spill, column)) if column.type == pa.binary() else column for column in serialized.columns]
    return pa.record_batch(columns, serialized.schema)


def save_arrays(arrays: list[np.ndarray], folder: Location) -> Callable[[], list[np.ndarray]]:
    """Save arrays in a new folder that every machine mounts, and return a function that gives a task their values."""
    folder.make_folder()
    paths = [f"{folder.uri.removeprefix('file:')}/{index}.npy" for index in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, array)
    return lambda: [np.load(path, mmap_mode="r") for path in paths]


def _load(path: str) -> Any:
    with Path(path).open("rb") as file:
        return pickle.load(file)
