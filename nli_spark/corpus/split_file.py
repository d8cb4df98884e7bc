"""A saved split, which takes the place of a corpus's columns `split` and `fold`."""

import json

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.strings import Strings
from nli_spark.errors import InputError, quote_list
from nli_spark.readers.schema import SPLIT_ALIASES
from nli_spark.storage.locations import Location
from nli_spark.storage.publish import json_bytes

FORMAT = "nli-spark-split"
FORMAT_VERSION = 1


def serialize_split(catalog: Catalog) -> bytes:
    """Serialize each document's split as JSON, by source and id."""
    sides: dict[str, dict[str, str]] = {}
    for source, document_id, side in zip(catalog["source"], catalog["id"], catalog["split"], strict=True):
        sides.setdefault(source, {})[document_id] = side
    return json_bytes({"format": FORMAT, "format_version": FORMAT_VERSION, "sources": sides})


def with_saved_split(catalog: Catalog, file: Location, *, are_chunks: bool = False) -> Catalog:
    """Set the column `split` from a saved file, and clear `fold`.

    A document that the file does not list gets no split. With `are_chunks` that is an error, since an unlisted chunk
    might contain test texts.
    """
    if not file.exists() or file.is_dir():
        raise InputError(f"There is no file at {file}. Check the path.")
    try:
        record = json.loads(file.read_bytes())
        if record["format"] != FORMAT:
            raise ValueError
        is_newer = record["format_version"] > FORMAT_VERSION
        keys = [] if is_newer else zip(catalog["source"], catalog["id"], strict=True)
        sides = [record["sources"].get(source, {}).get(document_id, "") for source, document_id in keys]
        unknown = sorted(set(sides) - {"", *SPLIT_ALIASES.values()}, key=str)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{file} is not valid JSON at line {error.lineno}. Give split.json as `select` wrote it."
        ) from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{file} is not a saved split. Give the file split.json that `select` wrote.") from None
    if is_newer:
        raise InputError(f"{file} has format version {record['format_version']}. Upgrade nli-spark to read it.")
    if unknown:
        raise InputError(f"{file} assigns documents to {quote_list(unknown)}. Use only train, dev or test.")
    if are_chunks and not all(sides):
        raise InputError(
            f"{file} does not list these chunks, so some of them may contain its test texts. Run `select` with the "
            "same filter.chunk_words, or mark each text as train, dev or test in a column 'split'."
        )
    if not any(sides):
        raise InputError(f"{file} lists none of these documents. Give the corpus as it was given to `select`.")
    return catalog.with_columns(split=Strings.from_values(sides), fold="")
