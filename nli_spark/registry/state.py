"""A snapshot of a registry's state. The field names are part of the stored format."""

from typing import Any, Literal, Self

from pydantic import BaseModel

from nli_spark.settings.study import Retrain

GateDecision = Literal["promoted", "forced", "rejected", "held"]


class Version(BaseModel, frozen=True):
    """The summary of one trained version, and the gate's decision on it."""

    name: str
    created: str
    recipe: str
    documents: int
    macro_f1: float | None  # on its own held-out texts, unless the entry that recorded it was lost
    decision: GateDecision


class LastRun(BaseModel, frozen=True):
    """The inputs and decision of the most recent `retrain` run."""

    key: str  # a hash of the run's data, annotation, recipe and seed
    version: str
    decision: GateDecision
    reasons: list[str]
    recipe: dict[str, Any]  # not validated, so that a key from another release cannot make the entry unreadable
    held_out: float  # the share of authors that is held out
    normalises_ids: bool = False  # as in `HoldOutRule`
    margin: float = Retrain().margin
    was_compared: bool = True  # False if an older version could not be scored

    @property
    def is_promoted(self) -> bool:
        return self.decision in ("promoted", "forced")


class RegistryState(BaseModel, frozen=True):
    """A registry's versions and serving history, as of one log entry."""

    number: int = 0  # the number of the log entry that holds this state
    versions: list[Version] = []
    served: list[str] = []  # the serving version comes last
    benchmark: str | None = None  # the last promoted version that scored no worse than the previous benchmark
    hold: bool = False  # whether promotions are blocked, as they are after a rollback
    last: LastRun | None = None

    @property
    def serving(self) -> str | None:
        return self.served[-1] if self.served else None

    @property
    def version_names(self) -> list[str]:
        return [version.name for version in self.versions]

    def replace(self, **changes: Any) -> Self:
        """Return a copy with the given fields changed."""
        return self.model_copy(update=changes)
