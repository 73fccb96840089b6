"""The marginal likelihood of a Gaussian process on a batch of rows, and its gradient.

The targets have the covariance `signal * m + noise`, where m is the mean of a Laplacian kernel on
the rows' ranks and a Matern kernel on their values. All arrays are float32, and those with
an entry for each row have the rows along their last axis.
"""

import numpy as np

from svmtune.runtime.arrays import Floats
from svmtune.runtime.compiled import inner, vectorised
from svmtune.solver.formulas import expm1

_RUN = 32  # A triangle's rows are taken in whole runs, so that their loops have no scalar tails.


@vectorised
def slopes_at(
    ranks: Floats, values: Floats, targets: Floats, signal: np.float32, noises: Floats
) -> tuple[Floats, Floats, float, float]:
    """The derivatives of the negative log likelihood, for one output on average.

    They are by the ranks, the values, and the logarithms of the signal and the noise.
    """
    covariance, by_sum, by_square = _covariance(ranks, values, signal)
    slope, size = _inverse(covariance, noises), len(noises)
    if not len(slope):  # Rounding outweighs the noise, so only more noise can help.
        return np.zeros_like(ranks), np.zeros_like(values), 0.0, -float(size)
    solved, of_signal, of_noise = product(targets, slope), 0.0, 0.0

    # The derivative along any change dK is sum(slope * dK) / 2, over both triangles.
    for i in range(size):
        for output in range(len(solved)):
            own = solved[output, i] / np.float32(len(solved))
            for k in range(_through(i, size)):
                slope[i, k] -= own * solved[output, k]
        total = np.float32(0)
        for k in range(_through(i, size)):
            total += slope[i, k] * covariance[i, k]
            by_sum[i, k] *= slope[i, k]
            by_square[i, k] *= slope[i, k]
        of_signal += total - signal * slope[i, i] / 2
        of_noise += noises[i] * slope[i, i] / 2
    of_ranks, of_values = _pulls(ranks, values, by_sum, by_square)
    return of_ranks, of_values, of_signal, of_noise


@vectorised
def product(left: Floats, right: Floats) -> Floats:
    """`left @ right`. Numba's own would load a second BLAS, whose threads nothing limits."""
    found, last = np.zeros((len(left), right.shape[1]), np.float32), len(right) - 1
    for i in range(len(left)):
        # Four terms a pass, so that the sums are loaded and stored a quarter as often.
        for j in range(0, last - 2, 4):
            a, b, c, d = left[i, j], left[i, j + 1], left[i, j + 2], left[i, j + 3]
            for k in range(right.shape[1]):
                found[i, k] += (
                    a * right[j, k]
                    + b * right[j + 1, k]
                    + c * right[j + 2, k]
                    + d * right[j + 3, k]
                )
        for j in range(len(right) // 4 * 4, len(right)):
            a = left[i, j]
            for k in range(right.shape[1]):
                found[i, k] += a * right[j, k]
    return found


@inner
@vectorised
def _through(row: int, size: int) -> np.uint64:
    """The length of a lower triangle's row, rounded up to whole runs."""
    return np.uint64(min(size, (row | _RUN - 1) + 1))


@inner
@vectorised
def _covariance(ranks: Floats, values: Floats, signal: np.float32) -> tuple[Floats, Floats, Floats]:
    """The lower triangles of the covariance, and of its fall with each kernel's distance."""
    size, one = ranks.shape[1], np.float32(1)
    covariance = np.zeros((size, size), np.float32)
    by_sum, by_square = np.zeros_like(covariance), np.zeros_like(covariance)
    for i in range(size):
        for feature in range(len(ranks)):
            rank, value = ranks[feature, i], values[feature, i]
            for k in range(_through(i, size)):
                by_sum[i, k] += abs(rank - ranks[feature, k])
                by_square[i, k] += (value - values[feature, k]) * (value - values[feature, k])
        for k in range(_through(i, size)):
            half = signal * np.float32(0.5) if np.int32(k) < np.int32(i) else np.float32(0)
            r = np.sqrt(np.float32(3) * by_square[i, k])
            smooth, rough = half * (expm1(-r) + one), half * (expm1(-by_sum[i, k]) + one)
            covariance[i, k] = rough + (one + r) * smooth
            by_sum[i, k], by_square[i, k] = rough, np.float32(1.5) * smooth
        covariance[i, i] = signal
    return covariance, by_sum, by_square


@vectorised
def _inverse(lower: Floats, noises: Floats) -> Floats:
    """Of a lower triangle plus a diagonal, by Gauss-Jordan. Empty unless it is positive definite.

    On a matrix scaled to a unit diagonal, a pivot's step is a symmetric update of rank one. Four of
    them share each pass over the matrix. At this size LAPACK is no faster, and holds the GIL.
    """
    size, one = len(lower), np.float32(1)
    swept, scales = np.empty_like(lower), np.empty(size, np.float32)
    lines, factors = np.empty((4, size), np.float32), np.empty((4, size), np.float32)
    for i in range(size):
        scales[i] = one / np.sqrt(lower[i, i] + noises[i])
    for i in range(size):
        for k in range(size):
            swept[i, k] = lower[i, k] * scales[i] * scales[k]
        swept[i, i] += noises[i] * scales[i] * scales[i]
    for first in range(0, size, 4):
        lines.fill(0)
        factors.fill(0)
        for j in range(first, min(first + 4, size)):
            own = j - first
            for k in range(size):
                lines[own, k] = swept[max(j, k), min(j, k)]
            for earlier in range(own):
                factor = factors[earlier, j]
                for k in range(size):
                    lines[own, k] -= factor * lines[earlier, k]
            pivot = lines[own, j]
            if not pivot > 0:
                return swept[:0]
            lines[own, j] -= one
            swept[j, j] -= one + one
            for k in range(size):
                factors[own, k] = lines[own, k] / pivot
        for i in range(size):
            a, b, c, d = factors[0, i], factors[1, i], factors[2, i], factors[3, i]
            for k in range(_through(i, size)):
                swept[i, k] -= a * lines[0, k] + b * lines[1, k] + c * lines[2, k] + d * lines[3, k]
    for i in range(size):
        for k in range(i + 1):
            swept[i, k] *= -scales[i] * scales[k]
        for k in range(i):
            swept[k, i] = swept[i, k]
    return swept


@inner
@vectorised
def _pulls(
    ranks: Floats, values: Floats, by_sum: Floats, by_square: Floats
) -> tuple[Floats, Floats]:
    """From derivatives by the pairs' closeness, below the diagonal, to those by the features."""
    of_ranks, of_values, zero = np.zeros_like(ranks), np.zeros_like(values), np.float32(0)
    for feature in range(len(ranks)):
        for i in range(len(by_sum)):
            rank, value, on_rank, on_value = ranks[feature, i], values[feature, i], zero, zero
            for k in range(_through(i, len(by_sum))):
                other, weight = ranks[feature, k], by_sum[i, k]
                pull = (weight if other > rank else zero) - (weight if other < rank else zero)
                on_rank += pull
                of_ranks[feature, k] -= pull
                pull = np.float32(2) * by_square[i, k] * (values[feature, k] - value)
                on_value += pull
                of_values[feature, k] -= pull
            of_ranks[feature, i] += on_rank
            of_values[feature, i] += on_value
    return of_ranks, of_values
