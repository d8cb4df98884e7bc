"""Fits one model on a corpus."""

import numpy as np

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.filters import require_two_labels
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError, listing
from nli_spark.features.extraction import extract
from nli_spark.learn.fitting import Fit, run_fits, warn_if_unconverged
from nli_spark.learn.model import Model
from nli_spark.run import Run
from nli_spark.studies.given_splits import sides
from nli_spark.studies.prediction import RESERVED_COLUMNS

NO_FEATURES = "No n-gram of the wanted lengths recurs in the training texts. Add essays, or lower min_df or n_min."


def train(run: Run, corpus: Corpus) -> Model:
    catalog = corpus.catalog if run.study.train.include_test else _without_test_rows(run, corpus.catalog)
    require_two_labels(catalog)
    labels, targets = np.unique(catalog["l1"], return_inverse=True)
    if reserved := [label for label in labels if label.lower() in RESERVED_COLUMNS]:
        raise InputError(f"The L1 {listing(reserved)} has the name of a column that `predict` writes. Rename it.")
    extracted = extract(run, corpus.only(catalog))
    if not extracted.table.matrix.shape[1]:
        raise InputError(NO_FEATURES)
    (fitted,) = run_fits(run, extracted.table, targets, [Fit(np.arange(len(catalog)))])
    unconverged = warn_if_unconverged(run, [fitted])
    vocabularies = {name: stream.vocabulary() for name, stream in extracted.streams.items()}
    record = run.record(corpus.only(catalog).describe(), extracted.annotator) | {
        "features": len(fitted.weights),
        "unconverged_fits": unconverged,
    }
    return Model(
        labels.tolist(), run.recipe, vocabularies, fitted.weights, fitted.intercepts, record, extracted.annotator
    )


def _without_test_rows(run: Run, catalog: Catalog) -> Catalog:
    is_test = sides(catalog) == "test"
    if not is_test.any():
        return catalog
    run.journal.note("Rows whose split is 'test' were not trained on. --set train.include_test=true uses them.")
    is_copy = catalog.copies_of(is_test)[~is_test]
    return catalog.drop(is_test, "test split", run.journal).drop(is_copy, "copy of a test text", run.journal)
