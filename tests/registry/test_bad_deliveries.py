"""Tests of how `retrain` treats synthetic deliveries with missing texts, changed labels or changed columns."""

import json
from pathlib import Path

import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from tests.helpers import assert_refused
from tests.registry.deliveries import FIRST, LABELS, SECOND

pytestmark = pytest.mark.scenario


def without(column, essays):
    return [{name: value for name, value in essay.items() if name != column} for essay in essays]


def renamed(column, new_name, essays):
    return [{new_name if name == column else name: value for name, value in essay.items()} for essay in essays]


def test_losing_most_texts_of_an_l1_is_rejected_and_the_summary_says_how_to_override(retrain, cli, jsonl):
    rows = FIRST[:8] + [essay for essay in FIRST + SECOND if essay["l1"] != LABELS[0]]
    status, output, _ = cli("retrain", jsonl(rows), "--registry", "registry", "--margin", "0.9")
    output = " ".join(output.split())
    assert status == 3
    assert f"texts of the L1 {LABELS[0]!r}, whereas the" in output
    assert "To promote it anyway, run `retrain` again with --force" in output


def test_a_delivery_with_changed_labels_is_rejected(retrain):
    noisy = [essay | {"l1": LABELS[number % 5]} if number % 7 == 0 else essay for number, essay in enumerate(FIRST)]
    status, record = retrain(noisy + SECOND)
    assert status == 3
    assert "now have another L1" in record["reasons"][0]


def test_cross_validation_gives_a_narrower_margin_than_the_small_held_out_set(cli, jsonl):
    noisy = [essay | {"l1": LABELS[number % 5]} for number, essay in enumerate(SECOND)]
    assert cli("retrain", jsonl(FIRST), "--registry", "registry")[0] == 0
    assert cli("retrain", jsonl(FIRST + noisy), "--registry", "registry")[0] == 3
    comparisons = json.loads(Path("registry/log/00000002.json").read_bytes())["comparisons"]
    by_texts = {comparison["texts"]: comparison for comparison in comparisons}
    cross_validated, frozen = by_texts["cross-validated"], by_texts["frozen"]
    assert cross_validated["documents"] + frozen["documents"] == len(FIRST)
    assert cross_validated["margin"] < min(
        frozen["margin"], cross_validated["macro_f1"] - cross_validated["candidate_macro_f1"]
    )


@pytest.mark.parametrize(
    ("first", "second", "phrase"),
    [
        (FIRST, renamed("l1", "mt_code", SECOND), "no column for the L1 in '2.jsonl'"),
        (FIRST, without("l1", SECOND[:1]), "no column for the L1 in '2.jsonl'"),
        (FIRST, without("author", SECOND), "serving version's 'author' in '2.jsonl'"),
        (renamed("author", "code", FIRST), renamed("author", "code", SECOND), "serving version's 'author'"),
        ([essay | {"author": f"new {essay['author']}"} for essay in FIRST], SECOND, "The author column has changed"),
    ],
)
def test_a_delivery_whose_columns_have_changed_is_refused(retrain, cli, jsonl, first, second, phrase):
    jsonl(first, "days/1.jsonl")
    jsonl(second, "days/2.jsonl")
    assert_refused(cli("retrain", "days", "--registry", "registry"), phrase)


def test_a_class_too_small_to_learn_is_left_out_and_a_new_l1_is_announced(retrain, cli, jsonl):
    new_l1_essays = [
        essay | {"l1": "synthetic-F", "text": essay["text"].replace(". ", " indeed. ")} for essay in SECOND[:30]
    ]
    rows = [*FIRST, *SECOND[31:], SECOND[30] | {"l1": "TEST"}, *new_l1_essays]
    output = " ".join(cli("retrain", jsonl(rows), "--registry", "registry")[1].split())
    assert nli_spark.load_model("registry").labels == [*LABELS, "synthetic-F"]
    assert "fewer than 5 texts, which is too few to train on: 'TEST'" in output
    assert "can now also predict 'synthetic-F'" in output


def test_a_version_may_drop_a_class_that_was_too_small(cli, jsonl):
    options = ["--registry", "registry", "--recipe", "bykh2012"]
    output = cli("retrain", jsonl([*FIRST, SECOND[0] | {"l1": "TEST"}]), *options, "--set", "filter.min_per_l1=1")[1]
    assert "so one was created" in " ".join(output.split())
    assert "TEST" in nli_spark.load_model("registry").labels
    status, output, _ = cli("retrain", jsonl(FIRST + SECOND), *options)
    assert status == 0
    assert "created" not in output


def test_each_version_preprocesses_the_held_out_texts_with_its_own_settings(cli, jsonl):
    """The texts are in Thai, which is segmented into words only when `read.word_breaks` is on."""
    thai = ["โรงเรียน", "อาหาร", "ภาษา", "ประเทศ", "หนังสือ", "เพื่อน", "ทำงาน", "บ้าน", "น้ำ", "เวลา"]
    rows = []
    for number, essay in enumerate(synthetic_essays(30, 0)[:60]):
        pairs = [thai[index] + thai[(index + 1 + number // 30) % 10] for index in range(10)]
        rotated = [*pairs[number % 10 :], *pairs[: number % 10]]
        rows.append(essay | {"author": essay["id"], "text": " ".join(rotated[:7]) + f" w{number}"})
    options = ["--registry", "registry", "--recipe", "bykh2012", "--set", "allow=boilerplate"]
    assert cli("retrain", jsonl(rows), *options, "--set", "read.word_breaks=false")[0] == 0
    cli("retrain", jsonl(rows), *options)
    comparisons = json.loads(Path("registry/log/00000002.json").read_bytes())["comparisons"]
    scores = {comparison["texts"]: comparison["macro_f1"] for comparison in comparisons}
    assert scores == {"today": 1, "frozen": 1}
