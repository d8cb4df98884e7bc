"""Loads a saved run for `serve`, and reads its corpus again with the settings that the run used.

The corpus is accepted only if its fingerprint matches the one that the run recorded.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from nli_spark.analysis.evidence.describing import COLUMNS
from nli_spark.analysis.search.reading import SearchTarget
from nli_spark.commands import evidence as evidence_job
from nli_spark.commands.job import Configuration, Work
from nli_spark.commands.run import InMemoryInputs, Run, open_run
from nli_spark.commands.streams import block_for_stream, is_built_in
from nli_spark.corpus.filters import NO_LANGUAGE
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.sides import drop_test_rows
from nli_spark.errors import InputError
from nli_spark.feedback.journal import Journal
from nli_spark.readers.columns import CORRECTIONS
from nli_spark.readers.files import Cleaning
from nli_spark.readers.schema import UNCORRECTED
from nli_spark.report.saved_runs import open_saved_run, read_csv_rows
from nli_spark.runners.local.runner import LocalRunner
from nli_spark.runners.local.workers import Workers
from nli_spark.serving.explored import EvidenceRow, ExploredRun, ReopenedCorpus
from nli_spark.settings.paths import is_remote, is_uri
from nli_spark.settings.study import Study
from nli_spark.storage.locations import Location

_RESTORED_KEYS = {"corpus", "test", "read", "limits", "l1", "filter", "split", "seed", "controls", "evidence", "allow"}
_REMEDY = "To see the texts, name the corpus after the command: nli-spark serve CORPUS --results FOLDER."


def load_saved_run(run: Run) -> ExploredRun:
    """Load the run that --results names. If its corpus cannot be read again, warn and return the run without it."""
    folder = run.locate(run.study.serve.results or "")
    with open_saved_run(folder) as record:
        predictions = read_csv_rows(folder / "predictions.csv") if "results.json" in record["files"] else []
        evidence = read_csv_rows(folder / "evidence.csv") if "evidence.csv" in record["files"] else None
        # Ignore evidence from an earlier release, which has no rates, or from a user's function, which is unavailable.
        if evidence and not (evidence[0].keys() >= set(COLUMNS) and is_built_in(evidence[0]["stream"])):
            evidence = None
        settings = _restore_settings(run, folder, record, evidence[0]["stream"] if evidence else None)
    try:
        return ExploredRun(record, predictions, evidence, _reopen_corpus(record, settings))
    except InputError as error:
        run.journal.warn(reason := f"{error} {_REMEDY}")
        return ExploredRun(record, predictions, evidence, None, reason)


def _restore_settings(run: Run, folder: Location, record: dict[str, Any], stream: str | None) -> dict[str, Any]:
    """Rebuild the settings with which the saved run read its corpus."""
    settings = Study.model_validate(record["study"]).model_dump(include=_RESTORED_KEYS, exclude_defaults=True)
    for source in [*settings.get("corpus", []), *settings.get("test", [])]:
        source["path"] = _resolve_recorded_path(source["path"], folder)
    if "split" in settings:
        settings["split"] = _resolve_recorded_path(settings["split"], folder)
    if new_paths := [source.path for source in run.study.corpus]:
        recorded = settings.get("corpus", [])
        sources = recorded if len(recorded) == len(new_paths) else [{}] * len(new_paths)
        settings["corpus"] = [source | {"path": path} for source, path in zip(sources, new_paths, strict=True)]
    word_breaks = bool(record.get("cleaning")) and Cleaning.from_record(record).word_breaks
    settings["read"] = (
        settings.get("read", {}) | {"word_breaks": word_breaks} | run.study.read.model_dump(exclude_unset=True)
    )
    stream = stream or settings.get("evidence", {}).get("stream", "word")
    settings["evidence"] = settings.get("evidence", {}) | {"stream": stream if is_built_in(stream) else "word"}
    settings |= {
        key: record["recipe"][key] for key in ("mask_names", "even_typing", "annotator") if key in record["recipe"]
    }
    # The run has already succeeded, so the safeguards must not reject the corpus or remove anything that it kept.
    allowed = {*settings.get("allow", []), "artefacts", "other-language"}
    allowed |= set() if (record.get("cleaning") or {}).get("boilerplate") else {"boilerplate"}
    allowed |= set() if NO_LANGUAGE in record["dropped"] else {"odd-labels"}
    return settings | {"allow": sorted(allowed), "cache": run.study.cache}


def _resolve_recorded_path(path: str, folder: Location) -> str:
    """Resolve a recorded path, trying the working directory and then the results folder and its ancestors.

    A relative path starts from where the run was launched, which is often an ancestor of its results folder.
    """
    if is_uri(path):
        return path
    candidates = [path, *(str(ancestor / path) for ancestor in folder.resolved().self_and_parents())]
    return next((candidate for candidate in candidates if Path(candidate).exists()), path)


def _reopen_corpus(record: dict[str, Any], settings: dict[str, Any]) -> ReopenedCorpus:
    if not settings.get("corpus"):
        raise InputError("The run's corpus was given in memory.")
    if any(is_remote(source["path"]) for source in [*settings["corpus"], *settings.get("test", [])]):
        raise InputError("The run's corpus is at a Hadoop URI, which needs Spark.")

    def work(configuration: Configuration) -> Work:
        evidence_work = evidence_job.JOB.describe_work(configuration)
        return (
            replace(evidence_work, extra_columns=(*evidence_work.extra_columns, CORRECTIONS))
            if UNCORRECTED in record["dropped"]
            else evidence_work
        )

    job = replace(evidence_job.JOB, setting_keys=[*evidence_job.JOB.setting_keys, "test"], describe_work=work)
    # The run stays usable after this block: with no Spark session or workers, closing it releases nothing.
    with open_run(job, settings, in_memory=InMemoryInputs(runner=LocalRunner(Workers()))) as run:
        corpus = next(
            (
                candidate
                for candidate in _candidate_corpora(run)
                if candidate.describe()["fingerprint"] == record["data"].get("fingerprint")
            ),
            None,
        )
    if corpus is None:
        raise InputError("The corpus is not the one that the run read: its fingerprint differs.")

    def evidence(labels: tuple[str, ...]) -> list[EvidenceRow]:
        subset = corpus.catalog.take(corpus.catalog.isin("l1", labels) & ~corpus.catalog["is_test"])
        return [phrase.figures for phrase in evidence_job.evidence(run, corpus.with_catalog(subset))[0].phrases]

    def search_target(name: str) -> SearchTarget:
        return SearchTarget(block_for_stream(name, run.settings))

    stream = run.study.evidence.stream
    block = block_for_stream(stream, run.settings)
    item_search_target = SearchTarget(block, preparation=run.recipe.preparation([block]))
    return ReopenedCorpus(
        corpus, partial(run.annotation.annotate_corpus, corpus), evidence, stream, item_search_target, search_target
    )


def _candidate_corpora(run: Run) -> Iterator[Corpus]:
    """Yield each subset of the corpus that a job may have used, since jobs differ on unlabelled and test texts."""
    for labelled in (True, False):
        corpus = run.corpus(labelled=labelled)
        yield corpus
        for allowed in (frozenset({"shared-authors"}), frozenset[str]()):
            yield corpus.with_catalog(
                drop_test_rows(corpus.catalog, Journal(allowed=allowed), include_test=False, note_ending="")
            )
