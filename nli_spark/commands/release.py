"""The command `release`."""

from nli_spark.commands.outcome import Outcome, existing_registry
from nli_spark.commands.run import Run
from nli_spark.registry.upkeep import release


def main(run: Run) -> Outcome:
    return Outcome("`retrain` may promote again." if release(existing_registry(run)) else "There was no hold.")
