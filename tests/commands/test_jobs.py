"""End-to-end tests of `evaluate`, `sweep`, `train`, `predict` and `demo` on synthetic essays."""

import io
import json
import re

import pyarrow.parquet as pq
import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from tests.helpers import ON_EXECUTORS, read_csv


@pytest.mark.scenario
@pytest.mark.figures
def test_evaluate_writes_scores_predictions_splits_and_its_record(cli, essays, jsonl, tmp_path):
    corpus = jsonl([*essays, {"id": "blank", "text": " ", "l1": "synthetic-A"}, {"id": "unlabelled", "text": "Hi"}])
    status, output, _ = cli("evaluate", corpus, "--out", "out", "--seed", "7")
    assert status == 0
    assert "5 stratified folds" in output
    assert "Left out 2 documents (empty text: 1; no L1: 1)" in output
    out = tmp_path / "out"
    results, record = (json.loads((out / name).read_bytes()) for name in ("results.json", "run.json"))
    predictions = read_csv(out / "predictions.csv")
    assert list(predictions[0])[:5] == ["id", "l1", "predicted", "fold", "confidence"]
    assert results["accuracy"] == sum(row["l1"] == row["predicted"] for row in predictions) / 100
    assert results["baselines"] == {"majority": 0.2, "random": 0.2}
    assert len(read_csv(out / "splits.csv")) == 5 * 100
    assert record["seed"] == 7
    assert record["versions"]["nli-spark"] == nli_spark.__version__
    assert record["data"]["documents"] == 100
    report = (out / "report.html").read_text()
    assert {source[:10] for source in re.findall(r'src="([^"]*)', report)} == {"data:image"}
    assert set(re.findall(r'href="([^"]*)', report)) == {"evidence.html", "#notes"}


def test_sweep_scores_each_n_and_each_interval_on_both_test_sets(cli, essays, jsonl, tmp_path):
    other = jsonl(synthetic_essays(4, seed=9, prefix="other"), "other.jsonl")
    options = ["--max-n", "3", "--stream", "word", "--set", "protocol.splits=2"]
    assert cli("sweep", jsonl(essays), "--test", other, "--out", "out", *options)[0] == 0
    rows = read_csv(tmp_path / "out" / "results.csv")
    assert list(rows[0]) == ["stream", "n_min", "n_max", "split", "test_set", "features", "accuracy"]
    assert len(rows) == 5 * 2 * 2
    features = {(row["n_min"], row["n_max"]): int(row["features"]) for row in rows if row["split"] == "2"}
    assert features["1", "3"] == features["1", "1"] + features["2", "2"] + features["3", "3"]
    assert {row["test_set"] for row in rows} == {"same-corpus", "cross-corpus"}
    assert "Confusion matrix" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.spark
def test_predict_gives_the_same_rows_in_every_format_with_or_without_spark(cli, essays, jsonl, tmp_path, without_java):
    assert cli("train", jsonl(essays), "--model", "model")[0] == 0
    new = jsonl([{"id": "z", "text": essays[0]["text"]}, {"id": "007", "text": ""}, *essays[50:53]], "new.jsonl")
    process = without_java("-m", "nli_spark", "predict", new, "--model", "model", "--out", "p.jsonl")
    assert process.returncode == 0, process.stderr
    assert cli("predict", new, "--model", "model", "--out", "p.parquet", *ON_EXECUTORS)[0] == 0
    assert cli("predict", new, "--model", "model", "--out", "p.csv")[0] == 0

    rows = [json.loads(line) for line in (tmp_path / "p.jsonl").read_text().splitlines()]
    assert [(row["id"], row["predicted"]) for row in rows[:2]] == [("z", "synthetic-A"), ("007", None)]
    assert pq.read_table(tmp_path / "p.parquet").to_pylist() == rows
    assert read_csv(tmp_path / "p.csv") == [
        {key: "" if value is None else str(value) for key, value in row.items()} for row in rows
    ]


@pytest.mark.parametrize(
    ("options", "documents"),
    [([], 60), (["--set", "allow=shared-authors"], 80), (["--set", "train.include_test=true"], 100)],
)
def test_train_excludes_test_rows_and_their_authors_unless_asked_to_include_them(
    cli, essays, jsonl, tmp_path, options, documents
):
    rows = [essay | {"split": "train" if number % 5 else "test"} for number, essay in enumerate(essays)]
    _, output, _ = cli("train", jsonl(rows), "--model", "model", *options)
    assert nli_spark.load_model(tmp_path / "model").record["data"]["documents"] == documents
    assert ("were not trained on" in output) == (documents < 100)


@pytest.mark.spark
def test_every_path_may_be_a_hadoop_uri(cli, essays, mounted, jsonl, tmp_path):
    folder, uri = mounted / "uris", "viewfs://test/data/uris"
    jsonl(essays, folder / "corpus.jsonl")
    arguments = [f"{uri}/corpus.jsonl", "--scratch", f"{uri}/scratch"]
    assert cli("ngrams", *arguments, "--out", f"{uri}/ngrams", "--max-n", "2", "--set", "read.driver_mb=0")[0] == 0
    assert cli("train", *arguments, "--model", f"{uri}/model")[0] == 0
    assert cli("predict", *arguments, "--model", f"{uri}/model", "--out", f"{uri}/p.csv")[0] == 0
    assert [row["predicted"] for row in read_csv(folder / "p.csv")] == [essay["l1"] for essay in essays]
    assert nli_spark.load_vectors(folder / "ngrams").ids == [essay["id"] for essay in essays]
    assert not list((folder / "scratch").iterdir())


@pytest.mark.scenario
def test_the_demo_says_everywhere_that_it_is_synthetic(cli, tmp_path):
    status, output, _ = cli("demo", "--set", "protocol.splits=2", "--set", "sweep.max_n=2")
    out = tmp_path / "nli-spark-demo"
    assert status == 0
    assert len(nli_spark.load_model(out / "model").labels) == len(read_csv(out / "predictions.csv")) == 5
    files = [out / "report.html", out / "predictions.csv", out / "run.json", *out.glob("figures/*.svg")]
    assert all("synthetic" in text.lower() for text in [output, *(file.read_text() for file in files)])


@pytest.mark.scenario
@pytest.mark.figures
def test_a_sweep_gives_each_test_set_its_own_majority_baseline(cli, essays, jsonl, tmp_path):
    # The training set is balanced, so the first L1 is its majority. That is 20% of one test set and 50% of the other.
    two_l1s = [essay for essay in synthetic_essays(4, seed=3, prefix="other") if essay["l1"] <= "synthetic-B"]
    options = ["--max-n", "2", "--stream", "word", "--set", "protocol.splits=2"]
    status, output, _ = cli("sweep", jsonl(essays), "--test", jsonl(two_l1s, "other.jsonl"), "--out", "out", *options)
    assert status == 0
    assert "same-corpus majority 20.0%, cross-corpus majority 50.0%, random 20.0%" in " ".join(output.split())
    for chart in ("accuracy-interval", "cross-corpus-word"):
        assert "cross-corpus majority baseline" in (tmp_path / "out" / "figures" / f"{chart}.svg").read_text()


def test_predict_reads_standard_input_and_prints_the_prediction(cli, essays, jsonl, monkeypatch):
    assert cli("train", jsonl(essays), "--model", "model")[0] == 0
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(essays[-1]["text"].encode())))
    status, output, _ = cli("predict", "-", "--model", "model")
    assert status == 0
    assert re.search(rf"stdin +{essays[-1]['l1']} ", output)
