"""Generic corpora: tables that hold the texts."""

from pathlib import PurePosixPath

from nli_spark.corpus.formats import delimited, json_text, parquet, workbook
from nli_spark.corpus.parts import Layout, Listing, Parser, Part, ReadOptions

PARSERS: dict[str, Parser] = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], delimited.parse),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], json_text.parse),
    ".xlsx": workbook.parse,
    ".parquet": parquet.parse,
}


def recognises(listing: Listing) -> bool:
    return bool(listing.ending_in(*PARSERS))


def layout(listing: Listing, options: ReadOptions) -> Layout:
    # Excel saves tab-separated tables as .txt, and those come here by --format table.
    names = listing.ending_in(*PARSERS) or listing.ending_in(".txt")
    return Layout([Part(name, PARSERS.get(PurePosixPath(name).suffix.lower(), delimited.parse)) for name in names])
