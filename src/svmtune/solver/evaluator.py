"""A fitted model's decision values, from compiled code on several threads."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from svmtune.model.function import MOST_GROUPS_APART, DecisionFunction, pair_sums
from svmtune.runtime.arrays import Features, Floats
from svmtune.runtime.threads import Workers
from svmtune.solver.points import PointLayout, Points
from svmtune.solver.streamed import kernel_product, kernel_values

_ROUNDING = 1e-9


@dataclass(frozen=True)
class CompiledEvaluator:
    """The `Evaluator` to pass to `DecisionFunction.decide`. Rows may be dense or sparse."""

    workers: Workers = field(default_factory=Workers)

    def __call__(self, function: DecisionFunction, X: Features) -> Floats:
        if (vectors := _prepared.get(function)) is None:
            vectors = _prepared[function] = _PreparedVectors(function)
        return vectors.sums(function, vectors.layout.place(X), self.workers) + vectors.intercepts


class _PreparedVectors:
    """A function's vectors as `Points`. A reference to the function would keep it alive."""

    def __init__(self, function: DecisionFunction) -> None:
        kernel, vectors, coefficients = function.kernel, function.vectors, function.coefficients
        sums_to_zero = np.abs(function.sums()).max() <= _ROUNDING * np.abs(coefficients).sum()
        self.layout = PointLayout.for_kernel(kernel, vectors, sums_to_zero=sums_to_zero)
        self._all: Points | None = None
        self._by_group: list[tuple[Points, Floats]] = []
        if len(function.runs) > MOST_GROUPS_APART:
            self._all = self.layout.place(vectors)
        else:
            reduced = _summed if kernel.is_linear else _merged
            self._by_group = [
                reduced(self.layout.place(vectors[run]), coefficients[:, run].T)
                for run in function.runs
            ]
        self.intercepts = function.intercepts
        if kernel.is_linear:  # The layout may have moved the origin.
            origin = self.layout.origin(vectors.shape[1])
            self.intercepts = self.intercepts - self.sums(function, origin, Workers()).ravel()

    def sums(self, function: DecisionFunction, rows: Points, workers: Workers) -> Floats:
        """The decision values without the intercepts, of shape (rows, pairs)."""
        kernel = function.kernel
        if self._all is not None:
            return function.combine(kernel_values(kernel, rows, self._all, workers))
        return pair_sums(
            [kernel_product(kernel, rows, *group, workers).T for group in self._by_group]
        )


_prepared: WeakKeyDictionary[DecisionFunction, _PreparedVectors] = WeakKeyDictionary()


def _summed(points: Points, coefficients: Floats) -> tuple[Points, Floats]:
    """For the linear kernel, each column of coefficients makes one vector, its w."""
    return points.combined(coefficients), np.eye(coefficients.shape[1])


def _merged(points: Points, coefficients: Floats) -> tuple[Points, Floats]:
    """Equal vectors as one, with the sum of their coefficients."""
    distinct, places = np.unique(points.first_copies(), return_inverse=True)
    sums = np.zeros((len(distinct), coefficients.shape[1]))
    np.add.at(sums, places, coefficients)
    return points.take(distinct), sums
