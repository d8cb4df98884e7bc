"""Estimates of the memory that a job needs on this machine, and of the memory that is free."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

MB, GB = 2**20, 2**30
CONTROL_GROUPS = Path("/sys/fs/cgroup")
# Memory of Spark in local mode: the JVM's off-heap overhead, the Python driver, and each core's Python worker.
_JVM_BYTES, _DRIVER_BYTES, _DRIVER_BYTES_PER_TEXT, _BYTES_PER_CORE = 600 * MB, 800 * MB, 1000, 900 * MB
_MIN_HEAP_BYTES, _MAX_HEAP_BYTES = 512 * MB, 4 * GB


@dataclass(frozen=True)
class Footprint:
    """A job's estimated memory use on the local runner, in bytes."""

    single_process_bytes: float  # the main process, when there are no workers
    main_bytes: float  # the main process, when there are workers
    worker_bytes: float  # each worker process
    n_texts: int
    n_entries: float  # the number of entries in the feature matrix
    is_parallel: bool = True  # whether there is enough work for workers

    def bytes_needed(self, n_workers: int) -> float:
        return (
            self.single_process_bytes
            if n_workers <= 1
            else max(self.single_process_bytes, self.main_bytes + n_workers * self.worker_bytes)
        )

    def workers_within(self, memory: float, cores: int) -> int:
        """Return the largest number of workers that fits in `memory`, or 0 if the job does not fit even alone."""
        max_workers = cores if self.is_parallel else 1
        return max((count for count in range(1, max_workers + 1) if self.bytes_needed(count) <= memory), default=0)


class LocalSparkSize(NamedTuple):
    """A heap size and a number of cores for Spark in local mode."""

    heap: int  # in bytes
    cores: int

    @staticmethod
    def from_memory(memory: float, cores: int) -> "LocalSparkSize":
        """Return a size that fits in `memory`, or the smallest size if none does."""
        heap = int(min(max(memory / 4, _MIN_HEAP_BYTES), _MAX_HEAP_BYTES))
        return LocalSparkSize(
            heap, int(min(max((memory - heap - _JVM_BYTES - _DRIVER_BYTES) // _BYTES_PER_CORE, 1), cores))
        )

    def bytes_needed(self, n_texts: int = 0) -> int:
        return self.heap + _JVM_BYTES + _DRIVER_BYTES + n_texts * _DRIVER_BYTES_PER_TEXT + self.cores * _BYTES_PER_CORE


class _CgroupFiles(NamedTuple):
    """The file names that one version of Linux control groups (cgroups) uses for memory accounting."""

    folder: str
    limit: str
    usage: str
    cached: tuple[str, str]  # keys of memory.stat, for files that the kernel can drop


_CGROUP_VERSIONS = [
    _CgroupFiles("", "memory.max", "memory.current", ("active_file", "inactive_file")),
    _CgroupFiles(
        "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
    ),
]


def free_memory() -> int:
    """Return the bytes available to this process: the least that the machine, its cgroups and its rlimit allow."""
    import psutil

    free = [psutil.virtual_memory().available]
    for group in _control_groups():
        for files in _CGROUP_VERSIONS:
            with suppress(OSError, ValueError):  # it is absent, or its limit says "max"
                free.append(
                    _free_in_cgroup(CONTROL_GROUPS / files.folder / group, files, psutil.Process().memory_info().rss)
                )
    address_space_limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else -1
    if address_space_limit >= 0:
        free.append(address_space_limit - psutil.Process().memory_info().vms)
    return max(min(free), 0)


def _free_in_cgroup(group: Path, files: _CgroupFiles, own_bytes: int) -> int:
    """Return the bytes left under a cgroup's limit. Other processes in the group count against that limit too."""
    limit, used = int((group / files.limit).read_text()), own_bytes
    with suppress(OSError):
        used = int((group / files.usage).read_text())
        statistics = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        used -= sum(int(statistics.get(key, 0)) for key in files.cached)
    return limit - used


def _control_groups() -> set[Path]:
    """Return the paths of this process's cgroups and of their ancestors."""
    groups = [Path()]
    with suppress(OSError):
        groups += [
            Path(line.split(":", 2)[2].strip("/")) for line in Path("/proc/self/cgroup").read_text().splitlines()
        ]
    return {folder for group in groups for folder in (group, *group.parents)}
