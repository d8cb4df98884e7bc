import json
import random

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from nli_spark.text.words import words

BYKH = {"recipe": "bykh2012"}


def test_a_planted_trigram_is_found_and_classifies_where_shorter_ngrams_cannot():
    # Both L1s have the same unigrams and bigrams.
    planted = {"x": "a m b . c m d", "y": "a m d . c m b"}
    generator = random.Random(0)

    def noise():
        return " ".join(generator.choices("efghijkl", k=8))

    rows = [
        (f"{label}{number}", f"{noise()} {phrase.replace('.', noise())} {noise()}", label)
        for label, phrase in planted.items()
        for number in range(60)
    ]
    documents = [dict(zip(["id", "text", "l1"], row, strict=True)) for row in rows]
    swept = nli_spark.sweep(documents, settings={"sweep.max_n": 3, "sweep.streams": "word", "protocol.splits": 3})
    accuracy = {(row["n_min"], row["n_max"]): row["accuracy_mean"] for row in swept.summary}
    assert accuracy[3, 3] == 1
    assert accuracy[1, 1] < 0.7

    settings = {"features.ngrams.n_min": 3, "features.ngrams.n_max": 3}
    model = nli_spark.train(documents, settings=settings, **BYKH)
    vocabulary, (classifier,) = model.learned.vocabularies["word"], model.learned.classifiers
    strongest = classifier.encoders[0].columns[np.argsort(classifier.scorer.weights[:, 0])[-2:]]
    assert set(map(vocabulary.spell, strongest)) == {"a m b", "c m d"}
    assert [answer.label for answer in model.predict(["e a m b", "c m b f"])] == ["x", "y"]


def test_shuffled_labels_score_at_chance():
    essays = synthetic_essays(100, seed=1)
    labels = random.Random(0).sample([essay["l1"] for essay in essays], len(essays))
    shuffled = [essay | {"l1": label} for essay, label in zip(essays, labels, strict=True)]
    true, chance = (nli_spark.evaluate(one, **BYKH) for one in (essays, shuffled))
    assert true.accuracy > 0.8
    assert chance.accuracy == pytest.approx(0.2, abs=0.055)  # three standard errors


def test_answers_equal_a_scikit_learn_pipeline_that_never_saw_the_test_texts(essays):
    new = synthetic_essays(10, seed=5, prefix="new")
    found = nli_spark.evaluate(essays, test=new, **BYKH)
    vectorizer = CountVectorizer(binary=True, min_df=2, ngram_range=(1, 2), tokenizer=words, token_pattern=None)
    pipeline = make_pipeline(vectorizer, LinearSVC(random_state=0))
    pipeline.fit([essay["text"] for essay in essays], [essay["l1"] for essay in essays])
    assert [row["predicted"] for row in found.predictions] == list(pipeline.predict([essay["text"] for essay in new]))
    assert found.results["splits"][0]["features"] == len(vectorizer.vocabulary_)


def test_neither_row_order_nor_partitioning_changes_a_result(spark, essays):
    frames = spark.createDataFrame(essays).coalesce(1), spark.createDataFrame(essays[::-1]).repartition(5)
    first, second = (nli_spark.evaluate(spark, frame, **BYKH) for frame in frames)
    assert (first.splits, first.predictions, first.results) == (second.splits, second.predictions, second.results)
    assert first.record["data"] == second.record["data"]


def test_fits_that_do_not_converge_are_counted_and_reported_once(essays):
    found = nli_spark.evaluate(essays, settings={"learner.max_iter": 1}, **BYKH)
    assert found.results["unconverged_fits"] == 5
    assert [warning[:20] for warning in found.record["warnings"]] == ["5 of 5 fits stopped "]


def test_the_callers_session_is_left_as_it_was(spark, essays, tmp_path):
    before = dict(spark.sql("SET").collect())
    with pytest.raises(nli_spark.InputError, match="Too few essays"):
        nli_spark.evaluate(spark, spark.createDataFrame(essays), settings={"protocol": "random", "scratch": tmp_path})
    assert dict(spark.sql("SET").collect()) == before
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("table", "accuracy", "macro_f1"),
    [
        ("merlin-de", 38.3, 36.0),
        ("merlin-it", 82.6, 75.5),
        pytest.param("cows-l1", 85.8, 73.0, marks=pytest.mark.slow),
        ("micusp-l1", 56.5, 51.4),
    ],
)
def test_real_essays_score_as_a_scikit_learn_script_does(corpora, cli, tmp_path, table, accuracy, macro_f1):
    as_the_script = ["--set", "allow=boilerplate"]
    assert (
        cli("evaluate", corpora / "tables" / f"{table}.jsonl", "--recipe", "bykh2012", "--out", "out", *as_the_script)[
            0
        ]
        == 0
    )
    results = json.loads((tmp_path / "out" / "results.json").read_bytes())
    assert [100 * results["accuracy"], 100 * results["macro_f1"]] == pytest.approx([accuracy, macro_f1], abs=1.5)
