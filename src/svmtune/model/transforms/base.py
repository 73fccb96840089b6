"""One step between raw rows and the rows that a kernel sees."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from svmtune.runtime.arrays import Features, Floats, Indices, as_dense, is_sparse, sparse

if TYPE_CHECKING:
    from svmtune.runtime.threads import Workers

Plane = tuple[Floats, Floats]
"""Linear functions of the features: weights of shape (functions, features), and intercepts."""


def filled_cells(X: Features) -> Indices:
    """The number of non-zeros in each column."""
    if is_sparse(X):
        return np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
    return np.asarray(np.count_nonzero(X, axis=0))


def column_moments(X: Features, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """The means and the variances, with a weight for each row."""
    if not is_sparse(X):
        mean = np.average(X, axis=0, weights=weights)
        return mean, np.average((X - mean) ** 2, axis=0, weights=weights)
    total = X.shape[0] if weights is None else weights.sum()
    own = 1.0 if weights is None else weights.repeat(np.diff(X.indptr))

    def mean_over_entries(values: Floats) -> Floats:
        return np.asarray(np.bincount(X.indices, own * values, X.shape[1]) / total)

    mean = mean_over_entries(X.data)
    has_zeros = np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0]
    zeros = has_zeros * (1 - mean_over_entries(np.ones(X.nnz))).clip(0)
    return mean, mean_over_entries((X.data - mean[X.indices]) ** 2) + zeros * mean**2


def column_variances(X: Features) -> Floats:
    return column_moments(X)[1]


def dense_columns(X: Features, columns: Indices) -> Floats:
    """A copy, of shape (rows, columns)."""
    return as_dense(X[:, columns])


def with_columns(X: Features, columns: Indices, values: Floats) -> Features:
    """A copy of X in which `columns` hold `values`."""
    X = X.copy()
    if not is_sparse(X):
        X[:, columns] = values
        return X
    X.data[np.isin(X.indices, columns)] = 0
    starts = np.arange(X.shape[0] + 1) * len(columns)
    return X + sparse.csr_matrix((values.ravel(), np.tile(columns, X.shape[0]), starts), X.shape)


@dataclass(frozen=True)
class Examples:
    """The rows that a transform is fitted on, as they were before any transform."""

    X: Features
    task: Any
    """Their `Task`. Only a transform that `uses_labels` may look at it."""
    workers: Workers
    weights: Floats | None = None
    """The rows' own, if they differ."""
    memo: dict[Any, Any] = field(default_factory=dict)
    """Outlives one fit, for costly findings that do not depend on a transform's setting."""


class Transform(ABC):
    """A frozen dataclass of the arrays that it has learned, which a model file stores by name."""

    kind: ClassVar[str]
    """Its name in a model file."""
    uses_labels: ClassVar[bool] = False
    """If so, a cross-validation fits it again in each fold."""
    is_affine: ClassVar[bool] = False
    """Whether it only shifts and stretches each feature. If so, it has `plane_before`."""

    @classmethod
    @abstractmethod
    def fit(cls, X: Any, setting: Any, examples: Any) -> Self:
        """`X` is the `Examples`' rows after the earlier transforms, or for a layout a table."""

    @abstractmethod
    def apply(self, X: Any) -> Features:
        """Dense and sparse rows give the same values, and sparse rows stay sparse."""

    @property
    def is_idle(self) -> bool:
        """Whether it found nothing to do, and so is left out of the model."""
        return False

    def width_after(self, width: int) -> int:
        return width

    def plane_before(self, plane: Plane) -> Plane:
        """A plane on its output, as one on its input."""
        raise NotImplementedError
