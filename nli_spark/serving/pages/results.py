"""The Results pages: the confusion matrix, the essays in each of its cells, and a single essay."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import HTMLResponse

from nli_spark.corpus.authors import author_names
from nli_spark.corpus.levels import levels_of
from nli_spark.serving.explored import ExploredRun
from nli_spark.serving.rendering import Pages, Paging

Percent = Annotated[float, Query(ge=0, le=100)]
_PREVIEW_CHARACTERS = 120


@dataclass(frozen=True)
class Case:
    """A row of predictions.csv, which stands for one text or one author."""

    row: dict[str, Any]
    docs: list[int]
    level: str
    prompt: str

    @property
    def confidence(self) -> float | None:
        return self.row.get("confidence")

    @property
    def is_right(self) -> bool:
        return self.row["l1"] == self.row["predicted"]

    @property
    def probabilities(self) -> dict[str, float]:
        found = {name.removeprefix("p_"): value for name, value in self.row.items() if name.startswith("p_")}
        return dict(sorted(found.items(), key=lambda pair: -pair[1]))


def routes(explored: ExploredRun, pages: Pages) -> APIRouter:
    router = APIRouter()
    cases = sorted(_cases(explored), key=lambda case: (case.is_right, -(case.confidence or 0)))
    labels = sorted({case.row[side] for case in cases for side in ("l1", "predicted")})
    choices = {name: sorted({getattr(case, name) for case in cases} - {""}) for name in ("level", "prompt")}

    @router.get("/results")
    def results(
        request: Request,
        l1: str = "",
        predicted: str = "",
        level: str = "",
        prompt: str = "",
        least: Percent = 0,
        most: Percent = 100,
        page: int = 1,
    ) -> HTMLResponse:
        kept = [
            case
            for case in cases
            if level in ("", case.level)
            and prompt in ("", case.prompt)
            and (case.confidence is None or least <= 100 * case.confidence <= most)
        ]
        listed = [case for case in kept if l1 in ("", case.row["l1"]) and predicted in ("", case.row["predicted"])]
        paging = Paging(len(listed), page)
        return pages(
            "results",
            request,
            explored=explored,
            labels=labels,
            choices=choices,
            asked={"l1": l1, "predicted": predicted, "level": level, "prompt": prompt, "least": least, "most": most},
            cells=Counter((case.row["l1"], case.row["predicted"]) for case in kept),
            sizes=Counter(case.row["l1"] for case in kept),
            right=sum(case.is_right for case in kept),
            has_confidence=bool(cases) and cases[0].confidence is not None,
            listed=[(case, _preview(explored, case)) for case in listed[paging.rows]],
            paging=paging,
        )

    @router.get("/essay")
    def essay(request: Request, id: str, source: str = "") -> HTMLResponse:
        """Show one essay or one author's essays, even if they were not in a test set."""
        catalog = explored.texts.corpus.catalog
        tested = [case for case in cases if case.row["id"] == id and source in ("", case.row.get("source", source))]
        is_named = (catalog["id"] == id) & (catalog["source"] == source if source else True)
        docs = is_named.nonzero()[0].tolist() or (tested[0].docs if tested else [])
        if not docs:
            raise HTTPException(404, "The corpus has no essay with this id.")
        fields = ["id", "l1", "author", "prompt", "level"]
        essays = [{name: catalog[name][doc] for name in fields} | {"text": _text(explored, doc)} for doc in docs]
        return pages("essay", request, name=id, essays=essays, tested=[case for case in tested if docs[0] in case.docs])

    return router


def _cases(explored: ExploredRun) -> list[Case]:
    if not (explored.reopened and explored.predictions):
        return [Case(row, [], "", "") for row in explored.predictions]
    catalog = explored.reopened.corpus.catalog
    names = author_names(catalog) if "texts" in explored.predictions[0] else catalog["id"]
    is_tested = catalog["is_test"] | ~catalog["is_test"].any()
    docs = defaultdict(list)
    for doc, (name, source, label) in enumerate(zip(names, catalog["source"], catalog["l1"], strict=True)):
        if is_tested[doc]:
            docs[name, label, source].append(doc)
            docs[name, label, None].append(doc)
    levels, level_of = levels_of(catalog)
    prompts = catalog["prompt"].tolist()

    def shared(values: set[str]) -> str:
        return values.pop() if len(values) == 1 else ""

    found = [(row, docs[row["id"], row["l1"], row.get("source")]) for row in explored.predictions]
    return [
        Case(row, own, shared({levels[level_of[doc]] for doc in own}), shared({prompts[doc] for doc in own}))
        for row, own in found
    ]


def _text(explored: ExploredRun, doc: int) -> str:
    return explored.documents["text"][doc].as_py()


def _preview(explored: ExploredRun, case: Case) -> str:
    return _text(explored, case.docs[0])[:_PREVIEW_CHARACTERS] if case.docs else ""
