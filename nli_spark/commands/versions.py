"""The command `versions`."""

from nli_spark.commands.outcome import Outcome, existing_registry
from nli_spark.commands.run import Run
from nli_spark.report.views import View, percent


def main(run: Run) -> Outcome:
    state = existing_registry(run).state()
    roles = {state.benchmark: "benchmark", state.serving: "serving"}
    rows = [
        [one.name, roles.get(one.name, ""), one.decision, one.recipe, f"{one.documents:,}", percent(one.macro_f1)]
        for one in state.versions
    ]
    return Outcome(
        "A rollback holds. `release` ends that." if state.hold else "",
        [View("Versions", ["Version", "Role", "Decision", "Recipe", "Essays", "Macro-F1"], rows, 4)],
        data={"serving": state.serving} | state.model_dump(include={"benchmark", "hold", "versions"}),
    )
