"""Tests that every entry point gives an unusual text the same prediction or error. The essays are synthetic."""

import json
import math
import tracemalloc
from pathlib import Path

import pandas as pd
import pytest
from fastapi.testclient import TestClient

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from nli_spark.readers.files import ReadOptions
from nli_spark.serving.app import create_app
from nli_spark.serving.reloading import ModelReloader
from nli_spark.settings.study import Serve
from nli_spark.sklearn import NativeLanguageClassifier
from nli_spark.storage.locations import local_location
from tests.helpers import ON_EXECUTORS

pytestmark = pytest.mark.scenario

ESSAYS = [
    essay | {"level": "AB"[index % 2], "age": 20 + index % 7} for index, essay in enumerate(synthetic_essays(8, 0))
]
TEXT = synthetic_essays(1, 7)[0]["text"]
# This pattern removes the first line, so it must be applied exactly once.
REMOVE_FIRST_LINE = {"read.remove": r"\A.*"}
SMALL_RECIPE = {"extends": "best", "features": {"characters": {"n_max": 3}}}
MODELS = {
    "plain": (SMALL_RECIPE, {}),
    "removing": (SMALL_RECIPE, REMOVE_FIRST_LINE),
    "tagged": ("cimino2013-lex-morph", {}),
    "level": ({"extends": "best", "features": {"level": {}}}, {}),
    "column": ({"extends": "best", "features": {"age": {"numbers": "age"}}}, {}),
}
SPANS = "<p>" + " ".join(f'<span lang="EN-GB">{word}</span>' for word in TEXT.split()) + "</p>"
# Each case has a model name, an input row, and either the equivalent clean text or the expected error.
CASES = {
    "markup": ("plain", {"text": SPANS}, TEXT),
    "markup before a tagger": ("tagged", {"text": SPANS}, TEXT),
    "a removed passage": ("removing", {"text": f"{ESSAYS[-1]['text']}\n{TEXT}"}, f"Title\n{TEXT}"),
    "capitals": ("plain", {"text": TEXT.upper()}, TEXT),
    "line ends": ("plain", {"text": "\r\n" + TEXT.replace(". ", ".\r\n")}, TEXT),
    "empty": ("plain", {"text": ""}, " "),
    "missing": ("plain", {"text": None}, ""),
    "long": ("plain", {"text": "\n\n".join([TEXT] * 400)}, " ".join([TEXT] * 400)),
    "too long": ("plain", {"text": "word " * 200_001}, ValueError("over the limit of 1,000,000 characters")),
    "no level": ("level", {"text": TEXT}, ValueError("uses each text's level, and there is none")),
    "an empty level": ("level", {"text": TEXT, "level": ""}, ValueError("uses each text's level, and there is none")),
    "no column": ("column", {"text": TEXT}, ValueError("there is no column 'age'")),
}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """Map each name in `MODELS` to a fitted scikit-learn classifier and the folder of the same model."""
    frame, models = pd.DataFrame(ESSAYS), {}
    for name, (recipe, settings) in MODELS.items():
        rows = frame.assign(text="Title\n" + frame["text"]) if settings else frame
        folder = tmp_path_factory.mktemp(name) / "model"
        nli_spark.train(rows, recipe=recipe, settings=settings, out=folder)
        models[name] = NativeLanguageClassifier(recipe, settings=settings).fit(rows, rows["l1"]), folder
    return models


@pytest.fixture
def entry_points(request, cli, jsonl):
    """Return functions that take a classifier, a model folder and a row, and return scores in label order or None."""

    def scores_in(row, folder):
        scores = [row[label] for label in nli_spark.load_model(folder).labels]
        return None if scores[0] is None or math.isnan(scores[0]) else scores

    def frame_of(row):
        schema = ", ".join(f"{name} string" for name in row)
        return request.getfixturevalue("spark").createDataFrame([tuple(row.values())], schema)

    def job(*options):
        def predict(_, folder, row):
            status, _, errors = cli("predict", jsonl([row]), "--model", folder, "--out", "out.jsonl", *options)
            if status:
                raise nli_spark.InputError(errors)
            return scores_in(json.loads(Path("out.jsonl").read_text()), folder)

        return predict

    def model(_, folder, row):
        (prediction,) = nli_spark.load_model(folder).predict([row["text"]])
        return [score for _, score in sorted(prediction.scores.items())] or None

    def over_http(_, folder, row):
        reloader = ModelReloader(local_location(str(folder)), lambda: nli_spark.load_model(folder), ReadOptions())
        with TestClient(create_app(reloader, None, Serve(), "", ""), "http://127.0.0.1") as client:
            response = client.post("/predict", json={"texts": [row["text"] or ""]}).json()
        if "detail" in response:
            raise nli_spark.InputError(response["detail"])
        return [score for _, score in sorted(response["answers"][0]["scores"].items())] or None

    def classifier(fitted, _, row):
        scores = fitted.predict_proba(pd.DataFrame([row]))[0].tolist()
        # The classifier returns the prior when it makes no prediction.
        return None if scores == pytest.approx([0.2] * 5) else scores

    def stage(_, folder, row):
        from nli_spark.ml import NativeLanguageModel
        from nli_spark.runners.spark.failures import readable_spark_errors

        with readable_spark_errors():
            scores = list(
                NativeLanguageModel(nli_spark.load_model(folder)).transform(frame_of(row)).first().probability
            )
        return None if math.isnan(scores[0]) else scores

    return {
        "job": job(),
        "job on executors": job(*ON_EXECUTORS),
        "call": lambda _, folder, row: scores_in(nli_spark.predict([row], folder).iloc[0], folder),
        "lazy call": lambda _, folder, row: scores_in(nli_spark.predict(frame_of(row), folder).first(), folder),
        "model": model,
        "http": over_http,
        "classifier": classifier,
        "stage": stage,
    }


ON_SPARK = [
    pytest.param(entry_point, marks=pytest.mark.spark) for entry_point in ("job on executors", "lazy call", "stage")
]


@pytest.mark.parametrize("entry_point", ["job", "call", "model", "http", "classifier", *ON_SPARK])
@pytest.mark.parametrize("case", CASES)
def test_an_unusual_text_gets_the_same_prediction_or_error_from_every_entry_point(
    fitted, entry_points, case, entry_point
):
    name, row, expected = CASES[case]
    row = {"id": "essay"} | row
    if isinstance(expected, ValueError):
        with pytest.raises(nli_spark.InputError, match=str(expected)):
            entry_points[entry_point](*fitted[name], row)
    else:
        clean_scores = entry_points["call"](*fitted[name], row | {"text": expected})
        assert (clean_scores is None) == (not expected.strip())
        assert entry_points[entry_point](*fitted[name], row) == (clean_scores and pytest.approx(clean_scores, abs=1e-5))


@pytest.mark.parametrize("entry_point", ["job", "classifier", *ON_SPARK])
@pytest.mark.parametrize(
    ("name", "rows"), [("level", [{"level": "A"}, {"level": "B"}]), ("column", [{"age": "20"}, {"age": "26"}])]
)
def test_every_entry_point_that_takes_a_table_reads_the_columns_that_the_model_needs(
    fitted, entry_points, name, rows, entry_point
):
    first, second = (entry_points["call"](*fitted[name], {"id": "essay", "text": TEXT} | row) for row in rows)
    assert first != pytest.approx(second, abs=1e-4)
    assert entry_points[entry_point](*fitted[name], {"id": "essay", "text": TEXT} | rows[1]) == pytest.approx(
        second, abs=1e-5
    )


def test_a_repeated_removal_pattern_is_applied_once_and_an_empty_one_turns_removal_off(fitted):
    def scores(text, settings):
        return nli_spark.predict([text], fitted["removing"][1], settings=settings).iloc[0].to_dict()

    assert (
        scores(f"Title\n{TEXT}", REMOVE_FIRST_LINE) == scores(f"Title\n{TEXT}", {}) == scores(TEXT, {"read.remove": ""})
    )


def test_a_model_trained_on_an_annotated_corpus_applies_the_removal_pattern_of_annotate(cli, jsonl):
    corpus = jsonl([essay | {"text": f"{essay['l1']}\n{essay['text']}"} for essay in ESSAYS[::2]])
    options = ["--out", "stored", "--set", r"read.remove=\A.*", "--set", "annotate.layers=tags"]
    assert cli("annotate", corpus, *options)[0] == 0
    first, second = nli_spark.train("stored", recipe="bykh2012").predict([f"Title\n{TEXT}", f"Of course\n{TEXT}"])
    assert first.scores
    assert first == second


def test_texts_that_lack_a_field_that_other_texts_have_are_counted_in_a_warning(fitted, caplog):
    nli_spark.predict([{"text": TEXT, "level": "A"}, {"text": TEXT}, {"text": ""}], fitted["level"][1])
    assert "level, which is missing for 1 text" in caplog.text


def test_memory_does_not_grow_with_the_number_of_texts(fitted):
    def peak(texts):
        tracemalloc.start()
        model.predict([" ".join([TEXT] * 20)] * texts)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    model = nli_spark.load_model(fitted["plain"][1])
    assert peak(120) < 1.5 * peak(30)  # The inputs are 2.4 and 0.6 MB of text.


def test_a_stage_accepts_nested_settings_as_well_as_dotted_ones(spark, fitted):
    from nli_spark.ml import NativeLanguageModel

    model = nli_spark.load_model(fitted["plain"][1])
    frame = spark.createDataFrame([{"text": f"Of course we do\n{TEXT}"}])
    stage = NativeLanguageModel(model, settings={"read": {"remove": r"\A.*"}})
    expected = [score for _, score in sorted(model.predict([TEXT])[0].scores.items())]
    assert list(stage.transform(frame).first().probability) == pytest.approx(expected)
