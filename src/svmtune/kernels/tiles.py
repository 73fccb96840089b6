"""Inner products and squared distances between two sets of points, a cache-sized tile at a time."""

from collections.abc import Callable

import numpy as np

from svmtune.arrays import Floats
from svmtune.compiled import fused, index
from svmtune.kernels.points import Compressed, Points
from svmtune.workers import Workers

TileUser = Callable[[slice, slice, Floats], None]

WIDEST_PANEL = 2000
"""Up to so many points on the right, each tile has all of them."""
_PANEL_WIDTH = 1024
_TILE_ENTRIES = 2**16

# Below this share of |x|^2 + |z|^2, a distance got by subtraction is all rounding.
CANCELLED = np.float32(8 * np.finfo(np.float64).eps)


def for_each_tile(
    left: Points,
    right: Points,
    use: TileUser,
    workers: Workers,
    *,
    power: int,
    by_differences: bool,
) -> None:
    """Call `use(rows, columns, tile)` until all of `left` has met all of `right`.

    Calls for the same rows come one after another, from left to right, so `use` may accumulate
    without a lock and gets the same sums on any number of threads. It may overwrite the tile.
    A tile holds inner products if `power` is 0, and otherwise distances. Those `by_differences`
    are exact however far the points are from the origin, but slow. Only they can have the power 1.
    """
    if not len(left) or not len(right):
        return
    left_sparse = None if left.sparse is None else left.compressed

    def fill_panel(columns: slice) -> None:
        panel, panel_sparse = right.dense[columns], None
        by_feature = np.ascontiguousarray(panel.T) if by_differences else panel.T
        if right.sparse is not None:
            part = right.sparse[columns]
            panel_sparse = Compressed.of(part if by_differences else part.tocsc())

        def fill(rows: slice) -> None:
            workers.check()
            dense = left.dense[rows]
            tile = _differences(dense, by_feature, power) if by_differences else dense @ by_feature
            if left_sparse and panel_sparse and by_differences:
                _add_sparse_distances(left_sparse, rows.start, panel_sparse, power, tile)
            elif left_sparse and panel_sparse:
                add_sparse_products(left_sparse, rows.start, panel_sparse, tile)
            if power and not by_differences:
                _products_to_distances(tile, left.norms[rows], right.norms[columns])
            use(rows, columns, tile)

        # Wide data needs tall tiles, or BLAS spends its time repacking the panel.
        height = max(_TILE_ENTRIES // len(panel), min(panel.shape[1], 256))
        workers.map(fill, even_slices(len(left), height))

    for columns in panels_of(len(right)):
        fill_panel(columns)


def panels_of(n_points: int) -> list[slice]:
    return even_slices(n_points, _PANEL_WIDTH if n_points > WIDEST_PANEL else WIDEST_PANEL)


def even_slices(total: int, most: int) -> list[slice]:
    """Cut `range(total)` into the fewest slices of at most `most`, all about equally long."""
    count = -(-total // most)
    return [slice(total * k // count, total * (k + 1) // count) for k in range(count)]


@fused
def _differences(rows: Floats, by_feature: Floats, power: int) -> Floats:
    tile = np.zeros((len(rows), by_feature.shape[1]), rows.dtype)
    for i in range(len(rows)):
        for feature in range(len(by_feature)):
            own = rows[i, feature]
            for k in range(tile.shape[1]):
                difference = abs(own - by_feature[feature, k])
                tile[i, k] += difference if power == 1 else difference * difference
    return tile


@fused
def _add_sparse_distances(
    rows: Compressed, first: int, others: Compressed, power: int, tile: Floats
) -> None:
    """Walks two rows' sorted entries side by side."""
    for i in range(tile.shape[0]):
        for k in range(tile.shape[1]):
            a, a_end = index(rows.starts[first + i]), index(rows.starts[first + i + 1])
            b, b_end = index(others.starts[k]), index(others.starts[k + 1])
            while a < a_end or b < b_end:
                in_a = b == b_end or (a < a_end and rows.indices[a] <= others.indices[b])
                in_b = a == a_end or (b < b_end and others.indices[b] <= rows.indices[a])
                difference = abs(
                    (rows.values[a] if in_a else 0.0) - (others.values[b] if in_b else 0.0)
                )
                tile[i, k] += difference if power == 1 else difference * difference
                a, b = a + in_a, b + in_b


@fused
def add_sparse_products(rows: Compressed, first: int, columns: Compressed, tile: Floats) -> None:
    row_starts, features, row_values = rows
    feature_starts, owners, column_values = columns
    for i in range(len(tile)):
        for entry in range(row_starts[first + i], row_starts[first + i + 1]):
            feature, value = features[entry], row_values[entry]
            for other in range(feature_starts[feature], feature_starts[feature + 1]):
                tile[i, owners[other]] += value * column_values[other]


@fused
def _products_to_distances(tile: Floats, row_norms: Floats, column_norms: Floats) -> None:
    for i in range(len(row_norms)):
        own = row_norms[i]
        for k in range(len(column_norms)):
            norms = own + column_norms[k]
            distance = norms - np.float32(2) * tile[i, k]
            tile[i, k] = np.float32(0) if distance < CANCELLED * norms else distance
