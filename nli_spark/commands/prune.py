"""The `prune` command, which deletes old versions from a registry."""

from nli_spark.commands.job import COMMON_KEYS, Job, Outcome
from nli_spark.commands.outputs import existing_registry
from nli_spark.commands.run import Run
from nli_spark.errors import plural
from nli_spark.registry.upkeep import prune


def main(run: Run) -> Outcome:
    return Outcome(f"Deleted {plural(len(prune(existing_registry(run), run.study.prune.keep)), 'version')}.")


JOB = Job("prune", [*COMMON_KEYS, "registry", "prune.keep"])
