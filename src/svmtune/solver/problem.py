"""The quadratic program, its solution, and starts that are near one."""

from dataclasses import dataclass

import numpy as np

from svmtune.model.model import Status
from svmtune.runtime.arrays import Floats, Indices
from svmtune.runtime.compiled import borrowing, brief, compiled
from svmtune.solver.working_set import bias_of, extremes

Expansion = tuple[Indices, Floats]
"""Support vectors' rows in the kernel matrix, and their coefficients."""

_JUST_INSIDE = 1e-12

# Where most support vectors are free, C hardly matters and the old values are the better start.
_BOUNDED_SHARE_THAT_SCALES = 0.25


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
    total: float | None = None
    """If given, the variables above zero sum to this, and any below zero to its negative."""
    is_scale_free: bool = False
    """Whether two sums alone set the size of `beta`, which is then scaled to a margin of 1."""

    @property
    def has_two_sums(self) -> bool:
        return self.total is not None and bool(self.lower.any())

    @property
    def net(self) -> float:
        """`sum(beta)`, which is zero unless there is a `total` and only one side."""
        return 0.0 if self.total is None or self.has_two_sums else self.total

    @property
    def signs(self) -> Floats:
        """Each variable's side of zero."""
        return np.where(self.upper > 0, 1.0, -1.0)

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
    shift: float = 0.0
    """With two sums, `residual` also holds this times each variable's sign."""
    rounding: float = 0.0
    """How far another sum of a decision value's terms may differ from this solve's."""

    @property
    def bias(self) -> float:
        point = self.beta, self.residual, self.problem.lower, self.problem.upper
        if not self.problem.net:
            return bias_of(*point)
        # The free variables' rows lie on the boundary itself. Put them all just inside it, or else
        # the solver's last digits would decide which of them are outliers.
        inside = max(bias_of(*point), extremes(*point)[0])
        return inside + _JUST_INSIDE * float(np.abs(self.residual).max()) + self.rounding

    @property
    def expansion(self) -> Expansion:
        support = (self.beta != 0).nonzero()[0]
        return self.problem.rows[support], self.beta[support]


def warm_start(problem: Problem, earlier: Solution, *, same_kernel: bool) -> Start:
    """A feasible start from a solution on the same rows, with other bounds, targets or kernel.

    Scaling keeps the sum at zero and takes the variables on a bound to the new bound. On the same
    kernel it also gives the residual without touching the matrix.
    """
    old, beta = earlier.problem, np.empty(len(problem.rows))
    factor = rescale(earlier.beta, old.lower, old.upper, problem.lower, problem.upper, beta)
    if not same_kernel:
        return Start(beta)
    return Start(beta, problem.target - factor * (old.target - earlier.residual))


def start_near(problem: Problem, earlier: Expansion) -> Start:
    """A feasible start from any coefficients, such as those of a fit to some of the rows."""
    coefficients = np.bincount(*earlier, minlength=problem.rows.max(initial=0) + 1)
    beta = coefficients[problem.rows].astype(np.float64).clip(problem.lower, problem.upper)
    excess = beta.sum()
    heavier = beta * excess > 0
    if abs(excess) > 1e-13 * np.abs(beta).sum():
        beta[heavier] *= 1 - excess / beta[heavier].sum()
    return Start(beta)


@brief
@borrowing
@compiled
def rescale(
    old: Floats, old_lower: Floats, old_upper: Floats, lower: Floats, upper: Floats, out: Floats
) -> float:
    """Write the old values, scaled to the new bounds, to `out`. Returns the factor."""
    factor, support, bounded = np.inf, 0, 0
    for k in range(len(old)):
        if old[k] != 0:
            factor = min(factor, (upper[k] if old[k] > 0 else lower[k]) / old[k])
            support += 1
            bounded += old[k] == old_upper[k] or old[k] == old_lower[k]
    if bounded <= _BOUNDED_SHARE_THAT_SCALES * support or factor == np.inf:
        factor = min(factor, 1.0)
    for k in range(len(old)):
        bound = upper[k] if old[k] > 0 else lower[k]
        out[k] = bound if old[k] != 0 and old[k] * factor / bound > 1 - 1e-14 else old[k] * factor
    return factor
