"""Generic corpora: a file for each text, or CoNLL-U, described by a table, by the files or by their paths."""

import posixpath
import re
from dataclasses import replace

from nli_spark.corpus import tables
from nli_spark.corpus.columns import field_named
from nli_spark.corpus.containers import ARCHIVE
from nli_spark.corpus.files import CorpusFile, Layout, Parser, ReadOptions
from nli_spark.corpus.formats import conllu, m2, plain_text, tei, word
from nli_spark.corpus.listing import Listing
from nli_spark.corpus.metadata import find_metadata
from nli_spark.corpus.paths import read_paths
from nli_spark.errors import InputError
from nli_spark.text.annotator import GIVEN

PARSERS: dict[str, Parser] = {
    **dict.fromkeys([".txt", ".text", ".html", ".htm"], plain_text.parse),
    ".docx": word.parse,
    ".m2": m2.parse,
    ".conllu": conllu.parse,
    ".xml": tei.parse,
}
_SUFFIX = re.compile(r"\.[a-z]{1,8}$|\.mp[34]$", re.IGNORECASE)


def recognises(listing: Listing) -> bool:
    return bool(_with_suffixes(listing) or (_without_suffixes(listing) and not tables.recognises(listing)))


def layout(listing: Listing, options: ReadOptions) -> Layout:
    texts = _with_suffixes(listing)
    # Beside texts of a known kind, a file with no suffix is one only if it is in a folder of texts.
    folders = {posixpath.dirname(name) for name in texts} - {""}
    texts += [name for name in _without_suffixes(listing) if not texts or posixpath.dirname(name) in folders]
    if not texts and len(listing.sizes) == 1:
        texts = [name for name in listing.sizes if not ARCHIVE.search(name)]
    if treebanks := listing.ending_in(".conllu"):
        return replace(_layout(listing, treebanks, options), annotator=GIVEN)
    as_tables = tables.in_text_files(listing, texts, options) if options.file.format == "auto" else None
    return as_tables or _layout(listing, sorted(texts), options)


def _with_suffixes(listing: Listing) -> list[str]:
    is_tei = any(map(tei.recognises, listing.beginnings(".xml")))
    return listing.ending_in(*(suffix for suffix in PARSERS if is_tei or suffix != ".xml"))


def _without_suffixes(listing: Listing) -> list[str]:
    return [name for name in listing.sizes if not (_SUFFIX.search(name) or name.lower().endswith(tuple(PARSERS)))]


def _layout(listing: Listing, texts: list[str], options: ReadOptions) -> Layout:
    metadata = find_metadata(listing, texts, options)
    columns = next(iter(metadata.rows.values())) if metadata else {}
    has_l1 = bool(columns) and ("l1" in options.file.columns or "l1" in map(field_named, columns))
    paths = read_paths(texts, options.file.path_pattern, are_texts=True, has_l1=has_l1)
    beside = listing.ending_in(*tables.PARSERS)
    if beside and not metadata and options.file.format == "auto":
        raise InputError(
            f"{listing.root} holds text files and the table {beside[0]}, which names none of them. "
            "Add a column of file names, or choose with --format texts or --format table."
        )
    starts = listing.beginnings_of([name for name in texts if _parser(name) is plain_text.parse])
    is_m2 = any(m2.recognises(options.glance(start)) for start in starts)
    files = []
    for name in texts:
        row = metadata.rows[name] if metadata else {}
        # The file is the text, whatever the table calls by that name.
        row = {column: value for column, value in row.items() if column.lower() != "text"}
        row = {column: value for column, value in row.items() if value or field_named(column) != "id"}
        own_name = posixpath.splitext(name)[0] if name.lower().endswith(tuple(PARSERS)) else name
        parse = m2.parse if is_m2 and _parser(name) is plain_text.parse else _parser(name)
        files.append(CorpusFile(name, parse, row | paths.stated[name], {"id": own_name} | paths.guessed[name]))
    if metadata:
        notes = [*metadata.notes, *paths.notes]
        return Layout(files, indexes=metadata.tables, absent=metadata.absent, notes=notes, warnings=paths.warnings)
    return Layout(files, notes=paths.notes, warnings=paths.warnings)


def _parser(name: str) -> Parser:
    return PARSERS.get(posixpath.splitext(name)[1].lower(), plain_text.parse)
