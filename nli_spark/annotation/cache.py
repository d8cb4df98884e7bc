"""Annotation by text and annotator, kept so that nothing is parsed twice.

    CACHE/v1/ANNOTATOR/LAYERS/ROUND/   Parquet of (hash, conllu); whole once it has _SUCCESS

Work is saved round by round, so an interrupted run resumes. Rounds never change, so runs can share a cache.
"""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from uuid import uuid4

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from nli_spark import progress
from nli_spark.annotator import Annotator
from nli_spark.cluster import on_a_cluster, require_shared
from nli_spark.errors import InputError, plural
from nli_spark.home import home
from nli_spark.run import Run
from nli_spark.storage import Location

VERSION = "v1"
SCHEMA = "hash string, conllu string"
# About half a minute of parsing.
CHARACTERS_PER_TASK = 1_200_000


@dataclass(frozen=True)
class Cache:
    run: Run
    annotator: Annotator

    def annotate(self, texts: DataFrame, annotate: Callable[[DataFrame], DataFrame]) -> DataFrame:
        """(hash, text) to (hash, conllu), calling `annotate` only on what is not yet known."""
        missing = texts.join(self._known().select("hash"), "hash", "left_anti")
        sizes = missing.select("hash", F.length("text").alias("size")).distinct().toArrow().sort_by("hash")
        if len(sizes):
            self._fill(texts, sizes, annotate)
        self.run.journal.note(
            f"Annotated {plural(len(sizes), 'text')} with {self.annotator}; any others were in the cache."
        )
        wanted = F.broadcast(texts.select("hash"))
        return self._known().join(wanted, "hash", "left_semi").dropDuplicates(["hash"])

    def _fill(self, texts: DataFrame, sizes: pa.Table, annotate: Callable[[DataFrame], DataFrame]) -> None:
        workspace, ends = self.run.workspace, np.cumsum(sizes["size"].to_numpy() + 1)
        cores = workspace.cores
        rounds = math.ceil(ends[-1] / CHARACTERS_PER_TASK / cores)
        # Every task gets as many characters as any other, so that no core waits at the end of a round.
        task = ((ends - 1) * rounds * cores // ends[-1]).astype(np.int32)
        tasks = workspace.spark.createDataFrame(pa.table({"hash": sizes["hash"], "task": task}))
        planned = texts.dropDuplicates(["hash"]).join(F.broadcast(tasks), "hash", "inner")
        planned = workspace.cut(workspace.in_order(planned, "task", rounds * cores))
        for first in range(0, rounds * cores, cores):
            progress.stage(f"Annotating: {int((task < first).sum()):,} of {plural(len(task), 'text')}")
            these = planned.where(F.col("task").between(first, first + cores - 1))
            spread = these.repartitionById(cores, F.col("task") - first).select("hash", "text")
            target = self._folder() / "+".join(sorted(self.annotator.layers)) / uuid4().hex
            try:
                target.parent.make_folder()
            except OSError as error:
                raise InputError(f"Cannot write in {target.parent} ({error.strerror}). Change --cache.") from None
            require_shared(workspace.spark, target.parent, "the cache")
            annotate(spread).write.parquet(target.uri)

    def _known(self) -> DataFrame:
        """Annotation with more layers serves as well as that with just ours."""
        folder, spark = self._folder(), self.run.spark
        rounds = [name.rpartition("/")[0] for name in folder.files() if name.endswith("/_SUCCESS")]
        usable = [
            (folder / name).pattern
            for name in rounds
            if self.annotator.layers <= set(name.partition("/")[0].split("+"))
        ]
        return (
            spark.read.schema(SCHEMA).parquet(*usable) if usable else spark.range(0).selectExpr("'' hash", "'' conllu")
        )

    def _folder(self) -> Location:
        run = self.run
        if run.study.cache:
            root = run.locate(run.study.cache)
        elif not on_a_cluster(run.spark):
            root = run.locate(home() / "annotations")
        else:
            run.journal.note("Annotation is not kept after this run. Pass --cache with a shared URI to keep it.")
            root = run.workspace.scratch
        return root / VERSION / hashlib.sha256(json.dumps(self.annotator.identity).encode()).hexdigest()[:16]
