"""`exp(x) - 1` for x <= 0, in a form that the compiler can vectorise, as libm's is not.

With x = n ln 2 + r and |r| <= ln 2 / 2, the result is 2^n (e^r - 1) + (2^n - 1). A Taylor
polynomial gives e^r - 1, and 2^n is written straight into a float's exponent bits. Arguments are
clamped where the result has reached -1, so no denormal ever arises.
"""

import math
from typing import Any

import numpy as np
from numba import float32
from numba.extending import overload

from svmtune.compiled import fused, inner
from svmtune.kernels.plain import expm1

__all__ = ["expm1"]

_LOG2_E = 1 / math.log(2)
_LN_2 = math.log(2)

# Adding 1.5 * 2^(mantissa bits) rounds to an integer and leaves it in the lowest bits.
_ROUNDER_DOUBLE = 1.5 * 2**52 + 1023
_ROUNDER_SINGLE = np.float32(1.5 * 2**23 + 127)

_TAYLOR_DOUBLE = tuple(1 / math.factorial(power) for power in range(12, 0, -1))
_TAYLOR_SINGLE = tuple(np.float32(1 / math.factorial(power)) for power in range(7, 0, -1))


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
