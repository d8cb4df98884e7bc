"""The Evidence page: what one L1 over-uses and under-uses, compared with the rest or with one other L1."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from nli_spark.analysis.evidence.confounds import REASONS
from nli_spark.errors import InputError
from nli_spark.report import evidence_tables
from nli_spark.serving.explored import EvidenceRow, ExploredRun, require_result
from nli_spark.serving.rendering import PageRenderer, Paging, as_download, csv_download, require_choice
from nli_spark.serving.scatter import scatter

SortColumn = Literal["ngram", "per_1000_words", "per_1000_words_in_rest", "rate_ratio", "authors", "q"]


def routes(explored: ExploredRun, pages: PageRenderer) -> APIRouter:
    router = APIRouter()

    @router.get("/evidence")
    def evidence(
        request: Request,
        l1: str = "",
        against: str = "",
        search: str = "",
        show: Literal["", "findings", "all"] = "",
        sort: SortColumn = "q",
        descending: bool = False,
        page: int = 1,
        download: Literal["", "table", "plot"] = "",
    ) -> Response:
        if len(explored.labels) < 2:
            raise InputError("This page compares first languages, and the corpus has fewer than two.")
        l1 = l1 or explored.labels[0]
        form = {"l1": l1, "against": against, "search": search, "show": show, "sort": sort, "descending": descending}
        values = {"explored": explored, "form": form, "display_name": _display_name}
        try:
            for label in (l1, against):
                require_choice("L1", label, explored.labels)
            if against == l1:
                raise InputError("An L1 cannot be compared with itself. Choose another under “Compared with”.")
        except InputError as error:
            return pages("evidence", request, 422, message=str(error), **values)
        found = require_result(explored.evidence(*([l1, against] if against else [])), "Comparing the L1s")
        l1_rows = [row for row in found.rows if row["l1"] == l1]
        findings = [row for row in l1_rows if not row["set_apart"]]
        shows_all = show == "all" or (not show and not findings)
        shown = l1_rows if shows_all else findings
        rows = [row for row in shown if search.casefold() in _display_name(row).casefold()]
        plot = scatter(sorted(rows, key=lambda row: (bool(row["set_apart"]), row["q"])))
        defined = sorted((row for row in rows if row[sort] is not None), key=lambda row: row[sort], reverse=descending)
        rows = defined + [row for row in rows if row[sort] is None]
        if download == "table":
            return csv_download("evidence", list(rows[0]) if rows else [], (row.values() for row in rows))
        if download == "plot":
            svg = pages("plot", request, plot=plot, has_links=False, **values).body
            return as_download("evidence.svg", bytes(svg), "image/svg+xml")
        paging = Paging(len(rows), page)
        return pages(
            "evidence",
            request,
            message="",
            n_findings=len(findings),
            n_others=len(l1_rows) - len(findings),
            shows_all=shows_all,
            caveats=found.caveats,
            rows=rows[paging.rows],
            plot=plot,
            paging=paging,
            reasons=REASONS,
            tables=evidence_tables,
            **values,
        )

    return router


def _display_name(row: EvidenceRow) -> str:
    return f"{row['gloss']} ({row['ngram']})" if row["gloss"] else row["ngram"]
