"""Ctrl-C and SIGTERM. Either stops a command at once, unless it has a gentler use for the first."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

_SECONDS_TO_TIDY_UP = 0.5
# `timeout` sends SIGTERM to a process and then to its group, and a launcher may pass it on too.
_SECONDS_OF_ONE_SIGTERM = 1.0
_STDERR = 2
# A progress bar may be on the line, and has hidden the cursor.
_CLEAR_LINE, _SHOW_CURSOR = "\r\x1b[2K", "\x1b[?25h"

_received: dict[int, float] = {}
"""When each signal first came, in the order that they did."""


def was_interrupted() -> bool:
    return bool(_received)


def interrupted_status() -> int:
    """The exit status, as a shell gives it: 130 after Ctrl-C, and 143 after SIGTERM."""
    return 128 + next(iter(_received), signal.SIGINT)


@contextmanager
def stopping_at_once() -> Iterator[None]:
    """Either signal raises `KeyboardInterrupt`, so that half-written files are removed.

    A library that is loading or compiling may swallow that, so a timer ends the process regardless.
    """
    last_resort = threading.Timer(_SECONDS_TO_TIDY_UP, _exit_now)

    def stop() -> NoReturn:
        with suppress(RuntimeError):  # An earlier signal has started it.
            last_resort.start()
        raise KeyboardInterrupt

    _received.clear()
    try:
        with _handling(stop):
            yield
    finally:
        last_resort.cancel()
        # Python takes a KeyboardInterrupt that left an `exec`, as in making a dataclass, for
        # unhandled until the next one. Under `-m` it would then die by the signal, with no status.
        exec("")


@contextmanager
def first_interrupt(notice: str, respond: Callable[[], None]) -> Iterator[None]:
    """In this block, the command's first signal only gives the notice and calls `respond`."""
    usual = _usual_handlers()

    def defer() -> None:
        _install(usual)
        _say(f"Interrupted: {notice} Press Ctrl-C again to stop now.")
        respond()

    with _handling(defer):
        yield


@contextmanager
def _handling(respond: Callable[[], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(number: int, _: object) -> None:
        now = time.monotonic()
        is_recent = now - _received.get(number, -math.inf) < _SECONDS_OF_ONE_SIGTERM
        _received.setdefault(number, now)
        if not (number == signal.SIGTERM and is_recent):
            respond()

    usual = _usual_handlers()
    try:
        _install(dict.fromkeys(usual, handle))
        yield
    finally:
        _install(usual)


def _usual_handlers() -> dict[int, Any]:
    """A shell makes its background jobs ignore Ctrl-C, and they must go on doing so."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    return {n: handler for n, handler in handlers.items() if handler not in (signal.SIG_IGN, None)}


def _install(handlers: dict[int, Any]) -> None:
    for number, handler in handlers.items():
        signal.signal(number, handler)


def _exit_now() -> NoReturn:
    _say("Interrupted.", on_a_terminal=_SHOW_CURSOR)
    os._exit(interrupted_status())


def _say(message: str, on_a_terminal: str = "") -> None:
    """Past `sys.stderr`, in the middle of whose own write the signal may have come."""
    controls = _CLEAR_LINE + on_a_terminal if os.isatty(_STDERR) else ""
    with suppress(OSError):
        os.write(_STDERR, f"{controls}{message}\n".encode())
