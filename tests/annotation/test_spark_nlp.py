"""Tests of resolving the Spark NLP jar and of annotating with Spark NLP."""

import json
import subprocess
import sys

import pyarrow.parquet as pq
import pyspark
import pytest

from nli_spark.annotation import spark_nlp_jar
from nli_spark.annotation.spark_nlp_pipeline import as_conllu
from nli_spark.errors import InputError
from nli_spark.features.families.family import PARSE_LAYERS
from nli_spark.readers.schema import ANNOTATION_COLUMN
from nli_spark.text.annotator import Annotator
from nli_spark.text.conllu import Token, parse_conllu
from tests.helpers import assert_refused, read_csv

IS_SPARK_4 = pyspark.__version__.startswith("4")
pytestmark = pytest.mark.spark


def test_the_maven_coordinate_matches_the_installed_spark_and_scala():
    assert spark_nlp_jar.maven_coordinate() == "com.johnsnowlabs.nlp:spark-nlp_" + (
        "2.13:7.0.0" if IS_SPARK_4 else "2.12:5.5.3"
    )


def test_without_maven_the_package_is_added_to_the_users_own_spark_packages(monkeypatch):
    monkeypatch.setenv("PATH", "")
    added = spark_nlp_jar.spark_properties({"spark.jars.packages": "org:mine:1"})
    assert added["spark.jars.packages"] == f"org:mine:1,{spark_nlp_jar.maven_coordinate()}"
    assert "spark.jars.packages" not in spark_nlp_jar.spark_properties({"spark.jars": "/opt/spark-nlp-assembly.jar"})


def test_a_session_without_the_jar_is_refused_with_the_remedy(spark, cli, jsonl, grammar_essays):
    annotator_options = ["--set", "annotator.kind=spark-nlp", "--set", "annotator.model=./pipeline"]
    assert_refused(
        cli("annotate", jsonl(grammar_essays), "--out", "out", *annotator_options), "--packages com.johnsnowlabs.nlp:"
    )


def test_annotations_are_aligned_with_tokens_by_their_start_offsets():
    def annotation(begin, result, **metadata):
        return {"begin": begin, "end": begin + len(result) - 1, "result": result, "metadata": list(metadata.items())}

    tokens = [
        annotation(0, "Cats", sentence="0"),
        annotation(5, "nap", sentence="0"),
        annotation(8, ".", sentence="0"),
        annotation(10, "Yes", sentence="1"),
    ]
    layers = [
        ("tags", [annotation(5, "VBP"), annotation(0, "NNS")]),
        ("tags", [annotation(0, "NOUN")]),
        ("heads", [annotation(0, "nap", head="2"), annotation(5, "ROOT", head="0")]),
        ("lemmas", [annotation(0, "cat")]),
    ]
    assert parse_conllu(as_conllu(tokens, layers)) == [
        [
            Token("Cats", "cat", "NOUN", "NNS", "2"),
            Token("nap", fine="VBP", head="0", space_after=False),
            Token("."),
        ],
        [Token("Yes")],
    ]


@pytest.fixture
def run_with_jar(tmp_path):
    """Return a function that runs a job in a separate process, whose JVM has the jar."""
    try:
        spark_nlp_jar.spark_properties({})
    except InputError as error:
        if not IS_SPARK_4:
            raise
        pytest.skip(f"`make test-matrix` runs this on Spark 3.5. {error}")

    def run(*arguments):
        command = [sys.executable, "-m", "nli_spark", *map(str, arguments)]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert process.returncode == 0, process.stderr

    return run


def test_smoke_a_trained_pipeline_annotates_and_its_model_predicts(run_with_jar, treebank, jsonl, tmp_path):
    (tmp_path / "treebank.conllu").write_text("\n\n".join(treebank * 20))
    run_with_jar(
        "train-annotator", "treebank.conllu", "--out", "pipeline", "--set", "annotate.layers=tags,lemmas,heads"
    )
    texts = ["The cats sleep.", "She can read two old books quickly."]
    corpus = jsonl([{"id": f"d{n}", "l1": "xy"[n % 2], "text": " ".join([texts[n % 2]] * (1 + n))} for n in range(4)])
    hard_to_tokenise = {"id": "e", "text": "She doesn't e-mail Tom's well-known (old) friends at 9:30, does she?"}
    annotator_options = ["--set", "annotator.kind=spark-nlp", "--set", "annotator.model=./pipeline"]

    run_with_jar(
        "annotate",
        jsonl([{"id": "d", "text": texts[0]}, hard_to_tokenise], "two.jsonl"),
        "--out",
        "stored",
        *annotator_options,
    )
    stored = pq.read_table(tmp_path / "stored" / "documents.parquet").sort_by("id")[ANNOTATION_COLUMN].to_pylist()
    (first,), (second,) = map(parse_conllu, stored)
    assert (
        "|".join(token.form for token in second)
        == "She|does|n't|e-mail|Tom|'s|well|-|known|(|old|)|friends|at|9:30|,|does|she|?"
    )
    assert [(token.fine, token.coarse) for token in first[:3]] == [("DT", "DET"), ("NNS", "NOUN"), ("VBP", "VERB")]
    assert first[1].lemma == "cat"
    assert all(token.head.isdigit() for token in first)

    run_with_jar("train", corpus, "--stream", "ocpos", "--recipe", "bykh2012", "--model", "model", *annotator_options)
    run_with_jar("predict", corpus, "--model", "model", "--out", "p.csv")
    assert json.loads((tmp_path / "model" / "model.json").read_bytes())["annotator"]["kind"] == "spark-nlp"
    assert [row["predicted"] for row in read_csv(tmp_path / "p.csv")] == list("xyxy")


def test_families_that_need_relations_are_refused_by_name():
    with pytest.raises(InputError, match=r"Spark NLP does not give .*the layer 'relations'"):
        Annotator("spark-nlp", layers=frozenset({"tags", "heads"})).require_layers(PARSE_LAYERS)
