"""The `profile` job, which computes linguistic measures for each essay and compares them across L1s."""

from dataclasses import replace

from nli_spark.analysis import profiling
from nli_spark.analysis.audit import audit_texts
from nli_spark.analysis.profiling import Profile
from nli_spark.commands.job import ANNOTATION_KEYS, OUTPUT_KEYS, Job, Outcome, Work
from nli_spark.commands.outputs import optional_output, write_run
from nli_spark.commands.run import Run
from nli_spark.corpus.filters import require_documents
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.sides import drop_test_rows
from nli_spark.errors import plural
from nli_spark.features.families.family import PARSE_LAYERS
from nli_spark.feedback import progress
from nli_spark.report import profile_tables
from nli_spark.report.pages import profile_files
from nli_spark.storage.publish import Draft


def run_profile(run: Run) -> Profile:
    with optional_output(run) as draft:
        result = profile(run, run.corpus(labelled=False))
        if draft:
            write_profile(run, result, draft)
    return result


def main(run: Run) -> Outcome:
    run.require_location("out")
    result = run_profile(run)
    return replace(describe(result), written=f"{run.study.out}; open report.html there")


def profile(run: Run, corpus: Corpus) -> Profile:
    journal = run.journal
    catalog = corpus.catalog.drop(corpus.catalog["length"] == 0, "empty text", journal)
    note_ending = "profiled. To include them, pass --set profile.include_test=true"
    catalog = drop_test_rows(catalog, journal, include_test=run.study.profile.include_test, note_ending=note_ending)
    require_documents(catalog, "the corpus", journal)
    audit_texts(corpus.with_catalog(catalog), journal, masks_names=False)
    run.annotation.require_known_scheme(corpus)
    corpus = run.annotation.annotate_corpus(corpus.with_catalog(catalog), PARSE_LAYERS)
    result = profiling.profile(corpus, run.study.controls, run.study.seed, journal)
    return replace(result, record=run.record(corpus, corpus.annotator))


def describe(result: Profile) -> Outcome:
    effects = [profile_tables.effects(result)] if result.distances else []
    return Outcome(
        f"Profiled {plural(len(result.essays), 'text')}.", [profile_tables.means(result, only_panels=True), *effects]
    )


def write_profile(run: Run, result: Profile, draft: Draft) -> None:
    progress.stage("Writing the report")
    write_run(draft, profile_files(result, run.journal), result.record)


JOB = Job("profile", [*ANNOTATION_KEYS, *OUTPUT_KEYS, "profile", "controls"], lambda settings: Work(annotates=True))
