"""The `ngrams` job, which mines recurring n-grams and writes them with each document's vector."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nli_spark.commands.job import MINING_KEYS, OUTPUT_KEYS, Configuration, Job, Outcome, Work, first_ngram_block_keys
from nli_spark.commands.outputs import output_folder, write_run
from nli_spark.commands.run import Run
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.near_duplicates import with_near_duplicates
from nli_spark.corpus.sides import drop_test_rows, is_for_testing
from nli_spark.errors import plural
from nli_spark.features.blocks.ngrams import NgramBlock
from nli_spark.features.extraction import extract_columns
from nli_spark.features.mining import mine_stream
from nli_spark.features.vectors import add_postings, document_vectors, ngram_text_rows
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.ngrams.keys import MAX_NGRAMS
from nli_spark.ngrams.recurrence import Recurrence
from nli_spark.report import score_tables
from nli_spark.report.export import csv_bytes
from nli_spark.runners.interface import Rows
from nli_spark.settings.study import Ngrams
from nli_spark.storage.publish import Draft
from nli_spark.text.preparation import Preparation

NGRAMS_FILE = "ngrams.parquet"
VECTORS_FILE = "vectors.parquet"


class NgramTables(NamedTuple):
    """The mined n-grams and the document vectors, with the annotated corpus that they came from."""

    ngrams: Rows
    vectors: Rows
    counts: list[int]  # the number of n-grams of each length
    corpus: Corpus


def main(run: Run) -> Outcome:
    with output_folder(run) as draft:
        counts = write_ngrams(run, run.corpus(labelled=False), draft)
    return Outcome(tables=[score_tables.ngram_counts(counts)], written=str(run.study.out))


def ngram_tables(run: Run, corpus: Corpus) -> NgramTables:
    """Mine the corpus's recurring n-grams, and return the tables of n-grams and document vectors."""
    options = _ngram_settings(run.settings)
    catalog = corpus.catalog
    block = NgramBlock(stream=options.stream)
    corpus = run.annotation.annotate_corpus(corpus, block.needed_layers)
    columns = extract_columns(corpus, [block], Preparation(masks_names=run.recipe.mask_names))
    tokens = columns.select("doc", tokens=options.stream)
    recurrence = Recurrence(options.min_df, options.max_n, run.study.limits.copied_ngrams)
    is_mined = _mined_mask(run, corpus)
    mined = mine_stream(corpus, _filter_documents(tokens, is_mined), options.stream, recurrence)
    progress.stage(f"Writing {NGRAMS_FILE} and {VECTORS_FILE}")
    ngrams = ngram_text_rows(mined, tokens, catalog.to_table(*catalog.id_columns()))
    if not is_mined.all():
        mined = add_postings(_filter_documents(tokens, ~is_mined), mined)
    vectors = document_vectors(mined, tokens, catalog.to_table(*catalog.id_columns(), "l1"))
    return NgramTables(ngrams, vectors, mined.counts, corpus)


def _mined_mask(run: Run, corpus: Corpus) -> np.ndarray:
    """Return a mask of the documents that `train` would learn from."""
    if run.study.train.include_test or not is_for_testing(corpus.catalog).any():
        return np.ones(len(corpus.catalog), bool)
    scratch_journal = Journal(allowed=run.journal.allowed)
    catalog = with_near_duplicates(corpus, scratch_journal).catalog
    catalog = catalog.with_columns(doc=np.arange(len(catalog)))
    mined = drop_test_rows(catalog, scratch_journal, include_test=False, note_ending="")
    run.journal.note(
        f"N-grams were not collected from {plural(len(catalog) - len(mined), 'document')}: the rows whose split is "
        "'test', their copies and their authors' other texts. Every document still has a vector. To collect n-grams "
        "from all of them, pass --set train.include_test=true."
    )
    return np.isin(catalog["doc"], mined["doc"])


def _filter_documents(rows: Rows, mask: np.ndarray) -> Rows:
    return rows if mask.all() else rows.join(pa.table({"doc": np.flatnonzero(mask).astype(np.int32)}), "doc")


def write_ngrams(run: Run, corpus: Corpus, draft: Draft) -> list[int]:
    ngrams, vectors, counts, corpus = ngram_tables(run, corpus)
    run.runner.write((ngrams, draft.folder / NGRAMS_FILE), (vectors, draft.folder / VECTORS_FILE))
    rows = [{"n": n, "ngrams": count, "cumulative": sum(counts[:n])} for n, count in enumerate(counts, start=1)]
    record = run.record(corpus, corpus.annotator) | {"ngrams": _ngram_settings(run.settings).model_dump()}
    write_run(draft, {"counts.csv": csv_bytes(rows, ["n", "ngrams", "cumulative"])}, record)
    return counts


def _ngram_settings(settings: Configuration) -> Ngrams:
    """Return the `ngrams` settings, taking any unset values from the recipe if the user named one."""
    user_options = settings.study.ngrams
    if not settings.study.recipe:
        return user_options
    block = settings.recipe.first_ngram_block
    from_recipe = {"stream": block.stream, "min_df": block.min_df, "max_n": block.n_max}
    return Ngrams.model_validate(from_recipe | user_options.model_dump(exclude_unset=True))


def _work(settings: Configuration) -> Work:
    options = _ngram_settings(settings)
    keys = ["stream", *first_ngram_block_keys(settings.recipe, "stream", "min_df", "n_max")]
    block = NgramBlock(stream=options.stream, n_max=options.max_n or MAX_NGRAMS)
    return Work([block], extra_keys=keys if settings.study.recipe else [])


JOB = Job("ngrams", [*MINING_KEYS, *OUTPUT_KEYS, "ngrams", "train"], _work, prevents_leaks=False)
