"""The Concordance page: the matching lines and rates for a query, or for one item from the Evidence page."""

from time import monotonic
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Request
from fastapi import Query as Parameter
from fastapi.responses import HTMLResponse

from nli_spark.analysis.concordance import fill_missing_l1, hit_rates_by_l1
from nli_spark.analysis.search.index import Index, Matches
from nli_spark.analysis.search.lines import lines_for_matches
from nli_spark.analysis.search.query import Query
from nli_spark.analysis.search.syntax import SYNTAX
from nli_spark.errors import InputError
from nli_spark.report import concordance_tables
from nli_spark.serving.explored import ExploredRun, require_result
from nli_spark.serving.rendering import PageRenderer, Paging

QueryText = Annotated[str, Parameter(max_length=500)]
# The offsets, from the match, of the words to sort by.
_SORT_OFFSETS = {"": [], "left": [-1, -2, -3], "match": [0, 1, 2], "right": [1, 2, 3]}


def routes(explored: ExploredRun, pages: PageRenderer, max_seconds: float) -> APIRouter:
    router = APIRouter()

    def search(q: str, item: str, stream: str, l1: str, sort: str, page: int) -> dict[str, Any]:
        texts = explored.texts
        if q:
            query = Query.parse(q, stream or None, texts.stream_search(stream).block if stream else None)
            searched = texts.stream_search(stream) if stream else query.target
        else:
            query, searched = Query.from_item(item, texts.stream, texts.item_search.block), texts.item_search
        description = "Annotating the corpus, which may take minutes" if searched.layers else "Indexing the corpus"
        documents, index = require_result(explored.search_index(searched), description)
        deadline = monotonic() + max_seconds

        def check_deadline() -> None:
            if monotonic() > deadline:
                raise InputError(
                    f"The query took over {max_seconds:g} seconds. Give fewer wildcards, or raise serve.query_seconds."
                )

        matches = query.find(index, check_deadline)
        catalog = fill_missing_l1(texts.corpus.catalog)
        rates = hit_rates_by_l1(catalog, np.bincount(matches.doc, minlength=len(catalog)))
        l1_matches = matches.take((catalog["l1"] == l1)[matches.doc]) if l1 else matches
        paging = Paging(len(l1_matches.doc), page)
        page_matches = l1_matches.take(_display_order(index, l1_matches, sort)[paging.rows])
        lines = [
            {name: catalog[name][doc] for name in (*catalog.id_columns(), "l1")} | line._asdict()
            for doc, line in lines_for_matches(documents, searched, page_matches)
        ]
        result = {"query": query, "total": len(matches.doc), "rates": concordance_tables.rates(rates)}
        return result | {"lines": lines, "paging": paging}

    @router.get("/concordance")
    def concordance(
        request: Request,
        q: QueryText = "",
        item: QueryText = "",
        stream: Literal["", "token"] = "",
        l1: str = "",
        sort: Literal["", "left", "match", "right"] = "",
        page: int = 1,
    ) -> HTMLResponse:
        result, error_message = None, explored.why_no_texts
        if (q.strip() or item) and not error_message:
            try:
                result = search(q.strip(), item, stream, l1, sort, page)
            except InputError as error:  # show the form again, so that the query can be corrected
                error_message = str(error).replace("pass --stream token", "match the exact tokens")
        form = {"q": q, "item": "" if q else item, "stream": stream, "l1": l1, "sort": sort}
        values = {
            "explored": explored,
            "form": form,
            "result": result,
            "error_message": error_message,
            "syntax": SYNTAX,
        }
        return pages("concordance", request, 422 if error_message else 200, **values)

    return router


def _display_order(index: Index, matches: Matches, sort: str) -> np.ndarray:
    """Return the order in which to show the matches. Without a sort key, it is a shuffle with a fixed seed."""
    keys = [index.neighbour_ranks(matches, offset) for offset in reversed(_SORT_OFFSETS[sort])]
    return np.lexsort(keys) if keys else np.random.RandomState(0).permutation(len(matches.doc))
