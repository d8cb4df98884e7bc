"""Tests of the main task of each page, in a real browser."""

import shutil
import subprocess
from time import sleep

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

import nli_spark
from tests.helpers import json_lines, read_csv
from tests.serving.hostile import ID, KEEP_HOSTILE_TEXT, LABEL, TEXT
from tests.slow.services import free_port

pytestmark = pytest.mark.slow
# These flags stop the browser from requesting anything but our pages.
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("these need Chromium on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def page(browser, server):
    """Yield a phone-sized page, and check that no text ran as code or became an element and all requests were local."""
    page = browser.new_page(base_url=server[0], viewport={"width": 375, "height": 700}, bypass_csp=True)
    faults = []
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith(server[0]) or faults.append(request.url))
    yield page
    assert page.locator("main img, main script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert faults == []
    page.close()


def test_smoke_an_essay_can_be_typed_edited_and_uploaded(page, site):
    model, rows = nli_spark.load_model(site / "model"), json_lines(site / "essays.jsonl")
    page.goto("/")
    expect(page.get_by_text("Do not use it to decide")).to_be_visible()
    page.get_by_label("The essay").fill("هذا نص قصير")
    expect(page.get_by_text("under 30 words")).to_be_visible()
    expect(page.locator("p.essay")).to_have_attribute("dir", "rtl")
    page.get_by_label("The essay").fill(rows[100]["text"])
    (prediction,) = model.predict([rows[100]["text"]])
    expect(page.locator(".scores tr").first).to_contain_text(
        f"{prediction.label} {100 * prediction.scores[prediction.label]:.1f}%"
    )
    page.get_by_label("Or a file").set_input_files(
        {"name": "a.txt", "mimeType": "text/plain", "buffer": rows[0]["text"].encode()}
    )
    expect(page.get_by_role("status")).to_have_text(f"Answer: {LABEL}")
    least_likely = list(model.predict([rows[0]["text"]])[0].scores)[-1]
    page.get_by_label("Shade it against").select_option(least_likely)
    expect(page.get_by_text(f"Set against: {least_likely}")).to_be_visible()
    expect(page.locator("p.essay")).to_contain_text(TEXT)
    assert page.url.endswith(f"/try?against={least_likely}")


def test_smoke_a_confusion_matrix_cell_lists_its_essays_and_works_by_keyboard(page, site):
    predictions = read_csv(site / "results" / "predictions.csv")
    rows = {row["id"]: row for row in json_lines(site / "essays.jsonl")}
    page.goto("/results")
    most_confident_error = max(
        (row for row in predictions if row["l1"] != row["predicted"]), key=lambda row: float(row["confidence"])
    )
    expect(page.locator(".rows tbody a").first).to_have_text(most_confident_error["id"])
    page.get_by_label("Level").select_option("B1")
    page.get_by_label("Confidence from").fill("60")
    cell_ids = [
        row["id"]
        for row in predictions
        if row["l1"] == row["predicted"] == LABEL
        and rows[row["id"]]["level"] == "B1"
        and float(row["confidence"]) >= 0.6
    ]
    page.wait_for_url("**least=60**")
    page.get_by_role("link", name=f"{len(cell_ids)} {LABEL} taken for {LABEL}").press("Enter")
    page.wait_for_url("**predicted=**")
    page.reload()
    assert sorted(page.locator(".rows tbody a").all_inner_texts()) == sorted(cell_ids)
    page.locator(".rows tbody a").first.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text(ID)
    expect(page.locator("p.essay")).to_contain_text(TEXT)


def test_smoke_an_evidence_item_for_a_pair_of_l1s_links_to_its_concordance_lines(page, site):
    pair = [LABEL, "synthetic-B"]
    evidence = nli_spark.evidence(
        site / "essays.jsonl", labels=pair, stream="token", settings=KEEP_HOSTILE_TEXT
    ).to_frame()
    evidence = evidence[(evidence["l1"] == LABEL) & (evidence["set_apart"] == "")]
    strongest = evidence.loc[evidence["per_1000_words"].idxmax()]
    page.goto("/evidence")
    page.get_by_label("Against").select_option(pair[1])
    expect(page.get_by_role("status")).to_contain_text(f"against {pair[1]}")
    expect(page.locator("svg circle")).to_have_count(len(evidence))
    page.get_by_role("link", name="In L1").click()
    expect(page.locator(".rows tbody td").nth(1)).to_have_text(f"{strongest['per_1000_words']:.1f}")
    page.get_by_label("Search").fill(strongest["ngram"])
    expect(page.locator(".rows tbody tr")).to_have_count(
        int(evidence["ngram"].str.contains(strongest["ngram"], case=False, regex=False).sum())
    )
    page.locator(".rows").get_by_role("link", name=strongest["ngram"], exact=True).click()
    expect(page.locator(".line mark").first).to_contain_text(strongest["ngram"].split()[0])


def test_smoke_a_concordance_query_runs_as_it_is_typed_and_can_be_sorted(page, site):
    lines = nli_spark.concordance(site / "essays.jsonl", "alert|depend*", settings=KEEP_HOSTILE_TEXT).to_frame()
    page.goto("/concordance")
    page.get_by_label("Query").fill("depend+")
    expect(page.get_by_role("alert")).to_contain_text("not understood")
    page.get_by_label("Query").fill("alert|depend*")
    expect(page.get_by_role("status")).to_contain_text(f"{len(lines)} lines")
    page.get_by_label("Lines of").select_option("synthetic-B")
    page.get_by_label("Sort by").select_option("left")
    page.wait_for_url("**sort=left")
    before = lines.loc[lines["l1"] == "synthetic-B", "before"]
    expected = sorted(line.lower().split()[:-4:-1] for line in before)[:50]
    assert [line.lower().split()[:-4:-1] for line in page.locator(".before").all_inner_texts()] == expected
    page.get_by_label("Lines of").select_option(LABEL)
    expect(page.locator("#rows")).to_contain_text("<script>alert(3)")


NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off; client_body_temp_path tmp; proxy_temp_path tmp;
    fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    server {{
        listen 127.0.0.1:{port};
        location {prefix}/ {{ proxy_pass {target}; proxy_set_header Host $host; }}
    }}
}}
"""


@pytest.mark.parametrize(
    ("prefix", "strips"), [("", True), ("/user/ann/proxy", True), ("/nli", False)], ids=["port", "smoke-prefix", "kept"]
)
def test_the_pages_work_through_nginx(browser, site, serving, tmp_path, prefix, strips):
    if not (nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        pytest.skip("this needs nginx")
    public = f"http://127.0.0.1:{(port := free_port())}{prefix}/"
    with serving("--model", site / "model", "--results", site / "results", "--public-url", public) as (address, _):
        (tmp_path / "nginx.conf").write_text(NGINX.format(port=port, prefix=prefix, target=address + "/" * strips))
        with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf"]) as proxy:
            try:
                while not (tmp_path / "nginx.pid").exists() and proxy.poll() is None:
                    sleep(0.05)
                page, faults = browser.new_page(), []

                def record_fault(response):
                    if response.status >= 400 or not response.url.startswith(public):
                        faults.append(response.url)

                page.on("response", record_fault)
                page.goto(public)
                page.get_by_label("Or a file").set_input_files(
                    {"name": "a.txt", "mimeType": "text/plain", "buffer": b"A text."}
                )
                expect(page.get_by_text("under 30 words")).to_be_visible()
                for name in ("Results", "Evidence", "Concordance"):
                    page.get_by_role("link", name=name, exact=True).click()
                    expect(page.get_by_role("link", name=name, exact=True)).to_have_attribute("aria-current", "page")
                page.get_by_label("Query").fill("depend*")
                page.locator(".line a").first.click()
                page.get_by_role("button", name="Try it with the served model").click()
                expect(page.get_by_role("status")).to_contain_text("Answer")
                assert faults == []
                other_origin = {"Origin": "http://127.0.0.1:1"}
                assert requests.post(f"{public}try", {"text": "a"}, headers=other_origin).status_code == 403
            finally:
                proxy.terminate()
