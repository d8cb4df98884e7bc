"""Tests of joining each author's short texts into chunks."""

import pandas as pd
import pytest

import nli_spark
from tests.helpers import assert_refused, json_lines

LONG_TEXT = " ".join(f"word{number}" for number in range(20))


def post(name, author, words=5, **fields):
    return {"id": name, "author": author, "l1": "German", "text": " ".join([name] * words)} | fields


def read_as_chunks(rows, words=10):
    return nli_spark.read_corpus(rows, settings={"filter.chunk_words": words})


@pytest.fixture(scope="module")
def posts(essays):
    """Return one post for each sentence of the synthetic essays."""
    return [
        essay | {"id": f"{essay['id']}-{number:02}", "text": sentence}
        for essay in essays
        for number, sentence in enumerate(essay["text"].split(". "))
    ]


def test_an_authors_texts_are_joined_in_the_order_of_the_file():
    chunks = read_as_chunks([post("z", "ann"), post("y", "bo"), post("x", "ann"), post("w", "ann"), post("v", "ann")])
    assert chunks[["id", "author", "text"]].values.tolist() == [
        ["z..x", "ann", "z z z z z\n\nx x x x x"],
        ["y", "bo", "y y y y y"],
        ["w..v", "ann", "w w w w w\n\nv v v v v"],
    ]


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [([5] * 4 + [1], [10, 11]), ([4] * 3, [12]), ([2, 40, 2], [2, 40, 2]), ([3], [3])],
    ids=["no short remainder", "nearer one than two", "a long text stays whole", "too few words"],
)
def test_chunks_have_about_the_requested_number_of_words(lengths, expected):
    chunks = read_as_chunks([post(f"p{number}", "ann", length) for number, length in enumerate(lengths)])
    assert [len(text.split()) for text in chunks["text"]] == expected


def test_texts_with_no_author_or_with_different_splits_or_l1s_are_not_joined():
    rows = [post("a", "[deleted]"), post("b", "[deleted]"), post("c", "1", split="train"), post("d", "1", split="test")]
    rows += [post("e", "2"), post("f", "2", l1="French")]
    assert read_as_chunks(rows)["id"].tolist() == list("abcdef")


def test_a_chunk_has_a_prompt_or_level_only_if_all_its_texts_share_it():
    rows = [post("a", "ann", prompt="x", level="B1"), post("b", "ann", prompt="y", level="B1")]
    (chunk,) = read_as_chunks(rows).to_dict("records")
    assert chunk["level"] == "B1"
    assert "prompt" not in chunk


def test_duplicates_are_dropped_before_chunking_so_they_cannot_leak_across_the_split(posts):
    by_two_authors = [posts[0] | {"id": "quoted", "text": LONG_TEXT}, posts[-1] | {"id": "quoting", "text": LONG_TEXT}]
    test_rows = [posts[40] | {"id": "tested", "author": "new", "split": "test"}]
    model = nli_spark.train(posts + by_two_authors + test_rows, recipe="bykh2012", settings={"filter.chunk_words": 100})
    copies = sum(row["text"].lower().strip(".") == posts[40]["text"].lower() for row in posts)
    assert model.record["dropped"] == {"repeat of a long text": 1, "copy of a test text": copies, "test split": 1}


def test_near_duplicates_are_dropped_before_chunking_even_when_a_corpus_is_only_read():
    text = [f"word{number}" for number in range(40)]
    drafts = [" ".join(text), " ".join([*text[:20], "changed", *text[21:]])]
    rows = [post("a", "ann"), post("b", "ann", text=drafts[0]), post("c", "bo"), post("d", "bo", text=drafts[1])]
    assert read_as_chunks(rows, 100)["id"].tolist() == ["a..b", "c"]


def test_a_split_saved_for_texts_is_refused_for_their_chunks(cli, posts, jsonl):
    alone = posts[0] | {"id": "alone", "author": "alone", "text": "By itself."}
    split_by_id = {row["id"]: "test" if row["author"].endswith("0") else "train" for row in [*posts, alone]}
    split = jsonl(
        [{"format": "nli-spark-split", "format_version": 1, "sources": {"corpus": split_by_id}}], "split.json"
    )
    train = ["train", jsonl([*posts, alone]), "--model", "model", "--split", split, "--set", "filter.chunk_words=100"]
    assert_refused(cli(*train), "does not list these chunks")


@pytest.mark.scenario
def test_a_model_trained_on_chunks_also_chunks_its_input(cli, runner, posts, jsonl):
    chunking = ["--set", "filter.chunk_words=100"]
    assert cli("train", jsonl(posts), "--model", "model", "--recipe", "bykh2012", *chunking, *runner)[0] == 0
    joined = jsonl(read_as_chunks(posts, 100)[["id", "text"]].to_dict("records"), "joined.jsonl")

    def predict(corpus, *options):
        assert cli("predict", corpus, "--model", "model", "--out", "a.jsonl", "--overwrite", *runner, *options)[0] == 0
        return json_lines("a.jsonl")

    assert predict(jsonl(posts)) == predict(joined)
    assert len(predict(joined)) < len(posts) / 5
    assert len(predict(jsonl(posts), "--set", "filter.chunk_words=0")) == len(posts)


def test_a_dataframe_is_chunked_in_the_order_of_its_ids(spark, posts):
    model = nli_spark.train(posts, recipe="bykh2012", settings={"filter.chunk_words": 100})
    numbered = [row | {"id": str(number)} for number, row in enumerate(posts[:120])]
    on_spark = nli_spark.predict(spark.createDataFrame(numbered[::-1]), model).toPandas()
    local = nli_spark.predict(numbered, model)
    pd.testing.assert_frame_equal(on_spark.set_index("id").sort_index(), local.set_index("id").sort_index())


def test_chunking_requires_authors_and_refuses_features_from_per_text_columns(cli, posts, jsonl):
    train = ["train", jsonl(posts), "--model", "model", "--set", "filter.chunk_words=100"]
    assert_refused(cli(*train, "--column", "author="), "no text in", "--column author=NAME")
    assert_refused(cli(*train, "--set", "features.topic.categories=prompt"), "one value of the column 'prompt'")
