"""The learned kernel's formula, on rows that `features.embedding` has laid out and weighted."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from svmtune.arrays import Features, Floats
from svmtune.compiled import fused
from svmtune.kernels.exponential import expm1
from svmtune.kernels.kernel import DistanceKernel, octaves_around
from svmtune.kernels.points import Points
from svmtune.kernels.tiles import TileUser, differences, for_each_tile
from svmtune.workers import Workers


class Learned(DistanceKernel):
    """exp(-gamma (1 - m)), where m is the mean of a Laplacian and a Matern kernel.

    The Laplacian sees the first half of a row's columns, and the Matern the second. With a small
    gamma the SVM is that of m itself, and a larger one makes it more local.
    """

    name = "learned"
    distance_power = 1
    is_learned = True
    probes = ((3, -1), (1, -1), (2, 1))

    @staticmethod
    def decay(x: float) -> float:
        return expm1(-x)

    def for_each_tile(
        self, left: Points, right: Points, use: TileUser, workers: Workers, *, exact: bool
    ) -> None:
        half = left.dense.shape[1] // 2
        by_feature = np.ascontiguousarray(right.dense[:, :half].T)

        def mix(rows: slice, columns: slice, squares: Floats) -> None:
            panel = np.ascontiguousarray(by_feature[:, columns])
            sums = differences(np.ascontiguousarray(left.dense[rows, :half]), panel, 1)
            _mix(sums.reshape(-1), squares.reshape(-1))
            use(rows, columns, squares)

        for_each_tile(
            _second_half(left), _second_half(right), mix, workers, power=2, by_differences=False
        )

    def centre(self, X: Features) -> dict[str, Any]:
        return {"gamma": 1.0}

    def ranges(self, centre: dict[str, Any]) -> dict[str, Any]:
        return {"gamma": octaves_around(1.0, -3, 6)}


def _second_half(points: Points) -> Points:
    dense = np.ascontiguousarray(points.dense[:, points.dense.shape[1] // 2 :])
    return replace(points, dense=dense, norms=np.einsum("ij,ij->i", dense, dense))


@fused
def _mix(sums: Floats, squares: Floats) -> None:
    """Overwrites the squared distances with 1 - m."""
    for k in range(len(sums)):
        r = min(math.sqrt(3.0 * squares[k]), 40.0)
        below_one = expm1(-r)
        squares[k] = -0.5 * (expm1(-sums[k]) + below_one + r * (below_one + 1.0))
