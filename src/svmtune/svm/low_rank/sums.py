"""What one pass over the rows finds: the loss, its gradient, and a sample of its curvature.

The hinge's corner is rounded over a `width`. Each variable of the dual problem is then a function
of its row's slack: it grows in proportion until it reaches its bound, at a slack of `width`.
"""

from dataclasses import dataclass

import numpy as np

from svmtune.arrays import Features, Floats
from svmtune.compiled import vectorised
from svmtune.svm.data import Data
from svmtune.svm.low_rank.basis import Landmarks, coefficients_of
from svmtune.svm.params import Params
from svmtune.svm.whole import lots
from svmtune.workers import Workers

_FAR = 10  # In widths of the rounding.


@dataclass(frozen=True)
class Sums:
    loss: float
    far_loss: float
    """The part of it that lies far beyond any ordinary slack."""
    pulls: Floats
    """For each landmark and then the bias, how fast the loss falls as its coefficient grows."""
    n_curved: int
    """The rows whose slack lies in the rounded corner. No others add to the Hessian."""
    curved: tuple[tuple[Features, Floats], ...]
    """A share of those rows, in pieces, with their curvatures."""

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.loss + other.loss,
            self.far_loss + other.far_loss,
            self.pulls + other.pulls,
            self.n_curved + other.n_curved,
            self.curved + other.curved,
        )


@dataclass(frozen=True)
class Hinge:
    """The loss of one of a task's problems, for functions of some landmarks."""

    number: int
    params: Params
    width: float
    landmarks: Landmarks

    def sums(self, point: Floats, share: float, part: Data) -> Sums:
        """The sample of curved rows is this `share` of them."""
        slacks, boxes, pulls = self.measure(point, part)
        reached = np.minimum(slacks, self.width)
        curvatures = boxes * ((slacks > 0) & (slacks < self.width)) / self.width
        sample = np.flatnonzero((curvatures > 0) & (lots(part.rows, 1) < share))
        return Sums(
            float(boxes @ (reached * (slacks - reached / 2))) / self.width,
            float(boxes @ np.maximum(slacks - _FAR * self.width, 0)),
            pulls,
            int(np.count_nonzero(curvatures)),
            ((part.X[sample], curvatures[sample]),),
        )

    def measure(self, point: Floats, part: Data) -> tuple[Floats, Floats, Floats]:
        """Each row's slack and its bound, and `Sums.pulls`."""
        task, coefficients = part.task.posed(self.params), coefficients_of(point)
        problem = task.problem(self.number, np.arange(len(part)), self.params)
        # A row has a target to rise above, one to fall below, or both.
        targets, boxes = np.full((len(part), 2), [-np.inf, np.inf]), np.zeros(len(part))
        targets[problem.rows, (problem.signs < 0).astype(np.intp)] = problem.target - point[-1]
        boxes[problem.rows] = problem.upper - problem.lower
        slacks, pulls = np.empty(len(part)), np.zeros(len(coefficients) + 1)

        def add(rows: slice, _: slice, tile: Floats) -> None:
            _add_tile(
                tile, coefficients, targets[rows], boxes[rows], self.width, slacks[rows], pulls
            )

        self.landmarks.for_each_tile(part.X, add, Workers())
        return slacks, boxes, pulls

    def decisions(self, point: Floats, X: Features, workers: Workers) -> Floats:
        return np.asarray(self.landmarks.values(X, workers) @ coefficients_of(point) + point[-1])


@vectorised
def _add_tile(
    values: Floats,
    coefficients: Floats,
    targets: Floats,
    boxes: Floats,
    width: float,
    slacks: Floats,
    pulls: Floats,
) -> None:
    """It sums in float64 whatever the values are, since large coefficients cancel."""
    for i in range(len(values)):
        decision = 0.0
        for k in range(len(coefficients)):
            decision += values[i, k] * coefficients[k]
        below, above = max(targets[i, 0] - decision, 0.0), max(decision - targets[i, 1], 0.0)
        slacks[i] = below + above
        pull = boxes[i] * (min(below, width) - min(above, width)) / width
        if pull != 0:
            for k in range(len(coefficients)):
                pulls[k] += pull * values[i, k]
            pulls[-1] += pull
