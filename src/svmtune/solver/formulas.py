"""The kernels' formulas, compiled into loops over a tile or a stored row.

A distance kernel's loop is compiled from its own `decay`. The solver makes stored rows in the
middle of its compiled code, and calls that loop by address, so it is compiled once for all kernels.

`expm1` has a version here that vectorises. With x = n ln 2 + r and |r| <= ln 2 / 2, the result is
2^n (e^r - 1) + (2^n - 1). A Taylor polynomial gives e^r - 1, and 2^n is written straight into a
float's exponent bits. Arguments are clamped where the result has reached -1, to avoid denormals.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import float32
from numba.extending import intrinsic, overload, register_jitable

from svmtune.model.kernels import (
    DistanceKernel,
    Kernel,
    Operand,
    Polynomial,
    Sigmoid,
    Tanimoto,
    expm1,
)
from svmtune.runtime.arrays import Floats
from svmtune.runtime.compiled import IS_INTERPRETED, fused, fused_by_address, inner

__all__ = ["Decay", "apply_formula", "call_row_loop", "compiled_decay", "expm1", "row_loop"]

_LOG2_E = 1 / math.log(2)
_LN_2 = math.log(2)

# Adding 1.5 * 2^(mantissa bits) rounds to an integer and leaves it in the lowest bits.
_ROUNDER_DOUBLE = 1.5 * 2**52 + 1023
_ROUNDER_SINGLE = np.float32(1.5 * 2**23 + 127)

_TAYLOR_DOUBLE = tuple(1 / math.factorial(power) for power in range(12, 0, -1))
_TAYLOR_SINGLE = tuple(np.float32(1 / math.factorial(power)) for power in range(7, 0, -1))

Decay = Callable[[Operand], Operand]


def apply_formula(kernel: Kernel, tile: Floats) -> None:
    """Turn a contiguous 2-D tile of inner products or distances into kernel values, in place."""
    match kernel:
        case DistanceKernel(gamma):
            _tile_loop(kernel.decay)(tile.reshape(-1), tile.dtype.type(gamma))
        case Polynomial(gamma, degree, coef0):
            _polynomial(tile, gamma, coef0, degree)
        case Sigmoid(gamma, coef0):
            _sigmoid(tile.reshape(-1), gamma, coef0)
        case Tanimoto():  # Its tiles come as values, since those need the rows' lengths.
            pass
        case _ if not kernel.is_linear:  # A compiled loop is only an optimisation.
            tile[:] = kernel.of(tile)


def compiled_decay(decay: Decay) -> Decay:
    """A kernel's `decay`, for other compiled code to call."""
    return inner(fused(decay))


@fused
def _sigmoid(values: Floats, gamma: float, coef0: float) -> None:
    for k in range(values.size):
        argument = gamma * values[k] + coef0
        decay = expm1(-2.0 * abs(argument))
        values[k] = math.copysign(decay / (decay + 2.0), argument)


@fused
def _polynomial(values: Floats, gamma: float, coef0: float, degree: int) -> None:
    rows, columns = values.shape
    base = np.empty(columns)
    for i in range(rows):
        for k in range(columns):
            base[k] = gamma * values[i, k] + coef0
            values[i, k] = 1.0
        exponent = degree
        while exponent:
            for k in range(columns):
                values[i, k] *= base[k] if exponent & 1 else 1.0
                base[k] *= base[k]
            exponent >>= 1


@overload(expm1, strict=False)  # type: ignore[untyped-decorator]
def _by_precision(x: Any) -> Any:
    version: Any = _single if x == float32 else _double
    return lambda x: version(x)


@inner
@fused
def _double(x: float) -> float:
    x = x if x > -40.0 else -40.0
    rounded = x * _LOG2_E + _ROUNDER_DOUBLE
    r = x - (rounded - _ROUNDER_DOUBLE) * _LN_2
    series = _TAYLOR_DOUBLE[0]
    for term in _TAYLOR_DOUBLE[1:]:
        series = series * r + term
    power = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
    return power * (series * r) + (power - 1.0)


@inner
@fused
def _single(x: np.float32) -> np.float32:
    x = x if x > np.float32(-20) else np.float32(-20)
    rounded = x * np.float32(_LOG2_E) + _ROUNDER_SINGLE
    r = x - (rounded - _ROUNDER_SINGLE) * np.float32(_LN_2)
    series = _TAYLOR_SINGLE[0]
    for term in _TAYLOR_SINGLE[1:]:
        series = series * r + term
    power = np.int32(np.float32(rounded).view(np.int32) << 23).view(np.float32)
    return power * (series * r) + (power - np.float32(1))


@functools.cache
def _tile_loop(decay: Decay) -> Callable[[Floats, Any], None]:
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
