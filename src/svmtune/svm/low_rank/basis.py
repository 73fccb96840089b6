"""The functions that a low-rank model is made of: the kernel at each of its landmarks.

The coefficients sum to zero, as an exact SVM's do. So the first landmark has none of its own, and
each other one stands for its kernel less the first's. A constant in the kernel then drops out.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, lapack

from svmtune.arrays import Features, Floats, Indices
from svmtune.kernels.given import GivenKernel
from svmtune.kernels.kernel import Kernel
from svmtune.kernels.points import Frame, Points
from svmtune.kernels.streamed import checked_bound, for_each_kernel_tile, linear_offsets
from svmtune.kernels.tiles import TileUser
from svmtune.workers import Workers

# A landmark is dropped if the others make up all but this share of the largest squared length.
_DEPENDENT = 1e-9


@dataclass(frozen=True)
class Landmarks:
    """All that a pass over the rows needs, and so all that a cluster's workers get."""

    kernel: Kernel
    rows: Indices
    """In the data that they were drawn from."""
    X: Features
    in_float32: bool = False

    def for_each_tile(self, X: Features, use: TileUser, workers: Workers) -> None:
        """Of kernel values. Each has some of the rows and every landmark."""
        every = slice(None)
        if self.kernel.is_precomputed:
            use(every, every, X.take(self.rows, axis=1))
        elif isinstance(self.kernel, GivenKernel):
            use(every, every, np.ascontiguousarray(self.kernel.between(X, self.X)))
        else:
            checked_bound(self.kernel, points := self._frame.place(X))
            for_each_kernel_tile(self.kernel, self._rounded(points), self._points, use, workers)

    def values(self, X: Features, workers: Workers) -> Floats:
        """Of shape (rows, landmarks)."""
        values = np.empty((X.shape[0], len(self.rows)))
        self.for_each_tile(X, lambda rows, _, tile: np.copyto(values[rows], tile), workers)
        return values

    def offsets(self) -> Floats:
        """What a unit of each one's coefficient adds to the intercept."""
        if not self.kernel.is_linear:
            return np.zeros(len(self.rows))
        return linear_offsets(self.kernel, self._frame, self._points)

    @cached_property
    def _frame(self) -> Frame:
        return self.kernel.frame(self.X)

    @cached_property
    def _points(self) -> Points:
        return self._rounded(self._frame.place(self.X))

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
        """Pivoting keeps the independent ones: for the linear kernel, one for each feature."""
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
        point[-1] = decisions[0] - self.landmarks.values(self.landmarks.X[:1], workers)[
            0
        ] @ coefficients_of(point)
        return point


def coefficients_of(point: Floats) -> Floats:
    """One for every landmark."""
    return np.asarray(np.r_[-point[:-1].sum(), point[:-1]])
