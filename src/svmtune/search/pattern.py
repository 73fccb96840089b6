"""Coordinate search and generalised pattern search."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from svmtune.search.directions import maximal_basis, minimal_basis, positively_spans
from svmtune.search.domain import Matrix, Vector
from svmtune.search.loop import DirectSearch, State
from svmtune.search.record import Evaluation, require_between

_Family: TypeAlias = tuple[tuple[tuple[float, ...], ...], ...]
_NAMED_SETS = {"2n": maximal_basis, "n+1": minimal_basis}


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
