"""Chooses the annotator of a run, and fills in the column `conllu` wherever it is wanted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from hashlib import blake2b
from typing import TYPE_CHECKING

import pyarrow as pa

from nli_spark.annotation import spacy_pipeline
from nli_spark.annotation.in_process import NEEDS_CONLLU, annotate_batch, annotator_inputs
from nli_spark.annotation.language import foreign_share
from nli_spark.annotation.spacy_pipeline import DEFAULT_MODEL, SpacyAnnotate
from nli_spark.annotation.spark_nlp_pipeline import SparkNlpPipeline
from nli_spark.annotator import GIVEN, Annotator
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.schema import DOCUMENTS
from nli_spark.corpus.survey import SURVEYED
from nli_spark.errors import InputError
from nli_spark.rows import Rows, SparkRows
from nli_spark.run import Run

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Texts are not in a pipeline's language when more than this share of them plainly are not.
MOST_FOREIGN = 0.2

_ANNOTATED = pa.schema([("hash", pa.string()), ("conllu", pa.string())])


def choose_annotator(run: Run, corpus: Corpus) -> Annotator:
    """The recipe's; or, where it leaves that open, the one that the corpus was annotated with, or else spaCy."""
    wanted = run.recipe.annotator
    stored = next(filter(None, corpus.annotators.values()), None)
    if wanted.kind == "conllu":
        return GIVEN
    if wanted.is_open and stored:
        return stored
    if wanted.kind != "spark-nlp":
        return spacy_pipeline.describe(wanted.model or DEFAULT_MODEL, pretokenized=wanted.pretokenized)
    if not wanted.model:
        raise InputError("Spark NLP needs a pipeline. Give its folder or name with --set annotator.model=NAME.")
    return SparkNlpPipeline.load(run, wanted.model, wanted.language, pretokenized=wanted.pretokenized).annotator


def find_fitting_annotator(run: Run, corpus: Corpus) -> Annotator | None:
    """As `choose_annotator`; but where nothing was asked for, any installed pipeline in the texts' language."""
    if not run.recipe.annotator.is_open or any(corpus.annotators.values()):
        return choose_annotator(run, corpus)
    sample = corpus.sample_words()
    for model in sorted(spacy_pipeline.installed_models(), key=lambda model: model != DEFAULT_MODEL):
        annotator = spacy_pipeline.describe(model, pretokenized=False)
        if "tags" in annotator.layers and foreign_share(sample, annotator.language, unknown=1) <= MOST_FOREIGN:
            return annotator
    return None


def annotate_corpus(run: Run, corpus: Corpus, layers: frozenset[str], annotator: Annotator | None = None) -> Corpus:
    """Only documents that are in the catalog are annotated."""
    if not layers:
        return corpus
    annotator = annotator or choose_annotator(run, corpus)
    lacking = [name for name, stored in corpus.annotators.items() if not serves(stored, annotator, layers)]
    if not lacking:
        return replace(corpus, annotator=replace(annotator, layers=layers))
    engine = Engine.start(run, annotator, layers)
    warn_if_foreign(run, annotator, corpus.sample_words())
    annotated = engine.annotate({name: corpus.rows_in_use(name) for name in lacking}, SURVEYED)
    annotators = corpus.annotators | dict.fromkeys(lacking, engine.annotator)
    return replace(corpus, rows=corpus.rows | annotated, annotators=annotators, annotator=engine.annotator)


def serves(stored: Annotator | None, wanted: Annotator, layers: frozenset[str]) -> bool:
    """Where the user says that the annotation is given, it may have come from anywhere."""
    return stored is not None and layers <= stored.layers and wanted.identity in (GIVEN.identity, stored.identity)


def warn_if_foreign(run: Run, annotator: Annotator, sample: list[list[str]]) -> None:
    if (share := foreign_share(sample, annotator.language, unknown=0)) > MOST_FOREIGN:
        run.journal.warn(
            f"About {share:.0%} of the texts are plainly not in the language of {annotator.model} "
            f"({annotator.language}), so their tags mean little. Choose a pipeline with --set annotator.model=NAME."
        )


@dataclass(frozen=True)
class Engine:
    """An annotator that is here and can run, with the layers that it is to make."""

    run: Run
    annotator: Annotator
    annotate_frame: Callable[[DataFrame], DataFrame]

    @staticmethod
    def start(run: Run, wanted: Annotator, layers: frozenset[str]) -> Engine:
        if wanted.kind == "conllu":
            raise InputError(NEEDS_CONLLU)
        model, pretokenized = run.recipe.annotator.model or wanted.model, wanted.pretokenized
        if wanted.kind == "spark-nlp":
            pipeline = SparkNlpPipeline.load(run, model, wanted.language, pretokenized=pretokenized)
            found, annotate = pipeline.annotator, partial(pipeline.annotate, layers=layers)
        else:
            found = spacy_pipeline.describe(model, pretokenized=pretokenized)
            annotate = partial(_with_spacy, SpacyAnnotate(found, layers))
        wanted.require_same(found)
        found.require(layers)
        return Engine(run, replace(found, layers=layers | {"tags"}), annotate)

    def annotate_lazily(self, rows: Rows) -> Rows:
        if self.annotator.kind == "spacy":
            return rows.map(partial(annotate_batch, self.annotator), DOCUMENTS)
        frame = rows.to_frame(self.run.spark, DOCUMENTS.names).drop("conllu")
        known = self.annotate_frame(frame.selectExpr("key hash", "text")).withColumnRenamed("hash", "key")
        return SparkRows(frame.join(known, "key", "inner").select(DOCUMENTS.names))

    def annotate(self, sources: dict[str, Rows], schema: pa.Schema) -> dict[str, Rows]:
        """Rows of this schema, with `conllu` filled in."""
        from pyspark.sql import DataFrame

        from nli_spark.annotation.cache import Cache

        spark, cut = self.run.spark, self.run.workspace.cut
        prepared = pa.schema([*schema, ("hash", pa.string()), ("input", pa.string())])
        prepare = partial(_prepare, self.annotator.pretokenized, prepared)
        names = [name for name in prepared.names if name != "conllu"]
        frames = {name: cut(rows.map(prepare, prepared).to_frame(spark, names)) for name, rows in sources.items()}
        texts = reduce(DataFrame.unionByName, frames.values()).selectExpr("hash", "input text")
        known = Cache(self.run, self.annotator).annotate(texts, self.annotate_frame)
        return {
            name: SparkRows(cut(frame.join(known, "hash", "inner").select(schema.names)))
            for name, frame in frames.items()
        }


def _prepare(pretokenized: bool, schema: pa.Schema, documents: pa.RecordBatch) -> pa.RecordBatch:
    inputs = annotator_inputs(documents, pretokenized=pretokenized)
    hashes = [blake2b(text.encode(), digest_size=16).hexdigest() for text in inputs]
    return pa.RecordBatch.from_arrays([*documents.select(schema.names[:-2]).columns, hashes, inputs], schema=schema)


def _with_spacy(annotate: SpacyAnnotate, texts: DataFrame) -> DataFrame:
    def convert(batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays([batch["hash"], annotate(batch["text"].to_pylist())], schema=_ANNOTATED)

    return SparkRows(texts).map(convert, _ANNOTATED).frame
