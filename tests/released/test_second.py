"""What release 263b74e added: models of format 2, the Spark stage, notebooks and scikit-learn."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nli_spark
import nli_spark.sklearn
from tests.helpers import assert_same_answers, json_lines, read_csv

pytestmark = pytest.mark.usefixtures("second")
SMALL = {"features.characters.n_max": 3}


def frame(name):
    return pd.DataFrame(json_lines(name))


@pytest.mark.parametrize("model", ["best", "masked", "removing", "registry"])
def test_a_model_gives_its_answers_again(cli, model):
    options = ["--coverage", "0.8"] if model == "best" else []
    assert cli("predict", "new.jsonl", "--model", model, "--out", "again.jsonl", *options)[0] == 0
    assert_same_answers("again.jsonl", f"{model}.jsonl")


@pytest.mark.lm
def test_a_model_with_a_language_model_gives_its_answers_again(cli):
    options = ["--model", "language-model", "--language-model", "network", "--out", "again.jsonl"]
    assert cli("predict", "new.jsonl", *options)[0] == 0
    # They were made in float32, and this CPU may use bfloat16.
    from nli_spark.language_models.network import quickest_precision

    assert_same_answers("again.jsonl", "language-model.jsonl", 1e-4 if quickest_precision() == "float32" else 0.05)


def test_a_model_with_functions_and_a_column_gives_its_answers_again(caplog):
    functions = {
        "a": lambda essay: essay.words[:2],
        "b": lambda essay: len(essay.words),
        "c": lambda essay: essay.words[::2],
    }
    model = nli_spark.load_model("functions", functions=functions)
    nli_spark.predict("new.jsonl", model).to_json("again.jsonl", orient="records", lines=True)
    assert_same_answers("again.jsonl", "functions.jsonl")
    assert "other values" not in caplog.text


def test_a_model_cuts_what_was_cut_from_its_training_texts():
    texts = [row["text"] for row in json_lines("new.jsonl")]
    model = nli_spark.load_model("removing")
    assert model.predict([f"Filed under in my opinion most people\n{text}" for text in texts]) == model.predict(texts)


def test_a_model_of_an_annotated_corpus_still_takes_that_corpus_as_it_is(cli):
    assert cli("predict", "annotated", "--model", "of-annotated", "--out", "again.jsonl")[0] == 0
    assert_same_answers("again.jsonl", "of-annotated.jsonl")


def test_training_again_gives_the_released_model():
    model = nli_spark.train("essays.jsonl", recipe="best-v1", settings=SMALL)
    nli_spark.predict("new.jsonl", model, settings={"coverage": 0.8}).to_json(
        "again.jsonl", orient="records", lines=True
    )
    assert_same_answers("again.jsonl", "best.jsonl")


def test_a_registry_knows_its_data_and_judges_on_its_frozen_texts(cli, jsonl):
    assert "nothing was trained" in cli("retrain", "essays.jsonl", "--registry", "registry")[1]
    grown = jsonl(json_lines("essays.jsonl") + json_lines("new.jsonl"), "grown.jsonl")
    assert cli("retrain", grown, "--registry", "registry", "--force")[0] == 0
    oldest, *_, newest = (json.loads(entry.read_bytes()) for entry in sorted(Path("registry/log").iterdir()))
    assert [found["macro_f1"] for found in newest["comparisons"] if found["texts"] == "frozen"] == [oldest["macro_f1"]]


def test_a_saved_pipeline_and_estimator_open_and_give_their_answers_again(spark, second, tmp_path):
    from pyspark.ml import PipelineModel

    from nli_spark.ml import NativeLanguageEstimator

    essays, new = (spark.read.json(str(tmp_path / name)) for name in ("essays.jsonl", "new.jsonl"))
    estimator = NativeLanguageEstimator.load(str(tmp_path / "estimator"))
    assert set(second["stage"]) <= {param.name for param in estimator.params}
    for stage in (PipelineModel.load(str(tmp_path / "pipeline")), estimator.setParams(recipe="best-v1").fit(essays)):
        for row, expected in zip(stage.transform(new).sort("id").collect(), json_lines("pipeline.jsonl"), strict=True):
            assert (row.prediction, row.flags) == (expected["prediction"], expected["flags"])
            assert list(row.probability) == pytest.approx(expected["probability"], abs=1e-4)


def test_the_estimators_give_what_they_did(second):
    essays, new = frame("essays.jsonl"), frame("new.jsonl")
    classifier = nli_spark.sklearn.NativeLanguageClassifier("best-v1", settings=SMALL)
    classifier.fit(essays["text"], essays["l1"], groups=essays["author"])
    vectorizer = nli_spark.sklearn.RecurringNgramVectorizer(ngram_range=(1, 2)).fit(essays["text"])
    for fitted in ([classifier, vectorizer], pickle.loads(pickle.dumps([classifier, vectorizer]))):
        np.testing.assert_allclose(fitted[0].predict_proba(new["text"]), second["probabilities"], atol=1e-4)
        assert fitted[1].transform(new["text"]).toarray().tolist() == second["counts"]
        assert all(set(second["estimators"][type(each).__name__]) <= each.get_params().keys() for each in fitted)
    assert [test.tolist() for _, test in nli_spark.sklearn.AuthorKFold(3).split(essays)] == second["folds"]


@pytest.mark.parametrize("call", ["inspect", "evaluate", "evidence", "profile", "sweep", "explain"])
def test_a_notebooks_result_keeps_its_attributes_tables_and_figures(second, call):
    arguments = {
        "sweep": {"settings": {"sweep.streams": "word", "sweep.max_n": 2, "protocol.splits": 2}},
        "explain": {"model": "best"},
    }
    texts = frame("new.jsonl" if call == "explain" else "essays.jsonl")
    result, expected = getattr(nli_spark, call)(texts, **arguments.get(call, {})), second["notebook"][call]
    never_documented = {"wanted", "tests", "tested", "is_cut_short"}
    assert set(expected["attributes"]) - never_documented <= set(dir(result))
    assert list(result.to_frame())[: len(expected["columns"])] == expected["columns"]
    assert [name for name in result.figures if name in expected["figures"]] == expected["figures"]
    kept = {name: list(result.tables[name])[: len(columns)] for name, columns in expected["tables"].items()}
    assert kept == expected["tables"]
    if call == "explain":
        assert result.tables["margins"]["margin"].tolist() == pytest.approx(second["margins"], abs=1e-4)


def flattened(tree, key=""):
    if not isinstance(tree, dict | list):
        return {key: tree}
    items = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {leaf: value for name, inner in items for leaf, value in flattened(inner, f"{key}/{name}").items()}


@pytest.mark.parametrize(
    ("job", "folder", "scores", "options"),
    [
        (
            "evaluate",
            "evaluation",
            "results.json",
            "--recipe best.toml --recipe bykh2012 --coverage 0.8 --min-confidence 0.5 --unseen-l1s --learning-curve "
            "--topic-control --set protocol.folds=2",
        ),
        ("sweep", "sweep", "best.json", "--stream word --max-n 2 --set protocol.splits=2"),
    ],
)
def test_a_job_writes_the_files_that_it_did_and_the_old_ones_load(cli, job, folder, scores, options):
    Path("best.toml").write_text('extends = "best-v1"')
    assert cli(job, "essays.jsonl", "--out", "again", *options.split())[0] == 0
    old, new = (flattened(json.loads(Path(name, scores).read_bytes())) for name in (folder, "again"))
    assert old.keys() <= new.keys()
    kept = [key for key in old if not re.search(r"intervals?/|/(low|high|p)$", key)]  # those were corrected
    assert [new[key] for key in kept] == pytest.approx([old[key] for key in kept], abs=1e-4)
    for table in Path(folder).rglob("*.csv"):
        again = Path("again", table.relative_to(folder))
        assert again.read_text().startswith(table.read_text().partition("\n")[0])
        assert len(read_csv(again)) == len(read_csv(table)) or table.name == "evidence.csv"  # which has candidates now
    pd.testing.assert_frame_equal(*(nli_spark.load_results(name).to_frame() for name in (folder, "again")), atol=1e-4)


VOTERS = {"method": "vote", "components": [{"features": ["tokens"]}, {"features": "tokens, characters"}]}


@pytest.mark.parametrize(
    "options",
    [
        {"recipe": {"extends": "best", "ensemble": VOTERS}, "settings": SMALL},
        {"recipe": "best", "settings": SMALL | {"ensemble": VOTERS}},
    ],
)
def test_an_ensemble_over_the_two_blocks_that_best_had_still_trains(essays, options):
    assert list(nli_spark.train(essays, **options).recipe.features) == ["tokens", "characters"]
