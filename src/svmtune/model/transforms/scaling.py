"""Shifts and stretches each feature, alike for dense and sparse rows. Sparse ones stay sparse."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from svmtune.model.transforms import Examples, Plane, Shape, Transform, column_moments, filled_cells
from svmtune.runtime.arrays import Features, Floats, Mask, as_dense, is_sparse, sparse

# A column with fewer non-zeros than this is never shifted, as that would fill it.
_WELL_FILLED = 0.2
_ROUNDING = 16 * float(np.finfo(np.float64).eps)
# Allows for values that were written with a few digits only.
_UNIT_LENGTH_WITHIN = 1e-3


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
    """Multiplies each feature by its weight, which `training.screening` learns."""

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
