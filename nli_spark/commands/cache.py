"""The `cache` command, which reports the size of the cache and optionally prunes it."""

from collections import defaultdict

from nli_spark.commands.job import ANY, Job, Outcome
from nli_spark.commands.run import Run
from nli_spark.report.table import Table
from nli_spark.runners.cache import Round, prune, rounds_in
from nli_spark.storage.home import default_cache


def main(run: Run) -> Outcome:
    root = run.locate(run.study.cache or default_cache())
    days = run.study.prune.cache_days
    deleted = "" if days is None else f"Deleted {_megabytes(prune(root, days))} MB. "
    rounds = rounds_in(root)
    by_work = defaultdict(list)
    for found in rounds:
        by_work[found.work].append(found)
    rows = [
        [work, f"{sum(found.texts for found in entries):,}", _megabytes(entries)] for work, entries in by_work.items()
    ]
    summary = f"{deleted}The cache at {root} holds {_megabytes(rounds)} MB."
    if not rounds:
        return Outcome(summary)
    summary += " It has learners' texts in parsed form. `--prune 0` erases it."
    return Outcome(summary, [Table("Kept", ["Work", "Texts", "MB"], rows)])


def _megabytes(rounds: list[Round]) -> str:
    return f"{sum(found.size for found in rounds) / 2**20:,.1f}"


JOB = Job("cache", [*ANY, "cache", "prune.cache_days"])
