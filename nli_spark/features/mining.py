"""Builds vocabularies from what recurs in a corpus: the n-grams of a stream, or the items of feature families."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError, plural, quote_list
from nli_spark.feedback import progress
from nli_spark.ngrams.characters import FREQUENCIES_SCHEMA, MAX_COUNTED_N, character_vocabulary, count_characters
from nli_spark.ngrams.copies import LONG_NGRAM_TOKENS, TooMuchCopiedError, count_long_ngrams, top_documents
from nli_spark.ngrams.recurrence import Recurrence
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.runners.interface import MinedNgrams, Rows
from nli_spark.text.streams import CHARACTER_STREAMS

NO_FEATURES_MESSAGE = (
    "No n-gram of the requested lengths recurs in the training texts. Add essays, or lower the setting min_df or n_min."
)
# A text's items are joined by this separator, so no item may contain it.
ITEM_SEPARATOR = "\n"
CHARACTERS_PER_WORD = 6
# The larger a batch, the fewer times the same item is counted and sent.
_DOCUMENTS_PER_BATCH = 2000


class RecurringVocabulary(NamedTuple):
    """A vocabulary of recurring n-grams or items, and the number of matrix entries that it produces."""

    vocabulary: Vocabulary
    entries: int  # the sum of the document frequencies


def recurring_ngrams(corpus: Corpus, tokens: Rows, stream: str, recurrence: Recurrence) -> RecurringVocabulary:
    """Find the recurring n-grams in rows of (doc, tokens)."""
    if stream not in CHARACTER_STREAMS or not recurrence.max_n or recurrence.max_n > MAX_COUNTED_N:
        mined = mine_stream(corpus, tokens, stream, recurrence)
        return RecurringVocabulary(mined.vocabulary(), mined.entries)
    progress.stage(f"Counting character n-grams in {plural(len(corpus.catalog), 'document')}")
    batch_frequencies = tokens.map(
        partial(count_characters, recurrence.max_n), FREQUENCIES_SCHEMA, _DOCUMENTS_PER_BATCH
    )
    frequencies = batch_frequencies.sum_by("item", "df", recurrence.min_df)
    return RecurringVocabulary(character_vocabulary(frequencies["item"]), pc.sum(frequencies["df"]).as_py() or 0)


def recurring_items(extracted: Rows, families: Sequence[str], min_df: int) -> dict[str, RecurringVocabulary]:
    """Return each family's vocabulary. Items need no self-join, so one frequency filter covers all families."""
    frequencies = (
        extracted.select(*families)
        .map(_count_items, FREQUENCIES_SCHEMA, _DOCUMENTS_PER_BATCH)
        .sum_by("item", "df", min_df)
    )
    vocabularies = {}
    for family in families:
        prefix = family + ITEM_SEPARATOR
        family_items = frequencies.filter(pc.starts_with(frequencies["item"], prefix)).sort_by("item")
        items = pc.utf8_slice_codeunits(family_items["item"], len(prefix)).to_pylist()
        vocabularies[family] = RecurringVocabulary(
            Vocabulary.from_items(items), pc.sum(family_items["df"]).as_py() or 0
        )
    return vocabularies


def mine_stream(corpus: Corpus, tokens: Rows, stream: str, recurrence: Recurrence) -> MinedNgrams:
    """Mine the recurring n-grams of a token stream. Raise InputError if the corpus has too much copied text."""
    catalog = corpus.catalog
    n_words = int(catalog["length"].sum())
    n_tokens = n_words * CHARACTERS_PER_WORD if stream in CHARACTER_STREAMS else n_words
    try:
        _check_identical_texts(catalog, recurrence)
        progress.stage(f"Mining {stream} n-grams in {plural(len(catalog), 'document')}, {plural(n_words, 'word')}")
        mined = corpus.runner.mine(tokens, n_tokens, recurrence)
    except TooMuchCopiedError as error:
        raise InputError(
            f"Copied text would yield over {recurrence.max_long_ngrams:,} long n-grams, most of them in "
            f"{quote_list(catalog['id'][error.docs], 4)}. Remove the copies, pass --max-n {LONG_NGRAM_TOKENS} to "
            "limit their length, or raise limits.copied_ngrams with --set."
        ) from None
    counts = mined.counts
    longest = f", the longest of {plural(len(counts), 'token')}" if sum(counts) else ""
    progress.stage(f"Mined {plural(sum(counts), 'recurring n-gram')}{longest}")
    return mined


def _count_items(documents: pa.RecordBatch) -> pa.RecordBatch:
    items = [
        family + ITEM_SEPARATOR + item
        for family, texts in documents.to_pydict().items()
        for text in filter(None, texts)
        for item in set(text.split(ITEM_SEPARATOR))
    ]
    return pa.RecordBatch.from_arrays(
        pc.value_counts(pa.array(items, pa.string())).flatten(), schema=FREQUENCIES_SCHEMA
    )


def _check_identical_texts(catalog: Catalog, recurrence: Recurrence) -> None:
    """Raise TooMuchCopiedError before mining if exact duplicates alone exceed the limit on long n-grams."""
    codes = catalog.codes("digest", "second_digest")
    long_ngrams = count_long_ngrams(catalog["length"], recurrence.max_n) * (
        np.bincount(codes)[codes] >= recurrence.min_df
    )
    if long_ngrams.sum() > recurrence.max_long_ngrams:
        raise TooMuchCopiedError(top_documents(np.arange(len(catalog)), long_ngrams))
