"""Spills large serialized values to files that tasks open directly.

Otherwise the JVM would copy each value several times in every pass.
"""

import pickle
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa

from nli_spark.runners.columns import serialize

LARGE = 2**16


class _FileReference:
    """A reference that unpickles as the value in its file, so `deserialize` needs no special case for it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (str(self.path),)


def spill_to_file(folder: str, serialized: pa.RecordBatch) -> pa.RecordBatch:
    """Write each large cell to a file in `folder`, and replace it with a reference to that file.

    Every column must hold serialized values. A retried task leaves unreferenced files behind.
    """

    def spill(cell: pa.BinaryScalar) -> bytes:
        if cell.as_buffer().size < LARGE:
            return cell.as_py()
        path = Path(folder, uuid4().hex)
        path.write_bytes(cell.as_buffer())
        return serialize(_FileReference(path))

    return pa.record_batch([list(map(spill, column)) for column in serialized.columns], serialized.schema)


def _load(path: str) -> Any:
    with Path(path).open("rb") as file:
        return pickle.load(file)
