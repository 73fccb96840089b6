"""Where to search for one kernel's parameters, taken from the data and the user's wishes."""

import math
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from svmtune.kernels.catalogue import kernel_of
from svmtune.search import Range

# Octaves of (C, gamma) from the centre. The score is flat wherever gamma is far off, so these
# spread along and across the ridge of constant C * gamma on which good points lie.
_PROBES = ((0, 0), (4, 0), (8, 0), (4, -4), (9, -4), (10, -8), (3, 3))
_OCTAVES = {"C": (-12, 20), "epsilon": (-11, 3)}
_OCTAVES_OF_A_GRID = {"C": (-5, 15), "gamma": (-15, 3), "epsilon": (-5, 1)}

STEPS = {"C": 2.0, "gamma": 2.0, "epsilon": 2.0, "degree": 1.0, "coef0": 0.5, "sharpness": 0.5}
"""First poll sizes, in octaves for C, gamma and epsilon."""
IN_OCTAVES = tuple(_OCTAVES_OF_A_GRID)


@dataclass(frozen=True)
class Wishes:
    """What the user said of the search. Entries for other kernels' parameters are passed over."""

    kernels: list[Any]
    space: dict[str, Any] = field(default_factory=dict)
    start: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    space: dict[str, Any]
    """Kernel parameters come first, so that a grid visits every C of one kernel matrix in a row."""
    probes: list[dict[str, Any]]
    last_step: float = 0.5
    """As a share of the first. Below one octave, the folds' noise outweighs real differences."""
    centre: dict[str, Any] = field(default_factory=dict)

    def around(self, params: dict[str, Any]) -> "Plan":
        """A short search that checks a point found on fewer rows."""
        return Plan(self.space, [params], last_step=1.0)

    def following(self, other: "Plan", params: dict[str, Any]) -> "Plan":
        """A short search from the point that stands to our centre as `params` does to `other`'s."""
        centre, other_centre = self.centre, other.centre
        moved = params | {
            name: params[name] * centre[name] / other_centre[name]
            for name in IN_OCTAVES
            if isinstance(self.space.get(name), Range)
        }
        first = {name: _nearest(wish, moved.get(name)) for name, wish in self.space.items()}
        return replace(self, probes=[first, self.probes[1]])


def plan_search(centre: dict[str, Any], unit: float, wishes: Wishes, *, for_grid: bool) -> Plan:
    """`centre` has a value for the kernel and each of its parameters; `unit` is the target's."""
    kernel = centre["kernel"]
    middle = {**centre, "C": unit, "gamma": 1.0} if for_grid else centre
    defaults = kernel_of(kernel).ranges(centre) | {
        name: Range(middle[name] * 2.0**low, middle[name] * 2.0**high, log=True)
        for name, (low, high) in (_OCTAVES_OF_A_GRID if for_grid else _OCTAVES).items()
        if name in centre
    }

    others = [
        name for name in ("class_weight", "epsilon") if name in centre or name in wishes.space
    ]
    names = [*kernel_of(kernel).parameters(), *others, "C"]
    space = {"kernel": kernel} | {
        name: wishes.space.get(name, defaults.get(name)) for name in names
    }

    targets = [
        centre | {"C": centre["C"] * 2.0**c, "gamma": centre.get("gamma", 1) * 2.0**g}
        for c, g in _PROBES
    ]
    if closed := {name: _middle(wish) for name, wish in wishes.space.items() if _is_closed(wish)}:
        targets.append(centre | closed)
    probes = [
        {name: _nearest(space[name], target.get(name)) for name in space} for target in targets
    ]

    start = {name: value for name, value in wishes.start.items() if name in space}
    if start and start.get("kernel", kernel) == kernel and not for_grid:
        probes.insert(0, probes[0] | start)
        space |= {
            name: _reaching(space[name], start[name]) for name in start if name not in wishes.space
        }
    return Plan(space, probes, centre=centre)


def is_choices(wish: Any) -> bool:
    return isinstance(wish, list | tuple | range) or (
        isinstance(wish, np.ndarray) and wish.ndim > 0
    )


def _reaching(default: Any, value: Any) -> Any:
    """A default of ours gives way to the user's start."""
    if not isinstance(default, Range):
        return value
    if isinstance(value, str) or not math.isfinite(value) or (default.log and value <= 0):
        raise ValueError(
            "start needs finite numbers, and positive ones for C, gamma and epsilon; got "
            f"{value!r}."
        )
    ends = np.array([default.low, default.high, value])
    return replace(default, low=ends.min().item(), high=ends.max().item())


def _is_closed(wish: Any) -> bool:
    return isinstance(wish, Range) and all(
        end is not None and math.isfinite(end) for end in (wish.low, wish.high)
    )


def _middle(span: Any) -> float:
    return float(
        math.sqrt(span.low) * math.sqrt(span.high) if span.log else (span.low + span.high) / 2
    )


def _nearest(wish: Any, target: Any) -> Any:
    """The value that `wish` allows which is most like `target`."""
    if isinstance(wish, Range):
        low = -math.inf if wish.low is None else wish.low
        value = min(max(target, low), math.inf if wish.high is None else wish.high)
        return max(round(value), 1 if wish.log else low) if wish.integer else value
    if not is_choices(wish):
        return wish
    return min(wish, key=lambda choice: _remoteness(choice, target))


def _remoteness(choice: Any, target: Any) -> float:
    if not isinstance(choice, Real) or not isinstance(target, Real):
        return 0.0
    a, b = float(choice), float(target)
    return abs(math.log(a) - math.log(b)) if a > 0 and b > 0 else abs(a - b)
