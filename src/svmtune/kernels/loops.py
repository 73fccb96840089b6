"""The compiled loops of the kernels that are not a plain decay with one distance."""

import functools
import math

import numpy as np

from svmtune.arrays import Floats, Mask
from svmtune.compiled import fused, inner
from svmtune.kernels.catalogue import Laplacian, Matern
from svmtune.kernels.exponential import expm1
from svmtune.kernels.points import Points
from svmtune.kernels.tiles import TileUser, for_each_tile
from svmtune.workers import Workers


def for_each_learned_tile(left: Points, right: Points, use: TileUser, workers: Workers) -> None:
    """Of the learned kernel's distance: one less the mean of its two kernels."""
    half = left.dense.shape[1] // 2
    ours, by_feature = left.dense[:, :half].copy(), right.dense[:, :half].T
    # The points are centred on their medians, so a category's column is zero in most rows.
    is_rare = 2 * np.count_nonzero(by_feature, axis=1) < len(right)

    @functools.cache
    def panel(start: int, stop: int) -> tuple[Floats, Floats]:
        values = np.ascontiguousarray(by_feature[:, start:stop])
        return values, np.abs(values[is_rare]).sum(axis=0)

    def mix(rows: slice, columns: slice, squares: Floats) -> None:
        _mix(ours[rows], is_rare, *panel(columns.start, columns.stop), squares)
        use(rows, columns, squares)

    left, right = (Points.of(each.dense[:, half:].copy(), None) for each in (left, right))
    for_each_tile(left, right, mix, workers, power=2, by_differences=False)


_laplacian, _matern = (inner(fused(kind.decay)) for kind in (Laplacian, Matern))


@fused
def _mix(
    rows: Floats, is_rare: Mask, by_feature: Floats, from_zero: Floats, squares: Floats
) -> None:
    """`from_zero` has the distances in the rare features, from a row that is zero in them all."""
    sums = np.empty_like(from_zero)
    for i in range(len(rows)):
        for k in range(len(sums)):
            sums[k] = from_zero[k]
        for feature in range(len(by_feature)):
            own = rows[i, feature]
            if not is_rare[feature]:
                for k in range(len(sums)):
                    sums[k] += abs(own - by_feature[feature, k])
            elif own != 0:
                for k in range(len(sums)):
                    sums[k] += abs(own - by_feature[feature, k]) - abs(by_feature[feature, k])
        for k in range(len(sums)):
            rough = _laplacian(max(sums[k], np.float32(0)))  # A zero may round to just below.
            squares[i, k] = np.float32(-0.5) * (rough + _matern(squares[i, k]))


@fused
def sigmoid(values: Floats, gamma: float, coef0: float) -> None:
    for k in range(values.size):
        inner = gamma * values[k] + coef0
        decay = expm1(-2.0 * abs(inner))
        values[k] = math.copysign(decay / (decay + 2.0), inner)


@fused
def polynomial(values: Floats, gamma: float, coef0: float, degree: int) -> None:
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
