"""Replacing values by their ranks, which tames heavy tails and outliers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from svmtune.model.transforms.base import Examples, Transform, dense_columns, with_columns
from svmtune.model.transforms.scaling import ColumnSummary
from svmtune.runtime.arrays import Features, Floats, Indices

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
        return cls(columns, *knots_of(dense_columns(X, columns)))

    def apply(self, X: Features) -> Features:
        ranked = interpolated(dense_columns(X, self.columns), self.values, self.ranks)
        return with_columns(X, self.columns, ranked)


def knots_of(X: Floats) -> tuple[Floats, Floats]:
    """Each column's quantiles, and their ranks from 0 to 1."""
    ordered = np.sort(X, axis=0).T
    values = ordered[:, np.linspace(0, len(X) - 1, _KNOTS).round().astype(int)]
    ranks = np.zeros_like(values)
    for k, column in enumerate(ordered):  # Ties share the middle of their ranks.
        ranks[k] = sum(column.searchsorted(values[k], side) for side in ("left", "right"))
    return np.ascontiguousarray(values), np.ascontiguousarray(ranks / (2 * len(X)))


def interpolated(X: Floats, values: Floats, ranks: Floats) -> Floats:
    ranked = np.empty(X.shape)
    for k in range(X.shape[1]):
        ranked[:, k] = np.interp(X[:, k], values[k], ranks[k])
    return ranked
