"""The job `concordance`."""

from contextlib import nullcontext

from nli_spark.analysis.concordance import Query, concordance
from nli_spark.commands.job import ANNOTATING, WRITING, Job, Outcome
from nli_spark.commands.outputs import output_table
from nli_spark.commands.run import Run
from nli_spark.errors import plural
from nli_spark.report import evidence_tables
from nli_spark.report.tables import WRITERS
from nli_spark.storage.publish import publish_file


def main(run: Run) -> Outcome:
    wanted = run.study.concordance
    query = Query.parse(wanted.query, wanted.stream)
    target = output_table(run) if run.study.out else None
    with publish_file(target, overwrite=run.study.overwrite) if target else nullcontext() as file:
        found = concordance(run.annotation.of_corpus(run.corpus(labelled=False), query.layers), query)
        if file and target:
            file.write_bytes(WRITERS[target.suffix](found.lines))
    read_as = f"in the stream {query.stream}" if query.stream else "as words and tags"
    lines = [evidence_tables.in_context(found.lines, wanted.lines)] if len(found.lines) and wanted.lines else []
    return Outcome(
        f"Found {plural(len(found.lines), 'line')} for {' '.join(query.items)!r}, {read_as}.",
        [evidence_tables.rates(found.rates), *lines],
        str(target or ""),
    )


JOB = Job("concordance", main, [*ANNOTATING, *WRITING, "concordance"])
