"""The transforms that keep a linear model linear: they only shift, stretch, clip or drop features.

Each acts alike on dense and sparse rows, and sparse ones stay sparse.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from svmtune.model.transforms import (
    Columns,
    Examples,
    Plane,
    Shape,
    Transform,
    column_moments,
    dense_columns,
    filled_cells,
    with_columns,
)
from svmtune.runtime.arrays import Features, Floats, Mask, as_dense, is_sparse, sparse

# A column with fewer non-zeros than this is never shifted, as that would fill it.
_WELL_FILLED = 0.2
_ROUNDING = 16 * float(np.finfo(np.float64).eps)
# Allows for values that were written with a few digits only.
_UNIT_LENGTH_WITHIN = 1e-3

# A wild value is this many times as far from the median as the farthest ordinary one.
_GAP, _HUGE_GAP = 5.0, 500.0
# A fence lies twice as far out as any ordinary value, so a code for "missing" stays distinct.
_FENCE = 2.0
_FEWEST_VALUES = 10
_MOST_WILD_ROWS = 0.1
# A group of more different values than this is a part of the data, however far off it is.
_MOST_WILD_VALUES = 6
_MOST_WILD_SHARE = 0.01

_LEAST_FILL = 0.02
_CELLS_PER_BLOCK = 2**20

_NARROW = 2**18


@dataclass(frozen=True)
class Scaling(Transform):
    """Maps each feature x to `(x - offset) / spread`."""

    offset: Annotated[Floats, Shape("features")]
    spread: Annotated[Floats, Shape("features", finite=False, positive=True)]

    kind = "affine"
    is_affine = True

    @classmethod
    def fit(cls, X: Features, method: str | None, examples: Examples | None = None) -> Self:
        """The method "standard" gives unit variance, and "range" the interval [-1, 1].

        "auto" standardises too, except where that would blow up rare values: two-valued columns are
        taken to 0 and 1, and mostly empty ones to a typical non-zero of 1. It follows the
        rows' weights, spares rows of unit length, and ignores a column that does not vary, by
        giving it an infinite spread.
        """
        if method is None or (method == "auto" and _has_unit_rows(X)):
            return cls(np.zeros(X.shape[1]), np.ones(X.shape[1]))
        columns = ColumnSummary.of(X, examples.weights if examples and method == "auto" else None)
        half_range, well_filled = columns.high / 2 - columns.low / 2, columns.well_filled()
        offset, spread = columns.mean, columns.deviation
        if method == "range":
            offset, spread = columns.low + half_range, half_range
        if method == "auto":
            typical = np.hypot(columns.mean, columns.deviation) / np.sqrt(columns.fill.clip(1e-300))
            two_valued = columns.two_valued()
            offset = np.where(two_valued, columns.low, offset)
            spread = np.select([~well_filled, two_valued], [typical, 2 * half_range], spread)
        varies = columns.varies() if method == "standard" else half_range > 0
        offset = np.where(varies, offset, columns.low)  # A mean would carry rounding.
        spread = np.where(varies & (spread > 0), spread, 1.0)
        if method == "auto":
            spread = np.where(columns.varies(), spread, np.inf)
        return cls(np.where(well_filled, offset, 0.0), spread)

    def apply(self, X: Features) -> Features:
        if not is_sparse(X):
            shifted = X - self.offset
            return np.divide(shifted, self.spread, out=shifted)
        shifted = np.flatnonzero(self.offset)
        if len(shifted):
            offsets = sparse.csr_matrix(
                (self.offset[shifted], shifted, [0, len(shifted)]), (1, X.shape[1])
            )
            X = X - offsets[np.zeros(X.shape[0], dtype=int)]
        return sparse.csr_matrix((X.data / self.spread[X.indices], X.indices, X.indptr), X.shape)

    def plane_before(self, plane: Plane) -> Plane:
        weights = plane[0] / self.spread
        return weights, plane[1] - weights @ self.offset


@dataclass(frozen=True)
class Weights(Transform):
    """Multiplies each feature by its weight, which `training.importances` learns."""

    weights: Annotated[Floats, Shape("features")]

    kind = "weights"
    uses_labels = True
    is_affine = True

    def apply(self, X: Features) -> Features:
        if not is_sparse(X):
            return X * self.weights
        return sparse.csr_matrix((X.data * self.weights[X.indices], X.indices, X.indptr), X.shape)

    def plane_before(self, plane: Plane) -> Plane:
        return plane[0] * self.weights, plane[1]


def _has_unit_rows(X: Features) -> bool:
    """Whether all rows but empty ones have length 1, as in tf-idf, whose weights are on purpose."""
    with np.errstate(over="ignore"):
        squares = np.ravel(X.power(2).sum(axis=1)) if is_sparse(X) else np.einsum("ij,ij->i", X, X)
    return bool(squares.any() and (np.abs(squares[squares > 0] - 1) < _UNIT_LENGTH_WITHIN).all())


@dataclass(frozen=True)
class ColumnSummary:
    low: Floats
    high: Floats
    mean: Floats
    deviation: Floats
    fill: Floats

    @classmethod
    def of(cls, X: Features, weights: Floats | None = None) -> "ColumnSummary":
        low, high = (as_dense(ends).ravel() for ends in (X.min(axis=0), X.max(axis=0)))
        # Moments are taken in units of the largest value, whose square might overflow.
        unit = np.maximum(-low, high).clip(np.finfo(np.float64).tiny)
        in_units = Scaling(np.zeros_like(unit), unit).apply(X)
        mean, variance = column_moments(in_units, weights)
        return cls(low, high, mean * unit, np.sqrt(variance) * unit, filled_cells(X) / X.shape[0])

    def varies(self) -> Mask:
        """Whether each column varies by more than rounding."""
        return self.high / 2 - self.low / 2 > _ROUNDING * np.maximum(-self.low, self.high)

    def well_filled(self) -> Mask:
        return self.fill >= _WELL_FILLED

    def two_valued(self) -> Mask:
        """Only a column that sits on its two ends has the largest variance that they allow."""
        widest = np.sqrt(np.abs(self.high - self.mean)) * np.sqrt(np.abs(self.mean - self.low))
        return np.asarray(self.deviation >= (1 - 1e-6) * widest)


@dataclass(frozen=True)
class Fences(Transform):
    """Clips each of `columns` to its `low` and `high`. Only a column with wild values has them."""

    columns: Columns
    low: Annotated[Floats, Shape("columns")]
    high: Annotated[Floats, Shape("columns")]

    kind = "fences"
    is_affine = True  # Between the fences, where all ordinary rows are.

    @classmethod
    def fit(cls, X: Features, setting: None = None, examples: Examples | None = None) -> Self:
        n_rows, found = X.shape[0], []
        candidates = np.flatnonzero(filled_cells(X) >= max(_LEAST_FILL * n_rows, _FEWEST_VALUES))
        for block in np.array_split(candidates, len(candidates) * n_rows // _CELLS_PER_BLOCK + 1):
            found += [(block[k], *ends) for k, *ends in _fences(dense_columns(X, block).T)]
        columns, low, high = np.array(found).reshape(-1, 3).T.copy()
        return cls(columns.astype(np.int64), low, high)

    @property
    def is_idle(self) -> bool:
        return not len(self.columns)

    def apply(self, X: Features) -> Features:
        return with_columns(
            X, self.columns, dense_columns(X, self.columns).clip(self.low, self.high)
        )

    def plane_before(self, plane: Plane) -> Plane:
        return plane


def reach_of(scaled: Features) -> float:
    """The size beyond which a scaled value is wild, for rows that `scaled` is a sample of."""
    return _GAP * float(max(scaled.max(), -scaled.min(), 1.0))


def _fences(columns: Floats) -> list[tuple[int, float, float]]:
    """From an array of shape (columns, rows): each wild column's number and its two fences."""
    ordered = np.sort(np.ascontiguousarray(columns), axis=1)
    n_rows = ordered.shape[1]
    medians = ordered[:, n_rows // 2]
    with np.errstate(over="ignore"):
        distances = np.sort(np.abs(ordered - medians[:, None]), axis=1)
    far = distances[:, n_rows - int(_MOST_WILD_ROWS * n_rows) - 1 :]
    is_gap = (far[:, 1:] / _GAP > far[:, :-1]) & (far[:, :-1] > 0)
    # Wild values of many sizes may leave no one wide gap between them.
    step = min(_MOST_WILD_VALUES, far.shape[1] - 1)
    if step:
        is_gap[:, -step] |= (far[:, -1] / _HUGE_GAP > far[:, -step - 1]) & (far[:, -step - 1] > 0)
    found = []
    for k in np.flatnonzero(is_gap.any(axis=1)):
        # Rows at the median do not count, or a mostly empty column's values would all be wild.
        most_rows = _MOST_WILD_ROWS * np.count_nonzero(distances[k])
        for last in np.flatnonzero(is_gap[k]):
            wild = far[k, last + 1 :]
            few_values = len(np.unique(wild)) <= max(_MOST_WILD_VALUES, _MOST_WILD_SHARE * n_rows)
            if few_values and len(wild) <= most_rows:
                reach = _FENCE * far[k, last]
                found.append((int(k), medians[k] - reach, medians[k] + reach))
                break
    return found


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
