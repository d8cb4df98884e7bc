import json
import random

import pytest

import nli_spark


def text(seed, length=120):
    return [f"w{number}" for number in random.Random(seed).choices(range(5000), k=length)]


def clean():
    return [
        {
            "id": f"d{number:02}",
            "text": " ".join(text(number)),
            "l1": "xy"[number % 2],
            "author": f"a{number}",
            "prompt": f"p{number // 20}",
        }
        for number in range(60)
    ]


@pytest.fixture
def inspect(cli):
    def run(*arguments):
        status, shown, _ = cli("inspect", *arguments, "--json")
        assert status == 0
        return json.loads(shown)

    return run


def test_a_clean_corpus_gets_counts_and_no_warning(inspect, jsonl):
    facts = inspect(jsonl(clean()), "--where", "prompt=p0", "--where", "prompt=p1")
    assert (facts["documents"], facts["kept"], facts["tokens"], facts["labels"]) == (60, 40, 4800, {"x": 20, "y": 20})
    assert (facts["prompts"], facts["words_per_text"]["median"], facts["warnings"]) == ({"p0": 20, "p1": 20}, 120, [])


def test_copies_near_copies_and_shared_passages_are_told_apart(inspect, jsonl, runner):
    rows = clean()
    rows[1]["text"] = rows[0]["text"].upper() + "!"
    rows[3]["text"] = " ".join("changed" if place % 30 == 0 else word for place, word in enumerate(text(2)))
    rows[5]["text"] = " ".join(text(5, 80) + text(4)[10:50])
    rows[7]["text"] = " ".join(text(7, 81) + text(6)[10:49])
    audit = inspect(jsonl(rows), *runner)["audit"]
    assert audit == {
        "duplicates": [["d00", "d01"]],
        "near_duplicates": [["d02", "d03"]],
        "shared_passages": [["d04", "d05"]],
    }


def test_authors_small_classes_and_sources_are_audited(inspect, jsonl):
    rows = [row | {"split": "train"} for row in clean()]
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


@pytest.mark.parametrize("cue", ["prompt", "length"])
def test_a_cue_that_gives_the_label_away_is_a_warning_here_and_in_evaluate(inspect, cli, jsonl, cue):
    rows = [
        row
        | (
            {"prompt": row["l1"]}
            if cue == "prompt"
            else {"text": row["text"] + f" {row['id']}" * 50 * (row["l1"] == "x")}
        )
        for row in clean()
    ]
    assert inspect(jsonl(rows))["audit"][f"{cue}_leak"] == 1
    assert f"The {cue} alone reaches 100.0%" in cli("evaluate", jsonl(rows), "--out", "out")[1]


@pytest.mark.parametrize(("copied", "is_warned"), [(2, False), (1, True)])
def test_evaluate_keeps_a_near_copy_out_of_training_only_across_its_split(cli, jsonl, copied, is_warned):
    rows = [row | {"split": "train" if number % 10 not in (1, 4) else "test"} for number, row in enumerate(clean())]
    rows[copied]["text"] = rows[0]["text"] + " and more"
    assert ("Kept 1 text out of training" in cli("evaluate", jsonl(rows), "--out", "out")[1]) == is_warned


def test_inspect_needs_no_jvm_and_a_text_file_is_a_corpus(without_java, tmp_path):
    (tmp_path / "essay.txt").write_text("Just one short essay.")
    assert json.loads(without_java("-m", "nli_spark", "inspect", "essay.txt", "--json").stdout)["tokens"] == 4


def test_the_prompt_alone_gives_much_of_the_real_merlin_it_away(corpora, inspect):
    warnings = inspect(corpora / "tables" / "merlin-it.jsonl")["warnings"]
    assert any("The prompt alone reaches 71.5%" in warning for warning in warnings)


def test_a_level_that_gives_the_l1_away_is_a_warning(essays):
    def warned(levels):
        found = nli_spark.inspect([row | {"level": level} for row, level in zip(essays, levels, strict=True)])
        return any(one.startswith("The level alone reaches") for one in found.warnings)

    assert warned([level for level in ("A1", "A2", "B1", "B2", "C1") for _ in range(20)])
    assert not warned(["B1", "C1"] * 50)
