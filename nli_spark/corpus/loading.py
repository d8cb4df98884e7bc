"""From inputs to a corpus: checked, filtered, and numbered for the jobs that follow."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark import progress
from nli_spark.annotator import Annotator
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.filters import Sieve, require_documents
from nli_spark.corpus.labels import Labeller
from nli_spark.corpus.pairs import SECOND_HALF
from nli_spark.corpus.reading import Input
from nli_spark.corpus.schema import FILE_ORDER
from nli_spark.corpus.split_file import with_saved_split
from nli_spark.corpus.survey import CATALOGUED, make_catalog, survey
from nli_spark.errors import InputError
from nli_spark.rows import Rows
from nli_spark.run import Run

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_JOINED = {"words": " ", "text": "\n\n", "conllu": "\n\n"}


@dataclass(frozen=True)
class Corpus:
    """A document's number, `doc`, is its row in the catalog, which is in order of source and id."""

    catalog: Catalog
    rows: dict[str, Rows]
    sources: list[dict[str, Any]]  # what was read from each
    annotators: dict[str, Annotator | None]  # what made each source's `conllu`
    annotator: Annotator | None = None  # the one that all sources share, once a job has asked for annotation

    def only(self, catalog: Catalog) -> Corpus:
        return replace(self, catalog=catalog)

    def describe(self) -> dict[str, Any]:
        return self.catalog.describe() | {"sources": self.sources}

    def numbers(self, spark: SparkSession, *columns: str) -> DataFrame:
        """`doc` with these text columns of the catalog."""
        table = {name: pa.array(self.catalog[name], pa.string(), mask=self.catalog[name] == "") for name in columns}
        return spark.createDataFrame(pa.table({"doc": np.arange(len(self.catalog), dtype=np.int32), **table}))

    def halves(self) -> pa.Table:
        """(doc, half, source, key) for each text as it was read. Only a merged document has a second half."""
        docs, merged = np.arange(len(self.catalog), dtype=np.int32), self.catalog["second_key"] != ""
        return pa.table(
            {
                "doc": np.append(docs, docs[merged]),
                "half": np.repeat([0, 1], [len(docs), merged.sum()]),
                "source": np.append(self.catalog["source"], self.catalog["source"][merged]),
                "key": np.append(self.catalog["key"], self.catalog["second_key"][merged]),
            }
        )

    def rows_in_use(self, source: str) -> Rows:
        """A source's rows, without those that the catalog has dropped."""
        return self.rows[source].with_keys(self.halves().filter(pc.field("source") == source)["key"].combine_chunks())

    def sample_words(self, most: int = 200) -> list[list[str]]:
        """The words of some documents, spread evenly over the catalog."""
        some = self.only(self.catalog.take(np.arange(0, len(self.catalog), 1 + len(self.catalog) // most)))
        tables = [some.rows_in_use(source).collect(["words"]) for source in self.rows]
        return [text.split() for table in tables for text in table["words"].to_pylist()]

    def texts(self, spark: SparkSession, docs: list[int]) -> dict[int, tuple[str, str | None]]:
        """The text and annotation of a few documents."""
        some = self.only(self.catalog.take(np.array(docs, int)))
        some = replace(some, rows={source: some.rows_in_use(source) for source in self.rows})
        return {docs[row["doc"]]: (row["text"], row["conllu"]) for row in some.frame(spark, "text", "conllu").collect()}

    def frame(self, spark: SparkSession, *columns: str) -> DataFrame:
        """`doc` with these columns of the rows. A merged document has both texts, and the first one's metadata."""
        from pyspark.sql import functions as F

        sources = [
            rows.to_frame(spark, ["key", *columns]).withColumn("source", F.lit(name))
            for name, rows in self.rows.items()
        ]
        halves = F.broadcast(spark.createDataFrame(self.halves()))
        texts = reduce(lambda left, right: left.unionByName(right), sources).join(halves, ["source", "key"], "inner")
        if not self.catalog.has("second_key"):
            return texts.select("doc", *columns)
        both = texts.groupBy("doc").agg(F.sort_array(F.collect_list(F.struct("half", *columns))).alias("both"))
        merged = {
            name: F.trim(F.array_join(F.col("both")[name], _JOINED[name]))
            if name in _JOINED
            else F.col("both")[0][name]
            for name in columns
        }
        return both.withColumns(merged).drop("both")


def load_corpus(run: Run, inputs: list[Input], *, labelled: bool) -> Corpus:
    """With `labelled`, keep only documents that have both words and an L1."""
    labeller = Labeller(run.study.l1, run.journal)
    sieve = Sieve(labeller, run.study.seed, run.journal)
    rows, catalogs, sources = {}, [], []
    for source in sorted(inputs, key=lambda source: (source.is_test, source.name)):
        progress.detail(f"Tokenising {source.origin}")
        rows[source.name] = survey(run, source)
        catalog = make_catalog(run, source, rows[source.name].collect(CATALOGUED).sort_by(FILE_ORDER), labeller)
        if labelled and not catalog.has("l1"):
            raise InputError(f"No document in {source.origin} has an L1. Name its column with --column l1=NAME.")
        read = {"name": source.name, "path": source.origin, "format": source.format, "documents": len(catalog)}
        sources.append(read | {"label_mapping": labeller.mappings[source.name]})
        catalog = _in_lasting_order(catalog).with_columns(**{f"second_{name}": "" for name in SECOND_HALF})
        catalogs.append(sieve.by_everything(catalog, source.filter, labelled=labelled))
        require_documents(catalogs[-1], source.origin, run.journal)
    catalog = sieve.by_everything(Catalog.concatenate(catalogs), run.study.filter, labelled=labelled)
    if run.study.split:
        catalog = with_saved_split(catalog, run.locate(run.study.split))
    for is_test in sorted({source.is_test for source in inputs}):
        origins = ", ".join(source.origin for source in inputs if source.is_test == is_test)
        require_documents(catalog.take(catalog["is_test"] == is_test), origins, run.journal)
    return Corpus(catalog, rows, sources, {source.name: source.annotator for source in inputs})


def _in_lasting_order(catalog: Catalog) -> Catalog:
    """By id; but by content where the id was made, or the order of the rows would decide the splits."""
    order = np.where(catalog["has_own_id"], catalog["id"], catalog["checksum"] + catalog["l1"] + catalog["author"])
    return catalog.take(np.argsort(order, kind="stable"))
