"""A distance kernel's formula, compiled into the two loops that apply it.

The solver makes stored rows in the middle of its compiled code. It calls a kernel's loop by
address, so that it is compiled once for all kernels.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import ir
from numba.extending import intrinsic, register_jitable

from svmtune.arrays import Floats
from svmtune.compiled import IS_INTERPRETED, fused, fused_by_address
from svmtune.kernels import exponential  # noqa: F401  (It lets Numba compile `expm1`.)

Decay = Callable[[float], float]


@functools.cache
def decay_in_place(decay: Decay) -> Callable[[Floats, Any], None]:
    """A function of a flat array of distances, and of gamma in the same precision."""

    def loop(values: Floats, gamma: float) -> None:
        for k in range(values.size):
            values[k] = decay(gamma * values[k])

    return fused(_loop_of(decay, loop))


@functools.cache
def row_loop(decay: Decay, precision: str) -> Any:
    """`call_row_loop` takes its `address`, which is valid while this cache keeps it alive."""

    def loop(distances: Any, values: Any, start: int, stop: int, gamma: float) -> None:
        for k in range(start, stop):
            values[k] = decay(gamma * distances[k])

    real, place = getattr(numba, precision), numba.int64
    pointer = numba.types.CPointer(real)
    return fused_by_address(_loop_of(decay, loop), numba.void(pointer, pointer, place, place, real))


@intrinsic  # type: ignore[untyped-decorator]
def _call(
    _: Any, address: Any, distances: Any, values: Any, start: Any, stop: Any, gamma: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, *passed = arguments
        for k in 0, 1:
            passed[k] = context.make_array(signature.args[k + 1])(context, builder, passed[k]).data
        loop = ir.FunctionType(ir.VoidType(), [value.type for value in passed])
        builder.call(builder.inttoptr(pointer, loop.as_pointer()), passed)
        return context.get_dummy_value()

    return numba.void(address, distances, values, start, stop, gamma), emit


def _call_interpreted(loop: Any, distances: Floats, values: Floats, *others: Any) -> None:
    loop(distances.flat, values.flat, *others)


call_row_loop = cast(
    Callable[[int, Floats, Floats, int, int, Any], None],
    _call_interpreted if IS_INTERPRETED else _call,
)
"""In compiled code: fill `values.flat[start:stop]` from the same run of `distances`."""


def _loop_of(decay: Decay, loop: Callable[..., None]) -> Callable[..., None]:
    """Numba files compiled code by name, so each formula's loop needs a name of its own."""
    register_jitable(fastmath={"contract"}, error_model="numpy")(decay)
    loop.__qualname__ += f"_{decay.__qualname__}"
    return loop
