"""The middle step of a model: from transformed rows to decision values."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from svmtune.model.kernels import GivenKernel, Kernel, KernelOverflowError
from svmtune.runtime.arrays import Features, Floats, Indices, deferred, sparse

if TYPE_CHECKING:
    from svmtune.runtime.threads import Workers
    from svmtune.solver.points import Frame, Points

_streamed, _workers = deferred("svmtune.solver.streamed"), deferred("svmtune.runtime.threads")

_ROUNDING = 1e-9
_FEW_RUNS = 32
_FEWEST_ROWS, _ROWS_PER_CHUNK, _VALUES_PER_CHUNK = 16, 4096, 2**21


@functools.lru_cache(maxsize=4)
def pairs_of(n_classes: int) -> tuple[Indices, Indices]:
    """Each pair's first class, and its second."""
    first, second = np.triu_indices(n_classes, 1)
    first.flags.writeable = second.flags.writeable = False
    return first, second


def pair_number(one: Any, other: Any, n_classes: int) -> Indices:
    """The place of the pair of these two classes, whichever of them comes first."""
    first, second = np.minimum(one, other), np.maximum(one, other)
    return np.asarray(first * (2 * n_classes - first - 3) // 2 + second - 1)


@dataclass(frozen=True)
class DecisionFunction:
    """`sum(coefficient * k(vector, row)) + intercept`, once for each pair of classes.

    The vectors are grouped by class. In the pair (i, j), class i's vectors use row j - 1 of
    `coefficients`, and class j's use row i. Any other task has one group, and a row for each
    of its outputs. So has a compressed model of many classes, with a row for each pair.
    """

    kernel: Kernel
    vectors: Features
    """Of shape (vectors, features), after the model's transforms."""
    group_sizes: Indices
    coefficients: Floats
    """Of shape (groups - 1, vectors), or (outputs, vectors)."""
    intercepts: Floats
    """Of shape (pairs,)."""

    def decide(self, X: Features, workers: Workers | None) -> Floats:
        """Of shape (rows, pairs). A precomputed X has a column for each vector.

        Without `workers` it uses NumPy alone, and X and the vectors must be dense.
        """
        if not self.vectors.shape[0]:
            return np.tile(self.intercepts, (X.shape[0], 1))
        if workers is None or isinstance(self.kernel, GivenKernel):
            decisions = self._combine(self.kernel.plainly(X, self.vectors)) + self.intercepts
        else:
            decisions = self._expand(self._frame.place(X), workers) + self._constants
        if not np.isfinite(decisions).all():
            raise KernelOverflowError(self.kernel)
        return decisions

    def chunks(self, X: Features, memory: float = math.inf) -> Iterator[slice]:
        """Of these rows, each so short that deciding on it takes a few megabytes."""
        width = 2 * len(self.intercepts) + X.size // max(X.shape[0], 1)
        width += self.vectors.shape[0] * (len(self._runs) > _FEW_RUNS)
        size = min(
            _ROWS_PER_CHUNK, max(int(min(memory / 64, _VALUES_PER_CHUNK)) // width, _FEWEST_ROWS)
        )
        return (slice(first, first + size) for first in range(0, X.shape[0], size))

    def weights(self) -> Floats:
        """The linear kernel's w, of shape (pairs, features)."""
        return self._combine(self.vectors.T).T

    def sums(self) -> Floats:
        """Of each pair's coefficients. They are zero for most models."""
        return self._combine(np.ones((1, self.vectors.shape[0]))).ravel()

    def constants(self) -> Floats:
        """The intercepts that go with the kernel's whole values, `offset` included."""
        return self.intercepts - self.kernel.offset * self.sums()

    def by_pair(self) -> Floats:
        """Every vector's coefficient in every pair, of shape (vectors, pairs)."""
        return self._combine(sparse.identity(self.vectors.shape[0], format="csr"))

    def _combine(self, values: Features) -> Floats:
        """From a value for each vector, (rows, vectors), to each pair's sum, (rows, pairs)."""
        return _by_pair([self.coefficients[:, run] @ values[:, run].T for run in self._runs])

    def _expand(self, points: Points, workers: Workers) -> Floats:
        if len(self._runs) > _FEW_RUNS:  # A call for each class would cost more than its values.
            return self._combine(_streamed.kernel_values(self.kernel, points, self._all, workers))
        return _by_pair(
            [
                _streamed.kernel_product(self.kernel, points, *term, workers).T
                for term in self._terms
            ]
        )

    @cached_property
    def _runs(self) -> list[slice]:
        """Of vectors that serve the same pairs. With two classes, that is all of them."""
        if len(self.group_sizes) <= 2:
            return [slice(None)]
        return [slice(*run) for run in pairwise([0, *np.cumsum(self.group_sizes)])]

    @cached_property
    def _frame(self) -> Frame:
        rounding = _ROUNDING * np.abs(self.coefficients).sum()
        return self.kernel.frame(self.vectors, sums_to_zero=np.abs(self.sums()).max() <= rounding)

    @cached_property
    def _all(self) -> Points:
        return self._frame.place(self.vectors)

    @cached_property
    def _terms(self) -> list[tuple[Points, Floats]]:
        reduced = _summed if self.kernel.is_linear else _merged
        return [
            reduced(self._frame.place(self.vectors[run]), self.coefficients[:, run].T)
            for run in self._runs
        ]

    @cached_property
    def _constants(self) -> Floats:
        """The intercepts, allowing for the linear kernel being evaluated from a moved origin."""
        if not self.kernel.is_linear:
            return self.intercepts
        origin = self._frame.origin(self.vectors.shape[1])
        return self.intercepts - self._expand(origin, _workers.Workers()).ravel()


def _by_pair(by_group: list[Floats]) -> Floats:
    """From each group's sums, (lines of `coefficients`, rows), to each pair's, (rows, pairs)."""
    if len(by_group) == 1:
        return by_group[0].T
    sums, (first, second) = np.stack(by_group), pairs_of(len(by_group))
    return np.asarray(sums[first, second - 1] + sums[second, first]).T


def _summed(points: Points, coefficients: Floats) -> tuple[Points, Floats]:
    """For the linear kernel, each column of coefficients makes one vector, its w."""
    return points.combined(coefficients), np.eye(coefficients.shape[1])


def _merged(points: Points, coefficients: Floats) -> tuple[Points, Floats]:
    """Equal vectors as one, with the sum of their coefficients."""
    distinct, places = np.unique(points.first_copies(), return_inverse=True)
    sums = np.zeros((len(distinct), coefficients.shape[1]))
    np.add.at(sums, places, coefficients)
    return points.take(distinct), sums
