"""scikit-learn's X, y and groups as one table."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils.validation import column_or_1d

from nli_spark.errors import InputError
from nli_spark.readers.in_memory import as_table
from nli_spark.settings.study import Reading

# Names that no column of the caller's will have.
_GIVEN = {"l1": "nli-spark y", "author": "nli-spark groups"}


def settings_for(y: Any, groups: Any) -> dict[str, Any]:
    """Classes and groups that a caller passes are as scikit-learn takes them: -1 is one like any other."""
    settings: dict[str, Any] = {} if y is None else {"l1.missing": [], "read.author_ids": "unique"}
    if groups is not None:
        stand_ins = [name for name in Reading().no_author if not name.lstrip("-").isdigit()]
        settings |= {"read.author_ids": "unique", "read.no_author": stand_ins}
    return settings


def as_corpus(X: Any, y: Any = None, groups: Any = None) -> tuple[pd.DataFrame, dict[str, str]]:
    """Also gives its columns. The caller has chosen the rows, so a column `split` or `fold` has no say."""
    table = as_table(X)
    frame = table.to_pandas() if isinstance(table, pa.Table) else table
    columns = {"split": "", "fold": ""}
    for field, values in {"l1": y, "author": groups}.items():
        if values is not None:
            values = column_or_1d(np.asarray(values, object), warn=True)
            if len(values) != len(frame):
                raise InputError(f"There are {len(frame):,} texts and {len(values):,} values for their {field}.")
            frame = frame.assign(**{_GIVEN[field]: values})
            columns[field] = _GIVEN[field]
    return frame, columns
