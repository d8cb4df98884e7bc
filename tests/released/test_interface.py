"""A program that was written against an earlier release keeps working."""

import inspect
import json
from pathlib import Path

import pytest
import tomli_w

import nli_spark
from nli_spark.cli import commands


def without_nulls(tree):
    """Remove the keys whose value is None, because TOML has no null."""
    if isinstance(tree, list):
        return list(map(without_nulls, tree))
    if isinstance(tree, dict):
        return {key: without_nulls(value) for key, value in tree.items() if value is not None}
    return tree


def test_every_job_keeps_its_flags(released):
    for job, flags in released["flags"].items():
        assert set(flags) <= {flag for option in commands.commands[job].params for flag in option.opts}, job


def test_every_function_still_accepts_its_positional_and_keyword_arguments(released):
    assert {*released["calls"], "InputError"} <= set(nli_spark.__all__)
    for name, parameters in released["calls"].items():
        signature = inspect.signature(getattr(nli_spark, name))
        positional = [parameter for parameter, kind in parameters if kind != "KEYWORD_ONLY"]
        assert list(signature.bind_partial(*positional).arguments.values()) == positional
        assert signature.bind(**{parameter: None for parameter, _ in parameters})


def test_every_released_study_key_is_still_accepted(cli, released):
    Path("study.toml").write_text(tomli_w.dumps(without_nulls(released["study"])))
    status, output, _ = cli("inspect", "--study", "study.toml", "--json")
    assert status == 0
    assert json.loads(output)["documents"] == 42


@pytest.mark.scenario
def test_every_released_recipe_is_accepted_by_name_and_as_a_file(cli, released):
    for name, recipe in released["recipes"].items():
        Path("recipe.toml").write_text(tomli_w.dumps(without_nulls(recipe)))
        assert cli("inspect", "new.jsonl", "--recipe", name)[0] == 0
        assert cli("inspect", "new.jsonl", "--recipe", "recipe.toml")[0] == 0


def test_the_spark_functions_return_the_same_results(first, spark, tmp_path):
    essays, new = (spark.read.json(str(tmp_path / name)) for name in ("essays.jsonl", "new.jsonl"))
    expected = list(map(json.loads, (tmp_path / "linear.jsonl").read_text().splitlines()))

    evaluation = nli_spark.evaluate(spark, essays, test=new, recipe="bykh2012", settings={"seed": 0})
    assert [row["predicted"] for row in evaluation.predictions] == [row["predicted"] for row in expected]
    assert evaluation.accuracy == evaluation.results["accuracy"]
    assert evaluation.macro_f1 == evaluation.results["macro_f1"]
    assert len(evaluation.splits) == 42
    assert evaluation.record["job"] == "evaluate"

    sweep = nli_spark.sweep(spark, essays, settings={"sweep": {"streams": "word", "max_n": 1}, "protocol.splits": 2})
    assert len(sweep.results) == 2
    assert len(sweep.summary) == 1
    assert list(sweep.best) == ["same-corpus"]
    assert sweep.first is None

    model = nli_spark.train(spark, essays, recipe="bykh2012", out=tmp_path / "model")
    assert model.labels == nli_spark.load_model(tmp_path / "linear").labels
    assert model.record["job"] == "train"
    assert nli_spark.predict(spark, new, tmp_path / "model").columns == list(expected[0])

    ngrams, vectors = nli_spark.mine_ngrams(spark, essays, out=tmp_path / "ngrams", stream="word", min_df=2, max_n=2)
    matrix, ids, labels = nli_spark.load_vectors(tmp_path / "ngrams")
    assert matrix.shape == (vectors.count(), ngrams.count())
    assert matrix.shape == (len(ids), model.record["features"])
    assert sorted(set(labels)) == model.labels
