"""Replacing values by their ranks, which tames heavy tails and outliers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from svmtune.arrays import Features, Floats, Indices
from svmtune.features.columns import dense_columns, with_columns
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
        ordered = np.sort(dense_columns(X, columns), axis=0).T
        values = ordered[:, np.linspace(0, X.shape[0] - 1, _KNOTS).round().astype(int)]
        ranks = np.zeros_like(values)
        for k, column in enumerate(ordered):  # Ties share the middle of their ranks.
            ranks[k] = sum(column.searchsorted(values[k], side) for side in ("left", "right"))
        return cls(columns, np.ascontiguousarray(values), ranks / (2 * X.shape[0]))

    def apply(self, X: Features) -> Features:
        ranked = dense_columns(X, self.columns)
        for k in range(len(self.columns)):
            ranked[:, k] = np.interp(ranked[:, k], self.values[k], self.ranks[k])
        return with_columns(X, self.columns, ranked)
