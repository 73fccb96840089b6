"""The clock that budgets count by, what else waits on the compiler, and locks across a fork."""

import gc
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property

from numba.core import event


def around_forks(lock: "threading.RLock", in_child: Callable[[], None] = lambda: None) -> None:
    """A fork waits for the reentrant `lock`, so the child has it free and its data whole."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
        os.register_at_fork(after_in_child=in_child)


def _unlock_cached_properties() -> None:
    """Before Python 3.12, each `cached_property` has one lock for all instances of its class."""
    modules = [module for name, module in sys.modules.items() if name.startswith("svmtune.")]
    classes = {
        each for module in modules for each in vars(module).values() if isinstance(each, type)
    }
    for owner in classes:
        for attribute in vars(owner).values():
            if isinstance(attribute, cached_property):
                vars(attribute)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork") and sys.version_info < (3, 12):
    os.register_at_fork(after_in_child=_unlock_cached_properties)


class _Clock:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._stops, self._stopped_at, self._seconds_stopped = 0, 0.0, 0.0
        around_forks(self._lock, in_child=self._forget_stops)

    def __call__(self) -> float:
        with self._lock:
            return (
                self._stopped_at if self._stops else time.perf_counter()
            ) - self._seconds_stopped

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self.set_stopped(True)
        try:
            yield
        finally:
            self.set_stopped(False)

    def set_stopped(self, is_stopped: bool) -> None:
        """Stops may overlap, and the clock goes on when the last has ended."""
        with self._lock:
            if is_stopped and self._stops == 0:
                self._stopped_at = time.perf_counter()
            if not is_stopped and self._stops == 1:
                self._seconds_stopped += time.perf_counter() - self._stopped_at
            self._stops = max(self._stops + (1 if is_stopped else -1), 0)

    def _forget_stops(self) -> None:
        while self._stops:
            self.set_stopped(False)


class _CompilerWatch(event.Listener):  # type: ignore[misc]
    """Numba compiles on one thread at a time, and compiles a callee in the middle of its caller."""

    def __init__(self, tell: Callable[[bool], object]) -> None:
        self._tell, self._depth = tell, 0

    def on_start(self, started: event.Event) -> None:
        self._depth += 1
        if self._depth == 1:
            self._tell(True)

    def on_end(self, ended: event.Event) -> None:
        if self._depth == 1:
            self._tell(False)
        self._depth = max(self._depth - 1, 0)


def watching_the_compiler(tell: Callable[[bool], object]) -> AbstractContextManager[object]:
    """In this block, `tell` gets True whenever Numba begins to compile, and False when it ends."""
    block: AbstractContextManager[object] = event.install_listener(
        "numba:compile", _CompilerWatch(tell)
    )
    return block


@contextmanager
def compiling_beside(function: Callable[[], object]) -> Iterator[None]:
    """If this block has to compile, another process calls `function`, and so fills the cache.

    Numba compiles on one core. The function should call what the block will need last.
    """
    helpers: list[subprocess.Popen[bytes]] = []
    program = f"from {function.__module__} import {function.__name__} as call; call()"

    def start(is_compiling: bool) -> None:
        if is_compiling and not helpers:
            quiet = subprocess.DEVNULL
            with suppress(OSError):  # This process will then compile it all.
                command = [sys.executable, "-P", "-c", program]
                helpers.append(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet))

    try:
        with watching_the_compiler(start):
            yield
    finally:
        for helper in helpers:
            helper.kill()
            helper.wait()


working_clock = _Clock()
"""Seconds, like `time.perf_counter`. Loading compiled code from the cache does count."""


def _pause_collection(is_compiling: bool) -> None:
    """Python's garbage collector would take a tenth of the compiler's time, and find little."""
    global _was_collecting
    if is_compiling:
        _was_collecting = gc.isenabled()
        gc.disable()
    elif _was_collecting:
        gc.enable()


_was_collecting = False
event.register("numba:compile", _CompilerWatch(working_clock.set_stopped))
event.register("numba:compile", _CompilerWatch(_pause_collection))
