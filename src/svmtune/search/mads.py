"""Mesh adaptive direct search, with OrthoMADS directions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from svmtune.search.directions import cells_per_poll, closing_direction, householder_basis, on_mesh
from svmtune.search.domain import Matrix, Vector
from svmtune.search.loop import DirectSearch, State
from svmtune.search.record import Evaluation, require_between, require_count

_MODEL_RADIUS = 2.0  # how far the model is trusted, in poll sizes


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
