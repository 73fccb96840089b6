"""The compiled loops of the kernels that are not a plain decay with one distance."""

import math
from dataclasses import replace

import numpy as np

from svmtune.arrays import Floats
from svmtune.compiled import fused
from svmtune.kernels.catalogue import Laplacian, Matern
from svmtune.kernels.decay import decay_in_place
from svmtune.kernels.exponential import expm1
from svmtune.kernels.points import Points
from svmtune.kernels.tiles import TileUser, differences, for_each_tile
from svmtune.workers import Workers


def for_each_learned_tile(left: Points, right: Points, use: TileUser, workers: Workers) -> None:
    """Of the learned kernel's distance: one less the mean of its two kernels."""
    half = left.dense.shape[1] // 2
    by_feature = np.ascontiguousarray(right.dense[:, :half].T)

    def mix(rows: slice, columns: slice, squares: Floats) -> None:
        panel = np.ascontiguousarray(by_feature[:, columns])
        sums = differences(np.ascontiguousarray(left.dense[rows, :half]), panel, 1)
        decay_in_place(Laplacian.decay)(sums.reshape(-1), 1.0)
        decay_in_place(Matern.decay)(squares.reshape(-1), 1.0)
        squares += sums
        squares *= -0.5
        use(rows, columns, squares)

    halves = _second_half(left), _second_half(right)
    for_each_tile(*halves, mix, workers, power=2, by_differences=False)


def _second_half(points: Points) -> Points:
    dense = np.ascontiguousarray(points.dense[:, points.dense.shape[1] // 2 :])
    return replace(points, dense=dense, norms=np.einsum("ij,ij->i", dense, dense))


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
