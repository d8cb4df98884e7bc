"""Tests that each job writes the same files on both runners, and that the local one needs no Java or PySpark."""

import json
import re

import pyarrow.parquet as pq
import pytest

from nli_spark.corpus.synthetic import synthetic_essays
from tests.helpers import ON_EXECUTORS

pytestmark = pytest.mark.spark

FAMILY_OPTIONS = "--recipe cimino2013-lex-morph --set features.word-length.bins=3"
JOBS = {
    "inspect": "inspect corpus.jsonl --json",
    "ngrams": "ngrams corpus.jsonl --out out --set filter.merge_under=45",
    "evaluate": "evaluate corpus.jsonl --out out --mask-names --set protocol.folds=2",
    "by-author": "evaluate corpus.jsonl --out out --by author --recipe bykh2012 --set protocol.folds=2",
    "evidence": "evidence corpus.jsonl --out out --set evidence.min_authors=2",
    "concordance": "concordance corpus.jsonl depend* --out out/lines.csv",
    "sweep": "sweep corpus.jsonl --out out --stream word,ocpos --max-n 2 --set protocol.splits=2",
    "train": f"train corpus.jsonl other.jsonl --model out {FAMILY_OPTIONS}",
    "predict": "predict corpus.jsonl --model model --out out/answers.csv --explain",
    "annotate": "annotate corpus.jsonl other.jsonl --out out --conllu",
    "profile": "profile corpus.jsonl --out out",
    "select": "select corpus.jsonl --out out --recipe best",
    "retrain": "retrain corpus.jsonl --registry out --recipe bykh2012 --held-out 0.3",
}
# Levels 1 and 2 are joined, and one task mines the rest.
ON_SPARK = [*ON_EXECUTORS, "--set", "mining.finish_below=1500"]
RUN_METADATA_KEYS = {"runner", "runner_reason", "joined_levels", "created", "versions", "study", "files", "folder"}


def truncated(essays):
    return [essay | {"text": " ".join(essay["text"].split()[: 40 + index % 10])} for index, essay in enumerate(essays)]


def comparable(record):
    warnings = [warning for warning in record.get("warnings", []) if "no effect" not in warning]
    return {key: value for key, value in record.items() if key not in RUN_METADATA_KEYS} | {"warnings": warnings}


def read_outputs(folder):
    """Return the contents of the output files, without the details of when and where the job ran."""
    contents = {}
    for path in folder.rglob("*"):
        name = re.sub(r"(?<=versions/)[^/]+|data-\w+", "", path.relative_to(folder).as_posix())
        if path.suffix == ".parquet" and path.is_dir():
            contents[name] = pq.read_table(path).to_pylist()
        elif path.suffix == ".json" and path.parent.name != "log":
            contents[name] = comparable(json.loads(path.read_bytes()))
        elif path.suffix in (".csv", ".npy", ".conllu", ".toml", ".tex"):
            contents[name] = path.read_bytes()
    return contents


@pytest.mark.parametrize("job", JOBS)
def test_a_job_gives_the_same_results_on_both_runners(cli, without_java, jsonl, tmp_path, job):
    jsonl(truncated(synthetic_essays(10, 0)))
    jsonl(truncated(synthetic_essays(2, 1, "other")), "other.jsonl")
    if job == "predict":
        assert cli("train", "corpus.jsonl", "--model", "model")[0] == 0
    arguments = JOBS[job].split()

    local_run = without_java("-m", "nli_spark", *arguments, "--cache", "local-cache")
    assert local_run.returncode == 0, local_run.stderr
    assert "Runner: local, since" in local_run.stderr
    local_folder = (tmp_path / "out").rename(tmp_path / "local") if job != "inspect" else None
    status, output, log = cli(*arguments, "--cache", "spark-cache", *ON_SPARK)
    assert status == 0, log
    assert "Runner: spark, since it was asked for" in log

    if local_folder:
        assert read_outputs(local_folder)
        assert read_outputs(local_folder) == read_outputs(tmp_path / "out")
    else:
        assert comparable(json.loads(local_run.stdout)) == comparable(json.loads(output))


def test_run_json_records_the_runner_and_the_number_of_joined_levels(cli, jsonl, tmp_path):
    corpus = jsonl([{"text": "a b c d e f"}, {"text": "a b c d e g"}])
    joins = ["--runner", "spark", "--set", "mining.finish_below=7"]  # the levels have 10, 8, 6, 4 and 2 occurrences
    assert cli("ngrams", corpus, "--out", "local")[0] == 0
    assert cli("ngrams", corpus, "--out", "spark", *joins)[0] == 0
    records = [json.loads((tmp_path / name / "run.json").read_bytes()) for name in ("local", "spark")]
    assert [(record["runner"], record["joined_levels"]) for record in records] == [("local", 0), ("spark", 2)]


def test_smoke_a_model_mined_with_spark_joins_equals_one_from_the_local_runner(cli, jsonl, tmp_path):
    train = ["train", jsonl(truncated(synthetic_essays(10, 0))), "--set", "features.tokens.n_max=4", "--model"]
    assert cli(*train, "local")[0] == 0
    assert cli(*train, "spark", *ON_SPARK)[0] == 0
    assert read_outputs(tmp_path / "local") == read_outputs(tmp_path / "spark")
