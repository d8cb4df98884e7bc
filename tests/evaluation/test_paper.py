"""The two study files of Bykh & Meurers, on synthetic essays."""

from pathlib import Path

import pytest

from nli_spark.corpus.synthetic import LABELS, synthetic_essays
from nli_spark.report.export import latex_bytes
from nli_spark.report.table import Table
from tests.helpers import configured, read_csv

FIRST, SECOND = (Path(__file__).parents[2] / "conf" / f"bykh2012-study{number}.toml" for number in (1, 2))
SMALL = [
    "--labels",
    ",".join(LABELS[:3]),
    "--set",
    "protocol.train_size=8",
    "--set",
    "protocol.test_size=4",
    "--set",
    "protocol.splits=3",
    "--max-n",
    "3",
]


def names(folder, suffix):
    return {path.stem for path in folder.glob(f"*.{suffix}")}


def test_the_files_hold_the_papers_sampling():
    first, second = (configured("sweep", study=study).study for study in (FIRST, SECOND))
    assert (len(first.filter.labels), first.filter.min_words, first.filter.max_words) == (7, 500, 1000)
    assert [(one.protocol.splits, one.protocol.train_size, one.protocol.test_size) for one in (first, second)] == [
        (10, 70, 25),
        (10, 140, 70),
    ]
    assert [(source.filter.sample, source.filter.merge_pairs) for source in second.test] == [
        (70, True),
        (70, False),
        (70, False),
    ]


@pytest.mark.figures
def test_the_first_study_takes_one_sample_to_its_longest_ngram(cli, essays, jsonl, tmp_path):
    assert cli("sweep", jsonl(essays), "--study", FIRST, "--out", "out", *SMALL, "--set", "filter.min_words=1")[0] == 0
    out = tmp_path / "out"
    rows = [row for row in read_csv(out / "results.csv") if row["stream"] == "word"]
    longest = {split: max(int(row["n_max"]) for row in rows if row["split"] == split) for split in "123"}
    assert longest["1"] > longest["2"] == longest["3"] == 3
    assert all(int(row["features"]) > 0 for row in rows)
    assert {row["n_max"] for row in read_csv(out / "summary.csv")} == {"1", "2", "3"}
    figures = {
        f"{one}{two}-{three}"
        for one in ("", "first-")
        for two in ("features", "accuracy")
        for three in ("single", "interval")
    }
    assert names(out / "figures", "svg") == names(out / "figures", "pdf") == figures
    assert (
        names(out / "tables", "csv")
        == names(out / "tables", "tex")
        == {"best", "first-best", "first-confusion", "confusion-same-corpus"}
    )


@pytest.mark.figures
def test_the_second_study_draws_its_other_test_set_from_single_l1_corpora(cli, essays, jsonl, tmp_path):
    study = SECOND.read_text().replace("sample = 70", "sample = 3").replace("corpora/icle", jsonl(essays))
    others = synthetic_essays(8, seed=3, prefix="other")
    for name, paper, label in zip(["noce", "use", "hkust"], ["Spanish", "Swedish", "Chinese"], LABELS, strict=False):
        texts = [{"text": essay["text"]} for essay in others if essay["l1"] == label]
        study = study.replace(f"corpora/{name}", jsonl(texts, f"{name}.jsonl")).replace(
            f'label = "{paper}"', f'label = "{label}"'
        )
    (tmp_path / "study.toml").write_text(study)
    assert cli("sweep", "--study", "study.toml", "--out", "out", *SMALL)[0] == 0
    out = tmp_path / "out"
    tested = [row for row in read_csv(out / "splits.csv") if (row["split"], row["side"]) == ("2", "cross-corpus")]
    assert sorted((row["source"], "+" in row["id"]) for row in tested) == sorted(
        [("noce", True), ("use", False), ("hkust", False)] * 3
    )
    assert len(read_csv(out / "results.csv")) == 3 * 2 * 3 * 2  # samples, streams, intervals, test sets
    best = {
        row["test_set"]: float(row["accuracy_mean"])
        for row in read_csv(out / "tables" / "best.csv")
        if row["stream"] == "word"
    }
    assert float(read_csv(out / "tables" / "drop.csv")[0]["drop"]) == pytest.approx(
        best["same-corpus"] - best["cross-corpus"]
    )
    assert names(out / "figures", "pdf") >= {"accuracy-interval", "cross-corpus-word", "cross-corpus-ocpos"}


def test_latex_shows_a_label_as_text():
    table = latex_bytes(Table("50%", ["L1", "n"], [[r"\input{x}&_", "[1, 2]"]]), "").decode()
    assert r"\textbackslash{}input\{x\}\&\_ & {[}1, 2] \\" in table
    assert r"\caption{50\%}" in table
