"""Tests of training, predicting and explaining with the recipes that use a language model."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import nli_spark
from nli_spark.models import serialization
from nli_spark.models.explanation import explain
from nli_spark.models.training import Trainer
from nli_spark.readers.schema import DOCUMENT_SCHEMA


def with_settings(lm_arguments, **settings):
    return lm_arguments | {"settings": lm_arguments["settings"] | settings}


def embedded_counts(record):
    return [int(note.split(" on ")[1].split()[0]) for note in record["notes"] if note.startswith("Ran ")]


def test_the_language_model_block_alone_learns_real_labels_but_not_shuffled_ones(essays, pretrained):
    features = {"language-model": {"model": pretrained.name}}
    recipe = {"name": "alone", "features": features, "learner": {"kind": "ridge"}}
    frame = pd.DataFrame(essays)
    assert nli_spark.evaluate(frame, recipe=recipe).accuracy > 0.32  # Chance is 0.2, with a standard error of 0.04.
    shuffled = frame.assign(l1=np.random.default_rng(0).permutation(frame["l1"]))
    assert nli_spark.evaluate(shuffled, recipe=recipe).accuracy < 0.3


def test_test_texts_do_not_affect_the_fitted_parameters(few_essays, lm_arguments, monkeypatch):
    fitted, fit = [], Trainer.fit

    def recording_fit(trainer, extracted, fits):
        (result,) = fit(trainer, extracted, [type(request)(**vars(request) | {"tests": {}}) for request in fits])
        serialization.pack(result.classifier.scorer, arrays := {})
        fitted.append([*arrays.values(), result.classifier.encoders[-1].mean])
        return fit(trainer, extracted, fits)

    monkeypatch.setattr(Trainer, "fit", recording_fit)
    train, test = few_essays[1::2], [row | {"author": f"other {row['id']}"} for row in few_essays[::2]]
    nli_spark.evaluate(train, test=test, **lm_arguments)
    nli_spark.evaluate(
        train, test=[row | {"text": f"Something else entirely, {row['id']}."} for row in test], **lm_arguments
    )
    for before, after in zip(*fitted, strict=True):
        np.testing.assert_allclose(before, after, atol=1e-6)


def test_no_text_is_embedded_twice_and_an_interrupted_run_resumes(few_essays, lm_arguments, tmp_path, monkeypatch):
    monkeypatch.setattr("nli_spark.language_models.reader.CHARACTERS_PER_TASK", 3000)
    arguments = with_settings(lm_arguments, cache=str(tmp_path))
    assert embedded_counts(nli_spark.train(few_essays[:30], **arguments).record) == [30]
    evaluation = nli_spark.evaluate(few_essays[:24], **with_settings(arguments, protocol={"folds": 2}))
    assert embedded_counts(evaluation.record) == [0]
    next(tmp_path.rglob("_index.gz")).unlink()  # This simulates a run that died while writing this round.
    assert 10 < embedded_counts(nli_spark.train(few_essays, **arguments).record)[0] < 40


def test_retraining_scores_held_out_texts_from_the_cache(cli, jsonl, few_essays, pretrained, tmp_path):
    options = ["--registry", "registry", "--held-out", 0.3, "--cache", "cache"]
    recipe_options = ["--recipe", "best-lm", "--language-model", pretrained.name]
    assert cli("retrain", jsonl(few_essays[1:]), *options, *recipe_options)[0] == 0
    assert cli("retrain", jsonl(few_essays), *options)[0] in (0, 3)
    assert sum(len(pd.read_parquet(file)) for file in (tmp_path / "cache").rglob("*.parquet")) == len(few_essays)


def test_a_saved_model_gives_the_same_predictions_in_a_fresh_process(trained, essays, without_java):
    texts = [essays[10]["text"], "Yes", ""]
    program = "import json, sys, nli_spark; print(json.dumps(nli_spark.load_model(sys.argv[1]).predict(sys.argv[2:])))"
    process = without_java("-c", program, trained[1], *texts)
    assert json.loads(process.stdout or process.stderr) == list(map(list, trained[0].predict(texts)))


@pytest.mark.parametrize("text", ['"I AM agree" , she said .\n\nIt is e-mail!  ' * 40, "Yes", "“Go” 😀 on"])
def test_word_contributions_add_up_to_the_score(trained, text):
    explanation = explain(trained[0], "id", pa.RecordBatch.from_pylist([{"text": text}], DOCUMENT_SCHEMA))
    for breakdown in explanation.breakdowns:
        assert breakdown.other_features == 0
        assert breakdown.by_chunk.sum() + breakdown.constant == pytest.approx(breakdown.linear_score, abs=1e-5)
    assert explanation.margin.total == pytest.approx(
        np.log(explanation.breakdowns[0].score / explanation.breakdowns[1].score), abs=1e-4
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"learner.ridge_rows": 5},
        {"learner.kind": "linear-svm", "learner.probabilities": False},
        pytest.param({"runner": "spark", "fitting.broadcast_mb": 0.001}, marks=pytest.mark.spark),
    ],
    ids=["iterative", "svm", "sharded"],
)
def test_the_other_solvers_fit_the_language_model_block(
    shared_session, trained, few_essays, essays, lm_arguments, jsonl, settings
):
    model = nli_spark.train(jsonl(few_essays), **with_settings(lm_arguments, **settings))
    texts = [row["text"] for row in few_essays]
    (classifier,), (exact,) = model.learned.classifiers, trained[0].learned.classifiers
    np.testing.assert_allclose(classifier.encoders[-1].mean, exact.encoders[-1].mean, atol=1e-7)
    block = slice(-classifier.encoders[-1].width, None)
    assert np.corrcoef(classifier.scorer.weights[block].ravel(), exact.scorer.weights[block].ravel())[0, 1] > 0.9
    assert [prediction.label for prediction in model.predict(texts)] == [row["l1"] for row in few_essays]


def test_spark_gives_the_same_predictions_as_the_local_runner(spark, trained, few_essays, lm_arguments, tmp_path):
    frame = spark.createDataFrame(few_essays)
    model = nli_spark.train(frame, **with_settings(lm_arguments, cache=str(tmp_path)))
    assert embedded_counts(model.record) == [len(few_essays)]
    on_spark = nli_spark.predict(frame, model).toPandas().sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(on_spark, nli_spark.predict(few_essays, trained[0]), atol=1e-4)


def test_vectors_of_another_precision_are_not_taken_from_the_cache(few_essays, lm_arguments, tmp_path, monkeypatch):
    for precision, n_embedded in (("float32", 16), ("bfloat16", 16), ("float32", 0)):
        monkeypatch.setattr("nli_spark.language_models.network.quickest_precision", lambda chosen=precision: chosen)
        model = nli_spark.train(few_essays[:16], **with_settings(lm_arguments, cache=str(tmp_path)))
        assert embedded_counts(model.record) == [n_embedded]


def test_the_callers_pytorch_thread_count_is_preserved(trained):
    import torch

    torch.set_num_threads(3)
    trained[0].predict(["One text."])
    with ThreadPoolExecutor(1) as thread:
        assert torch.get_num_threads() == 3
        assert thread.submit(torch.get_num_threads).result() == 3


def test_padded_batches_give_the_same_states_as_single_windows(pretrained, essays, monkeypatch):
    from nli_spark.language_models.network import Network

    network = Network(pretrained.path, pretrained.layer, "float32")
    texts = [essays[0]["text"] * 3, "", "Two words", essays[1]["text"]]
    unbatched = network.states_and_offsets(texts)
    monkeypatch.setattr("nli_spark.language_models.network.WINDOWS_PER_BATCH", 3)
    assert len(unbatched[0][0]) > network.window
    for (states, ends), (batched, _) in zip(unbatched, network.states_and_offsets(texts), strict=True):
        assert len(batched) == len(ends)
        np.testing.assert_allclose(batched, states, atol=1e-3)


def test_the_quick_recipe_uses_fewer_layers(few_essays, lm_arguments, trained):
    quick = nli_spark.train(few_essays, **lm_arguments | {"recipe": "best-lm-quick"})
    (quick_record,) = quick.record["language_models"].values()
    (default_record,) = trained[0].record["language_models"].values()
    assert quick_record["layer"] == 3
    assert default_record["layer"] > 3
