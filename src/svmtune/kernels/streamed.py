"""A float64 kernel matrix that is never stored: its parts are computed when they are needed."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from svmtune.arrays import Floats, Indices
from svmtune.kernels.kernel import Kernel, KernelOverflowError
from svmtune.kernels.narrow import MOST_SUMS, apply_kernel, is_narrow
from svmtune.kernels.points import Frame, Points
from svmtune.kernels.stored import Entries, StoredMatrix
from svmtune.kernels.tiles import TileUser
from svmtune.workers import Workers

_LARGEST_SAFE_VALUE = 1e150
_FEW_ROWS = 4096
_PASSES_PER_ENTRY = 4


def checked_bound(kernel: Kernel, points: Points) -> float:
    """The largest magnitude in the points' kernel matrix, which must leave room for sums."""
    bound = kernel.bound(points.largest_norm) if math.isfinite(points.largest_norm) else math.inf
    if not bound <= _LARGEST_SAFE_VALUE:
        raise KernelOverflowError(kernel)
    return bound


def keeps_weights(kernel: Kernel, points: Points) -> bool:
    """Whether the kernel is linear, and passes over the rows with w cost less than its matrix."""
    n_sparse = 0 if points.sparse is None else points.sparse.shape[1]
    cells = points.dense.size + (0 if points.sparse is None else points.sparse.nnz)
    is_large = len(points) > _FEW_ROWS or points.dense.shape[1] + n_sparse > len(points)
    return kernel.is_linear and is_large and _PASSES_PER_ENTRY * cells < len(points) ** 2


def kernel_product(
    kernel: Kernel, targets: Points, sources: Points, coefficients: Floats, workers: Workers
) -> Floats:
    """K[targets, sources] @ coefficients, in memory that does not grow with the matrix."""
    if kernel.is_linear:
        product = targets.dense @ (sources.dense.T @ coefficients)
        if targets.sparse is not None and sources.sparse is not None:
            product += targets.sparse @ (sources.sparse.T @ coefficients)
        return product

    product = np.zeros((len(targets), *coefficients.shape[1:]))

    if _is_quick(kernel, targets, sources) and 0 < coefficients.size <= MOST_SUMS * len(sources):
        columns = coefficients.reshape(len(sources), -1), product.reshape(len(targets), -1)
        apply_kernel(kernel, targets, sources, *columns, workers)
        return product

    def accumulate(rows: slice, columns: slice, tile: Floats) -> None:
        product[rows] += np.dot(tile, coefficients[columns])

    for_each_kernel_tile(kernel, targets, sources, accumulate, workers)
    return product


def linear_offsets(kernel: Kernel, frame: Frame, points: Points) -> Floats:
    """What a unit of each point's coefficient adds to an intercept, since the origin was moved."""
    return -(points.dense @ frame.centre) if kernel.is_linear else np.zeros(len(points))


def kernel_values(
    kernel: Kernel, left: Points, right: Points, workers: Workers, dtype: Any = None
) -> Floats:
    """K[left, right], computed in full, and by default stored in the points' precision."""
    values = np.empty((len(left), len(right)), dtype or left.dense.dtype)
    if _is_quick(kernel, left, right):
        apply_kernel(kernel, left, right, None, values, workers)
        return values

    def store(rows: slice, columns: slice, tile: Floats) -> None:
        values[rows, columns] = tile

    for_each_kernel_tile(kernel, left, right, store, workers)
    return values


def _is_quick(kernel: Kernel, left: Points, right: Points) -> bool:
    return is_narrow(kernel, left) and not kernel.needs_differences(right.largest_norm)


def for_each_kernel_tile(
    kernel: Kernel, left: Points, right: Points, use: TileUser, workers: Workers
) -> None:
    def use_values(rows: slice, columns: slice, tile: Floats) -> None:
        kernel.apply(tile)
        use(rows, columns, tile)

    exact = kernel.needs_differences(right.largest_norm)
    kernel.for_each_tile(left, right, use_values, workers, exact=exact)


@dataclass(frozen=True)
class StreamedMatrix:
    kernel: Kernel
    points: Points
    workers: Workers
    largest_block: int
    """The side of the largest block that the memory limit allows."""

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def bound(self) -> float:
        return checked_bound(self.kernel, self.points)

    @cached_property
    def sizes(self) -> Floats | None:
        return self.kernel.sizes(self.points.norms)

    @property
    def keeps_weights(self) -> bool:
        return keeps_weights(self.kernel, self.points)

    @cached_property
    def first_copies(self) -> Indices:
        return self.points.first_copies()

    def on_rows(self, rows: Indices) -> tuple["StreamedMatrix", Indices]:
        """The matrix of these rows alone, and where each of them stands in it."""
        is_used = np.bincount(rows, minlength=len(self)) > 0
        if is_used.all():
            return self, rows
        return self.in_order(np.flatnonzero(is_used)), (is_used.cumsum() - 1)[rows]

    def in_order(self, rows: Indices) -> "StreamedMatrix":
        return replace(self, points=self.points.take(rows))

    def product(self, targets: Indices, sources: Indices, coefficients: Floats) -> Floats:
        """K[targets, sources] @ coefficients."""
        if not len(sources):
            return np.zeros(len(targets))
        take = self.points.take
        if 2 * len(targets) < len(self.points):
            return kernel_product(
                self.kernel, take(targets), take(sources), coefficients, self.workers
            )
        # Computing a few rows too many costs less than copying all the others.
        return kernel_product(self.kernel, self.points, take(sources), coefficients, self.workers)[
            targets
        ]

    def block(self, rows: Indices, dtype: type[np.floating]) -> StoredMatrix:
        """K[rows, rows], computed in full."""
        points = self.points.take(rows)
        return self.stored(rows, kernel_values(self.kernel, points, points, self.workers, dtype))

    def stored(self, rows: Indices, values: Floats) -> StoredMatrix:
        """From the `values` of K[rows, rows]."""
        sizes = self.kernel.sizes(self.points.norms[rows])
        return StoredMatrix(Entries.filled(values), self.bound, sizes)
