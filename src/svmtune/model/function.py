"""The middle step of a model: from transformed rows to decision values."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from svmtune.model.kernels import GivenKernel, Kernel, KernelOverflowError
from svmtune.runtime.arrays import Features, Floats, Indices, sparse

MOST_GROUPS_APART = 32
"""With more groups, an evaluator takes all vectors at once, which saves a call for each group."""
_FEWEST_ROWS, _ROWS_PER_CHUNK, _VALUES_PER_CHUNK = 16, 4096, 2**21


class Evaluator(Protocol):
    """A faster way than NumPy's to a function's decision values, such as `CompiledEvaluator`."""

    def __call__(self, function: "DecisionFunction", X: Features, is_rough: bool = False) -> Floats:
        """If it `is_rough`, a few digits will do."""


@functools.lru_cache(maxsize=4)
def pairs_of(n_classes: int) -> tuple[Indices, Indices]:
    """Each pair's first class, and its second."""
    first, second = np.triu_indices(n_classes, 1)
    first.flags.writeable = second.flags.writeable = False
    return first, second


def pair_number(one: ArrayLike, other: ArrayLike, n_classes: int) -> Indices:
    """The place of the pair of these two classes, whichever of them comes first."""
    first, second = np.minimum(one, other), np.maximum(one, other)
    return np.asarray(first * (2 * n_classes - first - 3) // 2 + second - 1)


@dataclass(frozen=True, eq=False)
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

    def decide(self, X: Features, evaluator: Evaluator | None = None) -> Floats:
        """The decision values, of shape (rows, pairs). A precomputed X has a column a vector.

        Without an `evaluator` it uses NumPy, and holds every row's kernel values at once.
        """
        if not self.vectors.shape[0]:
            return np.tile(self.intercepts, (X.shape[0], 1))
        decisions: Floats
        if evaluator is None or isinstance(self.kernel, GivenKernel):
            decisions = self.combine(self.kernel.between(X, self.vectors)) + self.intercepts
        else:
            decisions = evaluator(self, X)
        if not np.isfinite(decisions).all():
            raise KernelOverflowError(self.kernel)
        return decisions

    def chunks(self, X: Features, memory: float = math.inf) -> Iterator[slice]:
        """Slices of these rows, each so short that an evaluator needs a few megabytes for it."""
        width = 2 * len(self.intercepts) + X.size // max(X.shape[0], 1)
        width += self.vectors.shape[0] * (len(self.runs) > MOST_GROUPS_APART)
        size = min(
            _ROWS_PER_CHUNK, max(int(min(memory / 64, _VALUES_PER_CHUNK)) // width, _FEWEST_ROWS)
        )
        return (slice(first, first + size) for first in range(0, X.shape[0], size))

    def weights(self) -> Floats:
        """The linear kernel's w, of shape (pairs, features)."""
        return self.combine(self.vectors.T).T

    def sums(self) -> Floats:
        """The sum of each pair's coefficients, which is zero for most models."""
        return self.combine(np.ones((1, self.vectors.shape[0]))).ravel()

    def constants(self) -> Floats:
        """The intercepts that go with the kernel's whole values, `offset` included."""
        return self.intercepts - self.kernel.offset * self.sums()

    def by_pair(self) -> Floats:
        """Every vector's coefficient in every pair, of shape (vectors, pairs)."""
        return self.combine(sparse.identity(self.vectors.shape[0], format="csr"))

    def combine(self, values: Features) -> Floats:
        """From a value for each vector, (rows, vectors), to each pair's sum, (rows, pairs)."""
        return pair_sums([self.coefficients[:, run] @ values[:, run].T for run in self.runs])

    @cached_property
    def runs(self) -> list[slice]:
        """The slices of vectors that serve the same pairs. With two classes there is one."""
        if len(self.group_sizes) <= 2:
            return [slice(None)]
        return [slice(*run) for run in pairwise([0, *np.cumsum(self.group_sizes)])]


def pair_sums(by_group: list[Floats]) -> Floats:
    """From each group's sums, (lines of `coefficients`, rows), to each pair's, (rows, pairs)."""
    if len(by_group) == 1:
        return by_group[0].T
    sums, (first, second) = np.stack(by_group), pairs_of(len(by_group))
    return np.asarray(sums[first, second - 1] + sums[second, first]).T
