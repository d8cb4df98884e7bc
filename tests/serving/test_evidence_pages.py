"""Tests of the Evidence and Concordance pages in a real browser."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect

import nli_spark
from nli_spark.analysis.evidence.describing import Overview
from nli_spark.report.heat_map import draw_overview
from tests.helpers import json_lines, read_csv
from tests.serving.browsing import download, download_rows
from tests.serving.hostile import KEEP_HOSTILE_TEXT, LABEL

pytestmark = pytest.mark.slow
# Returns the dots and labels whose centre belongs to another item's link.
COVERED = """shapes => shapes.filter(shape => {
    shape.scrollIntoView({block: "center"});
    const {x, y, width, height} = shape.getBoundingClientRect();
    return document.elementFromPoint(x + width / 2, y + height / 2).closest("a") !== shape.closest("a");
}).map(shape => shape.closest("a").textContent)"""


def search(page, query):
    page.get_by_label("Word or phrase").fill(query)


def test_smoke_a_pair_of_l1s_can_be_compared_sorted_searched_and_downloaded(page, site):
    pair = [LABEL, "synthetic-B"]
    result = nli_spark.evidence(site / "essays.jsonl", labels=pair, stream="token", settings=KEEP_HOSTILE_TEXT)
    rows = result.to_frame().query("l1 == @LABEL")
    findings = rows[rows["set_apart"] == ""]
    page.goto("/evidence")
    page.get_by_label("Compared with").select_option(pair[1])
    expect(page.get_by_role("status")).to_contain_text(f"with {pair[1]} gives {len(findings)} findings")
    page.get_by_role("link", name="This L1").click()
    expect(page.locator(".rows tbody td").nth(1)).to_have_text(f"{findings['per_1000_words'].max():.1f}")
    downloaded = download_rows(page, "Download the table")
    assert sorted(row["ngram"].removeprefix("'") for row in downloaded) == sorted(findings["ngram"])
    plot = ElementTree.fromstring(download(page, "Download the plot"))
    assert len(plot.findall("{*}circle")) == page.locator("svg circle").count() > 0
    page.get_by_label("Show", exact=False).select_option("all")
    expect(page.get_by_role("status")).to_contain_text(f"also has {len(rows) - len(findings)} item")
    page.get_by_label("Search the items").fill("nowhere")
    expect(page.get_by_role("status")).to_contain_text("No item contains “nowhere”")
    page.get_by_label("Compared with").select_option(LABEL)
    expect(page.get_by_role("alert")).to_contain_text("with itself")


def test_smoke_the_evidence_has_the_caveats_of_its_report_and_explains_its_terms(page, site):
    report = (site / "results" / "evidence.html").read_text()
    page.goto("/evidence")
    caveats = page.locator("p.note").all_inner_texts()
    assert any("q-value is 0.05 or less" in caveat for caveat in caveats)
    assert [caveat for caveat in caveats if caveat.replace("'", "&#39;") not in report] == []
    assert {"q", "Set apart"} <= set(page.locator("dt").all_inner_texts())


@pytest.mark.figures
def test_smoke_over_use_is_blue_here_and_in_the_report_and_every_plotted_item_can_be_clicked(page, site):
    page.goto("/evidence?show=all")
    assert page.locator("svg a circle, svg a text").evaluate_all(COVERED) == []
    rows = read_csv(site / "results" / "evidence.csv")
    uses = {row["ngram"]: row["use"] for row in rows if row["l1"] == LABEL and not row["set_apart"]}
    dots = page.locator("svg a").evaluate_all(
        "all => all.map(a => [a.querySelector('title').textContent, a.querySelector('circle').getAttribute('fill')])"
    )
    assert {(uses[name], fill) for name, fill in dots if name in uses} == {("over", "#2171b5"), ("under", "#b8520b")}
    overview = Overview(["a"], np.array([[3, 1 / 3]]), np.array([[True, True]]))
    (image,) = draw_overview(overview, ["xx", "yy"]).axes[0].images
    (over, under), *_ = image.to_rgba(image.get_array())
    assert over[2] > over[0]
    assert under[0] > under[2]


def test_smoke_a_clicked_item_is_an_editable_query_with_the_same_rate_and_authors(page, cli, jsonl, site, serving):
    rows = json_lines(site / "essays.jsonl")
    rows = [row | {"split": "test" if row["author"].endswith("0") else "train"} for row in rows]
    assert (
        cli("evaluate", jsonl(rows), "--recipe", "bykh2012", "--out", "out", "--set", "allow=boilerplate,artefacts")[0]
        == 0
    )
    with serving("--results", Path("out").absolute()) as (address, _):
        page.goto(f"{address}/evidence?l1=synthetic-B&sort=per_1000_words&descending=true")
        item, rate, _, _, authors, *_ = page.locator(".rows tbody tr").first.locator("td").all_inner_texts()
        page.locator(".rows tbody a").first.click()
        expect(page.get_by_label("Word or phrase")).to_have_value(item)
        expect(page.get_by_label("First language")).to_have_value("synthetic-B")
        expect(page.locator("caption")).to_have_text("Rates per 1,000 words")
        clicked = page.get_by_role("row", name="synthetic-B").locator("td").all_inner_texts()
        assert (clicked[2], clicked[4]) == (rate, authors)
        search(page, "depend*")
        expect(page.locator(".line mark").first).to_contain_text("depend")
        page.goto(f"{address}/concordance")
        search(page, item)
        expect(page.get_by_role("row", name="synthetic-B").locator("td")).to_have_text(clicked)
        page.get_by_label("Texts").select_option("all")
        expect(page.get_by_role("status")).to_contain_text(f"in the {len(rows)} texts")


@pytest.mark.parametrize(
    ("query", "match"), [("!", "Yes!"), ("however,", "However,"), ("isn't it?", "isn't it?"), ("TRUE ,", "true,")]
)
def test_smoke_punctuation_in_a_query_is_matched(page, site, query, match):
    count = sum(
        row["text"].lower().count(query.lower().replace(" ,", ",")) for row in json_lines(site / "essays.jsonl")
    )
    page.goto("/concordance")
    search(page, query)
    expect(page.get_by_role("status")).to_contain_text(f"{count} lines")
    assert match in page.locator(".line mark").all_inner_texts()


@pytest.mark.parametrize(("query", "tag"), [("very ADJECTIVE", "ADJECTIVE"), ("VERB PUNCT", "PUNCT")])
def test_smoke_an_unknown_tag_is_named_and_the_tags_are_listed(page, query, tag):
    page.goto("/concordance")
    search(page, query)
    expect(page.get_by_text("Nothing matches")).to_contain_text(f"no standard part-of-speech tag '{tag}'")
    expect(page.get_by_text("Nothing matches")).to_contain_text("ADJ, ADP, ADV")


def test_smoke_a_query_runs_as_it_is_typed_and_its_lines_can_be_sorted_and_downloaded(page, site):
    result = nli_spark.concordance(site / "essays.jsonl", "alert|depend*", settings=KEEP_HOSTILE_TEXT)
    lines = result.to_frame()
    page.goto("/concordance")
    search(page, "depend+")
    expect(page.get_by_role("alert")).to_contain_text("not understood")
    assert "--stream" not in page.get_by_role("alert").inner_text()
    search(page, "alert|depend*")
    expect(page.get_by_role("status")).to_contain_text(f"{len(lines)} lines")
    assert sorted(row["id"] for row in download_rows(page, "Download the lines")) == sorted(lines["id"])
    assert [int(row["hits"]) for row in download_rows(page, "Download the rates")] == [r["hits"] for r in result.rates]
    page.get_by_label("First language").select_option("synthetic-B")
    page.get_by_label("Sort by").select_option("left")
    expect(page.get_by_role("link", name="Download the lines")).to_have_attribute(
        "href", "concordance?q=alert%7Cdepend%2A&l1=synthetic-B&sort=left&download=lines"
    )
    before = lines.loc[lines["l1"] == "synthetic-B", "before"]
    expected = sorted(line.lower().split()[:-4:-1] for line in before)[:50]
    assert [line.lower().split()[:-4:-1] for line in page.locator(".before").all_inner_texts()] == expected
    page.get_by_label("First language").select_option(LABEL)
    expect(page.locator("#rows")).to_contain_text("<script>alert(3)")


def test_smoke_an_essay_opens_with_its_line_marked_and_in_view(page):
    page.goto("/concordance?q=this+is+true")
    page.locator(".line a").first.click()
    expect(page.locator("#hit")).to_have_text("this is true,")
    expect(page.locator("#hit")).to_be_in_viewport()
