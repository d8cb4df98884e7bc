"""Every way in gives an awkward text the same answer, or the same refusal."""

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

ESSAYS = [
    essay | {"level": "AB"[place % 2], "age": 20 + place % 7} for place, essay in enumerate(synthetic_essays(8, 0))
]
TEXT = synthetic_essays(1, 7)[0]["text"]
# It cuts the first line, and so must be applied exactly once.
CUTTING = {"read.remove": r"\A.*"}
WITH = {"extends": "best", "features": {"characters": {"n_max": 3}}}
MODELS = {
    "plain": (WITH, {}),
    "cutting": (WITH, CUTTING),
    "tagged": ("cimino2013-lex-morph", {}),
    "level": ({"extends": "best", "features": {"level": {}}}, {}),
    "column": ({"extends": "best", "features": {"age": {"numbers": "age"}}}, {}),
}
SPANS = "<p>" + " ".join(f'<span lang="EN-GB">{word}</span>' for word in TEXT.split()) + "</p>"
# A model, a row, and the clean text that it stands for or else the words of its refusal.
CASES = {
    "markup": ("plain", {"text": SPANS}, TEXT),
    "markup before a tagger": ("tagged", {"text": SPANS}, TEXT),
    "a removed passage": ("cutting", {"text": f"{ESSAYS[-1]['text']}\n{TEXT}"}, f"Title\n{TEXT}"),
    "capitals": ("plain", {"text": TEXT.upper()}, TEXT),
    "line ends": ("plain", {"text": "\r\n" + TEXT.replace(". ", ".\r\n")}, TEXT),
    "empty": ("plain", {"text": ""}, " "),
    "missing": ("plain", {"text": None}, ""),
    "long": ("plain", {"text": "\n\n".join([TEXT] * 400)}, " ".join([TEXT] * 400)),
    "too long": ("plain", {"text": "word " * 200_001}, ValueError("over the limit of 1,000,000 characters")),
    "no level": ("level", {"text": TEXT}, ValueError("reads each text's level, and there is none")),
    "an empty level": ("level", {"text": TEXT, "level": ""}, ValueError("reads each text's level, and there is none")),
    "no column": ("column", {"text": TEXT}, ValueError("there is no column 'age'")),
}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """By name, a classifier and the folder of the same model."""
    frame, found = pd.DataFrame(ESSAYS), {}
    for name, (recipe, settings) in MODELS.items():
        rows = frame.assign(text="Title\n" + frame["text"]) if settings else frame
        folder = tmp_path_factory.mktemp(name) / "model"
        nli_spark.train(rows, recipe=recipe, settings=settings, out=folder)
        found[name] = NativeLanguageClassifier(recipe, settings=settings).fit(rows, rows["l1"]), folder
    return found


@pytest.fixture
def ways(request, cli, jsonl):
    """Each takes a classifier, a model's folder and a row, and gives the scores in order of label, if there are any."""

    def scores_in(row, folder):
        scores = [row[label] for label in nli_spark.load_model(folder).labels]
        return None if scores[0] is None or math.isnan(scores[0]) else scores

    def frame_of(row):
        schema = ", ".join(f"{name} string" for name in row)
        return request.getfixturevalue("spark").createDataFrame([tuple(row.values())], schema)

    def job(*options):
        def answer(_, folder, row):
            status, _, errors = cli("predict", jsonl([row]), "--model", folder, "--out", "out.jsonl", *options)
            if status:
                raise nli_spark.InputError(errors)
            return scores_in(json.loads(Path("out.jsonl").read_text()), folder)

        return answer

    def model(_, folder, row):
        (answer,) = nli_spark.load_model(folder).predict([row["text"]])
        return [score for _, score in sorted(answer.scores.items())] or None

    def over_http(_, folder, row):
        follower = ModelReloader(local_location(str(folder)), lambda: nli_spark.load_model(folder), ReadOptions())
        with TestClient(create_app(follower, None, Serve(), "", ""), "http://127.0.0.1") as client:
            found = client.post("/predict", json={"texts": [row["text"] or ""]}).json()
        if "detail" in found:
            raise nli_spark.InputError(found["detail"])
        return [score for _, score in sorted(found["answers"][0]["scores"].items())] or None

    def classifier(fitted, _, row):
        scores = fitted.predict_proba(pd.DataFrame([row]))[0].tolist()
        return None if scores == pytest.approx([0.2] * 5) else scores  # it gives the prior for no answer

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


ON_SPARK = [pytest.param(way, marks=pytest.mark.spark) for way in ("job on executors", "lazy call", "stage")]


@pytest.mark.parametrize("way", ["job", "call", "model", "http", "classifier", *ON_SPARK])
@pytest.mark.parametrize("case", CASES)
def test_an_awkward_text_gets_the_same_answer_or_refusal(fitted, ways, case, way):
    name, row, expected = CASES[case]
    row = {"id": "essay"} | row
    if isinstance(expected, ValueError):
        with pytest.raises(nli_spark.InputError, match=str(expected)):
            ways[way](*fitted[name], row)
    else:
        of_clean_text = ways["call"](*fitted[name], row | {"text": expected})
        assert (of_clean_text is None) == (not expected.strip())
        assert ways[way](*fitted[name], row) == (of_clean_text and pytest.approx(of_clean_text, abs=1e-5))


@pytest.mark.parametrize("way", ["job", "classifier", *ON_SPARK])
@pytest.mark.parametrize(
    ("name", "rows"), [("level", [{"level": "A"}, {"level": "B"}]), ("column", [{"age": "20"}, {"age": "26"}])]
)
def test_every_way_that_takes_a_table_reads_the_models_columns(fitted, ways, name, rows, way):
    first, second = (ways["call"](*fitted[name], {"id": "essay", "text": TEXT} | row) for row in rows)
    assert first != pytest.approx(second, abs=1e-4)
    assert ways[way](*fitted[name], {"id": "essay", "text": TEXT} | rows[1]) == pytest.approx(second, abs=1e-5)


def test_a_pattern_that_is_given_again_cuts_once_and_an_empty_one_not_at_all(fitted):
    def scores(text, settings):
        return nli_spark.predict([text], fitted["cutting"][1], settings=settings).iloc[0].to_dict()

    assert scores(f"Title\n{TEXT}", CUTTING) == scores(f"Title\n{TEXT}", {}) == scores(TEXT, {"read.remove": ""})


def test_a_model_of_an_annotated_corpus_cuts_what_annotate_did(cli, jsonl):
    corpus = jsonl([essay | {"text": f"{essay['l1']}\n{essay['text']}"} for essay in ESSAYS[::2]])
    assert (
        cli("annotate", corpus, "--out", "stored", "--set", r"read.remove=\A.*", "--set", "annotate.layers=tags")[0]
        == 0
    )
    first, second = nli_spark.train("stored", recipe="bykh2012").predict([f"Title\n{TEXT}", f"Of course\n{TEXT}"])
    assert first.scores and first == second


def test_texts_that_lack_a_field_among_others_that_have_it_are_counted(fitted, caplog):
    nli_spark.predict([{"text": TEXT, "level": "A"}, {"text": TEXT}, {"text": ""}], fitted["level"][1])
    assert "level, which 1 text lack" in caplog.text


def test_memory_does_not_grow_with_the_number_of_texts(fitted):
    def peak(texts):
        tracemalloc.start()
        model.predict([" ".join([TEXT] * 20)] * texts)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    model = nli_spark.load_model(fitted["plain"][1])
    assert peak(120) < 1.5 * peak(30)  # 2.4 and 0.6 MB of text


def test_a_stage_takes_nested_settings_as_it_does_dotted_ones(spark, fitted):
    from nli_spark.ml import NativeLanguageModel

    model, frame = (
        nli_spark.load_model(fitted["plain"][1]),
        spark.createDataFrame([{"text": f"Of course we do\n{TEXT}"}]),
    )
    stage = NativeLanguageModel(model, settings={"read": {"remove": r"\A.*"}})
    expected = [score for _, score in sorted(model.predict([TEXT])[0].scores.items())]
    assert list(stage.transform(frame).first().probability) == pytest.approx(expected)
