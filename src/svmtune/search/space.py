"""What a search moves in: named parameters, and the coordinates that stand for them.

A `Space` translates between parameters and coordinates. A method sees only its `Domain`.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from numbers import Real
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]

_LARGEST_EXPONENT = 1000.0  # 2 to the plus or minus this is still an ordinary float


class Kind(Enum):
    REAL = "real"
    INTEGER = "integer"
    LOG_INTEGER = "log2 of a positive integer"
    CATEGORICAL = "categorical"  # 0 .. k-1, in no order


@dataclass(frozen=True, eq=False)
class Domain:
    """Bounds (possibly infinite), first poll size and kind of each of n coordinates."""

    lower: Vector
    upper: Vector
    step: Vector
    kinds: tuple[Kind, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "kinds", tuple(self.kinds))
        for name in ("lower", "upper", "step"):
            values = np.array(getattr(self, name), dtype=np.float64)
            if values.shape != (len(self),):
                raise ValueError(f"{name} needs one value for each of {len(self)} coordinates.")
            values.flags.writeable = False
            object.__setattr__(self, name, values)
        if not np.all(self.lower <= self.upper):
            raise ValueError(f"The lower bounds {self.lower} exceed the upper {self.upper}.")
        if not np.all(np.isfinite(self.step) & (self.step > 0)):
            raise ValueError(f"Every step must be positive and finite, not {self.step}.")

    def __len__(self) -> int:
        return len(self.kinds)

    @cached_property
    def real(self) -> Mask:
        return self._of_kind(Kind.REAL)

    @cached_property
    def categorical(self) -> Mask:
        return self._of_kind(Kind.CATEGORICAL)

    @cached_property
    def ordered(self) -> Mask:
        """The numeric coordinates whose bounds leave room to move."""
        return ~self.categorical & (self.lower < self.upper)

    def contains(self, x: Vector) -> bool:
        return bool(((self.lower <= x) & (x <= self.upper)).all())

    def clipped(self, x: Vector) -> Vector:
        return np.minimum(np.maximum(x, self.lower), self.upper)

    def rounded(self, x: Vector) -> Vector:
        """`x` with each discrete coordinate at the nearest value of its kind."""
        if self._all_real:
            return x
        x = np.where(self._whole, np.rint(x), x)
        for i in np.flatnonzero(self._log_integer):
            x[i] = np.log2(max(np.rint(np.exp2(min(x[i], 1000.0))), 1.0))
        return x

    def steerable(self, x: Vector, poll_size: float) -> Mask:
        """The coordinates that poll directions move: integers drop out below a step of one."""
        if self._all_real:
            return self.ordered
        return self.ordered & (poll_size * self.step >= self._spacing(x))

    def neighbours(self, x: Vector, poll_size: float) -> Iterator[Vector]:
        """The discrete moves that no poll direction makes: next integers, other categories."""
        if self._all_real:
            return
        spacing = self._spacing(x)
        for i in np.flatnonzero(~self.steerable(x, poll_size)):
            values = (
                np.arange(self.upper[i] + 1)
                if self.categorical[i]
                else (x[i] + spacing[i], x[i] - spacing[i])
            )
            for value in values:
                neighbour = x.copy()
                neighbour[i] = value
                yield neighbour

    def _spacing(self, x: Vector) -> Vector:
        """The distance from `x` up to each coordinate's next value."""
        spacing = self._whole.astype(np.float64)
        spacing[self._log_integer] = np.log2(1 + np.exp2(-x[self._log_integer]))
        return spacing

    @cached_property
    def _all_real(self) -> bool:
        return bool(self.real.all())

    @cached_property
    def _whole(self) -> Mask:
        return self._of_kind(Kind.INTEGER) | self.categorical

    @cached_property
    def _log_integer(self) -> Mask:
        return self._of_kind(Kind.LOG_INTEGER)

    def _of_kind(self, kind: Kind) -> Mask:
        return np.array([own is kind for own in self.kinds], dtype=bool)


@dataclass(frozen=True, repr=False)
class Range:
    """The numbers from `low` to `high`, both included.

    An end that is None or infinite is open. With `log=True` the search moves by factors rather
    than by differences, and values stay positive. With `integer=True` it tries whole numbers only.
    """

    low: float | None
    high: float | None
    log: bool = False
    integer: bool = False

    def __post_init__(self) -> None:
        if not all(isinstance(flag, bool | np.bool_) for flag in (self.log, self.integer)):
            raise TypeError(
                f"A Range's log and integer are True or False, not {self.log!r} and "
                f"{self.integer!r}. A Range has no step: list the values instead."
            )
        ends = [end for end in (self.low, self.high) if end is not None]
        if not all(isinstance(end, Real) and not isinstance(end, bool) for end in ends):
            raise TypeError(f"The ends of {self!r} must be numbers or None.")
        if self.log and any(-math.inf < end <= 0 for end in ends):
            raise ValueError(f"The ends of {self!r} must be positive, or None for an open end.")
        low, high = _limits(self)
        if not low <= high or low == math.inf or high == -math.inf:
            raise ValueError(f"{self!r} holds no number: low must not be above high.")
        if self.integer and any(math.isfinite(end) and end != int(end) for end in ends):
            raise ValueError(f"The ends of {self!r} must be whole numbers.")

    def __repr__(self) -> str:
        flags = "".join(f", {flag}=True" for flag in ("log", "integer") if getattr(self, flag))
        return f"Range({self.low!r}, {self.high!r}{flags})"


def _limits(span: Range) -> tuple[float, float]:
    """The ends of a range as floats, with open ends filled in."""
    least = (1.0 if span.integer else 0.0) if span.log else -math.inf
    return (
        least if span.low is None else max(float(span.low), least),
        math.inf if span.high is None else float(span.high),
    )


class _NumberAxis:
    """The coordinate of a `Range`: the value itself, or its log2."""

    def __init__(self, span: Range) -> None:
        self.span = span
        self.low, self.high = _limits(span)
        self.lower, self.upper = self._coordinate(self.low), self._coordinate(self.high)
        integer_kind = Kind.LOG_INTEGER if span.log else Kind.INTEGER
        self.kind = integer_kind if span.integer else Kind.REAL

    @property
    def default_step(self) -> float:
        width = self.upper - self.lower
        step = width / 4 if 0 < width < math.inf else 2.0 if self.span.log else 1.0
        return max(1, round(step)) if self.kind is Kind.INTEGER else step

    def encode(self, name: str, value: Any) -> float:
        if not (
            isinstance(value, Real)
            and self.low <= float(value) <= self.high
            and math.isfinite(self._coordinate(float(value)))
            and (not self.span.integer or float(value).is_integer())
        ):
            raise ValueError(f"{name} = {value!r} is not in {self.span!r}.")
        return self._coordinate(float(value))

    def decode(self, coordinate: float) -> float:
        # The ends are given back as they came, since exp2(log2(end)) may miss them.
        if coordinate <= self.lower:
            value = self.low
        elif coordinate >= self.upper:
            value = self.high
        elif self.span.log:
            exponent = min(max(coordinate, -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
            value = min(max(2.0**exponent, self.low), self.high)
        else:
            value = coordinate
        return round(value) if self.span.integer else value

    def _coordinate(self, value: float) -> float:
        if not self.span.log:
            return value
        return float(np.log2(value)) if value > 0 else -math.inf


class _ChoiceAxis:
    """The coordinate of a list of choices: the position in the list."""

    kind = Kind.CATEGORICAL
    default_step = 1.0

    def __init__(self, choices: list[Any]) -> None:
        self.choices = choices
        self.lower, self.upper = 0.0, len(choices) - 1.0

    def encode(self, name: str, value: Any) -> float:
        matches = [i for i, choice in enumerate(self.choices) if _equal(choice, value)]
        if not matches:
            raise ValueError(f"{name} = {value!r} is not one of {self.choices!r}.")
        # 1, 1.0 and True are equal, yet mean different things to many an estimator.
        return min(matches, key=lambda i: type(self.choices[i]) is not type(value))

    def decode(self, coordinate: float) -> Any:
        return self.choices[round(coordinate)]


def _equal(choice: Any, value: Any) -> bool:
    if choice is value:
        return True
    try:
        return bool(choice == value)
    except ValueError:  # arrays compare element by element
        return np.array_equal(choice, value)


class Space:
    """Parameters by name. Each is a `Range`, a list, tuple or array of choices, or a fixed value.

    `names` lists the searched parameters, in the order of their coordinates.
    """

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        if not isinstance(parameters, Mapping):
            raise TypeError(
                f"A space maps names to ranges, choices or fixed values; got {parameters!r}."
            )
        self._parameters = dict(parameters)
        self._axes: dict[str, _NumberAxis | _ChoiceAxis] = {}
        for name, values in parameters.items():
            if isinstance(values, Range):
                self._axes[name] = _NumberAxis(values)
            elif is_choices(values):
                if len(values) == 0:
                    raise ValueError(f"{name} has no values to choose from.")
                self._axes[name] = _ChoiceAxis([_plain(choice) for choice in values])
        self.names = tuple(self._axes)

    def __repr__(self) -> str:
        return f"Space({self._parameters!r})"

    def encode(self, params: Mapping[str, Any]) -> Vector:
        """The coordinates of `params`, which needs a permitted value for every searched name."""
        if missing := [name for name in self.names if name not in params]:
            raise ValueError(f"No value was given for {', '.join(missing)}.")
        coordinates = [axis.encode(name, params[name]) for name, axis in self._axes.items()]
        return np.array(coordinates, dtype=np.float64)

    def decode(self, x: Vector) -> dict[str, Any]:
        """The parameters at `x`, fixed ones included."""
        axes = zip(self._axes.items(), x, strict=True)
        return self._parameters | {name: axis.decode(float(at)) for (name, axis), at in axes}

    def domain(self, steps: Mapping[str, float] = MappingProxyType({})) -> Domain:
        """The coordinates, with first poll sizes (in log2 for a log range) from `steps`.

        A name that `steps` lacks gets a quarter of its range. If the range is open it gets 1,
        or a factor of 4 on a log scale.
        """
        axes = self._axes.values()
        return Domain(
            lower=np.array([axis.lower for axis in axes]),
            upper=np.array([axis.upper for axis in axes]),
            step=np.array([steps.get(name, self._axes[name].default_step) for name in self.names]),
            kinds=tuple(axis.kind for axis in axes),
        )


def is_choices(entry: object) -> bool:
    """Whether a space's entry lists values to choose from."""
    is_array = isinstance(entry, np.ndarray) and entry.ndim > 0
    return is_array or isinstance(entry, list | tuple | range)


def _plain(choice: Any) -> Any:
    return choice.item() if isinstance(choice, np.generic) else choice
