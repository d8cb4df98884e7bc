"""The `cache` command, which reports the size of the cache and optionally prunes it."""

from collections import defaultdict

from nli_spark.commands.job import COMMON_KEYS, Job, Outcome
from nli_spark.commands.run import Run
from nli_spark.report.table import Table
from nli_spark.runners.cache import CacheRound, list_rounds, prune
from nli_spark.storage.home import default_cache


def main(run: Run) -> Outcome:
    root = run.locate(run.study.cache or default_cache())
    days = run.study.prune.cache_days
    deletion_note = "" if days is None else f"Deleted {_megabytes(prune(root, days))} MB. "
    all_entries = list_rounds(root)
    entries_by_work = defaultdict(list)
    for entry in all_entries:
        entries_by_work[entry.computation].append(entry)
    rows = [
        [work, f"{sum(entry.n_texts for entry in entries):,}", _megabytes(entries)]
        for work, entries in entries_by_work.items()
    ]
    summary = f"{deletion_note}The cache at {root} holds {_megabytes(all_entries)} MB."
    if not all_entries:
        return Outcome(summary)
    summary += " It contains learners' texts in parsed form. To erase it, run `nli-spark cache --prune 0`."
    return Outcome(summary, [Table("Contents of the cache", ["Work", "Texts", "MB"], rows)])


def _megabytes(entries: list[CacheRound]) -> str:
    return f"{sum(entry.n_bytes for entry in entries) / 2**20:,.1f}"


JOB = Job("cache", [*COMMON_KEYS, "cache", "prune.cache_days"])
