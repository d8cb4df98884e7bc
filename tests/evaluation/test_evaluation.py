"""End-to-end tests of `evaluate`, on synthetic essays and on real corpora."""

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

BYKH_RECIPE = {"recipe": "bykh2012"}


def test_a_planted_trigram_separates_l1s_that_shorter_ngrams_cannot():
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
    sweep = nli_spark.sweep(documents, settings={"sweep.max_n": 3, "sweep.streams": "word", "protocol.splits": 3})
    accuracy = {(row["n_min"], row["n_max"]): row["accuracy_mean"] for row in sweep.summary}
    assert accuracy[3, 3] == 1
    assert accuracy[1, 1] < 0.7

    settings = {"features.ngrams.n_min": 3, "features.ngrams.n_max": 3}
    model = nli_spark.train(documents, settings=settings, **BYKH_RECIPE)
    vocabulary, (classifier,) = model.learned.vocabularies["word"], model.learned.classifiers
    strongest = classifier.encoders[0].columns[np.argsort(classifier.scorer.weights[:, 0])[-2:]]
    assert set(map(vocabulary.spell, strongest)) == {"a m b", "c m d"}
    assert [prediction.label for prediction in model.predict(["e a m b", "c m b f"])] == ["x", "y"]


@pytest.mark.scenario
def test_shuffled_labels_score_at_chance():
    essays = synthetic_essays(100, seed=1)
    labels = random.Random(0).sample([essay["l1"] for essay in essays], len(essays))
    shuffled = [essay | {"l1": label} for essay, label in zip(essays, labels, strict=True)]
    on_true_labels, on_shuffled_labels = (nli_spark.evaluate(corpus, **BYKH_RECIPE) for corpus in (essays, shuffled))
    assert on_true_labels.accuracy > 0.8
    assert on_shuffled_labels.accuracy == pytest.approx(0.2, abs=0.055)  # The tolerance is three standard errors.


def test_predictions_equal_those_of_a_scikit_learn_pipeline_fitted_on_the_training_texts(essays):
    new_essays = synthetic_essays(10, seed=5, prefix="new")
    result = nli_spark.evaluate(essays, test=new_essays, **BYKH_RECIPE)
    vectorizer = CountVectorizer(binary=True, min_df=2, ngram_range=(1, 2), tokenizer=words, token_pattern=None)
    pipeline = make_pipeline(vectorizer, LinearSVC(random_state=0))
    pipeline.fit([essay["text"] for essay in essays], [essay["l1"] for essay in essays])
    assert [row["predicted"] for row in result.predictions] == list(
        pipeline.predict([essay["text"] for essay in new_essays])
    )
    assert result.results["splits"][0]["features"] == len(vectorizer.vocabulary_)


def test_neither_row_order_nor_partitioning_changes_a_result(spark, essays):
    frames = spark.createDataFrame(essays).coalesce(1), spark.createDataFrame(essays[::-1]).repartition(5)
    first, second = (nli_spark.evaluate(spark, frame, **BYKH_RECIPE) for frame in frames)
    assert first.splits == second.splits
    assert first.predictions == second.predictions
    assert first.results == second.results
    assert first.record["data"] == second.record["data"]


def test_fits_that_do_not_converge_are_counted_and_reported_once(essays):
    result = nli_spark.evaluate(essays, settings={"learner.max_iter": 1}, **BYKH_RECIPE)
    assert result.results["unconverged_fits"] == 5
    assert [warning[:20] for warning in result.record["warnings"]] == ["5 of 5 fits stopped "]


def test_the_callers_spark_session_is_left_unchanged(spark, essays, tmp_path):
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
def test_accuracy_on_real_corpora_matches_a_reference_scikit_learn_script(
    corpora, cli, tmp_path, table, accuracy, macro_f1
):
    # The reference script does not remove boilerplate.
    options = ["--recipe", "bykh2012", "--out", "out", "--set", "allow=boilerplate"]
    assert cli("evaluate", corpora / "tables" / f"{table}.jsonl", *options)[0] == 0
    results = json.loads((tmp_path / "out" / "results.json").read_bytes())
    assert 100 * results["accuracy"] == pytest.approx(accuracy, abs=1.5)
    assert 100 * results["macro_f1"] == pytest.approx(macro_f1, abs=1.5)
