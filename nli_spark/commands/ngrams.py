"""The job `ngrams`."""

from pyspark.sql import functions as F

from nli_spark import progress
from nli_spark.annotation.annotating import annotate_corpus
from nli_spark.commands.outcome import RUN_FORMAT, Outcome, output_folder
from nli_spark.corpus.loading import load_corpus
from nli_spark.corpus.reading import Input, read_inputs
from nli_spark.features.extraction import without_names
from nli_spark.features.mining import mine_stream
from nli_spark.features.vectors import assemble, with_ml_vectors
from nli_spark.ngrams.spelling import spell
from nli_spark.publish import Draft
from nli_spark.report import views
from nli_spark.report.tables import csv_bytes
from nli_spark.run import Run
from nli_spark.settings import Ngrams
from nli_spark.text.streams import layers_of

NGRAMS = "ngrams.parquet"
VECTORS = "vectors.parquet"


def main(run: Run) -> Outcome:
    with output_folder(run) as draft:
        counts = write_ngrams(run, read_inputs(run), draft)
    return Outcome(views=[views.ngram_counts(counts)], written=str(run.study.out))


def write_ngrams(run: Run, inputs: list[Input], draft: Draft) -> list[int]:
    wanted = _wanted(run)
    corpus = load_corpus(run, inputs, labelled=False)
    corpus = annotate_corpus(run, corpus, layers_of([wanted.stream]))
    corpus = without_names(corpus) if run.recipe.mask_names else corpus
    stream = mine_stream(run, corpus, wanted.stream, min_df=wanted.min_df, max_n=wanted.max_n)
    counts = stream.mined.counts
    documents = corpus.numbers(run.spark, *corpus.catalog.names(), "l1")

    progress.stage(f"Writing {NGRAMS} and {VECTORS}")
    spelled = spell(stream.mined.ngrams, stream.documents).join(F.broadcast(documents), "doc", "inner")
    example = [F.col(name).alias(f"example_{name}") for name in [*corpus.catalog.names(), "position"]]
    ngrams = run.workspace.in_order(spelled.select("index", "n", "ngram", "df", *example), "index", sum(counts))
    vectors = documents.join(assemble(stream.mined.postings), "doc", "left")
    vectors = run.workspace.in_order(vectors, "doc", len(corpus.catalog)).drop("doc")
    vectors = with_ml_vectors(vectors, sum(counts))
    run.workspace.write_together((ngrams, draft.folder / NGRAMS), (vectors, draft.folder / VECTORS))

    rows = [{"n": n, "ngrams": count, "cumulative": sum(counts[:n])} for n, count in enumerate(counts, start=1)]
    draft.write("counts.csv", csv_bytes(rows, ["n", "ngrams", "cumulative"]))
    draft.record = RUN_FORMAT | run.record(corpus.describe(), corpus.annotator) | {"ngrams": wanted.model_dump()}
    return counts


def _wanted(run: Run) -> Ngrams:
    """A recipe that the user names supplies whatever the job's own options leave open."""
    if not run.study.recipe:
        return run.study.ngrams
    block = run.recipe.first_block
    from_recipe = {"stream": block.stream, "min_df": block.min_df, "max_n": block.n_max}
    return Ngrams.model_validate(from_recipe | run.study.ngrams.model_dump(exclude_unset=True))
