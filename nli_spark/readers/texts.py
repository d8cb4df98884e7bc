"""Reads generic corpora of text files or CoNLL-U, with metadata from a table, the files themselves or their paths."""

import posixpath
import re
from dataclasses import replace

from nli_spark.errors import InputError
from nli_spark.readers import tables
from nli_spark.readers.columns import field_for_column
from nli_spark.readers.files import CorpusFile, Layout, ParseFunction, ReadOptions
from nli_spark.readers.formats import chat, conllu, m2, plain_text, tei, word, xml_table
from nli_spark.readers.listing import Listing
from nli_spark.readers.metadata import find_metadata, metadata_text_files
from nli_spark.readers.other_formats import is_unsupported_format
from nli_spark.readers.paths import infer_path_metadata
from nli_spark.text.annotator import USER_CONLLU

PARSERS: dict[str, ParseFunction] = {
    **dict.fromkeys([".txt", ".text", ".html", ".htm"], plain_text.parse),
    ".docx": word.parse,
    ".m2": m2.parse,
    ".conllu": conllu.parse,
    ".cha": chat.parse,
    ".xml": xml_table.parse,
}
_SUFFIX = re.compile(r"\.[a-z]{1,8}$|\.mp[34]$", re.IGNORECASE)


def recognises(listing: Listing) -> bool:
    return bool(_files_with_text_suffix(listing) or (_files_without_suffix(listing) and not tables.recognises(listing)))


def layout(listing: Listing, options: ReadOptions) -> Layout:
    texts = _files_with_text_suffix(listing)
    # If some texts have a known suffix, a file with no suffix counts as a text only when it shares their subfolder.
    folders = {posixpath.dirname(name) for name in texts} - {""}
    texts += [name for name in _files_without_suffix(listing) if not texts or posixpath.dirname(name) in folders]
    if not texts:  # --format says that they are texts
        table_files = listing.with_suffix(*tables.PARSERS) if len(listing.sizes) > 1 else []
        texts = listing.with_suffix(".xml") or [
            name for name in listing.sizes if not (is_unsupported_format(name) or name in table_files)
        ]
    if treebanks := listing.with_suffix(".conllu"):
        return replace(_build_layout(listing, treebanks, options), annotator=USER_CONLLU)
    table_layout = tables.detect_table_layout(listing, texts, options) if options.file.format == "auto" else None
    return table_layout or _build_layout(listing, sorted(texts), options)


def _files_with_text_suffix(listing: Listing) -> list[str]:
    """Return the files that have the suffix of a text format.

    XML other than TEI often only describes a corpus, so it is included only if it makes up most of the files.
    """
    non_xml, xml = listing.with_suffix(*PARSERS.keys() - {".xml"}), listing.with_suffix(".xml")
    is_mostly_xml = len(xml) > len(non_xml) + len(listing.with_suffix(*tables.PARSERS))
    is_tei = any(map(tei.recognises, listing.sample_heads(xml)))
    return listing.with_suffix(*PARSERS) if is_mostly_xml or is_tei else non_xml


def _files_without_suffix(listing: Listing) -> list[str]:
    return [name for name in listing.sizes if not (_SUFFIX.search(name) or name.lower().endswith(tuple(PARSERS)))]


def _build_layout(listing: Listing, texts: list[str], options: ReadOptions) -> Layout:
    extra_tables = metadata_text_files(listing, texts, options)
    texts = [name for name in texts if name not in extra_tables]
    pattern = options.file.path_pattern
    path_cells = infer_path_metadata(texts, pattern, are_texts=True).explicit if pattern else {}
    metadata = find_metadata(listing, texts, options, extra_tables, path_cells)
    columns = next(iter(metadata.rows.values())) if metadata else {}
    has_l1 = bool(columns) and ("l1" in options.file.columns or "l1" in map(field_for_column, columns))
    has_metadata = all(_parser_for(name) in (xml_table.parse, chat.parse) for name in texts)
    paths = infer_path_metadata(texts, pattern, are_texts=True, has_l1=has_l1, has_metadata=has_metadata)
    table_files = listing.with_suffix(*tables.PARSERS)
    if table_files and not metadata and options.file.format == "auto":
        raise InputError(
            f"{listing.root} holds text files and the table {table_files[0]}, which names none of them. To link them, "
            "add a column of file names, or of student ids that appear in the file names. To read only the files or "
            "only the table, pass --format texts or --format table."
        )
    heads = listing.sample_heads([name for name in texts if _parser_for(name) is plain_text.parse])
    previews = list(map(options.decode_head, heads))
    detected_parser = next(
        (reader.parse for reader in (m2, chat) if any(map(reader.recognises, previews))), plain_text.parse
    )
    files = []
    for name in texts:
        row = metadata.rows[name] if metadata else {}
        # The text comes from the file, so any `text` column in the metadata table is ignored.
        row = {column: value for column, value in row.items() if column.lower() != "text"}
        row = {column: value for column, value in row.items() if value or field_for_column(column) != "id"}
        default_id = posixpath.splitext(name)[0] if name.lower().endswith(tuple(PARSERS)) else name
        parse = detected_parser if _parser_for(name) is plain_text.parse else _parser_for(name)
        guesses = {"id": default_id} | paths.guessed[name]
        if metadata and metadata.authors:
            guesses["author"] = metadata.authors.get(name)
        files.append(CorpusFile(name, parse, row | paths.explicit[name], guesses))
    if metadata:
        notes = [*metadata.notes, *paths.notes]
        return Layout(
            files,
            metadata_files=metadata.tables,
            missing_texts=metadata.missing_texts,
            notes=notes,
            warnings=paths.warnings,
        )
    return Layout(files, notes=paths.notes, warnings=paths.warnings)


def _parser_for(name: str) -> ParseFunction:
    return PARSERS.get(posixpath.splitext(name)[1].lower(), plain_text.parse)
