"""Tests of masking the names of people, places and languages."""

import pyarrow as pa
import pytest

from nli_spark.readers.schema import DOCUMENT_SCHEMA
from nli_spark.text.names import mask_names_in_batch


def masked(**document):
    return mask_names_in_batch(pa.RecordBatch.from_pylist([document], DOCUMENT_SCHEMA)).to_pylist()[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Tokyo is big. There I speak japanese with Yuki. Yuki's well.",
            "Name is big. There I speak Name with Name. Name's well.",
        ),
        ("The dog saw a Dog on TV. Cats ran.", "The dog saw a Dog on TV. Cats ran."),
        ("Mi abuela es japonesa, como mi tía de Osaka.", "Mi abuela es Name, como mi tía de Name."),
        (
            "Liebe Ilka, ich habe eine Wohnung in Polen und lerne Russisch.",
            "Liebe Name, ich habe eine Wohnung in Name und lerne Name.",
        ),
    ],
)
def test_people_places_and_languages_are_masked_but_other_capitalised_words_are_not(text, expected):
    assert masked(text=text)["text"] == expected


def test_masking_replaces_the_name_in_an_annotation_and_keeps_its_tags():
    line = "1\t{0}\t{0}\tPROPN\tNNP\t_\t0\troot\t_\t_"
    assert masked(text="Japan", conllu=line.format("Japan"))["conllu"] == line.format("Name")
