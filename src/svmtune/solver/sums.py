"""Inner products and distances between two small sets of points, summed in vector registers.

Compiled code has no BLAS. Numba's `@` would load a second one, whose threads nothing limits.
"""

import numpy as np

from svmtune.runtime.arrays import Floats
from svmtune.runtime.compiled import borrowing, empty, fused, inner
from svmtune.runtime.lines import LINE_BYTES, RUN, line_at, set_line, zero_line


@inner
@fused
def padded_zeros(height: int, width: int) -> Floats:
    """In float32, and as wide as the next whole lines."""
    found = empty((height, (width + RUN - 1) // RUN * RUN), np.float32)
    for i in range(height):
        for k in range(0, found.shape[1], LINE_BYTES // 4):
            set_line(found, i, k, zero_line(found, LINE_BYTES))
    return found


@inner
@borrowing
@fused
def add_pairwise(left: Floats, right: Floats, out: Floats, by_distance: np.bool_) -> None:
    """Add to `out[i, k]` the inner product of `left[:, i]` and `right[:, k]`, or their L1 distance.

    `out` must be whole lines wide. If one side has more rows than the other, those are left out.
    """
    last, depth = len(out) - 1, min(len(left), len(right))
    for k in range(0, out.shape[1], LINE_BYTES // out.itemsize):
        for a in range(0, len(out), 4):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            sum_a, sum_b = line_at(out, a, k, LINE_BYTES), line_at(out, b, k, LINE_BYTES)
            sum_c, sum_d = line_at(out, c, k, LINE_BYTES), line_at(out, d, k, LINE_BYTES)
            if by_distance:
                for f in range(depth):
                    line = line_at(right, f, k, LINE_BYTES)
                    sum_a, sum_b = sum_a + abs(line - left[f, a]), sum_b + abs(line - left[f, b])
                    sum_c, sum_d = sum_c + abs(line - left[f, c]), sum_d + abs(line - left[f, d])
            else:
                for f in range(depth):
                    line = line_at(right, f, k, LINE_BYTES)
                    sum_a, sum_b = sum_a + line * left[f, a], sum_b + line * left[f, b]
                    sum_c, sum_d = sum_c + line * left[f, c], sum_d + line * left[f, d]
            set_line(out, a, k, sum_a)
            set_line(out, b, k, sum_b)
            set_line(out, c, k, sum_c)
            set_line(out, d, k, sum_d)
