"""A pool of worker processes on this machine. Threads would not do: LIBLINEAR has one random generator per process.

The processes are loky's, which do not run the user's script again, and each has its own pipe. loky's own pool would
replace a worker that holds a matrix, and the standard library's can hang if a worker is killed in mid-message.
"""

import os
import pickle
import signal
import tempfile
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from time import sleep
from typing import Any

import cloudpickle
import psutil

from nli_spark.errors import InputError
from nli_spark.runners.interface import Result, Task

_SECONDS_TO_START = 1.5
_SECONDS_TO_HAND_OVER = 0.2
_SINGLE_THREAD_ENV = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)


@dataclass
class Workers:
    """A pool of worker processes, which are started when they are first needed."""

    count: int = 1
    scratch: str | None = None
    _processes: list[Any] = field(default_factory=list)

    @property
    def are_running(self) -> bool:
        return bool(self._processes)

    def would_speed_up(self, seconds: float) -> bool:
        """Return whether the workers, overhead included, would speed up work that takes `seconds` in this process."""
        return seconds - seconds / self.count > (_SECONDS_TO_HAND_OVER if self._processes else _SECONDS_TO_START)

    def start(self, *modules: str) -> None:
        """Start the workers without waiting for them. They import these modules while this process continues."""
        from joblib.externals.loky.backend import get_context

        if self.count == 1 or self._processes:
            return
        context = get_context("loky")
        self._idle_pipes: SimpleQueue[Connection] = SimpleQueue()
        for _ in range(self.count):
            parent_end, worker_end = context.Pipe()
            with worker_end:  # only the worker keeps this end, so the pipe closes if it dies
                arguments = (worker_end, os.getpid(), modules)
                process = context.Process(target=_serve, args=arguments, env=_SINGLE_THREAD_ENV, daemon=True)
                process.start()
            self._processes.append(process)
            self._idle_pipes.put(parent_end)

    def stop(self) -> None:
        for process in self._processes:
            if process.is_alive():
                with suppress(psutil.NoSuchProcess):
                    worker = psutil.Process(process.pid)
                    for member in [worker, *worker.children(recursive=True)]:
                        member.kill()
                process.join()

    def run(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """Yield the result of `work` for each task, in order.

        `work` may be large, so it is passed through a file, which each worker reads once.
        """
        self.start()
        with self._temporary_folder() as folder:
            file = Path(folder, "work")
            with file.open("wb") as output:
                cloudpickle.dump(work, output)
            threads = ThreadPoolExecutor(self.count)
            results = threads.map(partial(self._run_on_worker, file), tasks)
            threads.shutdown(wait=False)  # otherwise a failure or Ctrl-C would wait for the tasks in progress
            yield from results

    def _run_on_worker(self, file: Path, task: Any) -> Any:
        request = cloudpickle.dumps((file, task))
        pipe = self._idle_pipes.get()
        try:
            pipe.send_bytes(request)
            outcome, trace = pipe.recv()
        except (EOFError, OSError):
            raise BrokenProcessPool("A worker was killed, perhaps because memory ran out.") from None
        finally:
            self._idle_pipes.put(pipe)
        if trace:
            raise outcome from RuntimeError(f"In a worker:\n{trace}")
        return outcome

    def _temporary_folder(self) -> tempfile.TemporaryDirectory[str]:
        try:
            Path(self.scratch or ".").mkdir(parents=True, exist_ok=True)
            return tempfile.TemporaryDirectory(prefix="nli-spark-", dir=self.scratch)
        except OSError as error:
            raise InputError(f"Cannot write in {self.scratch} ({error.strerror}). Change --scratch.") from None


def _handle_request(request: bytes) -> bytes:
    """Run a pickled request, and return the pickle of (result, None) or of (exception, traceback)."""
    try:
        file, task = pickle.loads(request)
        return cloudpickle.dumps((_load_work(file)(task), None))
    except Exception as error:
        return cloudpickle.dumps((error, traceback.format_exc()))


@lru_cache(maxsize=1)
def _load_work(file: Path) -> Callable[[Any], Any]:
    with file.open("rb") as stream:
        return pickle.load(stream)


def _serve(pipe: Connection, parent_pid: int, modules: tuple[str, ...]) -> None:
    """Run a worker's request loop. It leaves Ctrl-C to the parent, and exits with the parent even if that is killed."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=exit_with_parent, daemon=True).start()
    for name in modules:
        with suppress(ImportError):  # the task that needs the module will report the error
            import_module(name)
    with suppress(EOFError, OSError):  # the job has ended
        while True:
            pipe.send_bytes(_handle_request(pipe.recv_bytes()))
