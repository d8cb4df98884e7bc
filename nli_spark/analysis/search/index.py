"""An index that stores documents as token arrays, for vectorized phrase search.

A tagger may split a word, so a text can have two tokenizations, here called rows. A match can switch between them
wherever both start a token.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from nli_spark.analysis.search.syntax import Phrase, Slot, Term, matcher
from nli_spark.ngrams.keys import pack, run_starts, unpack

NOWHERE = -1


class Token(NamedTuple):
    """The properties of a token that a query can match."""

    spellings: tuple[str, ...]
    tags: tuple[str, ...] = ()
    is_turkish: bool = False


class Tokens(NamedTuple):
    """One tokenization of one document. `as_token` is called once for each distinct value."""

    values: Sequence[Hashable]
    chunk_of: np.ndarray
    as_token: Callable[..., Token]


class Matches(NamedTuple):
    """The matches of a query in corpus order. Each array has one entry per match."""

    doc: np.ndarray
    first_chunk: np.ndarray
    last_chunk: np.ndarray
    first_word: np.ndarray  # an index into the first tokenization of all the documents
    last_word: np.ndarray

    def take(self, which: np.ndarray) -> "Matches":
        return Matches(*(values[which] for values in self))


@dataclass(frozen=True)
class _Row:
    """One tokenization of all the documents.

    A position packs a chunk's index, counted across all documents, with a letter offset within that chunk.
    """

    distinct: list[Token]
    token: np.ndarray
    start: np.ndarray
    end: np.ndarray

    @staticmethod
    def of(documents: Sequence[Tokens], first_chunks: np.ndarray) -> "_Row":
        numbers: dict[tuple[Callable[..., Token], Hashable], int] = {}
        numbered = (
            [numbers.setdefault((each.as_token, value), len(numbers)) for value in each.values] for each in documents
        )
        token = np.fromiter(chain.from_iterable(numbered), np.int32)
        distinct = [as_token(value) for as_token, value in numbers]
        doc = np.repeat(np.arange(len(documents)), [len(each.values) for each in documents])
        chunk = first_chunks[doc] + np.concatenate([np.zeros(0, int), *(each.chunk_of for each in documents)])
        letters = np.array([len(each.spellings[0].replace("'", "")) or 1 for each in distinct], int)[token]
        before = np.cumsum(letters) - letters
        start = pack(chunk, before - before[chunk.searchsorted(chunk)])
        is_last = np.append(doc[1:] != doc[:-1], True)[: len(doc)]
        ending = pack(first_chunks[doc + 1] - 1, np.zeros_like(doc))
        return _Row(distinct, token, start, np.where(is_last, ending, np.roll(start, -1)))

    def after(self, places: np.ndarray, term: Mapping[bool, Term]) -> np.ndarray:
        """Return, for each position, the end of the token that starts there if it matches `term`, or else NOWHERE."""
        if not len(self.start):
            return np.full(len(places), NOWHERE)
        at = self.start.searchsorted(places).clip(max=len(self.start) - 1)
        is_asked = np.bincount(self.token[at], minlength=len(self.distinct)) > 0
        fits = np.zeros(len(self.distinct), bool)
        fits[is_asked] = [_matches_term(self.distinct[number], term) for number in np.flatnonzero(is_asked).tolist()]
        return np.where((self.start[at] == places) & fits[self.token[at]], self.end[at], NOWHERE)


class Index:
    """A searchable index of a batch of documents."""

    def __init__(self, documents: Iterable[Sequence[Tokens]]) -> None:
        """Index the documents, each given as its words or items and then, optionally, its tagged tokens."""
        by_row = list(zip(*documents, strict=True)) or [()]
        by_document = zip(*by_row, strict=True)
        # Each document gets an extra chunk that marks its end.
        sizes = [2 + max(row.chunk_of.max(initial=0) for row in rows) for rows in by_document]
        self._first_chunks = np.cumsum([0, *sizes])
        self._rows = [_Row.of(row, self._first_chunks) for row in by_row]
        self._starts = np.unique(np.concatenate([row.start for row in self._rows]))

    def find(
        self, phrases: list[Phrase], respell: Callable[[Term, bool], Term], proceed: Callable[[], None] = lambda: None
    ) -> Matches:
        """Find the phrases, keeping only the shortest of the matches that start in the same word.

        `respell` normalizes a term for Turkish or non-Turkish texts. `proceed` may raise to abort a long search.
        """

        def after(slot: Slot, paths: np.ndarray) -> np.ndarray:
            """Advance the paths over one slot. A path is a start position and the position reached so far."""
            ends = []
            for option in slot:
                reached = paths
                for term in option:
                    proceed()
                    spelled = {is_turkish: respell(term, is_turkish) for is_turkish in (False, True)}
                    by_row = (np.stack([reached[0], row.after(reached[1], spelled)]) for row in self._rows)
                    reached = _merge_paths(by_row)
                ends.append(reached)
            return _merge_paths(ends)

        found = []
        for phrase in phrases:
            paths = np.stack([self._starts, self._starts])
            for slot in phrase:
                paths = after(slot, paths)
            found.append(paths)
        return self._matches(*_merge_paths(found))

    def neighbours(self, matches: Matches, step: int) -> np.ndarray:
        """Return the alphabetical rank of the word `step` words to the right of each match, or left if negative.

        A step of 0 gives the match's own first word.
        """
        words = self._rows[0]
        at = matches.last_word + step if step > 0 else matches.first_word + step
        inside = at.clip(0, max(len(words.token) - 1, 0))
        is_there = (at == inside) & (self._doc_of(words.start[inside]) == matches.doc)
        present, number = np.unique(words.token[inside], return_inverse=True)
        spellings = np.array([words.distinct[each].spellings[0].casefold() for each in present.tolist()], object)
        return np.where(is_there, np.unique(spellings, return_inverse=True)[1][number], NOWHERE)

    def _matches(self, start: np.ndarray, end: np.ndarray) -> Matches:
        words = self._rows[0].start
        first = words.searchsorted(start, "right") - 1
        is_counted = run_starts(first) & (first >= 0)
        start, end, first = start[is_counted], end[is_counted], first[is_counted]
        last = words.searchsorted(end) - 1
        doc = self._doc_of(start)
        first_chunk, last_chunk = (unpack(place)[0] - self._first_chunks[doc] for place in (start, words[last]))
        return Matches(doc, first_chunk, np.maximum(first_chunk, last_chunk), first, last)

    def _doc_of(self, places: np.ndarray) -> np.ndarray:
        return self._first_chunks.searchsorted(unpack(places)[0], "right") - 1


def _matches_term(token: Token, spelled: Mapping[bool, Term]) -> bool:
    term = spelled[token.is_turkish]
    has_tag = not term.tag or any(map(matcher(term.tag), token.tags))
    return has_tag and any(map(matcher(term.word), token.spellings))


def _merge_paths(groups: Iterable[np.ndarray]) -> np.ndarray:
    """Merge the groups of paths in order, dropping dead ends and duplicates. Each group is already sorted."""
    first, *others = (paths[:, paths[1] != NOWHERE] for paths in groups)
    if not others:
        return first
    paths = np.hstack([first, *others])
    paths = paths[:, np.lexsort(paths[::-1])]
    return paths[:, run_starts(paths[0]) | run_starts(paths[1])]
