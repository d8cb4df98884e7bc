"""Decides which column holds which field."""

import dataclasses
import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from nli_spark.errors import InputError, quote_list
from nli_spark.readers.schema import ANNOTATION_COLUMN, REMARKS_COLUMN
from nli_spark.text.edits import EDITS_COLUMN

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
    "conllu": [ANNOTATION_COLUMN],
    "l2": ["l2", "target language, test language"],
}


@lru_cache(maxsize=4096)
def normalise_column_name(name: str) -> str:
    """Normalise a column name for comparison, by case-folding it and removing spaces and separators."""
    return re.sub(r"[\s_.\-\u200b\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


_NAME_TIERS = {
    field: [set(map(normalise_column_name, tier.split(","))) for tier in tiers] for field, tiers in _USUAL_NAMES.items()
}
_FIELD_BY_NAME = {name: field for field, tiers in _NAME_TIERS.items() for tier in tiers for name in tier}
# Nested objects whose members are treated like top-level columns.
_METADATA_OBJECTS = ("data", "meta", "metadata", "info", "attributes")
# A table with both `user_id` and `username` is not ambiguous: either will do.
_INTERCHANGEABLE_NAMES = _NAME_TIERS["author"][-1]
_SENTENCE_ID_NAME = re.compile(r"sent(?:ence)?(?:id|index|idx|no|nr|num|number)")
_DOCUMENT_ID_NAME = re.compile(r"(?:doc|document|essay|text)id")
_PERSON_ID_NAME = re.compile(
    r"(?:anon(?:ymous|ymi[sz]ed)?)?(?:(?:author|learner|student|writer|participant|candidate|testtaker|user|speaker|person"
    r"|informant|respondent|pupil|examinee)(?:id|uid|code|no|nr|num|number|name|key|ref|hash|pseudonym)?|pseudonym)"
)
EVERY_COLUMN = "\0all"
# Requests whichever column holds the corrections. A table may have none.
CORRECTIONS = "\0corrections"
ANY_CORRECTIONS = "\0any corrections"  # the same, for a job that also takes texts without them
_CORRECTED_TEXT_NAMES = ("corrected", "correctedtext", "correctedessay")


class NoTextColumn(InputError):
    """Raised when no column of a table can be identified as the text."""


def field_for_column(name: str) -> str | None:
    """Return the schema field that a column of this name usually holds, or None."""
    return _FIELD_BY_NAME.get(normalise_column_name(name))


def is_document_id_column(name: str) -> bool:
    """Tell whether this is a usual name for the column that says which essay a row belongs to."""
    return bool(_DOCUMENT_ID_NAME.fullmatch(normalise_column_name(name)))


def is_person_id_column(name: str) -> bool:
    """Tell whether a column's name says that it identifies people, as `learner_code` does."""
    return bool(_PERSON_ID_NAME.fullmatch(normalise_column_name(name)))


@dataclass(frozen=True)
class ResolvedColumns:
    """The columns to read from one table, named as the file spells them."""

    fields: dict[str, str]  # the column of each schema field
    where: list[str]  # the column of each --where condition
    sentence_keys: tuple[str, ...] = ()  # if each row is a sentence, the document id and sentence number columns
    extras: dict[str, str] = dataclasses.field(default_factory=dict)  # keyed by the requested name
    author_candidates: tuple[str, ...] = ()  # unused columns that might identify the author
    applies_edits: bool = False  # whether the text is to be corrected by the column of edits

    @property
    def required(self) -> list[str]:
        edits = [EDITS_COLUMN] if self.applies_edits else []
        return list(
            dict.fromkeys([*self.fields.values(), *self.where, *self.sentence_keys, *self.extras.values(), *edits])
        )

    def columns_to_read(self, simple_columns: Container[str]) -> list[str]:
        """Return the needed columns, and those of the others that hold simple values."""
        return list(dict.fromkeys([*self.required, *filter(simple_columns.__contains__, self.author_candidates)]))


@dataclass(frozen=True)
class ColumnRules:
    """The rules for mapping a table's columns to the fields of the document schema."""

    overrides: dict[str, str]  # from --column, by field; the empty name switches a field off
    where_columns: list[str]  # from --where
    extra_columns: tuple[str, ...] = ()  # extra columns to keep besides the fields
    text_names: tuple[str, ...] = ()  # for a table whose main column is no essay
    preferred: dict[str, list[str]] = dataclasses.field(default_factory=dict)  # by field; tried first
    finds_authors: bool = False  # whether to read unused columns that might identify the author
    # A cache, because many small files have the same columns.
    _cache: dict[tuple[str, ...], ResolvedColumns] = dataclasses.field(default_factory=dict)

    @cached_property
    def unfiltered(self) -> "ColumnRules":
        return ColumnRules(self.overrides, [], (), self.text_names, self.preferred)

    @cached_property
    def text_only(self) -> "ColumnRules":
        """Return a copy that keeps only the user's choice of text column, with no filters or extra columns."""
        overrides = {field: name for field, name in self.overrides.items() if field == "text"}
        return ColumnRules(overrides, [], (), self.text_names, self.preferred)

    @property
    def wants_corrected_text(self) -> bool:
        return normalise_column_name(self.overrides.get("text", "")) == "corrected"

    @cached_property
    def requested(self) -> list[str]:
        return [*self.overrides.values(), *self.where_columns]

    @cached_property
    def requested_positions(self) -> set[str]:
        """Return the columns that the user specified by position, counting from 1."""
        return {name for name in self.requested if name.isdecimal()}

    @cached_property
    def requested_names(self) -> set[str]:
        """Return the normalised names of the columns that were requested by name rather than by position."""
        names = [*self.requested, *self.text_names, *self.preferred.get("text", [])]
        return {normalise_column_name(name) for name in names if name and not name.isdecimal()}

    def count_known_names(self, cells: Iterable[str]) -> int:
        """Count the distinct cells that are usual column names, or names that the user asked for."""
        return len(
            {normalise_column_name(cell) for cell in cells if len(cell) < 1000}
            & (_FIELD_BY_NAME.keys() | self.requested_names)
        )

    def resolve(self, names: Sequence[str]) -> ResolvedColumns:
        key = tuple(name for name in names if name and name != REMARKS_COLUMN)
        if key not in self._cache:
            is_derived = self.wants_corrected_text and "corrected" not in map(normalise_column_name, key)
            self._cache[key] = self._resolve_corrected_text(key) if is_derived else self._resolve(key)
        return self._cache[key]

    def _resolve_corrected_text(self, names: Sequence[str]) -> ResolvedColumns:
        """Resolve --column text=corrected in a table that has its corrections under another name, or as edits."""
        overrides = {field: name for field, name in self.overrides.items() if field not in ("text", "corrected")}
        column = self.overrides.get("corrected") or self._correction_columns(names).get("corrected")
        if not column and EDITS_COLUMN not in names:
            return self._resolve(names)  # which names the missing column
        rules = dataclasses.replace(self, overrides=overrides | ({"text": column} if column else {}))
        # The edits and the annotation are of the text as written.
        resolved = rules._resolve([name for name in names if name not in (EDITS_COLUMN, ANNOTATION_COLUMN)])
        return dataclasses.replace(resolved, applies_edits=not column)

    def _resolve(self, names: Sequence[str]) -> ResolvedColumns:
        fields = {field: self._find_column(name, names, "--column") for field, name in self.overrides.items() if name}
        for field, preferred in self.preferred.items():
            preferred_matches = [
                name
                for name in names
                if normalise_column_name(name) in map(normalise_column_name, preferred) and name not in fields.values()
            ]
            if preferred_matches and field not in self.overrides:
                fields[field] = preferred_matches[0]
        corrected = fields.pop("corrected", None)
        text_tiers = {"text": [{normalise_column_name(name)} for name in self.text_names]} if self.text_names else {}
        for field, tiers in (_NAME_TIERS | text_tiers).items():
            if field in self.overrides or field in fields:
                continue
            # A column that the user names as the author is not also the id. The label's column is nothing else.
            taken = fields.values() if field == "id" else [fields.get("l1")]
            available = [name for name in names if name not in taken]
            nested = [name for name in available if name.rpartition(".")[0] in _METADATA_OBJECTS]
            top_level_matches = ([name for name in available if normalise_column_name(name) in tier] for tier in tiers)
            nested_matches = (
                [name for name in nested if normalise_column_name(name.rpartition(".")[2]) in tier] for tier in tiers
            )
            matches = next(filter(None, top_level_matches), None) or next(filter(None, nested_matches), None)
            if not matches:
                continue
            if len(matches) > 1 and normalise_column_name(matches[0]) not in _INTERCHANGEABLE_NAMES:
                remedy = f"Choose with --column {field}=NAME" if len(set(matches)) > 1 else "Rename one"
                raise InputError(f"the columns {quote_list(matches)} could each be the {field}. {remedy}.")
            fields[field] = matches[0]
        if "text" not in fields:
            text_name = next(iter(self.text_names), "text")
            remedy = "Rename the column of texts" if self.text_names else "Name it with --column text=NAME"
            raise NoTextColumn(f"{_describe_missing_column(text_name, names, 12)}. {remedy}.")
        normalised_names = set(map(normalise_column_name, names))
        where = [
            fields[normalise_column_name(name)]
            if normalise_column_name(name) in fields.keys() - normalised_names
            else self._find_column(name, names, "--where")
            for name in self.where_columns
        ]
        sentence_keys = [
            next((name for name in names if pattern.fullmatch(normalise_column_name(name))), "")
            for pattern in (_DOCUMENT_ID_NAME, _SENTENCE_ID_NAME)
        ]
        extras = self._resolve_extras(names, fields)
        if {CORRECTIONS, ANY_CORRECTIONS} & {*self.extra_columns}:
            extras |= {"corrected": corrected} if corrected else self._correction_columns(names)
        elif corrected and EVERY_COLUMN in self.extra_columns:
            extras = {name: column for name, column in extras.items() if column != corrected} | {"corrected": corrected}
        return ResolvedColumns(
            fields,
            where,
            tuple(sentence_keys) if all(sentence_keys) else (),
            extras,
            self._author_candidates(names, fields),
        )

    def _author_candidates(self, names: Sequence[str], fields: dict[str, str]) -> tuple[str, ...]:
        if not self.finds_authors or self.overrides.get("author") == "":
            return ()
        used = {name for field, name in fields.items() if field != "id" or not is_document_id_column(name)}
        unused = [name for name in names if name not in used]
        return tuple(
            name
            for name in unused
            if "author" not in fields or is_document_id_column(name) or is_person_id_column(name)
        )

    def _correction_columns(self, names: Sequence[str]) -> dict[str, str]:
        """Find the column of corrected texts and that of edits. A table may have both, or neither."""
        matches = [
            name
            for name in names
            if normalise_column_name(name) in _CORRECTED_TEXT_NAMES and "corrected" not in self.overrides
        ]
        if len(matches) > 1:
            raise InputError(
                f"the columns {quote_list(matches)} could each be the corrected text. Pass --column corrected=NAME."
            )
        return ({"corrected": matches[0]} if matches else {}) | (
            {EDITS_COLUMN: EDITS_COLUMN} if EDITS_COLUMN in names else {}
        )

    def _resolve_extras(self, names: Sequence[str], fields: dict[str, str]) -> dict[str, str]:
        if EVERY_COLUMN in self.extra_columns:
            unused = [name for name in names if name not in fields.values() and name not in _NAME_TIERS]
            return {name: name for name in unused if not any(member.startswith(f"{name}.") for member in names)}
        extras = {
            name: fields[name]
            if name in fields
            else self._find_column(name, names, "the recipe or --controls, or add the column")
            for name in self.extra_columns
            if name not in (CORRECTIONS, ANY_CORRECTIONS)
        }
        if fields.get("l1") in extras.values():
            raise InputError(
                f"the column {fields['l1']!r} holds the L1, and so can be neither a feature nor a control."
            )
        return extras

    @staticmethod
    def _find_column(requested: str, names: Sequence[str], option: str) -> str:
        matches = [name for name in names if name == requested] or [
            name for name in names if normalise_column_name(name) == normalise_column_name(requested)
        ]
        if not matches:
            raise InputError(f"{_describe_missing_column(requested, names, 30)}. Correct {option}.")
        if len(matches) > 1:
            raise InputError(f"there are {len(matches)} columns named {requested!r}. Rename one.")
        return matches[0]


def with_dotted_names(cells: dict[str, Any], columns: ColumnRules, prefix: str = "") -> dict[str, Any]:
    """Add each member of a nested object as `object.member`, and list items as `list.0` if the user asks for one."""
    flattened = {prefix + str(name): value for name, value in cells.items()} if prefix else cells
    for name, value in list(flattened.items()):
        if isinstance(value, list) and any(column.startswith(f"{name}.") for column in columns.requested):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            flattened = with_dotted_names(value, columns, f"{name}.") | flattened
    return flattened


def _describe_missing_column(missing: str, names: Sequence[str], max_names: int) -> str:
    others = f"only {quote_list(names, max_names)}" if names else "nor any other column"
    return f"there is no column {missing!r}, {others}"
