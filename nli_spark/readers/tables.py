"""Reads generic corpora whose texts are stored in tables."""

import posixpath
import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from nli_spark.readers.columns import field_for_column
from nli_spark.readers.files import CorpusFile, Layout, ParseFunction, ReadOptions
from nli_spark.readers.formats import delimited, fasttext, json_text, parquet, workbook
from nli_spark.readers.formats.grid import HEADER_SEARCH_ROWS
from nli_spark.readers.listing import Listing
from nli_spark.readers.other_formats import is_unsupported_format
from nli_spark.readers.paths import infer_path_metadata

PARSERS: dict[str, ParseFunction] = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], delimited.parse),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], json_text.parse),
    ".xlsx": workbook.parse,
    ".parquet": parquet.parse,
    **dict.fromkeys([".arrow", ".feather"], parquet.parse_arrow),
    **dict.fromkeys([".train", ".valid", ".test", ".ft"], fasttext.parse),
}
_MIN_ROWS = 3


def recognises(listing: Listing) -> bool:
    return bool(listing.with_suffix(*PARSERS))


def layout(listing: Listing, options: ReadOptions) -> Layout:
    # Hugging Face keeps a state.json beside the Arrow files of a data set.
    names = listing.with_suffix(".arrow") or listing.with_suffix(*PARSERS)
    if not names and options.file.format == "table":
        names = listing.with_suffix(".txt") or [name for name in listing.sizes if not is_unsupported_format(name)]
        parsers: dict[str, ParseFunction] = dict.fromkeys(names, delimited.parse)
        return detect_table_layout(listing, names, options) or _build_layout(listing, parsers, options)
    return _build_layout(listing, {name: PARSERS[posixpath.splitext(name)[1].lower()] for name in names}, options)


def detect_table_layout(listing: Listing, names: list[str], options: ReadOptions) -> Layout | None:
    """Return a table layout if these .txt or suffixless files all look like one table format, or else None.

    Excel saves tables as .txt, Hadoop gives its part files no suffix, and fastText has no fixed suffix.
    """
    plain_files = [name for name in names if name.lower().endswith(".txt") or "." not in posixpath.basename(name)]
    parsers = {
        _detect_parser(options.decode_head(head), options) for head in listing.sample_heads(plain_files) if head.strip()
    }
    parse = parsers.pop() if len(parsers) == 1 else None
    return _build_layout(listing, dict.fromkeys(names, parse), options) if parse and plain_files == names else None


def _detect_parser(head: str, options: ReadOptions) -> ParseFunction | None:
    lines = [line.strip() for line in head.split("\n") if line.strip()] or [""]
    if fasttext.recognises(head):
        return fasttext.parse
    if re.match(r'\{\s*"[^"]+"\s*:', lines[0]):
        return json_text.parse
    # Below the first line, only a line with tabs can be a header, since any sentence may have commas.
    headers = [lines[0], *(line for line in lines[1:HEADER_SEARCH_ROWS] if "\t" in line)]
    has_header = any(_is_header(line, options) for line in headers)
    # The last line may be cut short.
    tab_counts = {line.count("\t") for line in lines[: max(_MIN_ROWS, len(lines) - 1)]}
    # Numbered lines of an essay have one tab each too, but only a number before it.
    is_numbered = re.match(r"[\d\W]+\t[^\t]*$", lines[0])
    has_rows = len(lines) >= _MIN_ROWS and len(tab_counts) == 1 and tab_counts != {0} and not is_numbered
    return delimited.parse if has_header or has_rows else None


def _is_header(line: str, options: ReadOptions) -> bool:
    cells = [cell.strip('" ') for cell in re.split(f"[{delimited.SEPARATORS}]", line[:2000])]
    return options.columns.count_known_names(cells) > 1 and (
        "text" in map(field_for_column, cells) or bool(options.file.columns)
    )


def _build_layout(listing: Listing, parsers: dict[str, ParseFunction], options: ReadOptions) -> Layout:
    paths = infer_path_metadata(list(parsers), options.file.path_pattern, are_texts=False)
    parquets = [name for name, parse in parsers.items() if parse is parquet.parse]
    has_class_names = bool(parquets) and _has_class_names(listing, parquets[0])
    files = [
        CorpusFile(name, parse, paths.explicit[name], paths.guessed[name], has_class_names)
        for name, parse in parsers.items()
    ]
    indexes = listing.with_suffix("state.json") if listing.with_suffix(".arrow") else []
    return Layout(files, metadata_files=indexes, notes=paths.notes)


def _has_class_names(listing: Listing, name: str) -> bool:
    with listing.open(name) as file, suppress(pa.ArrowException, OSError):  # errors are reported when it is read
        return bool(parquet.class_names(pq.read_schema(file)))
    return False
