"""Tests of the corpus audit in `inspect`, on synthetic texts and on one real corpus."""

import json
import random

import pytest

import nli_spark


def random_words(seed, length=120):
    return [f"w{number}" for number in random.Random(seed).choices(range(5000), k=length)]


def clean_rows():
    return [
        {
            "id": f"d{number:02}",
            "text": " ".join(random_words(number)),
            "l1": "xy"[number % 2],
            "author": f"a{number}",
            "prompt": f"p{number // 20}",
        }
        for number in range(60)
    ]


@pytest.fixture
def inspect(cli):
    def run(*arguments):
        status, output, _ = cli("inspect", *arguments, "--json")
        assert status == 0
        return json.loads(output)

    return run


def test_a_clean_corpus_gets_counts_and_no_warning(inspect, jsonl):
    facts = inspect(jsonl(clean_rows()), "--where", "prompt=p0", "--where", "prompt=p1")
    assert facts["documents"] == 60
    assert facts["kept"] == 40
    assert facts["tokens"] == 4800
    assert facts["labels"] == {"x": 20, "y": 20}
    assert facts["prompts"] == {"p0": 20, "p1": 20}
    assert facts["words_per_text"]["median"] == 120
    assert facts["warnings"] == []


def test_duplicates_near_duplicates_and_shared_passages_are_distinguished(inspect, jsonl, runner):
    rows = clean_rows()
    rows[1]["text"] = rows[0]["text"].upper() + "!"
    rows[3]["text"] = " ".join("changed" if index % 30 == 0 else word for index, word in enumerate(random_words(2)))
    rows[5]["text"] = " ".join(random_words(5, 80) + random_words(4)[10:50])
    rows[7]["text"] = " ".join(random_words(7, 81) + random_words(6)[10:49])
    audit = inspect(jsonl(rows), *runner)["audit"]
    assert audit == {
        "duplicates": [["d00", "d01"]],
        "near_duplicates": [["d02", "d03"]],
        "shared_passages": [["d04", "d05"]],
    }


def test_authors_small_classes_and_sources_are_audited(inspect, jsonl):
    rows = [row | {"split": "train"} for row in clean_rows()]
    rows[1]["author"] = "a0"
    rows[4] |= {"author": "a2", "split": "test"}
    audit = inspect(jsonl(rows), jsonl([{"text": "hello", "l1": "z"}], "other.jsonl"))["audit"]
    assert audit == {
        "authors_with_several_texts": 2,
        "authors_with_several_labels": ["a0"],
        "authors_across_split": ["a2"],
        "small_classes": {"z": 1},
        "label_is_source": ["x", "y", "z"],
    }


@pytest.mark.scenario
@pytest.mark.parametrize("cue", ["prompt", "length"])
def test_a_prompt_or_length_that_predicts_the_label_causes_a_warning_in_inspect_and_evaluate(inspect, cli, jsonl, cue):
    rows = [
        row
        | (
            {"prompt": row["l1"]}
            if cue == "prompt"
            else {"text": row["text"] + f" {row['id']}" * 50 * (row["l1"] == "x")}
        )
        for row in clean_rows()
    ]
    assert inspect(jsonl(rows))["audit"][f"{cue}_leak"] == 1
    assert f"{cue} alone, without reading it, is right 100.0%" in cli("evaluate", jsonl(rows), "--out", "out")[1]


@pytest.mark.parametrize(("copied", "is_warned"), [(2, False), (1, True)])
def test_evaluate_drops_a_near_duplicate_from_training_only_if_it_matches_a_test_text(cli, jsonl, copied, is_warned):
    rows = [
        row | {"split": "train" if number % 10 not in (1, 4) else "test"} for number, row in enumerate(clean_rows())
    ]
    rows[copied]["text"] = rows[0]["text"] + " and more"
    assert ("Kept 1 text out of training" in cli("evaluate", jsonl(rows), "--out", "out")[1]) == is_warned


def test_inspect_reads_a_single_text_file_without_a_jvm(without_java, tmp_path):
    (tmp_path / "essay.txt").write_text("Just one short essay.")
    assert json.loads(without_java("-m", "nli_spark", "inspect", "essay.txt", "--json").stdout)["tokens"] == 4


def test_the_prompt_alone_predicts_most_labels_of_the_real_merlin_it_corpus(corpora, inspect):
    warnings = inspect(corpora / "tables" / "merlin-it.jsonl")["warnings"]
    assert any("prompt alone, without reading it, is right 71.5%" in warning for warning in warnings)


def test_a_level_that_predicts_the_l1_causes_a_warning(essays):
    def has_warning(levels):
        result = nli_spark.inspect([row | {"level": level} for row, level in zip(essays, levels, strict=True)])
        return any("from a text's level alone" in warning for warning in result.warnings)

    assert has_warning([level for level in ("A1", "A2", "B1", "B2", "C1") for _ in range(20)])
    assert not has_warning(["B1", "C1"] * 50)
