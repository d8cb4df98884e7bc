"""Runs feature families over a corpus. Their items need no join: one frequency filter finds those that recur."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark import progress
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import plural
from nli_spark.features.families.family import Counted, Measured
from nli_spark.features.sources import apply_families
from nli_spark.features.vectors import find_in, split_tokens
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.rows import SparkRows
from nli_spark.run import Run
from nli_spark.text.essay import ESSAY_COLUMNS

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# All families' items travel as one string. Each starts with a letter that stands for its family.
_BETWEEN_ITEMS = "\n"
_APPLIED = pa.schema([("doc", pa.int32()), ("tokens", pa.string()), ("measures", pa.list_(pa.float64()))])


@dataclass(frozen=True)
class AppliedFamilies:
    families: Mapping[str, Counted | Measured]
    frame: DataFrame
    min_df: int

    @staticmethod
    def to(run: Run, corpus: Corpus, families: Mapping[str, Counted | Measured], min_df: int = 1) -> AppliedFamilies:
        progress.stage(f"Extracting features from {plural(len(corpus.catalog), 'document')}")
        documents = corpus.frame(run.spark, *ESSAY_COLUMNS).repartition(run.workspace.partitions)
        applied = SparkRows(documents).map(partial(_apply, families), _APPLIED)
        return AppliedFamilies(families, run.workspace.cut(applied.frame), min_df)

    def measures(self) -> dict[str, np.ndarray]:
        widths = {name: len(family.names) for name, family in self.families.items() if isinstance(family, Measured)}
        if not widths:
            return {}
        column = self.frame.select("doc", "measures").toArrow().sort_by("doc")["measures"]
        values = pc.list_flatten(column).to_numpy().reshape(len(column), -1)
        return dict(zip(widths, np.hsplit(values, np.cumsum([*widths.values()])[:-1]), strict=True))

    @cached_property
    def _frequencies(self) -> pa.Table:
        from pyspark.sql import functions as F

        items = self.frame.select(F.explode(F.array_distinct(F.split("tokens", _BETWEEN_ITEMS))).alias("item"))
        return items.groupBy("item").count().where(F.col("count") >= self.min_df).toArrow()

    @cached_property
    def _recurring(self) -> list[str]:
        return sorted(filter(None, self._frequencies["item"].to_pylist()))

    @property
    def entries(self) -> int:
        return pc.sum(self._frequencies["count"]).as_py() or 0

    @cached_property
    def vocabularies(self) -> dict[str, Vocabulary]:
        """In the order in which `counts` has their columns."""
        return {
            name: Vocabulary.of_items([item[1:] for item in self._recurring if item[0] == _letter(number)])
            for number, (name, family) in enumerate(self.families.items())
            if isinstance(family, Counted)
        }

    def counts(self) -> DataFrame:
        vocabulary = Vocabulary.of_items(self._recurring)
        return find_in(self.frame.drop("measures"), vocabulary, partial(split_tokens, _BETWEEN_ITEMS), counted=True)


def _letter(number: int) -> str:
    return chr(ord("A") + number)


def _apply(families: Mapping[str, Counted | Measured], documents: pa.RecordBatch) -> pa.RecordBatch:
    items: list[list[str]] = [[] for _ in range(len(documents))]
    measures: list[list[float]] = [[] for _ in range(len(documents))]
    for number, (name, rows) in enumerate(apply_families(families, documents).items()):
        letter = _letter(number)
        for place, row in enumerate(rows):
            if isinstance(families[name], Counted):
                items[place] += [letter + item for item in row]
            else:
                measures[place] += map(float, row)
    joined = list(map(_BETWEEN_ITEMS.join, items))
    return pa.RecordBatch.from_arrays([documents["doc"], joined, measures], schema=_APPLIED)
