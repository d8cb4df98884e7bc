"""Who counts as one hand. All texts are synthetic."""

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


def prose(seed, length=120):
    return random.Random(seed).choices(WORDS, WEIGHTS, k=length)


def essay(number, words, **fields):
    return {"id": f"e{number:03}", "l1": "xy"[number % 2], "text": " ".join(words)} | fields


def revised(words, share, how):
    chance = random.Random(words[0] + words[-1])
    others = iter(prose(chance.random(), len(words)))
    if how == "every third":
        return [next(others) if place % 3 == 0 else word for place, word in enumerate(words)]
    if how == "reordered":
        return words[60:] + words[:60]
    if how == "unfinished":
        return words[: round((1 - share) * len(words))]
    if how == "the end":
        return words[: round((1 - share) * len(words))] + list(others)[: round(share * len(words))]
    edits = (
        chance.choice([[], [next(others)], [word, "also"]]) if chance.random() < share else [word] for word in words
    )
    return [word for edit in edits for word in edit]


@pytest.fixture
def catalog(jsonl):
    def read(rows, **settings):
        with running("inspect", {"corpus": jsonl(rows), **settings}) as run:
            return run.corpus(labelled=False).catalog

    return read


def folds_of(found):
    return {row["id"]: row["fold"] for row in found.predictions}


@pytest.mark.parametrize("length", [1, 60])
def test_a_text_that_most_authors_share_joins_none_and_a_long_one_is_never_on_both_sides(length):
    rows = [essay(number, prose(number), author=f"a{number}") for number in range(50)]
    rows += [essay(100 + number, prose("shared", length), author=f"a{number}") for number in range(40)]
    found = nli_spark.evaluate(rows, recipe="bykh2012")
    assert max(Counter(folds_of(found).values()).values()) <= 20
    assert not any("One group" in warning for warning in found.warnings)
    sides = {(row["split"], row["side"]) for row in found.splits if row["id"] >= "e100"}
    assert len(sides) == (10 if length == 1 else 5)


def test_two_authors_of_one_long_text_are_one_group_and_still_two_authors(catalog):
    found = catalog(
        [essay(number, prose(number // 2 * 2 if number < 2 else number), author=f"a{number}") for number in range(4)]
    )
    assert (independent_groups(found).tolist(), resolve_authors(found).tolist()) == ([0, 0, 1, 2], [0, 1, 2, 3])


def test_a_concordance_counts_known_authors_whatever_they_share(cli, jsonl):
    rows = [essay(number, words, author=f"a{number % 12}") for number in range(24) for words in [prose(number // 16)]]
    assert "of 12 6 of 6 100.0" in " ".join(cli("concordance", jsonl(rows), "w0")[1].split())


@pytest.mark.parametrize(
    ("share", "how"),
    [(0.05, "edits"), (0.3, "edits"), (0.3, "the end"), (0.33, "every third"), (0, "reordered"), (0.5, "unfinished")],
)
def test_each_draft_is_with_its_essay_and_with_no_other(catalog, share, how):
    rows = [essay(2 * number, prose(number)) for number in range(100)]
    rows += [essay(2 * number + 1, revised(prose(number), share, how)) for number in range(100)]
    assert independent_groups(catalog(rows)).tolist() == (np.arange(200) // 2).tolist()


@pytest.mark.parametrize(("quoters", "quoted"), [(60, 200), (60, 40), (3, 80)])
def test_essays_that_only_share_a_quoted_prompt_are_no_drafts(catalog, quoters, quoted):
    rows = [essay(number, prose(f"prompt {number // quoters}", quoted) + prose(number, 80)) for number in range(60)]
    assert len(set(independent_groups(catalog(rows)))) == 60


def test_many_versions_of_a_set_text_are_independent():
    rows = [essay(number, [*prose("dictation"), "ab"[number % 2], f"slip{number}"]) for number in range(40)]
    found = nli_spark.evaluate(rows, recipe="bykh2012", settings={"allow": "boilerplate"})
    assert (found.accuracy, any("as in a translation or a form" in note for note in found.notes)) == (1, True)


def test_drafts_give_away_no_label_on_either_runner(cli, jsonl, runner):
    labels = random.Random(0).choices("xy", k=60)
    rows = [essay(number, prose(number), l1=labels[number]) for number in range(60)]
    rows += [essay(100 + number, revised(prose(number), 0.2, "edits"), l1=labels[number]) for number in range(60)]
    assert cli("evaluate", jsonl(rows), "--recipe", "bykh2012", "--out", "out", *runner)[0] == 0
    found = read_csv("out/predictions.csv")
    assert len({(row["id"][2:], row["fold"]) for row in found}) == 60
    assert np.mean([row["l1"] == row["predicted"] for row in found]) < 0.68


def test_drafts_make_a_model_no_surer():
    labels = random.Random(0).choices("xy", k=60)
    rows = [essay(number, prose(number), l1=labels[number]) for number in range(60)]
    rows += [essay(100 + number, revised(prose(number), 0.2, "edits"), l1=labels[number]) for number in range(60)]
    answers = nli_spark.train(rows).predict([" ".join(prose(number)) for number in range(500, 540)])
    assert np.mean([max(answer.scores.values()) for answer in answers]) < 0.62


@pytest.mark.parametrize("name", ["[deleted]", "Anonymous", "N/A", "<unknown>"])
def test_a_stand_in_for_a_missing_author_is_nobody(catalog, name):
    rows = [essay(number, prose(number), author=name if number else "Ann") for number in range(5)]
    assert len(set(resolve_authors(catalog(rows)))) == 5
    assert len(set(resolve_authors(catalog(rows, **{"read.no_author": ""})))) == 2


@pytest.mark.parametrize(
    ("ids", "setting", "people"),
    [
        ({"x": "1 2 3 4 5 6", "y": "1 2 3", "z": "1 2 4"}, "auto", 12),
        ({"x": "p01 p02 p03", "y": "p01 p02"}, "auto", 5),
        ({"x": "1 2 3 4 5 6", "y": "1 2 3"}, "unique", 6),
        ({"x": "1 2 3 4 5 6 7 8 9", "y": "5 9"}, "auto", 9),  # two changed their answer
        ({"x": "ann bo", "y": "ann bo"}, "auto", 2),
        ({"x": "ann bo", "y": "ann bo"}, "per-l1", 4),
    ],
)
def test_people_who_are_numbered_within_each_l1_are_told_apart(catalog, ids, setting, people):
    rows = [
        {"l1": l1, "author": name, "text": f"By {l1} {name}"} for l1, names in ids.items() for name in names.split()
    ]
    assert len(set(resolve_authors(catalog(rows, **{"read.author_ids": setting})))) == people


def test_answers_by_author_part_those_people_too(essays):
    frame = pd.DataFrame(essays)
    frame["author"] = frame["author"].str[-1].where(frame.index >= 4, "[deleted]")
    model = nli_spark.train(essays)
    with pytest.raises(nli_spark.InputError, match="cannot tell whose texts to pool"):
        nli_spark.predict(frame, model, settings={"predict.by": "author"})
    found = nli_spark.predict(frame, model, settings={"predict.by": "author", "read.author_ids": "per-l1"})
    assert (len(found), found["id"].is_unique) == (52, True)


@pytest.mark.parametrize("job", [nli_spark.evaluate, nli_spark.train])
def test_a_group_too_large_for_a_fold_is_named_with_a_remedy_that_works(job):
    rows = [essay(number, prose(number), author="gelöscht" if number < 30 else f"a{number}") for number in range(60)]

    def warnings(**settings):
        return [line for line in job(rows, recipe="bykh2012", settings=settings).record["warnings"] if "group" in line]

    assert "One group by the author 'gelöscht' has 30 of the 60 texts" in warnings()[0]
    assert warnings(**{"read.no_author": "gelöscht"}) == []


def test_six_drafts_of_each_of_a_few_essays_are_linked(catalog):
    rows = [essay(10 * number + draft, [*prose(number), f"draft{draft}"]) for number in range(9) for draft in range(6)]
    assert len(set(independent_groups(catalog(rows)))) == 9


def test_the_gate_trains_on_no_reordered_copy_of_a_held_out_text(cli, jsonl, tmp_path):
    rows = [essay(number, prose(number), author=f"a{number}") for number in range(60)]
    rows += [essay(100 + n, revised(prose(n), 0, "reordered"), author=f"b{n}") for n in range(60)]
    assert cli("retrain", jsonl(rows), "--recipe", "bykh2012", "--registry", "registry")[0] == 0
    dropped = json.loads(max((tmp_path / "registry/log").iterdir()).read_bytes())["dropped"]
    assert dropped["copy or near copy of a held-out text"] > dropped["held out"] / 2
