"""The Results pages: the confusion matrix, the essays in each of its cells, and a single essay."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import HTMLResponse

from nli_spark.corpus.authors import author_names
from nli_spark.corpus.levels import encode_bands
from nli_spark.serving.explored import ExploredRun
from nli_spark.serving.rendering import PageRenderer, Paging

Percent = Annotated[float, Query(ge=0, le=100)]
_PREVIEW_CHARACTERS = 120


@dataclass(frozen=True)
class PredictionRow:
    """A row of predictions.csv, which stands for one text or one author."""

    row: dict[str, Any]
    docs: list[int]  # the catalog rows of its texts, if the corpus is available
    level: str
    prompt: str

    @property
    def confidence(self) -> float | None:
        return self.row.get("confidence")

    @property
    def is_correct(self) -> bool:
        return self.row["l1"] == self.row["predicted"]

    @property
    def probabilities(self) -> dict[str, float]:
        by_label = {name.removeprefix("p_"): value for name, value in self.row.items() if name.startswith("p_")}
        return dict(sorted(by_label.items(), key=lambda pair: -pair[1]))


def routes(explored: ExploredRun, pages: PageRenderer) -> APIRouter:
    router = APIRouter()
    predictions = sorted(
        _prediction_rows(explored), key=lambda prediction: (prediction.is_correct, -(prediction.confidence or 0))
    )
    labels = sorted({prediction.row[side] for prediction in predictions for side in ("l1", "predicted")})
    choices = {
        name: sorted({getattr(prediction, name) for prediction in predictions} - {""}) for name in ("level", "prompt")
    }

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
        filtered = [
            prediction
            for prediction in predictions
            if level in ("", prediction.level)
            and prompt in ("", prediction.prompt)
            and (prediction.confidence is None or least <= 100 * prediction.confidence <= most)
        ]
        listed = [
            prediction
            for prediction in filtered
            if l1 in ("", prediction.row["l1"]) and predicted in ("", prediction.row["predicted"])
        ]
        paging = Paging(len(listed), page)
        return pages(
            "results",
            request,
            explored=explored,
            labels=labels,
            choices=choices,
            form={"l1": l1, "predicted": predicted, "level": level, "prompt": prompt, "least": least, "most": most},
            cell_counts=Counter((prediction.row["l1"], prediction.row["predicted"]) for prediction in filtered),
            l1_counts=Counter(prediction.row["l1"] for prediction in filtered),
            n_correct=sum(prediction.is_correct for prediction in filtered),
            has_confidence=bool(predictions) and predictions[0].confidence is not None,
            listed=[(prediction, _preview(explored, prediction)) for prediction in listed[paging.rows]],
            paging=paging,
        )

    @router.get("/essay")
    def essay(request: Request, id: str, source: str = "") -> HTMLResponse:
        """Show one essay or one author's essays, even if they were not in a test set."""
        catalog = explored.texts.corpus.catalog
        essay_predictions = [
            prediction
            for prediction in predictions
            if prediction.row["id"] == id and source in ("", prediction.row.get("source", source))
        ]
        is_match = (catalog["id"] == id) & (catalog["source"] == source if source else True)
        docs = is_match.nonzero()[0].tolist() or (essay_predictions[0].docs if essay_predictions else [])
        if not docs:
            raise HTTPException(404, "The corpus has no essay with this id.")
        fields = ["id", "l1", "author", "prompt", "level"]
        essays = [{name: catalog[name][doc] for name in fields} | {"text": _text(explored, doc)} for doc in docs]
        return pages(
            "essay",
            request,
            name=id,
            essays=essays,
            predictions=[prediction for prediction in essay_predictions if docs[0] in prediction.docs],
        )

    return router


def _prediction_rows(explored: ExploredRun) -> list[PredictionRow]:
    if not (explored.reopened_corpus and explored.predictions):
        return [PredictionRow(row, [], "", "") for row in explored.predictions]
    catalog = explored.reopened_corpus.corpus.catalog
    names = author_names(catalog) if "texts" in explored.predictions[0] else catalog["id"]
    is_tested = catalog["is_test"] | ~catalog["is_test"].any()
    docs_by_key = defaultdict(list)
    for doc, (name, source, label) in enumerate(zip(names, catalog["source"], catalog["l1"], strict=True)):
        if is_tested[doc]:
            docs_by_key[name, label, source].append(doc)
            docs_by_key[name, label, None].append(doc)
    levels, level_codes = encode_bands(catalog["level"])
    prompts = catalog["prompt"].tolist()

    def common_value(values: set[str]) -> str:
        return values.pop() if len(values) == 1 else ""

    rows_with_docs = [(row, docs_by_key[row["id"], row["l1"], row.get("source")]) for row in explored.predictions]
    return [
        PredictionRow(
            row,
            row_docs,
            common_value({levels[level_codes[doc]] for doc in row_docs}),
            common_value({prompts[doc] for doc in row_docs}),
        )
        for row, row_docs in rows_with_docs
    ]


def _text(explored: ExploredRun, doc: int) -> str:
    return explored.documents["text"][doc].as_py()


def _preview(explored: ExploredRun, prediction: PredictionRow) -> str:
    return _text(explored, prediction.docs[0])[:_PREVIEW_CHARACTERS] if prediction.docs else ""
