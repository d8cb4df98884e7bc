"""Maintenance operations on a registry: rolling back, releasing a hold and pruning."""

from nli_spark.errors import InputError, quote_list
from nli_spark.models.model_files import read_model
from nli_spark.registry.state import RegistryState, Version
from nli_spark.registry.store import DRAFTS_FOLDER, VERSIONS_FOLDER, Registry
from nli_spark.storage.names import age_in_days

# Files that the log does not list belong to a running or crashed run. After this many days it is presumed crashed.
ORPHAN_AGE_DAYS = 7


def roll_back(registry: Registry, to_version: str | None) -> RegistryState:
    """Serve version `to_version`, or by default the previous one, and block promotions until `release`."""

    def change(state: RegistryState) -> RegistryState:
        if to_version is None and len(state.served) < 2:
            raise InputError(
                "The registry has no previously served version to go back to. Name a version with --to; `versions` "
                "lists them."
            )
        name = to_version or state.served[-2]
        # A version that was listed only in a damaged log entry can still be found by its folder.
        if name not in state.version_names and name not in (registry.root / VERSIONS_FOLDER).listdir():
            raise InputError(f"There is no version {name!r}. The newest are {quote_list(state.version_names[::-1])}.")
        record = read_model(registry.model_folder(name)).record  # raises, so that a damaged model is never served
        if name not in state.version_names:
            details = {"created": record["created"], "recipe": record["recipe"]["name"], "decision": "forced"}
            recovered = Version(name=name, documents=record["data"]["documents"], macro_f1=None, **details)
            state = state.replace(versions=[*state.versions, recovered])
        earlier = state.served[: state.served.index(name)] if name in state.served else state.served
        return state.replace(served=[*earlier, name], benchmark=name, hold=True)

    return registry.update(change, {"job": "rollback"}, skip_damaged=to_version is not None)[1]


def release_hold(registry: Registry) -> bool:
    """End any hold on promotions, and return whether there was one."""
    return registry.update(lambda state: state.replace(hold=False), {"job": "release"})[0].hold


def prune(registry: Registry, keep: int) -> list[str]:
    """Delete old versions, and return their names.

    This keeps the `keep` newest versions, the `keep` that served most recently, and any that the gate or `rollback`
    needs.
    """

    def change(state: RegistryState) -> RegistryState:
        kept = {state.benchmark, *state.served[::-1][: max(keep, 2)], *state.version_names[::-1][:keep]}
        versions = [version for version in state.versions if version.name in kept]
        return state.replace(versions=versions, served=[name for name in state.served if name in kept])

    def delete(before: RegistryState, after: RegistryState) -> list[str]:
        pruned = [name for name in before.version_names if name not in after.version_names]
        for name in (registry.root / VERSIONS_FOLDER).listdir():
            if name in pruned or (name not in after.version_names and age_in_days(name) >= ORPHAN_AGE_DAYS):
                registry.version_folder(name).remove()
        return pruned

    # Remove versions from the log before deleting their files, unless the disk is too full to write the log entry.
    try:
        before, after = registry.update(change, {"job": "prune"})
    except OSError:
        state = registry.read_state()
        delete(state, change(state))
        before, after = registry.update(change, {"job": "prune"})
    for name in (registry.root / DRAFTS_FOLDER).listdir():
        if age_in_days(name) >= ORPHAN_AGE_DAYS:
            (registry.root / DRAFTS_FOLDER / name).remove()
    return delete(before, after)
