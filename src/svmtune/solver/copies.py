"""Equal rows with equal targets as one variable, whose bounds are the sums of theirs."""

from dataclasses import dataclass, replace

import numpy as np

from svmtune.arrays import Floats, Indices
from svmtune.solver.problem import Problem, Solution, Start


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
