"""Checks whether the texts of a test corpus resemble the training texts."""

from functools import partial

import numpy as np
import pyarrow as pa

from nli_spark.corpus.loading import Corpus
from nli_spark.evaluation.plan import Plan
from nli_spark.features.blocks.ngrams import NgramBlock
from nli_spark.features.extraction import extract_columns
from nli_spark.feedback.journal import Journal
from nli_spark.models.familiarity import Familiarity, unfamiliar_texts_warning
from nli_spark.models.training import fit_corpus_familiarity, make_train_test_split
from nli_spark.text.preparation import Preparation
from nli_spark.text.streams import split_tokens


def check_test_familiarity(
    corpus: Corpus, plan: Plan, preparation: Preparation, seed: int, journal: Journal
) -> float | None:
    """Return the share of the test corpus that a model of the plan's training rows would flag as unfamiliar.

    `corpus` must match the plan's catalog.
    """
    tested = corpus.with_catalog(plan.catalog.take(plan.catalog["is_test"]))
    if not len(tested.catalog):
        return None
    training = corpus.with_catalog(plan.catalog.take(plan.train_rows))
    familiarity = fit_corpus_familiarity(
        training, preparation, make_train_test_split(plan.catalog, plan.train_rows).groups, seed
    )
    if not familiarity:
        return None
    n_unfamiliar = extract_columns(tested, [NgramBlock()], preparation.for_word_stream).map_sum(
        partial(_count_unfamiliar, familiarity)
    )
    if warning := unfamiliar_texts_warning(n_unfamiliar, len(tested.catalog)):
        journal.warn(
            f"The model does not fit the test corpus: {warning}. The score shows how the model does on a different "
            "kind of text, and its probabilities for these texts are unreliable."
        )
    return n_unfamiliar / len(tested.catalog)


def _count_unfamiliar(familiarity: Familiarity, documents: pa.RecordBatch) -> int:
    return int(np.sum(familiarity.is_unfamiliar(split_tokens(documents["word"])))) if len(documents) else 0
