"""PELIC, from PELIC_compiled.csv."""

from collections.abc import Iterable, Iterator

from nli_spark.errors import InputError
from nli_spark.readers.files import CorpusFile, Layout, ReadOptions, Record, stem
from nli_spark.readers.formats import delimited
from nli_spark.readers.formats.grid import Grid
from nli_spark.readers.listing import Listing

_COLUMN_BY_FIELD = {"id": "answer_id", "author": "anon_id", "prompt": "question_id", "level": "level_id"}
_ANNOTATION_COLUMNS = ("tokens", "tok_lem_POS")


def recognises(listing: Listing) -> bool:
    if _compiled_files(listing):
        return True
    headers = (head.partition(b"\n")[0] for head in listing.sample_heads_by_suffix(".csv"))
    return len(listing.sizes) == 1 and any(b"anon_id" in header and b"tok_lem_POS" in header for header in headers)


def layout(listing: Listing, options: ReadOptions) -> Layout:
    note = (
        "PELIC includes revised versions and short exercises. To keep only first versions of at least 100 words, pass "
        "--where version=1 and --set filter.min_words=100."
    )
    tables = _compiled_files(listing) or listing.with_suffix(".csv")
    return Layout([CorpusFile(name, parse) for name in tables], l1_codes={}, notes=[note])


def _compiled_files(listing: Listing) -> list[str]:
    return [name for name in listing.with_suffix(".csv") if stem(name).lower() == "pelic_compiled"]


def parse(data: bytes, options: ReadOptions) -> Iterable[Record]:
    return delimited.read_with_quote_fallback(data, options, _essay_records)


def _essay_records(grid: Grid) -> Iterator[Record]:
    if missing := [column for column in _COLUMN_BY_FIELD.values() if column not in grid.header]:
        raise InputError(f"this is not PELIC_compiled.csv: it has no column {missing[0]!r}. Try --format table.")
    for row, cells in grid.records([column for column in grid.header if column not in _ANNOTATION_COLUMNS]):
        yield row, cells | {field: cells[column] for field, column in _COLUMN_BY_FIELD.items()}
