"""Bad corpora and bad usage are refused with a one-line message, and leave no files behind."""

import pytest

from tests.helpers import assert_refused


def document(name, l1="x", text=None):
    return {"id": name, "text": text or f"essay {name}", "l1": l1}


@pytest.mark.parametrize(
    ("rows", "phrases"),
    [
        ([{"id": "1", "words": "hi"}], ["no column 'text'", "'words'"]),
        ([], ["no documents"]),
        ([{"id": "1", "text": "hi"}], ["has an L1"]),
        ([document("1"), document("2")], ["only one L1", "'x'"]),
        ([document("1"), document("1", "y")], ["repeated", "'1'"]),
        ([document("1"), document("2", "y")], ["Too few essays", "--labels"]),
        ([document("1", text="..."), document("2", "y", " ")], ["No documents are left", "empty text: 2"]),
        ([document("1"), ["a list"]], ["corpus.jsonl", "line 2"]),
        ([document("1", ["x", "y"])], ["'l1'", "several values"]),
    ],
)
def test_a_bad_corpus_is_refused_in_one_line_and_leaves_no_files(cli, jsonl, tmp_path, runner, rows, phrases):
    assert_refused(cli("evaluate", jsonl(rows), "--out", "out", *runner, "--scratch", "."), *phrases)
    assert [path.name for path in tmp_path.iterdir()] == ["corpus.jsonl"]


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("evaluate absent.jsonl --out out", "nothing at absent.jsonl"),
        ("evaluate corpus.jsonl", "--out is missing"),
        ("evaluate --out out", "No corpus"),
        ("evaluate corpus.jsonl --out .", "--overwrite"),
        ("evaluate corpus.jsonl --out corpus.jsonl --overwrite", "is a file"),
        ("evaluate corpus.jsonl --out corpus.jsonl/below", "Cannot write"),
        ("evaluate corpus.jsonl --out out --set learner.c=1", "'learner.C'"),
        ("evaluate corpus.jsonl --out out --set learner.C", "name=value"),
        ("evaluate corpus.jsonl --out out --labels Klingon", "'Klingon'"),
        ("evaluate corpus.jsonl --out out --where topic=x", "no column 'topic'"),
        ("evaluate corpus.jsonl --out out --where prompt=x", "No documents are left"),
        ("evaluate corpus.jsonl --out out --protocol fold", "needs a column 'fold'"),
        ("evaluate corpus.jsonl --out out --test corpus.jsonl", "also in the test corpus"),
        ("evaluate corpus.jsonl --out out --frobnicate", "--help"),
        pytest.param("evaluate nonesuch://host/corpus.jsonl --out out", "cannot open", marks=pytest.mark.spark),
        ("predict corpus.jsonl --model . --out p.csv", "no model"),
        ("predict corpus.jsonl --model . --out p.xls", "'.csv'"),
        ("predict . --model . --out corpus.jsonl --overwrite", "is in its folder"),
        ("predict corpus.jsonl --model . --out corpus.jsonl --overwrite", "is the input"),
    ],
)
def test_bad_usage_is_refused_in_one_line_and_leaves_no_files(cli, essays, jsonl, tmp_path, arguments, phrase):
    jsonl(essays)
    assert_refused(cli(*arguments.split()), phrase)
    assert [path.name for path in tmp_path.iterdir()] == ["corpus.jsonl"]


def test_a_truncated_parquet_file_is_named_in_the_error(cli, tmp_path, runner):
    (tmp_path / "cut.parquet").write_bytes(b"PAR1 and no more of it")
    outcome = cli("ngrams", "cut.parquet", "--out", "out", *runner)
    assert_refused(outcome, "cut.parquet", "not a whole Parquet file")
