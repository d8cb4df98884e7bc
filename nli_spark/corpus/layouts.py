"""Works out which files make up a corpus, and how each is parsed."""

from pathlib import PurePosixPath

from nli_spark.corpus.formats import json_lines, parquet
from nli_spark.corpus.parts import Layout, Parser, Part
from nli_spark.errors import InputError, listing
from nli_spark.storage import Location

PARSERS: dict[str, Parser] = {
    ".jsonl": json_lines.parse,
    ".ndjson": json_lines.parse,
    ".parquet": parquet.parse,
}


def find_layout(location: Location) -> Layout:
    if not location.exists():
        raise InputError(f"There is nothing at {location}. Check the path.")
    root, files = (
        (location, location.files()) if location.is_dir() else (location.parent, {location.name: location.size()})
    )
    parts = [
        Part(name, size, PARSERS[suffix])
        for name, size in files.items()
        if (suffix := PurePosixPath(name).suffix.lower()) in PARSERS
        and (root is not location or not any(step.startswith((".", "_")) for step in name.split("/")))
    ]
    if not parts:
        raise InputError(f"Found no corpus at {location}. Give files that end in {listing(PARSERS)}.")
    return Layout("table", root, parts)
