"""Tests of scripts without spaces between words, from reading to explaining. The texts are our own."""

import logging
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nli_spark
from nli_spark.registry.held_out import FrozenHeldOutSet, held_out_duplicate_mask
from nli_spark.report.export import latex_bytes
from nli_spark.report.table import Table
from nli_spark.sklearn import RecurringNgramVectorizer
from nli_spark.storage.locations import local_location
from nli_spark.text.preparation import Preparation
from nli_spark.text.spans import chunks
from nli_spark.text.streams import STREAMS
from nli_spark.text.word_breaks import normalise_word_breaks
from tests.helpers import running

THAI = ["เรา", "กิน", "ข้าว", "บ้าน", "แม่", "ชอบ", "น้ำ", "เพื่อน"]


def corpus_of(words, separator, per_l1=12):
    rng = random.Random(0)
    return [
        {"l1": l1, "text": separator.join(rng.choices(words + 3 * [words[favourite]], k=40))}
        for favourite, l1 in enumerate(["Dutch", "Greek"])
        for _ in range(per_l1)
    ]


@pytest.mark.parametrize(
    ("text", "words"), [("เรากินข้าว ที่บ้าน", 5), ("ຂ້ອຍມັກແມວ", 3), ("ខ្ញុំមានឆ្មា", 3), ("sun\u00ad\r\n  ny day", 2)]
)
def test_words_are_counted_whatever_the_spacing(text, words):
    assert nli_spark.inspect([text]).facts["tokens"] == words


def test_a_model_segments_words_as_it_did_in_training():
    rows = corpus_of(THAI, "")
    texts = [rows[0]["text"], normalise_word_breaks(rows[0]["text"])]
    unspaced, spaced = nli_spark.train(None, rows).predict(texts)
    assert unspaced == spaced
    unspaced, spaced = nli_spark.train(None, rows, settings={"read.word_breaks": False}).predict(texts)
    assert unspaced.scores != spaced.scores
    assert "ข้าว" in RecurringNgramVectorizer().fit([row["text"] for row in rows]).vocabulary_


def test_a_registry_recognises_its_held_out_texts_after_word_segmentation_is_turned_on(cli, jsonl):
    retrain = ["retrain", jsonl(corpus_of(THAI, "", 60)), "--registry", "registry", "--force"]
    assert cli(*retrain, "--set", "read.word_breaks=false")[0] == 0
    with running("inspect", {"corpus": retrain[1]}) as run:
        (folder,) = Path("registry").rglob("held-out.json")
        frozen = FrozenHeldOutSet.read(run.runner, local_location(str(folder.parent)), run.study.read, ())
        assert held_out_duplicate_mask(run.corpus(labelled=True), [frozen]).sum() >= len(frozen.catalog) > 0


@given(
    st.text(" \n。“a汉语のカÉ1-", max_size=20), st.sampled_from(["word", "token", "char", "char-lower"]), st.booleans()
)
def test_located_tokens_are_those_that_a_model_sees(text, stream, normalises_typing):
    preparation = Preparation(normalises_typing)
    tokens, chunk_indices = preparation.locate_tokens(stream, text, None)
    assert [tokens] == STREAMS[stream].tokens(preparation(pa.record_batch({"text": [text]}))).to_pylist()
    assert "".join(chunks(text)) == text.lstrip()
    assert len(chunk_indices) == len(tokens)
    assert (chunk_indices < len(chunks(text))).all()


def test_chinese_is_explained_character_by_character():
    rows = corpus_of(list("我你他好大小山水"), "")
    explanation = nli_spark.explain(["我我你，山。"], nli_spark.train(None, rows))
    words = explanation.to_frame()
    assert words["word"].tolist() == ["我", "我", "你，", "山。"]
    assert np.ptp(words["adds"]) > 0


def test_the_explanation_of_very_long_texts_is_a_small_page(essays):
    model = nli_spark.train(None, essays, recipe="bykh2012")
    page = nli_spark.explain([essays[0]["text"] * 100] * 3, model)._repr_html_()
    assert page.count("<mark style") == 30_000
    assert "the first 10,000 of its" in page


def test_control_characters_never_reach_the_terminal_the_log_or_latex(caplog):
    rows = [{"text": "a \x1b[2Jcat\u202e sat", "l1": "x\x1b[31m", "id": "\x9b"}]
    with caplog.at_level(logging.WARNING, "nli_spark"):
        output = f"{nli_spark.concordance(rows, 'sat')}{nli_spark.inspect(rows)}"
    table = latex_bytes(Table("\x1b", ["\x00"], [["\x1b\r"]]), "").decode()
    assert "\\x1b" in output
    assert caplog.messages
    assert not {"\x1b", "\x9b", "\x00", "\r", "\u202e"} & set(output + table + "".join(caplog.messages))
