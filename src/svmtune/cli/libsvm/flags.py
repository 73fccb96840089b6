"""The command lines of LIBSVM's tools: flags that each take the next word, and then files."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, Self, TypeVar

Value = TypeVar("Value")


@dataclass(frozen=True)
class Flags:
    """Each flag is taken out as it is read, so that whatever is left can be refused."""

    unread: list[tuple[str, str | None]]
    names: list[str]

    @classmethod
    def of(
        cls, words: Sequence[str], switches: Collection[str], optional: Collection[str] = ()
    ) -> Self:
        """`switches` take no value. Nor does an `optional` one, before a flag or the last word."""
        flags, rest = cls([], []), list(words)
        while rest:
            if not (word := rest.pop(0)).startswith("-") or word == "-":
                flags.names.append(word)
            elif word in switches or (word in optional and (len(rest) < 2 or rest[0][:1] == "-")):
                flags.unread.append((word, ""))
            else:
                flags.unread.append((word, rest.pop(0) if rest else None))
        return flags

    def take_all(self, flag: str) -> list[str]:
        values = [value for name, value in self.unread if name == flag]
        self.unread[:] = [(name, value) for name, value in self.unread if name != flag]
        if None in values:
            raise ValueError(f"{flag} needs a value.")
        return [value for value in values if value is not None]

    def take(self, flag: str, read: Callable[[str], Value], default: Value) -> Value:
        """The last value counts. `read` raises a `ValueError` that says what the flag takes."""
        values = [parsed(flag, text, read) for text in self.take_all(flag)]
        return values[-1] if values else default

    def files(self, usage: str) -> list[Path]:
        """The last thing to ask for. `usage` has a word for each file, in brackets if optional."""
        if self.unread:
            flag, _ = self.unread[0]
            raise ValueError(f"The option {flag} is not supported. --help lists those that are.")
        places = usage.split()
        if not sum("[" not in place for place in places) <= len(self.names) <= len(places):
            raise ValueError(f"Give the flags and then {usage}; got {self.names or 'no file'}.")
        return list(map(Path, self.names))


def parsed(flag: str, text: str, read: Callable[[str], Value]) -> Value:
    try:
        return read(text)
    except ValueError as wanted:
        raise ValueError(f"{flag} {text} is not supported: {flag} takes {wanted}.") from None


def number(wanted: str, holds: Callable[[float], bool]) -> Callable[[str], float]:
    def read(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            raise ValueError(wanted) from None
        if not (math.isfinite(value) and holds(value)):
            raise ValueError(wanted)
        return value

    return read


def one_of(choices: dict[str, Value], wanted: str) -> Callable[[str], Value]:
    def read(text: str) -> Value:
        if text not in choices:
            raise ValueError(wanted)
        return choices[text]

    return read


FINITE = number("a number", lambda value: True)
POSITIVE = number("a positive number", lambda value: value > 0)
NOT_NEGATIVE = number("a number that is at least 0", lambda value: value >= 0)
ON_OR_OFF = one_of({"0": False, "1": True}, "0 or 1")


_SVM_TYPE = one_of(
    {"0": "c_svc", "1": "nu_svc", "2": "one_class", "3": "epsilon_svr", "4": "nu_svr"},
    "0 (C-SVC), 1 (nu-SVC), 2 (one-class SVM), 3 (epsilon-SVR) or 4 (nu-SVR)",
)
_KERNEL = one_of(
    {"0": "linear", "1": "poly", "2": "rbf", "3": "sigmoid", "4": "precomputed"},
    "0 (linear), 1 (polynomial), 2 (Gaussian), 3 (sigmoid) or 4 (precomputed)",
)
_NU = number("a number above 0 and at most 1", lambda value: 0 < value <= 1)
_DEGREE = number("a whole number from 0 to 1000", lambda value: value in range(1001))
_FOLDS = number("a whole number from 2 up", lambda value: value >= 2 and value.is_integer())
_USED_BY = {
    "-d": {"poly"},
    "-g": {"poly", "rbf", "sigmoid"},
    "-c": {"c_svc", "epsilon_svr", "nu_svr"},
    "-n": {"nu_svc", "one_class", "nu_svr"},
    "-p": {"epsilon_svr"},
}


@dataclass(frozen=True)
class TrainFlags:
    """svm-train's flags, which `grid` takes too."""

    svm_type: str
    params: dict[str, Any]
    """Each type takes those that it has. A gamma of 0 leaves it to the data."""
    weights: dict[int, float]
    probability: bool
    n_folds: int
    """0 for no cross-validation."""
    quiet: bool

    @property
    def is_regression(self) -> bool:
        return self.svm_type.endswith("svr")

    @classmethod
    def take(cls, flags: Flags) -> Self:
        flags.take("-h", ON_OR_OFF, True)  # Shrinking changes no result.
        megabytes = flags.take("-m", POSITIVE, 0.0)
        svm_type, kernel = flags.take("-s", _SVM_TYPE, "c_svc"), flags.take("-t", _KERNEL, "rbf")

        def take(flag: str, read: Callable[[str], float], default: float) -> float:
            """As in svm-train, a flag that this model does not use may be any number."""
            if _USED_BY[flag] & {svm_type, kernel}:
                return flags.take(flag, read, default)
            flags.take(flag, FINITE, default)
            return default

        return cls(
            svm_type=svm_type,
            params={
                "kernel": kernel,
                "degree": int(take("-d", _DEGREE, 3.0)),
                "gamma": take("-g", NOT_NEGATIVE, 0.0),
                "coef0": flags.take("-r", FINITE, 0.0),
                "C": take("-c", POSITIVE, 1.0),
                "nu": take("-n", _NU, 0.5),
                "epsilon": take("-p", NOT_NEGATIVE, 0.1),
                "tol": flags.take("-e", POSITIVE, 0.001),
                "memory_limit": max(megabytes, 1) * 2**20 if megabytes else None,
            },
            weights=_take_weights(flags, POSITIVE if svm_type == "c_svc" else FINITE),
            probability=flags.take("-b", ON_OR_OFF, False),
            n_folds=int(flags.take("-v", _FOLDS, 0.0)),
            quiet=bool(flags.take_all("-q")),
        )


def _take_weights(flags: Flags, read: Callable[[str], float]) -> dict[int, float]:
    """As in svm-train, several weights for one label multiply."""
    weights: dict[int, float] = {}
    for flag in [flag for flag, _ in flags.unread if re.fullmatch(r"-w[+-]?[0-9]+", flag)]:
        factors = [parsed(flag, text, read) for text in flags.take_all(flag)]
        weights[int(flag[2:])] = prod(factors, start=weights.get(int(flag[2:]), 1.0))
    return weights


_MOST_VALUES = 10_000
_LARGEST_EXPONENT = 1000


@dataclass(frozen=True)
class Axis:
    """A range of grid.py: `-log2c begin,end,step` or `-log2g begin,end,step`."""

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
