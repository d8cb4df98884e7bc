"""Tests of the warnings about texts that are not prose or that contain placeholders. The texts are our own."""

import re
import shlex

import pytest

import nli_spark

WORDS = ["The", "cat", "sat", "on", "a", "mat", "and", "then", "went", "to", "sleep"]
NOT_PROSE = {
    "RTF": r"{\rtf1\ansi{\fonttbl\f0 Arial;}\pard The cat sat.\par}",
    "LaTeX": "\\documentclass{article}\n\\begin{document}The cat sat.",
    "several speakers or tiers": "*INV:\tand then ?\n*PAR:\tthe cat sat .\n%mor:\tn|cat",
    "subtitles": "1\n00:00:01,000 --> 00:00:02,500\nThe cat sat.",
    "a tagger's tags": " ".join(f"{word}_NN" for word in WORDS),
    "one token on each line": '<text id="a">\n<s>\n'
    + "".join(f"{word}\tNN\t{word}\n" for word in WORDS)
    + "</s>\n</text>",
    "a table or a list": "\n".join(f"e{number},German" for number in range(9)),
    "as a program prints it": str(WORDS),
    "the name of a file": "essays/e017.txt",
    "numbers or codes": " ".join(str(101 * number) for number in range(40)),
}
PROSE = [
    "Ana Novak\nLong Street 5\n12345 Town\n\nTown, 3.4.2020\n\nDear Sir,\n\nI write to you.\nBest wishes\nAna",
    "I like cats.\nI like dogs.\nI have one.\nIt is big.\nIt is red.\nIt runs.\nI run too.\nWe play.\nSo do I",
    "我有一只猫\n它很可爱\n我很喜欢它\n它喜欢鱼\n我也喜欢\n我们一起玩\n很高兴",
    '"Yes", "no" and "maybe" are words, and/or he/she knows them.',
    "Student: why?\nTeacher: because.",
    "12",
    "MY TOWN IS SMALL AND VERY OLD\n" * 9,
    "Yesterday I went to the old town\n" * 9,
]


@pytest.mark.parametrize("kind", NOT_PROSE)
def test_a_text_that_is_not_prose_causes_one_warning(kind):
    warnings = nli_spark.inspect([NOT_PROSE[kind], *PROSE]).warnings
    (prose_warning,) = [warning for warning in warnings if "prose" in warning]
    assert kind in prose_warning
    assert "1 text ('row-1')" in prose_warning


def test_train_and_predict_also_warn_about_texts_that_are_not_prose(cli, jsonl, essays):
    corpus = jsonl([*essays, essays[0] | {"id": "odd", "text": NOT_PROSE["RTF"]}])
    assert "RTF codes" in cli("train", corpus, "--recipe", "bykh2012", "--model", "model")[1]
    assert "RTF codes" in cli("predict", corpus, "--model", "model")[1]


def test_the_suggested_setting_removes_tags_and_keeps_the_words():
    tagged = [NOT_PROSE["a tagger's tags"]]
    (warning,) = nli_spark.inspect(tagged).warnings
    key, pattern = shlex.split(re.search("--set ('.*')", warning)[1])[0].split("=", 1)
    cleaned = nli_spark.inspect(tagged, settings={key: pattern})
    assert cleaned.facts["tokens"] == len(WORDS)
    assert cleaned.warnings == []


@pytest.mark.scenario
@pytest.mark.parametrize("placeholder", ["@PERSON1", "<name>", "[CITY]", "*FIRST_NAME*", "ANON_NAME_0", "XXX"])
def test_placeholders_in_one_l1_cause_a_warning_and_name_masking_hides_them(essays, placeholder):
    text = "Then I met {} at the station. It was late."
    rows = [
        {"text": text.format(name), "l1": l1}
        for l1, name in [("Dutch", placeholder), ("Greek", "Mira")]
        for _ in range(20)
    ]
    assert any("placeholders" in warning and "'Dutch'" in warning for warning in nli_spark.inspect(rows).warnings)
    model = nli_spark.train(None, essays + rows, settings={"mask_names": True})
    with_placeholder, with_name = model.predict([text.format(placeholder), text.format("Mira")])
    assert with_placeholder.scores == with_name.scores
