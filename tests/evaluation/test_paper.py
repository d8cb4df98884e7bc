"""Tests of the two study files that replicate Bykh & Meurers (2012), on synthetic essays."""

from pathlib import Path

import pytest

from nli_spark.corpus.synthetic import LABELS, synthetic_essays
from nli_spark.report.export import latex_bytes
from nli_spark.report.table import Table
from tests.helpers import configured, read_csv

FIRST_STUDY, SECOND_STUDY = (Path(__file__).parents[2] / "conf" / f"bykh2012-study{number}.toml" for number in (1, 2))
SMALL_RUN_OPTIONS = [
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


def file_stems(folder, suffix):
    return {path.stem for path in folder.glob(f"*.{suffix}")}


def test_the_study_files_specify_the_sampling_of_the_paper():
    first, second = (configured("sweep", study=study).study for study in (FIRST_STUDY, SECOND_STUDY))
    assert len(first.filter.labels) == 7
    assert first.filter.min_words == 500
    assert first.filter.max_words == 1000
    protocols = first.protocol, second.protocol
    assert [protocol.splits for protocol in protocols] == [10, 10]
    assert [protocol.train_size for protocol in protocols] == [70, 140]
    assert [protocol.test_size for protocol in protocols] == [25, 70]
    assert [(source.filter.sample, source.filter.merge_pairs) for source in second.test] == [
        (70, True),
        (70, False),
        (70, False),
    ]


@pytest.mark.scenario
@pytest.mark.figures
def test_the_first_study_sweeps_one_sample_up_to_its_longest_ngram(cli, essays, jsonl, tmp_path):
    assert (
        cli(
            "sweep",
            jsonl(essays),
            "--study",
            FIRST_STUDY,
            "--out",
            "out",
            *SMALL_RUN_OPTIONS,
            "--set",
            "filter.min_words=1",
        )[0]
        == 0
    )
    out = tmp_path / "out"
    rows = [row for row in read_csv(out / "results.csv") if row["stream"] == "word"]
    longest = {split: max(int(row["n_max"]) for row in rows if row["split"] == split) for split in "123"}
    assert longest["1"] > longest["2"] == longest["3"] == 3
    assert all(int(row["features"]) > 0 for row in rows)
    assert {row["n_max"] for row in read_csv(out / "summary.csv")} == {"1", "2", "3"}
    figures = {
        f"{prefix}{measure}-{mode}"
        for prefix in ("", "first-")
        for measure in ("features", "accuracy")
        for mode in ("single", "interval")
    }
    assert file_stems(out / "figures", "svg") == file_stems(out / "figures", "pdf") == figures
    assert (
        file_stems(out / "tables", "csv")
        == file_stems(out / "tables", "tex")
        == {"best", "first-best", "first-confusion", "confusion-same-corpus"}
    )


@pytest.mark.scenario
@pytest.mark.figures
def test_the_second_study_draws_its_cross_corpus_test_set_from_single_l1_corpora(cli, essays, jsonl, tmp_path):
    study = SECOND_STUDY.read_text().replace("sample = 70", "sample = 3").replace("corpora/icle", jsonl(essays))
    others = synthetic_essays(8, seed=3, prefix="other")
    for name, paper, label in zip(["noce", "use", "hkust"], ["Spanish", "Swedish", "Chinese"], LABELS, strict=False):
        texts = [{"text": essay["text"]} for essay in others if essay["l1"] == label]
        study = study.replace(f"corpora/{name}", jsonl(texts, f"{name}.jsonl")).replace(
            f'label = "{paper}"', f'label = "{label}"'
        )
    (tmp_path / "study.toml").write_text(study)
    assert cli("sweep", "--study", "study.toml", "--out", "out", *SMALL_RUN_OPTIONS)[0] == 0
    out = tmp_path / "out"
    test_rows = [row for row in read_csv(out / "splits.csv") if (row["split"], row["side"]) == ("2", "cross-corpus")]
    assert sorted((row["source"], "+" in row["id"]) for row in test_rows) == sorted(
        [("noce", True), ("use", False), ("hkust", False)] * 3
    )
    # There is one row for each combination of sample, stream, n-gram range and test set.
    assert len(read_csv(out / "results.csv")) == 3 * 2 * 3 * 2
    best = {
        row["test_set"]: float(row["accuracy_mean"])
        for row in read_csv(out / "tables" / "best.csv")
        if row["stream"] == "word"
    }
    assert float(read_csv(out / "tables" / "drop.csv")[0]["drop"]) == pytest.approx(
        best["same-corpus"] - best["cross-corpus"]
    )
    assert file_stems(out / "figures", "pdf") >= {"accuracy-interval", "cross-corpus-word", "cross-corpus-ocpos"}


def test_latex_special_characters_in_a_table_are_escaped():
    table = latex_bytes(Table("50%", ["L1", "n"], [[r"\input{x}&_", "[1, 2]"]]), "").decode()
    assert r"\textbackslash{}input\{x\}\&\_ & {[}1, 2] \\" in table
    assert r"\caption{50\%}" in table
