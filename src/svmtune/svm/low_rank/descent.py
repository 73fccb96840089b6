"""Minimising the low-rank objective in few passes over the rows.

The gradient is always of all rows. The Hessian is of a sample of those that add to it, and L-BFGS
mends what the sample gets wrong. Where such rows are few, that is Newton's method itself.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import cho_solve, lapack

from svmtune.arrays import Features, Floats, stacked
from svmtune.kernels.tiles import even_slices
from svmtune.solver.status import Status
from svmtune.svm.low_rank.basis import Basis
from svmtune.svm.low_rank.sums import Hinge, Sums
from svmtune.svm.whole import Whole
from svmtune.workers import Workers

MOST_PASSES = 300
_CURVED_PER_LANDMARK, _FEWEST_CURVED = 6, 4000
_ROWS_PER_PRODUCT, _HESSIAN_TASKS = 512, 2
# The Hessian is sampled again after a step that leaves more than this share of the gap.
_SLOW = 0.3
_FIRST_AIM = 0.01
_SHORTEST_STEP = 1e-9


@dataclass(frozen=True)
class Place:
    """A point, with what a pass found there."""

    point: Floats
    norm: float
    """|w|^2"""
    objective: float
    gradient: Floats
    sums: Sums
    share: float
    """Of the curved rows, the share that `sums` holds."""

    @property
    def yardstick(self) -> float:
        """What a tolerance is a share of. One wild row's loss would make any point seem near."""
        return self.objective - self.sums.far_loss


@dataclass(frozen=True)
class Descent:
    place: Place
    excess: float
    """How much lower the objective can still go, as the last Newton step reckons it."""
    passes: int
    status: Status

    @property
    def gap(self) -> float:
        return self.excess / (self.place.yardstick or 1.0)


def descend(
    basis: Basis,
    hinge: Hinge,
    rows: Whole,
    start: Floats,
    *,
    n_curved: float,
    aim: float,
    most_passes: int,
    workers: Workers,
    tell: Callable[[int], object],
) -> Descent:
    """Until the objective is within a share `aim` of its least. `n_curved` is a first guess."""
    passes = 0

    def visit(point: Floats, n_curved: float) -> Place:
        nonlocal passes
        passes += 1
        tell(passes)
        share = min(max(_CURVED_PER_LANDMARK * len(point), _FEWEST_CURVED) / (n_curved + 1), 1.0)
        sums = rows.total(partial(hinge.sums, point, share), workers)
        stiffness = np.append(basis.gram @ point[:-1], 0.0)
        gradient = stiffness - np.append(sums.pulls[1:-1] - sums.pulls[0], sums.pulls[-1])
        norm = float(stiffness @ point)
        return Place(point, norm, norm / 2 + sums.loss, gradient, sums, share)

    here, history = visit(start, n_curved), list[tuple[Floats, Floats]]()
    factor, last_excess, is_fresh = _factorised(basis, hinge, here, workers), np.inf, True
    while True:
        step = -_divided(here.gradient, factor, history)
        excess = -float(here.gradient @ step) / 2
        # A start from fewer rows may be near enough, and one step still lets all rows count.
        if not excess > aim * here.yardstick * (1 if passes > 1 else _FIRST_AIM):
            if here.sums.far_loss <= here.yardstick or (is_fresh and not history):
                return Descent(here, max(excess, 0.0), passes, Status.SOLVED)
            # So far from the corner, the curvature that was met on the way no longer holds.
            factor, history, is_fresh = _factorised(basis, hinge, here, workers), [], True
            continue
        if passes >= most_passes:
            return Descent(here, excess, passes, Status.WORK_LIMIT)
        if excess > _SLOW * last_excess and not is_fresh:
            factor, is_fresh = _factorised(basis, hinge, here, workers), True
            history = history[-3:] if here.share < 1 else []
            continue
        length = 1.0
        while (there := visit(here.point + length * step, here.sums.n_curved)).objective > (
            here.objective - 2e-4 * length * excess
        ):
            # To the lowest point of the parabola through both ends.
            rise = there.objective - here.objective + 2 * length * excess
            if (length := length * max(length * excess / rise, 0.05)) < _SHORTEST_STEP:
                return Descent(here, excess, passes, Status.PRECISION_LIMIT)
        if (change := there.gradient - here.gradient) @ step > 0:
            history = [*history[-20:], (length * step, change)]
        here, last_excess, is_fresh = there, excess, False


def _divided(gradient: Floats, factor: Floats, history: list[tuple[Floats, Floats]]) -> Floats:
    """By the Hessian, as the factor and the steps so far make it out: L-BFGS's two loops."""
    if not history:
        return np.asarray(cho_solve((factor, True), gradient, check_finite=False))
    *earlier, (step, change) = history
    along = step @ gradient / (step @ change)
    rest = _divided(gradient - along * change, factor, earlier)
    return np.asarray(rest + (along - change @ rest / (step @ change)) * step)


def _factorised(basis: Basis, hinge: Hinge, place: Place, workers: Workers) -> Floats:
    """The landmarks stand in for the curved rows near them that the sample has missed."""
    pieces, curvatures = zip(*place.sums.curved, strict=True)
    weights, size = np.concatenate(curvatures) / place.share, len(place.point)
    typical = float(np.median(weights)) if len(weights) else hinge.params.C / hinge.width
    if place.share < 1 or not len(weights):
        pieces = (*pieces, basis.landmarks.X)
        weights = np.append(weights, np.full(size, typical * max(1 - place.share, 0.1) / 2))
    X = stacked(pieces)
    halves = even_slices(len(weights), -(-len(weights) // _HESSIAN_TASKS))
    hessian, *others = workers.map(lambda own: _gram(basis, X[own], weights[own], workers), halves)
    for other in others:
        hessian += other
    hessian[:-1, :-1] += basis.gram
    damping = 1e-13
    while True:  # Rounding can leave it just short of definite.
        np.fill_diagonal(hessian, hessian.diagonal() * (1 + damping))
        factor, has_failed = lapack.dpotrf(hessian, lower=True)
        if not has_failed or damping > 1:
            return np.asarray(factor)
        damping *= 100


def _gram(basis: Basis, X: Features, weights: Floats, workers: Workers) -> Floats:
    size = len(basis.landmarks.rows)
    height = max(size, _ROWS_PER_PRODUCT)
    total, product, room = np.zeros((size, size)), np.empty((size, size)), np.empty((height, size))
    for rows in even_slices(len(weights), height):
        factors = np.sqrt(weights[rows])
        features = basis.features(X[rows], factors, room[: len(factors)], workers)
        total += np.matmul(features.T, features, out=product)
    return total
