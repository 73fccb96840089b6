"""`DirectSearchCV`'s space, checked, and the few far-apart points at which its search begins."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from svmtune.estimators.tuner_fitting import check_entry, checked_start
from svmtune.runtime.arrays import Floats
from svmtune.search import Range
from svmtune.search.space import Space, Vector, is_choices
from svmtune.tuning.plan import Plan

_LAST_STEP = 1 / 8
_MOST_PROBES = 12
_DESIGNS = 20
_OCTAVES_TO_AN_OPEN_END = 10


def plan_spaces(spaces: Any, start: Any, current: Mapping[str, Any], seed: int) -> list[Plan]:
    """A plan for each dict in `spaces`. `current` has the estimator's own values."""
    listed = [spaces] if isinstance(spaces, Mapping) else spaces
    if not (
        isinstance(listed, list | tuple)
        and listed
        and all(isinstance(space, Mapping) for space in listed)
    ):
        raise ValueError(
            'space must be a dict such as {"C": Range(1, 100, log=True)}, or a list of them; got '
            f"{spaces!r}."
        )
    for space in listed:
        for name, entry in space.items():
            _check_closed_entry(name, entry)
    first = _space_holding(start, listed)
    return [
        Plan(
            dict(space), _probes(space, start if space is first else {}, current, seed), _LAST_STEP
        )
        for space in sorted(listed, key=lambda space: space is not first)
    ]


def choices_in(plans: Sequence[Plan]) -> list[Any]:
    entries = [entry for plan in plans for entry in plan.space.values()]
    lists = [each if isinstance(each, list | tuple | np.ndarray) else [each] for each in entries]
    return [value for values in lists for value in values]


def space_of(point: Mapping[str, Any], plans: Sequence[Plan]) -> dict[str, Any]:
    alike = [plan.space for plan in plans if plan.space.keys() == point.keys()]
    return next((space for space in alike if _holds(space, point)), {})


def _holds(space: Mapping[str, Any], params: Mapping[str, Any]) -> bool:
    return all(name in space and _allows(space[name], value) for name, value in params.items())


def _check_closed_entry(name: str, entry: Any) -> None:
    check_entry(name, entry)
    if isinstance(entry, Range) and not entry.log:
        ends = entry.low, entry.high
        if not all(isinstance(end, Real) and math.isfinite(end) for end in ends):
            raise ValueError(f"The range of {name} needs both ends, or log=True; got {entry!r}.")


def _space_holding(start: Any, spaces: Sequence[Mapping[str, Any]]) -> Mapping[str, Any] | None:
    """The first space that holds the start."""
    if start is None:
        return None
    start = checked_start(start)
    for space in spaces:
        if _holds(space, start):
            return space
    raise ValueError(f"start must lie in the space, and {start!r} does not.")


def _allows(entry: Any, value: Any) -> bool:
    values = entry if isinstance(entry, Range) or is_choices(entry) else [entry]
    try:
        Space({"value": values}).encode({"value": value})
    except ValueError:
        return False
    return True


def _probes(
    entries: Mapping[str, Any], start: Mapping[str, Any], current: Mapping[str, Any], seed: int
) -> list[dict[str, Any]]:
    """The start, completed by the estimator's own values, and then points all over the space."""
    space = Space(entries)
    if not space.names:
        return [{}]
    given = {
        name: value
        for name, value in {**current, **start}.items()
        if name in space.names and _allows(entries[name], value)
    }
    domain, (lower, upper) = space.domain(), _box(space, entries, given)

    def point(shares: Vector) -> dict[str, Any]:
        return space.decode(domain.clipped(domain.rounded(lower + shares * (upper - lower))))

    count, dimension = min(2 * len(domain) + 3, _MOST_PROBES), len(domain)
    return [point(np.full(dimension, 0.5)) | given, *map(point, _spread(count, dimension, seed))]


def _box(
    space: Space, entries: Mapping[str, Any], given: Mapping[str, Any]
) -> tuple[Floats, Floats]:
    """Where to probe, in the search's coordinates. Only logarithmic ranges have open ends."""
    domain = space.domain()
    known = [
        math.log2(given[name]) if name in given and getattr(entries[name], "log", False) else 0.0
        for name in space.names
    ]
    anchor = domain.clipped(np.array(known))
    lower = np.where(np.isfinite(domain.lower), domain.lower, anchor - _OCTAVES_TO_AN_OPEN_END)
    upper = np.where(np.isfinite(domain.upper), domain.upper, anchor + _OCTAVES_TO_AN_OPEN_END)
    # The first and last choices get as wide a share as the others.
    return lower - domain.categorical / 2, upper + domain.categorical / 2


def _spread(count: int, dimension: int, seed: int) -> Floats:
    """Points of the unit cube: of a few Latin hypercubes, the one whose closest pair is widest."""
    rng = np.random.default_rng(seed)
    levels = np.tile((np.arange(count) + 0.5) / count, (dimension, 1)).T
    designs = [rng.permuted(levels, axis=0) for _ in range(_DESIGNS)]
    return max(designs, key=lambda design: float(pdist(design).min()))
