import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from nli_spark.annotation import spark_nlp_jar
from nli_spark.annotation.spark_nlp_pipeline import as_conllu
from nli_spark.corpus.schema import ANNOTATION
from nli_spark.errors import InputError
from nli_spark.text.conllu import Token, sentences
from tests.helpers import assert_refused, read_csv


def test_the_artifact_is_the_one_for_this_spark_and_scala():
    assert spark_nlp_jar.coordinate() == "com.johnsnowlabs.nlp:spark-nlp_2.13:7.0.0"


def test_without_maven_spark_resolves_it_beside_the_users_own_packages(monkeypatch):
    monkeypatch.setenv("PATH", "")
    added = spark_nlp_jar.properties({"spark.jars.packages": "org:mine:1"})
    assert added["spark.jars.packages"] == f"org:mine:1,{spark_nlp_jar.coordinate()}"
    assert "spark.jars.packages" not in spark_nlp_jar.properties({"spark.jars": "/opt/spark-nlp-assembly.jar"})


def test_a_session_without_the_jar_gets_the_remedy(spark, cli, jsonl, by_grammar):
    choice = ["--set", "annotator.kind=spark-nlp", "--set", "annotator.model=./pipeline"]
    assert_refused(cli("annotate", jsonl(by_grammar), "--out", "out", *choice), "--packages com.johnsnowlabs.nlp:")


def test_annotations_are_lined_up_with_tokens_by_where_they_begin():
    def at(begin, result, **metadata):
        return {"begin": begin, "end": begin + len(result) - 1, "result": result, "metadata": list(metadata.items())}

    tokens = [
        at(0, "Cats", sentence="0"),
        at(5, "nap", sentence="0"),
        at(8, ".", sentence="0"),
        at(10, "Yes", sentence="1"),
    ]
    layers = [
        ("tags", [at(5, "VBP"), at(0, "NNS")]),
        ("tags", [at(0, "NOUN")]),
        ("heads", [at(0, "nap", head="2"), at(5, "ROOT", head="0")]),
        ("relations", [at(0, "nsubj")]),
        ("lemmas", [at(0, "cat")]),
    ]
    assert sentences(as_conllu(tokens, layers)) == [
        [
            Token("Cats", "cat", "NOUN", "NNS", "2", "nsubj"),
            Token("nap", fine="VBP", head="0", space_after=False),
            Token("."),
        ],
        [Token("Yes")],
    ]


@pytest.fixture
def with_jar(tmp_path):
    """Runs a job in a process of its own, whose JVM has the jar."""
    try:
        if "spark.jars" not in spark_nlp_jar.properties({}):
            pytest.skip("Maven is not installed, so Spark NLP's jar was not resolved")
    except InputError as error:
        pytest.skip(f"Spark NLP's jar cannot be had here: {error}")

    def run(*arguments):
        command = [sys.executable, "-m", "nli_spark", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr

    return run


def test_a_trained_pipeline_annotates_and_its_model_predicts(with_jar, treebank, jsonl, tmp_path):
    (tmp_path / "treebank.conllu").write_text("\n\n".join(treebank * 20))
    with_jar("train-annotator", "treebank.conllu", "--out", "pipeline")
    texts = ["The cats sleep.", "She can read two old books quickly."]
    corpus = jsonl([{"id": f"d{n}", "l1": "xy"[n % 2], "text": " ".join([texts[n % 2]] * (1 + n))} for n in range(4)])
    choice = ["--set", "annotator.kind=spark-nlp", "--set", "annotator.model=./pipeline"]

    with_jar("annotate", corpus, "--out", "stored", *choice)
    (first,) = sentences(pq.read_table(tmp_path / "stored" / "documents.parquet").sort_by("id")[ANNOTATION][0].as_py())
    assert [(token.fine, token.coarse) for token in first[:3]] == [("DT", "DET"), ("NNS", "NOUN"), ("VBP", "VERB")]
    assert first[1].lemma == "cat"
    assert all(token.head.isdigit() and token.relation != "_" for token in first)

    with_jar("train", corpus, "--stream", "ocpos", "--model", "model", *choice)
    with_jar("predict", corpus, "--model", "model", "--out", "p.csv")
    assert json.loads((tmp_path / "model" / "model.json").read_bytes())["annotator"]["kind"] == "spark-nlp"
    assert [row["predicted"] for row in read_csv(tmp_path / "p.csv")] == list("xyxy")
