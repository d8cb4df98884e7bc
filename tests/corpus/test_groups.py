"""Tests of which texts are treated as having the same author or as near-duplicates. All texts are synthetic."""

import json
import random
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import nli_spark
from nli_spark.corpus.groups import independent_groups, resolve_authors
from tests.helpers import read_csv, running

WORDS = [f"w{number}" for number in range(3000)]
WEIGHTS = [1 / rank for rank in range(1, len(WORDS) + 1)]


def random_words(seed, length=120):
    return random.Random(seed).choices(WORDS, WEIGHTS, k=length)


def essay(number, words, **fields):
    return {"id": f"e{number:03}", "l1": "xy"[number % 2], "text": " ".join(words)} | fields


def revised(words, share, how):
    rng = random.Random(words[0] + words[-1])
    new_words = iter(random_words(rng.random(), len(words)))
    if how == "every third":
        return [next(new_words) if position % 3 == 0 else word for position, word in enumerate(words)]
    if how == "reordered":
        return words[60:] + words[:60]
    if how == "unfinished":
        return words[: round((1 - share) * len(words))]
    if how == "the end":
        return words[: round((1 - share) * len(words))] + list(new_words)[: round(share * len(words))]
    edits = (rng.choice([[], [next(new_words)], [word, "also"]]) if rng.random() < share else [word] for word in words)
    return [word for edit in edits for word in edit]


def test_near_duplicates_are_the_same_in_any_number_of_buckets(runner, cli, jsonl, monkeypatch):
    texts = [random_words(seed) for seed in range(40)]
    texts += [revised(words, 0.15, "anywhere") for words in texts[::8]]
    corpus = jsonl([essay(number, words) for number, words in enumerate(texts)])
    monkeypatch.setattr("nli_spark.corpus.minhash.TEXTS_PER_BUCKET", 7)
    pairs = json.loads(cli("inspect", corpus, "--json", *runner)[1])["audit"]["near_duplicates"]
    assert sorted(pairs) == [[f"e{8 * number:03}", f"e{40 + number:03}"] for number in range(5)]


@pytest.fixture
def catalog(jsonl):
    def read(rows, **settings):
        with running("inspect", {"corpus": jsonl(rows), **settings}) as run:
            return run.corpus(labelled=False).catalog

    return read


def folds_of(evaluation):
    return {row["id"]: row["fold"] for row in evaluation.predictions}


@pytest.mark.parametrize("length", [1, 60])
def test_a_widely_shared_text_links_no_authors_and_a_long_one_is_never_in_both_train_and_test(length):
    rows = [essay(number, random_words(number), author=f"a{number}") for number in range(50)]
    rows += [essay(100 + number, random_words("shared", length), author=f"a{number}") for number in range(40)]
    evaluation = nli_spark.evaluate(rows, recipe="bykh2012")
    assert max(Counter(folds_of(evaluation).values()).values()) <= 20
    assert not any("One group" in warning for warning in evaluation.warnings)
    sides = {(row["split"], row["side"]) for row in evaluation.splits if row["id"] >= "e100"}
    assert len(sides) == (10 if length == 1 else 5)


def test_two_authors_of_one_long_text_are_one_group_and_still_two_authors(catalog):
    documents = catalog(
        [
            essay(number, random_words(number // 2 * 2 if number < 2 else number), author=f"a{number}")
            for number in range(4)
        ]
    )
    assert independent_groups(documents).tolist() == [0, 0, 1, 2]
    assert resolve_authors(documents).tolist() == [0, 1, 2, 3]


def test_a_concordance_counts_known_authors_separately_even_if_they_share_texts(cli, jsonl):
    rows = [
        essay(number, words, author=f"a{number % 12}") for number in range(24) for words in [random_words(number // 16)]
    ]
    assert "of 12 6 of 6 100.0" in " ".join(cli("concordance", jsonl(rows), "w0")[1].split())


@pytest.mark.parametrize(
    ("share", "how"),
    [(0.05, "edits"), (0.3, "edits"), (0.3, "the end"), (0.33, "every third"), (0, "reordered"), (0.5, "unfinished")],
)
def test_each_draft_is_grouped_with_its_own_essay_only(catalog, share, how):
    rows = [essay(2 * number, random_words(number)) for number in range(100)]
    rows += [essay(2 * number + 1, revised(random_words(number), share, how)) for number in range(100)]
    assert independent_groups(catalog(rows)).tolist() == (np.arange(200) // 2).tolist()


@pytest.mark.parametrize(("essays_per_prompt", "prompt_words"), [(60, 200), (60, 40), (3, 80)])
def test_essays_that_share_only_a_quoted_prompt_are_not_near_duplicates(catalog, essays_per_prompt, prompt_words):
    rows = [
        essay(number, random_words(f"prompt {number // essays_per_prompt}", prompt_words) + random_words(number, 80))
        for number in range(60)
    ]
    assert len(set(independent_groups(catalog(rows)))) == 60


def test_many_versions_of_a_set_text_are_independent():
    rows = [essay(number, [*random_words("dictation"), "ab"[number % 2], f"slip{number}"]) for number in range(40)]
    evaluation = nli_spark.evaluate(rows, recipe="bykh2012", settings={"allow": "boilerplate"})
    assert evaluation.accuracy == 1
    assert any("translates one passage or fills in one form" in note for note in evaluation.notes)


def test_near_duplicates_do_not_leak_labels_on_either_runner(cli, jsonl, runner):
    labels = random.Random(0).choices("xy", k=60)
    rows = [essay(number, random_words(number), l1=labels[number]) for number in range(60)]
    rows += [
        essay(100 + number, revised(random_words(number), 0.2, "edits"), l1=labels[number]) for number in range(60)
    ]
    assert cli("evaluate", jsonl(rows), "--recipe", "bykh2012", "--out", "out", *runner)[0] == 0
    predictions = read_csv("out/predictions.csv")
    assert len({(row["id"][2:], row["fold"]) for row in predictions}) == 60
    assert np.mean([row["l1"] == row["predicted"] for row in predictions]) < 0.68


def test_near_duplicates_do_not_make_a_model_overconfident():
    labels = random.Random(0).choices("xy", k=60)
    rows = [essay(number, random_words(number), l1=labels[number]) for number in range(60)]
    rows += [
        essay(100 + number, revised(random_words(number), 0.2, "edits"), l1=labels[number]) for number in range(60)
    ]
    predictions = nli_spark.train(rows).predict([" ".join(random_words(number)) for number in range(500, 540)])
    assert np.mean([max(prediction.scores.values()) for prediction in predictions]) < 0.62


@pytest.mark.parametrize("name", ["[deleted]", "Anonymous", "N/A", "<unknown>"])
def test_a_placeholder_author_name_is_treated_as_a_missing_author(catalog, name):
    rows = [essay(number, random_words(number), author=name if number else "Ann") for number in range(5)]
    assert len(set(resolve_authors(catalog(rows)))) == 5
    assert len(set(resolve_authors(catalog(rows, **{"read.no_author": ""})))) == 2


@pytest.mark.parametrize(
    ("ids", "setting", "n_authors"),
    [
        ({"x": "1 2 3 4 5 6", "y": "1 2 3", "z": "1 2 4"}, "auto", 12),
        ({"x": "p01 p02 p03", "y": "p01 p02"}, "auto", 5),
        ({"x": "1 2 3 4 5 6", "y": "1 2 3"}, "unique", 6),
        ({"x": "1 2 3 4 5 6 7 8 9", "y": "5 9"}, "auto", 9),  # Two authors reported different L1s at different times.
        ({"x": "ann bo", "y": "ann bo"}, "auto", 2),
        ({"x": "ann bo", "y": "ann bo"}, "per-l1", 4),
    ],
)
def test_author_ids_that_are_numbered_within_each_l1_are_distinguished(catalog, ids, setting, n_authors):
    rows = [
        {"l1": l1, "author": name, "text": f"By {l1} {name}"} for l1, names in ids.items() for name in names.split()
    ]
    assert len(set(resolve_authors(catalog(rows, **{"read.author_ids": setting})))) == n_authors


def test_predictions_by_author_also_distinguish_ids_numbered_within_each_l1(essays):
    frame = pd.DataFrame(essays)
    frame["author"] = frame["author"].str[-1].where(frame.index >= 4, "[deleted]")
    model = nli_spark.train(essays)
    with pytest.raises(nli_spark.InputError, match="cannot tell whose texts to pool"):
        nli_spark.predict(frame, model, settings={"predict.by": "author"})
    predictions = nli_spark.predict(frame, model, settings={"predict.by": "author", "read.author_ids": "per-l1"})
    assert len(predictions) == 52
    assert predictions["id"].is_unique


@pytest.mark.parametrize("job", [nli_spark.evaluate, nli_spark.train])
def test_a_group_too_large_for_a_fold_causes_a_warning_with_a_working_remedy(job):
    rows = [
        essay(number, random_words(number), author="gelöscht" if number < 30 else f"a{number}") for number in range(60)
    ]

    def warnings(**settings):
        return [line for line in job(rows, recipe="bykh2012", settings=settings).record["warnings"] if "group" in line]

    assert "One group of texts by the author 'gelöscht' has 30 of the 60 texts" in warnings()[0]
    assert warnings(**{"read.no_author": "gelöscht"}) == []


def test_six_drafts_of_each_of_a_few_essays_are_linked(catalog):
    rows = [
        essay(10 * number + draft, [*random_words(number), f"draft{draft}"])
        for number in range(9)
        for draft in range(6)
    ]
    assert len(set(independent_groups(catalog(rows)))) == 9


def test_retraining_drops_reordered_copies_of_held_out_texts(cli, jsonl, tmp_path):
    rows = [essay(number, random_words(number), author=f"a{number}") for number in range(60)]
    rows += [essay(100 + n, revised(random_words(n), 0, "reordered"), author=f"b{n}") for n in range(60)]
    assert cli("retrain", jsonl(rows), "--recipe", "bykh2012", "--registry", "registry")[0] == 0
    dropped = json.loads(max((tmp_path / "registry/log").iterdir()).read_bytes())["dropped"]
    assert dropped["copy or near copy of a held-out text"] > dropped["held out"] / 2
