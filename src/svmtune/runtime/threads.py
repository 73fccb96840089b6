"""The threads that a fit shares between tiles, class pairs and folds, and the limit on BLAS's."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

from svmtune.runtime.clock import around_forks
from svmtune.runtime.memory import resolve_limit

Item = TypeVar("Item")
Result = TypeVar("Result")

_CPU_QUOTAS = Path("/sys/fs/cgroup/cpu.max"), Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us")


@dataclass
class _Limit:
    """One library's limit, for one thread or for the process. Its last holder lifts it."""

    library: LibController
    usual_threads: int
    holders: list[int] = field(default_factory=list)


_limits: dict[tuple[LibController, int | None], _Limit] = {}
_lock = threading.RLock()


@contextmanager
def serial_blas() -> Iterator[int | None]:
    """Holds BLAS to one thread. Yields the number that it had before, or None if unknown."""
    thread, held = threading.get_ident(), list[_Limit]()
    try:
        with _lock:
            for library, is_per_thread in _libraries():
                if (key := (library, thread if is_per_thread else None)) not in _limits:
                    _limits[key] = _Limit(library, library.num_threads)
                _limits[key].holders.append(thread)
                held.append(_limits[key])
                if len(_limits[key].holders) == 1:
                    # threadpoolctl obeys only the thread that set a limit first, until it is told.
                    OpenBLASController.clear_controlling_thread(force=True)
                    _set_threads(library, 1)
        yield min(limit.usual_threads for limit in held) if held else _threads_by_environment()
    finally:
        with _lock:
            for limit in held:
                limit.holders.remove(thread)
            _lift_unheld_limits()


def limit_helper_thread() -> None:
    """Hold BLAS to one thread on a new thread, which a limit that is per thread does not reach."""
    with _lock:
        for library, is_per_thread in _libraries():
            if is_per_thread:
                _set_threads(library, 1)


@functools.cache
def _libraries() -> list[tuple[LibController, bool]]:
    """Each BLAS, and whether its limit is per thread, as MKL's is, and not for the process."""
    return [
        (library, library.info(debugging_info=True)["thread_limit_scope"] == "current_thread")
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
    ]


def _set_threads(library: LibController, count: int) -> None:
    library.set_num_threads(count)
    # Another thread may be the last to leave, or may set a limit of the user's later.
    OpenBLASController.clear_controlling_thread()


def _lift_unheld_limits() -> None:
    for key in [key for key, limit in _limits.items() if not limit.holders]:
        limit = _limits.pop(key)
        if limit.library.num_threads == 1:  # Any other number is one that the user has set since.
            _set_threads(limit.library, limit.usual_threads)


def _threads_by_environment() -> int | None:
    """threadpoolctl cannot see Apple's Accelerate, but joblib and Dask also set these."""
    values = (os.environ.get(name, "") for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"))
    return next((int(value) for value in values if value.isdecimal() and int(value)), None)


def _forget_other_threads() -> None:
    thread = threading.get_ident()
    for (library, owner), limit in list(_limits.items()):
        limit.holders = [holder for holder in limit.holders if holder == thread]
        if owner not in (None, thread):
            del _limits[library, owner]
    _lift_unheld_limits()


around_forks(_lock, in_child=_forget_other_threads)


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
        pending, errors = deque[tuple[int, Item]](), list[BaseException]()

        def drain(working: "threading.Lock") -> None:
            _wait_for([starting])
            with working:
                try:
                    while taken := _first_of(pending):
                        self.check()
                        results[taken[0]] = task(taken[1])
                except Abandoned:
                    pass
                except BaseException as error:
                    # Ctrl-C comes first, since a caller may handle the other errors and go on.
                    errors.insert(len(errors) if isinstance(error, Exception) else 0, error)
                    self._abandoned = True

        starting, own, *others = (threading.Lock() for _ in range(min(self.count, len(items)) + 1))
        self._busy = True
        try:
            with starting:  # The pool loses a thread if a task interrupts it while it starts one.
                for working in others:
                    self._helpers.submit(drain, working)
                pending.extend(enumerate(items))
            drain(own)
            _wait_for(others)
        finally:  # After Ctrl-C a helper may be at work, or may yet start and find nothing to do.
            self._abandoned = True
            pending.clear()
            _wait_for(others)
            self._busy = self._abandoned = False
        if errors:
            raise errors.pop(0)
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


def _first_of(pending: deque[Item]) -> Item | None:
    try:
        return pending.popleft()
    except IndexError:
        return None


def _wait_for(locks: "list[threading.Lock]") -> None:
    for lock in locks:
        with lock:
            pass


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
    """As joblib counts them. It is slow to import, so it is asked only if there may be a quota."""
    with suppress(AttributeError, OSError):
        quotas = (path.read_text() for path in _CPU_QUOTAS if path.exists())
        is_free = all(quota.startswith(("max", "-1")) for quota in quotas)
        if is_free and "LOKY_MAX_CPU_COUNT" not in os.environ:
            return len(os.sched_getaffinity(0))
    import joblib

    return int(joblib.cpu_count())
