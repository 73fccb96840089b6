"""A distance kernel on narrow rows, from the features to its sums in one compiled call.

Its steps are so quick that threads which came back to Python between them would queue for the GIL.
"""

import numpy as np

from svmtune.arrays import Floats
from svmtune.compiled import vectorised
from svmtune.kernels.decay import call_row_loop, row_loop
from svmtune.kernels.kernel import DistanceKernel, Kernel
from svmtune.kernels.points import NARROW, Compressed, Points
from svmtune.kernels.strips import in_strips, products
from svmtune.kernels.tiles import CANCELLED, add_sparse_products, even_slices, panels_of
from svmtune.workers import Workers

MOST_SUMS = 4
"""BLAS is faster with more columns of coefficients."""
_FEWEST_ROWS, _ROWS_PER_TILE, _ENTRIES_PER_TASK = 16, 32, 2**18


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
        strips, norms = in_strips(right.dense[columns]), right.norms[columns]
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
    width, offset = len(strips) * strips.shape[2], np.uint64(first_column)
    tile, line = np.empty((_ROWS_PER_TILE, width), rows.dtype), np.empty(len(norms), rows.dtype)
    for first in range(0, len(rows), _ROWS_PER_TILE):
        count = min(_ROWS_PER_TILE, len(rows) - first)
        products(rows[first : first + count], strips, tile)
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
                call_row_loop(loop, line, values, 0, len(norms), gamma)
            for column in range(len(weights)):
                total = 0.0
                for k in range(len(norms)):
                    total += values[k] * weights[column, k]
                out[row, column] += total
            for k in range(0 if len(weights) else len(norms)):
                out[row, offset + np.uint64(k)] = values[k]
