"""The job `profile`."""

from nli_spark import progress
from nli_spark.commands.outcome import RUN_FORMAT, Outcome, output_folder
from nli_spark.corpus.loading import load_corpus
from nli_spark.corpus.reading import read_inputs
from nli_spark.errors import plural
from nli_spark.report import profile_tables
from nli_spark.report.pages import profile_files
from nli_spark.run import Run
from nli_spark.studies.profiling import profile


def main(run: Run) -> Outcome:
    with output_folder(run) as draft:
        found = profile(run, load_corpus(run, read_inputs(run), labelled=False))
        progress.stage("Writing the report")
        for name, data in profile_files(found, run.journal).items():
            draft.write(name, data)
        draft.record = RUN_FORMAT | found.record
    shown = [
        profile_tables.means(found, only_panels=True),
        *([profile_tables.effects(found)] if found.distances else []),
    ]
    return Outcome(f"Profiled {plural(len(found.essays), 'text')}.", shown, f"{run.study.out}; open report.html there")
