"""Plain text files that hold one text each, optionally below `key: value` header lines."""

from nli_spark.readers.cleaning import split_header
from nli_spark.readers.files import ReadOptions, Record
from nli_spark.readers.schema import REMARKS_COLUMN


def parse(data: bytes, options: ReadOptions) -> list[Record]:
    return parse_single_text(options.decode(data), options)


def parse_single_text(content: str, options: ReadOptions) -> list[Record]:
    """Return a single record for a text, with any header lines as its other cells."""
    cells, text = ({}, content) if options.file.markup == "keep" else split_header(content)
    return [(1, cells | {"text": text} | ({REMARKS_COLUMN: "header"} if cells else {}))]
