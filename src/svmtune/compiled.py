"""How every inner loop is compiled, and cached between runs."""

import functools
import inspect
import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic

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
    options = {"error_model": "numpy", "fastmath": {"contract"}}
    return _cached(function, lambda cache: numba.cfunc(signature, cache=cache, **options))


def vectorised(function: Function) -> Function:
    """Like `fused`, and sums may be reordered. NaN and infinity keep their meaning."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def inner(function: Function) -> Function:
    """Mark a compiled function that Python never calls, which spares compiling its wrapper."""
    function.targetoptions["no_cpython_wrapper"] = True  # type: ignore[attr-defined]
    return function


def inlined(function: Function) -> Function:
    """Mark a compiled function with one caller, so that its callees are not optimised twice."""
    function.targetoptions["inline"] = "always"  # type: ignore[attr-defined]
    return function


def brief(function: Function) -> Function:
    """Mark a compiled function as over in microseconds, less than handing over the GIL takes."""
    function.targetoptions["nogil"] = False  # type: ignore[attr-defined]
    return function


@intrinsic  # type: ignore[untyped-decorator]
def _fence(_: Any) -> Any:
    def emit(context: Any, builder: Any, *_: Any) -> Any:
        builder.fence("acq_rel")
        return context.get_dummy_value()

    return numba.void(), emit


fence = cast(Callable[[], None], _fence)
"""Keeps a flag and the data that it vouches for in order, as other threads see them."""


def _compile(function: Function, fastmath: set[str] | bool) -> Function:
    options = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": fastmath,
        "no_cfunc_wrapper": True,
    }
    return cast(Function, _cached(function, lambda cache: numba.njit(cache=cache, **options)))


def _cached(function: Callable[..., object], compiler: Callable[[bool], Any]) -> Any:
    # Numba's cache misses edits to a callee in another file. It names its entries after the
    # function, so a name that carries the package's checksum goes stale with any of them.
    function.__qualname__ += f"_{_checksum(Path(inspect.getfile(function)).parent)}"
    try:
        return compiler(True)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache folder is writable.
        return compiler(False)(function)


@functools.cache
def _checksum(folder: Path) -> str:
    """Of the compiled code that a function in `folder` may call: its folder's and the kernels'."""
    paths = sorted({*folder.glob("*.py"), *Path(__file__).with_name("kernels").glob("*.py")})
    sources = (path.read_bytes() for path in paths)
    return f"{zlib.crc32(b''.join(text for text in sources if b'svmtune.compiled' in text)):08x}"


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
