"""A job's notes, warnings and counts of dropped documents, which are shown at the end and saved with the result."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from nli_spark.errors import InputError, escape_controls, plural


@dataclass
class Journal:
    """Collects a job's notes and warnings, each once, and counts dropped documents by reason."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    allowed: frozenset[str] = frozenset()  # the setting `allow`

    def note(self, message: str) -> None:
        if escape_controls(message) not in self.notes:
            self.notes.append(escape_controls(message))

    def warn(self, message: str) -> None:
        if escape_controls(message) not in self.warnings:
            self.warnings.append(escape_controls(message))

    def refuse(self, allowance: str, message: str) -> None:
        """Stop a job whose result would be wrong. If the user has allowed that, only warn."""
        if allowance not in self.allowed:
            raise InputError(f"{message} To go on all the same, pass --set allow={allowance}.")
        self.warn(message)

    def drop(self, reason: str, n_documents: int) -> None:
        if n_documents:
            self.dropped[reason] += n_documents

    def dropped_summary(self) -> str:
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in self.dropped.items())
        return f"Left out {plural(self.dropped.total(), 'document')} ({reasons})." if reasons else ""

    def lines(self) -> list[str]:
        """Return the summary of dropped documents, if there are any, followed by the notes."""
        return [self.dropped_summary(), *self.notes] if self.dropped else self.notes

    def to_dict(self) -> dict[str, Any]:
        return {"dropped": dict(self.dropped), "notes": list(self.notes), "warnings": list(self.warnings)}
