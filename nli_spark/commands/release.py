"""The `release` command, which ends a rollback's hold so that `retrain` may promote again."""

from nli_spark.commands.job import COMMON_KEYS, Job, Outcome
from nli_spark.commands.outputs import existing_registry
from nli_spark.commands.run import Run
from nli_spark.registry.upkeep import release_hold


def main(run: Run) -> Outcome:
    return Outcome(
        "The hold has ended, so `retrain` may promote new versions again."
        if release_hold(existing_registry(run))
        else "The registry was not on hold, so nothing was changed."
    )


JOB = Job("release", [*COMMON_KEYS, "registry"])
