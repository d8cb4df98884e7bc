"""The `serve` command, which serves a model over HTTP, with pages to try it and to explore a run."""

import os
from importlib.util import find_spec

from nli_spark.commands.job import Job, Outcome
from nli_spark.commands.reopening import load_saved_run
from nli_spark.commands.run import Run
from nli_spark.errors import InputError
from nli_spark.models.model import Model
from nli_spark.settings.paths import is_remote

TOKEN_VARIABLE = "NLI_SPARK_TOKEN"
_MIN_TOKEN_LENGTH = 16
_DEFAULT_COVERAGE = 0.9


def main(run: Run) -> Outcome:
    study, options = run.study, run.study.serve
    if not (study.model or options.results):
        raise InputError("There is nothing to serve. Give --model, --results or both.")
    if options.results and not options.pages:
        raise InputError("--results is only for the pages, which --no-pages turns off. Leave one of them out.")
    if any(map(is_remote, [*study.paths, options.results or ""])):
        raise InputError("`serve` runs without Spark, so it reads no Hadoop URI. Mount the folder, or copy it here.")
    if not all(map(find_spec, ["fastapi", "uvicorn", "prometheus_client"])):
        raise InputError("`serve` needs an extra. In the project's folder, run: pip install '.[serve]'")
    from nli_spark.serving.app import create_app
    from nli_spark.serving.guard import is_loopback
    from nli_spark.serving.reloading import ModelReloader
    from nli_spark.serving.server import bind_server

    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if len(token) < _MIN_TOKEN_LENGTH and (token or not is_loopback(options.host)):
        raise InputError(
            f"To serve at {options.host}, put a secret of at least {_MIN_TOKEN_LENGTH} characters in the "
            f"variable {TOKEN_VARIABLE}."
        )
    reloader = (
        ModelReloader(run.require_location("model"), lambda: _load_model(run), run.base_read_options())
        if study.model
        else None
    )
    saved_run = load_saved_run(run) if options.results else None
    title = (
        study.title
        or (saved_run and saved_run.record["study"]["title"])
        or run.locate(options.results or study.model or "").name
    )
    address, serve = bind_server(create_app(reloader, saved_run, options, token, title), saved_run, options)
    if options.public_url and not token:
        run.journal.note(f"No token is set, so whoever the proxy lets in at {options.public_url} can use this server.")
    return Outcome(f"Serving at {address} until you press Ctrl-C.", after_display=serve)


def _load_model(run: Run) -> Model:
    model = run.open_model()
    if model.learned.held_out and model.recipe.gives_probabilities and not model.decision.coverage:
        return model.with_decision(model.decision.model_copy(update={"coverage": _DEFAULT_COVERAGE}))
    return model


_KEYS = ["title", "serve", "model", "corpus", "read", "limits", "cache", "language_model"]
_KEYS += ["prior", "min_confidence", "coverage"]
JOB = Job("serve", _KEYS, uses_model=True, starts_spark_lazily=True)
