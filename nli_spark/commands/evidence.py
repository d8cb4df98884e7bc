"""The `evidence` job, which tests which items each L1 over-uses and under-uses."""

from dataclasses import replace
from typing import Any

import numpy as np

from nli_spark.analysis.audit import audit_texts
from nli_spark.analysis.evidence import Evidence, find_evidence
from nli_spark.analysis.evidence.choosing import require_testable_items
from nli_spark.commands.job import MINING_KEYS, OUTPUT_KEYS, Configuration, Job, Outcome, Work
from nli_spark.commands.outputs import optional_output, write_run
from nli_spark.commands.run import Run
from nli_spark.commands.streams import block_for_stream, work_for_stream
from nli_spark.corpus.filters import require_two_labels
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.sides import drop_test_rows
from nli_spark.features.blocks.per_essay import VocabularyBlock
from nli_spark.feedback import progress
from nli_spark.report import evidence_tables
from nli_spark.report.pages import evidence_files
from nli_spark.storage.publish import Draft


def run_evidence(run: Run) -> Evidence:
    with optional_output(run) as draft:
        result, record = evidence(run, run.corpus(labelled=True))
        if draft:
            write_evidence(run, result, record, draft)
    return result


def main(run: Run) -> Outcome:
    run.require_location("out")
    result = run_evidence(run)
    return Outcome(
        evidence_tables.summary(result),
        evidence_tables.summary_tables(result),
        f"{run.study.out}; open report.html there",
    )


def write_evidence(run: Run, result: Evidence, record: dict[str, Any], draft: Draft) -> None:
    progress.stage("Writing the report")
    write_run(draft, evidence_files(result, record, run.journal), record)


def evidence(run: Run, corpus: Corpus) -> tuple[Evidence, dict[str, Any]]:
    """Test the corpus for over-used and under-used items, and return the evidence with the run's record."""
    options = run.study.evidence
    note_ending = "counted. --set evidence.include_test=true uses them"
    corpus = corpus.with_catalog(
        drop_test_rows(corpus.catalog, run.journal, include_test=options.include_test, note_ending=note_ending)
    )
    require_two_labels(corpus.catalog)
    audit_texts(corpus, run.journal, masks_names=run.settings.masks_names)
    block = _block(run.settings).resolve_for_corpus(corpus, run.annotation, run.journal)
    preparation = run.recipe.preparation([block])
    require_testable_items(options, block, preparation)
    block = block.within_paragraphs()
    extracted = run.trainer().extract(corpus, [block], preparation, for_fitting=False)
    result = find_evidence(extracted, block, np.arange(len(corpus.catalog)), options, run.study.controls, run.journal)
    test_record = {
        "controls": result.strata.controls,
        "tests": result.n_tests,
        "evidence": evidence_tables.record(result),
    }
    return result, run.record(corpus, extracted.corpus.annotator) | test_record


def _block(settings: Configuration) -> VocabularyBlock:
    options = settings.study.evidence
    block_settings = {"n_min": 1, "n_max": options.max_n, "min_df": options.min_authors, "weighting": "frequency"}
    return block_for_stream(options.stream, settings).model_copy(update=block_settings)


def _work(settings: Configuration) -> Work:
    return replace(work_for_stream(settings.study.evidence.stream, _block(settings), settings), finds_evidence=True)


_KEYS = [*MINING_KEYS, *OUTPUT_KEYS, "even_typing", "fitting", "evidence", "controls"]
JOB = Job("evidence", _KEYS, _work)
