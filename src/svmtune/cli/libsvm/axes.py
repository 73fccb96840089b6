"""The ranges of grid.py: `-log2c begin,end,step` and `-log2g begin,end,step`."""

import math
from dataclasses import dataclass

from svmtune.cli.libsvm.flags import Flags

_MOST_VALUES = 10_000
_LARGEST_EXPONENT = 1000


@dataclass(frozen=True)
class Axis:
    parameter: str
    letter: str
    """What grid.py calls the parameter."""
    exponents: list[float]
    """From the lowest up."""

    def place_of(self, exponent: float) -> int | None:
        """grid.py adds up its steps, and so writes exponents that are slightly off."""
        return next((k for k, own in enumerate(self.exponents) if abs(own - exponent) < 1e-9), None)


def take_axes(flags: Flags) -> list[Axis]:
    """C's and then gamma's, less one that is null."""
    axes = [
        Axis(parameter, letter, flags.take(f"-log2{letter}", _exponents, _exponents(default)))
        for parameter, letter, default in (("C", "c", "-5,15,2"), ("gamma", "g", "3,-15,-2"))
    ]
    if not any(axis.exponents for axis in axes):
        raise ValueError("-log2c and -log2g are both null, which leaves nothing to search.")
    return [axis for axis in axes if axis.exponents]


def _exponents(text: str) -> list[float]:
    if text == "null":
        return []
    try:
        begin, end, step = map(float, text.split(","))
    except ValueError:
        raise ValueError("begin,end,step or null") from None
    if not all(abs(value) <= _LARGEST_EXPONENT for value in (begin, end, step)):
        raise ValueError(f"numbers from -{_LARGEST_EXPONENT} to {_LARGEST_EXPONENT}")
    if begin == end:
        return [begin]
    if not (step and 0 < (n_steps := (end - begin) / step) < _MOST_VALUES):
        raise ValueError(f"a step that leads from begin to end in under {_MOST_VALUES:,} steps")
    # Rounded, so that steps of 0.1 neither print as 0.30000000000000004 nor miss the end.
    return sorted(round(begin + k * step, 12) + 0.0 for k in range(math.floor(n_steps + 1e-9) + 1))
