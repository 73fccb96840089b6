"""Replaces values by their ranks, which tames heavy tails: alone, or for the learned kernel."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from svmtune.model.transforms import (
    Columns,
    Examples,
    Shape,
    Transform,
    dense_columns,
    interpolated,
    with_columns,
)
from svmtune.model.transforms.scaling import ColumnSummary
from svmtune.runtime.arrays import Features, Floats, is_sparse

_KNOTS = 65
_SOFT_LIMIT = 6.0  # In standard deviations.
_FAR = 1e100


@dataclass(frozen=True)
class Ranks(Transform):
    """For each of `columns`, a line through the points (values, ranks), level at both ends."""

    columns: Columns
    values: Annotated[Floats, Shape("columns", "knots")]
    ranks: Annotated[Floats, Shape("columns", "knots")]

    kind = "ranks"

    @classmethod
    def fit(cls, X: Features, setting: None, examples: Examples) -> Self:
        """Two-valued and mostly empty columns are left as they are."""
        summary = ColumnSummary.of(X)
        columns = np.flatnonzero(summary.well_filled() & ~summary.two_valued())
        return cls(columns, *knots_of(dense_columns(X, columns)))

    def apply(self, X: Features) -> Features:
        if not len(self.columns):
            return X
        ranked = interpolated(dense_columns(X, self.columns), self.values, self.ranks)
        return with_columns(X, self.columns, ranked)

    def is_valid(self, width: int) -> bool:
        return int(self.values.shape[1]) > 0


def knots_of(X: Floats) -> tuple[Floats, Floats]:
    """Each column's quantiles, and their ranks from 0 to 1."""
    ordered = np.sort(X, axis=0).T
    values = ordered[:, np.linspace(0, len(X) - 1, _KNOTS).round().astype(int)]
    ranks = np.zeros_like(values)
    for k, column in enumerate(ordered):  # Ties share the middle of their ranks.
        ranks[k] = sum(column.searchsorted(values[k], side) for side in ("left", "right"))
    return np.ascontiguousarray(values), np.ascontiguousarray(ranks / (2 * len(X)))


@dataclass(frozen=True)
class Embedding(Transform):
    """A row becomes its `columns`' ranks, and then their softly clipped values times `mixing`.

    These are the rows that the learned kernel sees, and `training.metric` learns them. They are
    dense, and leave out all other columns.
    """

    columns: Columns
    values: Annotated[Floats, Shape("columns", "knots")]
    ranks: Annotated[Floats, Shape("columns", "knots")]
    """As in `Ranks`, but stretched where a feature matters."""
    offset: Annotated[Floats, Shape("columns")]
    spread: Annotated[Floats, Shape("columns", finite=False, positive=True)]
    mixing: Annotated[Floats, Shape("columns", "columns")]

    kind = "embedding"
    uses_labels = True

    def apply(self, X: Features) -> Features:
        ranks, values = self.ranks_and_values(X)
        return np.hstack([ranks, values @ self.mixing])

    def width_after(self, width: int) -> int:
        return 2 * len(self.columns)

    def is_valid(self, width: int) -> bool:
        return int(self.values.shape[1]) > 0

    def ranks_and_values(self, X: Features) -> tuple[Floats, Floats]:
        """The two halves of the output, before the values are mixed."""
        if not is_sparse(X):
            chosen = dense_columns(X, self.columns)
            scaled = _softly_clipped((chosen - self.offset) / self.spread)
            return interpolated(chosen, self.values, self.ranks), scaled
        ranks, scaled = (
            view.repeat(X.shape[0], 0) for view in self.ranks_and_values(np.zeros((1, X.shape[1])))
        )
        filled = X[:, self.columns].tocsc()
        for k, run in enumerate(map(slice, filled.indptr[:-1], filled.indptr[1:])):
            rows, values = filled.indices[run], filled.data[run]
            ranks[rows, k] = np.interp(values, self.values[k], self.ranks[k])
            scaled[rows, k] = _softly_clipped((values - self.offset[k]) / self.spread[k])
        return ranks, scaled


def _softly_clipped(values: Floats) -> Floats:
    values = values.clip(-_FAR, _FAR)
    clipped: Floats = values / np.sqrt(1 + (values / _SOFT_LIMIT) ** 2)
    return clipped
