"""Decides which column holds which field."""

import dataclasses
import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from nli_spark.errors import InputError, listing
from nli_spark.readers.schema import ANNOTATION, REMARKS
from nli_spark.text.edits import EDITS

# Each field's usual column names, in tiers of priority. Two columns in the same tier are ambiguous.
_USUAL_NAMES = {
    "id": ["id", "essay id, text id, doc id, document id, answer id", "file name, file"],
    "text": ["text", "essay, essay text, full text, learner text, text body", "content, body, response, answer"],
    "l1": [
        "l1",
        "native language, mother tongue, first language, l1 language, native lang, native tongue",
        "label",
        "labels, native, nl",
    ],
    "author": [
        "author",
        "author id, learner id, student id, writer id, participant id, candidate id, test taker id",
        "learner, student, writer, participant, candidate",
        "user id, user name, user, speaker id, speaker, subject id, person id, anon id",
    ],
    "prompt": ["prompt", "prompt id, essay prompt", "topic", "task"],
    "level": ["level", "cefr, cefr level", "proficiency, proficiency level", "score level"],
    "split": ["split"],
    "fold": ["fold"],
    "conllu": [ANNOTATION],
    "l2": ["l2", "target language, test language"],
}


@lru_cache(maxsize=4096)
def normalise_column_name(name: str) -> str:
    """Normalise a column name for comparison, by case-folding it and removing spaces and separators."""
    return re.sub(r"[\s_.\-\u200b\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


_RANKS = {
    field: [set(map(normalise_column_name, rank.split(","))) for rank in ranks] for field, ranks in _USUAL_NAMES.items()
}
_FIELD_NAMED = {name: field for field, ranks in _RANKS.items() for rank in ranks for name in rank}
# Nested objects whose members are treated like top-level columns.
_METADATA_OBJECTS = ("data", "meta", "metadata", "info", "attributes")
# A table with both `user_id` and `username` is not ambiguous: either will do.
_INTERCHANGEABLE_NAMES = _RANKS["author"][-1]
_SENTENCE = re.compile(r"sent(?:ence)?(?:id|index|idx|no|nr|num|number)")
_DOCUMENT = re.compile(r"(?:doc|document|essay|text)id")
_PERSON = re.compile(
    r"(?:anon(?:ymous|ymi[sz]ed)?)?(?:(?:author|learner|student|writer|participant|candidate|testtaker|user|speaker|person"
    r"|informant|respondent|pupil|examinee)(?:id|uid|code|no|nr|num|number|name|key|ref|hash|pseudonym)?|pseudonym)"
)
EVERY_COLUMN = "\0all"
# Requests whichever column holds the corrections. A table may have none.
CORRECTIONS = "\0corrections"
ANY_CORRECTIONS = "\0any corrections"  # the same, for a job that also takes texts without them
_CORRECTED = ("corrected", "correctedtext", "correctedessay")


class NoTextColumn(InputError):
    pass


def field_named(name: str) -> str | None:
    """Return the schema field that a column of this name usually holds, or None."""
    return _FIELD_NAMED.get(normalise_column_name(name))


def names_documents(name: str) -> bool:
    """Tell whether this is a usual name for the column that says which essay a row belongs to."""
    return bool(_DOCUMENT.fullmatch(normalise_column_name(name)))


def names_people(name: str) -> bool:
    """Tell whether a column's name says that it identifies people, as `learner_code` does."""
    return bool(_PERSON.fullmatch(normalise_column_name(name)))


@dataclass(frozen=True)
class Resolved:
    """The columns to read from one table, named as the file spells them."""

    fields: dict[str, str]
    where: list[str]
    of_sentences: tuple[str, ...] = ()  # if each row is a sentence, the document id and sentence number columns
    extras: dict[str, str] = dataclasses.field(default_factory=dict)  # keyed by the requested name
    others: tuple[str, ...] = ()  # unused columns that might identify the author

    @property
    def needed(self) -> list[str]:
        return list(dict.fromkeys([*self.fields.values(), *self.where, *self.of_sentences, *self.extras.values()]))

    def to_read(self, simple: Container[str]) -> list[str]:
        """Return the needed columns, and those of the others that hold simple values."""
        return list(dict.fromkeys([*self.needed, *filter(simple.__contains__, self.others)]))


@dataclass(frozen=True)
class Columns:
    """The rules for mapping a table's columns to the fields of the document schema."""

    chosen: dict[str, str]  # by --column; the empty name switches a field off
    filtered: list[str]  # by --where
    kept: tuple[str, ...] = ()  # extra columns to keep besides the fields
    text_names: tuple[str, ...] = ()  # for a table whose main column is no essay
    preferred: dict[str, list[str]] = dataclasses.field(default_factory=dict)  # by field; tried first
    finds_authors: bool = False
    # A cache, because many small files have the same columns.
    _resolved: dict[tuple[str, ...], Resolved] = dataclasses.field(default_factory=dict)

    @cached_property
    def unfiltered(self) -> "Columns":
        return Columns(self.chosen, [], (), self.text_names, self.preferred)

    @cached_property
    def of_the_text(self) -> "Columns":
        """Return a copy that keeps only the user's choice of text column, with no filters or extra columns."""
        chosen = {field: name for field, name in self.chosen.items() if field == "text"}
        return Columns(chosen, [], (), self.text_names, self.preferred)

    @cached_property
    def asked_for(self) -> list[str]:
        return [*self.chosen.values(), *self.filtered]

    @cached_property
    def places(self) -> set[str]:
        """Return the columns that the user specified by position, counting from 1."""
        return {name for name in self.asked_for if name.isdecimal()}

    @cached_property
    def named(self) -> set[str]:
        names = [*self.asked_for, *self.text_names, *self.preferred.get("text", [])]
        return {normalise_column_name(name) for name in names if name and not name.isdecimal()}

    def familiarity(self, cells: Iterable[str]) -> int:
        """Count the distinct cells that are usual column names, or names that the user asked for."""
        return len(
            {normalise_column_name(cell) for cell in cells if len(cell) < 1000} & (_FIELD_NAMED.keys() | self.named)
        )

    def resolve(self, names: Sequence[str]) -> Resolved:
        key = tuple(name for name in names if name and name != REMARKS)
        if key not in self._resolved:
            self._resolved[key] = self._resolve(key)
        return self._resolved[key]

    def _resolve(self, names: Sequence[str]) -> Resolved:
        fields = {field: self._named(name, names, "--column") for field, name in self.chosen.items() if name}
        for field, preferred in self.preferred.items():
            present = [
                name
                for name in names
                if normalise_column_name(name) in map(normalise_column_name, preferred) and name not in fields.values()
            ]
            if present and field not in self.chosen:
                fields[field] = present[0]
        corrected = fields.pop("corrected", None)
        own_text = {"text": [{normalise_column_name(name)} for name in self.text_names]} if self.text_names else {}
        for field, ranks in (_RANKS | own_text).items():
            if field in self.chosen or field in fields:
                continue
            # Where the user says that `id` is the author, it cannot be the id too.
            free = [name for name in names if field != "id" or name not in fields.values()]
            nested = [name for name in free if name.rpartition(".")[0] in _METADATA_OBJECTS]
            at_top = ([name for name in free if normalise_column_name(name) in rank] for rank in ranks)
            inside = (
                [name for name in nested if normalise_column_name(name.rpartition(".")[2]) in rank] for rank in ranks
            )
            found = next(filter(None, at_top), None) or next(filter(None, inside), None)
            if not found:
                continue
            if len(found) > 1 and normalise_column_name(found[0]) not in _INTERCHANGEABLE_NAMES:
                remedy = f"Choose with --column {field}=NAME" if len(set(found)) > 1 else "Rename one"
                raise InputError(f"the columns {listing(found)} could each be the {field}. {remedy}.")
            fields[field] = found[0]
        if "text" not in fields:
            wanted = next(iter(self.text_names), "text")
            remedy = "Rename one" if self.text_names else "Name it with --column text=NAME"
            raise NoTextColumn(f"there is no column {wanted!r}, only {listing(names, 12) or 'none'}. {remedy}.")
        in_file = set(map(normalise_column_name, names))
        where = [
            fields[normalise_column_name(name)]
            if normalise_column_name(name) in fields.keys() - in_file
            else self._named(name, names, "--where")
            for name in self.filtered
        ]
        numbering = [
            next((name for name in names if kind.fullmatch(normalise_column_name(name))), "")
            for kind in (_DOCUMENT, _SENTENCE)
        ]
        extras = self._extras(names, fields)
        if {CORRECTIONS, ANY_CORRECTIONS} & {*self.kept}:
            extras |= {"corrected": corrected} if corrected else self._corrections(names)
        elif corrected and EVERY_COLUMN in self.kept:
            extras = {name: column for name, column in extras.items() if column != corrected} | {"corrected": corrected}
        return Resolved(fields, where, tuple(numbering) if all(numbering) else (), extras, self._others(names, fields))

    def _others(self, names: Sequence[str], fields: dict[str, str]) -> tuple[str, ...]:
        if not self.finds_authors or self.chosen.get("author") == "":
            return ()
        taken = {name for field, name in fields.items() if field != "id" or not names_documents(name)}
        free = [name for name in names if name not in taken]
        return tuple(name for name in free if "author" not in fields or names_documents(name) or names_people(name))

    def _corrections(self, names: Sequence[str]) -> dict[str, str]:
        """Find the column of corrections. A corrected text was added by the user, so it overrides our stored edits."""
        found = [name for name in names if normalise_column_name(name) in _CORRECTED and "corrected" not in self.chosen]
        if len(found) > 1:
            raise InputError(
                f"the columns {listing(found)} could each be the corrected text. Pass --column corrected=NAME."
            )
        if found:
            return {"corrected": found[0]}
        return {EDITS: EDITS} if EDITS in names else {}

    def _extras(self, names: Sequence[str], fields: dict[str, str]) -> dict[str, str]:
        if EVERY_COLUMN in self.kept:
            others = [name for name in names if name not in fields.values() and name not in _RANKS]
            return {name: name for name in others if not any(inner.startswith(f"{name}.") for inner in names)}
        extras = {
            name: fields[name] if name in fields else self._named(name, names, "the recipe, or add the column")
            for name in self.kept
            if name not in (CORRECTIONS, ANY_CORRECTIONS)
        }
        if fields.get("l1") in extras.values():
            raise InputError(
                f"the column {fields['l1']!r} holds the L1, and so cannot be a feature. Change the recipe."
            )
        return extras

    @staticmethod
    def _named(wanted: str, names: Sequence[str], option: str) -> str:
        found = [name for name in names if name == wanted] or [
            name for name in names if normalise_column_name(name) == normalise_column_name(wanted)
        ]
        if not found:
            raise InputError(f"there is no column {wanted!r}, only {listing(names, 30)}. Correct {option}.")
        if len(found) > 1:
            raise InputError(f"there are {len(found)} columns named {wanted!r}. Rename one.")
        return found[0]


def with_dotted_names(cells: dict[str, Any], columns: Columns, prefix: str = "") -> dict[str, Any]:
    """Add each member of a nested object as `object.member`, and list items as `list.0` if the user asks for one."""
    found = {prefix + str(name): value for name, value in cells.items()} if prefix else cells
    for name, value in list(found.items()):
        if isinstance(value, list) and any(asked.startswith(f"{name}.") for asked in columns.asked_for):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            found = with_dotted_names(value, columns, f"{name}.") | found
    return found
