"""The `rollback` command, which serves an earlier version and holds it until `release`."""

from nli_spark.commands.job import COMMON_KEYS, Job, Outcome
from nli_spark.commands.outputs import existing_registry
from nli_spark.commands.run import Run
from nli_spark.registry.upkeep import roll_back


def main(run: Run) -> Outcome:
    state = roll_back(existing_registry(run), run.study.rollback.to)
    return Outcome(
        f"Version {state.serving} is now being served. The registry is on hold: `retrain` will not promote a new "
        "version until you run `release`."
    )


JOB = Job("rollback", [*COMMON_KEYS, "registry", "rollback"])
