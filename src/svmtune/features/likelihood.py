"""The marginal likelihood of a Gaussian process on a batch of rows, and its gradient.

The targets have the covariance `signal * m + noise`, where m is the mean of a Laplacian kernel on
the rows' ranks and a Matern kernel on their values. All arrays are float32.
"""

from typing import NamedTuple

import numpy as np

from svmtune.arrays import Floats
from svmtune.compiled import vectorised
from svmtune.kernels.exponential import expm1

_RUN = 32  # A triangle's rows are taken in whole runs, so that their loops have no scalar tails.


class Slopes(NamedTuple):
    """The derivatives of the negative log likelihood, for one output on average."""

    ranks: Floats
    values: Floats
    """Both are of shape (rows, features)."""
    log_signal: float
    log_noise: float
    errors: Floats
    """What each row's prediction from all the others misses its targets by: (rows, outputs)."""


def slopes_at(
    ranks: Floats, values: Floats, targets: Floats, signal: float, noises: Floats
) -> Slopes:
    by_feature = np.ascontiguousarray(ranks.T)
    covariance, by_sum, by_square = _covariance(by_feature, values @ values.T, np.float32(signal))
    inverse = _inverse(covariance, noises)
    if not len(inverse):  # Rounding outweighs the noise, so only more noise can help.
        return Slopes(0 * ranks, 0 * values, 0.0, -float(len(ranks)), targets)
    solved = inverse @ targets

    # The derivative along any change dK is sum(slope * dK) / 2, over both triangles.
    slope = inverse - np.dot(solved / targets.shape[1], solved.T)
    pulls = slope * by_square
    totals = pulls.sum(axis=0) + pulls.sum(axis=1)
    return Slopes(
        -_signed_sums(by_feature, slope * by_sum).T,
        2 * (pulls @ values + pulls.T @ values - totals[:, None] * values),
        float(np.vdot(slope, covariance) - signal * slope.trace() / 2),
        float(slope.diagonal() @ noises / 2),
        solved / inverse.diagonal()[:, None],
    )


@vectorised
def _covariance(
    by_feature: Floats, products: Floats, signal: np.float32
) -> tuple[Floats, Floats, Floats]:
    """The lower triangles of the covariance, and of its fall with each kernel's distance."""
    half, one = signal * np.float32(0.5), np.float32(1)
    covariance, by_sum = np.zeros_like(products), np.zeros_like(products)
    by_square, norms = np.zeros_like(products), np.empty_like(products[0])
    for i in range(len(products)):
        sums, norms[i] = by_sum[i], products[i, i]
        for feature in range(len(by_feature)):
            own, others = by_feature[feature, i], by_feature[feature]
            for k in range(np.uint64(i)):
                sums[k] += abs(own - others[k])
        for k in range(np.uint64(i)):
            square = max(norms[i] + norms[k] - products[i, k] - products[i, k], np.float32(0))
            r = np.sqrt(np.float32(3) * square)
            smooth = half * (expm1(-r) + one)
            sums[k] = half * (expm1(-sums[k]) + one)
            covariance[i, k] = sums[k] + (one + r) * smooth
            by_square[i, k] = np.float32(1.5) * smooth
        covariance[i, i] = signal
    return covariance, by_sum, by_square


@vectorised
def _inverse(lower: Floats, noises: Floats) -> Floats:
    """Of a lower triangle plus a diagonal, by Gauss-Jordan. Empty unless it is positive definite.

    At this size LAPACK is no faster, and SciPy holds the GIL while it runs.
    """
    size = len(lower)
    swept, line = np.empty_like(lower), np.empty(size, np.float32)
    for i in range(size):
        for k in range(size):
            swept[i, k] = lower[i, k]
        swept[i, i] += noises[i]
    for j in range(size):
        if not swept[j, j] > 0:
            return swept[:0]
        pivot = np.float32(1) / swept[j, j]
        for k in range(size):
            line[k] = swept[max(j, k), min(j, k)]
        for i in range(size):
            factor = line[i] * pivot
            for k in range(np.uint64(min(size, (i | _RUN - 1) + 1))):
                swept[i, k] -= factor * line[k]
        for k in range(size):
            swept[max(j, k), min(j, k)] = line[k] * pivot
        swept[j, j] = -pivot
    for i in range(size):
        for k in range(i + 1):
            swept[i, k] = swept[k, i] = -swept[i, k]
    return swept


@vectorised
def _signed_sums(by_feature: Floats, weights: Floats) -> Floats:
    """For each feature and row: its pairs' weights with lower rows, less those with higher ones."""
    totals = np.zeros_like(by_feature)
    for i in range(len(weights)):
        row = weights[i]
        for feature in range(len(by_feature)):
            others, sums = by_feature[feature], totals[feature]
            own, total = others[i], np.float32(0)
            for k in range(np.uint64(i)):
                pull = row[k] if own > others[k] else -row[k] if own < others[k] else np.float32(0)
                total += pull
                sums[k] -= pull
            sums[i] += total
    return totals
