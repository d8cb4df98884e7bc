"""Rendering of pages and downloads. All values are escaped, and links are relative so that any prefix works."""

import posixpath
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment

from nli_spark.errors import InputError
from nli_spark.report.export import grid_as_csv
from nli_spark.report.pages import template_environment

ROWS_PER_PAGE = 50


@dataclass(frozen=True)
class PageRenderer:
    """A callable that renders a named template as an HTML response, with the site's title and navigation."""

    title: str
    page_titles: dict[str, str]  # the titles of the pages that this server offers, by path

    @cached_property
    def _templates(self) -> Environment:
        return template_environment("nli_spark.serving")

    def __call__(self, template: str, request: Request, status: int = 200, /, **values: Any) -> HTMLResponse:
        name = posixpath.basename(request.url.path)

        def link_here(path: str = name, **changes: Any) -> str:
            """Return a link to the first page of this view, with some query parameters changed."""
            parameters = {**request.query_params, "page": None, **changes}
            return link(path, **parameters)

        context = {"title": self.title, "pages": self.page_titles, "path": name, "link_here": link_here, "link": link}
        page = self._templates.get_template(f"{template}.html").render(**context, **values)
        return HTMLResponse(page.encode(errors="replace"), status)


def link(path: str, /, **parameters: Any) -> str:
    query = {name: value for name, value in parameters.items() if value not in (None, "")}
    return f"{path}?{urlencode(query)}" if query else path


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Refuse a value in an address that the page's menu could not show."""
    if value and value not in choices:
        raise InputError(f"The address names the {name} “{value}”, which these results lack. Choose one from the menu.")


def as_download(name: str, content: bytes, media_type: str) -> Response:
    return Response(content, media_type=media_type, headers={"Content-Disposition": f'attachment; filename="{name}"'})


def csv_download(stem: str, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> Response:
    # Excel reads a CSV file as UTF-8 only if it starts with a byte order mark.
    return as_download(f"{stem}.csv", BOM_UTF8 + grid_as_csv(header, rows), "text/csv")


@dataclass(frozen=True)
class Paging:
    """Pagination of `total` rows. `requested_page` is clamped to the valid range."""

    total: int
    requested_page: int

    @property
    def last_page(self) -> int:
        return max(-(-self.total // ROWS_PER_PAGE), 1)

    @property
    def page(self) -> int:
        return min(max(self.requested_page, 1), self.last_page)

    @property
    def rows(self) -> slice:
        return slice((self.page - 1) * ROWS_PER_PAGE, min(self.page * ROWS_PER_PAGE, self.total))
