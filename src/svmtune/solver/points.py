"""Rows laid out for pairwise work, the same way whether they came dense or sparse.

Well-filled columns form a dense part, whose inner products come from BLAS. The others form a
sparse part, whose inner products cost only the entries that two rows share.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmtune.model.kernels import Kernel
from svmtune.runtime.arrays import Features, Floats, Indices, as_dense

# BLAS pays a fixed price for a column, and the sparse loop the square of its fill. They meet here.
_DENSE_FILL = 0.2
NARROW = 64
"""Up to so many dense columns have a product that skips zeros, and so they may be emptier."""
_NARROW_FILL = 0.04
_ROWS_FOR_CENTRE = 101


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

    @property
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
        """Their tiles take half the time, and have seven digits."""
        return Points(self.dense.astype(np.float32), self.sparse, self.norms.astype(np.float32))

    def take(self, rows: Indices) -> "Points":
        rest = None if self.sparse is None else self.sparse[rows]
        return Points(self.dense[rows], rest, self.norms[rows])


@dataclass(frozen=True)
class PointLayout:
    """Which columns are dense, and their origin. Points can meet only if they share a layout."""

    dense_columns: Indices
    centre: Floats

    @classmethod
    def around(cls, X: Features, *, centred: bool, all_dense: bool = False) -> "PointLayout":
        """Centring keeps the differences between far-from-origin rows out of the rounding."""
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
        sample = as_dense(X[:: max(n_rows // _ROWS_FOR_CENTRE, 1)][:, columns])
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
