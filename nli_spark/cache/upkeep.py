"""What a cache holds, and deleting from it. Its folder may be the user's own, so only our names are touched."""

import re
from collections import Counter
from dataclasses import dataclass

from nli_spark.cache.rounds import LAYOUT, hashes_in
from nli_spark.storage.locations import Location
from nli_spark.storage.names import age_in_days

_ROUND = re.compile(rf"{LAYOUT}/([\w.-]+)-[0-9a-f]{{16}}/(\d{{8}}-\d{{6}}-[0-9a-f]+)(?=/)")
UNFINISHED = "(unfinished or damaged)"
_DAYS_TO_FINISH = 1


@dataclass(frozen=True)
class Round:
    folder: Location
    work: str
    texts: int
    size: int
    age: float  # in days

    def is_due(self, days: float) -> bool:
        return self.age >= (min(days, _DAYS_TO_FINISH) if self.work == UNFINISHED else days)


def rounds_in(root: Location) -> list[Round]:
    sizes: Counter[tuple[str, str, str]] = Counter()
    for name, size in root.files().items():
        if found := _ROUND.match(name):
            sizes[found[0], found[1], found[2]] += size
    rounds = []
    for (name, work, started), size in sizes.items():
        hashes = hashes_in(root / name) or []
        rounds.append(Round(root / name, work if hashes else UNFINISHED, len(hashes), size, age_in_days(started)))
    return rounds


def prune(root: Location, days: float) -> list[Round]:
    """Deletes what is that old, and what no job can use."""
    due = [found for found in rounds_in(root) if found.is_due(days)]
    for found in due:
        found.folder.remove()
        found.folder.parent.remove_if_empty()
    return due
