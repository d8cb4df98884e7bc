"""Decides which column holds which field."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from nli_spark.corpus.schema import ANNOTATION
from nli_spark.errors import InputError, listing

# For each field, ranks of usual names. A better rank wins; two columns of one rank are ambiguous.
_USUAL_NAMES = {
    "id": ["id", "essay id, text id, doc id, document id, answer id", "file name, file"],
    "text": ["text", "essay, essay text, full text, learner text, text body", "content, body, response, answer"],
    "l1": [
        "l1",
        "native language, mother tongue, first language, l1 language, native lang, native tongue",
        "label",
    ],
    "author": [
        "author",
        "author id, learner id, student id, writer id, participant id, candidate id, test taker id",
        "learner, student, writer, participant, candidate",
    ],
    "prompt": ["prompt", "prompt id, essay prompt", "topic", "task"],
    "level": ["level", "cefr, cefr level", "proficiency, proficiency level", "score level"],
    "split": ["split"],
    "fold": ["fold"],
    "conllu": [ANNOTATION],
    "l2": ["l2", "target language, test language"],
}


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A column's name without its letter case, spaces and separators."""
    return re.sub(r"[\s_.\-\u200b\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


_RANKS = {field: [set(map(plain, rank.split(","))) for rank in ranks] for field, ranks in _USUAL_NAMES.items()}
_EVERY_USUAL_NAME = {name for ranks in _RANKS.values() for rank in ranks for name in rank}


@dataclass(frozen=True)
class Resolved:
    """Names as the file has them."""

    fields: dict[str, str]
    where: list[str]

    @property
    def needed(self) -> list[str]:
        return list(dict.fromkeys([*self.fields.values(), *self.where]))


@dataclass(frozen=True)
class Columns:
    chosen: dict[str, str]  # by --column; the empty name switches a field off
    filtered: list[str]  # by --where
    _resolved: dict[tuple[str, ...], Resolved] = dataclasses.field(
        default_factory=dict
    )  # small files share their columns

    @cached_property
    def unfiltered(self) -> "Columns":
        return Columns(self.chosen, [])

    def familiarity(self, cells: Iterable[str]) -> int:
        """How many of these cells read as names of columns that we could use."""
        known = _EVERY_USUAL_NAME | {plain(name) for name in [*self.chosen.values(), *self.filtered] if name}
        return len({plain(cell) for cell in cells if len(cell) < 200} & known)

    def resolve(self, names: Sequence[str]) -> Resolved:
        if (key := tuple(filter(None, names))) not in self._resolved:
            self._resolved[key] = self._resolve(key)
        return self._resolved[key]

    def _resolve(self, names: Sequence[str]) -> Resolved:
        fields = {field: self._named(name, names, "--column") for field, name in self.chosen.items() if name}
        for field, ranks in _RANKS.items():
            # Where the user says that `id` is the author, it cannot be the id too.
            free = [name for name in names if field != "id" or name not in fields.values()]
            found = next(filter(None, ([name for name in free if plain(name) in rank] for rank in ranks)), [])
            if field in self.chosen or not found:
                continue
            if len(found) > 1:
                remedy = f"Choose with --column {field}=NAME" if len(set(found)) > 1 else "Rename one"
                raise InputError(f"the columns {listing(found)} could each be the {field}. {remedy}.")
            fields[field] = found[0]
        if "text" not in fields:
            raise InputError(
                f"there is no column 'text', only {listing(names, 12) or 'none'}. Name it with --column text=NAME."
            )
        in_file = set(map(plain, names))
        where = [
            fields[plain(name)] if plain(name) in fields.keys() - in_file else self._named(name, names, "--where")
            for name in self.filtered
        ]
        return Resolved(fields, where)

    @staticmethod
    def _named(wanted: str, names: Sequence[str], option: str) -> str:
        found = [name for name in names if name == wanted] or [name for name in names if plain(name) == plain(wanted)]
        if not found:
            raise InputError(f"there is no column {wanted!r}, only {listing(names, 30)}. Correct {option}.")
        if len(found) > 1:
            raise InputError(f"there are {len(found)} columns named {wanted!r}. Rename one.")
        return found[0]
