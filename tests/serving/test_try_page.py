"""Tests of the Try page in a real browser."""

import io
import random
import re
from pathlib import Path

import pytest
from docx import Document
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from playwright.sync_api import expect

import nli_spark
from tests.helpers import json_lines
from tests.serving.hostile import KEEP_HOSTILE_TEXT, LABEL, TEXT

pytestmark = pytest.mark.slow


@pytest.fixture
def texts(site):
    return [row["text"] for row in json_lines(site / "essays.jsonl")]


def choose(page, name, content):
    Path(name).write_bytes(content)
    page.get_by_label("Or a file").set_input_files(name)


def word_file(text, *, photo_side=0, inserted=""):
    document, file = Document(), io.BytesIO()
    paragraph = document.add_paragraph(text)
    if inserted:
        change = f'<w:ins {nsdecls("w")} w:id="1" w:author="a"><w:r><w:t>{inserted}</w:t></w:r></w:ins>'
        paragraph._p.append(parse_xml(change))
    if photo_side:
        noise = random.Random(0).randbytes(3 * photo_side**2)
        Image.frombytes("RGB", (photo_side, photo_side), noise).save(photo := io.BytesIO(), "PNG")
        document.add_picture(photo)
    document.save(file)
    return file.getvalue()


def test_smoke_an_essay_is_answered_as_it_is_typed_and_can_be_compared_with_any_l1(page, site, texts):
    (prediction,) = nli_spark.load_model(site / "model").predict([texts[0]])
    page.goto("/")
    expect(page.get_by_text("Do not use it to decide")).to_be_visible()
    page.get_by_label("The essay").fill("هذا نص قصير " * 12)
    expect(page.locator("p.essay")).to_have_attribute("dir", "rtl")
    page.get_by_label("The essay").fill(texts[0])
    expect(page.locator(".scores tr").first).to_contain_text(f"{LABEL} {100 * prediction.scores[LABEL]:.1f}%")
    expect(page.get_by_role("status")).to_be_in_viewport()
    least_likely = list(prediction.scores)[-1]
    page.get_by_label("Colour the words").select_option(least_likely)
    expect(page.get_by_text(f"words to {least_likely}.")).to_be_visible()
    expect(page.locator("p.essay")).to_contain_text(TEXT)
    assert page.url.endswith(f"/try?against={least_likely}")


def test_smoke_the_answer_is_called_the_closest_language_and_says_when_names_decided_it(page, site, serving, texts):
    rows = json_lines(site / "essays.jsonl")
    for row in rows[120:]:
        row["text"] += " I miss Japan, and Tokyo, and Japanese food." * 3
    nli_spark.train(rows, out="named", settings=KEEP_HOSTILE_TEXT)
    news = " ".join(texts[100].split()[:40]) + " In Japan, the Japanese met in Tokyo." * 6
    with serving("--model", Path("named").absolute()) as (address, _):
        page.goto(address)
        page.get_by_label("The essay").fill(news)
        expect(page.get_by_role("status")).to_have_text(f"Closest of the model's 3 first languages: {rows[-1]['l1']}")
        expect(page.locator(".verdict")).to_contain_text("cannot recognise any other writer")
        expect(page.get_by_text("Without Japan")).to_contain_text("Names decided this answer.")
        page.get_by_label("The essay").fill(texts[100])
        expect(page.get_by_role("status")).to_contain_text(rows[100]["l1"])
        expect(page.get_by_text("Names of places")).to_have_count(0)


@pytest.mark.parametrize(("text", "size"), [("", "has none"), ("I am agree.", "has only 3")])
def test_smoke_an_empty_or_very_short_text_gets_a_request_for_a_longer_one(page, text, size):
    page.goto("/try")
    page.get_by_label("The essay").fill(text)
    page.get_by_role("button", name="Get an answer").click()
    expect(page.get_by_role("alert")).to_contain_text(
        f"Please give a longer text, of at least 30 words. This one {size}"
    )
    expect(page.locator(".scores")).to_have_count(0)


def test_smoke_going_back_restores_the_essay_and_its_answer(page, texts):
    page.goto("/try")
    page.get_by_label("The essay").fill(texts[0])
    page.get_by_role("button", name="Get an answer").click()
    expect(page.get_by_role("status")).to_contain_text(LABEL)
    page.get_by_role("link", name="Results", exact=True).click()
    expect(page.get_by_role("status")).to_contain_text("answers are right")
    page.go_back()
    expect(page.get_by_label("The essay")).to_have_value(texts[0])
    expect(page.get_by_role("status")).to_contain_text(LABEL)


def test_smoke_choosing_the_same_file_again_gives_its_answer_again(page, texts):
    page.goto("/try")
    for _ in range(2):
        page.get_by_label("The essay").fill(texts[100])
        expect(page.get_by_role("status")).to_contain_text("synthetic-B")
        expect(page.get_by_text("a.txt")).to_have_count(0)
        # A browser reports no change if the chooser still holds the same file.
        expect(page.get_by_label("Or a file")).to_have_value("")
        choose(page, "a.txt", texts[0].encode())
        expect(page.get_by_role("status")).to_contain_text(LABEL)
        expect(page.get_by_text("This is the text of a.txt.")).to_be_visible()


def test_smoke_an_upload_says_what_was_left_out(page, texts):
    page.goto("/try")
    choose(page, "essay.docx", word_file(texts[100], photo_side=20, inserted="Added by the teacher."))
    expect(page.get_by_label("The essay")).to_have_value(texts[100])
    expect(page.locator("#file-notes")).to_contain_text("Left out: pictures.")
    expect(page.locator("#file-notes")).to_contain_text("inserted text was left out")


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("essay.odt", b"PK\x03\x04", "Save it as a Word document"),
        ("essay.txt", "Un café.".encode("cp1252"), "letters would be misread"),
        ("essay.docx", b"damaged", "may be damaged"),
        ("photo.docx", None, "Pictures are the usual cause"),
    ],
)
def test_smoke_a_file_that_cannot_be_read_gets_advice_without_options_or_settings(page, name, content, advice):
    page.goto("/try")
    choose(page, name, content or word_file("An essay.", photo_side=900))
    expect(page.get_by_role("alert")).to_contain_text(advice)
    expect(page.get_by_role("alert")).to_contain_text("paste")
    assert not re.search(r"--\w|\w_\w|suffix", page.get_by_role("alert").inner_text())


def test_smoke_pasted_and_uploaded_text_are_cleaned_alike(page, texts):
    text = f"Author: s1\nL1: Zulu\n\n{texts[100]}\n\nReferences\nLee, A. (2001). A title. A publisher."
    answers = []
    for give in (lambda: page.get_by_label("The essay").fill(text), lambda: choose(page, "a.txt", text.encode())):
        page.goto("/try?against=" + "synthetic-C" * len(answers))
        page.get_by_label("Colour the words").select_option("")
        give()
        expect(page.locator("p.essay")).to_have_text(texts[100])
        answers.append(page.locator("#live").inner_text())
    assert answers[0] == answers[1]
    assert "Left out: a reference list; and the lines of details" in answers[0]


def test_smoke_the_strongest_items_tell_the_two_l1s_apart_and_no_log_odds_are_shown(page, site, texts):
    page.goto("/try")
    for text in texts[::45]:
        page.get_by_label("The essay").fill(text)
        expect(page.locator("p.essay")).to_have_text(text)
        first, second = (set(items.locator("code").all_inner_texts()) for items in page.locator(".strongest").all())
        assert first
        assert second
        assert not first & second
        assert not re.search("log odds|margin", page.locator("#live").inner_text())


def test_smoke_a_page_that_is_turned_off_names_the_option_that_turns_it_on(page, site, serving):
    with serving("--model", site / "model") as (address, _):
        page.goto(f"{address}/results")
        expect(page.get_by_role("alert")).to_contain_text("start `nli-spark serve` with --results")


def test_boilerplate_that_the_model_removes_is_reported(page, site, serving, texts):
    rows = json_lines(site / "essays.jsonl")[60:]
    heading = "Final examination of the northern language centre\n"
    nli_spark.train([row | {"text": heading * (n < 60) + row["text"]} for n, row in enumerate(rows)], out="model")
    with serving("--model", Path("model").absolute()) as (address, _):
        page.goto(address)
        page.get_by_label("The essay").fill(heading + texts[100])
        expect(page.locator("p.essay")).to_contain_text(texts[100][-100:])
        expect(page.locator("p.essay")).not_to_contain_text("examination")
        expect(page.get_by_text("Left out, wholly or in part: 'Final examination")).to_be_visible()
