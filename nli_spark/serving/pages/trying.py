"""The Try page: one essay's prediction and the words behind it. The essay is never put in a URL or stored here."""

from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from nli_spark.errors import InputError, quote_list
from nli_spark.models.explanation import explain, is_linear
from nli_spark.models.model import Model
from nli_spark.models.predictor import Predictor, read_options_for_model
from nli_spark.models.scoring import SHORT_TEXT_WORDS
from nli_spark.readers import texts
from nli_spark.readers.files import ReadOptions
from nli_spark.readers.formats.plain_text import parse_single_text
from nli_spark.readers.in_memory import table_of_texts
from nli_spark.readers.schema import REMARKS_COLUMN
from nli_spark.serving.predictions import Answer, predict_texts
from nli_spark.serving.reloading import ModelReloader
from nli_spark.serving.rendering import PageRenderer
from nli_spark.serving.uploads import describe_remarks, read_upload
from nli_spark.settings.study import Limits
from nli_spark.text.names import find_names, replace_names
from nli_spark.text.words import words

# Limits suited to a single essay. Any that the operator has set take precedence.
_LIMITS = {"text_chars": 100_000, "workbook_mb": 8, "unpacked_mb": 8}
_MIN_NOTABLE_DROP = 0.1  # in the answer's probability, when the names are removed


class NameEffect(NamedTuple):
    """The names in a text, and the different or less confident answer that it gets without them."""

    names: list[str]
    answer: Answer


def routes(reloader: ModelReloader, pages: PageRenderer, max_request_mb: float) -> APIRouter:
    router = APIRouter()
    operator_limits = reloader.options.limits.model_dump(exclude_unset=True)
    options = replace(reloader.options, limits=Limits.model_validate(_LIMITS | operator_limits))

    def render_page(request: Request, text: str | None, against: str) -> HTMLResponse:
        model, result, message = reloader.model, None, ""
        try:
            result = None if text is None else _answer(model, text, against, options)
        except InputError as error:  # show the form again, so that the text is not lost
            message = str(error)
        values = {"text": text or "", "against": against, "result": result, "message": message}
        upload = {"suffixes": ",".join(texts.PARSERS), "max_mb": max_request_mb}
        return pages("try", request, 422 if message else 200, model=model, upload=upload, **values)

    @router.get("/try")
    def show_form(request: Request, against: str = "") -> HTMLResponse:
        return render_page(request, None, against)

    @router.post("/try")
    async def submit_essay(request: Request) -> HTMLResponse:
        form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        return await run_in_threadpool(render_page, request, form.get("text", ""), form.get("against", ""))

    @router.post("/try/file")
    async def upload_file(request: Request, name: str) -> dict[str, Any]:
        return (await run_in_threadpool(read_upload, name, await request.body(), options))._asdict()

    return router


def _answer(model: Model, submitted: str, against: str, options: ReadOptions) -> dict[str, Any]:
    """Clean an essay as `predict` cleans a text file, and return what the page shows about it."""
    if len(submitted) > options.limits.text_chars:
        raise InputError(
            f"This text is too long. Please give one essay of at most {options.limits.text_chars:,} characters."
        )
    ((_, cells),) = parse_single_text(submitted, read_options_for_model(model, options))
    text, predictor = cells["text"], Predictor(model)
    source = predictor.read(table_of_texts([text]), options)
    (document,) = predictor.prepare(source).collect().to_batches()
    notes = describe_remarks(f"{cells.get(REMARKS_COLUMN, '')} {document['remarks'][0].as_py() or ''}")
    notes += _boilerplate_notes(source.rows.collect()["text"][0].as_py(), document["text"][0].as_py())
    # A model that was trained on short posts can be asked about one.
    min_words = round(min(SHORT_TEXT_WORDS, model.learned.full_length or SHORT_TEXT_WORDS))
    if (n_words := len(words(document["text"][0].as_py()))) < max(min_words, 1):
        size = f"This one has only {n_words}." if n_words else "This one has none."
        raise InputError(" ".join([f"Please give a longer text, of at least {min_words} words. {size}", *notes]))
    (answer,) = predict_texts(model, [text], options)
    against_label = against if against in model.labels else None
    return {
        "answer": answer,
        "notes": notes,
        "name_effect": _name_effect(model, text, answer, options),
        "explanation": explain(model, "", document, against_label) if is_linear(model) else None,
    }


def _boilerplate_notes(before: str, after: str) -> list[str]:
    if not (changed := [line.strip() for line in before.splitlines() if line.strip() not in after]):
        return []
    return [
        f"Left out, wholly or in part: {quote_list(changed, 3)}. In the training essays, many writers with one first "
        "language had this wording and hardly anyone else did, so it would give the answer away."
    ]


def _name_effect(model: Model, text: str, answer: Answer, options: ReadOptions) -> NameEffect | None:
    names = find_names(text)
    if model.recipe.mask_names or not (names and answer.predicted):
        return None
    (without,) = predict_texts(model, [replace_names(text, names, "")], options)
    drop = answer.scores[answer.predicted] - without.scores.get(answer.predicted, 0)
    is_less_confident = model.recipe.gives_probabilities and drop >= _MIN_NOTABLE_DROP
    if without.predicted == answer.predicted and not is_less_confident:
        return None
    return NameEffect(sorted(names, key=text.index), without)
