"""Tests that artefacts of layout, marking, naming and typing do not pass as evidence. Each effect is planted."""

import json
import random
import re
from pathlib import Path

import pytest

import nli_spark
from nli_spark.corpus.synthetic import synthetic_essays
from nli_spark.text.edits import EDITS_COLUMN, Edit, serialize_edits
from tests.helpers import assert_refused, read_csv

pytestmark = pytest.mark.scenario

PROMPTS = ["sea", "town", "work", "sport"]
AS_TYPED = {"allow": "boilerplate,artefacts"}


@pytest.fixture(scope="module")
def plain():
    """Return essays in one style by 240 authors, who are given the L1s xx, yy and zz in turn."""
    return [
        {"id": f"e{row}", "author": f"a{row}", "l1": ["xx", "yy", "zz"][row % 3], "prompt": PROMPTS[row % 4]}
        | {"text": essay["text"]}
        for row, essay in enumerate(synthetic_essays(240, seed=2)[:240])
    ]


def planted(essays, change):
    """Return the essays with `change(text, is_xx)` applied to each text."""
    return [essay | {"text": change(essay["text"], essay["l1"] == "xx")} for essay in essays]


def rows_of_xx(essays, **arguments):
    frame = nli_spark.evidence(essays, **arguments | {"settings": AS_TYPED | arguments.get("settings", {})}).to_frame()
    return frame[frame["l1"] == "xx"]


def with_errors(essays, rates_of):
    """Mark words as errors. `rates_of(essay)` maps each pair of a correction and a type to its probability."""
    rng, rows = random.Random(0), []
    for essay in essays:
        rates, edits = rates_of(essay), []
        for word in re.finditer(r"\b[a-z]+\b", essay["text"]):
            (error,) = rng.choices([*rates, None], [*rates.values(), 1 - sum(rates.values())])
            edits += [Edit(word.start(), word.end(), *error)] if error else []
        rows.append(essay | {EDITS_COLUMN: serialize_edits(edits, essay["text"])})
    return rows


@pytest.mark.parametrize("stream", ["word", "token", "char"])
def test_no_ngram_crosses_a_paragraph_break(plain, stream):
    def join_tasks(text, is_xx):
        return f"{text} Zq\n\nQx it was. {text[:40]}" if is_xx else f"Qx it was. {text} Zq\n\n{text[:40]}"

    def crossing(essays):
        rows = rows_of_xx(essays, stream=stream)
        return [name for name in [*rows["ngram"], *rows["pieces"]] if re.search("q[ ␣]q", name.lower())]

    essays = planted(plain, join_tasks)
    on_one_line = planted(essays, lambda text, _: text.replace("\n\n", "\n"))
    assert crossing(essays) == []
    assert crossing(on_one_line)
    for query, query_stream in (("zq qx", None), ("Zq *", "token"), ("Zq␣Q", "char")):
        n_lines = [
            len(nli_spark.concordance(texts[:30], query, stream=query_stream, settings=AS_TYPED).to_frame())
            for texts in (essays, on_one_line)
        ]
        assert n_lines[0] == 0 < n_lines[1]


def test_the_evidence_of_evaluate_keeps_within_paragraphs_while_its_recipe_does_not(cli, jsonl, plain):
    essays = planted(plain, lambda text, is_xx: " zq\n\nqx ".join(text.split(". ", 1)) if is_xx else f"qx {text} zq")
    options = ["--recipe", "bykh2012", "--set", "allow=boilerplate"]
    assert cli("evaluate", jsonl(essays), "--out", "out", *options)[0] == 0
    assert cli("train", jsonl(essays), "--model", "model", *options)[0] == 0
    assert "zq qx" in cli("weights", "--model", "model")[1]
    assert "zq qx" not in Path("out/evidence.csv").read_text()


def test_fewer_errors_in_all_is_one_finding_and_a_type_must_also_differ_as_a_share(cli, jsonl, plain):
    def rates_of(essay):
        rates = {("x", code): 0.02 if essay["l1"] == "xx" else 0.04 for code in ("MD", "RT", "S", "RV")}
        return rates | {("x", "AGV"): 0.05 if essay["l1"] == "yy" else 0.005 if essay["l1"] == "xx" else 0.01}

    assert cli("evidence", jsonl(with_errors(plain, rates_of)), "--stream", "error", "--out", "out")[0] == 0
    overall = {row["l1"]: row for row in read_csv("out/error-rates.csv")}
    assert float(overall["xx"]["rate_ratio"]) == pytest.approx(0.085 / 0.19, abs=0.05)
    assert float(overall["xx"]["q"]) < 0.001
    rows = {(row["l1"], row["ngram"]): row for row in read_csv("out/evidence.csv")}
    assert [rows["xx", code]["set_apart"] for code in ("MD", "RT", "S", "RV")] == ["overall"] * 4
    assert (rows["yy", "AGV"]["use"], rows["yy", "AGV"]["set_apart"]) == ("over", "")
    assert float(rows["yy", "AGV"]["share_of_errors"]) == pytest.approx(0.05 / 0.21, abs=0.03)
    assert "All errors" in Path("out/report.html").read_text()


def test_an_edit_under_one_prompt_is_set_apart_as_topic(plain):
    def with_edits(essay):
        is_xx = essay["l1"] == "xx"
        text = f"{essay['text']} It was a shiip, and an aple, and a boat."
        errors = {"shiip": is_xx and essay["prompt"] == "sea", "aple": is_xx and essay["id"][-1] < "7", "boat": True}
        edits = [
            Edit(text.rindex(word), text.rindex(word) + len(word), "thing", "S") for word in errors if errors[word]
        ]
        edits += [Edit(word.start(), word.end(), "x", "R") for word in re.finditer(r"\b[a-z]{4}\b", essay["text"])]
        return essay | {"text": text, EDITS_COLUMN: serialize_edits(edits, text)}

    reasons = rows_of_xx(list(map(with_edits, plain)), stream="edit").set_index("ngram")["set_apart"]
    assert (reasons["shiip → thing"], reasons["aple → thing"]) == ("topic", "")


def test_the_word_world_is_not_a_name(plain):
    rows = rows_of_xx(planted(plain, lambda text, is_xx: text.replace(" the ", " the world ", 3 * is_xx)))
    assert "" in set(rows.loc[rows["ngram"].str.contains("world"), "set_apart"])


def test_an_anonymisers_placeholder_is_set_apart_as_a_name(plain):
    rows = rows_of_xx(planted(plain, lambda text, is_xx: text + " In *STATE*." * is_xx))
    assert set(rows.loc[rows["ngram"].str.contains("state"), "set_apart"]) == {"name"}


@pytest.mark.parametrize(("stream", "item"), [("pos", "NNP NNP"), ("char", "rbl")])
def test_a_signature_is_set_apart_as_a_name_in_any_stream(plain, stream, item):
    essays = planted(plain[:90], lambda text, is_xx: " ".join(text.split()[:30]) + " Zorblat Smith" * is_xx)
    rows = rows_of_xx(essays, stream=stream)
    matching = rows[rows["ngram"].str.contains(item) | rows["pieces"].str.contains(item)]
    assert len(matching)
    assert set(matching["set_apart"]) == {"name"}


@pytest.fixture(scope="module")
def spaced_marks(plain):
    def ask(text, is_xx):
        return re.sub(r"\. (?=[A-Z])", " ? " if is_xx else "? ", text, count=3)

    return planted(plain, ask)


def test_an_item_is_tested_as_it_was_typed_or_refused(cli, jsonl, spaced_marks):
    evidence = ["evidence", jsonl(spaced_marks), "--out", "out"]
    assert_refused(cli(*evidence, "--stream", "token", "--item", " ?"), "' ?'", "--stream char")
    assert_refused(cli(*evidence, "--item", "however,"), "'however,'", "--stream token")
    assert_refused(cli(*evidence, "--stream", "char", "--item", " ?"), "even_typing=false")
    assert cli(*evidence, "--stream", "char", "--item", " ?", "--set", "even_typing=false")[0] == 0
    (row,) = (row for row in read_csv("out/evidence.csv") if row["family"] == "listed" and row["l1"] == "xx")
    assert (row["ngram"], row["authors"], row["authors_in_rest"]) == ("␣?", "80", "0")


def test_a_strong_finding_is_not_folded_into_a_weak_row(spaced_marks):
    rows = rows_of_xx(spaced_marks, stream="char", settings={"even_typing": False})
    with_the_habit = rows[(rows["ngram"] + rows["pieces"]).str.contains("␣?", regex=False)]
    assert len(with_the_habit)
    assert with_the_habit["rate_ratio_low"].min() > 2


def test_every_character_row_can_be_pasted_into_a_concordance(plain):
    essays = planted(plain[:120], lambda text, is_xx: text.replace(". ", "«*»,so " if is_xx else ". ", 2))
    found = nli_spark.evidence(essays, stream="char", settings=AS_TYPED)
    (row,) = found.to_frame().query("l1 == 'xx' and use == 'over'").itertuples()
    items = [row.ngram, *row.pieces.split(" | ")]
    tested = found.tables["tested"].groupby("ngram")["authors"]
    assert {'"*",', "*", ",␣so"} <= {*items}
    for item in items[::2]:
        rates = nli_spark.concordance(essays, item, stream="char", settings=AS_TYPED).rates
        assert [rate["authors"] for rate in rates] == tested.get_group(item).tolist()


def test_any_column_can_be_a_control(cli, jsonl, plain, runner):
    rng = random.Random(0)
    ages = [
        rng.randint(15, 25) if rng.random() < (0.85 if row["l1"] == "xx" else 0.2) else rng.randint(50, 60)
        for row in plain
    ]
    essays = [
        essay
        | {"age": age, "cefr": "AB"[row % 2], "text": essay["text"] + " Yeah." * (age < 30 and rng.random() < 0.9)}
        for row, (essay, age) in enumerate(zip(plain, ages, strict=True))
    ]
    evidence = ["evidence", jsonl(essays), "--item", "yeah", "--set", "allow=boilerplate", "--controls"]
    assert cli(*evidence, "level", "--out", "without")[0] == 0
    assert cli(*evidence, "level,age", "--out", "with", *runner)[0] == 0
    reasons = [
        next(
            row["set_apart"]
            for row in read_csv(f"{folder}/evidence.csv")
            if (row["l1"], row["ngram"]) == ("xx", "yeah")
        )
        for folder in ("without", "with")
    ]
    assert reasons == ["", "controls"]
    assert "level (the column “cefr”) and age" in Path("with/methods.txt").read_text()
    assert_refused(cli(*evidence, "height", "--out", "no"), "no column 'height'", "--controls")
    assert_refused(cli(*evidence, "l1", "--out", "no"), "control")


@pytest.mark.parametrize(
    "job",
    [
        ["sweep", "--stream", "word", "--max-n", "1", "--set", "protocol={splits=2,train_size=8,test_size=4}"],
        ["evaluate", "--recipe", "bykh2012"],
        ["evaluate", "--recipe", "bykh2012", "--protocol", "split"],
        ["evidence"],
    ],
)
def test_the_counts_in_the_methods_text_add_up(cli, jsonl, plain, job):
    splits = ["train", "train", "train", "test", ""]
    essays = [essay | {"split": splits[row % 5]} for row, essay in enumerate(plain)]
    essays += [plain[0] | {"id": "empty", "text": ""}, plain[1] | {"id": "unknown", "l1": ""}]
    protocol = ["--protocol", "kfold"] if job == ["evaluate", "--recipe", "bykh2012"] else []
    assert cli(job[0], jsonl(essays), "--out", "out", *job[1:], *protocol)[0] == 0
    paragraph = Path("out/methods.txt").read_text().split("\n")[0]
    n_used = int(re.search(r"were (\d+) texts", paragraph)[1])
    assert n_used == sum(map(int, re.findall(r"\((\d+)\)", paragraph)))
    assert n_used + sum(map(int, re.findall(r": (\d+)", paragraph))) == len(essays)
    if job[0] != "evidence":
        assert n_used == len({row["id"] for row in read_csv("out/splits.csv")})


def test_a_label_that_is_no_l1_is_called_by_its_column_and_is_neither_controlled_for_nor_audited(cli, jsonl, plain):
    essays = planted(plain, lambda text, is_xx: text + " Yeah." * is_xx)
    corpus = jsonl([essay | {"level": "A1" if essay["l1"] == "xx" else "B2"} for essay in essays])
    options = ["--column", "l1=level", "--set", "allow=boilerplate"]
    assert cli("evidence", corpus, "--out", "evidence", *options)[0] == 0
    assert cli("evaluate", corpus, "--out", "results", "--recipe", "bykh2012", *options)[0] == 0
    assert "level" not in json.loads(Path("evidence/run.json").read_text())["controls"]
    assert any("yeah" in row["ngram"] and not row["set_apart"] for row in read_csv("evidence/evidence.csv"))
    assert not any("level alone" in line for line in json.loads(Path("results/run.json").read_text())["warnings"])
    for folder in ("evidence", "results"):
        methods = Path(folder, "methods.txt").read_text().partition("We ran")[0]
        assert "the “level” values A1 (80) and B2 (160)" in methods
        assert not re.search("first language|L1", methods)
