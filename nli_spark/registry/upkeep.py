"""What an operator can do to a registry."""

from nli_spark.errors import InputError, listing
from nli_spark.models.model_files import read_model
from nli_spark.registry.state import State
from nli_spark.registry.store import DRAFTS, VERSIONS, Registry
from nli_spark.storage.names import age_in_days

# What the log does not know belongs to a run that is still going, or to one that died.
DAYS_UNTIL_DEAD = 7


def roll_back(registry: Registry, to: str | None) -> State:
    def change(state: State) -> State:
        if to is None and len(state.served) < 2:
            raise InputError("No version that served before this one is kept. Name one with --to.")
        name = to or state.served[-2]
        if name not in state.names:
            raise InputError(f"There is no version {name!r}. The newest are {listing(state.names[::-1])}.")
        read_model(registry.model(name))  # a damaged one must not come to serve
        earlier = state.served[: state.served.index(name)] if name in state.served else state.served
        return state.but(served=[*earlier, name], benchmark=name, hold=True)

    return registry.update(change, {"job": "rollback"})[1]


def release(registry: Registry) -> bool:
    """Whether there was a hold."""
    return registry.update(lambda state: state.but(hold=False), {"job": "release"})[0].hold


def prune(registry: Registry, keep: int) -> list[str]:
    """The log forgets versions before their files go, so that nobody can roll back to half of one."""

    def change(state: State) -> State:
        kept = {state.serving, state.benchmark, *state.names[::-1][:keep]}
        versions = [version for version in state.versions if version.name in kept]
        return state.but(versions=versions, served=[name for name in state.served if name in kept])

    before, after = registry.update(change, {"job": "prune"})
    pruned = [name for name in before.names if name not in after.names]
    for folder in (registry.root / VERSIONS, registry.root / DRAFTS):
        for name in folder.names():
            if name in pruned or (name not in after.names and age_in_days(name) >= DAYS_UNTIL_DEAD):
                (folder / name).remove()
    return pruned
