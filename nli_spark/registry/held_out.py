"""The held-out texts on which `retrain` evaluates models.

This module selects them, stores a frozen copy with each version, and finds the duplicates of them that must be excluded
from training.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nli_spark.corpus.authors import author_key, with_persons
from nli_spark.corpus.boilerplate import Boilerplate
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.near_duplicates import with_near_duplicates
from nli_spark.corpus.overlap import with_shared_passages
from nli_spark.corpus.pairs import with_empty_pair_columns
from nli_spark.corpus.survey import collect_tokenised_catalogs, tokenise_and_persist
from nli_spark.errors import InputError
from nli_spark.feedback.journal import Journal
from nli_spark.models.predictor import Predictor
from nli_spark.readers.reading import Input
from nli_spark.readers.schema import DOCUMENT_SCHEMA, FIELDS
from nli_spark.runners.interface import Rows, Runner
from nli_spark.runners.local.parquet import is_part_file
from nli_spark.settings.study import Limits, ReadSettings
from nli_spark.storage.locations import Location
from nli_spark.storage.publish import json_bytes
from nli_spark.text.annotator import Annotator
from nli_spark.text.word_breaks import normalise_word_breaks

_TEXTS_FILE, _METADATA_FILE = "held-out.parquet", "held-out.json"
_STORED_SCHEMA = pa.schema([("doc", pa.int32()), *map(DOCUMENT_SCHEMA.field, FIELDS)])
_SCHEMA_WITH_EXTRAS = _STORED_SCHEMA.append(DOCUMENT_SCHEMA.field("extras"))


@dataclass(frozen=True)
class HoldOutRule:
    """The rule that selects a registry's held-out texts.

    The rule never changes for a registry, and depends only on a hash of the author, or of the text if it has none.
    """

    share: float
    normalises_ids: bool  # False for a registry from before release 0.4, which hashes an id as it is spelled

    def mask(self, catalog: Catalog, column: str = "author_id") -> np.ndarray:
        author_ids = [catalog[column], catalog["second_author_id"]]
        if self.normalises_ids:
            author_ids = [ids.map_values(lambda name: author_key(name, set())) for ids in author_ids]
        rows = zip(
            author_ids[0], catalog["digest_as_read"], author_ids[1], catalog["second_digest_as_read"], strict=True
        )
        return np.array([self._is_held_out(row[0] or row[1]) or self._is_held_out(row[2] or row[3]) for row in rows])

    def _is_held_out(self, key: str) -> bool:
        """Return whether this author id or text digest is held out. Existing registries depend on this exact hash."""
        return bool(key) and int.from_bytes(sha256(key.encode()).digest()[:8]) < self.share * 2**64


def save_held_out_set(corpus: Corpus, folder: Location) -> None:
    """Save the corpus in a version's folder as that version's fixed held-out set."""
    corpus = corpus.with_catalog(corpus.catalog.with_columns(author=corpus.catalog["author_id"]))
    corpus.runner.write((corpus.documents_with_metadata("text", "conllu", "extras"), folder / _TEXTS_FILE))
    annotator, *others = {corpus.annotators[source] for source in corpus.catalog.counts("source")}
    record = {"annotator": annotator.record() if annotator and not others else None, "documents": len(corpus.catalog)}
    (folder / _METADATA_FILE).write_bytes(
        json_bytes(record | {"extras": True, "word_breaks": corpus.cleaning.word_breaks})
    )


def check_held_out_files(folder: Location) -> None:
    """Raise an InputError if a version's stored held-out texts are missing or incomplete.

    Otherwise the gate would silently evaluate on fewer texts.
    """
    file = folder / _METADATA_FILE
    n_rows = 0
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads(file.read_bytes())
        n_expected = dict(record).get("documents")  # the first release did not count them
        for name in filter(is_part_file, (folder / _TEXTS_FILE).file_sizes()):
            file = folder / _TEXTS_FILE / name
            with file.open() as data:
                n_rows += pq.read_metadata(data).num_rows
        file = folder / _TEXTS_FILE
        if n_rows and n_expected in (None, n_rows):
            return
    raise InputError(f"{file} is missing or damaged. Restore it.")


@dataclass(frozen=True)
class FrozenHeldOutSet:
    """The held-out texts that are stored with a version."""

    source: Input
    surveyed: Rows  # the result of `survey(source)`
    catalog: Catalog
    as_stored: Input  # without the word breaks that `source` may have been given

    @staticmethod
    def read(
        runner: Runner, folder: Location, reading: ReadSettings, boilerplate: tuple[str, ...]
    ) -> "FrozenHeldOutSet":
        """Load a version's held-out texts, and remove the current corpus's boilerplate from them.

        If the boilerplate stayed, no candidate could match an older version that had learned to rely on it.
        """
        check_held_out_files(folder)
        record = json.loads((folder / _METADATA_FILE).read_bytes())
        annotator_record = record["annotator"]
        rows = runner.read_parquet(
            folder / _TEXTS_FILE, _SCHEMA_WITH_EXTRAS if record.get("extras") else _STORED_SCHEMA
        ).map(_as_documents, DOCUMENT_SCHEMA)
        if boilerplate:
            rows = rows.map(Boilerplate(boilerplate), DOCUMENT_SCHEMA)
        source = as_stored = Input(
            folder.uri,
            str(folder),
            rows,
            Limits(),
            annotator=annotator_record and Annotator.from_record(annotator_record),
        )
        if reading.word_breaks and not record.get("word_breaks"):  # so that they match their copies in the corpus
            source = replace(source, rows=rows.map(_with_word_breaks, DOCUMENT_SCHEMA))
        surveyed = tokenise_and_persist(source)
        (catalog,) = collect_tokenised_catalogs([(source.origin, surveyed)], runner)
        (catalog,) = with_persons(
            [with_empty_pair_columns(catalog).with_columns(source=source.name)], reading, Journal()
        )
        corpus = Corpus(catalog, runner, {source.name: surveyed}, [], {}, source.cleaning)
        return FrozenHeldOutSet(source, surveyed, with_near_duplicates(corpus, Journal()).catalog, as_stored)

    def with_texts_from(self, corpus: Corpus) -> "FrozenHeldOutSet":
        """Return this set with its texts taken from `corpus`, which has the same documents read with other settings."""
        rows = corpus.documents_with_metadata("text", "conllu", "extras").map(_as_documents, DOCUMENT_SCHEMA)
        source = replace(self.source, rows=rows.map(Boilerplate(corpus.cleaning.boilerplate), DOCUMENT_SCHEMA))
        return replace(self, source=source, as_stored=source)

    def predict(self, predictor: Predictor) -> np.ndarray:
        """Return the most likely L1 of each text. The texts were cleaned before they were stored."""
        cleaning = predictor.model.cleaning
        source = replace(self.source if cleaning.word_breaks else self.as_stored, cleaning=cleaning)
        scored = predictor.predict(source).select("row", "likeliest")
        return scored.collect().sort_by("row")["likeliest"].fill_null("").to_numpy()


def _as_documents(stored: pa.RecordBatch) -> pa.RecordBatch:
    blank = [""] * len(stored)
    added = {
        "file": blank,
        "row": stored["doc"].cast(pa.int64()),
        "key": stored["doc"].cast(pa.int64()),
        "excluded": blank,
        "remarks": blank,
        **{name: [None] * len(stored) for name in ("extras", "others", "columns")},
    }
    return pa.RecordBatch.from_pydict(added | {name: stored[name] for name in stored.schema.names}, DOCUMENT_SCHEMA)


def _with_word_breaks(documents: pa.RecordBatch) -> pa.RecordBatch:
    rows = documents.select(["text", "conllu"]).to_pylist()
    texts = [row["text"] if row["conllu"] else normalise_word_breaks(row["text"]) for row in rows]
    return documents.set_column(DOCUMENT_SCHEMA.get_field_index("text"), "text", pa.array(texts, pa.string()))


def held_out_duplicate_mask(corpus: Corpus, held_out_sets: list[FrozenHeldOutSet]) -> np.ndarray:
    """Return a mask of the documents that are copies or near-duplicates of a text in these held-out sets."""
    combined = Catalog.concatenate([*(frozen_set.catalog for frozen_set in held_out_sets), corpus.catalog])
    rows = corpus.rows | {frozen_set.source.name: frozen_set.surveyed for frozen_set in held_out_sets}
    n_frozen = len(combined) - len(corpus.catalog)
    linked = with_near_duplicates(replace(corpus, catalog=combined, rows=rows), Journal(), link_assigned_texts=True)
    return with_shared_passages(linked, Journal()).catalog.is_copy_of(np.arange(n_frozen))[n_frozen:]
