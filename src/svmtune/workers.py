"""The threads that one fit shares between kernel tiles, class pairs and folds."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import joblib

from svmtune.blas import limit_helper_thread, serial_blas
from svmtune.memory import resolve_limit

Item = TypeVar("Item")
Result = TypeVar("Result")


class Abandoned(Exception):
    """Ends a task whose result nobody is waiting for any more."""


class Workers:
    """The calling thread and `count - 1` helpers. Results never depend on the count."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._helpers = ThreadPoolExecutor(max(count - 1, 1), "svmtune", limit_helper_thread)
        self._busy = False
        self._abandoned = False
        self._guards: list[Callable[[], None]] = []

    def map(
        self, task: Callable[[Item], Result], items: Sequence[Item], *, serial: bool = False
    ) -> list[Result]:
        """Run `task` on every item. Inside another `map` it stays on the calling thread."""
        if serial or self._busy or self.count == 1 or len(items) < 2:
            return [task(item) for item in items]
        results: list[Any] = [None] * len(items)
        pending = iter(list(enumerate(items)))

        def drain() -> None:
            try:
                for place, item in pending:
                    self.check()
                    results[place] = task(item)
            except Abandoned:
                pass
            except BaseException:
                self._abandoned = True
                raise

        def help_once_started() -> None:
            all_started.wait()
            if helping:
                drain()

        # No helper works until all are known, so that Ctrl-C while they start cannot orphan one.
        all_started, helping = threading.Event(), list[Future[None]]()
        self._busy = True
        try:
            n_helpers = min(self.count, len(items)) - 1
            helping = [self._helpers.submit(help_once_started) for _ in range(n_helpers)]
            all_started.set()
            drain()
            for helper in helping:
                helper.result()
        finally:
            self._abandoned = True
            all_started.set()
            wait(helping)
            self._busy = self._abandoned = False
        return results

    def check(self) -> None:
        """Called by long tasks, so that an error or Ctrl-C on one thread ends the others."""
        if self._abandoned:
            raise Abandoned
        for guard in self._guards:
            guard()

    @contextmanager
    def guarded_by(self, guard: Callable[[], None]) -> Iterator[None]:
        """In this block every `check` calls `guard`, which may raise to end all threads' work."""
        self._guards.append(guard)
        try:
            yield
        finally:
            self._guards.pop()

    def close(self) -> None:
        self._helpers.shutdown()


@contextmanager
def start_workers(n_jobs: int | None) -> Iterator[Workers]:
    """Workers for `n_jobs` as in scikit-learn, except that None means every core that is ours."""
    with serial_blas() as blas_threads:
        if n_jobs is None:
            # An outer joblib or threadpoolctl announces our share of the cores as a limit on BLAS.
            count = min(_cores(), blas_threads or _cores())
        else:
            count = n_jobs if n_jobs > 0 else max(_cores() + 1 + n_jobs, 1)
        workers = Workers(count)
        try:
            yield workers
        finally:
            workers.close()


@dataclass(frozen=True)
class Resources:
    workers: Workers
    memory: int
    """Bytes for kernel values."""


@contextmanager
def start_resources(n_jobs: int | None, memory_limit: float | str | None) -> Iterator[Resources]:
    with start_workers(n_jobs) as workers:
        yield Resources(workers, resolve_limit(memory_limit))


@functools.cache
def _cores() -> int:
    return int(joblib.cpu_count())
