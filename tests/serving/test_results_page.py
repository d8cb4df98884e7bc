"""Tests of the Results page, and of the essays that it opens, in a real browser."""

import json
import shutil
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect

import nli_spark
from tests.helpers import json_lines, read_csv
from tests.serving.browsing import download_rows
from tests.serving.hostile import ID, KEEP_HOSTILE_TEXT, LABEL, TEXT

pytestmark = pytest.mark.slow


@pytest.fixture
def predictions(site):
    return read_csv(site / "results" / "predictions.csv")


def score_line(rows):
    return f"{sum(row['l1'] == row['predicted'] for row in rows)} of {len(rows)} answers are right"


def at_level(site, predictions, level):
    levels = {row["id"]: row["level"] for row in json_lines(site / "essays.jsonl")}
    return [row for row in predictions if levels[row["id"]] == level]


def test_smoke_a_cell_lists_its_essays_and_both_tables_can_be_downloaded(page, site, predictions):
    page.goto("/results")
    page.get_by_label("Level").select_option("B1")
    page.get_by_label("Confidence from").fill("60")
    filtered = [row for row in at_level(site, predictions, "B1") if float(row["confidence"]) >= 0.6]
    cell_ids = sorted(row["id"] for row in filtered if row["l1"] == row["predicted"] == LABEL)
    expect(page.get_by_role("status")).to_contain_text(score_line(filtered))
    page.get_by_role("link", name=f"{len(cell_ids)} {LABEL} classified as {LABEL}").click()
    expect(page.get_by_label("List only this true L1")).to_have_value(LABEL)
    assert sorted(page.locator(".rows tbody a").all_inner_texts()) == cell_ids
    assert sorted(row["id"] for row in download_rows(page, "Download the list")) == cell_ids
    assert download_rows(page, "Download the matrix")[0][LABEL] == str(len(cell_ids))
    page.locator(".rows tbody a").first.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(ID)
    expect(page.get_by_text("words point to")).to_be_visible()
    expect(page.locator("p.essay")).to_contain_text(TEXT)


def test_smoke_the_matrix_is_one_tab_stop_and_keeps_its_row_names_in_view(page):
    page.goto("/results")
    page.locator(".confusion").evaluate("table => table.style.minWidth = '800px'")  # as with many L1s
    expect(page.locator(".confusion a[tabindex='0']")).to_have_count(1)
    page.locator(".confusion a").first.focus()
    for key in ["ArrowDown", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowRight"]:
        page.keyboard.press(key)
    assert page.locator(".confusion").evaluate("table => table.parentElement.scrollLeft") > 0
    expect(page.get_by_role("rowheader", name="synthetic-B")).to_be_in_viewport(ratio=1)
    page.keyboard.press("Enter")
    expect(page.locator("#rows")).to_contain_text("with the L1 synthetic-B, classified as synthetic-C")


def test_smoke_a_mistake_is_shaded_against_the_true_l1_by_the_model_that_made_it(page, site, predictions):
    mistakes = [row for row in predictions if row["l1"] != row["predicted"]]
    mistake = max(mistakes, key=lambda row: float(row["confidence"]))
    splits = read_csv(site / "results" / "splits.csv")
    trained = {row["id"] for row in splits if (row["split"], row["side"]) == (mistake["fold"], "train")}
    rows = {row["id"]: row for row in json_lines(site / "essays.jsonl")}
    model = nli_spark.train([row for name, row in rows.items() if name in trained], settings=KEEP_HOSTILE_TEXT)
    words = nli_spark.explain([rows[mistake["id"]]["text"]], model, against=mistake["l1"]).to_frame()
    page.goto("/results")
    page.locator(".rows tbody a").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text(mistake["id"])
    expect(page.get_by_text("words point to")).to_contain_text(
        f"Blue words point to {mistake['predicted']}, and orange words to {mistake['l1']}."
    )
    is_blue = page.locator("p.essay mark").evaluate_all("marks => marks.map(m => m.style.background.includes('(33,'))")
    is_clear = words["adds"].abs() > words["adds"].abs().median()
    assert (words["adds"] > 0)[is_clear].tolist() == [
        blue for blue, clear in zip(is_blue, is_clear, strict=True) if clear
    ]
    expect(page.get_by_role("button")).to_have_count(0)


def essay_page(address, row):
    while (response := requests.get(f"{address}/essay", {"id": row["id"], "fold": row["fold"]})).status_code == 202:
        pass
    return response.text


@pytest.mark.parametrize("options", [["--by", "author"], ["--recipe", "bykh2012"], ["--adapt", "--prior", "equal"]])
def test_the_model_of_a_split_is_reproduced_under_other_options(cli, jsonl, site, serving, options):
    rows = json_lines(site / "essays.jsonl")
    if "--adapt" in options:
        is_target = [int(row["author"][-1]) % 2 for row in rows]
        Path("other.jsonl").write_text(
            "\n".join(json.dumps(row) for row, odd in zip(rows, is_target, strict=True) if odd)
        )
        rows, options = (
            [row for row, odd in zip(rows, is_target, strict=True) if not odd],
            [*options, "--test", "other.jsonl"],
        )
    assert cli("evaluate", jsonl(rows), "--out", "out", "--set", "allow=boilerplate,artefacts", *options)[0] == 0
    with serving("--results", Path("out").absolute()) as (address, _):
        for row in read_csv("out/predictions.csv")[:5]:
            assert "words point to" in essay_page(address, row)


def test_an_answer_that_cannot_be_reproduced_is_not_explained(site, serving, predictions):
    shutil.copytree(site / "results", "results")
    record = json.loads(Path("results/run.json").read_text())
    record["recipe"]["prior"] = {LABEL: 1, "synthetic-B": 1e9, "synthetic-C": 1}
    Path("results/run.json").write_text(json.dumps(record))
    with serving(site / "essays.jsonl", "--results", Path("results").absolute()) as (address, _):
        page = essay_page(address, predictions[0])
    assert "did not give the same answer" in page
    assert "words point to" not in page


def test_smoke_the_numbers_match_the_controls_or_a_message_says_why_not(page, site, predictions):
    page.goto("/results?least=60")
    page.get_by_label("Confidence from").fill("150")
    page.get_by_label("Level").select_option("B1")
    expect(page.get_by_role("alert")).to_contain_text("from 0 to 100")
    expect(page.locator("table")).to_have_count(0)
    page.get_by_label("Confidence from").fill("")
    page.get_by_label("Level").select_option("B2")
    expect(page.get_by_role("status")).to_contain_text(score_line(at_level(site, predictions, "B2")))
    page.get_by_role("link", name="Try", exact=True).click()
    expect(page.get_by_label("The essay")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Level")).to_have_value("B2")
    expect(page.get_by_role("status")).to_contain_text(score_line(at_level(site, predictions, "B2")))
    page.goto("/results?prompt=nope")
    expect(page.get_by_role("alert")).to_contain_text("the prompt “nope”")
    expect(page.locator("table")).to_have_count(0)


def test_a_test_essay_is_not_confused_with_the_training_essay_of_the_same_row(cli, jsonl, site, serving):
    rows = [{key: row[key] for key in ("text", "l1")} for row in json_lines(site / "essays.jsonl")[60:]]
    assert cli("evaluate", jsonl(rows[::2]), "--test", jsonl(rows[1::2], "other.jsonl"), "--out", "out")[0] == 0
    with serving("--results", Path("out").absolute()) as (address, _):
        page = essay_page(address, read_csv("out/predictions.csv")[0])
    assert page.count("words point to") == page.count('class="essay"') == 1


def test_a_corpus_whose_numbered_rows_have_been_sorted_is_not_shown(cli, jsonl, site, serving):
    rows = [{key: row[key] for key in ("text", "l1")} for row in json_lines(site / "essays.jsonl")[60:]]
    assert cli("evaluate", jsonl(rows), "--out", "out", "--recipe", "bykh2012")[0] == 0
    jsonl([rows[1], rows[0], *rows[2:]])
    with serving("--results", Path("out").absolute()) as (address, _):
        assert "its rows have moved" in essay_page(address, read_csv("out/predictions.csv")[0])
