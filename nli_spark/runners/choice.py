"""Chooses between the local and Spark runners, and reports the reason."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from nli_spark.errors import InputError
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.runners.interface import Runner
from nli_spark.runners.local.runner import LocalRunner
from nli_spark.runners.local.workers import Workers
from nli_spark.runners.memory import GB, MB, Footprint, LocalSparkSize, free_memory
from nli_spark.runners.spark.session import running_session, under_spark_submit
from nli_spark.settings.effects import keys_under, no_effect_warning

_MIN_ENTRIES_FOR_WORKERS = 3_000_000
_SPARK_ONLY_SETTINGS = ["spark", "mining", "fitting.broadcast_mb", "read.driver_mb"]
# Its argument says whether this machine has too little memory for one task to hold the whole matrix.
StartSpark = Callable[[bool], Runner]


@dataclass(frozen=True)
class JobRequirements:
    """A job's requirements, from which its runner is chosen."""

    requested_runner: str  # the value of --runner
    given_keys: Sequence[str]  # the keys of all the settings that were given
    only_on_spark: Sequence[str]  # the parts of the job that require Spark
    better_on_spark: Sequence[str]  # other parts of the job that make `auto` choose Spark
    estimate_footprint: Callable[[float], Footprint]  # estimates memory; reads the input if it fits in that many bytes
    preload_modules: Sequence[str]  # slow imports that its fits will need, which workers load in advance
    memory_mb: float | None
    scratch: str | None


def choose_runner(
    requirements: JobRequirements, start_spark: StartSpark, journal: Journal, cleanup: ExitStack
) -> tuple[Runner, str]:
    """Return the runner for a job and the reason why it was chosen."""
    if requirements.requested_runner == "local" and requirements.only_on_spark:
        raise InputError(
            f"The local runner cannot work with {requirements.only_on_spark[0]}. Leave out --runner local."
        )
    reason = _reason_for_spark(requirements)
    if reason:
        runner = start_spark(False)
    else:
        runner, reason = _choose_by_memory(requirements, start_spark, journal, cleanup)
    progress.announce(f"Runner: {runner.name}, since {reason}")
    return runner, reason


def _reason_for_spark(requirements: JobRequirements) -> str | None:
    if requirements.requested_runner != "auto":
        return "it was asked for" if requirements.requested_runner == "spark" else None
    if under_spark_submit():
        return "this is under spark-submit"
    spark_parts = [*requirements.only_on_spark, *requirements.better_on_spark]
    return f"the job has {spark_parts[0]}" if spark_parts else None


def _choose_by_memory(
    requirements: JobRequirements, start_spark: StartSpark, journal: Journal, cleanup: ExitStack
) -> tuple[Runner, str]:
    from joblib import cpu_count

    free_bytes = free_memory()
    budget = requirements.memory_mb * MB if requirements.memory_mb else free_bytes
    footprint = requirements.estimate_footprint(budget if requirements.requested_runner == "auto" else math.inf)
    n_workers = footprint.workers_within(budget, cpu_count())
    needed_gb = math.ceil(10 * footprint.bytes_needed(n_workers) / GB) / 10
    memory_summary = f"the job may take {needed_gb:,.1f} GB of memory, and {budget / GB:,.1f} GB are free"
    if n_workers < 1 and requirements.requested_runner == "auto":
        min_spark_bytes = LocalSparkSize.from_memory(free_bytes, 1).bytes_needed(footprint.n_texts)
        if min_spark_bytes > free_bytes and not running_session():
            raise InputError(
                f"There is too little memory: {memory_summary}. Spark on this machine would need "
                f"{min_spark_bytes / GB:,.1f} GB. Use a larger machine or a cluster, fewer texts, or --runner local to "
                "try all the same."
            )
        return start_spark(footprint.single_process_bytes > free_bytes), memory_summary
    if n_workers < 1:
        journal.warn(
            f"The local runner was asked for, though {memory_summary}. If the job runs out of memory, leave out "
            "--runner local."
        )
    if unused := keys_under(requirements.given_keys, _SPARK_ONLY_SETTINGS):
        journal.warn(no_effect_warning(unused, "on the local runner"))
    reason = memory_summary if requirements.requested_runner == "auto" else "it was asked for"
    pool = Workers(max(n_workers, 1), requirements.scratch)
    cleanup.callback(pool.stop)
    if footprint.n_entries > _MIN_ENTRIES_FOR_WORKERS:
        pool.start(*requirements.preload_modules)
    return LocalRunner(pool), reason
