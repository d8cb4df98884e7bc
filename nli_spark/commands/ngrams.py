"""The job `ngrams`."""

from typing import NamedTuple

from nli_spark.commands.job import MINING, WRITING, Configuration, Job, Outcome, Work, keys_of_first_ngrams
from nli_spark.commands.outputs import output_folder, write_run
from nli_spark.commands.run import Run
from nli_spark.corpus.loading import Corpus
from nli_spark.features.blocks.ngrams import NgramBlock
from nli_spark.features.extraction import extracted_columns
from nli_spark.features.mining import mine_stream
from nli_spark.features.vectors import document_vectors, spelled_ngrams
from nli_spark.feedback import progress
from nli_spark.ngrams.keys import MOST_NGRAMS
from nli_spark.ngrams.recurrence import Recurrence
from nli_spark.report import views
from nli_spark.report.tables import csv_bytes
from nli_spark.runners.interface import Rows
from nli_spark.settings.study import Ngrams
from nli_spark.storage.publish import Draft
from nli_spark.text.preparation import Preparation

NGRAMS = "ngrams.parquet"
VECTORS = "vectors.parquet"


class Tables(NamedTuple):
    ngrams: Rows
    vectors: Rows
    counts: list[int]  # by length
    corpus: Corpus


def main(run: Run) -> Outcome:
    with output_folder(run) as draft:
        counts = write_ngrams(run, run.corpus(labelled=False), draft)
    return Outcome(views=[views.ngram_counts(counts)], written=str(run.study.out))


def ngram_tables(run: Run, corpus: Corpus) -> Tables:
    wanted = _wanted(run.settings)
    catalog = corpus.catalog
    if "test" in catalog.counts("split"):
        run.journal.warn(
            "Rows whose split is 'test' were mined too, so these n-grams are not fit to train on. For that, pass "
            "--where split=train --where split=dev."
        )
    block = NgramBlock(stream=wanted.stream)
    corpus = run.annotation.of_corpus(corpus, block.needed_layers)
    columns = extracted_columns(corpus, [block], Preparation(masks_names=run.recipe.mask_names))
    tokens = columns.select("doc", tokens=wanted.stream)
    recurrence = Recurrence(wanted.min_df, wanted.max_n, run.study.limits.copied_ngrams)
    mined = mine_stream(corpus, tokens, wanted.stream, recurrence)
    progress.stage(f"Writing {NGRAMS} and {VECTORS}")
    ngrams = spelled_ngrams(mined, tokens, catalog.to_table(*catalog.names()))
    vectors = document_vectors(mined, tokens, catalog.to_table(*catalog.names(), "l1"))
    return Tables(ngrams, vectors, mined.counts, corpus)


def write_ngrams(run: Run, corpus: Corpus, draft: Draft) -> list[int]:
    ngrams, vectors, counts, corpus = ngram_tables(run, corpus)
    run.runner.write((ngrams, draft.folder / NGRAMS), (vectors, draft.folder / VECTORS))
    rows = [{"n": n, "ngrams": count, "cumulative": sum(counts[:n])} for n, count in enumerate(counts, start=1)]
    record = run.record(corpus, corpus.annotator) | {"ngrams": _wanted(run.settings).model_dump()}
    write_run(draft, {"counts.csv": csv_bytes(rows, ["n", "ngrams", "cumulative"])}, record)
    return counts


def _wanted(settings: Configuration) -> Ngrams:
    """A recipe that the user names supplies whatever the options of `ngrams` leave open."""
    given = settings.study.ngrams
    if not settings.study.recipe:
        return given
    block = settings.recipe.first_ngrams
    from_recipe = {"stream": block.stream, "min_df": block.min_df, "max_n": block.n_max}
    return Ngrams.model_validate(from_recipe | given.model_dump(exclude_unset=True))


def _work(settings: Configuration) -> Work:
    wanted = _wanted(settings)
    keys = ["stream", *keys_of_first_ngrams(settings.recipe, "stream", "min_df", "n_max")]
    block = NgramBlock(stream=wanted.stream, n_max=wanted.max_n or MOST_NGRAMS)
    return Work([block], keys=keys if settings.study.recipe else [])


JOB = Job("ngrams", main, [*MINING, *WRITING, "ngrams"], _work, groups_texts=False)
