"""Tests of spark-submit.sh, the command that it builds, and the entry points in jobs/."""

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
    return lambda *arguments: subprocess.run(
        [script, *arguments], cwd=tmp_path, capture_output=True, text=True, check=False
    )


def test_each_entry_point_runs_the_job_that_it_is_named_after():
    files = {path.stem: path.read_text() for path in (PROJECT / "jobs").glob("*.py")}
    assert not files.keys() & sys.stdlib_module_names
    del files["any_job"]
    assert len(files) == 18
    for name, program in files.items():
        job = name.removesuffix("_job").replace("_", "-")
        assert job in JOBS
        assert f'main(["{job}", ' in program


def test_the_job_is_the_first_argument_that_is_not_an_option_or_its_value():
    arguments = ["--name", "train", "-v", "--master=yarn", "sweep", "corpus", "--out", "x"]
    assert split_at_job(arguments) == (["--name", "train", "-v", "--master", "yarn"], ["sweep", "corpus", "--out", "x"])


def test_only_a_local_master_is_bound_to_the_loopback_address(tmp_path):
    (tmp_path / "cluster.conf").write_text("spark.master  yarn\n")

    def binds_to_loopback(*options):
        arguments, _ = build_submit_command(PROJECT, list(options), ["demo"])
        return "spark.driver.bindAddress=127.0.0.1" in arguments

    assert binds_to_loopback()
    assert binds_to_loopback("--master", "local[1]")
    assert not binds_to_loopback("--master", "yarn")
    assert not binds_to_loopback("--properties-file", str(tmp_path / "cluster.conf"))


@pytest.mark.parametrize("master", ["spark://127.0.0.1:7077", "local[2]"])
def test_cluster_deploy_mode_is_refused_on_masters_that_do_not_support_it_for_python(master):
    with pytest.raises(InputError, match="no cluster deploy mode for Python"):
        build_submit_command(PROJECT, ["--master", master, "--deploy-mode", "cluster"], ["demo"])


def test_cluster_deploy_mode_ships_the_package_the_settings_and_the_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("conf").mkdir()
    Path("conf/mine.toml").write_text('extends = "bykh2012"')
    Path("conf/study.toml").write_text('recipe = "mine.toml"\nmodel = "hdfs:///model"')
    Path("env.tar.gz").touch()
    options = ["--master", "yarn", "--deploy-mode", "cluster", "--files", "own.txt", "--env", "env.tar.gz"]
    arguments, _ = build_submit_command(PROJECT, options, ["train", "hdfs:///essays", "--study=conf/study.toml"])
    options, (_, *job) = split_at_job(arguments[1:])
    properties = parse_properties(options)
    assert (
        properties["spark.files"] == f"own.txt,{tmp_path.as_uri()}/conf/mine.toml,{tmp_path.as_uri()}/conf/study.toml"
    )
    assert properties["spark.archives"] == f"{tmp_path.as_uri()}/env.tar.gz#environment"
    assert properties["spark.pyspark.python"] == "./environment/bin/python"
    assert job[-4:] == ["--recipe", "mine.toml", "--study", "study.toml"]
    with zipfile.ZipFile(properties["spark.submit.pyFiles"].removeprefix("file://")) as package:
        assert {"nli_spark/cli/__init__.py", "nli_spark/settings/recipes/best.toml"} <= set(package.namelist())


def test_cluster_deploy_mode_refuses_local_paths():
    with pytest.raises(InputError, match="cannot reach 'model'"):
        build_submit_command(
            PROJECT, ["--master", "yarn", "--deploy-mode", "cluster"], ["train", "hdfs:///a", "--model", "model"]
        )


@pytest.mark.parametrize("name", ["local", "standalone", "yarn", "kubernetes"])
def test_each_bundled_properties_file_builds_a_command(name):
    arguments, _ = build_submit_command(
        PROJECT, ["--properties-file", str(PROJECT / f"conf/{name}.conf")], ["versions"]
    )
    assert ("spark.driver.bindAddress=127.0.0.1" in arguments) == (name == "local")
    assert ("--py-files" in arguments) == (name in ("yarn", "kubernetes"))


@pytest.mark.spark
def test_a_job_runs_under_the_real_spark_submit_without_spark_log_messages(submit, essays, jsonl, tmp_path):
    process = submit("--driver-memory", "1g", "evaluate", jsonl(essays), "--out", "my results")
    assert process.returncode == 0
    assert process.stderr == ""
    assert "Runner: spark, since this is under spark-submit" in process.stdout
    assert "Accuracy" in process.stdout
    assert not any(noise in process.stdout for noise in ("WARN", "INFO"))
    assert len(read_csv(tmp_path / "my results" / "predictions.csv")) == len(essays)


@pytest.mark.spark
def test_bad_input_gives_one_line_and_status_2_under_spark_submit(submit):
    process = submit("train", "absent.jsonl", "--model", "m")
    assert process.returncode == 2
    assert process.stdout + process.stderr == "nli-spark: There is nothing at absent.jsonl. Check the path.\n"


@pytest.mark.parametrize("arguments", [["--set", "spark.driver.memory=3g"], ["--set=spark.driver.memory=3g"]])
def test_a_spark_setting_after_the_job_reaches_spark_submit(arguments):
    options = split_at_job(build_submit_command(PROJECT, [], ["demo", *arguments])[0][1:])[0]
    assert parse_properties(options)["spark.driver.memory"] == "3g"


def test_a_properties_file_is_merged_with_the_site_defaults_and_our_own(monkeypatch, tmp_path):
    (tmp_path / "spark-defaults.conf").write_text("spark.site.only 1\nspark.both site")
    (tmp_path / "mine.conf").write_text("spark.both mine")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    arguments, _ = build_submit_command(PROJECT, ["--properties-file", str(tmp_path / "mine.conf")], ["demo"])
    properties = parse_properties(split_at_job(arguments[1:])[0])
    assert properties["spark.site.only"] == "1"
    assert properties["spark.both"] == "mine"
    assert properties["spark.driver.bindAddress"] == "127.0.0.1"
