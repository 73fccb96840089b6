"""The record of a search's evaluations, and the loop of search and poll steps that writes it."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from itertools import chain
from numbers import Integral, Real
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike

from svmtune.search.space import Domain, Mask, Matrix, Vector
from svmtune.search.surrogate import Surrogate, fit_quadratics

_NO_MARGINS = np.empty(0)

# Where to look for a feasible point, in first poll sizes. They alternate between far and near.
_RADII = sorted(2.0 ** np.arange(10, -11, -1), key=lambda radius: abs(np.log2(radius)))

# Far beyond any sensible problem, yet the square of their ratio does not overflow.
_LEAST_POLL_SIZE = 1e-50
_RUNAWAY_POLL_SIZE = 1e30


def require_count(name: str, value: object, *, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_between(
    name: str, value: object, low: float, high: float = math.inf, *, ends: str = "()"
) -> None:
    """Require a number in an interval whose `ends` are written as in mathematics: "[)", "(]"."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        on_closed_end = (number == low and ends[0] == "[") or (number == high and ends[1] == "]")
        if low < number < high or on_closed_end:
            return
    interval = f"{ends[0]}{low:g}, {high:g}{ends[1]}"
    raise ValueError(f"{name} must be a number in {interval}, not {value!r}.")


class StopReason(StrEnum):
    """Why a search ended."""

    MIN_STEP = "min_step"
    GRID_COMPLETE = "grid_complete"
    MAX_EVALS = "max_evals"
    TIME_BUDGET = "time_budget"
    CALLBACK = "callback"
    NO_FEASIBLE_POINT = "no_feasible_point"
    UNBOUNDED = "unbounded"


class Stop(Exception):
    """Ends a search from wherever it is. A method's `run` catches it and returns the reason."""

    def __init__(self, reason: StopReason) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True, eq=False, slots=True)
class Evaluation:
    """One point and what was found there."""

    x: Vector
    value: float  # as the function returned it; infinite where a constraint fails
    margins: Vector  # the constraints' values: each holds where its margin is at least 0
    violation: float  # the total by which they fail; infinite if one cannot say by how much

    @property
    def usable(self) -> bool:
        return math.isfinite(self.value)

    def beats(self, other: "Evaluation", by: float = 0.0) -> bool:
        """The extreme barrier, with infeasible points ranked by how nearly they are feasible."""
        if self.usable:
            return not other.usable or self.value < other.value - by
        return 0 < self.violation < other.violation


class Record:
    """Evaluates `fun`, never twice at one point, and remembers everything.

    A constraint holds where it returns True, or numbers that are all at least 0. Where one fails,
    `fun` is not called, but the point counts as an evaluation. `callback` gets each new
    `Evaluation` and may raise `StopIteration`. The clock starts now; the first point is always
    evaluated, so that there is an answer.

    `look_ahead` is told, in order, of the points that a method may ask for next, so that they can
    be computed side by side. It has no effect on the search. A direct search moves only to a
    value that is lower by more than `least_gain`.
    """

    def __init__(
        self,
        fun: Callable[[Vector], float],
        *,
        max_evals: int | None = None,
        time_budget: float | None = None,
        callback: Callable[[Evaluation], object] | None = None,
        constraints: Iterable[Callable[[Vector], ArrayLike]] = (),
        look_ahead: Callable[[Iterable[Vector]], object] | None = None,
        least_gain: float = 0.0,
    ) -> None:
        if max_evals is not None:
            require_count("max_evals", max_evals)
        if time_budget is not None:
            require_between("time_budget", time_budget, 0, ends="(]")
        self.history: list[Evaluation] = []
        self.best: Evaluation | None = None
        self.look_ahead, self.least_gain = look_ahead, least_gain
        self._fun = fun
        self._constraints = tuple(constraints)
        self._callback = callback
        self._max_evals = math.inf if max_evals is None else max_evals
        self._deadline = math.inf if time_budget is None else time.monotonic() + time_budget
        self._by_point: dict[bytes, Evaluation] = {}
        self._table = np.empty((0, 1))  # a row an evaluation: its value, point and margins

    @property
    def values(self) -> Vector:
        """The history's values, shape (m,)."""
        return self._table[: len(self.history), 0]

    @property
    def points(self) -> Matrix:
        """The history's points, shape (m, n)."""
        return self._table[: len(self.history), 1 : 1 + self._dimension]

    @property
    def margins(self) -> Matrix:
        """The history's constraint values, shape (m, k)."""
        return self._table[: len(self.history), 1 + self._dimension :]

    @property
    def _dimension(self) -> int:
        return len(self.history[0].x) if self.history else 0

    def evaluate(self, x: ArrayLike) -> Evaluation:
        """The evaluation at `x`. A new point raises `Stop` if a budget is spent."""
        point = np.asarray(x, dtype=np.float64) + 0.0  # a copy, in which -0.0 has become 0.0
        if known := self._by_point.get(point.tobytes()):
            return known
        if len(self.history) >= self._max_evals:
            raise Stop(StopReason.MAX_EVALS)
        if self.history and time.monotonic() >= self._deadline:
            raise Stop(StopReason.TIME_BUDGET)

        point.flags.writeable = False
        evaluation = self._measure(point)
        self._remember(evaluation)
        if self._callback is not None:
            try:
                self._callback(evaluation)
            except StopIteration:
                raise Stop(StopReason.CALLBACK) from None
        return evaluation

    def _measure(self, x: Vector) -> Evaluation:
        margins, violation = _NO_MARGINS, 0.0
        if self._constraints:
            margins = np.concatenate([_as_margins(holds(x.copy())) for holds in self._constraints])
            violation = math.inf if np.isnan(margins).any() else -float(margins[margins < 0].sum())
        if violation > 0:
            return Evaluation(x, math.inf, margins, violation)
        return Evaluation(x, _as_value(self._fun(x.copy())), margins, 0.0)

    def _remember(self, evaluation: Evaluation) -> None:
        count = len(self.history)
        row = np.concatenate(([evaluation.value], evaluation.x, evaluation.margins))
        if count and len(evaluation.margins) != len(self.history[0].margins):
            raise ValueError("A constraint must return the same number of values at every point.")
        if count == len(self._table):
            self._table = np.resize(self._table, (2 * count + 32, len(row)))
        self._table[count] = row
        self.history.append(evaluation)
        self._by_point[evaluation.x.tobytes()] = evaluation
        if evaluation.usable and (self.best is None or evaluation.beats(self.best)):
            self.best = evaluation


def _as_value(returned: Any) -> float:
    if isinstance(returned, float):
        return float(returned)
    array = np.asarray(returned)
    if array.size != 1 or not isinstance(array.item(), SupportsFloat):
        raise TypeError(f"The function must return one number, not {returned!r}.")
    return float(array.item())


def _as_margins(returned: ArrayLike) -> Vector:
    margins = np.ravel(returned)
    if margins.dtype == bool:  # as a number, False would be 0 and so pass
        return np.where(margins, math.inf, -math.inf)
    if margins.dtype.kind not in "iuf":
        raise TypeError(f"A constraint must return numbers or booleans, not {returned!r}.")
    return margins.astype(np.float64)


class _Evaluator:
    """Tries proposed points: rounds the discrete coordinates and skips what is out of bounds.

    In floating point (x + d) - d need not be x, so a search that steps back would pay for the same
    point again. Points that agree to a millionth of the smallest poll size therefore count as one.
    """

    def __init__(self, record: Record, domain: Domain, start: Vector, min_step: float) -> None:
        self._record = record
        self._domain = domain
        self._origin = start
        self._grain = domain.step * np.where(domain.real, min_step, 1e-6) * 1e-6
        self._seen = {self._cell(earlier.x): earlier for earlier in record.history}

    def evaluate(self, point: Vector) -> Evaluation:
        cell = self._cell(point)
        if cell not in self._seen:
            self._seen[cell] = self._record.evaluate(point)
        return self._seen[cell]

    def first_improvement(self, points: Iterable[Vector], centre: Evaluation) -> Evaluation | None:
        """The first of `points` to beat `centre`. Those after it are not even generated."""
        gain = self._record.least_gain
        for point in map(self._domain.rounded, points):
            if self._domain.contains(point) and (trial := self.evaluate(point)).beats(centre, gain):
                return trial
        return None

    def untried(self, points: Iterable[Vector]) -> Iterator[Vector]:
        """Those of `points` that would be evaluated, as they would be."""
        for point in map(self._domain.rounded, points):
            if self._domain.contains(point) and self._cell(point) not in self._seen:
                yield point + 0.0

    def _cell(self, point: Vector) -> bytes:
        return (np.rint((point - self._origin) / self._grain) + 0.0).tobytes()


def _scouting_points(
    domain: Domain, start: Vector, min_step: float, rng: np.random.Generator
) -> Iterator[Vector]:
    """Where to look for a feasible point: at each radius, along the axes and then at random."""
    n = len(domain)
    axes = np.eye(n)[domain.ordered]
    categories = domain.upper[domain.categorical].astype(int) + 1
    for radius in _RADII:
        if radius < min_step:
            continue
        reach = radius * domain.step
        scattered = rng.uniform(
            domain.clipped(start - reach), domain.clipped(start + reach), size=(4 * n, n)
        )
        scattered[:, domain.categorical] = rng.integers(categories, size=(4 * n, len(categories)))
        for point in (
            *(start + reach * axes),
            *(start - reach * axes),
            *domain.neighbours(start, radius),
            *scattered,
        ):
            yield domain.clipped(domain.rounded(domain.clipped(point)))


@dataclass(frozen=True, eq=False)
class State:
    """The poll centre and poll size.

    Methods think in *moves*: displacements from the centre along the steerable coordinates, in
    units of the poll size. That keeps scales, integers and categories out of their mathematics.
    """

    record: Record
    domain: Domain
    rng: np.random.Generator
    centre: Evaluation
    poll_size: float = 1.0  # as a fraction of the first
    previous: Evaluation | None = None  # the centre before, if the last iteration succeeded
    iteration: int = 0

    def advanced(self, better: Evaluation | None, poll_size: float) -> "State":
        """The state after an iteration that found `better`, or nothing."""
        centre, previous = (better, self.centre) if better else (self.centre, None)
        return State(
            self.record, self.domain, self.rng, centre, poll_size, previous, self.iteration + 1
        )

    @cached_property
    def steerable(self) -> Mask:
        return self.domain.steerable(self.centre.x, self.poll_size)

    @cached_property
    def unit(self) -> Vector:
        """The poll size along each steerable coordinate."""
        return self.poll_size * self.domain.step[self.steerable]

    @property
    def dimension(self) -> int:
        return len(self.unit)

    def point_after(self, move: Vector) -> Vector:
        point = self.centre.x.copy()
        point[self.steerable] += move * self.unit
        return point

    def move_to(self, points: Vector | Matrix) -> Vector | Matrix:
        """The move to one point, or to each row of a matrix."""
        moves: Vector | Matrix = (points - self.centre.x).compress(self.steerable, axis=-1)
        return moves / self.unit

    def move_limits(self) -> tuple[Vector, Vector]:
        """The bounds as limits on a move."""
        with np.errstate(over="ignore"):  # a bound that far away is as good as infinite
            return self.move_to(self.domain.lower), self.move_to(self.domain.upper)

    @cached_property
    def last_move(self) -> Vector | None:
        """The move that led here, if the last iteration made one."""
        if self.previous is None:
            return None
        move = -self.move_to(self.previous.x)
        return move if move.any() else None

    @cached_property
    def surrogate(self) -> Surrogate | None:
        """Models of the record as it stands when first asked, or None if too little is known."""
        if not self.centre.usable:
            return None
        points, values, margins = self.record.points, self.record.values, self.record.margins
        if self.dimension < len(self.domain):  # with another category it is another function
            alike = (points == self.centre.x)[:, ~self.steerable].all(axis=1)
            points, values, margins = points[alike], values[alike], margins[alike]
        moves = self.move_to(points)
        rises = values / 2 - self.centre.value / 2  # halved, so that no difference overflows
        objective = fit_quadratics(moves, rises[:, None])
        if objective is None:
            return None
        graded = np.isfinite(self.centre.margins)  # a yes-or-no constraint has no slope to model
        return Surrogate(
            objective, fit_quadratics(moves, margins[:, graded]) if graded.any() else None
        )


class DirectSearch(ABC):
    """The shared loop. A subclass says which points to try and how the poll size changes."""

    def _search_points(self, state: State) -> Iterable[Vector]:
        """Promising points to try before the poll. Convergence does not depend on them."""
        return ()

    @abstractmethod
    def _poll_points(self, state: State) -> Iterable[Vector]:
        """Points around the centre, in directions that positively span the space."""

    @abstractmethod
    def _next_poll_size(self, state: State, better: Evaluation | None) -> float:
        """No smaller after a success, and smaller after a failure."""

    def run(
        self, record: Record, domain: Domain, start: Vector, *, min_step: float, seed: int
    ) -> StopReason:
        """Search from `start` until the poll size is below `min_step` times the first one."""
        require_between("min_step", min_step, _LEAST_POLL_SIZE, 1, ends="[]")
        start = domain.clipped(domain.rounded(np.asarray(start, dtype=np.float64)))
        evaluator = _Evaluator(record, domain, start, min_step)
        rng = np.random.default_rng(seed)
        try:
            state = State(record, domain, rng, evaluator.evaluate(start))
            if not state.centre.usable:
                state = State(record, domain, rng, self._feasible_point(state, evaluator, min_step))
            while state.poll_size >= min_step:
                state = self._iterate(state, evaluator)
        except Stop as stop:
            return stop.reason
        return StopReason.MIN_STEP

    def _iterate(self, state: State, evaluator: _Evaluator) -> State:
        if state.poll_size > _RUNAWAY_POLL_SIZE:
            raise Stop(StopReason.UNBOUNDED)
        if state.record.look_ahead:
            state.record.look_ahead(evaluator.untried(self._upcoming_poll(state)))
        better = evaluator.first_improvement(self._candidates(state), state.centre)
        return state.advanced(better, self._next_poll_size(state, better))

    def _candidates(self, state: State) -> Iterable[Vector]:
        neighbours = state.domain.neighbours(state.centre.x, state.poll_size)
        if state.dimension == 0:
            return neighbours
        return chain(self._search_points(state), self._poll_points(state), neighbours)

    def _upcoming_poll(self, state: State) -> Iterable[Vector]:
        """From a copy of the state, so as to draw none of the search's own random numbers."""
        copy = replace(state, rng=deepcopy(state.rng))
        poll = self._poll_points(copy) if copy.dimension else ()
        return chain(poll, copy.domain.neighbours(copy.centre.x, copy.poll_size))

    def _feasible_point(self, state: State, evaluator: _Evaluator, min_step: float) -> Evaluation:
        """A usable point to go on from, when the start is not one."""
        known = state.record.best
        if known and state.domain.contains(known.x):
            return known
        start = state.centre.x
        while 0 < state.centre.violation < np.inf and state.poll_size >= min_step:
            state = self._iterate(state, evaluator)  # This minimises the constraints' violation.
        if state.centre.usable:
            return state.centre
        for point in _scouting_points(state.domain, start, min_step, state.rng):
            if (trial := evaluator.evaluate(point)).usable:
                return trial
        raise Stop(StopReason.NO_FEASIBLE_POINT)
