"""Tests of the limits on text length, nesting, workbook size and copied text."""

import io
import json
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nli_spark.errors import InputError
from nli_spark.ngrams.copies import LONG_NGRAM_TOKENS, TooMuchCopiedError, count_long_ngrams
from nli_spark.ngrams.recurrence import Recurrence, unigram_candidates
from tests.helpers import HERE_AND_ON_EXECUTORS, assert_refused, brute_force


def workbook_archive(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("xl/sharedStrings.xml", content)
    return buffer.getvalue()


@pytest.mark.parametrize("on_executors", HERE_AND_ON_EXECUTORS)
def test_a_text_over_the_length_limit_is_refused_by_id(read, jsonl, on_executors):
    corpus = jsonl([{"id": "fine", "text": "x" * 50}, {"id": "huge", "text": "x" * 51}])
    with pytest.raises(InputError, match=r"text of 'huge' is over the limit of 50 .*limits.text_chars"):
        read(corpus, {"limits.text_chars": 50}, on_executors)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "a", "b": ' + "[" * 100 + "]" * 100 + "}", "limits.nesting"),
        ("a.json", "[" * 100_000, "limits.nesting"),
        ("a.xml", "<learner>" + "<NS>" * 100_000, "limits.nesting"),
        ("a.xml", '<!DOCTYPE learner [<!ENTITY a "aa">]><learner>&a;</learner>', "declares entities"),
        ("a.xlsx", workbook_archive("<a>" * 200), "limits.nesting"),
        ("a.xlsx", workbook_archive(" " * 2**21), "unpacks to 2 MB.*limits.workbook_mb"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else None,
)
def test_a_file_over_a_limit_is_refused_by_name(folder, read, name, content, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read(folder({name: content}), {"limits.workbook_mb": 1})


def test_nesting_up_to_the_limit_is_read(folder, read):
    assert len(read(folder({"a.json": json.dumps([{"text": "a", "b": [[1]]}])}), {"limits.nesting": 4})) == 1


@pytest.mark.parametrize(
    "texts",
    [
        [" ".join(map(str, range(400)))] * 2,
        [" ".join(map(str, range(start, 400))) for start in (0, 1)],
        ["la " * 400 + "end", "la " * 400],
    ],
    ids=["identical", "near copies", "one word repeated"],
)
def test_copied_text_over_the_limit_is_refused_with_the_ids_of_its_documents(cli, jsonl, texts, runner):
    corpus = jsonl(
        [{"id": "bystander", "text": "0 1 la"}, *({"id": f"copy{n}", "text": text} for n, text in enumerate(texts))]
    )
    limit = ["--set", "limits.copied_ngrams=10000", *runner[:2]]
    outcome = cli("ngrams", corpus, "--out", "out", *limit)
    assert_refused(outcome, "'copy0'", "'copy1'", "limits.copied_ngrams")
    assert "bystander" not in outcome[2]
    assert cli("ngrams", corpus, "--out", "out", "--max-n", "31", *limit)[0] == 0


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(20, 70)), min_size=2, max_size=4), st.integers(5, 90))
def test_mining_is_refused_exactly_when_long_ngram_occurrences_exceed_the_limit(spans, period):
    texts = [[f"w{word % period}" for word in range(start, start + length)] for start, length in spans]
    occurrences = sum(len(positions) for gram, positions in brute_force(texts).items() if len(gram) > LONG_NGRAM_TOKENS)
    documents = pa.table({"doc": range(len(texts)), "tokens": list(map(" ".join, texts))})

    def is_refused(limit):
        try:
            list(Recurrence(2, None, limit).levels(unigram_candidates(documents)))
        except TooMuchCopiedError:
            return True
        return False

    assert not is_refused(occurrences)
    assert not occurrences or is_refused(occurrences - 1)


def test_the_number_of_long_ngrams_in_a_passage_is_a_triangular_number():
    assert count_long_ngrams(np.array([30, 31, 33]), None).tolist() == [0, 1, 6]
    assert count_long_ngrams(np.array([33]), 31).tolist() == [3]
