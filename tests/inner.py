"""Lets a test call a compiled function that is marked `inner`, and so has no Python wrapper."""

import functools

from numba.core.caching import NullCache

from svmtune.runtime.compiled import compiled


@functools.cache
def callable_form(inner):
    """Plain `numba.njit` could link to another caller's private copy, and crash."""
    caller = compiled(lambda *given: inner(*given))
    caller._cache = NullCache()
    return caller
