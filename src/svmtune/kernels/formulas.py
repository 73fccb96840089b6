"""The kernels, as functions of an inner product or a distance."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmtune.arrays import Features, Floats
from svmtune.compiled import fused
from svmtune.kernels.exponential import expm1_double

PARAMETERS: dict[str, tuple[str, ...]] = {
    "linear": (),
    "poly": ("gamma", "degree", "coef0"),
    "sigmoid": ("gamma", "coef0"),
    "rbf": ("gamma",),
    "laplacian": ("gamma",),
    "precomputed": (),
    "callable": (),
}


def parameters_of(kernel: Any) -> tuple[str, ...]:
    """Of a kernel as the user gives it: a name or a function."""
    return PARAMETERS[Kernel.of(kernel, {}).name]


@dataclass(frozen=True)
class Kernel:
    """A kernel with its parameters.

    The Gaussian and Laplacian kernels are evaluated as `k - 1`. An SVM's coefficients sum to
    zero, so a constant changes nothing, and a small gamma keeps digits that `1 - tiny` would lose.
    """

    name: str = "rbf"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    function: Callable[[Features, Features], Any] | None = None

    @classmethod
    def of(cls, name: Any, params: Mapping[str, Any]) -> "Kernel":
        """Takes only the parameters that the kernel has, so that equal kernels compare equal."""
        if callable(name):
            return cls("callable", function=name)
        own = {key: params[key] for key in PARAMETERS[name] if key in params}
        return cls(
            name, float(own.get("gamma", 1)), int(own.get("degree", 3)), float(own.get("coef0", 0))
        )

    @property
    def is_given(self) -> bool:
        """Whether the user computes it. The methods below that are about formulas do not apply."""
        return self.name in ("precomputed", "callable")

    @property
    def uses_distances(self) -> bool:
        return self.name in ("rbf", "laplacian")

    @property
    def distance_power(self) -> int:
        """The distance is the sum of this power of the coordinates' differences."""
        return 1 if self.name == "laplacian" else 2

    @property
    def allows_centring(self) -> bool:
        """Whether moving the origin leaves an SVM's multipliers as they are."""
        return self.name in ("rbf", "laplacian", "linear")

    @property
    def may_be_indefinite(self) -> bool:
        return self.is_given or self.name == "sigmoid" or (self.name == "poly" and self.coef0 < 0)

    def bound(self, squared_norm: float) -> float:
        """The largest magnitude that `apply` gives between points of at most this squared norm."""
        if self.name == "linear" or not math.isfinite(squared_norm):
            return squared_norm
        if self.name == "rbf":
            return min(1.0, 4 * self.gamma * squared_norm)
        if self.name == "laplacian":
            return 1.0
        inner = self.gamma * squared_norm + abs(self.coef0)
        with np.errstate(over="ignore"):
            return float(
                np.float64(inner) ** self.degree if self.name == "poly" else np.tanh(inner)
            )

    def sizes(self, squared_norms: Floats) -> Floats | None:
        """For a kernel that grows with its points: no value exceeds the product of their sizes."""
        if self.name == "linear":
            return np.asarray(np.sqrt(squared_norms))
        if self.name == "poly":
            return np.asarray((self.gamma * squared_norms + abs(self.coef0)) ** (self.degree / 2))
        return None

    def apply(self, tile: Floats) -> None:
        """Turn a contiguous tile of distances or inner products into kernel values, in place."""
        if self.uses_distances:
            _decay(tile.reshape(-1), self.gamma)
        elif self.name == "sigmoid":
            _sigmoid(tile.reshape(-1), self.gamma, self.coef0)
        elif self.name == "poly":
            _polynomial(tile, self.gamma, self.coef0, self.degree)


@fused
def _decay(values: Floats, gamma: float) -> None:
    for k in range(values.size):
        values[k] = expm1_double(-gamma * values[k])


@fused
def _sigmoid(values: Floats, gamma: float, coef0: float) -> None:
    for k in range(values.size):
        inner = gamma * values[k] + coef0
        decay = expm1_double(-2.0 * abs(inner))
        values[k] = math.copysign(decay / (decay + 2.0), inner)


@fused
def _polynomial(values: Floats, gamma: float, coef0: float, degree: int) -> None:
    rows, columns = values.shape
    base = np.empty(columns)
    for i in range(rows):
        for k in range(columns):
            base[k] = gamma * values[i, k] + coef0
            values[i, k] = 1.0
        exponent = degree
        while exponent:
            for k in range(columns):
                values[i, k] *= base[k] if exponent & 1 else 1.0
                base[k] *= base[k]
            exponent >>= 1
