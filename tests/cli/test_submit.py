import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from nli_spark import InputError
from nli_spark.cli import JOBS
from nli_spark.cli.submit.command import build_submit_command
from nli_spark.cli.submit.options import parse_properties, split_at_job
from tests.helpers import read_csv

PROJECT = Path(__file__).parents[2]


@pytest.fixture
def submit(monkeypatch, tmp_path):
    monkeypatch.setenv("NLI_SPARK_PYTHON", sys.executable)
    script = PROJECT / "spark-submit.sh"
    return lambda *words: subprocess.run([script, *words], cwd=tmp_path, capture_output=True, text=True, check=False)


def test_each_entry_point_runs_the_job_that_it_is_named_after():
    files = {path.stem: path.read_text() for path in (PROJECT / "jobs").glob("*.py")}
    assert not files.keys() & sys.stdlib_module_names
    del files["any_job"]
    assert len(files) == 18
    for name, program in files.items():
        job = name.removesuffix("_job").replace("_", "-")
        assert job in JOBS and f'main(["{job}", ' in program


def test_the_job_is_the_first_word_that_is_no_option_or_value():
    words = ["--name", "train", "-v", "--master=yarn", "sweep", "corpus", "--out", "x"]
    assert split_at_job(words) == (["--name", "train", "-v", "--master", "yarn"], ["sweep", "corpus", "--out", "x"])


def test_only_a_local_master_is_bound_to_the_loopback(tmp_path):
    (tmp_path / "cluster.conf").write_text("spark.master  yarn\n")
    choices = [
        [],
        ["--master", "local[1]"],
        ["--master", "yarn"],
        ["--properties-file", str(tmp_path / "cluster.conf")],
    ]
    bound = [
        "spark.driver.bindAddress=127.0.0.1" in build_submit_command(PROJECT, options, ["demo"])[0]
        for options in choices
    ]
    assert bound == [True, True, False, False]


@pytest.mark.parametrize("master", ["spark://127.0.0.1:7077", "local[2]"])
def test_cluster_deploy_mode_is_refused_where_python_has_none(master):
    with pytest.raises(InputError, match="no cluster deploy mode for Python"):
        build_submit_command(PROJECT, ["--master", master, "--deploy-mode", "cluster"], ["demo"])


def test_cluster_deploy_mode_ships_the_package_the_settings_and_the_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("conf").mkdir()
    Path("conf/mine.toml").write_text('extends = "bykh2012"')
    Path("conf/study.toml").write_text('recipe = "mine.toml"\nmodel = "hdfs:///model"')
    Path("env.tar.gz").touch()
    options = ["--master", "yarn", "--deploy-mode", "cluster", "--files", "own.txt", "--env", "env.tar.gz"]
    words, _ = build_submit_command(PROJECT, options, ["train", "hdfs:///essays", "--study=conf/study.toml"])
    options, (_, *job) = split_at_job(words[1:])
    chosen = parse_properties(options)
    assert chosen["spark.files"] == f"own.txt,{tmp_path.as_uri()}/conf/mine.toml,{tmp_path.as_uri()}/conf/study.toml"
    assert chosen["spark.archives"] == f"{tmp_path.as_uri()}/env.tar.gz#environment"
    assert chosen["spark.pyspark.python"] == "./environment/bin/python"
    assert job[-4:] == ["--recipe", "mine.toml", "--study", "study.toml"]
    with zipfile.ZipFile(chosen["spark.submit.pyFiles"].removeprefix("file://")) as package:
        assert {"nli_spark/cli/__init__.py", "nli_spark/settings/recipes/best.toml"} <= set(package.namelist())


def test_cluster_deploy_mode_refuses_paths_of_this_machine():
    with pytest.raises(InputError, match="cannot reach 'model'"):
        build_submit_command(
            PROJECT, ["--master", "yarn", "--deploy-mode", "cluster"], ["train", "hdfs:///a", "--model", "model"]
        )


@pytest.mark.parametrize("name", ["local", "standalone", "yarn", "kubernetes"])
def test_each_properties_file_makes_a_command(name):
    words, _ = build_submit_command(PROJECT, ["--properties-file", str(PROJECT / f"conf/{name}.conf")], ["versions"])
    assert ("spark.driver.bindAddress=127.0.0.1" in words, "--py-files" in words) == (
        name == "local",
        name in ("yarn", "kubernetes"),
    )


@pytest.mark.spark
def test_a_job_runs_under_the_real_spark_submit_without_its_log(submit, essays, jsonl, tmp_path):
    done = submit("--driver-memory", "1g", "evaluate", jsonl(essays), "--out", "my results")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Runner: spark, since this is under spark-submit" in done.stdout
    assert "Accuracy" in done.stdout
    assert not any(noise in done.stdout for noise in ("WARN", "INFO"))
    assert len(read_csv(tmp_path / "my results" / "predictions.csv")) == len(essays)


@pytest.mark.spark
def test_bad_input_keeps_its_one_line_and_status(submit):
    done = submit("train", "absent.jsonl", "--model", "m")
    assert (done.returncode, done.stdout + done.stderr) == (
        2,
        "nli-spark: There is nothing at absent.jsonl. Check the path.\n",
    )


@pytest.mark.parametrize("words", [["--set", "spark.driver.memory=3g"], ["--set=spark.driver.memory=3g"]])
def test_a_spark_setting_after_the_job_reaches_spark_submit(words):
    options = split_at_job(build_submit_command(PROJECT, [], ["demo", *words])[0][1:])[0]
    assert parse_properties(options)["spark.driver.memory"] == "3g"


def test_a_properties_file_adds_to_the_sites_defaults_and_to_ours(monkeypatch, tmp_path):
    (tmp_path / "spark-defaults.conf").write_text("spark.site.only 1\nspark.both site")
    (tmp_path / "mine.conf").write_text("spark.both mine")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    words, _ = build_submit_command(PROJECT, ["--properties-file", str(tmp_path / "mine.conf")], ["demo"])
    chosen = parse_properties(split_at_job(words[1:])[0])
    assert [chosen[f"spark.{key}"] for key in ("site.only", "both", "driver.bindAddress")] == ["1", "mine", "127.0.0.1"]
