"""Tests of L1 label mapping, corpus filters and corpora with several sources."""

from collections import Counter

import pytest

import nli_spark
from nli_spark.errors import InputError
from tests.helpers import read_csv


@pytest.fixture
def corpus_with_labels(jsonl):
    return lambda *labels, name="corpus.jsonl": jsonl(
        [{"id": f"{number:02}", "text": f"text {number}", "l1": label} for number, label in enumerate(labels)], name
    )


@pytest.mark.parametrize(
    ("raw_labels", "expected"),
    [
        ("GER DEU de german fre", "German German German German French"),
        ("no el Farsi", "Norwegian Greek Persian"),
        ("German. ＧＥＲＭＡＮ ['French'] Chinese-Mandarin", "German German French Mandarin"),
        ("-1 1", "-1 1"),
        ("Mandarin cmn zh Chinese", "Mandarin Mandarin Chinese Chinese"),
        ("CHN JPN KOR", "CHN JPN KOR"),
        ("SW FR IT", "SW FR IT"),
        ("POL BIO ENG", "POL BIO ENG"),
        ("yes no", "yes no"),
        ("Group group group spanish", "group group group Spanish"),
    ],
)
def test_codes_are_mapped_only_when_the_labels_look_like_languages(read, corpus_with_labels, raw_labels, expected):
    assert [document["l1"] for document in read(corpus_with_labels(*raw_labels.split()))] == expected.split()


def test_mapping_can_be_switched_off_and_l1s_merged(read, corpus_with_labels):
    corpus = corpus_with_labels("cmn", "zh", "GER")
    assert [document["l1"] for document in read(corpus, {"l1.map": False})] == ["cmn", "zh", "GER"]
    assert [document["l1"] for document in read(corpus, {"l1.merge.mandarin": "zho"})] == [
        "Chinese",
        "Chinese",
        "German",
    ]
    assert read.corpus.sources[0]["label_mapping"] == {"GER": "German", "cmn": "Chinese", "zh": "Chinese"}


def test_the_labels_filter_takes_any_alias(read, corpus_with_labels):
    assert [
        document["l1"] for document in read(corpus_with_labels("GER", "FRE", "ITA"), {"filter.labels": "de, french"})
    ] == [
        "German",
        "French",
    ]
    with pytest.raises(InputError, match=r"'pl'.*'French', 'German'"):
        read(corpus_with_labels("GER", "FRE"), {"filter.labels": "pl"})


def test_each_source_has_its_own_ids_label_and_filters(read, corpus_with_labels):
    sources = [
        {"path": corpus_with_labels("GER", "FRE", "ITA", name="a.jsonl"), "filter": {"labels": ["de"]}},
        {"path": corpus_with_labels("", "", "", name="b.jsonl"), "label": "sv", "filter": {"sample": 2}},
    ]
    read(sources)
    catalog = read.corpus.catalog
    assert list(zip(catalog["source"], catalog["l1"], strict=True)) == [
        ("a", "German"),
        ("b", "Swedish"),
        ("b", "Swedish"),
    ]


def test_every_dropped_document_is_counted_under_its_reason(read, jsonl):
    sizes = {"x": [1, 5, 5, 5, 5, 9], "y": [5, 5], "z": [5], "w": [5]}
    rows = [
        {"text": f"{label}{number} " * size, "l1": label} for label in sizes for number, size in enumerate(sizes[label])
    ]
    filters = {"labels": "x,y,z", "min_words": 2, "max_words": 8, "min_per_l1": 2, "balance": True}
    kept = read(jsonl(rows), {"filter": filters})
    assert Counter(document["l1"] for document in kept) == {"x": 2, "y": 2}
    reasons = ["L1 not in --labels", "under 2 words", "over 8 words", "L1 with under 2 essays"]
    assert read.journal.dropped == dict.fromkeys(reasons, 1) | {"balancing": 2}
    assert {document["text"] for document in read(jsonl(rows[::-1]), {"filter": filters})} == {
        document["text"] for document in kept
    }


def test_short_texts_are_merged_within_their_l1_and_with_the_same_author_first(cli, jsonl, tmp_path):
    texts = {"a1": "p q", "a2": "p q", "b1": "r s", "c1": "r s", "d1": "odd", "long": "q p s r t u"}
    rows = [
        {"id": name, "author": name[0], "text": text, "l1": "y" if name == "d1" else "x"}
        for name, text in texts.items()
    ]
    _, output, _ = cli("ngrams", jsonl(rows), "--out", "out", "--set", "filter.merge_under=3")
    assert "no partner to merge with: 1" in output
    matrix, ids, _ = nli_spark.load_vectors(tmp_path / "out")
    assert [sorted(name.split("+")) for name in ids] == [["a1", "a2"], ["b1", "c1"], ["long"]]
    assert matrix.sum(axis=1).tolist() == [3, 3, 6]  # A merged pair has two words and the bigram across the join.


def test_several_corpora_keep_their_ids_apart_in_the_outputs(cli, essays, jsonl, tmp_path):
    second = [essay | {"id": first["id"]} for first, essay in zip(essays[::2], essays[1::2], strict=True)]
    assert cli("evaluate", jsonl(essays[::2], "a.jsonl"), jsonl(second, "b.jsonl"), "--out", "out")[0] == 0
    assert len({(row["source"], row["id"]) for row in read_csv(tmp_path / "out" / "predictions.csv")}) == len(essays)


def test_a_missing_value_code_means_no_l1_unless_the_user_keeps_it(read, corpus_with_labels):
    corpus = corpus_with_labels("-1", "0", "1", "n/a")
    assert [document.get("l1") for document in read(corpus)] == [None, "0", "1", None]
    assert "the L1 of 2 documents is given as" in read.journal.notes[0]
    assert "taken to mean no L1" in read.journal.notes[0]
    assert [document["l1"] for document in read(corpus, {"l1.missing": ""})] == ["-1", "0", "1", "n/a"]


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, []),
        ({"filter.labels": ["German", "French", "Swiss German", "Tigrinya", "Other"]}, ["Other"]),
        ({"allow": "odd-labels"}, ["4 or more", "Other"]),
    ],
)
def test_a_label_that_is_not_a_language_is_excluded_from_training_unless_requested(essays, settings, kept):
    labels = ["German", "French", "German", "French", "Swiss German", "Tigrinya", "Other", "4 or more"]
    rows = [{"text": essay["text"], "l1": labels[number % 8]} for number, essay in enumerate(essays)]
    model = nli_spark.train(rows, settings=settings)
    assert model.labels == sorted(["French", "German", "Swiss German", "Tigrinya", *kept])
