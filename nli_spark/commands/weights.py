"""The `weights` job, which lists a model's highest-weighted features for each L1."""

from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa

from nli_spark.commands.job import COMMON_KEYS, OUTPUT_KEYS, Job, Outcome
from nli_spark.commands.outputs import output_table_location
from nli_spark.commands.run import Run
from nli_spark.errors import InputError
from nli_spark.models.explanation import top_weighted_features
from nli_spark.registry.store import open_model
from nli_spark.report.export import table_writer
from nli_spark.report.table import Table
from nli_spark.storage.publish import publish_file

_CAUTION = (
    "The model relies most on these features, but they may reflect topic or chance rather than the L1. To test what "
    "each L1 really over-uses, run `evidence`."
)


def main(run: Run) -> Outcome:
    rows = weights(run)
    if run.study.out:
        target = output_table_location(run)
        with publish_file(target, overwrite=run.study.overwrite) as file:
            file.write_bytes(table_writer(pa.Table.from_pylist(rows), target.suffix))
    table_rows = [
        [label, block, " | ".join(row["feature"] for row in block_rows)]
        for (label, block), block_rows in groupby(rows, itemgetter("l1", "block"))
    ]
    return Outcome(
        _CAUTION,
        [Table("Features with the largest weights for each L1", ["L1", "Block", "Features"], table_rows, 3)],
        run.study.out or "",
    )


def weights(run: Run) -> list[dict[str, Any]]:
    model = run.in_memory.model or open_model(run.require_location("model"), run.journal)
    if not (rows := top_weighted_features(model, run.study.weights.most)):
        raise InputError(f"The recipe {model.recipe.name} has no n-grams or items whose weights could be listed.")
    return rows


JOB = Job("weights", [*COMMON_KEYS, *OUTPUT_KEYS, "model", "weights"], starts_spark_lazily=True)
