"""Kernel values and their weighted sums between two sets of points, and so a model's decisions.

All of it runs in compiled code on several threads, and gives the same sums on any number of them.
"""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from svmtune.model.function import MOST_GROUPS_APART, DecisionFunction, pair_sums
from svmtune.model.kernels import Kernel
from svmtune.runtime.arrays import Features, Floats
from svmtune.runtime.threads import Workers
from svmtune.solver.formulas import apply_formula
from svmtune.solver.narrow import MOST_SUMS, apply_kernel, is_narrow
from svmtune.solver.points import PointLayout, Points, TileUser, for_each_tile

_ROUNDING = 1e-9
_FLOAT32_MARGIN, _FLOAT32_NORM = 2**12, 1e30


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


def kernel_values(
    kernel: Kernel,
    left: Points,
    right: Points,
    workers: Workers,
    dtype: type[np.floating] | None = None,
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
        apply_formula(kernel, tile)
        use(rows, columns, tile)

    exact = kernel.needs_differences(right.largest_norm)
    for_each_tile(kernel, left, right, use_values, workers, exact=exact)


@dataclass(frozen=True)
class CompiledEvaluator:
    """The `Evaluator` to pass to `DecisionFunction.decide`. Rows may be dense or sparse."""

    workers: Workers = field(default_factory=Workers)

    def __call__(self, function: DecisionFunction, X: Features, is_rough: bool = False) -> Floats:
        if (vectors := _prepared.get(function)) is None:
            vectors = _prepared[function] = _PreparedVectors(function)
        rows = vectors.layout.place(X)
        return vectors.sums(function, rows, self.workers, is_rough) + vectors.intercepts


class _PreparedVectors:
    """A function's vectors as `Points`. A reference to the function would keep it alive."""

    def __init__(self, function: DecisionFunction) -> None:
        kernel, vectors, coefficients = function.kernel, function.vectors, function.coefficients
        sums_to_zero = np.abs(function.sums()).max() <= _ROUNDING * np.abs(coefficients).sum()
        self.layout = PointLayout.for_kernel(kernel, vectors, sums_to_zero=sums_to_zero)
        self._all: Points | None = None
        self._by_group: list[tuple[Points, Floats]] = []
        if len(function.runs) > MOST_GROUPS_APART:
            self._all = self.layout.place(vectors)
        else:
            reduced = _summed if kernel.is_linear else _merged
            self._by_group = [
                reduced(self.layout.place(vectors[run]), coefficients[:, run].T)
                for run in function.runs
            ]
        self.intercepts = function.intercepts
        if kernel.is_linear:  # The layout may have moved the origin.
            origin = self.layout.origin(vectors.shape[1])
            self.intercepts = self.intercepts - self.sums(function, origin, Workers()).ravel()

    def sums(
        self, function: DecisionFunction, rows: Points, workers: Workers, is_rough: bool = False
    ) -> Floats:
        """The decision values without the intercepts, of shape (rows, pairs)."""
        kernel = function.kernel
        if self._all is not None:
            return function.combine(kernel_values(kernel, rows, self._all, workers))
        groups = self._by_group
        if is_rough and all(_allows_float32(kernel, each) for each in (rows, groups[0][0])):
            rows = rows.in_float32()
            groups = [(points.in_float32(), own.astype(np.float32)) for points, own in groups]
        return pair_sums([kernel_product(kernel, rows, *group, workers).T for group in groups])


def _allows_float32(kernel: Kernel, points: Points) -> bool:
    is_precise = not kernel.needs_differences(_FLOAT32_MARGIN * points.largest_norm)
    return bool(kernel.distance_power) and is_precise and points.largest_norm < _FLOAT32_NORM


_prepared: WeakKeyDictionary[DecisionFunction, _PreparedVectors] = WeakKeyDictionary()


def _summed(points: Points, coefficients: Floats) -> tuple[Points, Floats]:
    """For the linear kernel, each column of coefficients makes one vector, its w."""
    return points.combined(coefficients), np.eye(coefficients.shape[1])


def _merged(points: Points, coefficients: Floats) -> tuple[Points, Floats]:
    """Equal vectors as one, with the sum of their coefficients."""
    distinct, places = np.unique(points.first_copies(), return_inverse=True)
    sums = np.zeros((len(distinct), coefficients.shape[1]))
    np.add.at(sums, places, coefficients)
    return points.take(distinct), sums
