import json
import re
import shlex

import pytest

from nli_spark.corpus.synthetic import synthetic_essays

LANGUAGES = {"synthetic-A": "Dutch", "synthetic-B": "Greek", "synthetic-C": "Czech"}
CLEAN = [
    {"id": essay["id"], "text": essay["text"], "l1": LANGUAGES[essay["l1"]]}
    for essay in synthetic_essays(30, 0)
    if essay["l1"] in LANGUAGES
]


def in_dutch(change):
    return [row | {"text": change(row["text"])} if row["l1"] == "Dutch" else row for row in CLEAN]


@pytest.fixture
def inspect(cli, jsonl):
    return lambda rows, *options: json.loads(cli("inspect", jsonl(rows), "--json", *options)[1])


def test_a_clean_corpus_and_an_essay_about_its_own_language_raise_nothing(inspect):
    rows = [row | {"text": f"My first language is {row['l1']}, you know. {row['text']}"} for row in CLEAN]
    assert inspect(CLEAN)["warnings"] == inspect(rows)["warnings"] == []


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        ("markup", in_dutch(lambda text: f"<essay n=1>{text}&nbsp;")),
        ("escapes", in_dutch(lambda text: text.replace(". ", ".\\n"))),
        ("arrow_corrections", in_dutch(lambda text: re.sub(r"(\w+)\.", r"{\1=>better}.", text))),
        ("bracket_corrections", in_dutch(lambda text: re.sub(r"(\w+)\.", r"[\1]{better}<ga>.", text))),
        ("giant_texts", [*CLEAN, {"id": "all", "l1": "Greek", "text": " ".join(f"w{n}" for n in range(9000))}]),
    ],
)
def test_the_remedy_that_a_warning_names_gives_the_clean_corpus(inspect, kind, rows):
    found = inspect(rows)
    assert kind in found["audit"]
    remedies = (re.findall(r"--set ('[^']*'|\S+\w)", warning) for warning in found["warnings"])
    (remedy,) = shlex.split([one for own in remedies for one in own][-1])
    mended = inspect(rows, "--set", remedy)
    assert (mended["tokens"], mended["warnings"]) == (inspect(CLEAN)["tokens"], [])


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        ("garbled_text", in_dutch(lambda text: text.replace(". ", ". ¿Qué? ", 1).encode().decode("cp1252"))),
        ("capitals_leak", in_dutch(str.upper)),
        ("line_breaks_leak", in_dutch(lambda text: text.replace(". ", ".\n"))),
        ("quote_style_leak", in_dutch(lambda text: f"“{text}”")),
        ("odd_labels", [row | {"l1": ["train", "Test set"][place % 2]} for place, row in enumerate(CLEAN)]),
        ("odd_labels", [row | {"l1": f"user{place % 30}"} for place, row in enumerate(CLEAN)]),
        ("odd_labels", [row | {"l1": f"{row['l1']}.csv"} for row in CLEAN]),
    ],
)
def test_what_gives_the_label_away_or_is_no_label_is_a_warning(inspect, kind, rows):
    assert kind in inspect(rows)["audit"]


def test_the_report_opens_with_them(cli, jsonl, tmp_path):
    assert cli("evaluate", jsonl(in_dutch(str.upper)), "--recipe", "bykh2012", "--out", "out")[0] == 0
    assert "being typed in capitals" in (tmp_path / "out" / "report.html").read_text()


def test_a_cue_at_chance_is_no_warning_when_the_folds_put_the_baseline_below_it(inspect):
    # Each fold lacks one L1, which is thus the commonest in training. The majority baseline scores 0.
    rows = [row | {"fold": str((place // 30 + place % 2) % 3)} for place, row in enumerate(CLEAN)]
    found = inspect(rows)
    assert (found["shortcuts"]["majority"], found["shortcuts"]["length"] > 0.03, found["warnings"]) == (0, True, [])
