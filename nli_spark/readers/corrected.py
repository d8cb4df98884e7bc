"""Derives a document's edits from the spans that a reader found, or from a column that holds the corrected text."""

from typing import Any

from nli_spark.errors import InputError
from nli_spark.readers.cleaning import clean_text
from nli_spark.readers.columns import CORRECTIONS
from nli_spark.readers.files import ReadOptions
from nli_spark.text.edits import (
    EDITS_COLUMN,
    Edit,
    align_edits,
    deserialize_edits,
    is_plausible_correction,
    remap_edits,
)

CORRECTIONS_HINT = (
    "Give FCE's XML or JSON, M2, or a table whose column `corrected` holds each corrected text; --column "
    "corrected=NAME names another."
)
# What R, pandas and databases write for an empty cell.
_NULL_STRINGS = {"", "NA", "N/A", "NaN", "nan", "null", "NULL", "None", "\\N"}


def extract_edits(cells: dict[str, Any], raw_text: str, text: str, options: ReadOptions) -> list[Edit] | None:
    """Return a text's edits, or None if it has no usable corrections.

    `raw_text` is the original cell, and `text` is that cell after cleaning. The edits' offsets refer to `text`.
    """
    if cells.get(EDITS_COLUMN) and cells[EDITS_COLUMN] not in _NULL_STRINGS:
        try:
            return remap_edits(deserialize_edits(cells[EDITS_COLUMN], raw_text), raw_text, text)
        except (TypeError, ValueError):
            if CORRECTIONS not in options.extra_columns:  # the job can do without them
                return None
            raise InputError(
                f"the edits of the text {text[:30]!r} are not spans of it. If the text was changed, give the corrected "
                "text with --column corrected=NAME."
            ) from None
    corrected = (cells.get("corrected") or "").replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "").strip()
    if corrected in _NULL_STRINGS:
        return None
    corrected = clean_text(corrected, options.file)[0]
    return align_edits(text, corrected) if is_plausible_correction(text, corrected) else None
