"""Each job gives the same files on both runners, and on the local one it needs neither Java nor PySpark."""

import json
import re

import pyarrow.parquet as pq
import pytest

from nli_spark.corpus.synthetic import synthetic_essays
from tests.helpers import ON_EXECUTORS

pytestmark = pytest.mark.spark

FAMILIES = "--recipe cimino2013-lex-morph --set features.word-length.bins=3"
JOBS = {
    "inspect": "inspect corpus.jsonl --json",
    "ngrams": "ngrams corpus.jsonl --out out --set filter.merge_under=45",
    "evaluate": "evaluate corpus.jsonl --out out --mask-names --set protocol.folds=2",
    "by-author": "evaluate corpus.jsonl --out out --by author --recipe bykh2012 --set protocol.folds=2",
    "evidence": "evidence corpus.jsonl --out out --set evidence.min_authors=2",
    "concordance": "concordance corpus.jsonl depend* --out out/lines.csv",
    "sweep": "sweep corpus.jsonl --out out --stream word,ocpos --max-n 2 --set protocol.splits=2",
    "train": f"train corpus.jsonl other.jsonl --model out {FAMILIES}",
    "predict": "predict corpus.jsonl --model model --out out/answers.csv --explain",
    "annotate": "annotate corpus.jsonl other.jsonl --out out --conllu",
    "profile": "profile corpus.jsonl --out out",
    "select": "select corpus.jsonl --out out --recipe best",
    "retrain": "retrain corpus.jsonl --registry out --recipe bykh2012 --held-out 0.3",
}
# Levels 1 and 2 are joined, and one task mines the rest.
ON_SPARK = [*ON_EXECUTORS, "--set", "mining.finish_below=1500"]
ABOUT_THE_RUN = {"runner", "runner_reason", "joined_levels", "created", "versions", "study", "files", "folder"}


def shortened(essays):
    return [essay | {"text": " ".join(essay["text"].split()[: 40 + place % 10])} for place, essay in enumerate(essays)]


def comparable(record):
    warnings = [warning for warning in record.get("warnings", []) if "no effect" not in warning]
    return {key: value for key, value in record.items() if key not in ABOUT_THE_RUN} | {"warnings": warnings}


def results(folder):
    """What the files say, apart from when and where the job ran."""
    found = {}
    for path in folder.rglob("*"):
        name = re.sub(r"(?<=versions/)[^/]+|data-\w+", "", path.relative_to(folder).as_posix())
        if path.suffix == ".parquet" and path.is_dir():
            found[name] = pq.read_table(path).to_pylist()
        elif path.suffix == ".json" and path.parent.name != "log":
            found[name] = comparable(json.loads(path.read_bytes()))
        elif path.suffix in (".csv", ".npy", ".conllu", ".toml", ".tex"):
            found[name] = path.read_bytes()
    return found


@pytest.mark.parametrize("job", JOBS)
def test_a_job_gives_the_same_on_both_runners(cli, without_java, jsonl, tmp_path, job):
    jsonl(shortened(synthetic_essays(10, 0)))
    jsonl(shortened(synthetic_essays(2, 1, "other")), "other.jsonl")
    if job == "predict":
        assert cli("train", "corpus.jsonl", "--model", "model")[0] == 0
    words = JOBS[job].split()

    alone = without_java("-m", "nli_spark", *words, "--cache", "local-cache")
    assert (alone.returncode, "Runner: local, since" in alone.stderr) == (0, True), alone.stderr
    local = (tmp_path / "out").rename(tmp_path / "local") if job != "inspect" else None
    status, shown, log = cli(*words, "--cache", "spark-cache", *ON_SPARK)
    assert (status, "Runner: spark, since it was asked for" in log) == (0, True), log

    if local:
        assert results(local)
        assert results(local) == results(tmp_path / "out")
    else:
        assert comparable(json.loads(alone.stdout)) == comparable(json.loads(shown))


def test_the_record_names_the_runner_and_the_levels_that_it_joined(cli, jsonl, tmp_path):
    corpus = jsonl([{"text": "a b c d e f"}, {"text": "a b c d e g"}])
    joins = ["--runner", "spark", "--set", "mining.finish_below=7"]  # the levels have 10, 8, 6, 4 and 2 occurrences
    assert cli("ngrams", corpus, "--out", "local")[0] == cli("ngrams", corpus, "--out", "spark", *joins)[0] == 0
    records = [json.loads((tmp_path / name / "run.json").read_bytes()) for name in ("local", "spark")]
    assert [(one["runner"], one["joined_levels"]) for one in records] == [("local", 0), ("spark", 2)]


def test_smoke_a_model_from_joined_levels_equals_the_local_runners(cli, jsonl, tmp_path):
    train = ["train", jsonl(shortened(synthetic_essays(10, 0))), "--set", "features.tokens.n_max=4", "--model"]
    assert cli(*train, "local")[0] == cli(*train, "spark", *ON_SPARK)[0] == 0
    assert results(tmp_path / "local") == results(tmp_path / "spark")
