"""What a `Trainer` may ask of a solver's backend, and how solutions become a decision function."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from svmtune.model.function import DecisionFunction, pairs_of
from svmtune.model.kernels import Kernel
from svmtune.model.model import SolveReport, Status
from svmtune.runtime.arrays import Floats, Indices
from svmtune.runtime.clock import working_clock
from svmtune.runtime.threads import Resources
from svmtune.solver.evaluator import CompiledEvaluator
from svmtune.solver.problem import Expansion
from svmtune.training.data import Data, Split
from svmtune.training.params import Params

WarmStart = list[Expansion]
"""For each pair of classes, coefficients near its solution, by their rows in the user's arrays."""


class SolveFailed(ValueError):
    """These parameters give no model. A search goes on without them."""


@dataclass(frozen=True)
class Fold:
    """What a model that was trained on a split's training rows makes of its test rows."""

    decisions: Floats
    """Of shape (test rows, pairs), or as the task has `condensed` them."""
    sv_rate: float
    status: Status
    seconds: float = 0.0


@dataclass
class Backend(ABC):
    """Bound to rows that are already transformed, so it may keep anything between calls.

    The parameters that it gets have a numeric gamma.
    """

    data: Data
    resources: Resources

    @abstractmethod
    def fit(
        self, params: Params, start: WarmStart | None
    ) -> tuple[DecisionFunction, Indices, SolveReport]:
        """On all rows: the function, the row that each of its vectors is, and how it went."""

    def cross_predict(self, params: Params) -> list[Fold]:
        """One for each of the data's splits. By default each is a `fit` of its own."""
        return [self._refitted(split, params) for split in self.data.splits]

    @abstractmethod
    def cost(self, n_rows: int, sv_rate: float, seconds: float) -> float:
        """The seconds of a `fit`, given one fold's figures on a subsample of `n_rows`.

        It is asked of a backend on the raw rows, so only their number and width may count.
        """

    def warm_start(self, params: Params) -> WarmStart | None:
        """What its cross-validations can contribute to a `fit` on these rows or on more."""
        return None

    def on_training_rows(self, split: Split) -> "Backend":
        return type(self)(replace(self.data, splits=()).take(split.train), self.resources)

    def _refitted(self, split: Split, params: Params) -> Fold:
        began, data, workers = working_clock(), self.data, self.resources.workers
        function, support, report = self.on_training_rows(split).fit(params, None)
        X, tested = data.X[split.test], data.task.take(split.test)
        if data.is_precomputed:
            X = X[:, split.train[support]]

        def decide(rows: slice) -> Floats:
            workers.check()
            return tested.take(rows).condensed(function.decide(X[rows], CompiledEvaluator(workers)))

        decisions = np.concatenate(
            workers.map(decide, list(function.chunks(X, self.resources.memory)))
        )
        sv_rate = len(support) / len(split.train)
        return Fold(decisions, sv_rate, report.status, working_clock() - began)


class Assembly:
    """Gathers a task's solved problems into one function, in any order and from any thread."""

    def __init__(self, data: Data, kernel: Kernel) -> None:
        self._data, self._kernel, task = data, kernel, data.task
        n_lines = task.n_groups - 1 if task.is_paired else task.n_problems
        self._coefficients = np.zeros((n_lines, len(data)))
        self._is_support = np.zeros(len(data), dtype=bool)
        self._figures = np.zeros((6, task.n_problems))
        self._statuses: set[Status] = set()
        self._is_curved_down = False

    def add_terms(self, numbers: Indices, rows: Indices, coefficients: Floats) -> None:
        """For each coefficient, `numbers` has its problem, and `rows` its row in the data."""
        task, is_used = self._data.task, coefficients != 0
        lines, rows = numbers[is_used], rows[is_used]
        if task.is_paired:
            first, second = (side[lines] for side in pairs_of(task.n_groups))
            lines = np.where(task.groups[rows] == first, second - 1, first)
        np.add.at(self._coefficients, (lines, rows), coefficients[is_used])
        self._is_support[rows] = True

    def add_outcome(
        self,
        numbers: Indices,
        status: Status,
        *,
        intercepts: ArrayLike,
        steps: ArrayLike,
        gaps: ArrayLike,
        objectives: tuple[ArrayLike, ArrayLike, ArrayLike],
        is_curved_down: bool = False,
    ) -> None:
        """The `objectives` are |w|^2, the primal and the dual."""
        if status is Status.UNBOUNDED:
            raise SolveFailed(self._data.task.why_unbounded.format(kernel=self._kernel.name))
        self._figures[:, numbers] = np.vstack([intercepts, steps, gaps, *objectives])
        self._statuses.add(status)
        if is_curved_down:
            self._is_curved_down = True

    def finish(self, C: float) -> tuple[DecisionFunction, Indices, SolveReport]:
        data, kernel, support = self._data, self._kernel, np.flatnonzero(self._is_support)
        sizes, task = np.array([len(support)]), data.task
        if task.is_paired:
            support = support[np.argsort(task.groups[support], kind="stable")]
            sizes = np.bincount(task.groups[support], minlength=task.n_groups)
        coefficients = self._coefficients.take(support, axis=1)
        intercepts, steps, gaps, norms, primal, dual = self._figures
        if not (np.isfinite(coefficients).all() and np.isfinite(intercepts).all()):
            raise SolveFailed(f"The solve overflowed at C = {C:g}. Scale the features, or lower C.")

        not_convex = kernel.may_be_indefinite and bool(self._is_curved_down or (norms < 0).any())
        with np.errstate(divide="ignore"):
            margins = np.where(not_convex, np.nan, 1 / np.sqrt(norms.clip(0)))
        status = Status.worst(list(self._statuses))
        report = SolveReport(
            status, not_convex, steps.astype(np.int64), gaps.clip(0), margins, primal, dual
        )
        vectors = np.empty((len(support), 0)) if kernel.is_precomputed else data.X[support]
        return DecisionFunction(kernel, vectors, sizes, coefficients, intercepts), support, report
