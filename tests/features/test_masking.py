import numpy as np

from nli_spark.features.values import Occurrences
from nli_spark.text.preparation import NO_PREPARATION
from tests.helpers import running


def test_masking_per_split_equals_mining_each_training_set_alone(essays, jsonl):
    settings = {"corpus": jsonl(essays), "recipe": "bykh2012", "features.ngrams.n_max": 5}
    with running("train", settings) as run:
        corpus, block, trainer = run.corpus(labelled=True), run.recipe.first_ngram_block, run.trainer()
        whole = trainer.extract(corpus, [block], NO_PREPARATION)
        for seed in range(3):
            train = np.sort(np.random.default_rng(seed).choice(len(essays), 40, replace=False))
            counts = whole.table.by_source["word"].counts[train]
            (encoder,) = whole.table.fit_encoders([block], train)
            alone = trainer.extract(corpus.with_catalog(corpus.catalog.take(train)), [block], NO_PREPARATION)
            vocabulary = alone.vocabularies["word"]

            assert 0 < encoder.width < counts.shape[1]
            spelled = list(map(whole.vocabularies["word"].spell, encoder.columns))
            assert spelled == list(map(vocabulary.spell, range(len(vocabulary))))
            assert (encoder.encode(Occurrences(counts)).tocsr() != alone.table.by_source["word"].counts).nnz == 0
