"""Conversion of scikit-learn's X, y and groups into one corpus table."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils.validation import column_or_1d

from nli_spark.errors import InputError
from nli_spark.readers.in_memory import as_table
from nli_spark.settings.study import ReadSettings

# Names that will not collide with the caller's columns.
_ADDED_COLUMNS = {"l1": "nli-spark y", "author": "nli-spark groups"}


def settings_for(y: Any, groups: Any) -> dict[str, Any]:
    """Return settings that read `y` and `groups` as scikit-learn does, so that -1 is a value and not missing."""
    settings: dict[str, Any] = {} if y is None else {"l1.missing": [], "read.author_ids": "unique"}
    if groups is not None:
        placeholders = [name for name in ReadSettings().no_author if not name.lstrip("-").isdigit()]
        settings |= {"read.author_ids": "unique", "read.no_author": placeholders}
    return settings


def as_corpus(X: Any, y: Any = None, groups: Any = None) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return X, y and groups as one table, and the column name for each field.

    Any `split` or `fold` column is ignored, because the caller has already chosen the rows.
    """
    table = as_table(X)
    frame = table.to_pandas() if isinstance(table, pa.Table) else table
    columns = {"split": "", "fold": ""}
    for field, values in {"l1": y, "author": groups}.items():
        if values is not None:
            values = column_or_1d(np.asarray(values, object), warn=True)
            if len(values) != len(frame):
                raise InputError(f"There are {len(frame):,} texts and {len(values):,} values for their {field}.")
            frame = frame.assign(**{_ADDED_COLUMNS[field]: values})
            columns[field] = _ADDED_COLUMNS[field]
    return frame, columns
