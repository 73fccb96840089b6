"""Rows laid out for pairwise work, and their inner products or distances, a tile at a time.

The layout is the same whether the rows came dense or sparse. Well-filled columns form a dense part,
whose inner products come from BLAS. The others form a sparse part, whose inner products cost only
the entries that two rows share. A tile is small enough to stay in the processor's cache.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmtune.model.kernels import Kernel, Laplacian, Matern, Tanimoto
from svmtune.runtime.arrays import Features, Floats, Indices, aligned_empty, as_dense, even_slices
from svmtune.runtime.compiled import empty, fused, index
from svmtune.runtime.lines import RUN
from svmtune.runtime.threads import Workers
from svmtune.solver.formulas import compiled_decay
from svmtune.solver.sums import add_pairwise

# At this fill a column costs BLAS as much as the sparse loop, whose cost is the fill's square.
_DENSE_FILL = 0.2
NARROW = 64
"""Up to so many dense columns have a product that skips zeros, and so they may be emptier."""
_NARROW_FILL = 0.04
_ROWS_FOR_CENTRE, _FEWEST_FOR_CENTRE, _CELLS_FOR_CENTRE = 101, 11, 2**16

TileUser = Callable[[slice, slice, Floats], None]

WIDEST_PANEL = 2000
"""Up to so many points on the right, each tile has all of them."""
_PANEL_WIDTH = 1024
_TILE_ENTRIES, _ROWS_AT_A_TIME = 2**16, 16

# Below this share of |x|^2 + |z|^2, a distance got by subtraction is all rounding.
CANCELLED = np.float32(8 * np.finfo(np.float64).eps)


class Compressed(NamedTuple):
    """A compressed sparse matrix with unsigned indices, which spare Numba a test for negatives."""

    starts: Indices
    indices: Indices
    values: Floats

    @classmethod
    def of(cls, matrix: sparse.csr_array | sparse.csc_array) -> "Compressed":
        matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
        return cls(matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data)


@dataclass(frozen=True)
class Points:
    dense: Floats
    sparse: sparse.csr_array | None
    norms: Floats
    """Squared lengths, over both parts."""

    @classmethod
    def of(cls, dense: Floats, rest: Features | None) -> "Points":
        norms = np.einsum("ij,ij->i", dense, dense)
        with np.errstate(over="ignore"):
            return cls(dense, rest, norms if rest is None else norms + rest.power(2).sum(axis=1))

    def __len__(self) -> int:
        return len(self.norms)

    @cached_property
    def largest_norm(self) -> float:
        return float(self.norms.max(initial=0.0))

    @cached_property
    def compressed(self) -> Compressed:
        """The sparse part, which may be empty."""
        return Compressed.of(
            sparse.csr_array((len(self), 1)) if self.sparse is None else self.sparse
        )

    def first_copies(self) -> Indices:
        """For each point, the first one that equals it."""
        rng = np.random.default_rng(0)
        marks = np.einsum("ij,j->i", self.dense, rng.random(self.dense.shape[1]))
        if self.sparse is not None:
            marks += self.sparse @ rng.random(self.sparse.shape[1])
        _, firsts, runs = np.unique(marks, return_index=True, return_inverse=True)
        first, own = firsts[runs], np.arange(len(self))
        # Equal marks only suggest equal points.
        suspects = own[first != own]
        differs = (self.dense[suspects] != self.dense[first[suspects]]).any(axis=1)
        if self.sparse is not None:
            differs |= np.diff((self.sparse[suspects] != self.sparse[first[suspects]]).indptr) > 0
        first[suspects[differs]] = suspects[differs]
        return first

    def combined(self, coefficients: Floats) -> "Points":
        """For each column of `coefficients`, the sum of the points times its entries."""
        dense = coefficients.T @ self.dense
        rest = None if self.sparse is None else sparse.csr_array(coefficients.T) @ self.sparse
        return Points.of(dense, rest)

    def in_float32(self) -> "Points":
        """The same points in float32. Their tiles take half the time, and have seven digits."""
        return Points(self.dense.astype(np.float32), self.sparse, self.norms.astype(np.float32))

    def take(self, rows: Indices | slice) -> "Points":
        rest = None if self.sparse is None else self.sparse[rows]
        return Points(self.dense[rows], rest, self.norms[rows])


@dataclass(frozen=True)
class PointLayout:
    """Which columns are dense, and their origin. Points can meet only if they share a layout."""

    dense_columns: Indices
    centre: Floats

    @classmethod
    def around(cls, X: Features, *, centred: bool, all_dense: bool = False) -> "PointLayout":
        """The layout that suits X. Centring keeps the distances of far-off rows precise."""
        n_rows, n_columns = X.shape
        if sparse.issparse(X):
            filled = np.bincount(X.indices, minlength=n_columns)
        else:
            filled = np.count_nonzero(X, axis=0)
        fills = filled / max(n_rows, 1)
        least = _NARROW_FILL if np.count_nonzero(fills >= _NARROW_FILL) <= NARROW else _DENSE_FILL
        columns = np.flatnonzero(all_dense | (fills >= least))
        if not centred or not len(columns):
            return cls(columns, np.zeros(len(columns)))
        # A median, since one wild value would drag a mean away from all the other rows.
        count = min(_ROWS_FOR_CENTRE, max(_CELLS_FOR_CENTRE // len(columns), _FEWEST_FOR_CENTRE))
        sample = as_dense(X[:: max(n_rows // count, 1)][:, columns])
        return cls(columns, np.sort(sample, axis=0)[len(sample) // 2])

    @classmethod
    def for_kernel(cls, kernel: Kernel, X: Features, *, sums_to_zero: bool = True) -> "PointLayout":
        """Centred if the kernel allows it. A linear one needs coefficients that sum to zero."""
        centred = kernel.allows_centring and (sums_to_zero or not kernel.is_linear)
        return cls.around(X, centred=centred, all_dense=kernel.is_learned)

    def place(self, X: Features) -> Points:
        all_dense = len(self.dense_columns) == X.shape[1]
        dense = np.subtract(
            as_dense(X if all_dense else X[:, self.dense_columns]), self.centre, order="C"
        )
        return Points.of(dense, None if all_dense else self._sparse_part(X))

    def origin(self, n_features: int) -> Points:
        """Where a row of zeros lies."""
        return self.place(sparse.csr_matrix((1, n_features)))

    def offsets(self, kernel: Kernel, points: Points) -> Floats:
        """What a unit of each point's coefficient adds to an intercept, as the origin has moved."""
        return -(points.dense @ self.centre) if kernel.is_linear else np.zeros(len(points))

    def _sparse_part(self, X: Features) -> sparse.csr_array:
        is_sparse = np.ones(X.shape[1], dtype=bool)
        is_sparse[self.dense_columns] = False
        if sparse.issparse(X):
            return sparse.csr_array(X)[:, np.flatnonzero(is_sparse)]
        rows, columns = np.divmod(np.flatnonzero((X != 0) & is_sparse), X.shape[1])
        starts = np.searchsorted(rows, np.arange(len(X) + 1))
        renumbered = np.cumsum(is_sparse) - 1
        shape = (len(X), np.count_nonzero(is_sparse))
        return sparse.csr_array((X[rows, columns], renumbered[columns], starts), shape=shape)


def for_each_tile(
    kernel: Kernel, left: Points, right: Points, use: TileUser, workers: Workers, *, exact: bool
) -> None:
    """Call `use(rows, columns, tile)` until all of `left` has met all of `right`.

    A tile holds the inner products or distances that the kernel is a function of, or the
    Tanimoto kernel's own values. `exact` distances are right however far the points are from the
    origin, but slow.

    Calls for the same rows come one after another, from left to right, so `use` may accumulate
    without a lock and gets the same sums on any number of threads. It may overwrite the tile.
    """
    if kernel.is_learned:
        _for_each_learned_tile(left, right, use, workers)
    elif isinstance(kernel, Tanimoto):

        def use_values(rows: slice, columns: slice, tile: Floats) -> None:
            _products_to_tanimoto(tile, left.norms[rows], right.norms[columns])
            use(rows, columns, tile)

        _for_each_plain_tile(left, right, use_values, workers, power=0, by_differences=False)
    else:
        _for_each_plain_tile(
            left, right, use, workers, power=kernel.distance_power, by_differences=exact
        )


def _for_each_plain_tile(
    left: Points,
    right: Points,
    use: TileUser,
    workers: Workers,
    *,
    power: int,
    by_differences: bool,
) -> None:
    """Inner products if `power` is 0, or else distances. The power 1 needs `by_differences`."""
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


@fused
def _products_to_tanimoto(tile: Floats, row_norms: Floats, column_norms: Floats) -> None:
    for i in range(len(row_norms)):
        own = row_norms[i]
        for k in range(len(column_norms)):
            union = own + column_norms[k] - tile[i, k]
            tile[i, k] = 1.0 if union == 0 else tile[i, k] / union


def _for_each_learned_tile(left: Points, right: Points, use: TileUser, workers: Workers) -> None:
    """Tiles of the learned kernel's distance, which is 1 minus the mean of its two kernels."""

    def fill_panel(columns: slice) -> None:
        panel, width = _by_feature(right.dense[columns]), columns.stop - columns.start

        def fill(rows: slice) -> None:
            workers.check()
            tile = np.empty((rows.stop - rows.start, width), left.dense.dtype)
            _mix(left.dense[rows], panel, tile)
            use(rows, columns, tile)

        workers.map(fill, even_slices(len(left), 2 * _TILE_ENTRIES // width))

    for columns in panels_of(len(right)) if len(left) else ():
        fill_panel(columns)


def _by_feature(points: Floats) -> Floats:
    """In whole lines. An odd number of them spreads a column over the cache's sets."""
    found = aligned_empty((points.shape[1], (-(-len(points) // RUN) | 1) * RUN), points.dtype, 64)
    found[:, : len(points)], found[:, len(points) :] = points.T, 0
    return found


_laplacian, _matern = compiled_decay(Laplacian.decay), compiled_decay(Matern.decay)


@fused
def _mix(rows: Floats, by_feature: Floats, tile: Floats) -> None:
    """The first half of the features are the Laplacian's, and the second the Matern's."""
    half, width, real, zero = len(by_feature) // 2, by_feature.shape[1], rows.dtype, np.float32(0)
    own, norms = empty((2 * half, _ROWS_AT_A_TIME), real), empty(width, real)
    sums, squares = empty((_ROWS_AT_A_TIME, width), real), empty((_ROWS_AT_A_TIME, width), real)
    for f in range(half):
        for k in range(width):
            norms[k] = (norms[k] if f else zero) + by_feature[half + f, k] ** 2
    for first in range(0, len(rows), _ROWS_AT_A_TIME):
        count = min(_ROWS_AT_A_TIME, len(rows) - first)
        for i in range(count):
            norm = real.type(0)
            for f in range(half):
                value = rows[first + i, half + f]
                own[f, i], own[half + f, i] = rows[first + i, f], -2 * value
                norm += value * value
            for k in range(width):
                sums[i, k], squares[i, k] = zero, norm + norms[k]
        add_pairwise(own[:half], by_feature, sums[:count], np.bool_(True))
        add_pairwise(own[half:], by_feature[half:], squares[:count], np.bool_(False))
        for i in range(count):
            for k in range(tile.shape[1]):
                smooth = _matern(squares[i, k] if squares[i, k] > zero else zero)
                tile[first + i, k] = np.float32(-0.5) * (_laplacian(sums[i, k]) + smooth)
