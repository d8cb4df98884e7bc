"""Tests of splitting a text into normalised words."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nli_spark.text.words import words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello, World! (It works.)", ["hello", "world", "it", "works"]),
        ("हिन्दी भाषा।", ["हिन्दी", "भाषा"]),
        ("don’t don't don´t don`t", ["don't"] * 4),
        ("'quoted' dogs' l’altr’anno", ["quoted", "dogs", "l'altr'anno"]),
        ("well-known snake_case 3.5 $20 ☺", ["well", "known", "snake", "case", "3", "5", "20"]),
        ("cafe\u0301 CAFÉ ﬁne ＷＩＤＥ", ["café", "café", "fine", "wide"]),
        ("Straße ΟΔΟΣ İzmir", ["straße", "οδος", "izmir"]),
        ("\ufeffco\u00adoperate one\u200btwo no\u00a0break", ["cooperate", "one", "two", "no", "break"]),
        ("Cola™ №5", ["cola", "5"]),
        ("مَدْرَسَة שָׁלוֹם", [unicodedata.normalize("NFC", word) for word in ("مَدْرَسَة", "שָׁלוֹם")]),
        ("我是student。", ["我", "是", "student"]),
        (" \n...!? ", []),
    ],
)
def test_words_are_lower_cased_and_stripped_of_punctuation(text, expected):
    assert words(text) == expected


@given(st.text(max_size=30))
def test_no_word_is_empty_or_contains_a_space(text):
    assert all(word.split() == [word] for word in words(text))


@given(st.text(st.characters(categories=["L", "Zs", "Po"], max_codepoint=0xD7A3), max_size=30))
def test_composed_and_decomposed_text_give_the_same_words(text):
    assert words(unicodedata.normalize("NFD", text)) == words(unicodedata.normalize("NFC", text))
