"""Word of how a long fit is going, for a progress bar or for whoever turns this logger on."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_logger = logging.getLogger("svmtune.progress")
_listeners: list[Callable[[str], object]] = []


def tell(words: str) -> None:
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
