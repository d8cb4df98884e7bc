"""Tokenises each input once, and makes its catalog."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.catalog import Catalog, factorize, first_indices
from nli_spark.corpus.labels import LabelNormaliser
from nli_spark.corpus.remote_strings import rank_strings
from nli_spark.corpus.strings import Strings
from nli_spark.errors import InputError, plural, quote_list
from nli_spark.feedback.journal import Journal
from nli_spark.readers.prose import NON_PROSE_KINDS, flag_non_prose
from nli_spark.readers.reading import Input
from nli_spark.readers.schema import DOCUMENT_SCHEMA, METADATA_FIELDS, TOO_LONG
from nli_spark.runners.cache import text_hash
from nli_spark.runners.interface import DOCUMENTS_PER_REGEX_CALL, Rows, Runner
from nli_spark.settings.study import Limits
from nli_spark.text.streams import STREAMS

# `words` are joined by spaces.
# `checksum` is a hash of the text as given. `digest` is a hash of its words, so texts that differ only in case,
# spacing or punctuation share it.
_HASH_FIELDS = [(name, pa.string()) for name in ("checksum", "digest")]
TOKENISED_SCHEMA = pa.schema(
    [*DOCUMENT_SCHEMA, ("words", pa.string()), ("length", pa.int64()), *_HASH_FIELDS, ("has_others", pa.bool_())]
)
# The fewest words in a "long" text. Two people can write the same shorter text by chance.
MIN_LONG_TEXT_WORDS = 20
_TABLE_SUFFIXES, _MAX_FILES_NAMED = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx"), 10
_HASH_COLUMNS = [name for name, _ in _HASH_FIELDS]
_METADATA_COLUMNS = ["file", "row", "key", *METADATA_FIELDS, "excluded", "remarks", "columns", "length"]
_KEEP_MARKUP_HINT = "pass --set read.markup=keep"
# The kinds of text that readers leave out, which one note lists together.
LEFT_OUT = {
    "struck": "struck-through words",
    "contents": "a generated table of contents or bibliography",
    "comments": "a reader's comments",
    "references": "a reference list",
    "other-language": "speech that is marked as being in another language",
    "other-people": "words that a teacher or another person wrote or said",
    "alternatives": "all but the first of a transcriber's alternative readings",
}
_NOTES = {
    "hyphens": "Rejoined words that were divided by a hyphen at the end of a line in {texts}. To leave them divided, "
    "pass --set read.word_breaks=false.",
    "sheets": "Read {texts} from several sheets with the same columns, as one table. The column `sheet` says which "
    "sheet each text came from. To read only one sheet, pass --set read.sheet=NAME.",
    "sheet-l1": "Took the L1 of {texts} from the name of the sheet.",
    "hidden-rows": "Read {texts} from rows that are hidden in the workbook, perhaps by a filter. To leave such rows "
    "out, delete them or use --where.",
    "header": "Removed the header lines from {texts}, and read them as metadata. To keep them in the text, "
    f"{_KEEP_MARKUP_HINT}.",
    "markup": "Removed markup, such as HTML or XML tags and any corrections in them, from {texts}. To keep it, "
    f"{_KEEP_MARKUP_HINT}.",
    "tracked": "Ignored the tracked changes in {texts}, and read the original wording. To use the changed wording, "
    "accept the changes in Word.",
    "segmented": "Segmented {texts} into words with ICU's dictionaries, because the script has no spaces between "
    "words. If you have already put spaces between the words, pass --set read.word_breaks=false.",
    "chat": "Took only the learner's turns from CHAT transcripts, for {texts}. To choose other speakers, pass --set "
    "read.speakers=CODE.",
    "tokens": "Joined a list of tokens or sentences into running text for {texts}.",
    "sentences": "What was read as {texts} seems to be one sentence per row. The rows of one essay are kept together "
    "when the data is split, unless you pass --column author= with no name.",
    "by-sentence-id": "The CoNLL-U has no `# newdoc` lines, so its sentences were grouped into {texts} by their ids "
    "or comments.",
}
_WARNINGS = {
    "other-l1": "The L1 stated in {texts} differs from the one in the folder or file name, and the stated L1 was "
    "kept. To use the folder or file name instead, pass --path-pattern, as in '{{l1}}/*', with --column l1=l1.",
    "by-metadata": "The CoNLL-U does not say where documents start, so it was divided into {texts} wherever the L1 or "
    "author changes. Put `# newdoc` before each document.",
    "unedited": "The corrected version of {texts} is the same as the original. If a text was never corrected, leave "
    "its corrected version empty. Otherwise it counts as free of errors, which can give the L1 away if some L1s were "
    "corrected more often than others.",
}


def tokenise_and_persist(source: Input) -> Rows:
    """Tokenise and hash an input's documents, and persist the result."""
    return tokenise_and_hash(source.rows).persist()


def tokenise_and_hash(documents: Rows) -> Rows:
    """Add the columns of `TOKENISED_SCHEMA`: each document's words, length and hashes."""
    return documents.map(_tokenise_batch, TOKENISED_SCHEMA, DOCUMENTS_PER_REGEX_CALL)


def collect_catalogs(
    sources: Sequence[tuple[str, Rows]], runner: Runner, columns: Sequence[str], hashes: Sequence[str] = ()
) -> list[Catalog]:
    """Collect a catalog in file order for each pair of an origin and its rows, and generate any missing ids.

    Each catalog has the id, the metadata, these other columns and these hashes. Ids and hashes are ranked over all
    the sources, so that they can be compared.
    """
    catalogs = [_collect_in_file_order(origin, rows, [*_METADATA_COLUMNS, *columns]) for origin, rows in sources]
    return _with_ranked_strings(catalogs, [rows for _, rows in sources], ["id", *hashes], runner)


def collect_tokenised_catalogs(sources: Sequence[tuple[str, Rows]], runner: Runner) -> list[Catalog]:
    """Collect the catalogs of tokenised rows. `digest_as_read` keeps the digest from before boilerplate removal."""
    catalogs = collect_catalogs(sources, runner, ["has_others"], _HASH_COLUMNS)
    return [_with_duplicate_clusters(catalog).with_columns(digest_as_read=catalog["digest"]) for catalog in catalogs]


def update_lengths_and_hashes(catalog: Catalog, rows_by_source: Mapping[str, Rows], runner: Runner) -> Catalog:
    """Update the lengths and hashes of the documents, after their texts have changed."""
    catalogs = []
    for name, rows in rows_by_source.items():
        documents, measured = catalog.take(catalog["source"] == name), Catalog.collect(rows.select("key", "length"))
        order = np.argsort(measured["key"])
        positions = order[measured["key"].searchsorted(documents["key"], sorter=order)]
        catalogs.append(documents.with_columns(length=measured["length"][positions]))
    ranked = _with_ranked_strings(catalogs, list(rows_by_source.values()), _HASH_COLUMNS, runner)
    return _with_duplicate_clusters(Catalog.concatenate(ranked))


def _collect_in_file_order(origin: str, rows: Rows, columns: list[str]) -> Catalog:
    catalog = Catalog.collect(rows.select("id", *columns), _flag_own_ids)
    if not len(catalog):
        raise InputError(f"There are no documents in {origin}. Check that this is the corpus that you meant.")
    if not (catalog["has_own_id"] | (catalog["row"] > 0)).all():
        raise InputError(f"A row of {origin} has no id. Give every document one.")
    if catalog["row"].all() and len(np.unique(catalog["key"])) < len(catalog):
        raise InputError(f"Two rows of {origin} got the same 64-bit key by chance. Rename or reorder its files.")
    return catalog.take(np.lexsort((catalog["row"], catalog["file"].codes)))


def _flag_own_ids(documents: pa.RecordBatch) -> pa.RecordBatch:
    has_own_id = pc.not_equal(documents["id"].fill_null(""), "")
    return documents.drop_columns("id").append_column("has_own_id", has_own_id)


def _with_ranked_strings(
    catalogs: list[Catalog], sources: list[Rows], names: list[str], runner: Runner
) -> list[Catalog]:
    """Add these string columns from each source's rows to its catalog."""
    parts, places, n_places = [], [], 0
    for catalog, rows in zip(catalogs, sources, strict=True):
        # A DataFrame's rows with one id have one key, and so share a place.
        key_codes = factorize(catalog["key"])
        first_rows = first_indices(key_codes)
        keys = {"key": catalog["key"][first_rows], "place": n_places + np.arange(len(first_rows), dtype=np.int32)}
        if "id" in names and not catalog["has_own_id"].all():
            # Documents are counted rather than lines, so that a title or an empty row changes no id.
            file_codes = catalog["file"].codes
            numbered = pa.table(keys | {"number": 1 + first_rows - file_codes.searchsorted(file_codes[first_rows])})
            schema = pa.schema([("place", pa.int32()), *((name, pa.string()) for name in names)])
            fill_ids = partial(_fill_missing_ids, schema, names_file=file_codes[0] != file_codes[-1])
            parts.append(rows.select("key", "file", *names).join(numbered, "key").map(fill_ids, schema, 100_000))
        else:
            parts.append(rows.select("key", *names).join(pa.table(keys), "key").select("place", *names))
        places.append((n_places + key_codes).astype(np.int32))
        n_places += len(first_rows)
        del key_codes, first_rows, keys
    columns = rank_strings(parts, names, n_places, runner)
    return [
        catalog.with_columns(**{name: column[rows] for name, column in columns.items()})
        for catalog, rows in zip(catalogs, places, strict=True)
    ]


def _fill_missing_ids(schema: pa.Schema, documents: pa.RecordBatch, *, names_file: bool) -> pa.RecordBatch:
    generated = pc.binary_join_element_wise("row", documents["number"].cast(pa.string()), "-")
    if names_file:
        generated = pc.binary_join_element_wise(documents["file"], generated, ":")
    ids = pc.if_else(pc.equal(documents["id"].fill_null(""), ""), generated, documents["id"])
    return pa.record_batch([ids if name == "id" else documents[name] for name in schema.names], schema)


def _with_duplicate_clusters(catalog: Catalog) -> Catalog:
    """Add `duplicate_cluster`, the id of a text's near-duplicate cluster, which is empty for a short text.

    It starts as the text's digest. near_duplicates.py later gives all the texts of a cluster the same value.
    """
    return catalog.with_columns(duplicate_cluster=catalog["digest"].where(catalog["length"] >= MIN_LONG_TEXT_WORDS, ""))


def checked_catalog(source: Input, catalog: Catalog, labeller: LabelNormaliser, journal: Journal) -> Catalog:
    """Validate a source's rows, which must be in file order, and assign their final labels."""
    require_unique_ids(catalog, source, journal)
    require_within_limit(source.origin, source.limits, catalog["id"][catalog["excluded"] == TOO_LONG].tolist())
    report_remarks(catalog.take(catalog["excluded"] == ""), source.origin, journal)
    if source.label or source.is_unlabelled:
        catalog = catalog.with_columns(l1="" if source.is_unlabelled else source.label)
    # Labels are judged on the rows that --where keeps, which may be one clean part of a mixed table.
    counts = catalog.take(catalog["excluded"] == "").counts("l1")
    names = labeller.map_labels(source.name, source.origin, counts, {} if source.label else source.l1_codes)
    labels = catalog["l1"].map_values(lambda label: names.get(label, label))
    return catalog.with_columns(l1=labels, source=source.name, is_test=source.is_test)


def columns_read(catalog: Catalog) -> dict[str, list[str]]:
    """Return the names of the columns that each field was read from."""
    names_by_field: dict[str, set[str]] = defaultdict(set)
    for cell in catalog.counts("columns"):
        for field, name in json.loads(cell).items():
            names_by_field[field].add(name)
    return {field: sorted(names) for field, names in sorted(names_by_field.items())}


def tables_without_column(catalog: Catalog, field: str) -> list[str]:
    """Return the first few files that are tables, and in which no column was found for this field."""
    lacks_field = catalog.isin("columns", [cell for cell in catalog.counts("columns") if field not in json.loads(cell)])
    files = catalog["file"][lacks_field].counts()
    return [name for name, n_rows in files.items() if n_rows > 1 or name.lower().endswith(_TABLE_SUFFIXES)][
        :_MAX_FILES_NAMED
    ]


def require_within_limit(origin: str, limits: Limits, too_long_ids: list[str]) -> None:
    if too_long_ids:
        raise InputError(
            f"In {origin}, the text of {quote_list(too_long_ids)} is over the limit of "
            f"{limits.text_chars:,} characters. Split or remove it, or raise limits.text_chars with --set."
        )


def require_unique_ids(catalog: Catalog, source: Input, journal: Journal) -> None:
    """Raise an error if an id is wrongly repeated among the rows that are not excluded."""
    catalog = catalog.take(catalog["excluded"] == "")
    ids = catalog["id"]
    repeated = Strings(ids.distinct, np.flatnonzero(np.bincount(ids.codes) > 1))
    if not repeated:
        return
    if source.may_repeat_rows and catalog.codes("id", "checksum").max() == catalog.codes("id").max():
        journal.note(
            f"In {source.origin}, {plural(len(repeated), 'text')} appeared more than once with the same id, as in a "
            "sample drawn with replacement. Every repeat is counted as a separate text."
        )
        return
    raise InputError(
        f"Ids are repeated in {source.origin}: {quote_list(repeated)}. If that column names authors, pass "
        "--column author=NAME; to number the rows instead, pass --column id= with no name."
    )


def _tokenise_batch(documents: pa.RecordBatch) -> pa.RecordBatch:
    documents = flag_non_prose(documents)
    words = STREAMS["word"].joined_tokens(documents)
    lengths = pc.if_else(pc.equal(words, ""), 0, pc.add(pc.count_substring(words, " "), 1))
    new_columns = [words, lengths, _hash_texts(documents["text"]), _hash_texts(words), documents["others"].is_valid()]
    return pa.RecordBatch.from_arrays([*documents.columns, *new_columns], schema=TOKENISED_SCHEMA)


def _hash_texts(texts: pa.StringArray) -> list[str]:
    return list(map(text_hash, texts.to_pylist()))


def report_remarks(catalog: Catalog, origin: str, journal: Journal) -> None:
    """Turn the remarks that the readers attached to documents into notes, warnings or an error."""
    cells = catalog["remarks"][np.sort(first_indices(catalog.codes("remarks")))].tolist()
    ids_by_remark = {
        remark: catalog["id"][catalog.isin("remarks", [cell for cell in cells if remark in cell.split()])]
        for remark in " ".join(cells).split()
    }
    if 0 < len(ids_by_remark.get("sentences", [])) < len(catalog) and len(catalog.counts("file")) > 1:
        raise InputError(
            f"{origin} holds a table of sentences beside other tables. Name only the file that has one row for each "
            "essay, or join them into one."
        )
    texts_by_remark = {
        remark: f"{plural(len(ids), 'text')} ({quote_list(ids, 1)})" for remark, ids in ids_by_remark.items()
    }
    has_references = "references" in texts_by_remark
    if left_out := [
        f"{what} in {texts_by_remark.pop(remark)}" for remark, what in LEFT_OUT.items() if remark in texts_by_remark
    ]:
        hint = f" To keep reference lists, {_KEEP_MARKUP_HINT}." if has_references else ""
        journal.note(f"Left out what is not part of the learner's own text: {'; '.join(left_out)}.{hint}")
    for remark, texts in texts_by_remark.items():
        if remark in _NOTES:
            journal.note(_NOTES[remark].format(texts=texts))
        elif remark in NON_PROSE_KINDS:
            journal.warn(
                f"What was read as {texts} does not look like prose. It looks like "
                f"{NON_PROSE_KINDS[remark].description}. {NON_PROSE_KINDS[remark].remedy}."
            )
        else:
            journal.warn(_WARNINGS[remark].format(texts=texts))
