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

from nli_spark.corpus.concentration import MIN_AUTHOR_SHARE, MIN_LEAK_AUTHORS, CorpusAuthors, is_confined_to_l1s
from nli_spark.corpus.shingles import HashedWords
from nli_spark.text.conllu import sentence_text
from nli_spark.text.edits import EDITS_COLUMN, deserialize_edits, remap_edits, serialize_edits
from nli_spark.text.words import words

_MAX_SHORT_LINE_WORDS = _PASSAGE_WORDS = 12  # learners often compose the same shorter phrase
_MIN_EDGE_WORDS = 3
_HEADING_LINES = 8
_MIN_RATE_RATIO, _ALPHA = 8, 0.001
# The share of an L1's authors who must have one key of a kind. A few words are weaker evidence than a whole line.
_MIN_SHARE_BY_KIND = {"line": MIN_AUTHOR_SHARE, "passage": MIN_AUTHOR_SHARE, "word": 0.25, "start": 0.5, "end": 0.5}
# Rarer keys, as from many small school classes, count together if this share of an L1's authors have one of them,
# and there are this many times more such keys than chance would give.
_MIN_JOINT_SHARE, _MIN_RATIO_TO_CHANCE = 0.4, 5
# In running text they must also make up most of that L1's shared wording, since ordinary phrases recur there too.
_RUNNING_TEXT_KINDS, _MAJORITY_SHARE = ("start", "end", "passage"), 0.8
_NUMBER, _DIGITS = re.compile(r"\b\d+\b"), re.compile(r"\d+")
_SENTENCE_END = re.compile(r"[.!?。؟]\W*$")
_GREETING_WORD = re.compile(
    r"dear|hello|hi|regards|sincerely|faithfully|wishes|thanks?|bye|sirs?|madame?|friends?|teacher|all|everyone|best"
    r"|liebe[rs]?|hallo|geehrter?|damen|herren|gr(?:ü|ue?)(?:ß|ss)(?:en?)?|car[oa]|ciao|gentil[ei]|signor[aei]|saluti|baci"
    r"|querid[oa]s?|estimad[oa]s?|hola|saludos|atentamente|cher|chère|monsieur|bonjour|salut|cordialement|ahoj|pozdravem",
    re.IGNORECASE,
)


def find_boilerplate(texts: Sequence[str], authors: CorpusAuthors) -> tuple[str, ...]:
    """Return the keys of the wording that is confined to some L1s. `texts` must be in the row order of `authors`."""
    rows_by_key: dict[str, list[int]] = defaultdict(list)
    for row, (text, passages) in enumerate(zip(texts, _recurring_passages(texts), strict=True)):
        for key in {*(key for _, keys in _lines_with_keys(text) for key in keys), *_edge_keys(text), *passages}:
            rows_by_key[key].append(row)
    confined_keys: list[str] = []
    for kind in _MIN_SHARE_BY_KIND:
        # Keys that occur in exactly the same texts, such as those of one passage, are tested as one.
        keys: dict[tuple[int, ...], list[str]] = defaultdict(list)
        for key, rows in rows_by_key.items():
            if len(rows) >= MIN_LEAK_AUTHORS and key.startswith(kind):
                keys[tuple(rows)].append(key)
        confined_keys += chain.from_iterable(
            compress(keys.values(), _are_confined(list(map(np.array, keys)), authors, kind))
        )
    return tuple(sorted(_drop_overhanging_keys({key: len(rows_by_key[key]) for key in confined_keys}, texts)))


def _drop_overhanging_keys(text_counts: dict[str, int], texts: Sequence[str]) -> set[str]:
    """Drop the keys that extend into the author's own words, which occur in fewer texts than a neighbouring key."""
    kept = {key for key in text_counts if not key.startswith(_RUNNING_TEXT_KINDS)}
    has_passages = any(key.startswith("passage") for key in text_counts)
    for text in texts if len(kept) < len(text_counts) else []:
        tokens, edges = _masked_tokens(text) if has_passages else [], list(_edge_keys(text))
        passages = [_passage_key(tokens, position) for position in range(len(tokens))]
        for keys in (passages, *([key for key in edges if key.startswith(kind)] for kind in ("start", "end"))):
            counts = np.array([text_counts.get(key, 0) for key in keys])
            if counts.any():
                kept.update(
                    compress(
                        keys,
                        (counts > 0) & (counts >= _MAJORITY_SHARE * maximum_filter1d(counts, 2 * _PASSAGE_WORDS - 1)),
                    )
                )
    return kept


def _are_confined(rows_by_key: list[np.ndarray], authors: CorpusAuthors, kind: str) -> np.ndarray:
    """Return a mask of the keys of one kind that leak an L1. `rows_by_key` lists the texts that contain each key."""
    sizes, min_share = authors.sizes, _MIN_SHARE_BY_KIND[kind]
    counts = np.array(list(map(authors.count_by_l1, rows_by_key))).reshape(-1, len(sizes))
    is_confined = np.zeros(len(counts), bool)
    for key in np.flatnonzero((counts >= min_share * sizes).any(axis=1)):
        is_confined_l1 = is_confined_to_l1s(counts[key], sizes, min_rate_ratio=_MIN_RATE_RATIO, alpha=_ALPHA)
        is_confined[key] = (is_confined_l1 & (counts[key] >= min_share * sizes)).any()

    totals = counts.sum(axis=1)
    for l1, share in enumerate(sizes / sizes.sum()):
        # A key is typical of this L1 if at least `min_authors` of the key's authors have this L1.
        min_authors = np.ceil(totals * _MIN_RATE_RATIO * share / (_MIN_RATE_RATIO * share + 1 - share)).clip(
            MIN_LEAK_AUTHORS
        )
        is_typical = counts[:, l1] >= min_authors
        n_expected, n_typical = bdtrc(np.minimum(min_authors - 1, totals), totals, share).sum(), is_typical.sum()
        if not n_typical or n_typical < _MIN_RATIO_TO_CHANCE * n_expected or pdtrc(n_typical - 1, n_expected) > _ALPHA:
            continue
        if (
            kind in _RUNNING_TEXT_KINDS
            and counts[is_typical, l1].sum() < _MAJORITY_SHARE * counts[totals < sizes.sum() / 2, l1].sum()
        ):
            continue
        if (
            authors.count_by_l1(np.concatenate(list(compress(rows_by_key, is_typical))))[l1]
            >= _MIN_JOINT_SHARE * sizes[l1]
        ):
            is_confined |= is_typical
    return is_confined


@dataclass(frozen=True)
class Boilerplate:
    """Removes the wording that matches the given keys from any text, whatever its L1."""

    keys: tuple[str, ...]

    def __call__(self, documents: pa.RecordBatch) -> pa.RecordBatch:
        names = ["text", "conllu", "extras"]
        rows = list(map(self._clean_document, documents.select(names).to_pylist()))
        for name in names:
            index = documents.schema.get_field_index(name)
            field = documents.schema.field(index)
            documents = documents.set_column(index, field, pa.array([row[name] for row in rows], field.type))
        return documents

    def remove_from(self, text: str) -> str:
        remaining = "\n".join(line for line, keys in _lines_with_keys(text) if self._keys.isdisjoint(keys))
        pieces = re.findall(r"\S+\s*", remaining)
        is_kept = np.ones(len(pieces), bool)
        for key in self._keys.intersection(_edge_keys(remaining)):
            length = key.count(" ")
            is_kept[slice(length) if key.startswith("start") else slice(-length, None)] = False
        tokens = _masked_tokens(remaining) if self._first_words else []
        for position, token in enumerate(tokens):
            if token in self._first_words and _passage_key(tokens, position) in self._keys:
                is_kept[position : position + _PASSAGE_WORDS] = False
        return text if remaining == text and is_kept.all() else "".join(compress(pieces, is_kept)).strip()

    def commonest_removed_lines(self, texts: Sequence[str], max_lines: int = 3) -> list[str]:
        """Return the most frequent of the lines from which boilerplate is removed."""
        pairs = ((text, self.remove_from(text)) for text in texts)
        changed_lines = Counter(
            line.strip() for text, cleaned in pairs for line in text.split("\n") if line.strip() not in cleaned
        )
        return [line for line, _ in changed_lines.most_common(max_lines)]

    @cached_property
    def _keys(self) -> frozenset[str]:
        return frozenset(self.keys)

    @cached_property
    def _first_words(self) -> set[str]:
        return {key.split(" ")[1] for key in self.keys if key.startswith("passage")}

    def _clean_document(self, document: dict[str, Any]) -> dict[str, Any]:
        before = document["text"] or ""
        after = self.remove_from(before)
        if after == before:
            return document
        extras = json.loads(document["extras"] or "{}")
        if extras.get(EDITS_COLUMN):
            extras[EDITS_COLUMN] = serialize_edits(
                remap_edits(deserialize_edits(extras[EDITS_COLUMN], before), before, after), after
            )
        conllu = document["conllu"]
        if conllu:  # a parse cannot be cut inside a sentence, so drop any sentence that lost a word
            letters = "".join(words(after))
            blocks = filter(None, conllu.split("\n\n"))
            conllu = "\n\n".join(block for block in blocks if "".join(words(sentence_text(block))) in letters)
        return {"text": after, "conllu": conllu, "extras": json.dumps(extras) if extras else None}


def _lines_with_keys(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each line with its keys of the kinds `line` and `word`."""
    lines = text.split("\n")
    sizes = [len(line.split(None, 2 * _MAX_SHORT_LINE_WORDS)) for line in lines]
    non_blank = [index for index, size in enumerate(sizes) if size]
    edge_lines, longest = {*non_blank[:_HEADING_LINES], *non_blank[-_HEADING_LINES:]}, max(sizes)
    for index, (line, size) in enumerate(zip(lines, sizes, strict=True)):
        keys = []
        if 0 < size <= _MAX_SHORT_LINE_WORDS and len(non_blank) > 1 and not _is_greeting(line):
            keys += ["line " + " ".join(line.casefold().split()), "line " + " ".join(_masked_tokens(line))]
            # A heading is neither a sentence nor a line of wrapped text.
            if index in edge_lines and size <= 0.6 * longest and not _SENTENCE_END.search(line):
                keys += [f"word {spelling}" for word in words(line) for spelling in (word, _DIGITS.sub("#", word))]
        yield line, keys


def _edge_keys(text: str) -> Iterator[str]:
    """Yield the keys of the kinds `start` and `end`, unless that end of the text is a short line."""
    first, last = (
        text.strip().partition("\n")[0].split(None, _MAX_SHORT_LINE_WORDS),
        text.strip().rpartition("\n")[2].rsplit(None, _MAX_SHORT_LINE_WORDS),
    )
    for length in range(_MIN_EDGE_WORDS, _PASSAGE_WORDS):
        for kind, line, part in (("start", first, first[:length]), ("end", last, last[-length:])):
            if len(line) > _MAX_SHORT_LINE_WORDS:
                yield " ".join([kind, *_masked_tokens(" ".join(part))])


def _recurring_passages(texts: Sequence[str]) -> Iterator[list[str]]:
    """Yield each text's keys of the kind `passage` that recur in the corpus. Hashing finds them quickly."""
    joined = pa.array([" ".join(_masked_tokens(text)) for text in texts], pa.large_string())
    rows, hashes = HashedWords.from_texts(joined).shingles(range(_PASSAGE_WORDS))
    _, passage_codes, frequencies = np.unique(hashes, return_inverse=True, return_counts=True)
    is_recurring = np.split(frequencies[passage_codes] >= MIN_LEAK_AUTHORS, rows.searchsorted(np.arange(1, len(texts))))
    for text, mask in zip(texts, is_recurring, strict=True):
        tokens = _masked_tokens(text) if mask.any() else []
        yield [_passage_key(tokens, position) for position in np.flatnonzero(mask).tolist()]


def _passage_key(tokens: list[str], position: int) -> str:
    return " ".join(["passage", *tokens[position : position + _PASSAGE_WORDS]])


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


def _masked_tokens(text: str) -> list[str]:
    """Split a text at white space, after case-folding it and masking its numbers."""
    return _NUMBER.sub("#", text.casefold()).split()
