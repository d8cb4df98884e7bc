"""Builds vocabularies from what recurs in a corpus: the n-grams of a stream, or the items of feature families."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError, listing, plural
from nli_spark.feedback import progress
from nli_spark.ngrams.characters import FREQUENCIES, LONGEST_COUNTED, character_vocabulary, count_characters
from nli_spark.ngrams.copies import LONG, TooMuchCopiedError, long_ngrams_in, top_documents
from nli_spark.ngrams.recurrence import Recurrence
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.runners.interface import Mined, Rows
from nli_spark.text.streams import CHARACTER_STREAMS

NO_FEATURES = "No n-gram of the wanted lengths recurs in the training texts. Add essays, or lower min_df or n_min."
# A text's items are joined by this separator, so no item may contain it.
BETWEEN_ITEMS = "\n"
CHARACTERS_PER_WORD = 6
# The larger a batch, the fewer times the same item is counted and sent.
_DOCUMENTS_AT_ONCE = 2000


class RecurringVocabulary(NamedTuple):
    """A vocabulary of recurring n-grams or items, and the number of matrix entries that it produces."""

    vocabulary: Vocabulary
    entries: int  # the sum of the document frequencies


def recurring_ngrams(corpus: Corpus, extracted: Rows, stream: str, recurrence: Recurrence) -> RecurringVocabulary:
    tokens = extracted.select("doc", tokens=stream)
    if stream not in CHARACTER_STREAMS or not recurrence.max_n or recurrence.max_n > LONGEST_COUNTED:
        mined = mine_stream(corpus, tokens, stream, recurrence)
        return RecurringVocabulary(mined.vocabulary(), mined.entries)
    progress.stage(f"Counting character n-grams in {plural(len(corpus.catalog), 'document')}")
    counted = tokens.map(partial(count_characters, recurrence.max_n), FREQUENCIES, _DOCUMENTS_AT_ONCE)
    found = counted.sum_by("item", "df", recurrence.min_df)
    return RecurringVocabulary(character_vocabulary(found["item"]), pc.sum(found["df"]).as_py() or 0)


def recurring_items(extracted: Rows, families: Sequence[str], min_df: int) -> dict[str, RecurringVocabulary]:
    """Return each family's vocabulary. Items need no self-join, so one frequency filter covers all families."""
    found = extracted.select(*families).map(_count_items, FREQUENCIES, _DOCUMENTS_AT_ONCE).sum_by("item", "df", min_df)
    recurring = {}
    for name in families:
        prefix = name + BETWEEN_ITEMS
        of_family = found.filter(pc.starts_with(found["item"], prefix)).sort_by("item")
        items = pc.utf8_slice_codeunits(of_family["item"], len(prefix)).to_pylist()
        recurring[name] = RecurringVocabulary(Vocabulary.of_items(items), pc.sum(of_family["df"]).as_py() or 0)
    return recurring


def mine_stream(corpus: Corpus, tokens: Rows, stream: str, recurrence: Recurrence) -> Mined:
    """Mine the recurring n-grams of a token stream. Raise InputError if the corpus has too much copied text."""
    catalog = corpus.catalog
    words = int(catalog["length"].sum())
    length = words * CHARACTERS_PER_WORD if stream in CHARACTER_STREAMS else words
    try:
        _check_identical_texts(catalog, recurrence)
        progress.stage(f"Mining {stream} n-grams in {plural(len(catalog), 'document')}, {plural(words, 'word')}")
        mined = corpus.runner.mine(tokens, length, recurrence)
    except TooMuchCopiedError as error:
        raise InputError(
            f"Copied text would yield over {recurrence.copied_limit:,} long n-grams, most of them in "
            f"{listing(catalog['id'][error.docs], 4)}. Remove the copies, keep to {LONG} tokens with --max-n, "
            "or raise limits.copied_ngrams with --set."
        ) from None
    counts = mined.counts
    progress.stage(f"Mined {plural(sum(counts), 'recurring n-gram')}, the longest of {plural(len(counts), 'token')}")
    return mined


def _count_items(documents: pa.RecordBatch) -> pa.RecordBatch:
    items = [
        name + BETWEEN_ITEMS + item
        for name, texts in documents.to_pydict().items()
        for text in filter(None, texts)
        for item in set(text.split(BETWEEN_ITEMS))
    ]
    return pa.RecordBatch.from_arrays(pc.value_counts(pa.array(items, pa.string())).flatten(), schema=FREQUENCIES)


def _check_identical_texts(catalog: Catalog, recurrence: Recurrence) -> None:
    """Raise TooMuchCopiedError before mining if exact duplicates alone exceed the limit on long n-grams."""
    text = catalog.numbers("digest", "second_digest")
    long_ngrams = long_ngrams_in(catalog["length"], recurrence.max_n) * (np.bincount(text)[text] >= recurrence.min_df)
    if long_ngrams.sum() > recurrence.copied_limit:
        raise TooMuchCopiedError(top_documents(np.arange(len(catalog)), long_ngrams))
