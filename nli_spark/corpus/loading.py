"""From inputs to a corpus: checked, filtered, and numbered for the jobs that follow."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from nli_spark import progress
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.filters import apply_filters, keep_learnable, require_documents
from nli_spark.corpus.reading import Input
from nli_spark.corpus.survey import survey
from nli_spark.errors import InputError
from nli_spark.rows import Rows
from nli_spark.run import Run

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


@dataclass(frozen=True)
class Corpus:
    """A document's number, `doc`, is its row in the catalog, which is in order of source and id."""

    catalog: Catalog
    rows: dict[str, Rows]

    def only(self, catalog: Catalog) -> Corpus:
        return replace(self, catalog=catalog)

    def numbers(self, spark: SparkSession, *columns: str) -> DataFrame:
        """`doc` with these text columns of the catalog."""
        table = {name: pa.array(self.catalog[name], pa.string(), mask=self.catalog[name] == "") for name in columns}
        return spark.createDataFrame(pa.table({"doc": np.arange(len(self.catalog), dtype=np.int32), **table}))

    def frame(self, spark: SparkSession, *columns: str) -> DataFrame:
        """`doc` with `text`, `words` or both."""
        from pyspark.sql import functions as F

        sources = [
            rows.to_frame(spark, ["id", *columns]).withColumn("source", F.lit(name)) for name, rows in self.rows.items()
        ]
        documents = reduce(lambda left, right: left.unionByName(right), sources)
        numbers = F.broadcast(self.numbers(spark, "source", "id"))
        return documents.join(numbers, ["source", "id"], "inner").select("doc", *columns)


def load_corpus(run: Run, inputs: list[Input], *, labelled: bool) -> Corpus:
    """With `labelled`, keep only documents that have both words and an L1."""
    rows, catalogs = {}, []
    for source in inputs:
        progress.detail(f"Tokenising {source.origin}")
        rows[source.name], catalog = survey(run, source)
        if labelled and not catalog.has("l1"):
            raise InputError(f"No document in {source.origin} has an L1. Put the labels in a column 'l1'.")
        catalogs.append(catalog.take(np.argsort(catalog["id"], kind="stable")))
    catalog = apply_filters(Catalog.concatenate(catalogs), run.study.filter, run.journal)
    if labelled:
        catalog = keep_learnable(catalog, run.journal)
    for source in inputs:
        require_documents(catalog.take(catalog["source"] == source.name), source.origin, run.journal)
    return Corpus(catalog, rows)
