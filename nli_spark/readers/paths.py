"""Infers metadata, such as the L1, author and split, from the names of a corpus's files and folders."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile, zip_longest
from urllib.parse import unquote

from nli_spark.errors import InputError, plural, quote_list
from nli_spark.readers.columns import field_for_column
from nli_spark.readers.languages import language_from_code, language_from_name, lookup_language
from nli_spark.readers.schema import SPLIT_ALIASES

Cells = dict[str, str | None]
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SPLIT_WORDS = SPLIT_ALIASES | dict.fromkeys(["eval", "evaluation", "heldout", "holdout"], "test")
_SPLIT_WORDS |= {word + suffix: split for word, split in _SPLIT_WORDS.items() for suffix in ("s", "set", "data")}
_LEVEL = re.compile(r"(?:level[ _-]?)?(?:[ABC][12]\+?|low|medium|high|beginner|intermediate|advanced)", re.IGNORECASE)
_MIN_SHARE = 0.8
_MIN_AUTHOR_FOLDERS, _MAX_TEXTS_PER_AUTHOR = 10, 20
_PATTERN_HINT = (
    "If that is wrong, say what each part of a path means with --path-pattern, as in '{split}/{l1}/{author}_*'."
)


@dataclass
class PathMetadata:
    """The metadata found in each file's path, with notes and warnings for the user."""

    explicit: dict[str, Cells]  # from a pattern or a `column=value` folder; overrides the file's own values
    guessed: dict[str, Cells]  # from common folder conventions; the file's own values override it
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def infer_path_metadata(
    names: Sequence[str], pattern: str | None, *, are_texts: bool, has_l1: bool = False, has_metadata: bool = False
) -> PathMetadata:
    """Extract metadata from file paths, using `pattern` if there is one and common conventions otherwise.

    For a file that holds one text, the L1 and other fields are guessed. For a table, only the split is. `has_l1` means
    that a metadata table gives the L1s, and `has_metadata` that the files' own format can carry them.
    """
    metadata = PathMetadata({name: _partition_values(name) for name in names}, {name: {} for name in names})
    if pattern:
        _apply_pattern(metadata, pattern)
        return metadata
    # A table is often named after its split, but a text file seldom is.
    split_paths = [posixpath.dirname(name) if are_texts else name for name in names]
    descriptions = _record_guess(
        metadata,
        "split",
        splits_from_paths(split_paths),
        "a folder's name" if are_texts else "a file's or folder's name",
    )
    if are_texts and names:
        descriptions += _guess_from_folders(
            metadata, has_split=bool(descriptions), has_l1=has_l1, has_metadata=has_metadata
        )
    if columns := sorted({column for cells in metadata.explicit.values() for column in cells}):
        descriptions.append(f"{quote_list(columns)} from folders named column=value")
    if descriptions:
        metadata.notes.append(f"From the paths, took {'; '.join(descriptions)}. {_PATTERN_HINT}")
    return metadata


def split_from_name(name: str) -> str | None:
    """Return the split (train, dev or test) that a file or folder name mentions, if it mentions exactly one."""
    splits = {_SPLIT_WORDS.get(word.lower()) for word in _WORD.findall(name)} - {None}
    return splits.pop() if len(splits) == 1 and "=" not in name else None


def splits_from_paths(paths: Sequence[str]) -> list[str | None]:
    """Return the split that each path indicates, or None where it indicates none.

    Names that merely contain a split's name count only if the paths include train and another split. Otherwise a path
    component must be exactly the name of a split.
    """
    parts = [path.split("/") for path in paths]
    common_depth = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*parts, strict=False))))
    splits = [next(filter(None, map(split_from_name, path[common_depth:])), None) for path in parts]
    if "train" in splits and len(set(splits) - {None}) > 1:
        return splits
    return [
        next((SPLIT_ALIASES[part.lower()] for part in path if part.lower() in SPLIT_ALIASES), None) for path in parts
    ]


def _record_guess(metadata: PathMetadata, column: str, values: Sequence[str | None], origin: str) -> list[str]:
    """Store a guessed value of `column` for each file, and return a description for the note to the user."""
    if not any(values):
        return []
    for cells, value in zip(metadata.guessed.values(), values, strict=True):
        cells[column] = value
    return [
        f"the {'L1' if column == 'l1' else column} from {origin}, such as {quote_list([next(filter(None, values))])}"
    ]


def _guess_from_folders(metadata: PathMetadata, *, has_split: bool, has_l1: bool, has_metadata: bool) -> list[str]:
    """Guess the L1, proficiency level and author from the paths, and return a description of each guess."""
    names = list(metadata.guessed)
    folders = [
        [part for part in name.split("/")[:-1] if "=" not in part and not (has_split and split_from_name(part))]
        for name in names
    ]
    by_depth = [list(folder_names) for folder_names in zip_longest(*folders)]
    # A folder that all the texts share is uninformative, unless it names a language or there are no others.
    varying = [folder_names for folder_names in by_depth if len(set(folder_names)) > 1]
    has_l1_folder = any(field_for_column(column) == "l1" for cells in metadata.explicit.values() for column in cells)
    if has_l1 and not has_l1_folder:  # a metadata table describes the texts, so the folders could mean anything
        return []
    labels = None
    descriptions = []
    if not has_l1_folder:
        file_name_labels = _labels_in_file_names(names)
        candidates = [*filter(_are_languages, varying), file_name_labels, *varying, *filter(_are_languages, by_depth)]
        candidates += [] if has_metadata else by_depth[-1:]
        labels = next(filter(None, candidates), None)
        descriptions = _record_guess(
            metadata, "l1", labels or [], "the file's name" if labels is file_name_labels else "a folder's name"
        )
    for folder_names in (folder_names for folder_names in varying if folder_names is not labels):
        values = set(filter(None, folder_names))
        is_below_l1 = labels not in by_depth or by_depth.index(folder_names) > by_depth.index(labels)
        if all(map(_LEVEL.fullmatch, values)):
            descriptions += _record_guess(metadata, "level", folder_names, "a folder's name")
        elif (
            is_below_l1 and "author" not in metadata.guessed[names[0]] and _are_authors(folder_names, labels, metadata)
        ):
            descriptions += _record_guess(
                metadata, "author", folder_names, "the name of a folder inside the L1's folder"
            )
        else:
            metadata.warnings.append(
                f"The folder names {quote_list(sorted(values), 3)} were not used. If they stand for authors or "
                "prompts, the score may be too high unless you say so with --path-pattern, as in '{l1}/{author}/*'."
            )
    return descriptions


def _are_languages(values: Sequence[str | None]) -> bool:
    distinct = set(filter(None, values))
    return sum(bool(lookup_language(value)) for value in distinct) > len(distinct) / 2


def _are_authors(
    folder_names: Sequence[str | None], labels: Sequence[str | None] | None, metadata: PathMetadata
) -> bool:
    """Tell whether the folders at one depth look like authors rather than prompts or years.

    Author folders mostly appear under a single L1, or else are numerous and hold only a few texts each.
    """
    groups = labels or [str(cells) for cells in metadata.explicit.values()]
    pairs = {(value, group) for value, group in zip(folder_names, groups, strict=True) if value}
    values = {value for value, _ in pairs}
    return len(values) >= _MIN_SHARE * len(pairs) or (
        len(values) >= _MIN_AUTHOR_FOLDERS and len(folder_names) <= _MAX_TEXTS_PER_AUTHOR * len(pairs)
    )


def _labels_in_file_names(names: Sequence[str]) -> list[str | None] | None:
    """Return an L1 label from each file name, or None if the names do not seem to contain one.

    The label is a word at the same position in every name that is nearly always a language, and not always the same
    one.
    """
    words_by_file = [re.findall(r"[^\W\d_]+", posixpath.splitext(posixpath.basename(name))[0]) for name in names]
    for position in (0, -1, 1, 2):
        values = [words[position] if -len(words) <= position < len(words) else None for words in words_by_file]
        # Many short words are also language codes, so a code counts only in capitals or as the first word.
        codes = {
            value for value in values if value and (value.isupper() or position == 0) and language_from_code(value)
        }
        languages = [value for value in values if value and (value in codes or language_from_name(value))]
        if len(languages) >= _MIN_SHARE * len(values) and len(set(languages)) > 1:
            return values
    return None


def _partition_values(name: str) -> Cells:
    """Return the values in a path's `column=value` folders, where Spark's partitionBy stores partition columns."""
    pairs = (unquote(folder).split("=", 1) for folder in name.split("/")[:-1] if "=" in folder)
    return {column: None if value == "__HIVE_DEFAULT_PARTITION__" else value for column, value in pairs}


def _apply_pattern(metadata: PathMetadata, pattern: str) -> None:
    """Match the path pattern against every file, and store the fields that it captures.

    The pattern matches the end of a path, with or without the file's suffix. `{name}` and `*` do not match a slash.
    """
    pieces = re.split(r"(\{[^{}/]+\}|\*\*/|\*)", pattern.replace("\\", "/"))
    columns = [piece[1:-1] for piece in pieces[1::2] if piece.startswith("{")]
    if not columns:
        raise InputError(f"The path pattern {pattern!r} names no field. Write one in braces, as in '{{l1}}/*'.")
    wildcards = {"*": "[^/]*?", "**/": "(?:[^/]+/)*"}
    regex_parts = [
        wildcards.get(piece, "([^/]+?)") if index % 2 else re.escape(piece) for index, piece in enumerate(pieces)
    ]
    expression = re.compile(rf"(?:^|/){''.join(regex_parts)}(?:\.\w+)?$")
    matches = {name: expression.search(name) for name in metadata.explicit}
    if unmatched := [name for name, match in matches.items() if not match]:
        raise InputError(
            f"The path pattern {pattern!r} does not fit {plural(len(unmatched), 'file')}, such as "
            f"{quote_list(unmatched, 2)}. Correct the pattern, or move any such file out of the folder."
        )
    for name, match in matches.items():
        cells = dict(zip(columns, match.groups() if match else (), strict=True))
        if "split" in cells:
            cells["split"] = split_from_name(cells["split"]) or cells["split"]
        metadata.explicit[name] |= cells
    metadata.notes.append(f"From the paths, took {quote_list(columns)} by the pattern {pattern!r}.")
