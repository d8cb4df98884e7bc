"""Raw features that stay in Spark, for a matrix that is too large to broadcast."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from scipy import sparse

from nli_spark.features.encoding import Encoder, Raw, learn_counts, learn_measures
from nli_spark.features.table import Table
from nli_spark.features.vectors import Part, as_matrix, by_source
from nli_spark.recipe import Block
from nli_spark.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import StructType

RowsFunction = Callable[[np.ndarray, dict[str, Raw]], pa.RecordBatch]


@dataclass(frozen=True)
class SparkTable(Table):
    frame: DataFrame  # doc, and a struct of lists for each part
    parts: list[dict[str, int]]  # the width of each source in each part
    measures: dict[str, np.ndarray]  # a few numbers for each document

    @staticmethod
    def of(
        workspace: Workspace,
        documents: int,
        sizes: dict[str, list[int]],
        parts: Sequence[Part],
        measures: dict[str, np.ndarray],
    ) -> SparkTable:
        from pyspark.sql import functions as F

        frame = workspace.spark.range(documents).select(F.col("id").cast("int").alias("doc"))
        for number, part in enumerate(parts):
            lists = F.struct(*part.frame.drop("doc").columns).alias(f"part{number}")
            frame = frame.join(part.frame.select("doc", lists), "doc", "left")
        return SparkTable(sizes, workspace.cut(frame), [part.widths for part in parts], measures)

    def learn_on(self, block: Block, rows: np.ndarray) -> Encoder:
        source = block.source
        if source in self.measures:
            return learn_measures(block, self.measures[source][rows])

        def count(docs: np.ndarray, sources: dict[str, Raw]) -> pa.RecordBatch:
            columns, df = np.unique(sparse.csr_array(sources[source]).indices, return_counts=True)
            return pa.record_batch({"column": columns.astype(np.int32), "df": df})

        found = self.map(rows, count, "column int, df long").groupBy("column").sum("df").toArrow()
        df = np.zeros(next(widths[source] for widths in self.parts if source in widths), np.int64)
        df[found[0].to_numpy()] = found[1].to_numpy()
        return learn_counts(block, df, len(rows), self.sizes.get(source))

    def map(self, rows: np.ndarray, function: RowsFunction, schema: StructType | str) -> DataFrame:
        """Calls `function` on batches of these rows, with their numbers and raw features."""
        spark = self.frame.sparkSession
        wanted = spark.createDataFrame(pa.table({"doc": rows.astype(np.int32)})).hint("broadcast")
        apply = partial(_apply, self.parts, self.measures, function)
        return self.frame.join(wanted, "doc", "left_semi").mapInArrow(apply, schema)


def _apply(
    parts: list[dict[str, int]],
    measures: dict[str, np.ndarray],
    function: RowsFunction,
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        docs = batch["doc"].to_numpy()
        sources: dict[str, Raw] = {name: values[docs] for name, values in measures.items()}
        for number, widths in enumerate(parts):
            sources |= by_source(as_matrix(sum(widths.values()), *batch[f"part{number}"].flatten()), widths)
        yield function(docs, sources)
