"""Tests of concordance queries in several writing systems. The texts are our own."""

import pytest

import nli_spark
from nli_spark.errors import InputError

ENGLISH = "A woman, two women and an old woman don't know. In fact it's of course a well-known e-mail. Do you? We do."


def search(text, query, **options):
    return nli_spark.concordance([text], query, **options).to_frame()["match"].tolist()


@pytest.mark.parametrize(
    ("query", "matches"),
    [
        ("wom?n", ["woman,", "women", "woman"]),
        ("women|know", ["women", "know."]),
        ("[a,two] wom*", ["A woman,", "two women"]),
        ("(an old|two) wom[a,e]n", ["two women", "an old woman"]),
        ("in fact || of course", ["In fact", "of course"]),
        ("in fact | of course", ["In fact", "of course"]),
        ("old woman|women", ["old woman"]),
        ("a|an @ woman", ["A woman,", "an old woman"]),
        ("two # and", ["two women and"]),
        ("*" * 30 + "q", []),
        ("don't VB", ["don't know."]),
        ("woman * VB", ["woman don't know."]),
        ("do RB know", ["don't know."]),
        ("it's of NN*", ["it's of course"]),
        ("a well-known *", ["a well-known e-mail."]),
        ("wom*_NNS", ["women"]),
        ("old *_N*", ["old woman"]),
    ],
)
def test_antconc_style_queries_find_the_expected_matches(query, matches):
    assert search(ENGLISH, query) == matches


@pytest.mark.parametrize(
    ("query", "matches"), [("you?", ["you?"]), ("wom?n ,", ["woman,"]), ("Do|We do|you", ["Do you?", "We do."])]
)
def test_in_the_token_stream_a_question_mark_at_the_end_of_a_word_is_literal(query, matches):
    assert search(ENGLISH, query, stream="token") == matches


@pytest.mark.parametrize(
    "query", ["wom.*n", r"\bwoman", "^A", "wom[ae]n", "woman+", '[word="a"]', "wom(a)n", "a{2}", "a & b", "woman|", "@"]
)
def test_unsupported_query_syntax_is_refused(query):
    with pytest.raises(InputError, match=r"not understood|no word or tag"):
        search(ENGLISH, query)


def test_an_ambiguous_bar_between_phrases_is_refused_and_both_readings_are_suggested():
    with pytest.raises(InputError, match=r"write \[fact,of\]\. Between phrases, put \|\|"):
        search(ENGLISH, "in fact|of course")


def test_a_query_with_no_matches_shows_no_rates_and_reports_how_it_was_parsed():
    result = nli_spark.concordance([ENGLISH], "wom.n")
    assert "Rates" not in str(result)
    assert "Nothing matches 'wom n'" in result.warnings[0]
    assert "'.' in the query was ignored" in result.notes[0]


@pytest.mark.parametrize(
    ("text", "queries", "count"),
    [
        ("جميل جداً وكبير جدًّا وبعيد جدا وقريب جـدا", ["جدا", "جداً"], 4),
        ("שָׁלוֹם לך, שלום", ["שלום"], 2),
        ("За́мок стоит, замок висит. Всё, все.", ["замок", "за́мок", "всё"], 2),
        ("мой мои", ["мой", "мои"], 1),
        ("Καλός φίλος, ΚΑΛΟΣ", ["καλός"], 2),
        ("Straße STRASSE", ["straße"], 2),
        ("Işık var, IŞIK yok, ışık az. İşik işik.", ["ışık", "IŞIK", "Işık"], 3),
        ("SIK sık SİK ağaç", ["sik", "SİK"], 1),
        ("Irmak uzun.", ["ırmak"], 1),
        (
            "I think that I will stay in İzmir for a year, and then I will move to the capital with my sister.",
            ["i", "I"],
            3,
        ),
        ("کتاب\u200cها و كتابها", ["کتاب\u200cها"], 2),
        ("เรากินข้าวที่บ้าน แม่ชอบกินข้าว", ["ข้าว", "กินข้าว"], 2),
        ("a beau\u00ad\ntiful day, a beautiful night", ["beautiful"], 2),
    ],
)
def test_a_query_matches_spelling_variants_of_the_same_word(text, queries, count):
    assert [len(search(text, query)) for query in queries] == [count] * len(queries)


def test_a_named_stream_is_matched_exactly():
    assert search("جداً جدا", "جدا", stream="word") == ["جدا"]


@pytest.mark.parametrize("options", [{}, {"stream": "token"}, {"stream": "char"}])
def test_a_chinese_match_covers_exactly_the_characters_of_the_query(options):
    lines = nli_spark.concordance(["他说：我喜欢喝绿茶和Cola，也喝水。"], "绿茶", **options).to_frame()
    assert lines[["before", "match", "after"]].to_numpy().tolist() == [["他说：我喜欢喝", "绿茶", "和Cola，也喝水。"]]


def test_right_to_left_lines_have_their_columns_reversed(cli, jsonl):
    output = cli("concordance", jsonl([{"text": "من دیروز کتاب\u200cها را خواندم"}]), "کتاب\u200cها")[1]
    assert "\u2067[کتاب\u200cها] را خواندم\u2069 \u2067من دیروز\u2069" in " ".join(output.split())
    assert "\\u200c" not in output
