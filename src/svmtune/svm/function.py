"""The middle step of a model: from transformed rows to decision values."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np

from svmtune.arrays import Features, Floats, Indices
from svmtune.kernels.given import GivenKernel
from svmtune.kernels.kernel import Kernel
from svmtune.kernels.points import Frame, Points
from svmtune.kernels.streamed import KernelOverflowError, kernel_product
from svmtune.workers import Workers


@dataclass(frozen=True)
class DecisionFunction:
    """`sum(coefficient * k(vector, row)) + intercept`, once for each pair of classes.

    The vectors are grouped by class. In the pair (i, j), class i's vectors use row j - 1 of
    `coefficients`, and class j's use row i. Any other task has one group, and a row for each
    of its outputs.
    """

    kernel: Kernel
    vectors: Features
    """Of shape (vectors, features), after the model's transforms."""
    group_sizes: Indices
    coefficients: Floats
    """Of shape (groups - 1, vectors), or (outputs, vectors)."""
    intercepts: Floats
    """Of shape (pairs,)."""

    def decide(self, X: Features, workers: Workers) -> Floats:
        """Of shape (rows, pairs). A precomputed X has a column for each vector."""
        if isinstance(self.kernel, GivenKernel):
            sums = self._combine(self.kernel.between(X, self.vectors))
        else:
            sums = self._expand(self._frame.place(X), workers)
        decisions = sums + self._constants
        if not np.isfinite(decisions).all():
            raise KernelOverflowError(self.kernel)
        return decisions

    def weights(self) -> Floats:
        """The linear kernel's w, of shape (pairs, features)."""
        return self._combine(self.vectors.T).T

    def _combine(self, values: Features) -> Floats:
        """From a value for each vector, (rows, vectors), to each pair's sum, (rows, pairs)."""
        return _by_pair([values[:, run] @ self.coefficients[:, run].T for run in self._runs])

    def _expand(self, points: Points, workers: Workers) -> Floats:
        return _by_pair(
            [kernel_product(self.kernel, points, *term, workers) for term in self._terms]
        )

    @property
    def _runs(self) -> list[slice]:
        """Of vectors that serve the same pairs. With two classes, that is all of them."""
        if len(self.group_sizes) <= 2:
            return [slice(None)]
        return [slice(*run) for run in pairwise([0, *np.cumsum(self.group_sizes)])]

    @cached_property
    def _frame(self) -> Frame:
        is_one_class = len(self.coefficients) == 1 and (self.coefficients > 0).all()
        return self.kernel.frame(self.vectors, sums_to_zero=not is_one_class)

    @cached_property
    def _terms(self) -> list[tuple[Points, Floats]]:
        return [
            _merged(self._frame.place(self.vectors[run]), self.coefficients[:, run].T)
            for run in self._runs
        ]

    @cached_property
    def _constants(self) -> Floats:
        """The intercepts, allowing for the linear kernel being evaluated from a moved origin."""
        if not self.kernel.is_linear:
            return self.intercepts
        origin = self._frame.origin(self.vectors.shape[1])
        return self.intercepts - self._expand(origin, Workers()).ravel()


def _by_pair(by_group: list[Floats]) -> Floats:
    if len(by_group) == 1:
        return by_group[0]
    pairs = combinations(range(len(by_group)), 2)
    return np.column_stack([by_group[i][:, j - 1] + by_group[j][:, i] for i, j in pairs])


def _merged(points: Points, coefficients: Floats) -> tuple[Points, Floats]:
    """Equal vectors as one, with the sum of their coefficients."""
    distinct, places = np.unique(points.first_copies(), return_inverse=True)
    sums = np.zeros((len(distinct), coefficients.shape[1]))
    np.add.at(sums, places, coefficients)
    return points.take(distinct), sums
