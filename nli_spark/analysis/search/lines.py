"""Concordance lines: a match and its context, in the text's original spelling."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nli_spark.analysis.search.index import Matches
from nli_spark.analysis.search.reading import SearchTarget
from nli_spark.features.blocks.per_essay import TokenPositions

# Words of context on each side. A Chinese character, which is a chunk of its own, counts as half a word.
_CONTEXT_WORDS = 8


class Line(NamedTuple):
    """A concordance line: one match with the text before and after it."""

    chunk: int  # the index of the chunk (roughly, the space-separated word) where the match starts
    before: str
    match: str
    after: str


def line_at(pieces: Sequence[str], first: int, last: int) -> Line:
    """Return the concordance line of the match from chunk `first` to chunk `last`, inclusive."""
    before = _context(pieces[max(0, first - 2 * _CONTEXT_WORDS) : first][::-1])[::-1]
    after = _context(pieces[last + 1 : last + 1 + 2 * _CONTEXT_WORDS])
    return Line(first, *(" ".join("".join(part).split()) for part in (before, pieces[first : last + 1], after)))


def lines_for_matches(
    documents: pa.RecordBatch, searched: SearchTarget, matches: Matches
) -> Iterator[tuple[int, Line]]:
    """Yield the document's row index and the concordance line of each match."""
    row_pieces = lru_cache(maxsize=1)(lambda row: searched.pieces(documents.slice(row, 1)))
    for row, first, last in np.column_stack([matches.doc, matches.first_chunk, matches.last_chunk]).tolist():
        yield row, line_at(row_pieces(row), first, last)


def lines_for_ngram(ngram: list[str], text: TokenPositions) -> Iterator[Line]:
    """Yield a concordance line for each occurrence of the n-gram in the text."""
    for start, token in enumerate(text.tokens):
        if token == ngram[0] and text.tokens[start : start + len(ngram)] == ngram:
            yield line_at(text.pieces, int(text.piece_indices[start]), int(text.piece_indices[start + len(ngram) - 1]))


def _context(nearest_first: Sequence[str]) -> Sequence[str]:
    n_words = 0.0
    for count, piece in enumerate(nearest_first):
        if n_words >= _CONTEXT_WORDS:
            return nearest_first[:count]
        n_words += 1 if piece[-1].isspace() else 0.5
    return nearest_first
