"""A corpus that `annotate` stored: Parquet in the document schema, and a marker that names its annotator."""

import json

from nli_spark.errors import InputError
from nli_spark.readers.files import Cleaning, CorpusFile, Layout, ReadOptions
from nli_spark.readers.formats import parquet
from nli_spark.readers.listing import Listing
from nli_spark.text.annotator import Annotator
from nli_spark.version import __version__

MARKER_FILE = "annotated.json"
FORMAT = "nli-spark-annotated-corpus"
FORMAT_VERSION = 1
DOCUMENTS_FOLDER = "documents.parquet"


def recognises(listing: Listing) -> bool:
    return MARKER_FILE in listing.sizes


def layout(listing: Listing, options: ReadOptions) -> Layout:
    damage_error = InputError(f"The annotated corpus at {listing.root} is incomplete or damaged. Run `annotate` again.")
    try:
        with listing.open(MARKER_FILE) as file:
            record = json.load(file)
        version = int(record["format_version"])
        if version <= FORMAT_VERSION:
            annotator = Annotator.from_record(record["annotator"])
            cleaning = Cleaning.from_record(record)
            names = [name for name in record["files"] if name.endswith(".parquet")]
    except (ValueError, KeyError, TypeError):
        raise damage_error from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"The annotated corpus at {listing.root} has format version {version}, and nli-spark {__version__} "
            f"reads up to {FORMAT_VERSION}. Upgrade nli-spark."
        )
    if not set(names) <= listing.sizes.keys():
        raise damage_error
    files = [CorpusFile(name, parquet.parse) for name in names]
    return Layout(files, metadata_files=[MARKER_FILE, *record["files"]], annotator=annotator, cleaning=cleaning)
