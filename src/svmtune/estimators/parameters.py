"""What each parameter of an estimator may be."""

import math
import os
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from svmtune.export.record import NotStored
from svmtune.model.kernels import KERNELS
from svmtune.runtime.arrays import Labels
from svmtune.training.params import SCALES

Parameters = Mapping[str, Any]
"""An estimator's parameters by name."""

Rule = tuple[Callable[[Any], bool], str]
"""A test of a value, and the words for what passes it."""


def _number(holds: Callable[[float], bool]) -> Callable[[Any], bool]:
    return lambda value: (
        isinstance(value, Real) and not isinstance(value, bool) and holds(float(value))
    )


def _whole(holds: Callable[[float], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, Integral) and _number(holds)(value)


def _one_of(*choices: str | None) -> Rule:
    wanted = ", ".join("None" if choice is None else f'"{choice}"' for choice in choices)
    return (
        lambda value: (value is None or isinstance(value, str)) and value in choices,
        f"one of {wanted}",
    )


def _either(first: Rule, second: Rule) -> Rule:
    return lambda value: first[0](value) or second[0](value), f"{first[1]}, or {second[1]}"


_NONE: Rule = (lambda value: value is None, "None")
_FLAG: Rule = (lambda value: isinstance(value, bool | np.bool_), "True or False")
_POSITIVE: Rule = (_number(lambda value: 0 < value < math.inf), "a positive number")
_NOT_NEGATIVE: Rule = (_number(lambda value: 0 <= value < math.inf), "a number that is at least 0")

RULES: dict[str, Rule] = {
    "C": (_number(lambda value: value > 0), "a positive number, or infinity for the hard margin"),
    "kernel": _either(_one_of(*KERNELS), (callable, "a function")),
    "sharpness": _NOT_NEGATIVE,
    "effort": _one_of("auto", "standard", "thorough"),
    "epsilon": _NOT_NEGATIVE,
    "nu": (_number(lambda value: 0 < value <= 1), "a number above 0 and at most 1"),
    "contamination": (_number(lambda value: 0 < value <= 0.5), "a number above 0 and at most 0.5"),
    "threshold": (_number(math.isfinite), "a finite number"),
    "tune_threshold": _FLAG,
    "least_squares": _FLAG,
    "log_target": _FLAG,
    "refit": (
        lambda value: isinstance(value, bool | str),
        "True, or the name of the score that steers",
    ),
    "subsample": _either(
        (_whole(lambda value: value >= 100), "a number of rows that is at least 100"),
        _one_of("auto", None),
    ),
    "checkpoint": (
        lambda value: value is None or isinstance(value, str | os.PathLike),
        "a path or None",
    ),
    "gamma": _either(_NOT_NEGATIVE, _one_of("scale", "auto")),
    "degree": (_whole(lambda value: 0 <= value <= 1000), "a whole number from 0 to 1000"),
    "coef0": (_number(math.isfinite), "a finite number"),
    "tol": _POSITIVE,
    "scale": _one_of(*SCALES, None),
    "max_iter": (
        _whole(lambda value: -1 <= value < 2**62),
        "a whole number, or -1 for the default limit",
    ),
    "decision_function_shape": _one_of("ovr", "ovo"),
    "multi_class": _one_of("ovo", "ovr"),
    "solver": _one_of("exact", "low-rank"),
    "break_ties": _FLAG,
    "shrinking": _FLAG,
    "probability": _FLAG,
    "cache_size": _POSITIVE,
    "n_jobs": _either((_whole(lambda value: value != 0), "a whole number other than 0"), _NONE),
    "memory_limit": (
        lambda value: value is None or isinstance(value, str | Real),
        'a number of bytes, a size such as "2GB", or None',
    ),
    "max_evals": _either(
        (_whole(lambda value: value >= 1), "a whole number that is at least 1"), _NONE
    ),
    "callback": (lambda value: value is None or callable(value), "a function or None"),
    "random_state": (
        lambda value: (
            value is None
            or isinstance(value, np.random.RandomState)
            or _whole(lambda seed: 0 <= seed < 2**32)(value)
        ),
        "a whole number from 0 to 2**32 - 1, a RandomState or None",
    ),
    "time_budget": _either(_POSITIVE, _NONE),
}


TUNERS_RULES = RULES | {
    "verbose": _either((_whole(lambda value: value >= 0), "a whole number from 0 up"), _FLAG),
    "multi_class": _one_of("auto", "ovo", "ovr"),
    "solver": _one_of("auto", "exact", "low-rank"),
}


def check_parameters(params: Parameters, rules: Mapping[str, Rule] = RULES) -> None:
    """Raise a `ValueError` for the first parameter that breaks its rule."""
    for name, value in params.items():
        if isinstance(value, NotStored):
            raise ValueError(
                f"{name} was a {value.description}, and a model file holds no code. Give it again "
                "with set_params."
            )
        if name in rules and not rules[name][0](value):
            raise ValueError(f"{name} must be {rules[name][1]}; got {value!r}.")


def is_precomputed(params: Parameters) -> bool:
    return isinstance(kernel := params.get("kernel"), str) and kernel == "precomputed"


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int((random_state or np.random).randint(2**31))


def check_class_weight(class_weight: Any, labels: Labels) -> None:
    """Refuse weights that are negative, or that are meant for a class spelled in another way."""
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return
    if not isinstance(class_weight, Mapping):
        raise ValueError(f'class_weight must be None, "balanced" or a dict; got {class_weight!r}.')
    known = labels.tolist()
    strangers = [label for label in class_weight if label not in known]
    if strangers and any(label not in class_weight for label in known):
        raise ValueError(f"class_weight names {strangers}, but the classes are {known}.")
    for label, weight in class_weight.items():
        if not (isinstance(weight, int | float | np.number) and 0 <= weight < np.inf):
            raise ValueError(
                f"The class_weight of {label!r} must be a number >= 0; got {weight!r}."
            )
