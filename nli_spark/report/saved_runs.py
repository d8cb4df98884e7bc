"""Reads the record and the tables back from a saved run's folder."""

import csv
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nli_spark.errors import InputError
from nli_spark.report.export import unescape_formula
from nli_spark.storage.locations import Location

RUN_MARKER = "run.json"
RUN_FORMAT: dict[str, Any] = {"format": "nli-spark-run", "format_version": 1}
# These columns are read as text, even where they look like numbers.
_TEXT_COLUMNS = {"id", "source", "l1", "predicted", "candidates", "fold", "split", "side", "stream", "test_set"}
_TEXT_COLUMNS |= {"author", "prompt", "level", "left_out", "before", "match", "after", "pieces", "recipe", "taken_for"}
_TEXT_COLUMNS |= {"ngram", "gloss"}


@contextmanager
def open_saved_run(folder: Location) -> Iterator[dict[str, Any]]:
    """Yield the run's record. Missing or malformed data in the `with` block is reported as a damaged run."""
    if not (folder.is_dir() and (folder / RUN_MARKER).exists()):
        raise InputError(f"There is no {RUN_MARKER} at {folder}. Give a folder that a job wrote with --out.")
    try:
        record = json.loads((folder / RUN_MARKER).read_bytes())
        if record["format_version"] > RUN_FORMAT["format_version"]:
            raise InputError(f"The run at {folder} has format version {record['format_version']}. Upgrade nli-spark.")
        yield record
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"The run at {folder} is not as it was written. Restore it, or run the job again.") from None


def read_csv_rows(file: Location) -> list[dict[str, Any]]:
    """Read a CSV file that a run wrote, restoring numbers, booleans and missing values."""
    header, *rows = csv.reader(io.StringIO(file.read_bytes().decode("utf-8-sig"), newline=""))
    names = list(map(unescape_formula, header))
    return [{name: _parse_cell(name, cell) for name, cell in zip(names, row, strict=True)} for row in rows]


def _parse_cell(column: str, cell: str) -> Any:
    if cell and column not in _TEXT_COLUMNS and not column.startswith("predicted_"):
        if cell in ("inf", "-inf", "nan"):
            return float(cell)
        try:
            return json.loads(cell.lower() if cell in ("True", "False") else cell)
        except ValueError:
            pass
    return unescape_formula(cell) or None
