"""Tests of Back and of choosing a file, which browser engines handle differently, in Firefox."""

import shutil
from pathlib import Path

import pytest
from selenium.common import StaleElementReferenceException
from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

from tests.helpers import json_lines
from tests.serving.hostile import LABEL

pytestmark = pytest.mark.slow
# With a closed local port as its proxy, the browser can reach nothing but 127.0.0.1.
OFFLINE = {"type": 1, "socks": "127.0.0.1", "socks_port": 1, "socks5_remote_dns": True, "failover_direct": False}


@pytest.fixture(scope="module")
def firefox():
    program, driver = shutil.which("firefox") or shutil.which("firefox-esr"), shutil.which("geckodriver")
    if not (program and driver):
        pytest.skip("these need Firefox and geckodriver on the PATH")
    options = FirefoxOptions()
    options.binary_location = program
    options.add_argument("--headless")
    for name, value in OFFLINE.items():
        options.set_preference(f"network.proxy.{name}", value)
    with Firefox(options, FirefoxService(driver)) as browser:
        yield browser


def wait_for_status(firefox, text):
    wait = WebDriverWait(firefox, 30, 0.1, ignored_exceptions=[StaleElementReferenceException])
    wait.until(lambda _: text in firefox.find_element(By.CSS_SELECTOR, "[role=status]").text)


def test_back_restores_the_essay_and_the_filters_with_their_answers(firefox, server, site):
    text = json_lines(site / "essays.jsonl")[100]["text"]
    firefox.get(f"{server[0]}/try")
    firefox.find_element(By.ID, "text").send_keys(text)
    firefox.find_element(By.TAG_NAME, "button").click()
    wait_for_status(firefox, "synthetic-B")
    firefox.find_element(By.LINK_TEXT, "Results").click()
    Select(firefox.find_element(By.NAME, "level")).select_by_value("B2")
    wait_for_status(firefox, "of 90 answers")
    firefox.find_element(By.LINK_TEXT, "Concordance").click()
    firefox.back()
    wait_for_status(firefox, "of 90 answers")
    assert firefox.find_element(By.NAME, "level").get_property("value") == "B2"
    firefox.back()
    wait_for_status(firefox, "synthetic-B")
    assert firefox.find_element(By.ID, "text").get_property("value") == text


def test_choosing_the_same_file_again_gives_its_answer_again(firefox, server, site):
    rows = json_lines(site / "essays.jsonl")
    Path("a.txt").write_text(rows[0]["text"])
    firefox.get(f"{server[0]}/try")
    for _ in range(2):
        firefox.find_element(By.ID, "text").clear()
        firefox.find_element(By.ID, "text").send_keys(rows[100]["text"])
        wait_for_status(firefox, "synthetic-B")
        firefox.find_element(By.ID, "file").send_keys(str(Path("a.txt").absolute()))
        wait_for_status(firefox, LABEL)
        assert "a.txt" in firefox.find_element(By.ID, "file-notes").text
