"""Extracts, once, every stream and family that some block of features reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from nli_spark import progress
from nli_spark.annotation.annotating import annotate_corpus
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.survey import SURVEYED
from nli_spark.errors import InputError
from nli_spark.features.counting import AppliedFamilies
from nli_spark.features.encoding import NEEDS_COUNTS, Raw
from nli_spark.features.families import FAMILIES, metadata
from nli_spark.features.mining import CountedCharacters, MinedStream, find_ngrams
from nli_spark.features.sources import layers_for
from nli_spark.features.spark_table import SparkTable
from nli_spark.features.table import FeatureTable
from nli_spark.features.vectors import Part, by_source, collect_matrix
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.recipe import Block
from nli_spark.run import Run
from nli_spark.text.names import mask_names

NO_FEATURES = "No n-gram of the wanted lengths recurs in the training texts. Add essays, or lower min_df or n_min."


@dataclass(frozen=True)
class Extracted:
    """The features stay in Spark until `table` is asked for."""

    run: Run
    corpus: Corpus  # annotated and masked, as the features saw it
    streams: dict[str, MinedStream | CountedCharacters]
    counted_streams: set[str]  # those for which presence is not enough
    families: AppliedFamilies | None

    @cached_property
    def vocabularies(self) -> dict[str, Vocabulary]:
        of_streams = {name: stream.vocabulary for name, stream in self.streams.items()}
        return of_streams | (self.families.vocabularies if self.families else {})

    @cached_property
    def table(self) -> FeatureTable | SparkTable:
        is_broadcast = self._is_broadcast()
        progress.detail("Assembling vectors")
        rows, sizes = len(self.corpus.catalog), {name: stream.sizes for name, stream in self.streams.items()}
        parts = [
            Part(stream.vectors(counted=name in self.counted_streams), {name: sum(stream.sizes)})
            for name, stream in self.streams.items()
        ]
        measures = self.families.measures() if self.families else {}
        if self.families and (vocabularies := self.families.vocabularies):
            parts.append(Part(self.families.counts(), {name: len(one) for name, one in vocabularies.items()}))
        if not is_broadcast:
            return SparkTable.of(self.run.workspace, rows, sizes, parts, measures)
        sources: dict[str, Raw] = dict(measures)
        for frame, widths in parts:
            sources |= by_source(collect_matrix(frame, (rows, sum(widths.values()))), widths)
        return FeatureTable(sizes, sources)

    def _is_broadcast(self) -> bool:
        fitting = self.run.study.fitting
        if fitting.engine != "auto":
            return fitting.engine == "liblinear"
        # An entry is a column's number, and a byte or a count.
        size = sum(one.entries * (8 if name in self.counted_streams else 5) for name, one in self.streams.items())
        megabytes = (size + (8 * self.families.entries if self.families else 0)) / 2**20
        fits, limit = megabytes <= fitting.broadcast_mb, f"fitting.broadcast_mb ({fitting.broadcast_mb:g})"
        choice = f"within {limit}, so it is broadcast" if fits else f"over {limit}, so Spark ML fits it"
        progress.stage(message := f"The matrix takes {megabytes:,.1f} MB: {choice}")
        if not fits:
            self.run.journal.note(f"{message}.")
        return fits


def extract(run: Run, corpus: Corpus, blocks: Sequence[Block], *, masked: bool = False) -> Extracted:
    _check_metadata(run, corpus, blocks)
    corpus = annotate_corpus(run, corpus, layers_for(blocks))
    corpus = without_names(corpus) if masked else corpus
    streams: dict[str, MinedStream | CountedCharacters] = {}
    for name in dict.fromkeys(block.stream for block in blocks if block.family == "ngrams"):
        readers = [block for block in blocks if block.source == name]
        min_df, max_n = min(block.min_df for block in readers), max(block.n_max for block in readers)
        streams[name] = find_ngrams(run, corpus, name, min_df=min_df, max_n=max_n)
    families = None
    if others := [block for block in blocks if block.family != "ngrams"]:
        wanted = {block.source: FAMILIES[block.source] for block in others}
        families = AppliedFamilies.to(run, corpus, wanted, min(block.min_df for block in others))
    elif not any(sum(streams[block.stream].sizes[block.n_min - 1 :]) for block in blocks):
        raise InputError(NO_FEATURES)
    counted = {block.source for block in blocks if block.weighting in NEEDS_COUNTS}
    return Extracted(run, corpus, streams, counted, families)


def without_names(corpus: Corpus) -> Corpus:
    """For after annotation, so that a parser sees the real words."""
    return replace(corpus, rows={name: rows.map(mask_names, SURVEYED) for name, rows in corpus.rows.items()})


def _check_metadata(run: Run, corpus: Corpus, blocks: Sequence[Block]) -> None:
    for name in sorted({block.family for block in blocks} & metadata.FAMILIES.keys()):
        if not corpus.catalog.has(name):
            raise InputError(f"The recipe uses the {name}, and no document has one. Try --column {name}=NAME.")
        run.journal.warn(
            f"The {name} is a feature here. It can leak the label, and says nothing of an essay's language."
        )
