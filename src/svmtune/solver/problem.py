"""The quadratic program and its solution, starts that are near one, and smaller forms of it."""

from dataclasses import dataclass, replace

import numpy as np

from svmtune.model.model import Status
from svmtune.runtime.arrays import Floats, Indices
from svmtune.solver.ascent import bias_of, extremes

Expansion = tuple[Indices, Floats]
"""Support vectors' rows in the kernel matrix, and their coefficients."""

_JUST_INSIDE = 1e-12

# As a share of a typical box times the kernel. Float64 cannot resolve `tol` in a thinner one.
_THINNEST_MARGIN = 1e-9
_THINNING = 6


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
        """The same problem with bounds that are `C` times as wide."""
        if np.inf == C:
            lower, upper = np.where(self.lower < 0, -C, 0.0), np.where(self.upper > 0, C, 0.0)
            return Problem(self.rows, self.target, lower, upper)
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


def start_near(problem: Problem, earlier: Expansion) -> Start:
    """A feasible start from any coefficients, such as those of a fit to some of the rows."""
    coefficients = np.bincount(*earlier, minlength=problem.rows.max(initial=0) + 1)
    beta = coefficients[problem.rows].astype(np.float64).clip(problem.lower, problem.upper)
    excess = beta.sum()
    heavier = beta * excess > 0
    if abs(excess) > 1e-13 * np.abs(beta).sum():
        beta[heavier] *= 1 - excess / beta[heavier].sum()
    return Start(beta)


@dataclass(frozen=True)
class Copies:
    """Merges the variables of equal rows and targets into one, whose box is the sum of theirs."""

    problem: Problem
    order: Indices
    """The problem's variables, with copies next to each other."""
    starts: Indices
    """Where in `order` each run of copies begins."""

    @classmethod
    def of(cls, problem: Problem, first_copy: Indices) -> "Copies":
        """`first_copy` has, for each row of the kernel matrix, the first row that equals it."""
        keys = (problem.upper > 0, problem.target, first_copy[problem.rows])
        order = np.lexsort(keys)
        differs = np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)
        return cls(problem, order, np.flatnonzero(np.r_[True, differs]))

    def merged(self) -> Problem:
        problem, firsts = self.problem, self.order[self.starts]
        return replace(
            problem,
            rows=problem.rows[firsts],
            target=problem.target[firsts],
            lower=self._sums(problem.lower),
            upper=self._sums(problem.upper),
        )

    def merged_start(self, start: Start) -> Start:
        residual = None if start.residual is None else start.residual[self.order[self.starts]]
        return Start(self._sums(start.beta), residual)

    def unmerged(self, solution: Solution) -> Solution:
        """Copies are filled one after another, which makes the fewest support vectors."""
        lengths = np.diff(np.r_[self.starts, len(self.order)])
        run = np.repeat(np.arange(len(self.starts)), lengths)
        total = solution.beta[run]
        merged_box = (solution.problem.upper + solution.problem.lower)[run]
        box = (self.problem.upper + self.problem.lower)[self.order]  # One bound is zero.
        values = np.where(total == merged_box, box, total)
        is_partial = (solution.beta != 0) & (solution.beta != merged_box[self.starts])
        for place in np.flatnonzero(is_partial & (lengths > 1)):
            members = slice(self.starts[place], self.starts[place] + lengths[place])
            values[members] = _filled(solution.beta[place], box[members])
        beta, residual = np.empty_like(values), np.empty_like(values)
        beta[self.order], residual[self.order] = values, solution.residual[run]
        return replace(solution, problem=self.problem, beta=beta, residual=residual)

    def _sums(self, values: Floats) -> Floats:
        return np.add.reduceat(values[self.order], self.starts)


def _filled(total: float, boxes: Floats) -> Floats:
    """Values that sum to `total`, each taken to the end of its box before the next is begun."""
    room = np.abs(boxes)
    taken_before = np.r_[0.0, np.cumsum(room[:-1])]
    return np.asarray(np.sign(total) * np.clip(abs(total) - taken_before, 0, room))


def first_point(problem: Problem, residual: Floats) -> Floats:
    """A feasible point with few variables off zero, since each costs a row of the kernel.

    They are those that `residual`, a guess at the solution's, pulls hardest.
    """
    beta = np.zeros(len(problem.rows))
    assert problem.total is not None
    signs = problem.signs
    order = np.lexsort((_shuffling_keys(problem), -signs * residual))
    for sign, bound in (1, problem.upper), (-1, problem.lower):
        if len(side := order[signs[order] == sign]):
            beta[side] = _filled(sign * problem.total, bound[side])
    return beta


def thinned(problem: Problem) -> Problem:
    """A smaller, rough problem, in which each variable also has the boxes of a few dropped ones."""
    signs, parts = problem.signs, []
    for sign in np.unique(signs):
        side = np.flatnonzero(signs == sign)
        order = side[_shuffling_keys(problem)[side].argsort()]
        starts = np.arange(0, len(order), _THINNING)
        bounds = (np.add.reduceat(bound[order], starts) for bound in (problem.lower, problem.upper))
        parts.append((order[starts], *bounds))
    kept, lower, upper = map(np.concatenate, zip(*parts, strict=True))
    return replace(
        problem, rows=problem.rows[kept], target=problem.target[kept], lower=lower, upper=upper
    )


def _shuffling_keys(problem: Problem) -> Floats:
    """A random key for each row's variables. The first rows of a sorted file all pull one way."""
    return np.random.default_rng(0).random(int(problem.rows.max()) + 1)[problem.rows]


def thinnest_margin(problem: Problem, kernel_bound: float) -> float | None:
    """The margin under which classes count as having none. Only a scale-free problem has one."""
    if not problem.is_scale_free:
        return None
    return (
        _THINNEST_MARGIN * (kernel_bound or 1.0) * float(np.median(problem.upper - problem.lower))
    )


def as_ordinary(solution: Solution, kernel_bound: float) -> Solution:
    """From a problem with two sums to the one that has only `sum(beta) = 0` and the same solution.

    The shift joins the target. It is a regression's negated epsilon, and a classifier's margin.
    """
    problem, status = solution.problem, solution.status
    target, unit = problem.target + solution.shift * problem.signs, 1.0
    if (thinnest := thinnest_margin(problem, kernel_bound)) is not None:
        unit = max(solution.shift, thinnest)
        if unit == thinnest:
            status = Status.worst([status, Status.PRECISION_LIMIT])
    # Where a tube has no width, a row's two variables may pull against each other to fill the sums.
    beta = np.bincount(problem.rows, solution.beta)[problem.rows].clip(problem.lower, problem.upper)
    return replace(
        solution,
        problem=Problem(problem.rows, target / unit, problem.lower / unit, problem.upper / unit),
        beta=beta / unit,
        residual=solution.residual / unit,
        gap=solution.gap / unit,
        status=status,
        shift=0.0,
    )
