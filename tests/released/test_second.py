"""What release 263b74e added still works: models of format 2, the Spark ML stage, notebook results and scikit-learn."""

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
SHORT_NGRAMS = {"features.characters.n_max": 3}


def read_frame(name):
    return pd.DataFrame(json_lines(name))


@pytest.mark.parametrize("model", ["best", "masked", "removing", "registry"])
def test_a_released_model_gives_the_same_predictions(cli, model):
    options = ["--coverage", "0.8"] if model == "best" else []
    assert cli("predict", "new.jsonl", "--model", model, "--out", "again.jsonl", *options)[0] == 0
    assert_same_answers("again.jsonl", f"{model}.jsonl")


@pytest.mark.lm
def test_a_model_with_a_language_model_gives_the_same_predictions(cli):
    options = ["--model", "language-model", "--language-model", "network", "--out", "again.jsonl"]
    assert cli("predict", "new.jsonl", *options)[0] == 0
    # The released predictions were computed in float32, but this CPU may use bfloat16.
    from nli_spark.language_models.network import quickest_precision

    assert_same_answers("again.jsonl", "language-model.jsonl", 1e-4 if quickest_precision() == "float32" else 0.05)


def test_a_model_with_feature_functions_and_a_column_gives_the_same_predictions():
    functions = {
        "a": lambda essay: essay.words[:2],
        "b": lambda essay: len(essay.words),
        "c": lambda essay: essay.words[::2],
    }
    model = nli_spark.load_model("functions", functions=functions)
    nli_spark.predict("new.jsonl", model).to_json("again.jsonl", orient="records", lines=True)
    assert_same_answers("again.jsonl", "functions.jsonl")


def test_a_model_removes_the_boilerplate_that_was_removed_from_its_training_texts():
    texts = [row["text"] for row in json_lines("new.jsonl")]
    model = nli_spark.load_model("removing")
    assert model.predict([f"Filed under in my opinion most people\n{text}" for text in texts]) == model.predict(texts)


def test_a_model_trained_on_an_annotated_corpus_still_accepts_that_corpus(cli):
    assert cli("predict", "annotated", "--model", "of-annotated", "--out", "again.jsonl")[0] == 0
    assert_same_answers("again.jsonl", "of-annotated.jsonl")


def test_retraining_reproduces_the_released_model():
    model = nli_spark.train("essays.jsonl", recipe="best-v1", settings=SHORT_NGRAMS)
    nli_spark.predict("new.jsonl", model, settings={"coverage": 0.8}).to_json(
        "again.jsonl", orient="records", lines=True
    )
    assert_same_answers("again.jsonl", "best.jsonl")


def test_a_registry_recognises_its_data_and_scores_its_frozen_texts(cli, jsonl):
    assert "nothing was trained" in cli("retrain", "essays.jsonl", "--registry", "registry")[1]
    grown = jsonl(json_lines("essays.jsonl") + json_lines("new.jsonl"), "grown.jsonl")
    assert cli("retrain", grown, "--registry", "registry", "--force")[0] == 0
    oldest, *_, newest = (json.loads(entry.read_bytes()) for entry in sorted(Path("registry/log").iterdir()))
    assert [row["macro_f1"] for row in newest["comparisons"] if row["texts"] == "frozen"] == [oldest["macro_f1"]]


def test_a_saved_pipeline_and_estimator_load_and_give_the_same_predictions(spark, second, tmp_path):
    from pyspark.ml import PipelineModel

    from nli_spark.ml import NativeLanguageEstimator

    essays, new = (spark.read.json(str(tmp_path / name)) for name in ("essays.jsonl", "new.jsonl"))
    estimator = NativeLanguageEstimator.load(str(tmp_path / "estimator"))
    assert set(second["stage"]) <= {param.name for param in estimator.params}
    for stage in (PipelineModel.load(str(tmp_path / "pipeline")), estimator.setParams(recipe="best-v1").fit(essays)):
        for row, expected in zip(stage.transform(new).sort("id").collect(), json_lines("pipeline.jsonl"), strict=True):
            assert row.prediction == expected["prediction"]
            assert row.flags == expected["flags"]
            assert list(row.probability) == pytest.approx(expected["probability"], abs=1e-4)


def test_the_scikit_learn_estimators_give_the_same_results(second):
    essays, new = read_frame("essays.jsonl"), read_frame("new.jsonl")
    classifier = nli_spark.sklearn.NativeLanguageClassifier("best-v1", settings=SHORT_NGRAMS)
    classifier.fit(essays["text"], essays["l1"], groups=essays["author"])
    vectorizer = nli_spark.sklearn.RecurringNgramVectorizer(ngram_range=(1, 2)).fit(essays["text"])
    for fitted in ([classifier, vectorizer], pickle.loads(pickle.dumps([classifier, vectorizer]))):
        np.testing.assert_allclose(fitted[0].predict_proba(new["text"]), second["probabilities"], atol=1e-4)
        assert fitted[1].transform(new["text"]).toarray().tolist() == second["counts"]
        for estimator in fitted:
            assert set(second["estimators"][type(estimator).__name__]) <= estimator.get_params().keys()
    assert [test.tolist() for _, test in nli_spark.sklearn.AuthorKFold(3).split(essays)] == second["folds"]


@pytest.mark.scenario
@pytest.mark.parametrize("call", ["inspect", "evaluate", "evidence", "profile", "sweep", "explain"])
def test_a_notebook_result_keeps_its_attributes_tables_and_figures(second, call):
    arguments = {
        "sweep": {"settings": {"sweep.streams": "word", "sweep.max_n": 2, "protocol.splits": 2}},
        "explain": {"model": "best"},
    }
    texts = read_frame("new.jsonl" if call == "explain" else "essays.jsonl")
    result, expected = getattr(nli_spark, call)(texts, **arguments.get(call, {})), second["notebook"][call]
    never_documented = {"wanted", "tests", "tested", "is_cut_short"}
    assert set(expected["attributes"]) - never_documented <= set(dir(result))
    assert list(result.to_frame())[: len(expected["columns"])] == expected["columns"]
    assert [name for name in result.figures if name in expected["figures"]] == expected["figures"]
    leading_columns = {name: list(result.tables[name])[: len(columns)] for name, columns in expected["tables"].items()}
    assert leading_columns == expected["tables"]
    if call == "explain":
        assert result.tables["margins"]["margin"].tolist() == pytest.approx(second["margins"], abs=1e-4)


def flattened(tree, key=""):
    if not isinstance(tree, dict | list):
        return {key: tree}
    items = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {leaf: value for name, inner in items for leaf, value in flattened(inner, f"{key}/{name}").items()}


@pytest.mark.scenario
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
def test_a_job_writes_the_same_files_and_the_released_files_still_load(cli, job, folder, scores, options):
    Path("best.toml").write_text('extends = "best-v1"')
    assert cli(job, "essays.jsonl", "--out", "again", *options.split())[0] == 0
    old, new = (flattened(json.loads(Path(name, scores).read_bytes())) for name in (folder, "again"))
    assert old.keys() <= new.keys()
    # Confidence intervals and p-values are left out, because their calculation was fixed after this release.
    stable_keys = [key for key in old if not re.search(r"intervals?/|/(low|high|p)$", key)]
    assert [new[key] for key in stable_keys] == pytest.approx([old[key] for key in stable_keys], abs=1e-4)
    for table in Path(folder).rglob("*.csv"):
        new_table = Path("again", table.relative_to(folder))
        assert new_table.read_text().startswith(table.read_text().partition("\n")[0])
        # evidence.csv now lists candidates as well, so its length may differ.
        assert len(read_csv(new_table)) == len(read_csv(table)) or table.name == "evidence.csv"
    pd.testing.assert_frame_equal(*(nli_spark.load_results(name).to_frame() for name in (folder, "again")), atol=1e-4)


VOTING_ENSEMBLE = {"method": "vote", "components": [{"features": ["tokens"]}, {"features": "tokens, characters"}]}


@pytest.mark.scenario
@pytest.mark.parametrize(
    "options",
    [
        {"recipe": {"extends": "best", "ensemble": VOTING_ENSEMBLE}, "settings": SHORT_NGRAMS},
        {"recipe": "best", "settings": SHORT_NGRAMS | {"ensemble": VOTING_ENSEMBLE}},
    ],
)
def test_an_ensemble_of_the_two_original_blocks_of_best_still_trains(essays, options):
    assert list(nli_spark.train(essays, **options).recipe.features) == ["tokens", "characters"]
