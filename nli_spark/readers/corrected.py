"""Derives a document's edits from the spans that a reader found, or from a column that holds the corrected text."""

import json
from typing import Any
from zlib import crc32

from nli_spark.errors import InputError
from nli_spark.readers.cleaning import clean_text
from nli_spark.readers.columns import CORRECTIONS
from nli_spark.readers.files import ReadOptions
from nli_spark.text.edits import (
    EDITS_COLUMN,
    Edit,
    align_edits,
    apply_edits,
    deserialize_edits,
    is_plausible_correction,
    remap_edits,
)

CORRECTIONS_HINT = (
    "Corrections can be read from FCE's XML or JSON files, from M2 files, or from a table with each corrected text in "
    "a column `corrected`. If that column has another name, pass --column corrected=NAME."
)
# What R, pandas and databases write for an empty cell.
NULL_STRINGS = {"", "NA", "N/A", "NaN", "nan", "null", "NULL", "None", "\\N"}


def with_corrected_text(text: str, edits: Any) -> tuple[str | None, str | None]:
    """Return a cell of edits and the text that they give. The cell records that text's checksum, to recognise it."""
    if not _has_edits(edits):
        return None, None
    corrected = apply_edits(text, deserialize_edits(edits, text))
    return json.dumps(json.loads(edits) | {"corrected": crc32(corrected.encode())}, ensure_ascii=False), corrected


def corrected_version(text: str, edits: str) -> str:
    """Return the text with a cell of edits applied, or the empty string if it has no corrections."""
    try:
        return apply_edits(text, deserialize_edits(edits, text)) if _has_edits(edits) else ""
    except (TypeError, ValueError):
        raise _misfit_error(text) from None


def _has_edits(cell: Any) -> bool:
    return isinstance(cell, str) and cell not in NULL_STRINGS


def _is_overridden(cells: dict[str, Any]) -> bool:
    """Return whether the user has added or changed the corrected text, which then takes the place of the edits."""
    corrected = cells.get("corrected")
    return corrected is not None and f'"corrected": {crc32(corrected.encode())}' not in cells[EDITS_COLUMN]


def _misfit_error(text: str) -> InputError:
    return InputError(
        f"the edits of the text {text[:30]!r} do not match its characters. If the text was changed after the edits "
        "were made, give the corrected text with --column corrected=NAME."
    )


def extract_edits(cells: dict[str, Any], raw_text: str, text: str, options: ReadOptions) -> list[Edit] | None:
    """Return a text's edits, or None if it has no usable corrections.

    `raw_text` is the original cell, and `text` is that cell after cleaning. The edits' offsets refer to `text`.
    """
    if _has_edits(cells.get(EDITS_COLUMN)) and not _is_overridden(cells):
        try:
            return remap_edits(deserialize_edits(cells[EDITS_COLUMN], raw_text), raw_text, text)
        except (TypeError, ValueError):
            if CORRECTIONS not in options.extra_columns:  # the job can do without them
                return None
            raise _misfit_error(text) from None
    corrected = (cells.get("corrected") or "").replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "").strip()
    if corrected in NULL_STRINGS:
        return None
    corrected = clean_text(corrected, options.file)[0]
    return align_edits(text, corrected) if is_plausible_correction(text, corrected) else None
