"""The `versions` command, which lists the versions in a registry."""

from nli_spark.commands.job import COMMON_KEYS, Job, Outcome
from nli_spark.commands.outputs import existing_registry
from nli_spark.commands.run import Run
from nli_spark.report.table import Table, percent


def main(run: Run) -> Outcome:
    state = existing_registry(run).read_state()
    roles = {state.benchmark: "benchmark", state.serving: "serving"}
    rows = [
        [
            version.name,
            roles.get(version.name, ""),
            version.decision,
            version.recipe,
            f"{version.documents:,}",
            "" if version.macro_f1 is None else percent(version.macro_f1),
        ]
        for version in state.versions
    ]
    return Outcome(
        "The registry is on hold after a rollback, so `retrain` will not promote a new version until you run `release`."
        if state.hold
        else "",
        [Table("Versions", ["Version", "Role", "Decision", "Recipe", "Essays", "Macro-F1"], rows, 4)],
        json_data={"serving": state.serving} | state.model_dump(include={"benchmark", "hold", "versions"}),
    )


JOB = Job("versions", [*COMMON_KEYS, "registry"])
