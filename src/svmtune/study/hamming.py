"""Gaussian kernels of one-hot rows, read from a table and not computed.

Two such rows differ in a whole number of features. One byte holds that count, and 256 values in
float64 give the kernel at any gamma.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmtune.arrays import Features, Floats, Indices
from svmtune.compiled import fused
from svmtune.kernels.kernel import Kernel
from svmtune.kernels.stored import Entries, StoredMatrix
from svmtune.kernels.streamed import StreamedMatrix
from svmtune.kernels.tiles import even_slices
from svmtune.workers import Workers

Counts = NDArray[np.uint8]

_TABLE_SIZE = 256
# In float64, exp(-x) - 1 is exactly -1 from here on.
_VANISHING_EXPONENT = 40.0
_TILE_HEIGHT, _TILE_WIDTH = 128, 1024
_SUMS_PER_TASK = 8192


@dataclass(frozen=True)
class HammingDistances:
    counts: Counts
    """Of shape (training rows, training rows)."""
    test_counts: Counts
    """Of shape (training rows, test rows)."""
    unit: float
    """The squared distance of two rows that differ in one feature."""

    @classmethod
    def of(cls, X: Features, X_test: Features, memory: int) -> "HammingDistances | None":
        """None unless all features are zero or one other value, and the counts fit."""
        both = [sparse.csr_array(each, copy=True) for each in (X, X_test)]
        for each in both:
            each.eliminate_zeros()
        values = np.unique(np.concatenate([each.data for each in both]))
        most_per_row = max(np.diff(each.indptr).max() for each in both)
        if len(values) != 1 or 2 * most_per_row >= _TABLE_SIZE:
            return None
        rows, test_rows = ((each != 0).astype(np.uint8) for each in both)
        if sum(rows.shape) * (rows.shape[0] + test_rows.shape[0]) > memory:
            return None
        unit = float(values[0]) * float(values[0])
        return cls(_counts(rows, rows), _counts(rows, test_rows), unit)

    @property
    def nbytes(self) -> int:
        return self.counts.nbytes + self.test_counts.nbytes

    def least_equivalent(self, gamma: float) -> float:
        """Once the nearest rows' kernel has vanished, a larger gamma gives the same table."""
        is_past = gamma * self.unit > _VANISHING_EXPONENT
        return _VANISHING_EXPONENT / self.unit if is_past else gamma

    def table(self, kernel: Kernel) -> Floats:
        values = self.unit * np.arange(_TABLE_SIZE, dtype=np.float64)
        kernel.apply(values[None])
        return values

    def test_product(
        self, kernel: Kernel, sources: Indices, coefficients: Floats, workers: Workers
    ) -> Floats:
        """K[test rows, sources] @ coefficients, which are of shape (sources, models)."""
        table = self.table(kernel)
        product = np.zeros((coefficients.shape[1], self.test_counts.shape[1]))

        def accumulate(part: slice) -> None:
            workers.check()
            columns = np.arange(part.start, part.stop)
            for some in even_slices(len(sources), _TILE_HEIGHT):
                tile = _look_up(self.test_counts, table, sources[some], columns)
                product[:, part] += coefficients[some].T @ tile

        workers.map(accumulate, even_slices(product.shape[1], _TILE_WIDTH))
        return product.T


@dataclass(frozen=True)
class TabulatedMatrix(StreamedMatrix):
    """The solver takes it as streamed: it stores one block at a time. The rows are distinct."""

    distances: HammingDistances

    @cached_property
    def first_copies(self) -> Indices:
        return np.arange(len(self))

    def on_rows(self, rows: Indices) -> tuple[StreamedMatrix, Indices]:
        return self, rows

    def product(self, targets: Indices, sources: Indices, coefficients: Floats) -> Floats:
        counts, sums = self.distances.counts, np.zeros(len(self))

        def accumulate(part: slice) -> None:
            self.workers.check()
            _add_rows(counts, self._table, sources, coefficients, part.start, sums[part])

        self.workers.map(accumulate, even_slices(len(sums), _SUMS_PER_TASK))
        return sums[targets]

    def block(self, rows: Indices, dtype: type[np.floating]) -> StoredMatrix:
        values = _look_up(self.distances.counts, self._table.astype(dtype), rows, rows)
        return StoredMatrix(Entries.filled(values), self.bound)

    def stored_in(self, room: Floats) -> StoredMatrix:
        """The whole matrix, written over `room`. Fresh memory would cost more than the values."""
        rows, table = np.arange(len(self)), self._table.astype(room.dtype)

        def fill(part: slice) -> None:
            _fill(self.distances.counts, table, rows[part], rows.astype(np.uint32), room[part])

        self.workers.map(fill, even_slices(len(rows), _TILE_HEIGHT))
        return StoredMatrix(Entries.filled(room), self.bound)

    @cached_property
    def _table(self) -> Floats:
        return self.distances.table(self.kernel)


def _counts(left: sparse.csr_array, right: sparse.csr_array) -> Counts:
    """|x| + |z| - 2 x.z, in place. Bytes wrap around on the way, and the result fits."""
    counts: Counts = left @ right.T.toarray(order="C")
    counts *= np.uint8(_TABLE_SIZE - 2)
    counts += np.diff(left.indptr).astype(np.uint8)[:, None]
    counts += np.diff(right.indptr).astype(np.uint8)
    return counts


def _look_up(counts: Counts, table: Floats, rows: Indices, columns: Indices) -> Floats:
    values = np.empty((len(rows), len(columns)), table.dtype)
    _fill(counts, table, rows, columns.astype(np.uint32), values)
    return values


@fused
def _fill(
    counts: Counts, table: Floats, rows: Indices, columns: NDArray[np.uint32], out: Floats
) -> None:
    for i in range(len(rows)):
        row = counts[rows[i]]
        for k in range(len(columns)):
            out[i, k] = table[row[columns[k]]]


@fused
def _add_rows(
    counts: Counts, table: Floats, rows: Indices, weights: Floats, start: int, sums: Floats
) -> None:
    last = len(rows) - 1
    # Four rows a pass, so that the sums are loaded and stored a quarter as often.
    for i in range(0, len(rows), 4):
        a, b = counts[rows[i], start:], counts[rows[min(i + 1, last)], start:]
        c, d = counts[rows[min(i + 2, last)], start:], counts[rows[min(i + 3, last)], start:]
        wa = weights[i]
        wb = weights[i + 1] if i + 1 <= last else 0.0
        wc = weights[i + 2] if i + 2 <= last else 0.0
        wd = weights[i + 3] if i + 3 <= last else 0.0
        for k in range(len(sums)):
            sums[k] += (wa * table[a[k]] + wb * table[b[k]]) + (wc * table[c[k]] + wd * table[d[k]])
