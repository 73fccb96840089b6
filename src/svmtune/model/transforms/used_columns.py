"""Keeps only the columns that a very wide sparse matrix uses, so the others cost nothing."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from svmtune.model.transforms import Columns, Examples, Plane, Transform
from svmtune.runtime.arrays import Features, Floats, is_sparse, sparse

_NARROW = 2**18


@dataclass(frozen=True)
class UsedColumns(Transform):
    """The used columns, and then one for the length of a row in all the others.

    The training rows are zero in the others, so that length is all that a kernel sees of them.
    """

    columns: Columns
    width: int
    power: int
    """The length is taken in the norm of this power."""

    kind = "used columns"
    is_affine = True

    @staticmethod
    def pays_for(X: Features) -> bool:
        return bool(is_sparse(X) and X.shape[1] > max(_NARROW, 2 * X.nnz))

    @classmethod
    def fit(cls, X: Features, power: int, examples: Examples | None = None) -> Self:
        return cls(np.unique(X.indices).astype(np.int64), X.shape[1], power)

    def apply(self, X: Features) -> Features:
        if not is_sparse(X):
            others = X[:, np.delete(np.arange(self.width), self.columns)]
            lengths = (abs(others) ** self.power).sum(axis=1, keepdims=True) ** (1 / self.power)
            return np.hstack([X[:, self.columns], lengths])
        rows, last = sparse.csr_matrix(X), len(self.columns)
        is_used = np.isin(rows.indices, self.columns, kind="sort")
        columns = np.where(is_used, np.searchsorted(self.columns, rows.indices), last)
        values = np.where(is_used, rows.data, np.abs(np.where(is_used, 0, rows.data)) ** self.power)
        folded = sparse.csr_matrix((values, columns, rows.indptr.copy()), (rows.shape[0], last + 1))
        folded.sum_duplicates()
        folded.data[folded.indices == last] **= 1 / self.power
        return folded

    def width_after(self, width: int) -> int:
        return len(self.columns) + 1

    def is_valid(self, width: int) -> bool:
        return self.width == width and self.power in (1, 2)

    def plane_before(self, plane: Plane) -> Plane:
        return self.widened(plane[0]), plane[1]

    def widened(self, values: Floats) -> Floats:
        """From a value for each of its output's columns, along the last axis, to its input's."""
        wide = np.repeat(values[..., -1:], self.width, axis=-1)
        wide[..., self.columns] = values[..., :-1]
        return wide

    def widened_rows(self, X: Features) -> Features:
        """The inverse of `apply`, for rows that have only the used columns."""
        return sparse.csr_matrix(
            (X.data, self.columns[X.indices], X.indptr), (X.shape[0], self.width)
        )
