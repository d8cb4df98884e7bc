"""Tests of normalising typing habits: quotation marks, dashes, spacing and capitals."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nli_spark.text.preparation import Preparation
from nli_spark.text.spans import chunks
from nli_spark.text.typing_habits import normalise_case, normalise_typing
from nli_spark.text.words import words

TEXT = 'Dear Tom, I don\'t think that the "plan" is well-made... And you? My view: no (sorry)!'
RANDOM_TEXTS = st.text("aAzZéÉ'’\"«».,!-–… \n\u00a0\u200b\u00ad1中，™ﬁİ", max_size=40)


@pytest.mark.parametrize(
    "retyped",
    [
        "Dear Tom, I don’t think that the “plan” is well‐made… And you? My view: no (sorry)!",
        "Dear Tom , I don`t think that the « plan » is well - made . . . And you ? My view : no ( sorry ) !",
        "  Dear\u00a0Tom,I don´t\r\nthink that\tthe 'plan' is well--made...And you?\n\nMy view:no(sorry)!\n",
        "Ｄear Tom，I don't think that the ,,plan'' is well—made。。。And you？My view：no（sorry）！",
    ],
)
def test_quotes_dashes_spacing_and_line_breaks_are_normalised(retyped):
    assert normalise_typing(retyped) == normalise_typing(TEXT)


@pytest.mark.parametrize("retype", [str.upper, str.lower, lambda text: " ".join(map(str.capitalize, text.split()))])
def test_a_text_with_uninformative_capitalisation_is_put_in_sentence_case(retype):
    assert normalise_case(retype(TEXT)) == TEXT.replace("Tom", "tom")


def test_a_passage_in_capitals_is_recased_but_names_acronyms_and_german_nouns_are_not():
    assert normalise_case("The BBC and NATO met. THIS IS A VERY BAD IDEA. They left it there, as ever.") == (
        "The BBC and NATO met. This is a very bad idea. They left it there, as ever."
    )
    german = "Sehr geehrte Frau Anna Maria Müller Schmidt, ich suche eine Wohnung mit Garten und Garage."
    assert normalise_case(german) == german
    assert normalise_case("HO VISTO I GATTI") == "Ho visto i gatti"


@settings(max_examples=300)
@given(RANDOM_TEXTS)
def test_normalising_keeps_the_words_and_maps_each_token_to_its_chunk(text):
    assert words(normalise_typing(text)) == words(text)
    tokens, chunk_indices = Preparation(normalises_typing=True).locate_tokens("word", text, None)
    assert list(zip(tokens, chunk_indices, strict=True)) == [
        (word, number) for number, chunk in enumerate(chunks(text)) for word in words(chunk)
    ]
