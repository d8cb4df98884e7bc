"""Tests of reading corrected texts, and of scoring models on corrected or shortened test texts."""

import json
from pathlib import Path

import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from nli_spark.text.edits import EDITS_COLUMN, Edit, apply_edits
from tests.helpers import assert_refused, read_csv

M2 = """S Yesterday I go to shop and bought a the milk
A 1 1|||M:PUNCT|||,|||REQUIRED|||-NONE-|||0
A 2 3|||R:VERB:TENSE|||went|||REQUIRED|||-NONE-|||0
A 4 4|||M:DET|||the|||REQUIRED|||-NONE-|||0
A 7 8|||U:DET||||||REQUIRED|||-NONE-|||0
A 10 10|||M:OTHER|||there|||REQUIRED|||-NONE-|||0
"""
CORRECTED_M2 = "Yesterday , I went to the shop and bought the milk there"


@pytest.fixture(scope="module")
def essays_with_errors():
    """Return essays whose L1 shows only in a misspelling, which their corrected versions lack. Every fifth has none."""
    rows = []
    for row, essay in enumerate(synthetic_essays(80, seed=4)[:80]):
        label, error = [("xx", "becuase"), ("yy", "becouse")][row // 2 % 2]
        text = essay["text"].replace(". ", " WORD. ")
        corrected = text.replace("WORD", "because") if row % 5 else None
        rows.append(essay | {"l1": label, "text": text.replace("WORD", error), "corrected": corrected})
    return rows


@pytest.mark.scenario
def test_every_recipe_is_scored_on_corrected_and_on_cut_texts(cli, jsonl, essays_with_errors, runner):
    evaluate = ["evaluate", jsonl(essays_with_errors), "--recipe", "bykh2012,best-v1", "--set", "protocol.folds=2"]
    assert cli(*evaluate, "--out", "plain")[0] == 0
    assert cli(*evaluate, "--out", "out", "--corrected-texts", "--set", "evaluate.cut_to=3", *runner)[0] == 0
    results = json.loads(Path("out/results.json").read_text())
    assert [row["predicted"] for row in read_csv("out/predictions.csv")] == [
        row["predicted"] for row in read_csv("plain/predictions.csv")
    ]
    assert results["corrected_texts"] == results["recipes"]["bykh2012"]["corrected_texts"]
    for system in results["recipes"].values():
        corrected, (cut,) = system["corrected_texts"], system["cut_texts"]
        assert corrected["texts"] == 64
        assert corrected["as_written"]["accuracy"] > 0.9 > 0.7 > max(corrected["accuracy"], cut["accuracy"])
    assert len(read_csv("out/tables/corrected-texts.csv")) == 4


def test_a_corpus_without_corrections_cannot_be_scored_as_corrected(cli, jsonl, essays):
    assert_refused(cli("evaluate", jsonl(essays), "--out", "out", "--corrected-texts"), "no test text has any")


def test_edits_give_the_corrected_text_as_a_column_and_as_the_text(folder):
    path = folder({"essay.m2": M2}) / "essay.m2"
    assert nli_spark.read_corpus(path)["corrected"].tolist() == [CORRECTED_M2]
    as_corrected = nli_spark.read_corpus(path, columns={"text": "corrected"})
    assert as_corrected["text"].tolist() == [CORRECTED_M2]
    assert EDITS_COLUMN not in as_corrected


def test_a_named_column_of_corrections_can_be_read_as_the_text():
    rows = [{"text": "I has it.", "teacher": "I have it."}]
    frame = nli_spark.read_corpus(rows, columns={"text": "corrected", "corrected": "teacher"})
    assert frame["text"].tolist() == ["I have it."]


def test_the_corrected_column_of_read_corpus_keeps_the_error_codes_until_it_is_changed(folder):
    frame = nli_spark.read_corpus(folder({"essay.m2": M2}) / "essay.m2")

    def n_lines(table, query):
        return len(nli_spark.concordance(table, query, stream="error").to_frame())

    assert n_lines(frame, "M:DET") == 1
    assert n_lines(frame.assign(corrected=frame["text"].str.replace("to shop", "to a shop")), "M:DET") == 0
    with pytest.raises(nli_spark.InputError, match="do not match its characters"):
        n_lines(frame.assign(text=frame["text"].str.lower()), "M:DET")


@pytest.mark.parametrize(
    ("text", "edit", "expected"),
    [
        ("I went shop", Edit(6, 6, "to the", "MT"), "I went to the shop"),
        ("I went shop", Edit(7, 7, "to the", "MT"), "I went to the shop"),
        ("Well I did", Edit(4, 4, ",", "MP"), "Well, I did"),
        ("I did do it", Edit(2, 5, "", "UV"), "I do it"),
        ("two cat sat", Edit(5, 5, "o", "S"), "two coat sat"),
        ("我去学校", Edit(2, 2, "了", "M"), "我去了学校"),
    ],
)
def test_an_annotators_edit_is_applied_with_the_spaces_that_it_needs(text, edit, expected):
    assert apply_edits(text, [edit]) == expected


def test_a_missing_value_in_the_corrected_column_is_not_read_as_a_text():
    rows = [{"text": "He go.", "corrected": cell} for cell in ("He goes.", "NA", "NULL")]
    texts = nli_spark.read_corpus(rows, columns={"text": "corrected"})["text"]
    assert [text for text in texts if text] == ["He goes."]
