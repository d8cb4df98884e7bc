"""How much memory a job may take on the local runner, and how much there is."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MB = 2**20


@dataclass(frozen=True)
class Footprint:
    job: float
    worker: float
    entries: float  # of the matrix

    def workers_within(self, memory: float) -> int:
        return int((memory - self.job) // self.worker)


def free_memory() -> int:
    """What the machine has available, or what is left under this process's own limits if that is less."""
    import psutil

    free = [psutil.virtual_memory().available]
    for limit in _container_limits():
        with suppress(OSError, ValueError):  # it is absent, or says "max"
            free.append(int(limit.read_text()) - psutil.Process().memory_info().rss)
    most = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else -1
    if most >= 0:
        free.append(most - psutil.Process().memory_info().vms)
    return min(free)


def _container_limits() -> list[Path]:
    """The files of this process's control groups and of those above them, in both versions of that interface."""
    groups = [Path()]
    with suppress(OSError):
        groups += [Path(line.split(":", 2)[2].strip("/")) for line in Path("/proc/self/cgroup").read_text().split()]
    folders = {folder for group in groups for folder in (group, *group.parents)}
    names = [("", "memory.max"), ("memory", "memory.limit_in_bytes")]
    return [Path("/sys/fs/cgroup", root, folder, name) for folder in folders for root, name in names]
