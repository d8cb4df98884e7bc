"""Fits one model on a corpus."""

import numpy as np

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.filters import require_two_labels
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError, listing
from nli_spark.learn.calibration import prior_shares
from nli_spark.learn.model import Learned, Model
from nli_spark.run import Run
from nli_spark.studies.given_splits import without_test_rows
from nli_spark.studies.learning import feature_counts, learn, problem
from nli_spark.studies.prediction import RESERVED_COLUMNS


def trainable(run: Run, catalog: Catalog) -> Catalog:
    if not run.study.train.include_test:
        catalog = without_test_rows(catalog, run.journal, "trained on. --set train.include_test=true uses them")
    return catalog


def train(run: Run, corpus: Corpus) -> Model:
    catalog, recipe = trainable(run, corpus.catalog), run.recipe
    require_two_labels(catalog)
    labels = list(catalog.counts("l1"))
    if reserved := [label for label in labels if label.lower() in RESERVED_COLUMNS]:
        raise InputError(f"The L1 {listing(reserved)} has the name of a column that `predict` writes. Rename it.")
    prior_shares(recipe.prior, np.ones(len(labels)), labels)  # refuses a bad prior before the work
    learning = learn(run, corpus.only(catalog), [recipe], [problem(catalog, np.arange(len(catalog)))])
    ((trained,),), extracted = learning.trained, learning.extracted
    record = run.record(corpus.only(catalog).describe(), extracted.corpus.annotator) | {
        "features": sum(map(sum, feature_counts(recipe, trained).values())),
        "chosen_C": trained.components[0].chosen_C,
        "unconverged_fits": learning.unconverged,
    }
    classifiers = [fitted.classifier for fitted in trained.components if fitted.classifier]
    learned = Learned(extracted.vocabularies, classifiers, trained.head, trained.shares)
    return Model(labels, recipe, learned, record, extracted.corpus.annotator)
