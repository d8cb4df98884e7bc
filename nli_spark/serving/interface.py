"""The routes of the HTTP API. The docstrings of its endpoints and schemas are published in /openapi.json."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from threading import Event, Thread
from typing import Any, Literal

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, ConfigDict, Field

from nli_spark.models.model import Model
from nli_spark.serving.batching import Batcher
from nli_spark.serving.guard import IS_AUTHORISED
from nli_spark.serving.load import cancel_on_disconnect
from nli_spark.serving.metrics import Metrics
from nli_spark.serving.predictions import Answer, predict_texts
from nli_spark.serving.reloading import ModelReloader

MAX_TEXTS = 1000


class Texts(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    texts: list[str] = Field(min_length=1, max_length=MAX_TEXTS, examples=[["I am agree with this opinion."]])


class Answers(BaseModel):
    model: str = Field(description="The version that answered.")
    answers: list[Answer] = Field(description="In the order of the texts.")


class Health(BaseModel):
    """Where a token is needed, a request without it gets only the status."""

    status: Literal["ok", "stale"] = Field(
        description="`stale` if the version that should serve is not known or cannot be opened."
    )
    model: str | None = Field(default=None, description="The version that answers, if a model is served.")
    labels: list[str] = []


class Refusal(BaseModel):
    detail: str


def error_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI description of the error responses with these status codes."""
    return {status: {"model": Refusal} for status in statuses}


def health_routes(reloader: ModelReloader | None) -> APIRouter:
    router = APIRouter()

    @router.get("/health", response_model_exclude_unset=True)
    async def health(request: Request) -> Health:
        """For a liveness probe. The status code is 200 even where the model is stale."""
        status: Literal["ok", "stale"] = "stale" if reloader and reloader.is_stale else "ok"
        if not request.scope[IS_AUTHORISED]:
            return Health(status=status)
        model = reloader.model if reloader else None
        return Health(status=status, model=model.version if model else None, labels=model.labels if model else [])

    @router.get("/ready", response_model_exclude_unset=True, responses={503: {"model": Health}})
    async def ready(request: Request, response: Response) -> Health:
        """For a readiness probe. The status code is 503 where the model is stale."""
        report = await health(request)
        response.status_code = 200 if report.status == "ok" else 503
        return report

    return router


def model_routes(reloader: ModelReloader, queue_mb: float) -> tuple[APIRouter, Batcher]:
    metrics = Metrics(reloader)

    def score(model: Model, texts: list[str]) -> list[Answer]:
        predictions = predict_texts(model, texts, reloader.options)
        metrics.count(model, predictions)
        return predictions

    batcher = Batcher(score, queue_mb * 1e6)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        stopped = Event()
        Thread(target=reloader.poll, args=[stopped], daemon=True).start()
        scoring = asyncio.create_task(batcher.run())
        yield
        stopped.set()
        scoring.cancel()

    router = APIRouter(lifespan=lifespan)

    @router.post("/predict", responses=error_responses(400, 408, 413, 422, 503))
    async def predict(body: Texts, request: Request) -> Answers:
        """Tell the L1 of each text. An answer is no ground for a decision about a person."""
        model = reloader.model
        with metrics.seconds.time():
            predictions = await cancel_on_disconnect(request, batcher.predict(model, body.texts))
        return Answers(model=model.version, answers=predictions)

    @router.get("/metrics", response_class=PlainTextResponse)
    async def prometheus() -> PlainTextResponse:
        """For Prometheus."""
        return PlainTextResponse(metrics.as_text(), media_type="text/plain; version=0.0.4")

    return router, batcher
