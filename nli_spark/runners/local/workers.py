"""The other cores of this machine. They are processes, since LIBLINEAR has one random generator for each."""

import math
import os
import pickle
import signal
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from threading import Thread
from time import sleep
from typing import Any

from nli_spark.errors import InputError
from nli_spark.runners.interface import Result, Task

_SECONDS_TO_START, _SECONDS_TO_HAND_OVER = 1.5, 0.2
_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)


@dataclass
class Workers:
    count: int = 1
    scratch: str | None = None
    _pool: Any = None

    def are_worth(self, seconds: float) -> bool:
        """Whether work that would take so long here is done sooner by them."""
        return seconds - seconds / self.count > (_SECONDS_TO_HAND_OVER if self._pool else _SECONDS_TO_START)

    def start(self, *modules: str) -> None:
        """Returns at once. They import these modules while this process goes on."""
        from joblib.externals.loky import ProcessPoolExecutor

        if self.count > 1 and not self._pool:
            settings = {"initializer": _begin, "initargs": (os.getpid(), modules), "env": _ONE_THREAD}
            self._pool = ProcessPoolExecutor(self.count, **settings)
            self._pool.submit(int)

    def stop(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)

    def run(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """In order. `work` may be large, so it goes through a file, which each worker reads once."""
        import cloudpickle

        self.start()
        with self._folder() as folder:
            with (file := Path(folder, "work")).open("wb") as output:
                cloudpickle.dump(work, output)
            pending = [self._pool.submit(partial(_do, file), task) for task in tasks][::-1]
            while pending:
                yield pending.pop().result()

    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        try:
            Path(self.scratch or ".").mkdir(parents=True, exist_ok=True)
            return tempfile.TemporaryDirectory(prefix="nli-spark-", dir=self.scratch)
        except OSError as error:
            raise InputError(f"Cannot write in {self.scratch} ({error.strerror}). Change --scratch.") from None


def _do(file: Path, task: Any) -> Any:
    return _work_in(file)(task)


@lru_cache(maxsize=1)
def _work_in(file: Path) -> Callable[[Any], Any]:
    with file.open("rb") as stream:
        return pickle.load(stream)


def _begin(parent: int, modules: tuple[str, ...]) -> None:
    """Leave Ctrl-C to the job, and end with it even if it is killed."""
    from joblib.externals.loky import process_executor

    def watch() -> None:
        while os.getppid() == parent:
            sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf  # or a worker that holds a matrix is replaced between tasks
    for name in modules:
        with suppress(ImportError):  # the task that needs it will say so
            import_module(name)
