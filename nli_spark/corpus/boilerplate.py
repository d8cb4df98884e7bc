"""Finds and removes boilerplate that gives the L1 away, such as a class's heading, a pasted prompt or a site's footer.

Wording that many of one L1's authors share word for word, and that hardly anyone else has, was not composed by them.
It is found and stored as keys, each of which is a kind and some words:

    line   a whole short line, as it is or with any numbers in place of its own
    word   a word in a short line above or below the body of a text, where names and dates vary around it
    start  the opening words of a longer line
    end    the closing words of a longer line

Stored models hold such keys. A change to their meaning needs a new model format version.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.corpus.concentration import FEWEST_AUTHORS, LEAST_SHARE, Authors, confined_to
from nli_spark.corrections.edits import EDITS, as_cell, in_cell, moved
from nli_spark.text.conllu import surface
from nli_spark.text.words import words

_SHORT_LINE = 12  # words
_HEADING_LINES = 8
_SHORTEST_PASSAGE = 8  # words. Learners often compose the same shorter phrase
# A passage goes on for as long as this share of the texts that have it agree on the next word.
_AGREEMENT = 0.8
_TIMES_AS_OFTEN, _LEVEL = 20, 0.02
# A single word is weaker evidence than a whole line, so more of an L1's authors must have it.
_LEAST_SHARE_OF_A_WORD = 0.25
_NUMBER, _DIGITS = re.compile(r"\b\d+\b"), re.compile(r"\d+")
# A short line is a greeting if it ends in a comma, or has no number and one of these words.
_GREETING = re.compile(
    r".*[,，،、]\s*|\D*\b(?:dear|hello|hi|regards|sincerely|faithfully|wishes|thanks|thank you|bye"
    r"|liebe[rs]?|hallo|geehrter?|gr(?:ü|ue?)(?:ß|ss)(?:en?)?|car[oa]|ciao|gentil[ei]|saluti|baci"
    r"|querid[oa]s?|estimad[oa]s?|hola|saludos|atentamente|cher|chère|bonjour|salut|cordialement|ahoj|pozdravem)\b\D*",
    re.IGNORECASE,
)


def find_boilerplate(texts: Sequence[str], authors: Authors) -> tuple[str, ...]:
    """Return the keys of the wording that is confined to some L1s. The texts are those that `authors` numbers."""
    holders: dict[str, list[int]] = defaultdict(list)
    for number, text in enumerate(texts):
        for key in {key for _, keys in _keyed_lines(text) for key in keys}:
            holders[key].append(number)

    sizes = authors.sizes
    owners: dict[str, np.ndarray] = {}
    for key, numbers in holders.items():
        if len(numbers) >= FEWEST_AUTHORS:
            counts = authors.count(np.array(numbers))
            are_owners = confined_to(counts, sizes, ratio=_TIMES_AS_OFTEN, level=_LEVEL)
            if key.startswith("word "):
                are_owners &= counts >= _LEAST_SHARE_OF_A_WORD * sizes
            if are_owners.any():
                owners[key] = are_owners

    # An L1 may come from many small classes, each with a heading of its own. So an L1's keys are judged together.
    found: set[str] = set()
    for l1, size in enumerate(sizes):
        keys = [key for key, are_owners in owners.items() if are_owners[l1]]
        if keys and authors.count(np.concatenate([holders[key] for key in keys]))[l1] >= LEAST_SHARE * size:
            found.update(keys)
    return tuple(sorted(_extended(key, [texts[number] for number in holders[key]]) for key in found))


@dataclass(frozen=True)
class Boilerplate:
    """Removes the wording that some keys stand for, from any text of any L1."""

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
        lines = [self._rest_of(line, keys) for line, keys in _keyed_lines(text)]
        rest = "\n".join(line for line in lines if line is not None)
        return text if rest == text else rest.strip()

    def commonest_in(self, texts: Sequence[str], most: int = 3) -> list[str]:
        """Return a few examples of the lines that lose words."""
        changed = Counter(
            line.strip() for text in texts for line, keys in _keyed_lines(text) if self._rest_of(line, keys) != line
        )
        return [line for line, _ in changed.most_common(most)]

    @cached_property
    def _by_short_key(self) -> dict[str, list[str]]:
        """The words of each key, under the key that `_keyed_lines` gives for a line that has them."""
        by_short_key = {}
        for key in self.keys:
            kind, *chunks = key.split(" ")
            short = {"start": chunks[:_SHORTEST_PASSAGE], "end": chunks[-_SHORTEST_PASSAGE:]}.get(kind, chunks)
            by_short_key[" ".join([kind, *short])] = chunks
        return by_short_key

    def _rest_of(self, line: str, keys: list[str]) -> str | None:
        for key in filter(self._by_short_key.__contains__, keys):
            chunks, passage = _chunks(line), self._by_short_key[key]
            if key.startswith("start "):
                rest = line.split(None, shared := _shared_length(chunks, passage))[shared:]
            elif key.startswith("end "):
                shared = _shared_length(chunks[::-1], passage[::-1])
                rest = line.rsplit(None, shared)[: len(chunks) > shared]
            else:
                rest = []
            if not rest:
                return None
            (line,) = rest
        return line

    def _cleaned(self, document: dict[str, Any]) -> dict[str, Any]:
        before = document["text"] or ""
        after = self.remove_from(before)
        if after == before:
            return document
        extras = json.loads(document["extras"] or "{}")
        if extras.get(EDITS):
            extras[EDITS] = as_cell(moved(in_cell(extras[EDITS], before), before, after), after)
        conllu = document["conllu"]
        if conllu:  # a parse cannot be cut inside a sentence, so any sentence that lost a word goes
            letters = "".join(words(after))
            blocks = filter(None, conllu.split("\n\n"))
            conllu = "\n\n".join(block for block in blocks if "".join(words(surface(block))) in letters)
        return {"text": after, "conllu": conllu, "extras": json.dumps(extras) if extras else None}


def _keyed_lines(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each line with its keys."""
    lines = text.split("\n")
    sizes = [len(line.split(None, _SHORT_LINE)) for line in lines]
    filled = [number for number, size in enumerate(sizes) if size]
    body = [number for number in filled if sizes[number] > _SHORT_LINE]
    above = [number for number in filled[:_HEADING_LINES] if body and number < body[0]]
    below = [number for number in filled[-_HEADING_LINES:] if body and number > body[-1]]
    for number, (line, size) in enumerate(zip(lines, sizes, strict=True)):
        keys = []
        is_greeting = size < _SHORTEST_PASSAGE and _GREETING.fullmatch(line)
        if 0 < size <= _SHORT_LINE and len(filled) > 1 and not is_greeting:
            keys += ["line " + " ".join(line.casefold().split()), "line " + " ".join(_chunks(line))]
            if number in above or number in below:
                keys += [f"word {spelling}" for word in words(line) for spelling in (word, _DIGITS.sub("#", word))]
        if size > _SHORTEST_PASSAGE:
            start = line.split(None, _SHORTEST_PASSAGE)[:_SHORTEST_PASSAGE]
            end = line.rsplit(None, _SHORTEST_PASSAGE)[1:]
            keys += [" ".join([kind, *_chunks(" ".join(part))]) for kind, part in (("start", start), ("end", end))]
        yield line, keys


def _chunks(line: str) -> list[str]:
    """Split a line at spaces, in lower case and with its numbers masked."""
    return _NUMBER.sub("#", line.casefold()).split()


def _extended(key: str, texts: list[str]) -> str:
    """Extend the opening or closing words of a line to the whole passage that these texts share."""
    kind = key.partition(" ")[0]
    if kind not in ("start", "end"):
        return key
    step = 1 if kind == "start" else -1
    lines = [_chunks(line)[::step] for text in texts for line, keys in _keyed_lines(text) if key in keys]
    passage = lines[0][:_SHORTEST_PASSAGE]
    while following := Counter(line[len(passage)] for line in lines if len(line) > len(passage)):
        ((chunk, count),) = following.most_common(1)
        if count < max(_AGREEMENT * len(lines), FEWEST_AUTHORS):
            break
        lines = [line for line in lines if line[len(passage) : len(passage) + 1] == [chunk]]
        passage.append(chunk)
    return " ".join([kind, *passage[::step]])


def _shared_length(chunks: list[str], passage: list[str]) -> int:
    """Count the chunks with which both begin."""
    differences = (place for place, pair in enumerate(zip(chunks, passage, strict=False)) if pair[0] != pair[1])
    return next(differences, min(len(chunks), len(passage)))
