"""Tests of the word, character, POS and open-class POS token streams."""

import pyarrow as pa
import pytest

from nli_spark.errors import InputError
from nli_spark.text.conllu import Token, to_conllu
from nli_spark.text.streams import STREAMS
from nli_spark.text.surface_tokens import SPACE_SYMBOL
from nli_spark.text.words import words


def stream(name, tagged):
    tokens = [Token(form, "_", coarse, fine) for form, coarse, fine in (token.split("/") for token in tagged.split())]
    return " ".join(STREAMS[name].tokens(pa.record_batch({"id": ["a"], "conllu": [to_conllu([tokens])]}))[0].as_py())


SENTENCE = (
    "Anna/PROPN/NNP ’s/PART/POS two/NUM/CD old/ADJ/JJ cats/NOUN/NNS (/PUNCT/-LRB- really/ADV/RB )/PUNCT/-RRB- "
    "Ca/AUX/MD n't/PART/RB be/AUX/VB %/NOUN/NN here/ADV/RB ./PUNCT/."
)


def test_the_pos_stream_has_the_penn_tag_of_every_word():
    assert stream("pos", SENTENCE) == "NNP POS CD JJ NNS RB MD RB VB RB"


def test_ocpos_keeps_adverbs_modals_and_other_closed_classes_as_words():
    assert stream("ocpos", SENTENCE) == "NNP 's CD JJ NNS really ca n't VB here"


def test_a_word_never_collides_with_a_tag():
    assert stream("ocpos", "NN/INTJ/UH dog/NOUN/NN n/INTJ/i Hund/NOUN/n") == "nn NN n <n>"


def test_another_tag_set_is_read_by_its_coarse_tags():
    assert stream("ocpos", "Der/DET/ART läuft/VERB/VVFIN perro/NOUN/_ ./PUNCT/$.") == "der VVFIN NOUN"


def test_annotation_without_tags_is_refused_with_the_document_id():
    with pytest.raises(InputError, match="'a' lacks the layer 'tags'"):
        stream("pos", "dog/_/_")


def test_every_whitespace_character_ends_a_chunk_and_no_other_character_does():
    characters = [chr(code) for code in range(0x11000) if not 0xD800 <= code < 0xE000]
    texts = pa.record_batch({"text": [f" a{character}b{character}" for character in characters]})
    assert STREAMS["word"].tokens(texts).to_pylist() == list(map(words, texts["text"].to_pylist()))
    space_counts = [tokens.count(SPACE_SYMBOL) for tokens in STREAMS["char"].joined_tokens(texts).to_pylist()]
    separators = [character for character, count in zip(characters, space_counts, strict=True) if count == 2]
    assert separators == list(filter(str.isspace, characters))
