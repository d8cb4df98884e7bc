"""The Try page: one essay's prediction and the words behind it. The essay is never put in a URL or stored."""

import posixpath
from dataclasses import replace
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from nli_spark.errors import InputError
from nli_spark.models.explanation import explain, is_linear
from nli_spark.models.predictor import Predictor
from nli_spark.readers import texts
from nli_spark.readers.conform import read_corpus_file
from nli_spark.readers.files import CorpusFile, ReadOptions, translate_read_errors
from nli_spark.readers.formats import plain_text
from nli_spark.readers.in_memory import table_of_texts
from nli_spark.serving.predictions import predict_texts
from nli_spark.serving.reloading import ModelReloader
from nli_spark.serving.rendering import PageRenderer
from nli_spark.settings.study import Limits

# Limits suited to a single essay. Any that the operator has set take precedence.
_LIMITS = {"text_chars": 100_000, "workbook_mb": 8, "unpacked_mb": 8}


def routes(reloader: ModelReloader, pages: PageRenderer) -> APIRouter:
    router = APIRouter()
    operator_limits = reloader.options.limits.model_dump(exclude_unset=True)
    options = replace(reloader.options, limits=Limits.model_validate(_LIMITS | operator_limits))

    def render_page(request: Request, text: str, against: str) -> HTMLResponse:
        model = reloader.model
        prediction = predict_texts(model, [text], options)[0] if text.strip() else None
        explanations = []
        if prediction and prediction.scores and is_linear(model):
            predictor = Predictor(model)
            (document,) = predictor.prepare(predictor.read(table_of_texts([text]), options)).collect().to_batches()
            explanations = [explain(model, "Why", document, against if against in model.labels else None)]
        values = {"text": text, "against": against, "prediction": prediction, "explanations": explanations}
        return pages("try", request, model=model, suffixes=",".join(texts.PARSERS), **values)

    @router.get("/try")
    def show_form(request: Request, against: str = "") -> HTMLResponse:
        return render_page(request, "", against)

    @router.post("/try")
    async def submit_essay(request: Request) -> HTMLResponse:
        form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        return await run_in_threadpool(render_page, request, form.get("text", ""), form.get("against", ""))

    @router.post("/try/file")
    async def upload_file(request: Request, name: str) -> dict[str, str]:
        return {"text": await run_in_threadpool(_extract_text, name, await request.body(), options)}

    return router


def _extract_text(name: str, data: bytes, options: ReadOptions) -> str:
    """Extract the text of an uploaded file. The name only selects the parser and labels errors."""
    parse = texts.PARSERS.get(posixpath.splitext(name)[1].lower(), plain_text.parse)
    with translate_read_errors(name[:100], options.file.encoding):
        documents = list(read_corpus_file(CorpusFile(name, parse), data, options))
        if len(documents) != 1 or documents[0]["excluded"]:
            raise InputError("this is not one essay of a usual length. Give such a file to `nli-spark predict`.")
    return documents[0]["text"]
