"""The `annotate` job, which tags and parses a corpus once and stores it for other jobs to read."""

import json
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from nli_spark.commands.job import ANNOTATION_KEYS, OUTPUT_KEYS, Job, Outcome, Work
from nli_spark.commands.outputs import output_folder
from nli_spark.commands.run import Run
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.strings import Strings
from nli_spark.errors import InputError, plural
from nli_spark.feedback import progress
from nli_spark.readers import stored
from nli_spark.readers.columns import ANY_CORRECTIONS
from nli_spark.readers.schema import ANNOTATION_COLUMN, METADATA_FIELDS
from nli_spark.runners.interface import Rows
from nli_spark.text.conllu import sentence_text
from nli_spark.text.edits import EDITS_COLUMN

_STORED_SCHEMA = pa.schema(
    dict.fromkeys(["id", "text", *METADATA_FIELDS, ANNOTATION_COLUMN, EDITS_COLUMN], pa.string())
)


def main(run: Run) -> Outcome:
    with output_folder(run, stored.MARKER_FILE) as draft:
        corpus = run.corpus(labelled=False)
        if corpus.catalog.has_values("second_key"):
            raise InputError(
                "`annotate` cannot store merged texts. Leave out filter.merge_pairs and filter.merge_under here, and "
                "set them in the job that reads the annotated corpus."
            )
        annotator = run.annotation.choose_annotator(corpus)
        layers = frozenset(run.study.annotate.layers) or annotator.layers
        corpus = run.annotation.annotate_corpus(corpus, layers or frozenset({"tags"}), annotator)

        progress.stage("Writing the corpus")
        documents = _documents_to_store(corpus)
        run.runner.write((documents, draft.folder / stored.DOCUMENTS_FOLDER))
        if run.study.annotate.conllu:
            draft.write("corpus.conllu", "".join(_conllu_lines(documents)).encode())
        used_annotator = corpus.annotator or annotator
        used_annotator = replace(used_annotator, layers=used_annotator.layers | {"tags"})
        header = {"format": stored.FORMAT, "format_version": stored.FORMAT_VERSION}
        draft.record = header | run.record(corpus, used_annotator)
    layer_names = ", ".join(sorted(used_annotator.layers))
    summary = f"Stored {plural(len(corpus.catalog), 'document')} with {layer_names} from {used_annotator}."
    return Outcome(summary, written=f"{run.study.out}; give it to any job as its corpus")


def _documents_to_store(corpus: Corpus) -> Rows:
    catalog = corpus.catalog
    # Fill in the inferred authors, because the column that they came from is not stored.
    catalog = catalog.with_columns(author=catalog["author"].where(catalog["author"] != "", catalog["author_id"]))
    if len(corpus.rows) > 1:  # the sources are stored as one, so ids and authors must be unique across them
        catalog = catalog.with_columns(
            id=Strings.concat_ws("/", catalog["source"], catalog["id"]), author=catalog["person"]
        )
    return (
        corpus.with_catalog(catalog)
        .documents_with_metadata("text", "conllu", "extras")
        .map(_to_stored_batch, _STORED_SCHEMA)
    )


def _to_stored_batch(documents: pa.RecordBatch) -> pa.RecordBatch:
    edits = [json.loads(extras or "{}").get(EDITS_COLUMN) for extras in documents["extras"].to_pylist()]
    return pa.record_batch(
        [*documents.select(["id", "text", *METADATA_FIELDS, "conllu"]).columns, edits], _STORED_SCHEMA
    )


def _conllu_lines(documents: Rows) -> Iterator[str]:
    for row in documents.iter_rows():
        yield f"# newdoc id = {row['id']}\n"
        yield from (f"# {name} = {row[name]}\n" for name in METADATA_FIELDS if row[name])
        for position, sentence in enumerate(filter(None, (row[ANNOTATION_COLUMN] or "").split("\n\n")), start=1):
            comments = (
                ""
                if sentence.startswith("#")
                else f"# sent_id = {row['id']}-{position}\n# text = {sentence_text(sentence)}\n"
            )
            yield f"{comments}{sentence}\n\n"
        if not row[ANNOTATION_COLUMN]:
            yield "\n"


_KEYS = [*ANNOTATION_KEYS, *OUTPUT_KEYS, "annotate.layers", "annotate.conllu"]
JOB = Job(
    "annotate", _KEYS, lambda settings: Work(extra_columns=(ANY_CORRECTIONS,), annotates=True), prevents_leaks=False
)
