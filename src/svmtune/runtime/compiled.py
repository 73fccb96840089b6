"""How every inner loop is compiled."""

import logging
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from svmtune.runtime.clock import around_forks, working_clock
from svmtune.runtime.code_cache import Pipeline, cache_for

IS_INTERPRETED = bool(numba.config.DISABLE_JIT)
"""Under NUMBA_DISABLE_JIT=1, which debuggers and coverage tools need, every loop runs as Python."""

Function = TypeVar("Function", bound=Callable[..., object])

index = cast(Callable[[Any], int], np.int64)
"""Numba compiles a callee anew for each literal or narrower integer. This makes all of them one."""


def compiled(function: Function) -> Function:
    """Compile on first use, with exact floating-point semantics and without the GIL."""
    return _compile(function, fastmath=False)


def fused(function: Function) -> Function:
    """Like `compiled`, but a product and a sum may round once. Nothing is reordered."""
    return _compile(function, fastmath={"contract"})


def fused_by_address(function: Callable[..., None], signature: Any) -> Any:
    """Like `fused`, but compiled now, as a C function whose `address` other code may call."""
    if IS_INTERPRETED:
        return SimpleNamespace(address=function)
    options, cache = {"error_model": "numpy", "fastmath": {"contract"}}, cache_for(function)
    c_function: Any = CFunc(function, (signature.args, signature.return_type), {}, options)
    c_function._cache = cache
    with working_clock.stopped():  # Numba announces no compilation of a C function.
        c_function.compile()
    return c_function


def vectorised(function: Function) -> Function:
    """Like `fused`, and sums may be reordered. NaN and infinity keep their meaning."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def inner(function: Function) -> Function:
    """Mark a compiled function that Python never calls, which spares compiling its wrapper."""
    return _with_options(function, no_cpython_wrapper=True)


def brief(function: Function) -> Function:
    """Mark a compiled function as over in microseconds, less than handing over the GIL takes."""
    return _with_options(function, nogil=False)


def borrowing(function: Function) -> Function:
    """Mark a compiled function that makes no array, and so need not count references to any.

    A count is an atomic operation, which threads that share a matrix would fight over.
    """
    return _with_options(function, _nrt=False)


@intrinsic  # type: ignore[untyped-decorator]
def _fence(_: Any) -> Any:
    def emit(context: Any, builder: Any, *_: Any) -> Any:
        builder.fence("acq_rel")
        return context.get_dummy_value()

    return numba.void(), emit


fence = cast(Callable[[], None], (lambda: None) if IS_INTERPRETED else _fence)
"""Keeps a flag and the data that it vouches for in order, as other threads see them."""


def _compile(function: Function, fastmath: set[str] | bool) -> Function:
    if IS_INTERPRETED:  # Compiled code overflows and divides by zero without a warning.
        return np.errstate(all="ignore")(function)
    cache = cache_for(function)
    dispatcher = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        fastmath=fastmath,
        no_cfunc_wrapper=True,
        pipeline_class=Pipeline,
    )
    dispatcher._cache = cache
    return cast(Function, dispatcher)


def _with_options(function: Function, **options: object) -> Function:
    if not IS_INTERPRETED:
        function.targetoptions.update(options)  # type: ignore[attr-defined]
    return function


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    """Says once why a first run is slow. Numba reports only what its cache does not have."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("svmtune."):
            self.given = True
            logging.getLogger("svmtune").warning(
                "Compiling for this processor, which takes up to half a minute. Later runs reuse "
                "the result."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
around_forks(global_compiler_lock)
