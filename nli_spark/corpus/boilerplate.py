"""Finds and removes boilerplate that leaks the L1, such as a class's heading, a pasted prompt or a site's footer.

Wording that many of one L1's authors share word for word, and that hardly anyone else has, was not composed by them.
It is found and stored as keys, each of which is a kind and some words:

    line     a whole short line, as it is or with any numbers in place of its own
    word     a word in a heading or footer, where names and dates vary around it
    start    the first few words of a text, where a heading may have lost its line break
    end      its last few words
    passage  twelve words in a row, anywhere

Stored models hold such keys. A change to their meaning needs a new model format version.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.ndimage import maximum_filter1d
from scipy.special import bdtrc, pdtrc

from nli_spark.corpus.concentration import FEWEST_AUTHORS, LEAST_SHARE, Authors, confined_to
from nli_spark.corpus.shingles import hashed_words, shingles
from nli_spark.text.conllu import surface
from nli_spark.text.edits import EDITS, deserialize_edits, remap_edits, serialize_edits
from nli_spark.text.words import words

_SHORT_LINE = _PASSAGE = 12  # words. Learners often compose the same shorter phrase
_SHORTEST_EDGE = 3
_HEADING_LINES = 8
_MIN_RATE_RATIO, _ALPHA = 8, 0.001
# The share of an L1's authors who must have one key of a kind. A few words are weaker evidence than a whole line.
_LEAST_SHARES = {"line": LEAST_SHARE, "passage": LEAST_SHARE, "word": 0.25, "start": 0.5, "end": 0.5}
# Rarer keys, as from many small school classes, count together if this share of an L1's authors have one of them,
# and there are this many times more such keys than chance would give.
_LEAST_SHARE_TOGETHER, _TIMES_CHANCE = 0.4, 5
# In running text they must also make up most of that L1's shared wording, since ordinary phrases recur there too.
_IN_RUNNING_TEXT, _MAJORITY = ("start", "end", "passage"), 0.8
_NUMBER, _DIGITS = re.compile(r"\b\d+\b"), re.compile(r"\d+")
_SENTENCE_END = re.compile(r"[.!?。؟]\W*$")
_GREETING_WORD = re.compile(
    r"dear|hello|hi|regards|sincerely|faithfully|wishes|thanks?|bye|sirs?|madame?|friends?|teacher|all|everyone|best"
    r"|liebe[rs]?|hallo|geehrter?|damen|herren|gr(?:ü|ue?)(?:ß|ss)(?:en?)?|car[oa]|ciao|gentil[ei]|signor[aei]|saluti|baci"
    r"|querid[oa]s?|estimad[oa]s?|hola|saludos|atentamente|cher|chère|monsieur|bonjour|salut|cordialement|ahoj|pozdravem",
    re.IGNORECASE,
)


def find_boilerplate(texts: Sequence[str], authors: Authors) -> tuple[str, ...]:
    """Return the keys of the wording that is confined to some L1s. `texts` must be in the row order of `authors`."""
    holders: dict[str, list[int]] = defaultdict(list)
    for number, (text, passages) in enumerate(zip(texts, _shared_passages(texts), strict=True)):
        for key in {*(key for _, keys in _keyed_lines(text) for key in keys), *_edge_keys(text), *passages}:
            holders[key].append(number)
    found: list[str] = []
    for kind in _LEAST_SHARES:
        # Keys that occur in exactly the same texts, such as those of one passage, are tested as one.
        keys: dict[tuple[int, ...], list[str]] = defaultdict(list)
        for key, numbers in holders.items():
            if len(numbers) >= FEWEST_AUTHORS and key.startswith(kind):
                keys[tuple(numbers)].append(key)
        found += chain.from_iterable(compress(keys.values(), _are_confined(list(map(np.array, keys)), authors, kind)))
    return tuple(sorted(_without_overhang({key: len(holders[key]) for key in found}, texts)))


def _without_overhang(holders: dict[str, int], texts: Sequence[str]) -> set[str]:
    """Drop the keys that extend into the author's own words, which occur in fewer texts than a neighbouring key."""
    kept = {key for key in holders if not key.startswith(_IN_RUNNING_TEXT)}
    has_passages = any(key.startswith("passage") for key in holders)
    for text in texts if len(kept) < len(holders) else []:
        chunks, edges = _chunks(text) if has_passages else [], list(_edge_keys(text))
        passages = [_passage_key(chunks, place) for place in range(len(chunks))]
        for keys in (passages, *([key for key in edges if key.startswith(kind)] for kind in ("start", "end"))):
            counts = np.array([holders.get(key, 0) for key in keys])
            if counts.any():
                kept.update(
                    compress(keys, (counts > 0) & (counts >= _MAJORITY * maximum_filter1d(counts, 2 * _PASSAGE - 1)))
                )
    return kept


def _are_confined(holders: list[np.ndarray], authors: Authors, kind: str) -> np.ndarray:
    """Return a mask of the keys of one kind that leak an L1. `holders` lists the texts that contain each key."""
    sizes, least_share = authors.sizes, _LEAST_SHARES[kind]
    counts = np.array(list(map(authors.count, holders))).reshape(-1, len(sizes))
    is_confined = np.zeros(len(counts), bool)
    for key in np.flatnonzero((counts >= least_share * sizes).any(axis=1)):
        in_l1s = confined_to(counts[key], sizes, ratio=_MIN_RATE_RATIO, level=_ALPHA)
        is_confined[key] = (in_l1s & (counts[key] >= least_share * sizes)).any()

    totals = counts.sum(axis=1)
    for l1, share in enumerate(sizes / sizes.sum()):
        # A key is typical of this L1 if at least `least` of the key's authors have this L1.
        least = np.ceil(totals * _MIN_RATE_RATIO * share / (_MIN_RATE_RATIO * share + 1 - share)).clip(FEWEST_AUTHORS)
        is_typical = counts[:, l1] >= least
        by_chance, found = bdtrc(np.minimum(least - 1, totals), totals, share).sum(), is_typical.sum()
        if not found or found < _TIMES_CHANCE * by_chance or pdtrc(found - 1, by_chance) > _ALPHA:
            continue
        if (
            kind in _IN_RUNNING_TEXT
            and counts[is_typical, l1].sum() < _MAJORITY * counts[totals < sizes.sum() / 2, l1].sum()
        ):
            continue
        if authors.count(np.concatenate(list(compress(holders, is_typical))))[l1] >= _LEAST_SHARE_TOGETHER * sizes[l1]:
            is_confined |= is_typical
    return is_confined


@dataclass(frozen=True)
class Boilerplate:
    """Removes the wording that matches the given keys from any text, whatever its L1."""

    keys: tuple[str, ...]

    def __call__(self, documents: pa.RecordBatch) -> pa.RecordBatch:
        names = ["text", "conllu", "extras"]
        rows = list(map(self._cleaned, documents.select(names).to_pylist()))
        for name in names:
            place = documents.schema.get_field_index(name)
            column = documents.schema.field(place)
            documents = documents.set_column(place, column, pa.array([row[name] for row in rows], column.type))
        return documents

    def remove_from(self, text: str) -> str:
        rest = "\n".join(line for line, keys in _keyed_lines(text) if self._keys.isdisjoint(keys))
        pieces = re.findall(r"\S+\s*", rest)
        is_kept = np.ones(len(pieces), bool)
        for key in self._keys.intersection(_edge_keys(rest)):
            length = key.count(" ")
            is_kept[slice(length) if key.startswith("start") else slice(-length, None)] = False
        chunks = _chunks(rest) if self._first_words else []
        for place, chunk in enumerate(chunks):
            if chunk in self._first_words and _passage_key(chunks, place) in self._keys:
                is_kept[place : place + _PASSAGE] = False
        return text if rest == text and is_kept.all() else "".join(compress(pieces, is_kept)).strip()

    def commonest_in(self, texts: Sequence[str], most: int = 3) -> list[str]:
        """Return the most frequent of the lines from which boilerplate is removed."""
        pairs = ((text, self.remove_from(text)) for text in texts)
        changed = Counter(line.strip() for text, rest in pairs for line in text.split("\n") if line.strip() not in rest)
        return [line for line, _ in changed.most_common(most)]

    @cached_property
    def _keys(self) -> frozenset[str]:
        return frozenset(self.keys)

    @cached_property
    def _first_words(self) -> set[str]:
        return {key.split(" ")[1] for key in self.keys if key.startswith("passage")}

    def _cleaned(self, document: dict[str, Any]) -> dict[str, Any]:
        before = document["text"] or ""
        after = self.remove_from(before)
        if after == before:
            return document
        extras = json.loads(document["extras"] or "{}")
        if extras.get(EDITS):
            extras[EDITS] = serialize_edits(remap_edits(deserialize_edits(extras[EDITS], before), before, after), after)
        conllu = document["conllu"]
        if conllu:  # a parse cannot be cut inside a sentence, so drop any sentence that lost a word
            letters = "".join(words(after))
            blocks = filter(None, conllu.split("\n\n"))
            conllu = "\n\n".join(block for block in blocks if "".join(words(surface(block))) in letters)
        return {"text": after, "conllu": conllu, "extras": json.dumps(extras) if extras else None}


def _keyed_lines(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each line with its keys of the kinds `line` and `word`."""
    lines = text.split("\n")
    sizes = [len(line.split(None, 2 * _SHORT_LINE)) for line in lines]
    non_blank = [number for number, size in enumerate(sizes) if size]
    at_the_edges, longest = {*non_blank[:_HEADING_LINES], *non_blank[-_HEADING_LINES:]}, max(sizes)
    for number, (line, size) in enumerate(zip(lines, sizes, strict=True)):
        keys = []
        if 0 < size <= _SHORT_LINE and len(non_blank) > 1 and not _is_greeting(line):
            keys += ["line " + " ".join(line.casefold().split()), "line " + " ".join(_chunks(line))]
            # A heading is neither a sentence nor a line of wrapped text.
            if number in at_the_edges and size <= 0.6 * longest and not _SENTENCE_END.search(line):
                keys += [f"word {spelling}" for word in words(line) for spelling in (word, _DIGITS.sub("#", word))]
        yield line, keys


def _edge_keys(text: str) -> Iterator[str]:
    """Yield the keys of the kinds `start` and `end`, unless that end of the text is a short line."""
    first, last = (
        text.strip().partition("\n")[0].split(None, _SHORT_LINE),
        text.strip().rpartition("\n")[2].rsplit(None, _SHORT_LINE),
    )
    for length in range(_SHORTEST_EDGE, _PASSAGE):
        for kind, line, part in (("start", first, first[:length]), ("end", last, last[-length:])):
            if len(line) > _SHORT_LINE:
                yield " ".join([kind, *_chunks(" ".join(part))])


def _shared_passages(texts: Sequence[str]) -> Iterator[list[str]]:
    """Yield each text's keys of the kind `passage` that recur in the corpus. Hashing finds them quickly."""
    joined = pa.array([" ".join(_chunks(text)) for text in texts], pa.large_string())
    hashes = [shingles(hashed, range(_PASSAGE)) for hashed in hashed_words(joined)]
    _, passage, uses = np.unique(np.concatenate(hashes), return_inverse=True, return_counts=True)
    is_shared = np.split(uses[passage] >= FEWEST_AUTHORS, np.cumsum(list(map(len, hashes)))[:-1])
    for text, mask in zip(texts, is_shared, strict=True):
        chunks = _chunks(text) if mask.any() else []
        yield [_passage_key(chunks, place) for place in np.flatnonzero(mask).tolist()]


def _passage_key(chunks: list[str], place: int) -> str:
    return " ".join(["passage", *chunks[place : place + _PASSAGE]])


def _is_greeting(line: str) -> bool:
    """Return whether a line is a greeting or a closing formula that contains no name and no number."""
    first, *others = re.findall(r"\w+", line) or [""]
    if (
        len(others) > 5
        or _DIGITS.search(line)
        or not all(word.islower() or _GREETING_WORD.fullmatch(word) for word in others)
    ):
        return False
    return line.rstrip().endswith((",", "，", "،", "、")) or any(map(_GREETING_WORD.fullmatch, [first, *others]))


def _chunks(text: str) -> list[str]:
    """Split a text at white space, after case-folding it and masking its numbers."""
    return _NUMBER.sub("#", text.casefold()).split()
