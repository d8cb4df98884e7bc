"""Runs the axe accessibility checker on every page and report, at the widths of a phone and a desktop."""

from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.helpers import json_lines

pytestmark = pytest.mark.slow
WIDTHS = [375, 1280]


def faults(page):
    found = []
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 700})
        page.locator("details").evaluate_all("all => all.forEach(details => details.open = true)")
        if page.evaluate("document.documentElement.scrollWidth") > width:
            found.append((page.url, width, "wider than the window"))
        violations = Axe().run(page).response["violations"]
        found += [(page.url, width, rule["id"], rule["nodes"][0]["html"]) for rule in violations]
    return found


def test_smoke_the_pages_have_no_accessibility_faults(browser, server, site):
    page, found = browser.new_page(base_url=server[0], bypass_csp=True), []
    row = json_lines(site / "essays.jsonl")[100]
    page.goto("/try")
    page.get_by_label("The essay").fill(row["text"])
    ready = {"": "words point to", "/results": "answers are right", f"/essay?id={row['id']}": "words point to"}
    ready |= {"/evidence?show=all": "Comparing", "/concordance?q=depend*": "lines for", "/nowhere": "no page"}
    for address, text in ready.items():
        if address:
            page.goto(address)
        expect(page.get_by_text(text)).to_be_visible()
        found += faults(page)
    assert found == []


@pytest.mark.figures
def test_the_reports_have_no_accessibility_faults(browser, cli, jsonl, essays, site):
    corpus = jsonl(essays)
    assert cli("evaluate", corpus, "--out", "evaluate", "--recipe", "best,bykh2012", "--cut-texts")[0] == 0
    assert cli("sweep", corpus, "--out", "sweep", "--max-n", 2, "--set", "sweep.streams=word")[0] == 0
    assert cli("profile", corpus, "--out", "profile")[0] == 0
    assert (
        cli(
            "predict",
            corpus,
            "--model",
            site / "model",
            "--out",
            "a.csv",
            "--explain",
            "--set",
            "predict.explained_texts=2",
        )[0]
        == 0
    )
    page, found = browser.new_page(bypass_csp=True), []
    reports = list(Path().rglob("*.html"))
    for report in reports:
        page.goto(report.absolute().as_uri())
        found += faults(page)
    assert len(reports) == 5
    assert found == []
