"""Tests of aligning, classifying and reading the corrections of a text."""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nli_spark
from nli_spark.text.edits import align_edits, apply_edits
from nli_spark.text.error_types import classify_errors, describe_error_code

PIECES = ["the", "The", "a", "lot", "cat", "cats", "é", "e\u0301", "猫", ",", ".", "'", " ", " ", "  ", "\n", "\u200b"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=30).map("".join) | st.text(max_size=20)


@given(TEXTS, TEXTS)
def test_applying_the_aligned_edits_gives_the_corrected_text(text, corrected):
    edits = align_edits(text, corrected)
    assert apply_edits(text, edits) == corrected
    assert bool(edits) == (text != corrected)


def test_aligned_edits_reproduce_every_corrected_text_in_cows_l2h(corpora):
    essays = pd.concat(pd.read_csv(file, dtype=str) for file in (corpora / "cowsl2h/csv").glob("*.csv"))
    pairs = essays[["essay", "corrected1"]].dropna().to_numpy()
    assert len(pairs) > 2000
    assert [text for text, corrected in pairs if apply_edits(text, align_edits(text, corrected)) != corrected] == []


@pytest.mark.parametrize(
    ("text", "corrected", "errors"),
    [
        ("I went to cinema.", "I went to the cinema.", ["missing determiner: ∅ → the"]),
        ("The life is hard.", "Life is hard.", ["unnecessary determiner: the → ∅"]),
        ("It depends of me.", "It depends on me.", ["replaced preposition: of → on"]),
        (
            "I recieved it and left",
            "I received it, and left",
            ["spelling: recieved → received", "missing punctuation: ∅ → ,"],
        ),
        ("He like it alot.", "He likes it a lot.", ["replaced ending: like → likes", "spelling: alot → a lot"]),
        ("I am in big citty.", "I am in a big city.", ["missing determiner: ∅ → a", "spelling: citty → city"]),
        ("I speak english  well.", "I speak English well.", ["capitals: english → English"]),
        ("We saw it by chance.", "We saw it accidentally.", ["replaced words: by chance → accidentally"]),
        (
            "Voy a playa con mi tia.",
            "Voy a la playa con mi tía.",
            ["missing determiner: ∅ → la", "spelling: tia → tía"],
        ),
        (
            "He don’t know its late.",
            "He doesn’t know it’s late.",
            ["replaced auxiliary: don't → doesn't", "spelling: its → it's"],
        ),
        ("I don’t say “no”.", 'I don\'t say "no".', []),
        ("I'm sure we cannot, and can't.", "I 'm sure we can not , and ca n't .", []),
        ("He do n't go , I 'm sure .", "He doesn't go, I'm sure.", ["replaced auxiliary: don't → doesn't"]),
        ("C'est l'homme, oui.", "C' est l' homme , oui .", []),
        ("We can not go.", "We cannot go.", ["spelling: can not → cannot"]),
        ("Мы идём школу.", "Мы идём в школу.", ["missing word: ∅ → в"]),
    ],
)
def test_an_untyped_edit_is_given_a_plain_error_type(text, corrected, errors):
    assert [
        f"{error.type}: {error.normalised_edit}" for error in classify_errors(text, align_edits(text, corrected))
    ] == errors


def test_error_codes_of_both_schemes_have_descriptions():
    codes = ["MD", "M:DET", "AGV", "R:VERB:TENSE", "CL", "mine", "M:MINE"]
    expected = ["missing determiner"] * 2 + ["verb agreement", "replaced verb tense", "collocation", "", ""]
    assert list(map(describe_error_code, codes)) == expected


ORIGINAL_TEXT = "I goed to sea.\nIt was nise."
FILES = {
    "doc1.xml": """<learner><head sortkey="TR1*0100"><candidate><personnel><language>Catalan</language><age>16-20</age>
</personnel><score>28.0</score></candidate><text><answer1><question_number>1</question_number><coded_answer>
<p> I <NS type="TV"><i>goed</i><c>went</c></NS> to <NS type="MD"><c>the</c></NS> sea <NS type="MY"><c>too</c></NS>.</p>
<p>It was <NS type="RJ"><i><NS type="S"><i>nise</i><c>nice</c></NS></i><c>fine</c></NS>.</p>
</coded_answer></answer1></text></head></learner>""",
    "fce.json": json.dumps(
        {
            "id": "TR1",
            "script-s": "28",
            "text": "\n" + ORIGINAL_TEXT.replace("\n", "\r\n"),
            "edits": [[0, [[3, 7, "went", "TV"], [11, 11, "the", "MD"], [24, 28, None, "S"]]]],
        }
    ),
    "a.m2": "S I goed to sea .\nA 1 2|||R:VERB|||went|||REQUIRED|||-NONE-|||0\n"
    "A 3 3|||M:DET|||the|||REQUIRED|||-NONE-|||0\n"
    "A 0 1|||R:PRON|||We|||REQUIRED|||-NONE-|||1\n\nS Fine .\nA -1 -1|||noop|||-NONE-|||REQUIRED|||-NONE-|||0\n\n"
    "S It was so nice .\nA 2 3|||U:ADV|||-NONE-|||REQUIRED|||-NONE-|||0\n",
    "table.csv": f'text,Corrected Text\r\n"{ORIGINAL_TEXT}","\ufeffI went to the sea.\r\nIt was nice."\r\n',
}


@pytest.mark.parametrize(
    ("name", "errors"),
    [
        ("doc1.xml", ["goed → went", "∅ → the", "∅ → too", "nise → fine", "nise → nice"]),
        ("fce.json", ["goed → went", "∅ → the", "nise → ?"]),
        ("a.m2", ["goed → went", "∅ → the", "so → ∅"]),
        ("table.csv", ["goed → went", "∅ → the", "nise → nice"]),
    ],
)
def test_each_format_gives_the_same_corrections_from_a_file_a_dataframe_or_a_stored_corpus(cli, tmp_path, name, errors):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert cli("annotate", name, "--out", "stored", "--set", "annotate.layers=tags")[0] == 0
    for corpus in (name, nli_spark.read_corpus(name), "stored"):
        lines = nli_spark.concordance(corpus, "*", stream="edit").to_frame()
        assert lines["match"].str.strip("[]").tolist() == errors
        assert lines["before"][1] == "I [goed → went] to"


def test_an_fce_script_shows_no_trace_of_its_corrections_and_keeps_age_and_score(tmp_path):
    (tmp_path / "doc1.xml").write_text(FILES["doc1.xml"])
    (row,) = nli_spark.read_corpus(tmp_path / "doc1.xml").to_dict("records")
    assert row["text"] == ORIGINAL_TEXT
    assert row["age"] == "16-20"
    assert row["overall_score"] == 28
    for query in ("MD", "missing determiner"):
        assert nli_spark.concordance(tmp_path, query, stream="error").to_frame()["match"].tolist() == ["[∅ → the]"]


@pytest.mark.parametrize("query", ["∅ → the", ">the", "-> the", "the"])
def test_an_edit_query_accepts_several_notations(query):
    rows = [{"text": "I went to cinema.", "corrected": "I went to the cinema."}]
    assert len(nli_spark.concordance(rows, query, stream="edit").lines) == 1


def test_a_corrected_text_overrides_spans_and_spans_of_a_changed_text_are_refused(tmp_path):
    (tmp_path / "doc1.xml").write_text(FILES["doc1.xml"])
    frame = nli_spark.read_corpus(tmp_path / "doc1.xml")
    concordance = nli_spark.concordance(frame.assign(corrected=ORIGINAL_TEXT.replace("sea", "bed")), "*", stream="edit")
    assert concordance.to_frame()["match"].tolist() == ["[sea → bed]"]
    with pytest.raises(nli_spark.InputError, match="If the text was changed"):
        nli_spark.concordance(frame.assign(text="Dear Sir, " + frame["text"]), "*", stream="edit")


@pytest.mark.parametrize(
    ("text", "corrected"), [("I was at the shop with my dog.", False), ("Go on. " * 40, "Go on. " * 20)]
)
def test_a_cell_that_does_not_correct_the_whole_text_is_not_treated_as_a_correction(text, corrected):
    with pytest.raises(nli_spark.InputError, match="has corrections"):
        nli_spark.concordance([{"text": text, "corrected": corrected}], "*", stream="edit")


def test_an_insertion_next_to_punctuation_leaves_no_extra_space(tmp_path):
    script = FILES["doc1.xml"].replace("It was ", 'It "<NS><c>a</c></NS> dog" (<NS><c>so</c></NS> it) was ')
    (tmp_path / "doc1.xml").write_text(script)
    assert nli_spark.read_corpus(tmp_path)["text"][0].endswith('It "dog" (it) was nise.')


def test_an_empty_fce_text_has_no_errors_even_if_it_has_edit_spans(tmp_path):
    (tmp_path / "fce.json").write_text(json.dumps(json.loads(FILES["fce.json"]) | {"text": ""}))
    assert len(nli_spark.concordance(tmp_path, "*", stream="edit").lines) == 0
