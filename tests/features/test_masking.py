"""Tests that masking the n-grams of a whole corpus is equivalent to mining each training set."""

import numpy as np

from nli_spark.features.values import Occurrences
from nli_spark.text.preparation import NO_PREPARATION
from tests.helpers import running


def test_masking_per_split_equals_mining_each_training_set_alone(essays, jsonl):
    settings = {"corpus": jsonl(essays), "recipe": "bykh2012", "features.ngrams.n_max": 5}
    with running("train", settings) as run:
        corpus, block, trainer = run.corpus(labelled=True), run.recipe.first_ngram_block, run.trainer()
        full_corpus = trainer.extract(corpus, [block], NO_PREPARATION)
        for seed in range(3):
            train = np.sort(np.random.default_rng(seed).choice(len(essays), 40, replace=False))
            counts = full_corpus.table.by_source["word"].counts[train]
            (encoder,) = full_corpus.table.fit_encoders([block], train)
            training_only = trainer.extract(corpus.with_catalog(corpus.catalog.take(train)), [block], NO_PREPARATION)
            vocabulary = training_only.vocabularies["word"]

            assert 0 < encoder.width < counts.shape[1]
            kept_ngrams = list(map(full_corpus.vocabularies["word"].spell, encoder.columns))
            assert kept_ngrams == list(map(vocabulary.spell, range(len(vocabulary))))
            assert (
                encoder.encode(Occurrences(counts)).tocsr() != training_only.table.by_source["word"].counts
            ).nnz == 0
