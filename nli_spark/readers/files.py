"""The types that all readers share: read options, corpus files and layouts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from nli_spark.errors import InputError
from nli_spark.readers.columns import ANY_CORRECTIONS, CORRECTIONS, ColumnRules, normalise_column_name
from nli_spark.settings.study import FileOptions, Filters, Limits, Source
from nli_spark.text.annotator import Annotator

# A row's number in its file, and its cells by column name.
Record = tuple[int, dict[str, Any]]


@dataclass(frozen=True)
class Cleaning:
    """The preprocessing that was applied to texts as they were read. A model applies it to the texts it scores."""

    markup: str = "auto"
    remove: tuple[str, ...] = ()
    chunk_words: int = 0
    word_breaks: bool = False
    boilerplate: tuple[str, ...] = ()  # hashes of the lines and passages that are removed as boilerplate

    @staticmethod
    def combine(sources: Sequence["Cleaning"]) -> "Cleaning":
        """Combine the settings of several sources, so that the removal patterns of all of them apply."""
        markups = {source.markup for source in sources}
        patterns = dict.fromkeys(pattern for source in sources for pattern in source.remove)
        chunk_words = max((source.chunk_words for source in sources), default=0)
        word_breaks = any(source.word_breaks for source in sources)
        return Cleaning(markups.pop() if len(markups) == 1 else "auto", tuple(patterns), chunk_words, word_breaks)

    @staticmethod
    def from_record(record: Mapping[str, Any]) -> "Cleaning":
        """Load the cleaning settings from the saved record of a model or an annotated corpus.

        Earlier releases stored them only among the run's settings, if at all.
        """
        if "cleaning" in record:
            settings = record["cleaning"]
            return Cleaning(**settings | {name: tuple(settings.get(name, ())) for name in ("remove", "boilerplate")})
        defaults = {"markup": "auto", "remove": []}
        study_settings = defaults | record["study"]["read"]
        by_source = [
            study_settings | {key: source[key] for key in defaults if source.get(key, defaults[key]) != defaults[key]}
            for source in record["study"]["corpus"]
        ]
        return Cleaning.combine(
            [Cleaning(settings["markup"], tuple(settings["remove"])) for settings in by_source or [study_settings]]
        )


@dataclass(frozen=True)
class ReadOptions:
    """The settings for reading one source, and the columns that the job needs from it."""

    file: FileOptions = field(default_factory=FileOptions)
    limits: Limits = field(default_factory=Limits)
    where: tuple[tuple[str, list[str]], ...] = ()  # a row must have one of the values in each column
    extra_columns: tuple[str, ...] = ()  # extra columns to keep besides the fields
    text_names: tuple[str, ...] = ()  # names to try for the text column, in place of the usual ones
    preferred_columns: dict[str, list[str]] = field(default_factory=dict)  # by field, the columns a model trained on
    finds_authors: bool = False  # whether to keep the cells that author_columns.py looks at

    @staticmethod
    def from_settings(
        study_options: FileOptions, limits: Limits, filters: Filters, source: Source | None = None
    ) -> "ReadOptions":
        """Build a source's options. Its settings override `[read]`, and both its `where` and the study's apply."""
        keys = set(FileOptions.model_fields)
        merged = study_options.model_dump(include=keys, exclude_unset=True)
        if source:
            merged |= source.model_dump(include=keys, exclude_unset=True) | {
                "columns": study_options.columns | source.columns
            }
        where = [*filters.where.items(), *(source.filter.where.items() if source else ())]
        return ReadOptions(FileOptions.model_validate(merged), limits, tuple(where))

    @cached_property
    def columns(self) -> ColumnRules:
        overrides: dict[str, str] = dict(self.file.columns.items())
        where_columns = [column for column, _ in self.where]
        return ColumnRules(
            overrides, where_columns, self.extra_columns, self.text_names, self.preferred_columns, self.finds_authors
        )

    @property
    def cleaning(self) -> Cleaning:
        return Cleaning(self.file.markup, tuple(self.file.remove), word_breaks=self.file.word_breaks)

    @property
    def wants_corrections(self) -> bool:
        return CORRECTIONS in self.extra_columns or ANY_CORRECTIONS in self.extra_columns

    def for_file(self, corpus_file: "CorpusFile") -> "ReadOptions":
        """Return the options for parsing one file, without the columns that its path or metadata already supply."""
        if not ((corpus_file.cells or corpus_file.guesses) and (self.where or self.file.columns or self.extra_columns)):
            return self
        supplied = set(map(normalise_column_name, [*corpus_file.cells, *corpus_file.guesses]))
        columns = {
            field: name for field, name in self.file.columns.items() if normalise_column_name(name) not in supplied
        }
        where = tuple(condition for condition in self.where if normalise_column_name(condition[0]) not in supplied)
        kept = tuple(name for name in self.extra_columns if normalise_column_name(name) not in supplied)
        return replace(self, file=self.file.model_copy(update={"columns": columns}), where=where, extra_columns=kept)

    def decode(self, data: bytes) -> str:
        """Decode a file, removing any byte-order mark and normalising line endings."""
        text = data.decode(self.file.encoding).removeprefix("\ufeff")
        if text[:200].count("\0") > min(len(text), 200) / 4:
            raise UnicodeError  # UTF-16 without a byte-order mark can decode as UTF-8, but gives the wrong text
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def decode_head(self, head: bytes) -> str:
        """Decode the start of a file leniently, for format detection. It may end in the middle of a character."""
        return (
            head.decode(self.file.encoding, "replace").removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        )

    def line_too_long_error(self, line_number: int) -> InputError:
        """Return the error for a line that is too long to parse at all."""
        return InputError(
            f"line {line_number} is far over the limit of {self.limits.text_chars:,} characters for a text. "
            "Split it, or raise limits.text_chars with --set."
        )


# A parser's InputError need not name the file: its caller does.
ParseFunction = Callable[[bytes, ReadOptions], Iterable[Record]]


@dataclass(frozen=True)
class CorpusFile:
    """One file of a corpus, named by its path below the root. `cells` come from its path or a metadata table."""

    name: str
    parse: ParseFunction
    cells: Mapping[str, Any] = field(default_factory=dict)
    guesses: Mapping[str, Any] = field(default_factory=dict)  # by field; used only where nothing else gives a value
    is_indivisible: bool = False  # whether a runner must parse it whole, rather than by lines or rows


@dataclass(frozen=True)
class Layout:
    """The files that make up a corpus, with what was learned about it while finding them."""

    files: list[CorpusFile]
    l1_codes: Mapping[str, str] | None = None  # a named corpus's own codes for L1s; None for a generic one
    metadata_files: list[str] = field(default_factory=list)  # files that describe the corpus, and hold no texts
    missing_texts: list[str] = field(default_factory=list)  # texts that an index lists and the folder lacks
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    annotator: Annotator | None = None  # if the documents come annotated
    cleaning: Cleaning = field(default_factory=Cleaning)  # what was applied before they were annotated


def stem(name: str) -> str:
    return PurePosixPath(name).stem


@contextmanager
def translate_read_errors(path: str, encoding: str = "utf-8") -> Iterator[None]:
    """Re-raise input, decoding and I/O errors as an InputError that starts with the file's path."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeError:
        raise InputError(
            f"{path}: the text is not {encoding.upper()}. Name its encoding with --encoding (such as cp1252 or "
            "utf-16), or save it as UTF-8."
        ) from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error}).") from None
