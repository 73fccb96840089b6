"""Modules that are imported at their first use, so that serving a model needs only NumPy."""

from importlib import import_module
from typing import Any


class _Deferred:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # Tools that look a module over must not import this one.
            raise AttributeError(attribute)
        setattr(self, attribute, value := getattr(import_module(self._name), attribute))
        return value


def deferred(name: str) -> Any:
    return _Deferred(name)
