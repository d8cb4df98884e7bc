"""Generic corpora: text files, labelled by a metadata table or by their folders."""

import posixpath

from nli_spark.corpus.columns import plain
from nli_spark.corpus.formats import plain_text
from nli_spark.corpus.metadata import find_metadata
from nli_spark.corpus.parts import Layout, Listing, Part, ReadOptions
from nli_spark.corpus.tables import PARSERS
from nli_spark.errors import InputError, plural

_SPLITS = {"train", "training", "dev", "validation", "test"}


def recognises(listing: Listing) -> bool:
    return bool(listing.ending_in(".txt"))


def layout(listing: Listing, options: ReadOptions) -> Layout:
    texts = listing.ending_in(".txt") or (list(listing.sizes) if len(listing.sizes) == 1 else [])
    if metadata := find_metadata(listing, texts, options):
        parts = [Part(name, plain_text.parse, _with_id(name, cells)) for name, cells in metadata.rows.items()]
        notes = [f"The metadata has no row for {plural(metadata.unlisted, 'text')}."] if metadata.unlisted else []
        return Layout(parts, indexes=metadata.tables, absent=metadata.absent, notes=notes)
    if options.file.format == "auto" and (tables := listing.ending_in(*PARSERS)):
        raise InputError(
            f"{listing.root} holds text files and the table {tables[0]}, which names none of them. "
            "Add a column of file names, or choose with --format texts or --format table."
        )
    # Folders that all the texts share say nothing, unless there are no others.
    shared = posixpath.commonpath([posixpath.dirname(name) for name in texts]) if texts else ""
    deeper = any(posixpath.dirname(name) != shared for name in texts)
    skipped = len(shared.split("/")) - (not deeper) if shared else 0
    return Layout([Part(name, plain_text.parse, _from_folders(name, skipped)) for name in texts])


def _with_id(name: str, cells: dict[str, object]) -> dict[str, object]:
    column = next((column for column in cells if plain(column) == "id"), "id")
    # The file is the text, whatever the table calls by that name.
    kept = {column: value for column, value in cells.items() if plain(column) != "text"}
    return kept | {column: cells.get(column) or posixpath.splitext(name)[0]}


def _from_folders(name: str, skipped: int) -> dict[str, str | None]:
    folders = name.split("/")[skipped:-1]
    split = next((folder for folder in folders[:2] if folder.lower() in _SPLITS), None)
    label = next((folder for folder in folders if folder != split), None)
    return {"id": posixpath.splitext(name)[0], "l1": label, "split": split}
