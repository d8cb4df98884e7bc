"""The Results page: the confusion matrix, and the essays in each of its cells."""

from collections import Counter
from typing import Literal

from fastapi import APIRouter, Request, Response

from nli_spark.errors import InputError
from nli_spark.readers.numbers import as_number
from nli_spark.serving.explored import ExploredRun
from nli_spark.serving.prediction_rows import PredictionRow
from nli_spark.serving.rendering import PageRenderer, Paging, csv_download, require_choice

_PREVIEW_CHARACTERS = 120


def routes(explored: ExploredRun, pages: PageRenderer, predictions: list[PredictionRow]) -> APIRouter:
    router = APIRouter()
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
        least: str = "",
        most: str = "",
        page: int = 1,
        download: Literal["", "matrix", "list"] = "",
    ) -> Response:
        form = {"l1": l1, "predicted": predicted, "level": level, "prompt": prompt, "least": least, "most": most}
        has_confidence = predictions[0].confidence is not None
        values = {"explored": explored, "labels": labels, "choices": choices, "has_confidence": has_confidence}
        try:
            for label in (l1, predicted):
                require_choice("L1", label, labels)
            for name, offered in choices.items():
                require_choice(name, form[name], offered)
            low, high = _confidence_range(least, most)
        except InputError as error:
            return pages("results", request, 422, form=form, message=str(error), **values)
        filtered = [
            prediction
            for prediction in predictions
            if level in ("", prediction.level)
            and prompt in ("", prediction.prompt)
            and (prediction.confidence is None or low <= 100 * prediction.confidence <= high)
        ]
        listed = [
            prediction
            for prediction in filtered
            if l1 in ("", prediction.row["l1"]) and predicted in ("", prediction.row["predicted"])
        ]
        cell_counts = Counter((prediction.row["l1"], prediction.row["predicted"]) for prediction in filtered)
        if download == "matrix":
            rows = ([true, *(cell_counts[true, answer] for answer in labels)] for true in labels)
            return csv_download("confusion", ["l1", *labels], rows)
        if download == "list":
            return csv_download("predictions", list(predictions[0].row), (row.row.values() for row in listed))
        paging = Paging(len(listed), page)
        return pages(
            "results",
            request,
            form=form,
            message="",
            cell_counts=cell_counts,
            l1_counts=Counter(prediction.row["l1"] for prediction in filtered),
            n_correct=sum(prediction.is_correct for prediction in filtered),
            listed=[(prediction, _preview(explored, prediction)) for prediction in listed[paging.rows]],
            paging=paging,
            **values,
        )

    return router


def _confidence_range(least: str, most: str) -> tuple[float, float]:
    """Parse the two boxes of the confidence filter. An empty box sets no limit."""
    low, high = (as_number(text.strip(" %") or default) for text, default in ((least, "0"), (most, "100")))
    if low is None or high is None or not 0 <= low <= high <= 100:
        raise InputError("Confidence is a percentage. Give numbers from 0 to 100, with the lower one first.")
    return low, high


def _preview(explored: ExploredRun, prediction: PredictionRow) -> str:
    return explored.documents["text"][prediction.docs[0]].as_py()[:_PREVIEW_CHARACTERS] if prediction.docs else ""
