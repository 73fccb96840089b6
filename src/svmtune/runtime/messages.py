"""Warnings, a search's diagnostics, and lines of progress."""

import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import takewhile
from traceback import walk_stack

_is_quiet = ContextVar("is_quiet", default=False)

_logger = logging.getLogger("svmtune.progress")
_listeners: list[Callable[[str], object]] = []


class SvmtuneWarning(UserWarning):
    """The work was done, but perhaps not as its user meant."""


def warn(message: str, category: type[Warning] = SvmtuneWarning) -> None:
    """Warn at the line that called svmtune, however deep the finding was made."""
    if _is_quiet.get():
        return
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    inside = takewhile(lambda name: name.split(".")[0] in ("svmtune", "contextlib"), modules)
    warnings.warn(message, category, stacklevel=len(list(inside)) + 1)


@contextmanager
def quietly() -> Iterator[None]:
    """Silences `warn` on this thread. A filter would silence all, and could outlive the block."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


@dataclass(frozen=True)
class Diagnostic:
    """A finding about a search: a fixed code for programs, and what to do next for people."""

    code: str
    message: str

    def __str__(self) -> str:
        return self.message


def tell(words: str) -> None:
    """Send a line of progress to the log, and to whoever is `listening`."""
    _logger.debug(words)
    for listener in _listeners:
        listener(words)


@contextmanager
def listening(listener: Callable[[str], object]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
