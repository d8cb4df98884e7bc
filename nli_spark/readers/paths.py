"""Infers metadata, such as the L1, author and split, from the names of a corpus's files and folders."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from urllib.parse import unquote

from nli_spark.errors import InputError, listing, plural
from nli_spark.readers.columns import field_named
from nli_spark.readers.languages import language_coded, language_named, language_of
from nli_spark.readers.schema import SPLITS

Cells = dict[str, str | None]
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SPLIT_WORDS = SPLITS | dict.fromkeys(["eval", "evaluation", "heldout", "holdout"], "test")
_SPLIT_WORDS |= {word + more: side for word, side in _SPLIT_WORDS.items() for more in ("s", "set", "data")}
_LEVEL = re.compile(r"(?:level[ _-]?)?(?:[ABC][12]\+?|low|medium|high|beginner|intermediate|advanced)", re.IGNORECASE)
_MOST = 0.8
_MANY_FOLDERS, _FEW_TEXTS = 10, 20
_PATTERN_HINT = "If that is wrong, state them with --path-pattern, as in '{split}/{l1}/{author}_*'."


@dataclass
class FromPaths:
    """The metadata found in each file's path, with notes and warnings for the user."""

    stated: dict[str, Cells]  # from a pattern or a `column=value` folder; overrides the file's own values
    guessed: dict[str, Cells]  # from common folder conventions; the file's own values override it
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_paths(
    names: Sequence[str], pattern: str | None, *, are_texts: bool, has_l1: bool = False, has_metadata: bool = False
) -> FromPaths:
    """Extract metadata from file paths, using `pattern` if there is one and common conventions otherwise.

    For a file that holds one text, the L1 and other fields are guessed. For a table, only the split is. `has_l1` means
    that a metadata table gives the L1s, and `has_metadata` that the files' own format can carry them.
    """
    found = FromPaths({name: _partition_values(name) for name in names}, {name: {} for name in names})
    if pattern:
        _apply_pattern(found, pattern)
        return found
    # A table is often named after its split, but a text file seldom is.
    places = [posixpath.dirname(name) if are_texts else name for name in names]
    taken = _record_guess(
        found, "split", splits_named(places), "a folder's name" if are_texts else "a file's or folder's name"
    )
    if are_texts and names:
        taken += _from_folders(found, has_split=bool(taken), has_l1=has_l1, has_metadata=has_metadata)
    if columns := sorted({column for cells in found.stated.values() for column in cells}):
        taken.append(f"{listing(columns)} from folders named column=value")
    if taken:
        found.notes.append(f"From the paths, took {'; '.join(taken)}. {_PATTERN_HINT}")
    return found


def split_named(name: str) -> str | None:
    """Return the split (train, dev or test) that a file or folder name mentions, if it mentions exactly one."""
    splits = {_SPLIT_WORDS.get(word.lower()) for word in _WORD.findall(name)} - {None}
    return splits.pop() if len(splits) == 1 and "=" not in name else None


def splits_named(paths: Sequence[str]) -> list[str | None]:
    """Return the split that each path indicates, or None where it indicates none.

    Names that merely contain a split's name count only if the paths include train and another split. Otherwise a path
    component must be exactly the name of a split.
    """
    parts = [path.split("/") for path in paths]
    shared = len(posixpath.commonprefix(parts))
    splits = [next(filter(None, map(split_named, path[shared:])), None) for path in parts]
    if "train" in splits and len(set(splits) - {None}) > 1:
        return splits
    return [next((SPLITS[part.lower()] for part in path if part.lower() in SPLITS), None) for path in parts]


def _record_guess(found: FromPaths, column: str, values: Sequence[str | None], origin: str) -> list[str]:
    """Store a guessed value of `column` for each file, and return a description for the note to the user."""
    if not any(values):
        return []
    for cells, value in zip(found.guessed.values(), values, strict=True):
        cells[column] = value
    return [f"the {'L1' if column == 'l1' else column} from {origin}, such as {listing([next(filter(None, values))])}"]


def _from_folders(found: FromPaths, *, has_split: bool, has_l1: bool, has_metadata: bool) -> list[str]:
    """Guess the L1, proficiency level and author from the paths, and return a description of each guess."""
    names = list(found.guessed)
    folders = [
        [part for part in name.split("/")[:-1] if "=" not in part and not (has_split and split_named(part))]
        for name in names
    ]
    levels = [list(level) for level in zip_longest(*folders)]
    # A folder that all the texts share is uninformative, unless it names a language or there are no others.
    varied = [level for level in levels if len(set(level)) > 1]
    is_stated = any(field_named(column) == "l1" for cells in found.stated.values() for column in cells)
    if has_l1 and not is_stated:  # a metadata table describes the texts, so the folders could mean anything
        return []
    labels = None
    taken = []
    if not is_stated:
        in_names = _labels_in_file_names(names)
        likeliest = [*filter(_are_languages, varied), in_names, *varied, *filter(_are_languages, levels)]
        likeliest += [] if has_metadata else levels[-1:]
        labels = next(filter(None, likeliest), None)
        taken = _record_guess(found, "l1", labels or [], "the file's name" if labels is in_names else "a folder's name")
    for level in (level for level in varied if level is not labels):
        values = set(filter(None, level))
        is_below = labels not in levels or levels.index(level) > levels.index(labels)
        if all(map(_LEVEL.fullmatch, values)):
            taken += _record_guess(found, "level", level, "a folder's name")
        elif is_below and "author" not in found.guessed[names[0]] and _are_authors(level, labels, found):
            taken += _record_guess(found, "author", level, "the folder below")
        else:
            found.warnings.append(
                f"The folders {listing(sorted(values), 3)} were not used. If they are authors or prompts, say so with "
                "--path-pattern, as in '{l1}/{author}/*', or the score may be too high."
            )
    return taken


def _are_languages(values: Sequence[str | None]) -> bool:
    distinct = set(filter(None, values))
    return sum(bool(language_of(value)) for value in distinct) > len(distinct) / 2


def _are_authors(level: Sequence[str | None], labels: Sequence[str | None] | None, found: FromPaths) -> bool:
    """Tell whether the folders at one depth look like authors rather than prompts or years.

    Author folders mostly appear under a single L1, or else are numerous and hold only a few texts each.
    """
    owners = labels or [str(cells) for cells in found.stated.values()]
    pairs = {(value, owner) for value, owner in zip(level, owners, strict=True) if value}
    values = {value for value, _ in pairs}
    return len(values) >= _MOST * len(pairs) or (len(values) >= _MANY_FOLDERS and len(level) <= _FEW_TEXTS * len(pairs))


def _labels_in_file_names(names: Sequence[str]) -> list[str | None] | None:
    """Return an L1 label from each file name, or None if the names do not seem to contain one.

    The label is a word at the same position in every name that is nearly always a language, and not always the same
    one.
    """
    parts = [re.findall(r"[^\W\d_]+", posixpath.splitext(posixpath.basename(name))[0]) for name in names]
    for place in (0, -1, 1, 2):
        values = [words[place] if -len(words) <= place < len(words) else None for words in parts]
        # Many short words are also language codes, so a code counts only in capitals or as the first word.
        codes = {value for value in values if value and (value.isupper() or place == 0) and language_coded(value)}
        known = [value for value in values if value and (value in codes or language_named(value))]
        if len(known) >= _MOST * len(values) and len(set(known)) > 1:
            return values
    return None


def _partition_values(name: str) -> Cells:
    """Return the values in a path's `column=value` folders, where Spark's partitionBy stores partition columns."""
    pairs = (unquote(folder).split("=", 1) for folder in name.split("/")[:-1] if "=" in folder)
    return {column: None if value == "__HIVE_DEFAULT_PARTITION__" else value for column, value in pairs}


def _apply_pattern(found: FromPaths, pattern: str) -> None:
    """Match the path pattern against every file, and store the fields that it captures.

    The pattern matches the end of a path, with or without the file's suffix. `{name}` and `*` do not match a slash.
    """
    pieces = re.split(r"(\{[^{}/]+\}|\*\*/|\*)", pattern.replace("\\", "/"))
    columns = [piece[1:-1] for piece in pieces[1::2] if piece.startswith("{")]
    if not columns:
        raise InputError(f"The path pattern {pattern!r} names no field. Write one in braces, as in '{{l1}}/*'.")
    wild = {"*": "[^/]*?", "**/": "(?:[^/]+/)*"}
    regex_parts = [wild.get(piece, "([^/]+?)") if place % 2 else re.escape(piece) for place, piece in enumerate(pieces)]
    expression = re.compile(rf"(?:^|/){''.join(regex_parts)}(?:\.\w+)?$")
    matches = {name: expression.search(name) for name in found.stated}
    if others := [name for name, match in matches.items() if not match]:
        raise InputError(
            f"The path pattern {pattern!r} does not fit {plural(len(others), 'file')}, such as {listing(others, 2)}. "
            "Correct it, or move them away."
        )
    for name, match in matches.items():
        cells = dict(zip(columns, match.groups() if match else (), strict=True))
        if "split" in cells:
            cells["split"] = split_named(cells["split"]) or cells["split"]
        found.stated[name] |= cells
    found.notes.append(f"From the paths, took {listing(columns)} by the pattern {pattern!r}.")
