"""A stored sample of a version's training texts, on which the gate can compare two versions.

Training scores each author's texts with a fit that has not seen that author. These cross-validated predictions cover
several times as many texts as the held-out set does.
"""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.groups import independent_groups
from nli_spark.errors import InputError
from nli_spark.models.held_out_predictions import MAX_HELD_OUT_TEXTS
from nli_spark.models.model import Model
from nli_spark.storage.locations import Location

_FILE = "trained.json"
_COLUMNS = ["digest", "l1", "group", "answer"]


@dataclass(frozen=True)
class TrainingSample:
    """A table with one row for each distinct text. `answer` is empty if there are no cross-validated predictions."""

    table: pd.DataFrame

    @staticmethod
    def from_model(model: Model, catalog: Catalog) -> "TrainingSample":
        """Build the sample for a model from the catalog of the texts that it was trained on."""
        held_out = model.learned.held_out
        if held_out and held_out.rows is not None:
            rows, predictions = (
                held_out.rows,
                np.array(model.labels)[(held_out.logits + model.prior_shift).argmax(axis=1)],
            )
        else:
            rows = np.argsort(catalog["digest_as_read"].codes)[:MAX_HELD_OUT_TEXTS]
            predictions = np.full(len(rows), "")
        columns = [catalog["digest_as_read"][rows].tolist(), catalog["l1"][rows].tolist()]
        table = pd.DataFrame(
            dict(zip(_COLUMNS, [*columns, independent_groups(catalog)[rows], predictions], strict=True))
        )
        return TrainingSample(table.drop_duplicates("digest"))

    @staticmethod
    def read(folder: Location) -> "TrainingSample":
        """Read a version's sample, which is empty for a version from before release 0.4."""
        file = folder / _FILE
        try:
            stored = json.loads(file.read_bytes()) if file.exists() else {name: [] for name in _COLUMNS}
            return TrainingSample(pd.DataFrame(stored)[_COLUMNS])
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{file} is damaged. Restore it.") from None

    def write(self, folder: Location) -> None:
        (folder / _FILE).write_bytes(json.dumps(self.table.to_dict("list")).encode())

    def join(self, other: "TrainingSample") -> pd.DataFrame:
        """Return the texts that both samples have predictions for, with this sample's labels and `other_answer`."""
        own_rows, other_rows = (sample.table[sample.table["answer"] != ""] for sample in (self, other))
        if own_rows.empty or other_rows.empty:  # an empty column has no type to join on
            return own_rows[:0]
        return own_rows.merge(other_rows[["digest", "answer"]].rename(columns={"answer": "other_answer"}), on="digest")
