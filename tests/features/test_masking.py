import numpy as np

from nli_spark.corpus.loading import load_corpus
from nli_spark.corpus.reading import read_inputs
from nli_spark.features.extraction import extract
from nli_spark.run import open_run


def test_masking_per_split_equals_mining_each_training_set_alone(spark, essays, jsonl):
    with open_run("test", {"corpus": jsonl(essays), "features.ngrams.n_max": 5}, spark=spark) as run:
        corpus = load_corpus(run, read_inputs(run), labelled=True)
        whole = extract(run, corpus)
        spell = whole.streams["ngrams"].vocabulary().spell
        for seed in range(3):
            train = np.sort(np.random.default_rng(seed).choice(len(essays), 40, replace=False))
            columns = whole.table.for_training(train, slice(None))
            alone = extract(run, corpus.only(corpus.catalog.take(train)))
            vocabulary = alone.streams["ngrams"].vocabulary()

            assert 0 < len(columns) < whole.table.matrix.shape[1]
            assert list(map(spell, columns)) == list(map(vocabulary.spell, range(len(vocabulary))))
            assert (whole.table.take(train, columns) != alone.table.matrix).nnz == 0
