"""The quadratic program that every SVM becomes, and what solving it gives."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from svmtune.arrays import Floats, Indices
from svmtune.solver.working_set import bias_of

Expansion = tuple[Indices, Floats]
"""Support vectors' rows in the kernel matrix, and their coefficients."""


@dataclass(frozen=True)
class Problem:
    """Maximise `target @ beta - beta @ K @ beta / 2` with `sum(beta) = 0` and `beta` in bounds.

    For a classifier, `target` holds the labels as -1 and +1, and `beta` the multipliers times
    their labels. A fold or a class pair is a choice of `rows` in a kernel matrix that all share.
    """

    rows: Indices
    target: Floats
    lower: Floats
    upper: Floats

    def with_C(self, C: float) -> "Problem":
        """With bounds that are `C` times as wide."""
        if np.inf == C:
            return Problem(
                self.rows,
                self.target,
                np.where(self.lower < 0, -C, 0.0),
                np.where(self.upper > 0, C, 0.0),
            )
        return Problem(self.rows, self.target, C * self.lower, C * self.upper)


@dataclass(frozen=True)
class Start:
    """A feasible point, with its residual if that is known."""

    beta: Floats
    residual: Floats | None = None


class Status(StrEnum):
    """How a solve ended, from best to worst."""

    SOLVED = "solved"
    PRECISION_LIMIT = "precision limit"
    WORK_LIMIT = "work limit"
    TIME_LIMIT = "time limit"
    UNBOUNDED = "unbounded"

    @classmethod
    def worst(cls, statuses: "list[Status]") -> "Status":
        return max(statuses, key=list(cls).index)


@dataclass(frozen=True)
class Solution:
    problem: Problem
    beta: Floats
    residual: Floats
    """`target - K @ beta`, which is also the objective's gradient."""
    gap: float
    """The largest violation of the optimality (KKT) conditions by a pair of variables."""
    steps: int
    status: Status
    met_negative_curvature: bool

    @property
    def bias(self) -> float:
        return bias_of(self.beta, self.residual, self.problem.lower, self.problem.upper)

    @property
    def expansion(self) -> Expansion:
        support = (self.beta != 0).nonzero()[0]
        return self.problem.rows[support], self.beta[support]

    @property
    def squared_norm(self) -> float:
        """|w|^2, which is `beta @ K @ beta`."""
        return float(self.beta @ (self.problem.target - self.residual))

    @property
    def dual_objective(self) -> float:
        return float(self.problem.target @ self.beta) - self.squared_norm / 2

    @property
    def primal_objective(self) -> float:
        """|w|^2 / 2 plus each slack times its bound. A hard margin has no slacks to count."""
        miss = self.residual - self.bias
        penalty = np.where(miss > 0, self.problem.upper, self.problem.lower)
        return self.squared_norm / 2 + float(miss @ np.where(np.isfinite(penalty), penalty, 0.0))
