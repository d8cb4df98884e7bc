"""A program written against a release keeps working."""

import inspect
import json
from pathlib import Path

import tomli_w

import nli_spark
from nli_spark.cli import commands


def given(tree):
    """TOML has no null."""
    if isinstance(tree, list):
        return list(map(given, tree))
    return {key: given(value) for key, value in tree.items() if value is not None} if isinstance(tree, dict) else tree


def test_every_job_keeps_its_flags(released):
    for job, flags in released["flags"].items():
        assert set(flags) <= {flag for option in commands.commands[job].params for flag in option.opts}, job


def test_every_call_takes_its_arguments_by_place_and_by_name(released):
    assert {*released["calls"], "InputError"} <= set(nli_spark.__all__)
    for name, parameters in released["calls"].items():
        signature = inspect.signature(getattr(nli_spark, name))
        by_place = [parameter for parameter, kind in parameters if kind != "KEYWORD_ONLY"]
        assert list(signature.bind_partial(*by_place).arguments.values()) == by_place
        assert signature.bind(**{parameter: None for parameter, _ in parameters})


def test_every_key_of_a_study_is_taken(cli, released):
    Path("study.toml").write_text(tomli_w.dumps(given(released["study"])))
    status, shown, _ = cli("inspect", "--study", "study.toml", "--json")
    assert (status, json.loads(shown)["documents"]) == (0, 42)


def test_every_recipe_is_there_by_name_and_is_taken_as_a_file(cli, released):
    for name, recipe in released["recipes"].items():
        Path("recipe.toml").write_text(tomli_w.dumps(given(recipe)))
        assert [cli("inspect", "new.jsonl", "--recipe", one)[0] for one in (name, "recipe.toml")] == [0, 0]


def test_the_calls_give_what_they_did(first, spark, tmp_path):
    essays, new = (spark.read.json(str(tmp_path / name)) for name in ("essays.jsonl", "new.jsonl"))
    expected = list(map(json.loads, (tmp_path / "linear.jsonl").read_text().splitlines()))

    found = nli_spark.evaluate(spark, essays, test=new, recipe="bykh2012", settings={"seed": 0})
    assert [row["predicted"] for row in found.predictions] == [row["predicted"] for row in expected]
    assert (found.accuracy, found.macro_f1) == (found.results["accuracy"], found.results["macro_f1"])
    assert (len(found.splits), found.record["job"]) == (42, "evaluate")

    swept = nli_spark.sweep(spark, essays, settings={"sweep": {"streams": "word", "max_n": 1}, "protocol.splits": 2})
    assert (len(swept.results), len(swept.summary), list(swept.best), swept.first) == (2, 1, ["same-corpus"], None)

    model = nli_spark.train(spark, essays, recipe="bykh2012", out=tmp_path / "model")
    assert (model.labels, model.record["job"]) == (nli_spark.load_model(tmp_path / "linear").labels, "train")
    assert nli_spark.predict(spark, new, tmp_path / "model").columns == list(expected[0])

    ngrams, vectors = nli_spark.mine_ngrams(spark, essays, out=tmp_path / "ngrams", stream="word", min_df=2, max_n=2)
    matrix, ids, labels = nli_spark.load_vectors(tmp_path / "ngrams")
    assert matrix.shape == (vectors.count(), ngrams.count()) == (len(ids), model.record["features"])
    assert sorted(set(labels)) == model.labels
