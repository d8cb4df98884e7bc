"""Assembly of the FastAPI application from its routes, error handlers and middleware."""

import logging
import posixpath
import traceback
from http import HTTPStatus
from importlib import resources

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from nli_spark.errors import InputError, escape_controls, quote_list
from nli_spark.serving import interface
from nli_spark.serving.explored import ExploredRun, StillComputingError
from nli_spark.serving.guard import Guard
from nli_spark.serving.load import OneAtATime
from nli_spark.serving.pages import concordance, essay, evidence, results, trying
from nli_spark.serving.prediction_rows import prediction_rows
from nli_spark.serving.reloading import ModelReloader
from nli_spark.serving.rendering import PageRenderer
from nli_spark.settings.study import Serve
from nli_spark.version import __version__

_STYLES = [("nli_spark.report", "templates/page.css"), ("nli_spark.serving", "static/site.css")]
_OPTIONS_BY_PAGE = {
    "try": "--model and the folder of a trained model",
    "results": "--results and a folder that `nli-spark evaluate` wrote",
    **dict.fromkeys(["essay", "evidence", "concordance"], "--results and a folder that a job such as `evaluate` wrote"),
}


def create_app(
    reloader: ModelReloader | None, explored: ExploredRun | None, settings: Serve, token: str, title: str
) -> FastAPI:
    page_titles = {"try": "Try"} if reloader and settings.pages else {}
    if explored:
        page_titles |= {"results": "Results"} if explored.predictions else {}
        page_titles |= {"evidence": "Evidence", "concordance": "Concordance"}
    pages = PageRenderer(title, page_titles)
    # FastAPI's documentation pages would fetch scripts from the network, and its traces would contain queries.
    app = FastAPI(
        title="nli-spark",
        version=__version__,
        docs_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        redoc_url=None,
        responses=interface.error_responses(401, 403),
    )
    app.include_router(interface.health_routes(reloader))
    app.state.reject_queued = lambda: None
    if reloader:
        router, batcher = interface.model_routes(reloader, settings.queue_mb)
        app.include_router(router)
        app.state.reject_queued = batcher.close
    if reloader and settings.pages:
        app.include_router(
            trying.routes(reloader, pages, settings.request_mb),
            include_in_schema=False,
            dependencies=[Depends(OneAtATime())],
        )
    if explored:
        predictions, one_at_a_time = prediction_rows(explored), [Depends(OneAtATime())]
        for router in (
            *([results.routes(explored, pages, predictions)] if predictions else []),
            essay.routes(explored, pages, predictions),
            evidence.routes(explored, pages),
            concordance.routes(explored, pages, settings.query_seconds),
        ):
            app.include_router(router, include_in_schema=False, dependencies=one_at_a_time)
    if page_titles:
        _add_static_files(app, first_page=next(iter(page_titles)))
    _add_error_handlers(app, pages)
    app.add_middleware(_RedactedErrorLogging)
    app.add_middleware(Guard, token=token, settings=settings)
    return app


def _add_static_files(app: FastAPI, first_page: str) -> None:
    style = b"".join(resources.files(package).joinpath(name).read_bytes() for package, name in _STYLES)
    script = resources.files("nli_spark.serving").joinpath("static/site.js").read_bytes()
    app.add_route("/", lambda _: RedirectResponse(first_page), include_in_schema=False)
    app.add_route("/site.css", lambda _: Response(style, media_type="text/css"), include_in_schema=False)
    app.add_route("/site.js", lambda _: Response(script, media_type="text/javascript"), include_in_schema=False)


def _add_error_handlers(app: FastAPI, pages: PageRenderer) -> None:
    def error_response(request: Request, error: Exception) -> Response:
        status, message, headers = 422, str(error), None
        if isinstance(error, HTTPException):
            status, message, headers = error.status_code, error.detail, error.headers
            if message == HTTPStatus.NOT_FOUND.phrase:
                message = _missing_page_message(posixpath.basename(request.url.path), has_pages=bool(pages.page_titles))
        elif isinstance(error, RequestValidationError) and request.method == "GET":
            names = quote_list(dict.fromkeys(str(problem["loc"][-1]) for problem in error.errors()))
            message = f"The address has a missing or unusable value for {names}. Choose a page above to start again."
        elif isinstance(error, RequestValidationError) and isinstance(error.body, bytes):
            message = (
                "The body was not read as JSON. Send the header `Content-Type: application/json`, as curl --json does."
            )
        elif isinstance(error, RequestValidationError):  # its default message would echo the texts
            message = " ".join(
                f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}." for problem in error.errors()[:3]
            )
        if (
            pages.page_titles
            and "text/html" in request.headers.get("accept", "")
            and not request.url.path.endswith("/predict")
        ):
            page = pages("refusal", request, status, message=message)
            page.headers.update(headers or {})
            return page
        return JSONResponse({"detail": escape_controls(message)}, status, headers)

    for error_type in (InputError, HTTPException, RequestValidationError):
        app.add_exception_handler(error_type, error_response)
    app.add_exception_handler(
        StillComputingError, lambda request, error: pages("waiting", request, 202, description=str(error))
    )


def _missing_page_message(page: str, *, has_pages: bool) -> str:
    if page not in _OPTIONS_BY_PAGE:
        return "There is no page at this address."
    also = "" if has_pages else ", and without --no-pages"
    return f"This page is turned off. To see it, start `nli-spark serve` with {_OPTIONS_BY_PAGE[page]}{also}."


class _RedactedErrorLogging:
    """Middleware that logs only an error's type and traceback, because its message may quote an essay."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self.app(scope, receive, send)
        except Exception as error:
            if scope["type"] != "http":
                raise
            stack = "".join(traceback.format_tb(error.__traceback__))
            logging.getLogger("nli_spark").error("A request failed with %s:\n%s", type(error).__name__, stack)
            await JSONResponse({"detail": "The server failed. Its log says where."}, 500)(scope, receive, send)
