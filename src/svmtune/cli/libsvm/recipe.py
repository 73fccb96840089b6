"""svm-train's flags, which `grid` takes too."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any, Self

from svmtune.cli.libsvm.flags import (
    FINITE,
    NOT_NEGATIVE,
    ON_OR_OFF,
    POSITIVE,
    Flags,
    number,
    one_of,
    parsed,
)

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
class Recipe:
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
