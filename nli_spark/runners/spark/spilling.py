"""Leaves large parcels in files that tasks open by themselves. The JVM would copy each several times in every pass."""

import pickle
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa

from nli_spark.runners.columns import serialize

LARGE = 2**16


class _InFile:
    """Once unpickled, it is what the file holds. So `opened` need not know of it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (str(self.path),)


def spill_to_file(folder: str, parcels: pa.RecordBatch) -> pa.RecordBatch:
    """Every column holds parcels. A task that is tried again leaves files that nothing names."""

    def stow(cell: pa.BinaryScalar) -> bytes:
        if cell.as_buffer().size < LARGE:
            return cell.as_py()
        path = Path(folder, uuid4().hex)
        path.write_bytes(cell.as_buffer())
        return serialize(_InFile(path))

    return pa.record_batch([list(map(stow, column)) for column in parcels.columns], parcels.schema)


def _load(path: str) -> Any:
    with Path(path).open("rb") as file:
        return pickle.load(file)
