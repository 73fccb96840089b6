"""Restating a problem as a smaller or a plainer one with the same solution."""

from dataclasses import dataclass, replace

import numpy as np

from svmtune.model.model import Status
from svmtune.runtime.arrays import Floats, Indices
from svmtune.solver.problem import Problem, Solution, Start

# As a share of a typical variable's whole pull. Float64 cannot resolve `tol` in a thinner one.
_THINNEST_MARGIN = 1e-9
_THINNING = 6


@dataclass(frozen=True)
class Copies:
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
        total, merged_box = (
            solution.beta[run],
            (solution.problem.upper + solution.problem.lower)[run],
        )
        box = (self.problem.upper + self.problem.lower)[self.order]  # One bound is zero.
        values = np.where(total == merged_box, box, total)
        is_partial = (solution.beta != 0) & (solution.beta != merged_box[self.starts])
        for place in np.flatnonzero(is_partial & (lengths > 1)):
            members = slice(self.starts[place], self.starts[place] + lengths[place])
            values[members] = filled(solution.beta[place], box[members])
        beta, residual = np.empty_like(values), np.empty_like(values)
        beta[self.order], residual[self.order] = values, solution.residual[run]
        return replace(solution, problem=self.problem, beta=beta, residual=residual)

    def _sums(self, values: Floats) -> Floats:
        return np.add.reduceat(values[self.order], self.starts)


def filled(total: float, boxes: Floats) -> Floats:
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
            beta[side] = filled(sign * problem.total, bound[side])
    return beta


def thinned(problem: Problem) -> Problem:
    """A rough likeness, in which each variable that is kept has the room of a few that are not."""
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
    """The first rows of a sorted file would all pull one way. A row's variables share a key."""
    return np.random.default_rng(0).random(int(problem.rows.max()) + 1)[problem.rows]


def thinnest_margin(problem: Problem, kernel_bound: float) -> float | None:
    """Under this, the classes count as having no margin. None unless the problem is scale-free."""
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
