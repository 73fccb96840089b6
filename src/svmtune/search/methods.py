"""The search methods: coordinate search, generalised pattern search, MADS and a grid.

The first three say only which points to poll and how the poll size changes, and `loop` runs them.

A set *positively spans* the space if every vector is a sum of its directions with weights >= 0.
Then one of them descends wherever the gradient is not zero, which is why polling works.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, Protocol, TypeAlias, cast, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from svmtune.search.loop import (
    DirectSearch,
    Evaluation,
    Record,
    State,
    Stop,
    StopReason,
    require_between,
    require_count,
)
from svmtune.search.space import Domain, Kind, Matrix, Vector

_Family: TypeAlias = tuple[tuple[tuple[float, ...], ...], ...]

_MODEL_RADIUS = 2.0  # how far the model is trusted, in poll sizes

_MOST_CELLS = 2.0**50  # float64 cannot tell finer cells apart


def cells_per_poll(poll_size: float, divisions: int) -> float:
    """D / t, a whole number, for the poll size D and the mesh size t = min(D, D^2) / divisions.

    As D goes to 0 this grows without limit, and so does the choice of poll directions.
    """
    return min(divisions * max(1.0, 1.0 / poll_size), _MOST_CELLS)


def on_mesh(move: Vector, cells: float) -> Vector:
    """The nearest move that is a whole number of cells along every coordinate."""
    return np.rint(move * cells) / cells


def maximal_basis(n: int) -> Matrix:
    """e1 ... en, -e1 ... -en."""
    return np.concatenate([np.eye(n), -np.eye(n)])


def minimal_basis(n: int) -> Matrix:
    """e1 ... en and minus their sum."""
    return np.concatenate([np.eye(n), -np.ones((1, n))])


_NAMED_SETS = {"2n": maximal_basis, "n+1": minimal_basis}


def householder_basis(n: int, cells: float, rng: np.random.Generator) -> Matrix:
    """OrthoMADS: n independent, nearly orthogonal integer directions of infinity-norm `cells`."""
    while True:
        v = rng.standard_normal(n)
        reflection = np.eye(n) - v[:, None] * (2 / (v @ v) * v)
        basis: Matrix = np.rint(cells / np.abs(reflection).max(axis=1, keepdims=True) * reflection)
        # Rounding adds a matrix of norm at most n/2 to one whose singular values are at least
        # `cells`, so only a coarse mesh can lose rank.
        if cells > n / 2 or np.linalg.matrix_rank(basis) == n:
            return basis


def closing_direction(basis: Matrix) -> Vector:
    """The integer direction that makes an integer basis a positive spanning set of n + 1.

    It is minus their sum, brought to their length unless rounding would then spoil the span.
    """
    opposite: Vector = -basis.sum(axis=0)
    resized: Vector = np.rint(opposite * (np.abs(basis).max() / np.abs(opposite).max()))
    weights = np.linalg.solve(basis.T, -resized)
    return resized if weights.min() > 1e-9 else opposite


def positively_spans(directions: Matrix) -> bool:
    """True if the directions span the space, and weights that are all positive sum them to zero."""
    from scipy.optimize import lsq_linear  # Slow to import, and seldom needed.

    lengths = np.linalg.norm(directions, axis=1)
    units = directions[lengths > 0] / lengths[lengths > 0, None]
    if len(units) == 0 or np.linalg.matrix_rank(units) < directions.shape[1]:
        return False
    fit = lsq_linear(units.T, -units.sum(axis=0), (0, np.inf), method="bvls", tol=1e-14)
    return bool(np.linalg.norm(fit.fun) < 1e-9)


@dataclass(frozen=True, kw_only=True)
class Coordinate(DirectSearch):
    """Poll e1 ... en, -e1 ... -en in that order, and move at the first improvement.

    The step is halved after a failure. After a success it is kept, or doubled if `expand` is set.
    It can stall at a kink that no axis descends from; `MADS` does not.
    """

    expand: bool = False

    def _poll_points(self, state: State) -> Iterable[Vector]:
        return map(state.point_after, maximal_basis(state.dimension))

    def _next_poll_size(self, state: State, better: Evaluation | None) -> float:
        if better is None:
            return state.poll_size / 2
        return state.poll_size * 2 if self.expand else state.poll_size


@dataclass(frozen=True, kw_only=True)
class GPS(DirectSearch):
    """Poll a positive spanning set in order, and move at the first improvement.

    Parameters
    ----------
    directions
        "2n" for the axes both ways, "n+1" for the axes and minus their sum, a matrix with one
        direction a row, or a list of such matrices, which iterations take in turn.
    expansion, contraction
        What the poll size is multiplied by after a success (>= 1) and after a failure (< 1).
    search
        `search(x, poll_size)` gives points to try before each poll. `x` is the centre and
        `poll_size` has an entry for each variable. All are in search coordinates: log2 for a log
        range, positions for choices. The points are rounded onto the mesh.
    """

    directions: Literal["2n", "n+1"] | ArrayLike = "2n"
    expansion: float = 2.0
    contraction: float = 0.5
    search: Callable[[Vector, Vector], Iterable[ArrayLike]] | None = None

    def __post_init__(self) -> None:
        require_between("expansion", self.expansion, 1, ends="[)")
        require_between("contraction", self.contraction, 0, 1)
        if self.search is not None and not callable(self.search):
            raise TypeError(f"search must be a function of x and poll_size, not {self.search!r}.")
        if not (isinstance(self.directions, str) and self.directions in _NAMED_SETS):
            object.__setattr__(self, "directions", _as_family(self.directions))

    def _search_points(self, state: State) -> Iterator[Vector]:
        if self.search is None:
            return
        centre = state.centre.x
        basis = _independent_rows(self._directions(state))
        for given in self.search(centre.copy(), state.poll_size * state.domain.step):
            point = np.array(given, dtype=np.float64)
            if point.shape != centre.shape or not np.isfinite(point).all():
                raise ValueError(
                    f"search must give points of {len(centre)} finite numbers, not {given!r}."
                )
            whole_steps = np.rint(np.linalg.solve(basis.T, state.move_to(point)))
            yield np.where(state.steerable, state.point_after(whole_steps @ basis), point)

    def _poll_points(self, state: State) -> Iterable[Vector]:
        return map(state.point_after, self._directions(state))

    def _next_poll_size(self, state: State, better: Evaluation | None) -> float:
        return state.poll_size * (self.expansion if better else self.contraction)

    def _directions(self, state: State) -> Matrix:
        if isinstance(self.directions, str):
            return _NAMED_SETS[self.directions](state.dimension)
        family = cast("_Family", self.directions)
        directions = np.array(family[state.iteration % len(family)])
        if directions.shape[1] != len(state.domain):
            raise ValueError(
                f"The directions have {directions.shape[1]} entries each, but there are "
                f"{len(state.domain)} variables."
            )
        return directions[:, state.steerable]  # a projection of a spanning set spans too


def _as_family(directions: Any) -> _Family:
    """One matrix or several as nested tuples, which are immutable and compare by value."""
    try:
        given = [directions] if np.ndim(directions[0]) == 1 else directions
        family = [np.array(matrix, dtype=np.float64) for matrix in given]
    except (TypeError, ValueError, LookupError):
        family = []
    widths = {matrix.shape[1:] for matrix in family}
    if len(widths) != 1 or not all(m.ndim == 2 and m.size and np.isfinite(m).all() for m in family):
        raise ValueError(
            'directions must be "2n", "n+1", a matrix of finite numbers with one direction a row, '
            f"or a list of such matrices of one width, not {directions!r}."
        )
    for matrix in family:
        if not positively_spans(matrix):
            raise ValueError(
                f"The rows of {matrix.tolist()} do not positively span the space, so a poll could "
                "miss every way down. Give at least n + 1 rows that no half-space contains."
            )
    return tuple(tuple(map(tuple, matrix.tolist())) for matrix in family)


def _independent_rows(directions: Matrix) -> Matrix:
    """The first rows that form a basis. Their whole multiples and sums lie on the mesh."""
    basis = directions[:0]
    for direction in directions:
        larger = np.vstack([basis, direction])
        if np.linalg.matrix_rank(larger) == len(larger):
            basis = larger
    return basis


@dataclass(frozen=True, kw_only=True)
class MADS(DirectSearch):
    """Poll in new directions at every iteration, so that in the limit none is left out.

    Parameters
    ----------
    directions
        "2n" polls an orthogonal basis both ways. "n+1" polls the more promising way of each
        pair, and then the one direction that closes the span.
    speculative_search
        After a success, go on the same way, by at least the poll size, before polling.
    model_search
        Before polling, try the minimiser of a quadratic fitted to nearby evaluations.
    model_ordering
        Poll first where that quadratic is lowest.
    expand
        Double the poll size after a successful move of about its length.
    max_step
        The largest poll size, as a multiple of the first.
    mesh_divisions
        Mesh cells to the first poll size. 1 gives the textbook mesh, min(D, D^2).
    """

    directions: Literal["2n", "n+1"] = "n+1"
    speculative_search: bool = True
    model_search: bool = True
    model_ordering: bool = True
    expand: bool = True
    max_step: float = math.inf
    mesh_divisions: int = 16

    def __post_init__(self) -> None:
        if not isinstance(self.directions, str) or self.directions not in ("2n", "n+1"):
            raise ValueError(f'directions must be "2n" or "n+1", not {self.directions!r}.')
        require_between("max_step", self.max_step, 1, ends="[]")
        require_count("mesh_divisions", self.mesh_divisions)

    def _search_points(self, state: State) -> Iterator[Vector]:
        if self.model_search and state.surrogate:
            lower, upper = state.move_limits()
            half_a_cell = 0.5 / self._cells(state)  # so that rounding keeps the point feasible
            move = state.surrogate.best_move(_MODEL_RADIUS, lower, upper, clearance=half_a_cell)
            yield self._mesh_point(state, move)
        if self.speculative_search and state.last_move is not None:
            length = np.abs(state.last_move).max()
            yield self._mesh_point(state, state.last_move / min(length, 1.0))

    def _poll_points(self, state: State) -> Iterator[Vector]:
        n, cells = state.dimension, self._cells(state)
        basis = householder_basis(n, cells, state.rng)
        directions = np.concatenate([basis, -basis])
        forecast = self._forecast(state, directions / cells)
        order = np.argsort(forecast, kind="stable")
        if self.directions == "n+1":
            forwards = forecast[:n] <= forecast[n:]
            order = order[np.concatenate([forwards, ~forwards])[order]]
        for direction in directions[order]:
            yield self._mesh_point(state, direction / cells)
        if self.directions == "n+1":
            yield self._mesh_point(state, closing_direction(directions[order]) / cells)

    def _next_poll_size(self, state: State, better: Evaluation | None) -> float:
        if better is None:
            return state.poll_size / 2
        long_move = np.abs(state.move_to(better.x)).max(initial=0) > 0.75
        if self.expand and long_move and state.poll_size * 2 <= self.max_step:
            return state.poll_size * 2
        return state.poll_size

    def _forecast(self, state: State, moves: Matrix) -> Vector:
        """A guess at the order of the values that `moves` lead to."""
        if self.model_ordering and state.surrogate:
            return state.surrogate.forecast(moves)
        if self.model_ordering and state.last_move is not None:
            return -moves @ state.last_move
        return np.zeros(len(moves))

    def _cells(self, state: State) -> float:
        return cells_per_poll(state.poll_size, self.mesh_divisions)

    def _mesh_point(self, state: State, move: Vector) -> Vector:
        # Stopping at a bound, rather than giving up beyond it, finds minima that lie on it.
        return state.domain.clipped(state.point_after(on_mesh(move, self._cells(state))))


@dataclass(frozen=True)
class Grid:
    """Visit every combination of values, with the last coordinate varying fastest.

    Parameters
    ----------
    axes
        For each coordinate its values (log2 for a log range, positions for choices), or None.
    points
        How many evenly spaced values a coordinate gets that `axes` does not cover. They run from
        bound to bound; an open end lies one first step from the start. Choices are all visited.
    """

    axes: Sequence[Sequence[float] | None] | None = None
    points: int = 11

    def __post_init__(self) -> None:
        require_count("points", self.points, least=2)
        if self.axes is not None:
            axes = tuple(None if axis is None else _as_axis(axis) for axis in self.axes)
            object.__setattr__(self, "axes", axes)

    def run(
        self, record: Record, domain: Domain, start: Vector, *, min_step: float, seed: int
    ) -> StopReason:
        """Evaluate the whole grid. It uses neither `min_step` nor `seed`."""
        given = [None] * len(domain) if self.axes is None else self.axes
        if len(given) != len(domain):
            raise ValueError(f"The grid has {len(given)} axes for {len(domain)} variables.")
        axes = [self._values(domain, i, start[i], axis) for i, axis in enumerate(given)]

        def points() -> Iterator[Vector]:
            return (domain.rounded(np.array(point, dtype=np.float64)) for point in product(*axes))

        if record.look_ahead:
            record.look_ahead(points())
        try:
            for point in points():
                record.evaluate(point)
        except Stop as stop:
            return stop.reason
        return StopReason.GRID_COMPLETE if record.best else StopReason.NO_FEASIBLE_POINT

    def _values(
        self, domain: Domain, i: int, start: float, given: Sequence[float] | None
    ) -> Sequence[float]:
        lower, upper = domain.lower[i], domain.upper[i]
        if given is not None:
            if min(given) < lower or max(given) > upper:
                raise ValueError(f"Axis {i} of the grid leaves its bounds, {lower:g} to {upper:g}.")
            return given
        if domain.kinds[i] is Kind.CATEGORICAL:
            return range(int(upper) + 1)
        first = lower if np.isfinite(lower) else min(start, upper) - domain.step[i]
        last = upper if np.isfinite(upper) else max(start, lower) + domain.step[i]
        values = np.linspace(first, last, self.points)
        return list(np.unique(np.rint(values) if domain.kinds[i] is Kind.INTEGER else values))


def _as_axis(values: Sequence[float]) -> tuple[float, ...]:
    axis = np.asarray(values, dtype=np.float64)
    if axis.ndim != 1 or axis.size == 0 or not np.isfinite(axis).all():
        raise ValueError(f"Each axis of a grid is a list of finite numbers, not {values!r}.")
    return tuple(axis.tolist())


@runtime_checkable
class Method(Protocol):
    def run(
        self, record: Record, domain: Domain, start: Vector, *, min_step: float, seed: int
    ) -> StopReason:
        """Add evaluations to `record`, which may hold some already, and say why it ended."""


_BY_NAME: dict[str, Method] = {
    "mads": MADS(),
    "coordinate": Coordinate(),
    "gps": GPS(),
    "grid": Grid(),
}


def resolve_method(method: str | Method) -> Method:
    """The method of that name, with its defaults, or the configured method itself."""
    if isinstance(method, str) and method.lower() in _BY_NAME:
        return _BY_NAME[method.lower()]
    if isinstance(method, Method) and not isinstance(method, type):
        return method
    names = ", ".join(map(repr, _BY_NAME))
    raise ValueError(f"method must be one of {names} or an object such as MADS(), not {method!r}.")
