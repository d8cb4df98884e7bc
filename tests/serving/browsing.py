"""Steps that the browser tests share."""

import csv
import io


def download(page, link_name):
    with page.expect_download() as started:
        page.get_by_role("link", name=link_name).click()
    return started.value.path().read_text("utf-8-sig")


def download_rows(page, link_name):
    return list(csv.DictReader(io.StringIO(download(page, link_name))))
