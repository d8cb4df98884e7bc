"""Loads a saved run for `serve`, and reads its corpus again with the settings that the run used.

The corpus is accepted only if its fingerprint matches the one that the run recorded.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nli_spark.analysis.search.reading import SearchTarget
from nli_spark.commands import evidence as evidence_job
from nli_spark.commands.job import Configuration, Work
from nli_spark.commands.run import InMemoryInputs, Run, open_run
from nli_spark.commands.streams import block_for_stream, is_built_in
from nli_spark.corpus.catalog import Catalog, as_mask
from nli_spark.corpus.filters import NO_LANGUAGE
from nli_spark.corpus.groups import duplicates_another_author
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.sides import drop_test_rows
from nli_spark.errors import InputError
from nli_spark.features.blocks.block import required_columns
from nli_spark.features.blocks.custom import CustomBlock
from nli_spark.feedback.journal import Journal
from nli_spark.models.explanation import is_linear
from nli_spark.models.recipe import Recipe
from nli_spark.readers.columns import CORRECTIONS
from nli_spark.readers.files import Cleaning
from nli_spark.readers.schema import UNCORRECTED
from nli_spark.report import evidence_tables
from nli_spark.report.saved_runs import open_saved_run, read_csv_rows
from nli_spark.runners.local.runner import LocalRunner
from nli_spark.runners.local.workers import Workers
from nli_spark.serving.explored import (
    EvidenceTable,
    ExploredRun,
    HeldOutFit,
    ReopenedCorpus,
    documents_in_catalog_order,
)
from nli_spark.settings.paths import is_remote, is_uri
from nli_spark.settings.study import Study
from nli_spark.storage.locations import Location

_RESTORED_KEYS = {"corpus", "test", "read", "limits", "l1", "filter", "split", "seed", "controls", "evidence", "allow"}
_REMEDY = "To see the texts, name the corpus when you start the server: nli-spark serve CORPUS --results FOLDER."
# The source and id of the texts in splits.csv, by the split's name and by whether they were trained on.
SplitMembers = dict[tuple[str, bool], set[tuple[str, str]]]


def load_saved_run(run: Run) -> ExploredRun:
    """Load the run that --results names. If its corpus cannot be read again, warn and return the run without it."""
    folder = run.locate(run.study.serve.results or "")
    with open_saved_run(folder) as record:
        is_evaluation = "results.json" in record["files"]
        predictions = read_csv_rows(folder / "predictions.csv") if is_evaluation else []
        splits: SplitMembers = defaultdict(set)
        for row in read_csv_rows(folder / "splits.csv") if is_evaluation else []:
            splits[row["split"], row["side"] == "train"].add((row["source"], row["id"]))
        # The evidence is computed again if the run does not describe it, or if it came from a user's function.
        stream, evidence = record.get("evidence", {}).get("stream"), None
        if stream and is_built_in(stream):
            evidence = EvidenceTable(read_csv_rows(folder / "evidence.csv"), record["evidence"]["caveats"])
        settings = _restore_settings(run, folder, record, stream)
    try:
        return ExploredRun(record, predictions, evidence, _reopen_corpus(record, settings, splits))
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
        # A source is named after its file, and the run's tables refer to it by that name.
        named = [
            source | {"name": read["name"]} for source, read in zip(recorded, record["data"]["sources"], strict=False)
        ]
        sources = named if len(named) == len(new_paths) else [{}] * len(new_paths)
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


def _reopen_corpus(record: dict[str, Any], settings: dict[str, Any], splits: SplitMembers) -> ReopenedCorpus:
    if not settings.get("corpus"):
        raise InputError("The run's corpus was given as a table in Python, and not as a file.")
    if any(is_remote(source["path"]) for source in [*settings["corpus"], *settings.get("test", [])]):
        raise InputError("The run's corpus is at a Hadoop URI, which needs Spark.")

    def work(configuration: Configuration) -> Work:
        evidence_work = evidence_job.JOB.describe_work(configuration)
        columns = [*evidence_work.extra_columns, *([CORRECTIONS] if UNCORRECTED in record["dropped"] else [])]
        columns += required_columns(Recipe.model_validate(record["recipe"]).blocks) if splits else []
        return replace(evidence_work, extra_columns=tuple(dict.fromkeys(columns)))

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
        raise InputError("The corpus has changed since these results were made (its fingerprint differs).")

    ids = set(zip(corpus.catalog["source"], corpus.catalog["id"], strict=True))
    if record.get("id_checksum") not in (None, corpus.catalog.id_checksum()) or not all(
        map(ids.issuperset, splits.values())
    ):
        raise InputError("The corpus has no ids of its own, and its rows have moved since these results were made.")
    is_in_evidence = _evidence_mask(run, corpus.catalog, splits)

    def evidence(labels: tuple[str, ...]) -> EvidenceTable:
        subset = corpus.catalog.take(corpus.catalog.isin("l1", labels) & is_in_evidence)
        result, _ = evidence_job.evidence(run, corpus.with_catalog(subset))
        return EvidenceTable([phrase.figures for phrase in result.phrases], evidence_tables.caveats(result))

    stream = run.study.evidence.stream
    block = block_for_stream(stream, run.settings)
    return ReopenedCorpus(
        corpus,
        partial(run.annotation.annotate_corpus, corpus),
        is_in_evidence,
        evidence,
        stream,
        SearchTarget(block, preparation=run.recipe.preparation([block])),
        partial(_refit, run, record, corpus, splits),
    )


def _member_mask(catalog: Catalog, members: set[tuple[str, str]]) -> np.ndarray:
    return np.array([key in members for key in zip(catalog["source"], catalog["id"], strict=True)], bool)


def _evidence_mask(run: Run, catalog: Catalog, splits: SplitMembers) -> np.ndarray:
    """Return a mask of the texts that the run's evidence counts, or of all texts if none has an L1."""
    is_counted = (catalog["l1"] != "") & (catalog["length"] > 0) & ~catalog["is_test"]
    if not is_counted.any():
        return np.ones(len(catalog), bool)
    if splits:
        trained = set[tuple[str, str]]().union(*(members for (_, is_train), members in splits.items() if is_train))
        is_counted &= _member_mask(catalog, trained)
    counted = catalog.with_columns(position=np.arange(len(catalog))).take(is_counted)
    if not splits:
        journal = Journal(allowed=run.journal.allowed)
        counted = drop_test_rows(counted, journal, include_test=run.study.evidence.include_test, note_ending="")
    return as_mask(counted["position"][~duplicates_another_author(counted)], len(catalog))


def _refit(run: Run, record: dict[str, Any], corpus: Corpus, splits: SplitMembers, split: str) -> HeldOutFit:
    """Train the run's first recipe on one split's training texts, as the run did."""
    recipe, catalog = Recipe.from_stored(record["recipe"], record), corpus.catalog
    if any(block.own for block in recipe.blocks_of_type(CustomBlock).values()):
        raise InputError("The model uses features from a Python function, which this server does not have.")
    is_trained, is_tested = (_member_mask(catalog, splits[split, side]) for side in (True, False))
    target = catalog.take(catalog["is_test"]) if record["study"]["evaluate"].get("adapt") else None
    model = run.trainer().train(corpus.with_catalog(catalog.take(is_trained)), recipe, target, is_prior_stated=True)
    if not is_linear(model):
        raise InputError("The model's classifier is not linear, so its answer is not a sum over words.")
    tested = run.annotation.annotate_corpus(
        corpus.with_catalog(catalog.take(is_tested)), recipe.layers, preparation=recipe.preparation()
    )
    documents = documents_in_catalog_order(tested)
    return HeldOutFit(
        model, {doc: documents.slice(row, 1) for row, doc in enumerate(np.flatnonzero(is_tested).tolist())}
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
