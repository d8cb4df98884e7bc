"""The Concordance page: the lines that match a query, and its rate in each L1."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from time import monotonic
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Request, Response
from fastapi import Query as Parameter

from nli_spark.analysis.concordance import fill_missing_l1, hit_rates_by_l1
from nli_spark.analysis.search.index import Matches
from nli_spark.analysis.search.lines import lines_for_matches
from nli_spark.analysis.search.query import Query
from nli_spark.analysis.search.syntax import PUNCTUATION_HINT, has_matchable_punctuation
from nli_spark.corpus.catalog import Catalog
from nli_spark.errors import InputError
from nli_spark.features.blocks.ngrams import NgramBlock
from nli_spark.report import concordance_tables
from nli_spark.serving.explored import ExploredRun, IndexedCorpus, require_result
from nli_spark.serving.rendering import PageRenderer, Paging, csv_download, require_choice

Mode = Literal["", "token", "evidence"]
MODES = {"token": "exactly, with capitals", "evidence": "as on the Evidence page"}
MAX_DOWNLOADED_LINES = 50_000
_PAGE_PUNCTUATION_HINT = f"To search for punctuation or symbols, choose “{MODES['token']}” under “Match”."
# The offsets, from the match, of the words to sort by.
_SORT_OFFSETS = {"": [], "left": [-1, -2, -3], "match": [0, 1, 2], "right": [1, 2, 3]}


@dataclass(frozen=True)
class Search:
    """The matches of a query in a corpus."""

    query: Query
    indexed: IndexedCorpus
    matches: Matches

    def take(self, rows: np.ndarray) -> "Search":
        return replace(self, matches=self.matches.take(rows))

    def order(self, sort: str) -> np.ndarray:
        """Return the order in which to show the matches. Without a sort key, it is a shuffle with a fixed seed."""
        keys = [self.indexed.tokens.neighbour_ranks(self.matches, offset) for offset in reversed(_SORT_OFFSETS[sort])]
        return np.lexsort(keys) if keys else np.random.RandomState(0).permutation(len(self.matches.doc))

    def lines(self, catalog: Catalog) -> list[dict[str, Any]]:
        metadata = catalog.take(self.matches.doc).to_table(*catalog.id_columns(), "l1", "author", "prompt").to_pylist()
        lines = lines_for_matches(self.indexed.documents, self.query.target, self.matches)
        return [
            fields | line._asdict() | {"last_chunk": last}
            for fields, (_, line), last in zip(metadata, lines, self.matches.last_chunk.tolist(), strict=True)
        ]


def routes(explored: ExploredRun, pages: PageRenderer, max_seconds: float) -> APIRouter:
    router = APIRouter()

    @router.get("/concordance")
    def concordance(
        request: Request,
        q: Annotated[str, Parameter(max_length=500)] = "",
        match: Mode = "",
        texts: Literal["", "all"] = "",
        l1: str = "",
        sort: Literal["", "left", "match", "right"] = "",
        page: int = 1,
        download: Literal["", "rates", "lines"] = "",
    ) -> Response:
        form = {"q": q, "match": match, "texts": texts, "l1": l1, "sort": sort}
        values = {"explored": explored, "form": form, "modes": MODES}
        try:
            catalog = fill_missing_l1(explored.texts.corpus.catalog)
            require_choice("L1", l1, explored.labels)
            if not q.strip():
                return pages("concordance", request, result=None, message="", **values)
            search = _search(explored, q.strip(), match, max_seconds)
        except InputError as error:  # show the form again, so that the query can be corrected
            return pages("concordance", request, 422, result=None, message=_for_the_page(str(error)), **values)
        is_searched = explored.texts.is_in_evidence | (texts == "all")
        search = search.take(is_searched[search.matches.doc])
        counts = np.bincount(search.matches.doc, minlength=len(catalog))
        rates = concordance_tables.rates(hit_rates_by_l1(catalog.take(is_searched), counts[is_searched]))
        search = search.take((catalog["l1"] == l1)[search.matches.doc]) if l1 else search
        order = search.order(sort)
        if download == "rates":
            return csv_download("rates", rates.data_header, rates.data_rows)
        if download == "lines" and len(order) <= MAX_DOWNLOADED_LINES:
            header = [*catalog.id_columns(), "l1", "author", "prompt", "before", "match", "after"]
            return csv_download("lines", header, (map(line.get, header) for line in search.take(order).lines(catalog)))
        paging = Paging(len(order), page)
        result = {
            "query": search.query,
            "notes": list(map(_for_the_page, search.query.notes)),
            "total": int(counts.sum()),
            "n_texts": int(is_searched.sum()),
            "rates": rates,
            "lines": search.take(order[paging.rows]).lines(catalog),
            "paging": paging,
            "max_downloaded": MAX_DOWNLOADED_LINES,
        }
        return pages("concordance", request, result=result, message="", **values)

    return router


def _search(explored: ExploredRun, text: str, mode: Mode, max_seconds: float) -> Search:
    def find(query: Query) -> Search:
        task = "Tagging the corpus, which may take minutes" if query.target.layers else "Indexing the corpus"
        indexed = require_result(explored.search_index(query.target), task)
        return Search(query, indexed, query.find(indexed.tokens, _deadline(max_seconds)))

    if mode == "evidence":
        stream, target = explored.texts.stream, explored.texts.item_search
        # An item may contain a * or a | of its own. Any other text is a query.
        literal = find(replace(Query.from_item(text, stream, target.block), preparation=target.preparation))
        if len(literal.matches.doc):
            return literal
        return find(replace(Query.parse(text, stream, target.block), preparation=target.preparation))
    if mode == "token" or has_matchable_punctuation(text):
        return find(replace(Query.parse(text, "token", NgramBlock(stream="token")), ignores_case=not mode))
    return find(Query.parse(text, None, None))


def _deadline(seconds: float) -> Callable[[], None]:
    """Return a function that raises an error if it is called after so many seconds."""
    end = monotonic() + seconds

    def check() -> None:
        if monotonic() > end:
            raise InputError(
                f"The search took over {seconds:g} seconds, and was stopped. Use fewer wildcards, or ask whoever runs "
                "this server to raise serve.query_seconds."
            )

    return check


def _for_the_page(message: str) -> str:
    return message.replace(PUNCTUATION_HINT, _PAGE_PUNCTUATION_HINT)
