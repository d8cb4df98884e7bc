"""The job `annotate`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from nli_spark import progress
from nli_spark.annotation.annotating import annotate_corpus, choose_annotator
from nli_spark.commands.outcome import Outcome, required
from nli_spark.corpus import stored
from nli_spark.corpus.loading import Corpus, load_corpus
from nli_spark.corpus.reading import read_inputs
from nli_spark.corpus.schema import ANNOTATION, METADATA
from nli_spark.errors import InputError, plural
from nli_spark.publish import publish_folder
from nli_spark.run import Run
from nli_spark.text.conllu import surface


def main(run: Run) -> Outcome:
    target = run.locate(required(run.study.out, "--out"))
    with publish_folder(target, stored.MARKER, overwrite=run.study.overwrite) as draft:
        corpus = load_corpus(run, read_inputs(run), labelled=False)
        if corpus.catalog.has("second_key"):
            raise InputError("`annotate` stores texts as they are. Merge them in the job that reads its output.")
        annotator = choose_annotator(run, corpus)
        layers = frozenset(run.study.annotate.layers) or annotator.layers
        corpus = annotate_corpus(run, corpus, layers or frozenset({"tags"}), annotator)
        progress.stage("Writing the corpus")
        documents = _documents(run, corpus)
        run.workspace.write(documents.withColumnRenamed("conllu", ANNOTATION), draft.folder / stored.DOCUMENTS_FOLDER)
        if run.study.annotate.conllu:
            draft.write("corpus.conllu", "".join(_as_conllu(documents)).encode())
        made_by = replace(corpus.annotator or annotator, layers=layers | {"tags"})
        header = {"format": stored.FORMAT, "format_version": stored.FORMAT_VERSION}
        draft.record = header | run.record(corpus.describe()) | {"annotator": made_by.record()}
    summary = (
        f"Stored {plural(len(corpus.catalog), 'document')} with {', '.join(sorted(made_by.layers))} from {made_by}."
    )
    return Outcome(summary, written=f"{target}; give it to any job as its corpus")


def _documents(run: Run, corpus: Corpus) -> DataFrame:
    sources = [
        rows.to_frame(run.spark, ["key", "text", "conllu"]).withColumn("source", F.lit(name))
        for name, rows in corpus.rows.items()
    ]
    catalog = F.broadcast(corpus.numbers(run.spark, "source", "key", "id", *METADATA))
    documents = reduce(DataFrame.unionByName, sources).join(catalog, ["source", "key"], "inner")
    if len(sources) > 1:  # the stored corpus is one source, so its ids and authors must carry theirs
        documents = documents.withColumns({name: F.concat("source", F.lit("/"), name) for name in ("id", "author")})
    return run.workspace.in_order(documents, "doc", len(corpus.catalog)).select("id", "text", *METADATA, "conllu")


def _as_conllu(documents: DataFrame) -> Iterator[str]:
    for row in documents.toLocalIterator():
        yield f"# newdoc id = {row['id']}\n"
        yield from (f"# {name} = {row[name]}\n" for name in METADATA if row[name])
        for number, block in enumerate(filter(None, (row["conllu"] or "").split("\n\n")), start=1):
            own = "" if block.startswith("#") else f"# sent_id = {row['id']}-{number}\n# text = {surface(block)}\n"
            yield f"{own}{block}\n\n"
        if not row["conllu"]:
            yield "\n"
