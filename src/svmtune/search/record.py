"""The record of evaluations that every method writes to, and the budgets that end a search."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from numbers import Integral, Real
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike

from svmtune.search.space import Matrix, Vector

_NO_MARGINS = np.empty(0)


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

    def beats(self, other: "Evaluation") -> bool:
        """The extreme barrier, with infeasible points ranked by how nearly they are feasible."""
        if self.usable:
            return not other.usable or self.value < other.value
        return 0 < self.violation < other.violation


class Record:
    """Evaluates `fun`, never twice at one point, and remembers everything.

    A constraint holds where it returns True, or numbers that are all at least 0. Where one fails,
    `fun` is not called, but the point counts as an evaluation. `callback` gets each new
    `Evaluation` and may raise `StopIteration`. The clock starts now; the first point is always
    evaluated, so that there is an answer.

    `look_ahead` is told, in order, of the points that a method may ask for next, so that they can
    be computed side by side. It has no effect on the search.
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
    ) -> None:
        if max_evals is not None:
            require_count("max_evals", max_evals)
        if time_budget is not None:
            require_between("time_budget", time_budget, 0, ends="(]")
        self.history: list[Evaluation] = []
        self.best: Evaluation | None = None
        self.look_ahead = look_ahead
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
