"""Rendering of HTML pages. All values are escaped, and links are relative so that they work under any prefix."""

import posixpath
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment

from nli_spark.report.pages import templates

ROWS_ON_A_PAGE = 50


@dataclass(frozen=True)
class Pages:
    """A callable that renders a named template as an HTML response, with the site's title and navigation."""

    title: str
    shown: dict[str, str]  # the titles of the pages that this server offers, by path

    @cached_property
    def _templates(self) -> Environment:
        return templates("nli_spark.serving")

    def __call__(self, template: str, request: Request, status: int = 200, /, **values: Any) -> HTMLResponse:
        name = posixpath.basename(request.url.path)

        def here(path: str = name, **changes: Any) -> str:
            """Return a link to the first page of this view, with some query parameters changed."""
            parameters = {**request.query_params, "page": None, **changes}
            return link(path, **parameters)

        about = {"title": self.title, "pages": self.shown, "path": name, "here": here, "link": link}
        page = self._templates.get_template(f"{template}.html").render(**about, **values)
        return HTMLResponse(page.encode(errors="replace"), status)


def link(path: str, /, **parameters: Any) -> str:
    given = {name: value for name, value in parameters.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


@dataclass(frozen=True)
class Paging:
    """Pagination of `total` rows. The requested page, `asked`, is clamped to the valid range."""

    total: int
    asked: int

    @property
    def last(self) -> int:
        return max(-(-self.total // ROWS_ON_A_PAGE), 1)

    @property
    def page(self) -> int:
        return min(max(self.asked, 1), self.last)

    @property
    def rows(self) -> slice:
        return slice((self.page - 1) * ROWS_ON_A_PAGE, min(self.page * ROWS_ON_A_PAGE, self.total))
