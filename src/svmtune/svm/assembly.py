"""Putting a task's solved problems together, as one decision function and one report."""

import numpy as np
from numpy.typing import ArrayLike

from svmtune.arrays import Floats, Indices
from svmtune.kernels.kernel import Kernel
from svmtune.solver.status import Status
from svmtune.svm.backend import SolveFailed
from svmtune.svm.data import Data
from svmtune.svm.function import DecisionFunction
from svmtune.svm.model import SolveReport
from svmtune.svm.pairs import pairs_of


class Assembly:
    """Problems may be added in any order and from any thread, since each has its own cells."""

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
