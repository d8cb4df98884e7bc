"""The job `predict`."""

from collections import Counter

import numpy as np
import pyarrow as pa

from nli_spark import progress
from nli_spark.commands.outcome import Outcome, required
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.filters import Sieve, require_documents
from nli_spark.corpus.labels import Labeller
from nli_spark.corpus.reading import Input, read_inputs
from nli_spark.corpus.schema import FILE_ORDER
from nli_spark.corpus.survey import make_catalog
from nli_spark.errors import InputError, listing, plural
from nli_spark.journal import Journal
from nli_spark.learn.model import Model
from nli_spark.learn.model_files import read_model
from nli_spark.publish import publish_file
from nli_spark.report import views
from nli_spark.report.tables import WRITERS
from nli_spark.run import Run
from nli_spark.studies.prediction import CARRIED, annotated_for, score_column, score_rows


def main(run: Run) -> Outcome:
    target = run.locate(required(run.study.out, "--out"))
    if target.suffix not in WRITERS:
        raise InputError(f"Cannot tell which format to write {target} in. End it in one of {listing(WRITERS)}.")
    inputs = [run.locate(source.path).uri for source in run.study.corpus]
    if target.exists() and any(f"{target.uri}/".startswith(f"{uri}/") for uri in inputs):
        raise InputError(f"{target} is the input, or is in its folder. Choose another path for --out.")
    model = read_model(run.locate(required(run.study.model, "--model")))
    with publish_file(target, overwrite=run.study.overwrite) as file:
        predictions = predict(run, read_inputs(run), model)
        file.write_bytes(WRITERS[target.suffix](predictions))
    return Outcome(f"Scored {plural(len(predictions), 'text')}.", [describe(predictions)], str(target))


def predict(run: Run, inputs: list[Input], model: Model) -> pa.Table:
    """One row for each document, in the input's order."""
    labeller = Labeller(run.study.l1, Journal())  # labels matter here only to --labels
    sieve = Sieve(labeller, run.study.seed, run.journal)
    tables: list[pa.Table] = []
    catalogs = []
    for source in inputs:
        progress.detail(f"Scoring {source.origin}")
        scored = score_rows(annotated_for(run, source, model), model).collect().sort_by(FILE_ORDER)
        catalog = make_catalog(run, source, scored.select([*CARRIED, "length"]), labeller)
        catalog = catalog.with_columns(number=sum(map(len, tables)) + np.arange(len(catalog)))
        catalogs.append(sieve.by_length(sieve.by_label(catalog, source.filter), source.filter))
        tables.append(scored)
    catalog = sieve.by_length(sieve.by_label(Catalog.concatenate(catalogs), run.study.filter), run.study.filter)
    require_documents(catalog, ", ".join(source.origin for source in inputs), run.journal)
    table = pa.concat_tables(tables).take(catalog["number"])
    if unanswered := table["predicted"].null_count:
        run.journal.note(f"No answer for {plural(unanswered, 'text')} with no words.")
    scores = {label: table[score_column(number)] for number, label in enumerate(model.labels)}
    sources = {"source": catalog["source"]} if len(inputs) > 1 else {}
    return pa.table({"id": catalog["id"], "predicted": table["predicted"], **scores, **sources})


def describe(predictions: pa.Table) -> views.View:
    ids, answers = predictions["id"].to_pylist(), predictions["predicted"].fill_null("–").to_pylist()
    if len(ids) <= 10:
        return views.View("Predictions", ["Id", "L1"], [list(pair) for pair in zip(ids, answers, strict=True)], 2)
    return views.label_counts("Predictions", dict(Counter(answers).most_common()))
