"""Where to search for one kernel's parameters, taken from the data and the user's search space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from itertools import zip_longest
from numbers import Real
from typing import Any

import numpy as np

from svmtune.model.kernels import (
    DistanceKernel,
    GivenKernel,
    Kernel,
    kernel_of,
    rounded_median,
    typical_distance,
    typical_norm,
)
from svmtune.runtime.arrays import Features
from svmtune.search import Grid, Range
from svmtune.search.space import Domain, Kind, Space, Vector, is_choices
from svmtune.training.params import Params, Point, choices_in
from svmtune.training.trainer import Trainer
from svmtune.tuning.trial import Candidate

_OCTAVES = {"C": (-12, 20), "epsilon": (-11, 3)}
_OCTAVES_OF_A_GRID = {"C": (-5, 15), "gamma": (-15, 3), "epsilon": (-5, 1)}
_GRID_POINTS = {"C": 11, "gamma": 10}
_GRID_POINTS_OTHERWISE = 4
_CHANGE_THE_UNITS_OF_C = ("log_target", "least_squares")
_OF_A_KERNEL = {"gamma", "degree", "coef0"}

STEPS = {"C": 2.0, "gamma": 2.0, "epsilon": 2.0, "degree": 1.0, "coef0": 0.5, "sharpness": 0.5}
"""First poll sizes, in octaves for C, gamma and epsilon."""
_COARSE_STEP, _LEAST_GAIN = 1.5, 0.3
IN_OCTAVES = tuple(_OCTAVES_OF_A_GRID)

Probes = tuple[tuple[int, int], ...]
"""A search's first points, as octaves of C and gamma from the centre."""


class Role(Enum):
    """When a probe is tried."""

    ALWAYS = auto()
    BEYOND_A_GLANCE = auto()
    LONG_SHOT = auto()
    """Beyond a glance too, and not if the score fell between the two probes before it.

    On noisy rows, a large C can take as long as all the other probes together.
    """


_SAMPLED_ROWS = 100
# The score is flat wherever gamma is far off, so these spread along and across the ridge of
# constant C * gamma on which good points lie.
_PROBES = ((0, 0), (4, 0), (8, 0), (4, -4), (9, -4), (10, -8), (3, 3))
_ROLES = {(8, 0): Role.LONG_SHOT} | dict.fromkeys([(4, -4), (10, -8), (3, 3)], Role.BEYOND_A_GLANCE)
_PROBES_AT_KNOWN_NOISE = ((0, -1), (-2, -1))
"""The centre is then good. A smoother point checks it, unless many rows have measured the noise."""
_ROWS_FOR_SURE_NOISE = 1000


@dataclass(frozen=True)
class _KernelSearch:
    centre: dict[str, float] = field(default_factory=dict)
    """A gamma that is not given here is taken from the rows."""
    ranges: dict[str, Range | float] = field(default_factory=dict)
    gamma_octaves: tuple[int, int] = (-16, 14)
    probes: Probes = _PROBES


_USUAL = _KernelSearch()
_BY_KERNEL = {
    # In a polynomial, coef0 only trades off against gamma and C.
    "poly": _KernelSearch(
        {"degree": 3, "coef0": 1.0}, {"degree": Range(2, 5, integer=True), "coef0": 1.0}
    ),
    "sigmoid": _KernelSearch({"coef0": -1.0}, {"coef0": Range(-3.0, 0.0)}),
    "learned": _KernelSearch(
        {"gamma": 1.0}, gamma_octaves=(-3, 6), probes=((3, -1), (5, -1), (3, 1))
    ),
}


@dataclass(frozen=True)
class SearchSpace:
    """What the user said of the search. Entries for other kernels' parameters are passed over."""

    kernels: list[Any]
    entries: dict[str, Any] = field(default_factory=dict)
    """For a parameter, a `Range`, a list of choices or one fixed value."""
    start: dict[str, Any] = field(default_factory=dict)
    names_kernel: bool = True
    """If not, `kernels` holds only the one that a search begins with."""

    @property
    def fixes_kernel(self) -> bool:
        return self.names_kernel or bool(_OF_A_KERNEL & self.entries.keys())

    @property
    def starts_plain(self) -> bool:
        """Whether the start has a parameter of the first kernel, and is no challenger's point."""
        is_of_first = self.start.get("kernel", self.kernels[0]) == self.kernels[0]
        is_plain = is_of_first and not choices_in(self.start)
        return is_plain and bool(_OF_A_KERNEL & self.start.keys())

    def starting_from(self, point: dict[str, Any]) -> "SearchSpace":
        """From the nearest point that the entries allow, unless the user gave a start."""
        allowed = {name: _nearest(self.entries.get(name, at), at) for name, at in point.items()}
        return replace(self, start=self.start or allowed)


@dataclass(frozen=True, eq=False)
class Plan:
    """A space to search, and the points in it to try first, called probes."""

    space: dict[str, Any]
    """Kernel parameters come first, so that a grid visits every C of one kernel matrix in a row."""
    probes: list[dict[str, Any]]
    last_step: float = 0.5
    """As a share of the first. Below one octave, the folds' noise outweighs real differences."""
    n_rows: int = 0
    """The size of the subsample to search on, for an objective that has several."""
    steps: dict[str, float] = field(default_factory=dict)
    """First poll sizes, where those in `STEPS` or the range's own are not wanted."""
    candidate: Candidate | None = None
    least_gain: float = 0.0
    """In standard errors of the score. The search does not move for less."""
    roles: Sequence[Role] = ()
    """Of the first probes. The others are always tried."""

    @cached_property
    def coordinates(self) -> Space:
        return Space(self.space)

    @cached_property
    def encoded_probes(self) -> list[Vector]:
        return list(map(self.coordinates.encode, self.probes))

    def probes_for(self, is_glance: bool) -> list[tuple[Vector, Role | None]]:
        probes = zip_longest(self.encoded_probes, self.roles)
        return [(x, role) for x, role in probes if not is_glance or role in (Role.ALWAYS, None)]

    @property
    def _fixed(self) -> dict[str, Any]:
        entries = self.space.items()
        return {
            k: entry for k, entry in entries if not (isinstance(entry, Range) or is_choices(entry))
        }

    def domain(self) -> Domain:
        ours = {name: STEPS[name] for name in STEPS if _suits_our_step(self.space.get(name), name)}
        return self.coordinates.domain(ours | self.steps)

    def default_grid(self) -> Grid:
        """On the default ranges of C and gamma, this is LIBSVM's grid of 110 points."""
        domain = self.coordinates.domain()
        axes: list[list[float] | None] = []
        for name, kind, low, high in zip(
            self.coordinates.names, domain.kinds, domain.lower, domain.upper, strict=True
        ):
            gaps = _GRID_POINTS.get(name, 1) - 1
            is_ours = gaps and kind is Kind.REAL and math.isfinite(high - low)
            values = (min(low + (high - low) * k / gaps, high) for k in range(gaps + 1))
            axes.append(list(values) if is_ours else None)
        return Grid(axes, points=_GRID_POINTS_OTHERWISE)

    def coarse(self) -> "Plan":
        """With one poll size, and no move for a gain that is mostly noise."""
        steps = dict.fromkeys(self.space.keys() & {"C", "gamma"}, _COARSE_STEP)
        return replace(self, steps=steps, last_step=1.0, least_gain=_LEAST_GAIN)

    def fixing(self, values: dict[str, Any]) -> "Plan":
        probes = [probe | values for probe in self.probes]
        return replace(self, space=self.space | values, probes=probes)

    def with_ceiling_on_C(self, factor: float) -> "Plan":
        """So that C goes no higher than this multiple of its highest probe."""
        span, ceiling = self.space["C"], factor * max(probe["C"] for probe in self.probes)
        if not isinstance(span, Range) or (span.high or math.inf) <= ceiling:
            return self
        return replace(self, space=self.space | {"C": replace(span, high=ceiling)})

    def around(self, n_rows: int, *points: dict[str, Any]) -> "Plan":
        """A short search that checks points found on fewer rows."""
        probes = [point | self._fixed for point in points]
        return replace(self, probes=probes, last_step=1.0, n_rows=n_rows, roles=())


def plan_search(params: Params, trainer: Trainer, given: SearchSpace, *, for_grid: bool) -> Plan:
    """The plan for the kernel and the other choices of `params`, on the trainer's rows."""
    trainer = trainer.of_logarithm if params.log_target else trainer
    kernel, task = params.kernel, trainer.data.task
    centre, offsets = _centre_and_probes(params, trainer)
    middle = {**centre, "C": task.unit, "gamma": 1.0} if for_grid else centre
    defaults = _kernel_ranges(kernel_of(kernel), centre) | {
        name: Range(middle[name] * 2.0**low, middle[name] * 2.0**high, log=True)
        for name, (low, high) in (_OCTAVES_OF_A_GRID if for_grid else _OCTAVES).items()
        if name in centre
    }

    others = [
        name for name in ("class_weight", "epsilon") if name in centre or name in given.entries
    ]
    names = [*kernel_of(kernel).parameters(), *others, "C"]
    space = {"kernel": kernel} | {
        name: given.entries.get(name, defaults.get(name)) for name in names
    }

    targets = [
        centre | {"C": centre["C"] * 2.0**c, "gamma": centre.get("gamma", 1) * 2.0**g}
        for c, g in offsets
    ]
    if closed := {
        name: _middle(entry) for name, entry in given.entries.items() if _is_closed(entry)
    }:
        targets.append(centre | closed)
    probes = [
        {name: _nearest(space[name], target.get(name)) for name in space} for target in targets
    ]

    # A regression's score is smooth, so even a poor probe helps to steer the search.
    roles = [] if task.classes is None else [_ROLES.get(each, Role.ALWAYS) for each in offsets]
    start = {name: value for name, value in given.start.items() if name in space}
    is_in_our_units = all(
        given.start.get(name, False) == getattr(params, name) for name in _CHANGE_THE_UNITS_OF_C
    )
    if start and start.get("kernel", kernel) == kernel and is_in_our_units and not for_grid:
        probes.insert(0, probes[0] | start)
        roles.insert(0, Role.ALWAYS)
        space |= {
            name: _widened_to(space[name], start[name])
            for name in start
            if name not in given.entries
        }
    return Plan(space, probes, n_rows=len(task.y), roles=roles)


def _centre_and_probes(params: Params, trainer: Trainer) -> tuple[Point, Probes]:
    """At the centre, typical kernel values are about 1, and C and epsilon suit the target."""
    kernel, X, task = kernel_of(params.kernel), trainer.scaled(params), trainer.task_for(params)
    weight = float(task.row_weights(params.class_weight, np.arange(len(task.y))).mean())
    if not 1e-200 < weight < 1e200:
        raise ValueError(
            f"The weights average {weight:g}, which no C can make up for. Rescale them."
        )
    centre: Point = {"kernel": params.kernel, **_kernel_centre(kernel, X)}
    if params.least_squares and kernel.is_learned:
        # This C gives the mean of the Gaussian process from which the kernel was learned.
        ratio = 2.0 ** round(math.log2(trainer.signal_to_noise(params)))
        count = 1 if len(task.y) >= _ROWS_FOR_SURE_NOISE else 2
        return centre | {"C": ratio / weight}, _PROBES_AT_KNOWN_NOISE[:count]
    C = 1 / _typical_value(kernel, X) / weight
    own = {"C": C} if params.least_squares else task.centre(C * task.unit)
    return centre | own, _BY_KERNEL.get(kernel.name, _USUAL).probes


def _kernel_centre(kernel: Kernel, X: Features) -> dict[str, float]:
    """The kernel's parameters that a search on these rows is centred on."""
    centre = _BY_KERNEL.get(kernel.name, _USUAL).centre
    if "gamma" in centre or "gamma" not in kernel.parameters():
        return dict(centre)
    if isinstance(kernel, DistanceKernel):
        return {"gamma": 1 / typical_distance(X, kernel.distance_power)} | centre
    return {"gamma": 1 / typical_norm(X)} | centre


def _kernel_ranges(kernel: Kernel, centre: dict[str, float]) -> dict[str, Range | float]:
    """Each parameter's default range, or its one fixed value."""
    if "gamma" not in centre:
        return {}
    row = _BY_KERNEL.get(kernel.name, _USUAL)
    low, high = (centre["gamma"] * 2.0**octaves for octaves in row.gamma_octaves)
    return {"gamma": Range(low, high, log=True), **row.ranges}


def _typical_value(kernel: Kernel, X: Features) -> float:
    """The size of the kernel's values at the centre. C is searched around the inverse of this."""
    if not isinstance(kernel, GivenKernel):
        return typical_distance(X, 2) if kernel.is_linear else 1.0
    # The median squared distance in the kernel's own space.
    rows = slice(None, None, max(X.shape[0] // _SAMPLED_ROWS, 1))
    values = X[rows, rows] if kernel.is_precomputed else kernel.between(X[rows], X[rows])
    return rounded_median((values.diagonal() + values.diagonal()[:, None] - 2 * values).ravel())


def _suits_our_step(entry: Any, name: str) -> bool:
    """Whether our step suits the range: it must be on the range's scale, and fit inside it."""
    if not isinstance(entry, Range) or entry.log != (name in IN_OCTAVES):
        return False
    domain = Space({name: entry}).domain()
    return bool(domain.upper[0] - domain.lower[0] >= 2 * STEPS[name])


def _widened_to(default: Any, value: Any) -> Any:
    """Our default range, widened to hold the user's start."""
    if not isinstance(default, Range):
        return value
    if isinstance(value, str) or not math.isfinite(value) or (default.log and value <= 0):
        raise ValueError(
            "start needs finite numbers, and positive ones for C, gamma and epsilon; got "
            f"{value!r}."
        )
    ends = np.array([default.low, default.high, value])
    return replace(default, low=ends.min().item(), high=ends.max().item())


def _is_closed(entry: Any) -> bool:
    return isinstance(entry, Range) and all(
        end is not None and math.isfinite(end) for end in (entry.low, entry.high)
    )


def _middle(span: Any) -> float:
    return float(
        math.sqrt(span.low) * math.sqrt(span.high) if span.log else (span.low + span.high) / 2
    )


def _nearest(entry: Any, target: Any) -> Any:
    """The value that `entry` allows which is most like `target`."""
    if isinstance(entry, Range):
        low = -math.inf if entry.low is None else entry.low
        value = min(max(target, low), math.inf if entry.high is None else entry.high)
        return max(round(value), 1 if entry.log else low) if entry.integer else value
    if not is_choices(entry):
        return entry
    return min(entry, key=lambda choice: _distance(choice, target))


def _distance(choice: Any, target: Any) -> float:
    if not isinstance(choice, Real) or not isinstance(target, Real):
        return 0.0
    a, b = float(choice), float(target)
    return abs(math.log(a) - math.log(b)) if a > 0 and b > 0 else abs(a - b)
