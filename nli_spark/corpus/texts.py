"""Generic corpora: text or CoNLL-U files, labelled by a metadata table or by their folders."""

import posixpath
from dataclasses import replace

from nli_spark.corpus.columns import plain
from nli_spark.corpus.files import CorpusFile, Layout, Listing, Parser, ReadOptions, reading
from nli_spark.corpus.formats import conllu, plain_text
from nli_spark.corpus.metadata import find_metadata
from nli_spark.corpus.schema import SPLITS
from nli_spark.corpus.tables import PARSERS
from nli_spark.errors import InputError
from nli_spark.text.annotator import GIVEN


def recognises(listing: Listing) -> bool:
    return bool(listing.ending_in(".txt", ".conllu"))


def layout(listing: Listing, options: ReadOptions) -> Layout:
    if treebanks := listing.ending_in(".conllu"):
        return replace(_layout(listing, treebanks, conllu.parse, options), annotator=GIVEN)
    texts = listing.ending_in(".txt") or (list(listing.sizes) if len(listing.sizes) == 1 else [])
    return _layout(listing, texts, plain_text.parse, options)


def _layout(listing: Listing, texts: list[str], parse: Parser, options: ReadOptions) -> Layout:
    # Folders that all the texts share say nothing, unless there are no others.
    shared = posixpath.commonpath([posixpath.dirname(name) for name in texts]) if texts else ""
    deeper = any(posixpath.dirname(name) != shared for name in texts)
    skipped = len(shared.split("/")) - (not deeper) if shared else 0
    if metadata := find_metadata(listing, texts, options):
        parts = [
            CorpusFile(name, parse, _described(cells, _from_folders(name, skipped), options))
            for name, cells in metadata.rows.items()
        ]
        return Layout(parts, indexes=metadata.tables, absent=metadata.absent, notes=metadata.notes)
    if options.file.format == "auto" and (tables := listing.ending_in(*PARSERS)):
        raise InputError(
            f"{listing.root} holds text files and the table {tables[0]}, which names none of them. "
            "Add a column of file names, or choose with --format texts or --format table."
        )
    return Layout([CorpusFile(name, parse, _from_folders(name, skipped)) for name in texts])


def _described(row: dict[str, object], by_path: dict[str, str | None], options: ReadOptions) -> dict[str, object]:
    """A table's row, with the path's word on any field for which it has no column."""
    # The file is the text, whatever the table calls by that name.
    cells = {column: value for column, value in row.items() if plain(column) != "text"}
    with reading("the metadata table"):
        fields = options.columns.unfiltered.resolve([*cells, "text"]).fields
    column = next((column for column in cells if plain(column) == "id"), "id")
    cells[column] = cells.get(column) or by_path["id"]
    return cells | {field: by_path[field] for field in ("l1", "split") if field not in fields}


def _from_folders(name: str, skipped: int) -> dict[str, str | None]:
    folders = name.split("/")[skipped:-1]
    split = next((folder for folder in folders[:2] if folder.lower() in SPLITS), None)
    label = next((folder for folder in folders if folder != split), None)
    return {"id": posixpath.splitext(name)[0], "l1": label, "split": split}
