"""The job `predict`."""

from collections import Counter

import numpy as np
import pyarrow as pa

from nli_spark import progress
from nli_spark.commands.outcome import Outcome, required
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.filters import apply_filters, require_documents
from nli_spark.corpus.reading import Input, read_inputs
from nli_spark.corpus.survey import check_ids
from nli_spark.errors import InputError, listing, plural
from nli_spark.learn.model import Model
from nli_spark.learn.model_files import read_model
from nli_spark.publish import publish_file
from nli_spark.report import views
from nli_spark.report.tables import WRITERS
from nli_spark.run import Run
from nli_spark.studies.prediction import CARRIED, score_column, score_rows


def main(run: Run) -> Outcome:
    target = run.locate(required(run.study.out, "--out"))
    if target.suffix not in WRITERS:
        raise InputError(f"Cannot tell which format to write {target} in. End it in one of {listing(WRITERS)}.")
    if target.uri in [run.locate(source.path).uri for source in run.study.corpus]:
        raise InputError(f"{target} is the input. Choose another path for --out.")
    model = read_model(run.locate(required(run.study.model, "--model")))
    with publish_file(target, overwrite=run.study.overwrite) as file:
        predictions = predict(run, read_inputs(run), model)
        file.write_bytes(WRITERS[target.suffix](predictions))
    return Outcome(f"Scored {plural(len(predictions), 'text')}.", [describe(predictions)], str(target))


def predict(run: Run, inputs: list[Input], model: Model) -> pa.Table:
    """One row for each document, in the input's order."""
    tables = []
    for source in inputs:
        progress.detail(f"Scoring {source.origin}")
        scored = score_rows(source.rows, model).collect().sort_by([("file", "ascending"), ("row", "ascending")])
        catalog = Catalog.from_table(scored.select([*CARRIED, "length"]))
        check_ids(catalog, source.origin)
        catalog = apply_filters(catalog.with_columns(number=np.arange(len(catalog))), run.study.filter, run.journal)
        require_documents(catalog, source.origin, run.journal)
        tables.append(scored.take(catalog["number"]))
    table = pa.concat_tables(tables)
    if unanswered := table["predicted"].null_count:
        run.journal.note(f"No answer for {plural(unanswered, 'text')} with no words.")
    scores = [score_column(number) for number in range(len(model.labels))]
    return table.select(["id", "predicted", *scores]).rename_columns(["id", "predicted", *model.labels])


def describe(predictions: pa.Table) -> views.View:
    ids, answers = predictions["id"].to_pylist(), predictions["predicted"].fill_null("–").to_pylist()
    if len(ids) <= 10:
        return views.View("Predictions", ["Id", "L1"], [list(pair) for pair in zip(ids, answers, strict=True)], 2)
    return views.label_counts("Predictions", dict(Counter(answers).most_common()))
