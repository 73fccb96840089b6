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
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import overload, register_jitable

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
from svmtune.runtime.compiled import fused, fused_by_address, in_llvm, inner, reinterpret

__all__ = ["Decay", "apply_formula", "call_row_loop", "compiled_decay", "expm1", "row_loop"]

# The float, its integer, the Taylor polynomial's degree, and the argument that gives -1.
_SINGLE: Any = np.float32, np.int32, 7, -20
_DOUBLE: Any = np.float64, np.int64, 12, -40
_EXACT_ORDER = {"fastmath": {"contract"}, "error_model": "numpy"}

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


@overload(expm1, strict=False, jit_options=_EXACT_ORDER)  # type: ignore[untyped-decorator]
def _by_precision(x: Any) -> Any:
    real, whole, degree, least = _SINGLE if x == numba.float32 else _DOUBLE
    digits, log2_e, ln_2 = np.finfo(real).nmant, real(1 / math.log(2)), real(math.log(2))
    # Adding 1.5 * 2^digits rounds to an integer and leaves it, with its bias, in the lowest bits.
    rounder, floor = real(1.5 * 2**digits + np.finfo(real).maxexp - 1), real(least)
    first = real(1 / math.factorial(degree))
    terms = tuple(real(1 / math.factorial(power)) for power in range(degree - 1, 0, -1))

    def version(x: Any) -> Any:
        x = x if x > floor else floor
        rounded = x * log2_e + rounder
        r, series = x - (rounded - rounder) * ln_2, first
        for term in terms:
            series = series * r + term
        power = reinterpret(whole(reinterpret(rounded) << digits))
        return power * (series * r) + (power - real(1))

    return version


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

    def loop(distances: Any, values: Any, count: int, gamma: float) -> None:
        for k in range(count):
            values[k] = decay(gamma * distances[k])

    real, place = getattr(numba, precision), numba.int64
    pointer = numba.types.CPointer(real)
    return fused_by_address(_loop_of(decay, loop), numba.void(pointer, pointer, place, real))


@in_llvm(lambda loop, *arguments: loop(*arguments))
def call_row_loop(_: Any, address: Any, distances: Any, values: Any, count: Any, gamma: Any) -> Any:
    """In compiled code: fill so many of the first `values` from the first `distances`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, *passed = arguments
        for k in 0, 1:
            passed[k] = context.make_array(signature.args[k + 1])(context, builder, passed[k]).data
        loop = ir.FunctionType(ir.VoidType(), [value.type for value in passed])
        builder.call(builder.inttoptr(pointer, loop.as_pointer()), passed)
        return context.get_dummy_value()

    return numba.void(address, distances, values, count, gamma), emit


def _loop_of(decay: Decay, loop: Callable[..., None]) -> Callable[..., None]:
    """Numba files compiled code by name, so each formula's loop needs a name of its own."""
    register_jitable(**_EXACT_ORDER)(decay)
    loop.__qualname__ += f"_{decay.__qualname__}"
    return loop
