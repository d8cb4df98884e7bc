"""Maintenance operations on a registry: rolling back, releasing a hold and pruning."""

from nli_spark.errors import InputError, listing
from nli_spark.models.model_files import read_model
from nli_spark.registry.state import State, Version
from nli_spark.registry.store import DRAFTS, VERSIONS, Registry
from nli_spark.storage.names import age_in_days

# Files that the log does not list belong to a running or crashed run. After this many days it is presumed crashed.
ORPHAN_AGE_DAYS = 7


def roll_back(registry: Registry, to_version: str | None) -> State:
    """Serve version `to_version`, or by default the previous one, and block promotions until `release`."""

    def change(state: State) -> State:
        if to_version is None and len(state.served) < 2:
            raise InputError("No version that served before this one is kept. Name one with --to.")
        name = to_version or state.served[-2]
        # A version that was listed only in a damaged log entry can still be found by its folder.
        if name not in state.names and name not in (registry.root / VERSIONS).names():
            raise InputError(f"There is no version {name!r}. The newest are {listing(state.names[::-1])}.")
        record = read_model(registry.model(name)).record  # raises, so that a damaged model is never served
        if name not in state.names:
            details = {"created": record["created"], "recipe": record["recipe"]["name"], "decision": "forced"}
            recovered = Version(name=name, documents=record["data"]["documents"], macro_f1=None, **details)
            state = state.but(versions=[*state.versions, recovered])
        earlier = state.served[: state.served.index(name)] if name in state.served else state.served
        return state.but(served=[*earlier, name], benchmark=name, hold=True)

    return registry.update(change, {"job": "rollback"}, past_damage=to_version is not None)[1]


def release(registry: Registry) -> bool:
    """End any hold on promotions, and return whether there was one."""
    return registry.update(lambda state: state.but(hold=False), {"job": "release"})[0].hold


def prune(registry: Registry, keep: int) -> list[str]:
    """Delete old versions, and return their names.

    This keeps the `keep` newest versions, the `keep` that served most recently, and any that the gate or `rollback`
    needs.
    """

    def change(state: State) -> State:
        kept = {state.benchmark, *state.served[::-1][: max(keep, 2)], *state.names[::-1][:keep]}
        versions = [version for version in state.versions if version.name in kept]
        return state.but(versions=versions, served=[name for name in state.served if name in kept])

    def delete(before: State, after: State) -> list[str]:
        pruned = [name for name in before.names if name not in after.names]
        for name in (registry.root / VERSIONS).names():
            if name in pruned or (name not in after.names and age_in_days(name) >= ORPHAN_AGE_DAYS):
                registry.version(name).remove()
        return pruned

    # Remove versions from the log before deleting their files, unless the disk is too full to write the log entry.
    try:
        before, after = registry.update(change, {"job": "prune"})
    except OSError:
        state = registry.state()
        delete(state, change(state))
        before, after = registry.update(change, {"job": "prune"})
    for name in (registry.root / DRAFTS).names():
        if age_in_days(name) >= ORPHAN_AGE_DAYS:
            (registry.root / DRAFTS / name).remove()
    return delete(before, after)
