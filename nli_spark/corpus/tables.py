"""Generic corpora: tables that hold the texts."""

from pathlib import PurePosixPath
from urllib.parse import unquote

from nli_spark.corpus.files import CorpusFile, Layout, Listing, Parser, ReadOptions
from nli_spark.corpus.formats import delimited, json_text, parquet, workbook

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
    parsers = (PARSERS.get(PurePosixPath(name).suffix.lower(), delimited.parse) for name in names)
    return Layout([CorpusFile(name, parse, _partition(name)) for name, parse in zip(names, parsers, strict=True)])


def _partition(name: str) -> dict[str, str | None]:
    """Spark's partitionBy takes a column out of the files, and names their folders `column=value`."""
    pairs = (unquote(folder).split("=", 1) for folder in name.split("/")[:-1] if "=" in folder)
    return {column: None if value == "__HIVE_DEFAULT_PARTITION__" else value for column, value in pairs}
