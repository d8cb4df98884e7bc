"""Tests of the pages behind a real reverse proxy."""

import shutil
import subprocess
from time import sleep

import pytest
import requests
from playwright.sync_api import expect

from tests.slow.services import free_port

pytestmark = pytest.mark.slow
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
                    {"name": "a.txt", "mimeType": "text/plain", "buffer": b"I am agree with this opinion. " * 10}
                )
                expect(page.get_by_text("Closest of the model")).to_be_visible()
                for name in ("Results", "Evidence", "Concordance"):
                    page.get_by_role("link", name=name, exact=True).click()
                    expect(page.get_by_role("link", name=name, exact=True)).to_have_attribute("aria-current", "page")
                page.get_by_label("Word or phrase").fill("depend*")
                page.locator(".line a").first.click()
                page.get_by_role("link", name="Show the words that led to this answer").click()
                expect(page.get_by_text("words point to")).to_be_visible()
                assert faults == []
                other_origin = {"Origin": "http://127.0.0.1:1"}
                assert requests.post(f"{public}try", {"text": "a"}, headers=other_origin).status_code == 403
            finally:
                proxy.terminate()
