"""Chooses the annotator of a run, and fills in the column `conllu` wherever it is wanted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path

import pyarrow as pa

from nli_spark.annotation import spacy_pipeline
from nli_spark.annotation.in_process import ANNOTATED_SCHEMA, NEEDS_CONLLU_MESSAGE, annotate_batch, annotator_inputs
from nli_spark.annotation.language import describe_share, foreign_share
from nli_spark.annotation.spacy_pipeline import DEFAULT_MODEL
from nli_spark.annotation.spark_nlp_pipeline import SparkNlpPipeline
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.survey import TOKENISED_SCHEMA
from nli_spark.errors import InputError, plural
from nli_spark.feedback.journal import Journal
from nli_spark.readers.reading import Input
from nli_spark.readers.schema import DOCUMENT_SCHEMA
from nli_spark.runners.cache import Cache, CachedComputation, describe_cache_use, text_hash
from nli_spark.runners.interface import Rows, Runner, ShipFiles
from nli_spark.settings.study import AnnotatorChoice
from nli_spark.text.annotator import USER_CONLLU, Annotator
from nli_spark.text.preparation import NO_PREPARATION, Preparation
from nli_spark.text.schemes import require_known_labels
from nli_spark.text.words import words

# A pipeline does not suit a corpus if more than this share of the texts are clearly in another language.
MAX_FOREIGN_SHARE = 0.2
# An input to score of at most this many bytes is annotated directly, without the cache.
MAX_UNCACHED_BYTES = 500_000
# Parsing is slow, so small batches keep the cores equally busy.
TEXTS_PER_CALL = 50
# About half a minute of parsing.
CHARACTERS_PER_TASK = 1_200_000
AnnotateFunction = Callable[[Rows], Rows]  # from (hash, text) to (hash, conllu)


@dataclass(frozen=True)
class AnnotationService:
    """Chooses and runs the annotator for a run, and caches its results."""

    choice: AnnotatorChoice
    cache: Cache
    runner: Runner
    journal: Journal

    @cached_property
    def _load_spark_nlp(self) -> Callable[[str, str, bool], SparkNlpPipeline]:
        """Return a memoised loader, since loading a pipeline takes many seconds."""
        return lru_cache(partial(SparkNlpPipeline.load, self.runner))

    def choose_annotator(self, corpus: Corpus) -> Annotator:
        """Return the recipe's annotator. If it names none, return the one that annotated the corpus, or else spaCy."""
        choice = self.choice
        stored = next(filter(None, corpus.annotators.values()), None)
        if choice.kind == "conllu":
            return USER_CONLLU
        if choice.is_unspecified and stored:
            return stored
        if choice.kind != "spark-nlp":
            return spacy_pipeline.describe(choice.model or DEFAULT_MODEL, pretokenized=choice.pretokenized)
        if not choice.model:
            raise InputError("Spark NLP needs a pipeline. Give its folder or name with --set annotator.model=NAME.")
        return self._load_spark_nlp(choice.model, choice.language, choice.pretokenized).annotator

    def find_suitable_annotator(self, corpus: Corpus) -> Annotator | None:
        """Return `choose_annotator(corpus)` if an annotator was chosen or the corpus is already annotated.

        Otherwise return an installed spaCy pipeline for the texts' language, or None if there is none.
        """
        if not self.choice.is_unspecified or any(corpus.annotators.values()):
            return self.choose_annotator(corpus)
        sample = corpus.sample_words()
        for model in sorted(spacy_pipeline.installed_models(), key=lambda model: model != DEFAULT_MODEL):
            annotator = spacy_pipeline.describe(model, pretokenized=False)
            if "tags" in annotator.layers and foreign_share(sample, annotator.language, default=1) <= MAX_FOREIGN_SHARE:
                return annotator
        return None

    def require_known_scheme(self, corpus: Corpus) -> None:
        """Check, before any parsing, that the tree-shape measures support the parser's dependency labels."""
        annotator = self.choose_annotator(corpus)
        if annotator.kind == "spacy" and not all(corpus.annotators.values()):
            require_known_labels(spacy_pipeline.dependency_labels(annotator.model), annotator.model)

    def annotate_corpus(
        self,
        corpus: Corpus,
        layers: frozenset[str],
        annotator: Annotator | None = None,
        *,
        preparation: Preparation = NO_PREPARATION,
    ) -> Corpus:
        """Return the corpus with these annotation layers. Only the documents in the catalog are annotated."""
        if not layers:
            return corpus
        requested = replace(annotator or self.choose_annotator(corpus), layers=layers)
        stored = [existing for existing in corpus.annotators.values() if existing and existing.covers(requested)]
        if stored and not stored[0].is_reusable_for(requested):  # match whether the stored annotation was parsed
            requested = replace(requested, layers=stored[0].layers)
        unannotated_inputs = [
            name
            for name, existing in corpus.annotators.items()
            if not (existing and existing.is_reusable_for(requested))
        ]
        if not unannotated_inputs:
            return replace(corpus, annotator=requested)

        annotator, annotate = self._load_annotator(requested, corpus.sample_words())
        sources = [corpus.rows_in_use(name) for name in unannotated_inputs]
        annotated = self._annotate_with_cache(annotator, annotate, sources, TOKENISED_SCHEMA, preparation)
        rows = corpus.rows | dict(zip(unannotated_inputs, annotated, strict=True))
        annotators = corpus.annotators | dict.fromkeys(unannotated_inputs, annotator)
        return replace(corpus, rows=rows, annotators=annotators, annotator=annotator)

    def annotate_input(self, source: Input, requested: Annotator, preparation: Preparation, *, lazily: bool) -> Rows:
        """Annotate an input that a model will score.

        With `lazily`, the rows must not depend on the run's scratch space, so they bypass the cache.
        """
        rows = source.rows
        if source.is_streaming and requested.kind == "spark-nlp":
            raise InputError("A model that needs Spark NLP cannot score a stream. Call predict in foreachBatch.")
        sample = [] if source.is_streaming else rows.select("text").head(200)["text"].to_pylist()
        annotator, annotate = self._load_annotator(requested, list(map(words, sample)))
        if annotator.kind == "spacy" and (lazily or source.text_bytes <= MAX_UNCACHED_BYTES):
            local_annotator = _distribute(annotator, self.runner.ship_files)
            return rows.map(
                lambda batch: annotate_batch(local_annotator(), preparation, batch), DOCUMENT_SCHEMA, TEXTS_PER_CALL
            )
        if not lazily:
            return self._annotate_with_cache(annotator, annotate, [rows], DOCUMENT_SCHEMA, preparation)[0]
        rows = _with_inputs(rows, DOCUMENT_SCHEMA, annotator, preparation)
        return _join_conllu(rows, annotate(rows.select("hash", text="input")), DOCUMENT_SCHEMA)

    def _load_annotator(self, requested: Annotator, sample: list[list[str]]) -> tuple[Annotator, AnnotateFunction]:
        """Return the installed annotator, with the layers that it must produce, and a function that runs it."""
        if requested.kind == "conllu":
            raise InputError(NEEDS_CONLLU_MESSAGE)
        model = self.choice.model or requested.model
        layers = requested.layers | {"tags"}
        if requested.kind == "spark-nlp":
            pipeline = self._load_spark_nlp(model, requested.language, requested.pretokenized)
            installed = pipeline.annotator
            annotate = partial(pipeline.annotate, layers)
        else:
            installed = spacy_pipeline.describe(model, pretokenized=requested.pretokenized)
            annotate = partial(_annotate_with_spacy, replace(installed, layers=layers), self.runner.ship_files)
        requested.require_same(installed)
        installed.require_layers(requested.layers)
        share = foreign_share(sample, requested.language, default=0)
        if share > MAX_FOREIGN_SHARE:
            self.journal.refuse(
                "other-language",
                f"{describe_share(share)} of the texts are clearly not in the language of {requested.model} "
                f"({requested.language}), so their tags would be unreliable. Choose a pipeline for their language "
                "with --set annotator.model=NAME.",
            )
        return replace(installed, layers=layers), annotate

    def _annotate_with_cache(
        self,
        annotator: Annotator,
        annotate: AnnotateFunction,
        sources: list[Rows],
        schema: pa.Schema,
        preparation: Preparation,
    ) -> list[Rows]:
        sources = [
            self.runner.distribute(_with_inputs(rows, schema, annotator, preparation)).persist() for rows in sources
        ]
        texts = sources[0].union(*sources[1:]).select("hash", text="input")
        cores = self.runner.cores

        def compute(uncached: Rows) -> Rows:
            return annotate(uncached.sort_by("core", cores, cores).select("hash", "text")).select(
                "hash", value="conllu"
            )

        layers = sorted(
            spacy_pipeline.layers_to_compute(annotator.layers) if annotator.kind == "spacy" else annotator.layers
        )
        name = f"{annotator} {' '.join(layers)}"
        computation = CachedComputation(
            name, [annotator.identity, layers], compute, pa.string(), CHARACTERS_PER_TASK, "Annotating"
        )
        conllu_rows, n_computed = self.cache.get_or_compute(computation, texts)
        self.journal.note(f"Annotated {plural(n_computed, 'text')} with {annotator}{describe_cache_use(n_computed)}.")
        return [_join_conllu(rows, conllu_rows.select("hash", conllu="value"), schema).persist() for rows in sources]


def _join_conllu(rows: Rows, conllu_rows: Rows, schema: pa.Schema) -> Rows:
    other_columns = [name for name in schema.names if name != "conllu"]
    return rows.select(*other_columns, "hash").join(conllu_rows, "hash").select(*schema.names)


def _with_inputs(rows: Rows, schema: pa.Schema, annotator: Annotator, preparation: Preparation) -> Rows:
    """Add the text that the annotator is to read, as `input`, and its `hash`."""
    schema = pa.schema([*schema, ("hash", pa.string()), ("input", pa.string())])
    return rows.map(partial(_add_input_and_hash, preparation, annotator.pretokenized, schema), schema)


def _add_input_and_hash(
    preparation: Preparation, pretokenized: bool, schema: pa.Schema, documents: pa.RecordBatch
) -> pa.RecordBatch:
    inputs = annotator_inputs(preparation.prepare_for_annotation(documents), pretokenized=pretokenized)
    hashes = list(map(text_hash, inputs))
    return pa.RecordBatch.from_arrays([*documents.select(schema.names[:-2]).columns, hashes, inputs], schema=schema)


def _distribute(annotator: Annotator, share: ShipFiles) -> Callable[[], Annotator]:
    """Return a function that gives a task the annotator, with a model path that is valid on its machine.

    A pipeline in a folder is shipped to that machine. One in a package must be installed there already.
    """
    folder = Path(annotator.model)
    if not folder.is_absolute():
        return lambda: annotator
    local_folder = share(sorted(folder.iterdir()), f"spacy-{text_hash(annotator.version)[:16]}")
    return lambda: replace(annotator, model=str(local_folder()))


def _annotate_with_spacy(annotator: Annotator, share: ShipFiles, texts: Rows) -> Rows:
    local_annotator = _distribute(annotator, share)

    def annotate_texts(batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch(
            [batch["hash"], spacy_pipeline.annotate(local_annotator(), batch["text"].to_pylist())], ANNOTATED_SCHEMA
        )

    return texts.map(annotate_texts, ANNOTATED_SCHEMA, TEXTS_PER_CALL)
