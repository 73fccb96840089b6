"""Kernels that the user computes: a precomputed matrix, or a function of two sets of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmtune.arrays import Features, Floats, is_sparse
from svmtune.deferred import deferred
from svmtune.kernels.kernel import Kernel, rounded_median

_stored = deferred("svmtune.kernels.stored")

_ASYMMETRY = 1e-5
_SAMPLED_ROWS = 100


class GivenKernel(Kernel):
    """It has no formula of ours, so its matrix is always stored whole."""

    may_be_indefinite = True

    @classmethod
    def parameters(cls) -> tuple[str, ...]:
        return ()

    def between(self, rows: Features, columns: Features) -> Floats:
        """Of shape (rows, columns)."""
        raise NotImplementedError

    def plainly(self, rows: Any, vectors: Floats) -> Any:
        return self.between(rows, vectors)

    def matrix(self, X: Features, memory: int) -> Any:
        """A `StoredMatrix`."""
        given = self.between(X, X)
        values = np.subtract(given, given.T, order="C")
        bound = float(max(given.max(), -given.min()))
        if values.max() > _ASYMMETRY * bound:
            raise ValueError(
                "The kernel matrix of the training rows must be symmetric, and this one is not."
            )
        values *= -0.5
        values += given
        return _stored.StoredMatrix(_stored.Entries.filled(values), bound)

    def typical_value(self, X: Features) -> float:
        """The median squared distance in the kernel's own space."""
        rows = slice(None, None, max(X.shape[0] // _SAMPLED_ROWS, 1))
        values = X[rows, rows] if self.is_precomputed else self.between(X[rows], X[rows])
        return rounded_median((values.diagonal() + values.diagonal()[:, None] - 2 * values).ravel())


class Precomputed(GivenKernel):
    name = "precomputed"
    is_precomputed = True

    def between(self, rows: Features, columns: Features) -> Floats:
        return np.asarray(rows)


@dataclass(frozen=True)
class FunctionKernel(GivenKernel):
    function: Callable[[Features, Features], Any]

    name = "callable"

    def between(self, rows: Features, columns: Features) -> Floats:
        shape = rows.shape[0], columns.shape[0]
        given: Features = self.function(rows, columns) if all(shape) else np.empty(shape)
        values = np.asarray(given.toarray() if is_sparse(given) else given, np.float64)
        if values.shape != shape:
            raise ValueError(
                f"The kernel function must return a matrix of shape {shape}; got {values.shape}."
            )
        if not np.isfinite(values).all():
            raise ValueError("The kernel function returned NaN or infinity.")
        return values

    def matrix(self, X: Features, memory: int) -> Any:
        if (needed := 2 * 8 * X.shape[0] ** 2) > memory:
            raise ValueError(
                f"A kernel function's matrix on {X.shape[0]:,} rows needs {needed / 2**20:,.0f} "
                "MB, which is over the memory limit. Raise memory_limit, or use a built-in kernel."
            )
        return super().matrix(X, memory)
