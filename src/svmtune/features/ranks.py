"""Replacing values by their ranks, which tames heavy tails and outliers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from svmtune.arrays import Features, Floats, Indices
from svmtune.features.scaling import ColumnSummary
from svmtune.features.transform import Examples, Transform

_KNOTS = 65


@dataclass(frozen=True)
class Ranks(Transform):
    """For each of `columns`, a line through the points (values, ranks), level at both ends."""

    columns: Indices
    values: Floats
    ranks: Floats
    """Both are of shape (columns, knots)."""

    kind = "ranks"

    @classmethod
    def fit(cls, X: Features, setting: None, examples: Examples) -> Self:
        """Two-valued and mostly empty columns are left as they are."""
        summary = ColumnSummary.of(X)
        columns = np.flatnonzero(summary.well_filled() & ~summary.two_valued())
        ordered = np.sort(_dense_columns(X, columns), axis=0).T
        values = ordered[:, np.linspace(0, X.shape[0] - 1, _KNOTS).round().astype(int)]
        ranks = np.zeros_like(values)
        for k, column in enumerate(ordered):  # Ties share the middle of their ranks.
            ranks[k] = sum(column.searchsorted(values[k], side) for side in ("left", "right"))
        return cls(columns, np.ascontiguousarray(values), ranks / (2 * X.shape[0]))

    def apply(self, X: Features) -> Features:
        ranked = _dense_columns(X, self.columns)
        for k in range(len(self.columns)):
            ranked[:, k] = np.interp(ranked[:, k], self.values[k], self.ranks[k])
        if not sparse.issparse(X):
            X = X.copy()
            X[:, self.columns] = ranked
            return X
        others = X.copy()
        others.data[np.isin(X.indices, self.columns)] = 0
        starts = np.arange(X.shape[0] + 1) * len(self.columns)
        return others + sparse.csr_matrix(
            (ranked.ravel(), np.tile(self.columns, X.shape[0]), starts), X.shape
        )


def _dense_columns(X: Features, columns: Indices) -> Floats:
    return np.asarray(X[:, columns].toarray() if sparse.issparse(X) else X[:, columns])
