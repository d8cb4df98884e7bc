"""Tests of reading a saved split file."""

import pytest

from nli_spark.errors import InputError
from tests.helpers import running

SPLIT_FILE_V1 = """{
  "format": "nli-spark-split",
  "format_version": 1,
  "sources": {"corpus": {"007": "dev", "a": "train", "é": "test"}}
}"""


@pytest.fixture
def read_splits(jsonl, tmp_path):
    def read(content, encoding="utf-8"):
        (tmp_path / "split.json").write_text(content, encoding)
        corpus = jsonl([{"id": name, "text": "some words", "split": "train"} for name in ("007", "a", "b", "é")])
        with running("evaluate", {"corpus": [corpus], "split": str(tmp_path / "split.json")}) as run:
            return list(run.corpus(labelled=False).catalog["split"])

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_split_overrides_the_split_column(read_splits, encoding):
    assert read_splits(SPLIT_FILE_V1, encoding) == ["dev", "train", "", "test"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"test"}', '"test",}', "is not valid JSON at line 4"),
        ('"dev"', '"holdout"', "assigns documents to 'holdout'"),
        ('"format_version": 1', '"format_version": 2', "has format version 2"),
        ('"corpus"', '"other"', "lists none of these documents"),
        ("nli-spark-split", "nli-spark-model", "is not a saved split"),
    ],
)
def test_an_invalid_split_file_is_refused_with_the_cause(read_splits, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read_splits(SPLIT_FILE_V1.replace(old, new))
