"""Tests of the audit of markup, encoding, formatting and labels, on synthetic essays."""

import json
import re
import shlex

import pytest

from nli_spark.corpus.synthetic import synthetic_essays

LANGUAGES = {"synthetic-A": "Dutch", "synthetic-B": "Greek", "synthetic-C": "Czech"}
CLEAN_ROWS = [
    {"id": essay["id"], "text": essay["text"], "l1": LANGUAGES[essay["l1"]]}
    for essay in synthetic_essays(30, 0)
    if essay["l1"] in LANGUAGES
]


def change_dutch_texts(change):
    return [row | {"text": change(row["text"])} if row["l1"] == "Dutch" else row for row in CLEAN_ROWS]


@pytest.fixture
def inspect(cli, jsonl):
    return lambda rows, *options: json.loads(cli("inspect", jsonl(rows), "--json", *options)[1])


def test_a_clean_corpus_and_essays_that_mention_their_own_l1_cause_no_warning(inspect):
    rows = [row | {"text": f"My first language is {row['l1']}, you know. {row['text']}"} for row in CLEAN_ROWS]
    assert inspect(CLEAN_ROWS)["warnings"] == inspect(rows)["warnings"] == []


@pytest.mark.scenario
@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        ("markup", change_dutch_texts(lambda text: f"<essay n=1>{text}&nbsp;")),
        ("markup", [row | {"text": f"<ICLE-{row['l1'][:2]}-{row['id']}> {row['text']}"} for row in CLEAN_ROWS]),
        ("escapes", change_dutch_texts(lambda text: text.replace(". ", ".\\n"))),
        ("arrow_corrections", change_dutch_texts(lambda text: re.sub(r"(\w+)\.", r"{\1=>better}.", text))),
        ("bracket_corrections", change_dutch_texts(lambda text: re.sub(r"(\w+)\.", r"[\1]{better}<ga>.", text))),
        ("giant_texts", [*CLEAN_ROWS, {"id": "all", "l1": "Greek", "text": " ".join(f"w{n}" for n in range(9000))}]),
    ],
)
def test_the_remedy_that_a_warning_suggests_restores_the_clean_corpus(inspect, kind, rows):
    facts = inspect(rows)
    assert kind in facts["audit"]
    remedies = (re.findall(r"--set ('[^']*'|\S+\w)", warning) for warning in facts["warnings"])
    (remedy,) = shlex.split([setting for settings in remedies for setting in settings][-1])
    cleaned = inspect(rows, "--set", remedy)
    assert cleaned["tokens"] == inspect(CLEAN_ROWS)["tokens"]
    assert cleaned["warnings"] == []


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        ("garbled_text", change_dutch_texts(lambda text: text.replace(". ", ". ¿Qué? ", 1).encode().decode("cp1252"))),
        ("capitals_leak", change_dutch_texts(str.upper)),
        ("line_breaks_leak", change_dutch_texts(lambda text: text.replace(". ", ".\n"))),
        ("quote_style_leak", change_dutch_texts(lambda text: f"“{text}”")),
        ("odd_labels", [row | {"l1": ["train", "Test set"][index % 2]} for index, row in enumerate(CLEAN_ROWS)]),
        ("odd_labels", [row | {"l1": f"user{index % 30}"} for index, row in enumerate(CLEAN_ROWS)]),
        ("odd_labels", [row | {"l1": f"{row['l1']}.csv"} for row in CLEAN_ROWS]),
    ],
)
def test_garbled_text_formatting_leaks_and_implausible_labels_are_reported(inspect, kind, rows):
    assert kind in inspect(rows)["audit"]


def test_tags_that_are_alike_in_every_l1_give_a_warning_and_do_not_stop_a_job(cli, jsonl):
    rows = [row | {"text": f"<essay n={index}> {row['text']}"} for index, row in enumerate(CLEAN_ROWS)]
    status, output, errors = cli("train", jsonl(rows), "--recipe", "bykh2012", "--model", "model")
    assert status == 0
    assert "Found markup in 90 texts" in output + errors


def test_the_evaluation_report_includes_the_audit_warnings(cli, jsonl, tmp_path):
    assert cli("evaluate", jsonl(change_dutch_texts(str.upper)), "--recipe", "bykh2012", "--out", "out")[0] == 0
    assert "being typed in capitals" in (tmp_path / "out" / "report.html").read_text()


def test_a_cue_at_chance_causes_no_warning_even_if_the_majority_baseline_is_below_chance(inspect):
    # Each fold lacks one L1, which is therefore the commonest in training, so the majority baseline scores 0.
    rows = [row | {"fold": str((index // 30 + index % 2) % 3)} for index, row in enumerate(CLEAN_ROWS)]
    facts = inspect(rows)
    assert facts["shortcuts"]["majority"] == 0
    assert facts["shortcuts"]["length"] > 0.03
    assert facts["warnings"] == []
