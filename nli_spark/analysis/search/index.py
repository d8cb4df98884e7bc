"""An index that stores documents as token arrays, for vectorized phrase search.

A tagger may split a word, so a text can have two tokenizations. A match can switch between them wherever
both start a token. A chunk is a run of characters between white space. A query is a series of slots, each of which
matches one token by any of its options.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from nli_spark.analysis.search.syntax import Phrase, Slot, Term, compile_wildcards
from nli_spark.ngrams.keys import pack, run_starts, unpack

NOT_FOUND = -1


class Token(NamedTuple):
    """The properties of a token that a query can match."""

    spellings: tuple[str, ...]
    tags: tuple[str, ...] = ()
    is_turkish: bool = False


class Tokens(NamedTuple):
    """One tokenization of one document. `as_token` is called once for each distinct value."""

    values: Sequence[Hashable]
    chunk_indices: np.ndarray  # the index of the chunk that contains each token
    as_token: Callable[..., Token]
    paragraphs: np.ndarray | None = None  # the paragraph of each chunk, if the tokens are those of a running text


class Matches(NamedTuple):
    """The matches of a query in corpus order. Each array has one entry per match."""

    doc: np.ndarray
    first_chunk: np.ndarray
    last_chunk: np.ndarray
    first_word: np.ndarray  # an index into the first tokenization of all the documents
    last_word: np.ndarray

    def take(self, indices: np.ndarray) -> "Matches":
        return Matches(*(values[indices] for values in self))


@dataclass(frozen=True)
class _Tokenization:
    """One tokenization of all the documents.

    A position packs a chunk's index, counted across all documents, with a letter offset within that chunk.
    """

    distinct: list[Token]
    token: np.ndarray  # an index into `distinct`
    start: np.ndarray
    end: np.ndarray

    @staticmethod
    def from_documents(documents: Sequence[Tokens], first_chunks: np.ndarray) -> "_Tokenization":
        codes: dict[tuple[Callable[..., Token], Hashable], int] = {}
        codes_by_document = (
            [codes.setdefault((tokens.as_token, value), len(codes)) for value in tokens.values] for tokens in documents
        )
        token = np.fromiter(chain.from_iterable(codes_by_document), np.int32)
        distinct = [as_token(value) for as_token, value in codes]
        doc = np.repeat(np.arange(len(documents)), [len(tokens.values) for tokens in documents])
        chunk = first_chunks[doc] + np.concatenate([np.zeros(0, int), *(tokens.chunk_indices for tokens in documents)])
        letters = np.array([len(entry.spellings[0].replace("'", "")) or 1 for entry in distinct], int)[token]
        letters_before = np.cumsum(letters) - letters
        start = pack(chunk, letters_before - letters_before[chunk.searchsorted(chunk)])
        is_last = np.append(doc[1:] != doc[:-1], True)[: len(doc)]
        document_end = pack(first_chunks[doc + 1] - 1, np.zeros_like(doc))
        return _Tokenization(distinct, token, start, np.where(is_last, document_end, np.roll(start, -1)))

    def match_ends(self, positions: np.ndarray, term_by_is_turkish: Mapping[bool, Term]) -> np.ndarray:
        """Return, for each position, the end of the token that starts there if it matches, or else NOT_FOUND."""
        if not len(self.start):
            return np.full(len(positions), NOT_FOUND)
        indices = self.start.searchsorted(positions).clip(max=len(self.start) - 1)
        is_needed = np.bincount(self.token[indices], minlength=len(self.distinct)) > 0
        is_match = np.zeros(len(self.distinct), bool)
        is_match[is_needed] = [
            _matches_term(self.distinct[code], term_by_is_turkish) for code in np.flatnonzero(is_needed).tolist()
        ]
        return np.where(
            (self.start[indices] == positions) & is_match[self.token[indices]], self.end[indices], NOT_FOUND
        )


class Index:
    """A searchable index of a batch of documents."""

    def __init__(self, documents: Iterable[Sequence[Tokens]]) -> None:
        """Index the documents, each given as its words or items and then, optionally, its tagged tokens."""
        by_tokenization = list(zip(*documents, strict=True)) or [()]
        by_document = zip(*by_tokenization, strict=True)
        # Each document gets an extra chunk that marks its end.
        n_chunks = [
            2 + max(tokens.chunk_indices.max(initial=0) for tokens in tokenizations) for tokenizations in by_document
        ]
        self._first_chunks = np.cumsum([0, *n_chunks])
        self._tokenizations = [_Tokenization.from_documents(tokens, self._first_chunks) for tokens in by_tokenization]
        self._paragraphs = np.zeros(self._first_chunks[-1], np.int32)
        for first, count, tokens in zip(self._first_chunks, n_chunks, by_tokenization[0], strict=False):
            if tokens.paragraphs is not None:
                self._paragraphs[first : first + min(count, len(tokens.paragraphs))] = tokens.paragraphs[:count]
        self._starts = np.unique(np.concatenate([tokenization.start for tokenization in self._tokenizations]))

    def find(
        self,
        phrases: list[Phrase],
        respell: Callable[[Term, bool], Term],
        check_abort: Callable[[], None] = lambda: None,
    ) -> Matches:
        """Find the phrases within paragraphs, keeping only the shortest of the matches that start in the same word.

        `respell` normalizes a term for Turkish or non-Turkish texts. `check_abort` may raise to abort a long search.
        """

        def advance(slot: Slot, paths: np.ndarray) -> np.ndarray:
            """Advance the paths over one slot. A path is a start position and the position reached so far."""
            ends = []
            for option in slot:
                reached = paths
                for term in option:
                    check_abort()
                    term_by_is_turkish = {is_turkish: respell(term, is_turkish) for is_turkish in (False, True)}
                    by_tokenization = (
                        np.stack([reached[0], tokenization.match_ends(reached[1], term_by_is_turkish)])
                        for tokenization in self._tokenizations
                    )
                    reached = _merge_paths(by_tokenization)
                ends.append(reached)
            return _merge_paths(ends)

        phrase_paths = []
        for phrase in phrases:
            paths = np.stack([self._starts, self._starts])
            for slot in phrase:
                paths = advance(slot, paths)
            phrase_paths.append(paths)
        matches = self._matches(*_merge_paths(phrase_paths))
        first, last = (self._paragraphs[self._first_chunks[matches.doc] + chunk] for chunk in matches[1:3])
        return matches.take(first == last)

    def neighbour_ranks(self, matches: Matches, step: int) -> np.ndarray:
        """Return the alphabetical rank of the word `step` words to the right of each match, or left if negative.

        A step of 0 gives the match's own first word.
        """
        words = self._tokenizations[0]
        indices = matches.last_word + step if step > 0 else matches.first_word + step
        clipped = indices.clip(0, max(len(words.token) - 1, 0))
        in_same_document = (indices == clipped) & (self._doc_indices(words.start[clipped]) == matches.doc)
        distinct_codes, inverse = np.unique(words.token[clipped], return_inverse=True)
        spellings = np.array([words.distinct[code].spellings[0].casefold() for code in distinct_codes.tolist()], object)
        return np.where(in_same_document, np.unique(spellings, return_inverse=True)[1][inverse], NOT_FOUND)

    def _matches(self, start: np.ndarray, end: np.ndarray) -> Matches:
        word_starts = self._tokenizations[0].start
        first = word_starts.searchsorted(start, "right") - 1
        is_counted = run_starts(first) & (first >= 0)
        start, end, first = start[is_counted], end[is_counted], first[is_counted]
        last = word_starts.searchsorted(end) - 1
        doc = self._doc_indices(start)
        first_chunk, last_chunk = (
            unpack(position)[0] - self._first_chunks[doc] for position in (start, word_starts[last])
        )
        return Matches(doc, first_chunk, np.maximum(first_chunk, last_chunk), first, last)

    def _doc_indices(self, positions: np.ndarray) -> np.ndarray:
        return self._first_chunks.searchsorted(unpack(positions)[0], "right") - 1


def _matches_term(token: Token, term_by_is_turkish: Mapping[bool, Term]) -> bool:
    term = term_by_is_turkish[token.is_turkish]
    has_tag = not term.tag or any(map(compile_wildcards(term.tag), token.tags))
    return has_tag and any(map(compile_wildcards(term.word), token.spellings))


def _merge_paths(groups: Iterable[np.ndarray]) -> np.ndarray:
    """Merge the groups of paths in order, dropping dead ends and duplicates. Each group is already sorted."""
    first, *others = (paths[:, paths[1] != NOT_FOUND] for paths in groups)
    if not others:
        return first
    paths = np.hstack([first, *others])
    paths = paths[:, np.lexsort(paths[::-1])]
    return paths[:, run_starts(paths[0]) | run_starts(paths[1])]
