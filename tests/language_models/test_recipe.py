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


def also(with_lm, **more):
    return with_lm | {"settings": with_lm["settings"] | more}


def texts_run(record):
    return [int(note.split(" on ")[1].split()[0]) for note in record["notes"] if note.startswith("Ran ")]


def test_the_family_alone_learns_the_l1_and_nothing_from_shuffled_labels(essays, pretrained):
    alone, frame = {"name": "alone", "features": {"language-model": {"model": pretrained.name}}}, pd.DataFrame(essays)
    alone["learner"] = {"kind": "ridge"}
    assert nli_spark.evaluate(frame, recipe=alone).accuracy > 0.32  # chance is 0.2, with a standard error of 0.04
    shuffled = frame.assign(l1=np.random.default_rng(0).permutation(frame["l1"]))
    assert nli_spark.evaluate(shuffled, recipe=alone).accuracy < 0.3


def test_a_test_text_changes_nothing_that_is_fitted(few, with_lm, monkeypatch):
    fitted, fit = [], Trainer.fit

    def keep_the_classifier(trainer, extracted, fits):
        (result,) = fit(trainer, extracted, [type(one)(**vars(one) | {"tests": {}}) for one in fits])
        serialization.pack(result.classifier.scorer, arrays := {})
        fitted.append([*arrays.values(), result.classifier.encoders[-1].mean])
        return fit(trainer, extracted, fits)

    monkeypatch.setattr(Trainer, "fit", keep_the_classifier)
    train, test = few[1::2], [row | {"author": f"other {row['id']}"} for row in few[::2]]
    nli_spark.evaluate(train, test=test, **with_lm)
    nli_spark.evaluate(
        train, test=[row | {"text": f"Something else entirely, {row['id']}."} for row in test], **with_lm
    )
    for before, after in zip(*fitted, strict=True):
        np.testing.assert_allclose(before, after, atol=1e-6)


def test_no_text_is_read_twice_and_an_interrupted_run_resumes(few, with_lm, tmp_path, monkeypatch):
    monkeypatch.setattr("nli_spark.language_models.reader.CHARACTERS_PER_TASK", 3000)
    call = also(with_lm, cache=str(tmp_path))
    assert texts_run(nli_spark.train(few[:30], **call).record) == [30]
    assert texts_run(nli_spark.evaluate(few[:24], **also(call, protocol={"folds": 2})).record) == [0]
    next(tmp_path.rglob("_index.gz")).unlink()  # as if a run had died while it wrote this round
    assert 10 < texts_run(nli_spark.train(few, **call).record)[0] < 40


def test_retraining_scores_held_out_texts_from_the_cache(cli, jsonl, few, pretrained, tmp_path):
    options = ["--registry", "registry", "--held-out", 0.3, "--cache", "cache"]
    assert cli("retrain", jsonl(few[1:]), *options, "--recipe", "best-lm", "--language-model", pretrained.name)[0] == 0
    assert cli("retrain", jsonl(few), *options)[0] in (0, 3)
    assert sum(len(pd.read_parquet(file)) for file in (tmp_path / "cache").rglob("*.parquet")) == len(few)


def test_a_saved_model_gives_its_answers_in_a_fresh_process(trained, essays, without_java):
    texts = [essays[10]["text"], "Yes", ""]
    program = "import json, sys, nli_spark; print(json.dumps(nli_spark.load_model(sys.argv[1]).predict(sys.argv[2:])))"
    done = without_java("-c", program, trained[1], *texts)
    assert json.loads(done.stdout or done.stderr) == list(map(list, trained[0].predict(texts)))


@pytest.mark.parametrize("text", ['"I AM agree" , she said .\n\nIt is e-mail!  ' * 40, "Yes", "“Go” 😀 on"])
def test_the_words_add_up_to_the_score(trained, text):
    found = explain(trained[0], "id", pa.RecordBatch.from_pylist([{"text": text}], DOCUMENT_SCHEMA))
    for case in found.breakdowns:
        assert case.other_features == 0
        assert case.by_chunk.sum() + case.constant == pytest.approx(case.linear_score, abs=1e-5)
    assert found.margin.total == pytest.approx(np.log(found.breakdowns[0].score / found.breakdowns[1].score), abs=1e-4)


@pytest.mark.parametrize(
    "more",
    [
        {"learner.ridge_rows": 5},
        {"learner.kind": "linear-svm", "learner.probabilities": False},
        pytest.param({"runner": "spark", "fitting.broadcast_mb": 0.001}, marks=pytest.mark.spark),
    ],
    ids=["iterative", "svm", "sharded"],
)
def test_the_other_solvers_take_the_block(shared_session, trained, few, essays, with_lm, jsonl, more):
    model, texts = nli_spark.train(jsonl(few), **also(with_lm, **more)), [row["text"] for row in few]
    (ours,), (exact,) = model.learned.classifiers, trained[0].learned.classifiers
    np.testing.assert_allclose(ours.encoders[-1].mean, exact.encoders[-1].mean, atol=1e-7)
    block = slice(-ours.encoders[-1].width, None)
    assert np.corrcoef(ours.scorer.weights[block].ravel(), exact.scorer.weights[block].ravel())[0, 1] > 0.9
    assert [one.label for one in model.predict(texts)] == [row["l1"] for row in few]


def test_spark_gives_the_local_answers(spark, trained, few, with_lm, tmp_path):
    frame = spark.createDataFrame(few)
    model = nli_spark.train(frame, **also(with_lm, cache=str(tmp_path)))
    assert texts_run(model.record) == [len(few)]
    lazily = nli_spark.predict(frame, model).toPandas().sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(lazily, nli_spark.predict(few, trained[0]), atol=1e-4)


def test_vectors_of_another_precision_are_not_taken_from_the_cache(few, with_lm, tmp_path, monkeypatch):
    for precision, new in (("float32", 16), ("bfloat16", 16), ("float32", 0)):
        monkeypatch.setattr("nli_spark.language_models.network.quickest_precision", lambda chosen=precision: chosen)
        assert texts_run(nli_spark.train(few[:16], **also(with_lm, cache=str(tmp_path))).record) == [new]


def test_the_callers_pytorch_keeps_its_threads(trained):
    import torch

    torch.set_num_threads(3)
    trained[0].predict(["One text."])
    with ThreadPoolExecutor(1) as thread:
        assert (torch.get_num_threads(), thread.submit(torch.get_num_threads).result()) == (3, 3)


def test_windows_in_padded_batches_give_the_states_that_they_give_alone(pretrained, essays, monkeypatch):
    from nli_spark.language_models.network import Network

    network = Network(pretrained.path, pretrained.layer, "float32")
    texts = [essays[0]["text"] * 3, "", "Two words", essays[1]["text"]]
    alone = network.states_and_offsets(texts)
    monkeypatch.setattr("nli_spark.language_models.network.WINDOWS_PER_BATCH", 3)
    assert len(alone[0][0]) > network.window
    for (states, ends), (batched, _) in zip(alone, network.states_and_offsets(texts), strict=True):
        assert len(batched) == len(ends)
        np.testing.assert_allclose(batched, states, atol=1e-3)


def test_the_quick_recipe_reads_fewer_layers(few, with_lm, trained):
    quick = nli_spark.train(few, **with_lm | {"recipe": "best-lm-quick"})
    (layer,), (deeper,) = (
        [one["layer"] for one in model.record["language_models"].values()] for model in (quick, trained[0])
    )
    assert layer == 3 < deeper
