"""The low-rank backend, whose time grows in step with the rows and whose memory does not grow.

It minimises the primal objective over the functions of a few landmark rows. The gradient is always
of all rows. The Hessian is of a sample of the rows that add to it, and L-BFGS corrects what the
sample gets wrong. Where such rows are few, that is Newton's method itself.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import cho_solve, lapack

from svmtune.model.function import DecisionFunction, pairs_of
from svmtune.model.model import SolveReport, Status
from svmtune.runtime.arrays import Features, Floats, Indices, even_slices, stacked
from svmtune.runtime.messages import tell
from svmtune.runtime.threads import Resources, Workers
from svmtune.training.backend import Assembly, Backend, SolveFailed, WarmStart
from svmtune.training.data import AllRows, Data, InMemory, row_hash
from svmtune.training.landmarks import Basis, Hinge, Landmarks, Sums, coefficients_of, landmarks_for
from svmtune.training.params import Params

MOST_PASSES = 300
_CURVED_PER_LANDMARK, _FEWEST_CURVED = 6, 4000
_ROWS_PER_PRODUCT, _HESSIAN_TASKS = 512, 2
# The Hessian is sampled again after a step that leaves more than this share of the gap.
_SLOW = 0.3
_FIRST_AIM = 0.01
_SHORTEST_STEP = 1e-9

_FEWEST_FOR_A_PAIR = 200
_MATRICES_AT_ONCE = 10
_PILOT_SHARE, _PILOT_ROWS_PER_LANDMARK = 0.25, 8
_CHANCE_FAR_FROM_BOUNDARY = 0.15
# The hinge's rounding, in the task's units.
_WIDEST, _NARROWEST = 2.0, 0.05
_GROWTH = 8
_ROUGH_AIM = 3e-3
# Float32 serves while it moves no decision value by more than this share of the rounding's width.
_FLOAT32_ERROR = 3e-3


def _renumbered(data: Data) -> InMemory:
    """With rows numbered from 0, so that `row_hash` picks the same ones wherever they came from."""
    return InMemory.of(replace(data, rows=np.arange(len(data))))


class LowRankBackend(Backend):
    """Each problem draws its landmarks from the data, and is solved on `all_rows`."""

    def fit(
        self, params: Params, start: WarmStart | None
    ) -> tuple[DecisionFunction, Indices, SolveReport]:
        if math.isinf(params.C):
            raise SolveFailed('solver="low-rank" has no hard margin. Use a finite C.')
        data, assembly = self.data, Assembly(self.data, params.formula)
        all_rows, task = data.all_rows or _renumbered(data), data.task

        def solve(number: int) -> None:
            output = task.outputs[number % task.n_outputs]
            own = output.with_fixed_weights(params)  # Each part of the rows would balance itself.
            landmarks, found = _Fit(data, all_rows, number, own, self.resources).solve()
            coefficients, iterate = coefficients_of(found.iterate.point), found.iterate
            assembly.add_terms(np.full(len(coefficients), number), landmarks.rows, coefficients)
            assembly.add_outcome(
                np.array([number]),
                found.status,
                intercepts=iterate.point[-1] + coefficients @ landmarks.offsets(),
                steps=found.passes,
                gaps=found.gap,
                objectives=(iterate.norm, iterate.objective, iterate.objective - found.excess),
            )

        # Many pairs are small, so each takes a thread. Any other problem shares out its rows.
        are_small = task.is_paired and task.n_problems > 6
        self.resources.workers.map(solve, range(task.n_problems), serial=not are_small)
        return assembly.finish(params.C)

    def cost(self, n_rows: int, sv_rate: float, seconds: float) -> float:
        n_all = self.data.n_all
        return 1.5 * seconds * n_all / n_rows * landmarks_for(n_all) / landmarks_for(n_rows)


@dataclass
class _Fit:
    """One problem's fit. A small pilot finds the boundary, and the landmarks are drawn near it."""

    data: Data
    all_rows: AllRows
    number: int
    params: Params
    resources: Resources

    def solve(self) -> tuple[Landmarks, "Descent"]:
        workers = self.resources.workers
        pilot, found = self._pilot()
        candidates = self._rows[: 2 * _PILOT_ROWS_PER_LANDMARK * self._n_landmarks]
        slacks, _, _ = pilot.measure(found.iterate.point, self.data.part(candidates))
        chances = np.minimum(2 * slacks / pilot.width, 1) + _CHANCE_FAR_FROM_BOUNDARY
        order = np.argsort(row_hash(candidates, 2) / chances, kind="stable")
        basis = self._basis(candidates[order[: self._n_landmarks]])

        hinge = replace(pilot, landmarks=basis.landmarks, width=self._width(slacks))
        point = basis.nearest(
            pilot.decisions(found.iterate.point, basis.landmarks.X, workers), workers
        )
        curved_share = 1.0
        for n_rows, rows in self._levels():
            is_last = n_rows == self._n_rows
            aim = min(self.params.tol / self.data.task.unit if is_last else 1.0, _ROUGH_AIM)
            found = self._descend(
                basis,
                self._in_float32_if_safe(hinge, point),
                rows,
                n_rows,
                point,
                aim,
                curved_share,
            )
            point, curved_share = found.iterate.point, found.iterate.sums.n_curved / n_rows
        return basis.landmarks, found

    def _pilot(self) -> tuple[Hinge, "Descent"]:
        size, task = math.ceil(_PILOT_SHARE * self._n_landmarks), self.data.task
        basis = self._basis(self._rows[:size])
        rows = self._first(_PILOT_ROWS_PER_LANDMARK * size * 2)
        hinge = Hinge(self.number, self.params, _WIDEST * task.unit, basis.landmarks)
        start = np.zeros(len(basis.landmarks.rows))
        start[-1] = task.problem(self.number, self._rows, self.params).target.mean()
        return hinge, self._descend(basis, hinge, rows, len(rows.data), start, _ROUGH_AIM, 1.0)

    def _descend(
        self,
        basis: Basis,
        hinge: Hinge,
        rows: AllRows,
        n_rows: float,
        start: Floats,
        aim: float,
        curved_share: float,
    ) -> "Descent":
        return descend(
            basis,
            hinge,
            rows,
            start,
            n_curved=curved_share * n_rows,
            aim=aim,
            most_passes=MOST_PASSES if self.params.max_iter == -1 else self.params.max_iter,
            workers=self.resources.workers,
            on_pass=lambda passes: tell(f"pass {passes} over {n_rows:,.0f} rows"),
        )

    def _levels(self) -> Iterator[tuple[float, AllRows]]:
        """Growing shares of the rows. Each solution starts the next, so few passes see all rows."""
        sizes = [self._n_rows]
        while sizes[0] / _GROWTH > 3 * self._n_landmarks:
            sizes.insert(0, sizes[0] / _GROWTH)
        for size in sizes:
            if size < len(self._rows) and size < self._n_rows:
                yield size, self._first(int(size))
            else:
                share = self.all_rows.share * size / self._n_rows
                yield size, replace(self.all_rows, share=share, groups=self._groups)

    def _in_float32_if_safe(self, hinge: Hinge, point: Floats) -> Hinge:
        """In float32 if its decisions near this point are all but those of float64."""
        if not hinge.landmarks.kernel.distance_power:
            return hinge
        rough = replace(hinge, landmarks=replace(hinge.landmarks, in_float32=True))
        X, workers = self.data.X[self._rows[:128]], self.resources.workers
        with np.errstate(all="ignore"):
            errors = rough.decisions(point, X, workers) - hinge.decisions(point, X, workers)
        return rough if np.abs(errors).max() < _FLOAT32_ERROR * hinge.width else hinge

    def _width(self, slacks: Floats) -> float:
        """The corner's width. Most slacks lie within it, so the optimum stays near the hinge's."""
        unit, typical = self.data.task.unit, slacks.sum() / max(np.count_nonzero(slacks), 1)
        return float(np.clip(2 * typical, _NARROWEST * unit, _WIDEST * unit))

    def _basis(self, rows: Indices) -> Basis:
        landmarks = Landmarks(self.params.formula, rows, self.data.X[rows])
        return Basis.of(landmarks, self.resources.workers)

    def _first(self, count: int) -> InMemory:
        return _renumbered(self.data.part(np.sort(self._rows[:count])))

    @cached_property
    def _groups(self) -> tuple[int, ...] | None:
        task = self.data.task
        if not task.is_paired or task.n_groups == 2:
            return None
        return tuple(int(side[self.number]) for side in pairs_of(task.n_groups))

    @cached_property
    def _rows(self) -> Indices:
        """The problem's rows in the data, in an order that all problems share.

        Each class has one of the first few, so even a rare one is among the pilot's rows.
        """
        groups = self.data.task.groups
        rows = np.flatnonzero(np.isin(groups, self._groups or groups))
        rows = rows[np.argsort(row_hash(rows, 3))]
        firsts = np.unique(groups[rows], return_index=True)[1]
        return np.concatenate([rows[firsts], np.delete(rows, firsts)])

    @cached_property
    def _n_rows(self) -> float:
        """The problem's number of rows among `all_rows`."""
        if self.data.all_rows is None:
            return len(self._rows)
        return max(
            self.all_rows.n_rows * self.all_rows.share * len(self._rows) / len(self.data), 1.0
        )

    @cached_property
    def _n_landmarks(self) -> int:
        task = self.data.task
        count = landmarks_for(self._n_rows * len(self.data) / len(self._rows))
        if task.is_paired:
            count = max(int(count / math.sqrt(task.n_problems)), _FEWEST_FOR_A_PAIR)
        return min(count, math.isqrt(self.resources.memory // (8 * _MATRICES_AT_ONCE)))


@dataclass(frozen=True)
class Iterate:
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
    def ordinary_objective(self) -> float:
        """The objective without wild rows' losses, next to which any point would seem optimal."""
        return self.objective - self.sums.far_loss


@dataclass(frozen=True)
class Descent:
    iterate: Iterate
    excess: float
    """How much lower the objective can still go, as the last Newton step reckons it."""
    passes: int
    status: Status

    @property
    def gap(self) -> float:
        return self.excess / (self.iterate.ordinary_objective or 1.0)


def descend(
    basis: Basis,
    hinge: Hinge,
    rows: AllRows,
    start: Floats,
    *,
    n_curved: float,
    aim: float,
    most_passes: int,
    workers: Workers,
    on_pass: Callable[[int], object],
) -> Descent:
    """Descend until within a share `aim` of the least objective. `n_curved` is a first guess."""
    passes = 0

    def visit(point: Floats, n_curved: float) -> Iterate:
        nonlocal passes
        passes += 1
        on_pass(passes)
        share = min(max(_CURVED_PER_LANDMARK * len(point), _FEWEST_CURVED) / (n_curved + 1), 1.0)
        sums = rows.total(partial(hinge.sums, point, share), workers)
        stiffness = np.append(basis.gram @ point[:-1], 0.0)
        gradient = stiffness - np.append(sums.pulls[1:-1] - sums.pulls[0], sums.pulls[-1])
        norm = float(stiffness @ point)
        return Iterate(point, norm, norm / 2 + sums.loss, gradient, sums, share)

    here, history = visit(start, n_curved), list[tuple[Floats, Floats]]()
    factor, last_excess, is_fresh = _hessian_factor(basis, hinge, here, workers), np.inf, True
    while True:
        step = -_inverse_hessian_times(here.gradient, factor, history)
        excess = -float(here.gradient @ step) / 2
        # A start from fewer rows may be near enough, and one step still lets all rows count.
        if not excess > aim * here.ordinary_objective * (1 if passes > 1 else _FIRST_AIM):
            if here.sums.far_loss <= here.ordinary_objective or (is_fresh and not history):
                return Descent(here, max(excess, 0.0), passes, Status.SOLVED)
            # So far from the corner, the curvature that was met on the way no longer holds.
            factor, history, is_fresh = _hessian_factor(basis, hinge, here, workers), [], True
            continue
        if passes >= most_passes:
            return Descent(here, excess, passes, Status.WORK_LIMIT)
        if excess > _SLOW * last_excess and not is_fresh:
            factor, is_fresh = _hessian_factor(basis, hinge, here, workers), True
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


def _inverse_hessian_times(
    gradient: Floats, factor: Floats, history: list[tuple[Floats, Floats]]
) -> Floats:
    """L-BFGS's two loops, with the factorised Hessian as the first estimate."""
    if not history:
        return np.asarray(cho_solve((factor, True), gradient, check_finite=False))
    *earlier, (step, change) = history
    along = step @ gradient / (step @ change)
    rest = _inverse_hessian_times(gradient - along * change, factor, earlier)
    return np.asarray(rest + (along - change @ rest / (step @ change)) * step)


def _hessian_factor(basis: Basis, hinge: Hinge, iterate: Iterate, workers: Workers) -> Floats:
    """The Hessian's Cholesky factor. Landmarks stand in for curved rows that the sample missed."""
    pieces, curvatures = zip(*iterate.sums.curved, strict=True)
    weights, size = np.concatenate(curvatures) / iterate.share, len(iterate.point)
    typical = float(np.median(weights)) if len(weights) else hinge.params.C / hinge.width
    if iterate.share < 1 or not len(weights):
        pieces = (*pieces, basis.landmarks.X)
        weights = np.append(weights, np.full(size, typical * max(1 - iterate.share, 0.1) / 2))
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
