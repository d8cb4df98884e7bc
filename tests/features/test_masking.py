import numpy as np

from nli_spark.corpus.loading import load_corpus
from nli_spark.corpus.reading import read_inputs
from nli_spark.features.extraction import extract
from nli_spark.run import open_run


def test_masking_per_split_equals_mining_each_training_set_alone(spark, essays, jsonl):
    settings = {"corpus": jsonl(essays), "recipe": "bykh2012", "features.ngrams.n_max": 5}
    with open_run("test", settings, spark=spark) as run:
        corpus, block = load_corpus(run, read_inputs(run), labelled=True), run.recipe.first_block
        whole = extract(run, corpus, [block])
        for seed in range(3):
            train = np.sort(np.random.default_rng(seed).choice(len(essays), 40, replace=False))
            rows = whole.table.rows("word", train)
            encoder = whole.table.learn(block, rows)
            alone = extract(run, corpus.only(corpus.catalog.take(train)), [block])
            vocabulary = alone.vocabularies["word"]

            assert 0 < encoder.width < rows.shape[1]
            spelled = list(map(whole.vocabularies["word"].spell, encoder.columns))
            assert spelled == list(map(vocabulary.spell, range(len(vocabulary))))
            assert (encoder.encode(rows) != alone.table.sources["word"]).nnz == 0
