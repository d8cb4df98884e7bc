"""The texts on which `retrain` judges models: which they are, their frozen copy, and what must not be trained on."""

import json
from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from nli_spark.annotator import Annotator
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.overlap import find_overlap
from nli_spark.corpus.reading import Input
from nli_spark.corpus.schema import DOCUMENTS, METADATA
from nli_spark.corpus.survey import CATALOGUED, survey
from nli_spark.learn.model import Model
from nli_spark.publish import json_bytes
from nli_spark.rows import Rows, SparkRows
from nli_spark.run import Run
from nli_spark.storage import Location
from nli_spark.studies.prediction import annotated_for, score_rows

_TEXTS, _ANNOTATOR = "held-out.parquet", "held-out.json"


def is_held_out(catalog: Catalog, share: float) -> np.ndarray:
    """Depends on the author or text alone, and not on the seed or source. Stored registries rely on this hash."""

    def falls_below(name: str) -> bool:
        return bool(name) and int.from_bytes(sha256(name.encode()).digest()[:8]) < share * 2**64

    rows = zip(*(catalog[name] for name in ("author", "digest", "second_author", "second_digest")), strict=True)
    return np.array([falls_below(row[0] or row[1]) or falls_below(row[2] or row[3]) for row in rows])


def freeze(run: Run, corpus: Corpus, folder: Location) -> None:
    texts = corpus.frame(run.spark, "text", "conllu").join(corpus.numbers(run.spark, "id", *METADATA), "doc", "inner")
    run.workspace.write(texts.coalesce(run.workspace.cores), folder / _TEXTS)
    annotator, *others = {corpus.annotators[source] for source in corpus.catalog.counts("source")}
    (folder / _ANNOTATOR).write_bytes(
        json_bytes({"annotator": annotator.record() if annotator and not others else None})
    )


@dataclass(frozen=True)
class Frozen:
    source: Input
    surveyed: Rows
    catalog: Catalog

    @staticmethod
    def read(run: Run, folder: Location) -> "Frozen":
        from pyspark.sql import functions as F

        added = {
            "file": F.lit(""),
            "row": F.col("doc").cast("long"),
            "key": F.col("doc").cast("string"),
            "excluded": F.lit(""),
        }
        frame = run.workspace.spark.read.parquet((folder / _TEXTS).pattern).withColumns(added).select(DOCUMENTS.names)
        stored = json.loads((folder / _ANNOTATOR).read_bytes())["annotator"]
        source = Input(folder.uri, str(folder), SparkRows(frame), annotator=stored and Annotator.from_record(stored))
        surveyed = survey(run, source)
        catalog = Catalog.from_table(surveyed.collect(CATALOGUED).sort_by("row"))
        unmerged = dict.fromkeys(["second_key", "second_author", "second_digest"], "")
        return Frozen(source, surveyed, catalog.with_columns(source=source.name, **unmerged))

    def answers(self, run: Run, model: Model) -> np.ndarray:
        scored = score_rows(annotated_for(run, self.source, model), model).collect(["row", "predicted"])
        return scored.sort_by("row")["predicted"].fill_null("").to_numpy()


def resembles(corpus: Corpus, sets: list[Frozen]) -> np.ndarray:
    """Which documents are copies or near copies of a text in these sets."""
    # The sets go first, since a text is paired with the first that it overlaps.
    both = Catalog.concatenate([*(one.catalog for one in sets), corpus.catalog])
    rows = corpus.rows | {one.source.name: one.surveyed for one in sets}
    frozen = len(both) - len(corpus.catalog)
    near = find_overlap(Corpus(both, rows, [], {})).near
    return both.copies_of(np.append(np.arange(frozen), near[near.min(axis=1) < frozen]))[frozen:]
