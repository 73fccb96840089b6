"""The low-rank backend's functions of a few landmark rows, and their loss summed over rows.

The coefficients sum to zero, as an exact SVM's do. So the first landmark has none of its own, and
each other one stands for its kernel less the first's. A constant in the kernel then drops out.

The hinge's corner is rounded over a `width`. Each variable of the dual problem is then a function
of its row's slack: it grows in proportion until it reaches its bound, at a slack of `width`.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, lapack

from svmtune.model.kernels import GivenKernel, Kernel
from svmtune.runtime.arrays import Features, Floats, Indices
from svmtune.runtime.compiled import vectorised
from svmtune.runtime.threads import Workers
from svmtune.solver.evaluator import for_each_kernel_tile
from svmtune.solver.matrices import checked_bound
from svmtune.solver.points import WIDEST_PANEL, PointLayout, Points, TileUser
from svmtune.training.data import Data, row_hash
from svmtune.training.params import Params

# A landmark is dropped if the others make up all but this share of the largest squared length.
_DEPENDENT = 1e-9

_FAR = 10  # In widths of the rounding.
_FEWEST_LANDMARKS = 1000


def landmarks_for(n_rows: float) -> int:
    return int(np.clip(2.5 * math.sqrt(n_rows), _FEWEST_LANDMARKS, WIDEST_PANEL))


@dataclass(frozen=True)
class Landmarks:
    """All that a pass over the rows needs, and so all that a cluster's workers get."""

    kernel: Kernel
    rows: Indices
    """Their row numbers in the data that they were drawn from."""
    X: Features
    in_float32: bool = False

    def for_each_tile(self, X: Features, use: TileUser, workers: Workers) -> None:
        """Call `use` on tiles of kernel values, each with some of the rows and every landmark."""
        every = slice(None)
        if self.kernel.is_precomputed:
            use(every, every, X.take(self.rows, axis=1))
        elif isinstance(self.kernel, GivenKernel):
            use(every, every, np.ascontiguousarray(self.kernel.between(X, self.X)))
        else:
            checked_bound(self.kernel, points := self._layout.place(X))
            for_each_kernel_tile(self.kernel, self._rounded(points), self._points, use, workers)

    def values(self, X: Features, workers: Workers) -> Floats:
        """The kernel values, of shape (rows, landmarks)."""
        values = np.empty((X.shape[0], len(self.rows)))
        self.for_each_tile(X, lambda rows, _, tile: np.copyto(values[rows], tile), workers)
        return values

    def offsets(self) -> Floats:
        """What a unit of each one's coefficient adds to the intercept."""
        if not self.kernel.is_linear:
            return np.zeros(len(self.rows))
        return self._layout.offsets(self.kernel, self._points)

    @cached_property
    def _layout(self) -> PointLayout:
        return PointLayout.for_kernel(self.kernel, self.X)

    @cached_property
    def _points(self) -> Points:
        return self._rounded(self._layout.place(self.X))

    def _rounded(self, points: Points) -> Points:
        return points.in_float32() if self.in_float32 else points


@dataclass(frozen=True)
class Basis:
    """A point has a coefficient for each landmark but the first, and then the bias."""

    landmarks: Landmarks
    gram: Floats
    """Of shape (landmarks - 1, landmarks - 1). It gives |w|^2."""
    factor: Floats
    """Its lower triangle is the Cholesky factor of `gram`."""

    @classmethod
    def of(cls, candidates: Landmarks, workers: Workers) -> "Basis":
        """Keeps the independent candidates, which for the linear kernel is one for each feature."""
        values = candidates.values(candidates.X, workers)
        gram = values[1:, 1:] - values[1:, :1] - values[:1, 1:] + values[0, 0]
        factor, kept, largest = gram[:0, :0], np.arange(0), gram.diagonal().max(initial=0)
        if largest > 0:
            factor, pivots, rank, _ = lapack.dpstrf(gram.T, tol=_DEPENDENT * largest, lower=True)
            factor, kept = factor[:rank, :rank], pivots[:rank] - 1
        places = np.r_[0, kept + 1]
        landmarks = replace(candidates, rows=candidates.rows[places], X=candidates.X[places])
        return cls(landmarks, gram[np.ix_(kept, kept)], factor)

    def features(self, X: Features, factors: Floats, out: Floats, workers: Workers) -> Floats:
        """Each row's product with a point is its decision value, times its entry of `factors`."""

        def fill(rows: slice, _: slice, tile: Floats) -> None:
            np.subtract(tile[:, 1:], tile[:, :1], out=out[rows, :-1])
            out[rows, -1] = 1.0
            out[rows] *= factors[rows, None]

        self.landmarks.for_each_tile(X, fill, workers)
        return out

    def nearest(self, decisions: Floats, workers: Workers) -> Floats:
        """The point whose function has these values at the landmarks."""
        rises = decisions[1:] - decisions[0]
        point = np.append(cho_solve((self.factor, True), rises) if len(rises) else rises, 0.0)
        at_first = self.landmarks.values(self.landmarks.X[:1], workers)[0]
        point[-1] = decisions[0] - at_first @ coefficients_of(point)
        return point


def coefficients_of(point: Floats) -> Floats:
    """Every landmark's coefficient, the first one's too."""
    return np.concatenate([-point[:-1].sum(axis=0, keepdims=True), point[:-1]])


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
        """The sums over one part of the rows, with this `share` of its curved rows."""
        slacks, boxes, pulls = self.measure(point, part)
        reached = np.minimum(slacks, self.width)
        curvatures = boxes * ((slacks > 0) & (slacks < self.width)) / self.width
        sample = np.flatnonzero((curvatures > 0) & (row_hash(part.rows, 1) < share))
        return Sums(
            float(boxes @ (reached * (slacks - reached / 2))) / self.width,
            float(boxes @ np.maximum(slacks - _FAR * self.width, 0)),
            pulls,
            int(np.count_nonzero(curvatures)),
            ((part.X[sample], curvatures[sample]),),
        )

    def measure(self, point: Floats, part: Data) -> tuple[Floats, Floats, Floats]:
        """Each row's slack and its bound, and `Sums.pulls`."""
        task, coefficients = part.task.with_class_scheme(self.params), coefficients_of(point)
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
