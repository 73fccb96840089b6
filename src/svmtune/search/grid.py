"""Grid search: the baseline that visits everything."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from svmtune.search.domain import Domain, Kind, Vector
from svmtune.search.record import Record, Stop, StopReason, require_count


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
        """Evaluate the whole grid. Neither `min_step` nor `seed` has a part in it."""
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
