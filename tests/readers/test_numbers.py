"""Tests of how numeric cells are read, compared and filtered."""

import pandas as pd
import pytest

import nli_spark

SCORES = ["30", "30.0", "30.00", "30,0", "4", "31.5", "100", "030", "n/a"]


@pytest.fixture
def scored(tmp_path):
    path = tmp_path / "scored.csv"
    pd.DataFrame({"id": SCORES, "text": [f"Text {n}." for n in range(len(SCORES))], "score": SCORES}).to_csv(path)
    return path


@pytest.mark.parametrize(
    ("wanted", "kept"),
    [
        (["30.0"], 4),
        (["30,00"], 4),
        (["030"], 1),
        (["4", "n/a"], 2),
        ([">=30.5"], 2),
        (["<=30"], 6),
        ([">=5", "<=40"], 6),
    ],
)
def test_a_filter_compares_numbers_as_numbers_and_codes_as_text(scored, wanted, kept):
    assert nli_spark.inspect(scored, settings={"filter.where.score": wanted}).facts["kept"] == kept


def test_the_where_option_accepts_numeric_bounds(cli, scored):
    assert '"kept": 2' in cli("inspect", scored, "--where", "score>=31", "--json")[1]


def test_a_numeric_bound_refuses_a_comma_that_may_be_a_thousands_separator():
    rows = [{"text": "One text.", "words": "1,200"}, {"text": "Another.", "words": "900"}]
    with pytest.raises(nli_spark.InputError, match="thousands"):
        nli_spark.inspect(rows, settings={"filter.where.words": ">=1000"})


def test_different_spellings_of_a_number_are_the_same_label_and_level():
    cells = ["1", "1.0", "1", "2", "2,0", "2"]
    facts = nli_spark.inspect([{"text": f"Text {n}.", "l1": cell, "level": cell} for n, cell in enumerate(cells)]).facts
    assert facts["labels"] == facts["levels"] == {"1": 3, "2": 3}


def test_read_corpus_keeps_codes_as_text_and_converts_other_numbers(tmp_path):
    columns = {"text": ["One.", "Two.", "Three."], "code": ["007", "7", "1e3"], "mark": ["2,5", "", "4"]}
    pd.DataFrame(columns).to_csv(tmp_path / "essays.csv", index=False)
    frame = nli_spark.read_corpus(tmp_path / "essays.csv").set_index("text").loc[columns["text"]]
    assert frame["code"].tolist() == columns["code"]
    assert frame["mark"].fillna(0).tolist() == [2.5, 0, 4]
