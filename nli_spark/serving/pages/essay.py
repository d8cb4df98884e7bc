"""The page of one essay, or of one author's essays: a concordance line in its context, or why an answer was given."""

from typing import Any

import numpy as np
import pyarrow as pa
from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import HTMLResponse

from nli_spark.analysis.search.reading import SearchTarget
from nli_spark.errors import InputError
from nli_spark.models.explanation import Explanation, explain
from nli_spark.models.predictor import pool_by_author
from nli_spark.serving.explored import ExploredRun, HeldOutFit, StillComputingError, require_result
from nli_spark.serving.prediction_rows import PredictionRow
from nli_spark.serving.rendering import PageRenderer

_FIELDS = ["id", "l1", "author", "prompt", "level"]
_MAX_CONFIDENCE_GAP = 0.02
_REFITTING = "To show which words led to this answer, the model that gave it is being trained again"


def routes(explored: ExploredRun, pages: PageRenderer, predictions: list[PredictionRow]) -> APIRouter:
    router = APIRouter()

    @router.get("/essay")
    def essay(
        request: Request,
        id: str,
        source: str = "",
        fold: str = "",
        first: int | None = None,
        last: int = 0,
        match: str = "",
    ) -> HTMLResponse:
        """Show the essay with the chunks from `first` to `last` marked, or else shaded by the model of `fold`."""
        catalog = explored.texts.corpus.catalog
        by_id = [row for row in predictions if row.row["id"] == id and source in ("", row.row.get("source", source))]
        is_match = (catalog["id"] == id) & (catalog["source"] == source if source else True)
        # Results links to an answer, whose id may be an author's, or may also be that of a training text.
        answered_docs = by_id[0].docs if by_id else []
        docs = (answered_docs if fold else []) or is_match.nonzero()[0].tolist() or answered_docs
        if not docs:
            raise HTTPException(404, "The corpus has no essay with this id.")
        tested = [row for row in by_id if docs[0] in row.docs]
        prediction = next((row for row in tested if row.row["fold"] == fold), next(iter(tested), None))
        target = explored.texts.item_search if match == "evidence" else SearchTarget()
        essays = [
            {name: catalog[name][doc] for name in _FIELDS} | {"doc": doc, "pieces": target.pieces(document)}
            for doc in docs
            for document in [explored.documents.slice(doc, 1)]
        ]
        values: dict[str, Any] = {"explanations": {}, "model": None, "message": "", "waiting": ""}
        if prediction and first is None:
            try:
                fit = require_result(explored.held_out_fit(prediction.row["fold"]), _REFITTING)
                values |= {"explanations": _explanations(fit, prediction), "model": fit.model}
            except StillComputingError as error:
                values["waiting"] = str(error)
            except InputError as error:
                values["message"] = f"The words behind this answer cannot be shown. {error}"
        hit = None if first is None else (first, max(first, last) + 1)
        status = 202 if values["waiting"] else 200
        return pages(
            "essay",
            request,
            status,
            name=id,
            essays=essays,
            hit=hit,
            prediction=prediction,
            tested=tested,
            explored=explored,
            **values,
        )

    return router


def _explanations(fit: HeldOutFit, prediction: PredictionRow) -> dict[int, Explanation]:
    """Explain the recorded answer against the true L1, by catalog row, if the refitted model gives that answer."""
    model, row = fit.model, prediction.row
    documents = {doc: fit.documents[doc] for doc in prediction.docs if doc in fit.documents}
    if not documents:
        raise InputError("The run's file splits.csv does not list this essay as a test text.")
    scored = model.score(pa.concat_batches(documents.values()))
    if "texts" in row:
        scored = pool_by_author(model, scored, np.zeros(len(documents), int))
    (scores,) = scored.scores
    confidence_gap = abs(scores.max() - prediction.confidence) if prediction.confidence else 0
    if model.labels[scores.argmax()] != row["predicted"] or confidence_gap > _MAX_CONFIDENCE_GAP:
        raise InputError(
            "When the model was trained again, it did not give the same answer with the same confidence. That can "
            "happen if the run was made on Spark or with another version of nli-spark."
        )
    against = row["l1"] if row["l1"] in model.labels else None
    return {doc: explain(model, "", document, against, row["predicted"]) for doc, document in documents.items()}
