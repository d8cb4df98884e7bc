"""Runs feature blocks over a whole corpus for training, or over one batch of texts for prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from nli_spark.corpus.loading import Corpus
from nli_spark.errors import plural
from nli_spark.features.blocks.block import Block, blocks_by_source
from nli_spark.features.encoding import COUNT_WEIGHTINGS
from nli_spark.features.mining import RecurringVocabulary
from nli_spark.features.texts import Texts
from nli_spark.features.values import Values
from nli_spark.feedback import progress
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.runners.cache import Cache, text_hash
from nli_spark.runners.columns import serialize
from nli_spark.runners.interface import Rows
from nli_spark.settings.study import Limits
from nli_spark.text.preparation import NO_PREPARATION, Preparation

# A shard is a serialized pair: some document numbers, and those documents' values keyed by source.
_SHARD_SCHEMA = pa.schema([("shard", pa.binary())])
# Shards are large because each has an overhead per feature. Unless texts are short, a call's byte limit applies first.
_MAX_DOCUMENTS_PER_SHARD = 25_000
_DOC_FIELD = pa.field("doc", pa.int32())


@dataclass(frozen=True)
class Extraction:
    """The vocabularies and sharded feature values of a corpus, with their estimated size."""

    vocabularies: dict[str, Vocabulary]
    shards: Rows  # not yet computed if the runner is lazy
    entries: int  # stored entries, summed over all sources
    megabytes: float


def extract(
    corpus: Corpus, blocks: Sequence[Block], preparation: Preparation, limits: Limits, cache: Cache
) -> Extraction:
    """Extract the blocks' vocabularies and values. The corpus must already have the annotation that they need."""
    sources = blocks_by_source(blocks)
    columns = extract_columns(corpus, [block for block in sources.values() if not block.is_cached], preparation)
    recurring_by_source: dict[str, RecurringVocabulary] = {}
    for block_type in dict.fromkeys(type(block) for block in blocks):
        recurring_by_source |= block_type.build_vocabularies(
            [block for block in blocks if type(block) is block_type], corpus, columns, limits
        )
    if any(block.is_cached for block in blocks):
        cached_rows = with_cached_columns(
            corpus.documents("text", "conllu"), pa.schema([_DOC_FIELD]), blocks, preparation, cache
        )
        columns = columns.join(cached_rows, "doc").sort_by("doc", len(corpus.catalog))

    progress.detail("Assembling vectors")
    vocabularies = {source: recurring.vocabulary for source, recurring in recurring_by_source.items()}
    n_bytes = len(corpus.catalog) * sum(block.bytes_per_text for block in sources.values())
    n_entries = n_bytes  # a dense entry is one byte
    for source, recurring in recurring_by_source.items():
        n_entries += recurring.entries
        # An entry is a 4-byte column index, plus a 4-byte count or a 1-byte presence flag.
        n_bytes += recurring.entries * (8 if sources[source].weighting in COUNT_WEIGHTINGS else 5)
    return Extraction(
        vocabularies,
        columns.map(partial(_serialize_shard, blocks, vocabularies), _SHARD_SCHEMA, _MAX_DOCUMENTS_PER_SHARD),
        n_entries,
        n_bytes / 2**20,
    )


def extract_columns(corpus: Corpus, blocks: Sequence[Block], preparation: Preparation = NO_PREPARATION) -> Rows:
    """Return rows with `doc` and one extracted column per block. The blocks must have distinct sources."""
    if [block.source for block in blocks] == ["word"] and preparation == NO_PREPARATION:  # tokenized by the survey
        return corpus.documents("words").select("doc", word="words")
    progress.stage(f"Extracting features from {plural(len(corpus.catalog), 'document')}")
    schema = pa.schema([_DOC_FIELD, *((block.source, block.column_type) for block in blocks)])
    inputs = dict.fromkeys([*preparation.input_columns, *(name for block in blocks for name in block.input_columns)])

    def extract_batch(documents: pa.RecordBatch) -> pa.RecordBatch:
        texts = Texts(documents, preparation)
        return pa.record_batch([documents["doc"], *(block.extract(texts) for block in blocks)], schema)

    batch_size = min((block.texts_per_call for block in blocks), default=Block.texts_per_call)
    return (
        corpus.documents(*inputs).sort_by("doc", len(corpus.catalog)).map(extract_batch, schema, batch_size).persist()
    )


def with_cached_columns(
    rows: Rows, base_schema: pa.Schema, blocks: Sequence[Block], preparation: Preparation, cache: Cache
) -> Rows:
    """Return rows with the columns of `base_schema`, plus one column for each cached source."""
    schema = pa.schema([*base_schema, ("hash", pa.string()), ("input", pa.string())])

    def with_input(documents: pa.RecordBatch) -> pa.RecordBatch:
        texts = preparation(documents)["text"].fill_null("").to_pylist()
        return pa.record_batch(
            [*documents.select(base_schema.names).columns, list(map(text_hash, texts)), texts], schema
        )

    rows = cache.runner.distribute(rows.map(with_input, schema)).persist()
    joined = rows.select(*base_schema.names, "hash")
    cached_blocks = blocks_by_source(block for block in blocks if block.is_cached)
    for source, block in cached_blocks.items():
        cached_values = block.extract_with_cache(rows.select("hash", text="input"), cache)
        joined = joined.join(cached_values.select("hash", **{source: "value"}), "hash")
    return joined.select(*base_schema.names, *cached_blocks)


def extract_values(texts: Texts, blocks: Sequence[Block], vocabularies: Mapping[str, Vocabulary]) -> dict[str, Values]:
    """Return the feature values of one batch of texts, keyed by source."""
    values = {}
    for source, block in blocks_by_source(blocks).items():
        is_precomputed = block.is_cached and source in texts.documents.schema.names
        column = texts.documents[source] if is_precomputed else block.extract(texts)
        values[source] = block.values(column, vocabularies.get(source))
    return values


def _serialize_shard(
    blocks: Sequence[Block], vocabularies: Mapping[str, Vocabulary], columns: pa.RecordBatch
) -> pa.RecordBatch:
    values = {
        name: block.values(columns[name], vocabularies.get(name)) for name, block in blocks_by_source(blocks).items()
    }
    return pa.record_batch([[serialize((columns["doc"].to_numpy(), values))]], _SHARD_SCHEMA)
