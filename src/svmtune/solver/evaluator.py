"""Kernel values and their weighted sums between two sets of points, and so a model's decisions.

All of it runs in compiled code on several threads, and gives the same sums on any number of them.

A distance kernel on rows with few dense columns goes from features to sums in one compiled call.
Its steps are so quick that threads which came back to Python between them would queue for the GIL.
One side is cut into strips of a few dozen points. A strip stays in the fastest cache while all rows
of the other side pass it, and a row's sums stay in registers. The row's zeros are skipped, and most
of a centred indicator's values are zero.
"""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from svmtune.model.function import MOST_GROUPS_APART, DecisionFunction, pair_sums
from svmtune.model.kernels import DistanceKernel, Kernel
from svmtune.runtime.arrays import Features, Floats, aligned_empty, even_slices
from svmtune.runtime.compiled import empty, fused, inner, vectorised
from svmtune.runtime.lines import line_at, set_line, zero_line
from svmtune.runtime.threads import Workers
from svmtune.solver.formulas import apply_formula, call_row_loop, row_loop
from svmtune.solver.points import (
    CANCELLED,
    NARROW,
    Compressed,
    PointLayout,
    Points,
    TileUser,
    add_sparse_products,
    for_each_tile,
    panels_of,
)

_ROUNDING = 1e-9
_FLOAT32_MARGIN, _FLOAT32_NORM = 2**12, 1e30

# A strip's three lines fill three quarters of the vector registers of AVX2 or NEON.
_LINE_BYTES, _CACHE_LINE = 128, 64

MOST_SUMS = 4
"""The most columns of coefficients for `apply_kernel`. BLAS is faster with more."""
_FEWEST_ROWS, _ROWS_PER_TILE, _ENTRIES_PER_TASK = 16, 32, 2**18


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


def is_narrow(kernel: Kernel, left: Points) -> bool:
    return (
        kernel.distance_power == 2 and left.dense.shape[1] <= NARROW and len(left) >= _FEWEST_ROWS
    )


def store_distances(points: Points, factor: float, out: Floats, workers: Workers) -> None:
    """The squared distances between all points, times `factor`."""
    _fill(points, points, 0, factor, np.empty((0, len(points))), out, workers)


def apply_kernel(
    kernel: Kernel,
    left: Points,
    right: Points,
    weights: Floats | None,
    out: Floats,
    workers: Workers,
) -> None:
    """Store K[left, right] in `out`, or add to it the product with `weights`, (right, sums)."""
    assert isinstance(kernel, DistanceKernel)
    loop = row_loop(kernel.decay, left.dense.dtype.name).address
    by_sum = np.empty((0, len(right))) if weights is None else weights.T
    _fill(left, right, loop, kernel.gamma, by_sum, out, workers)


def _fill(
    left: Points,
    right: Points,
    loop: int,
    gamma: float,
    by_sum: Floats,
    out: Floats,
    workers: Workers,
) -> None:
    ours = None if left.sparse is None else left.compressed
    dense, real = np.ascontiguousarray(left.dense), left.dense.dtype.type

    def fill_panel(columns: slice) -> None:
        strips, norms = _in_strips(right.dense[columns]), right.norms[columns]
        theirs = None if right.sparse is None else Compressed.of(right.sparse[columns].tocsc())
        weights = np.ascontiguousarray(by_sum[:, columns], np.float64)

        def fill(rows: slice) -> None:
            workers.check()
            sides = dense[rows], left.norms[rows], ours, rows.start, strips, norms, theirs
            _fill_rows(*sides, loop, real(gamma), weights, out[rows], columns.start)

        workers.map(fill, even_slices(len(left), _ENTRIES_PER_TASK // len(norms)))

    for columns in panels_of(len(right)):
        fill_panel(columns)


@vectorised
def _fill_rows(
    rows: Floats,
    row_norms: Floats,
    sparse_rows: Compressed | None,
    first_row: int,
    strips: Floats,
    norms: Floats,
    sparse_columns: Compressed | None,
    loop: int,
    gamma: np.floating,
    weights: Floats,
    out: Floats,
    first_column: int,
) -> None:
    """With no `loop` the values are gamma times the distances."""
    width, offset = -(-len(norms) // strips.shape[1]) * strips.shape[1], np.uint64(first_column)
    tile, line = empty((_ROWS_PER_TILE, width), rows.dtype), empty(len(norms), rows.dtype)
    for first in range(0, len(rows), _ROWS_PER_TILE):
        count = min(_ROWS_PER_TILE, len(rows) - first)
        _products(rows[first : first + count], strips, tile)
        if sparse_rows is not None and sparse_columns is not None:
            add_sparse_products(sparse_rows, first_row + first, sparse_columns, tile[:count])
        for i in range(count):
            row, own, factor = first + i, row_norms[first + i], np.float32(1) if loop else gamma
            for k in range(len(norms)):
                both = own + norms[k]
                distance = both - np.float32(2) * tile[i, k]
                line[k] = np.float32(0) if distance < CANCELLED * both else factor * distance
            values = tile[i] if loop else line
            if loop:
                call_row_loop(loop, line, values, len(norms), gamma)
            for column in range(len(weights)):
                total = 0.0
                for k in range(len(norms)):
                    total += values[k] * weights[column, k]
                out[row, column] += total
            for k in range(0 if len(weights) else len(norms)):
                out[row, offset + np.uint64(k)] = values[k]


def _in_strips(points: Floats) -> Floats:
    """The points in strips, one below another. Each has a row for each feature."""
    width, n_features = 3 * _LINE_BYTES // points.itemsize, points.shape[1]
    n_whole, n_left = divmod(len(points), width)
    strips = aligned_empty((n_whole + bool(n_left), n_features, width), points.dtype, _CACHE_LINE)
    strips[n_whole:] = 0
    strips[:n_whole] = points[: n_whole * width].reshape(n_whole, width, n_features).mT
    strips[n_whole:, :, :n_left] = points[n_whole * width :].T
    return strips.reshape(-1, width)


@inner
@fused
def _products(rows: Floats, strips: Floats, tile: Floats) -> None:
    """Fill the first lines of `tile` with `rows @ points.T`. It is as wide as all the strips."""
    n_features, width, lanes = rows.shape[1], strips.shape[1], strips.shape[1] // 3
    ends, count = empty(len(rows) + 1, np.int64), 0
    features, values = empty(rows.size + 1, np.int64), empty(rows.size + 1, rows.dtype)
    ends[0] = 0
    for i in range(len(rows)):
        for feature in range(n_features):
            features[count], values[count] = feature, rows[i, feature]
            count += rows[i, feature] != 0
        ends[i + 1] = count
    for strip in range(tile.shape[1] // width):
        for i in range(len(rows)):
            left = middle = right = zero_line(tile, _LINE_BYTES)
            for entry in range(np.uint64(ends[i]), np.uint64(ends[i + 1])):
                row, value = strip * n_features + features[entry], values[entry]
                left += line_at(strips, row, 0, _LINE_BYTES) * value
                middle += line_at(strips, row, lanes, _LINE_BYTES) * value
                right += line_at(strips, row, 2 * lanes, _LINE_BYTES) * value
            set_line(tile, i, strip * width, left)
            set_line(tile, i, strip * width + lanes, middle)
            set_line(tile, i, strip * width + 2 * lanes, right)
