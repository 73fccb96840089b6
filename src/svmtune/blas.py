"""Holding BLAS to one thread while a fit or a prediction runs threads of its own."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

from svmtune.forks import around_forks


@dataclass
class _Limit:
    """One library's limit, for one thread or for the process. Its last holder lifts it."""

    library: Any
    usual_threads: int
    holders: list[int] = field(default_factory=list)


_limits: dict[tuple[Any, int | None], _Limit] = {}
_lock = threading.RLock()


@contextmanager
def serial_blas() -> Iterator[int | None]:
    """Yields the threads that BLAS had before, or None if nothing says how many it may have."""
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
    """A limit that is set per thread does not reach a new thread. This one ends with its thread."""
    with _lock:
        for library, is_per_thread in _libraries():
            if is_per_thread:
                _set_threads(library, 1)


@functools.cache
def _libraries() -> list[tuple[Any, bool]]:
    """Each BLAS, and whether its limit is per thread, as MKL's is, and not for the process."""
    return [
        (library, library.info(debugging_info=True)["thread_limit_scope"] == "current_thread")
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
    ]


def _set_threads(library: Any, count: int) -> None:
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
