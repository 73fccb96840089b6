"""The built-in kernels, and any kernel from what its user calls it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmtune.arrays import Features, Floats
from svmtune.deferred import deferred
from svmtune.kernels.given import FunctionKernel, Precomputed
from svmtune.kernels.kernel import (
    DistanceKernel,
    Kernel,
    octaves_around,
    typical_distance,
    typical_norm,
)
from svmtune.kernels.plain import expm1

_loops = deferred("svmtune.kernels.loops")
_search = deferred("svmtune.search")


class Gaussian(DistanceKernel):
    """exp(-gamma |x - z|^2)"""

    name = "rbf"

    @staticmethod
    def decay(x: Any) -> Any:
        return expm1(-x)

    def bound(self, squared_norm: float) -> float:
        return min(1.0, 4 * self.gamma * squared_norm)


class Laplacian(DistanceKernel):
    """exp(-gamma sum(|x - z|))"""

    name = "laplacian"
    distance_power = 1
    decay = staticmethod(Gaussian.decay)


class Matern(DistanceKernel):
    """(1 + r) exp(-r), with r = sqrt(3 gamma) |x - z|"""

    name = "matern"

    @staticmethod
    def decay(x: Any) -> Any:
        # An infinite r would give infinity times zero. Python's floats would widen a float32.
        r = np.minimum(np.sqrt(x + x + x), np.float32(40))
        below_one = expm1(-r)
        return below_one + r * (below_one + np.float32(1))


class Learned(DistanceKernel):
    """exp(-gamma (1 - m)), where m is the mean of a Laplacian and a Matern kernel.

    The Laplacian sees the first half of an `Embedding`'s columns, and the Matern the second. With a
    small gamma the SVM is that of m itself, and a larger one makes it more local.
    """

    name = "learned"
    distance_power = 1
    is_learned = True
    probes = ((3, -1), (5, -1), (3, 1))
    decay = staticmethod(Gaussian.decay)

    def parts(self, width: int) -> list[tuple[slice, int]]:
        return [(slice(0, width // 2), 1), (slice(width // 2, width), 2)]

    def of(self, *tiles: Any) -> Any:
        return super().of(-0.5 * (Laplacian.decay(tiles[0]) + Matern.decay(tiles[1])))

    def for_each_tile(self, left: Any, right: Any, use: Any, workers: Any, *, exact: bool) -> None:
        _loops.for_each_learned_tile(left, right, use, workers)

    def needs_differences(self, squared_norm: float) -> bool:
        return False

    def centre(self, X: Features) -> dict[str, Any]:
        return {"gamma": 1.0}

    def ranges(self, centre: dict[str, Any]) -> dict[str, Any]:
        return {"gamma": octaves_around(1.0, -3, 6)}


class Linear(Kernel):
    """x.z"""

    name = "linear"
    allows_centring = True
    is_linear = True

    def of(self, *tiles: Any) -> Any:
        return tiles[0]

    def apply(self, tile: Floats) -> None:
        pass

    def bound(self, squared_norm: float) -> float:
        return squared_norm

    def sizes(self, squared_norms: Floats) -> Floats:
        return np.sqrt(squared_norms)

    def typical_value(self, X: Features) -> float:
        return typical_distance(X, 2)


@dataclass(frozen=True)
class Polynomial(Kernel):
    """(gamma x.z + coef0)^degree"""

    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    name = "poly"
    overflow_remedy = "Scale the features, or lower gamma or degree"

    @property
    def may_be_indefinite(self) -> bool:
        return self.coef0 < 0

    def of(self, *tiles: Any) -> Any:
        return (self.gamma * tiles[0] + self.coef0) ** self.degree

    def apply(self, tile: Floats) -> None:
        _loops.polynomial(tile, self.gamma, self.coef0, self.degree)

    def bound(self, squared_norm: float) -> float:
        with np.errstate(over="ignore"):
            return float(np.float64(self.gamma * squared_norm + abs(self.coef0)) ** self.degree)

    def sizes(self, squared_norms: Floats) -> Floats:
        return np.asarray((self.gamma * squared_norms + abs(self.coef0)) ** (self.degree / 2))

    def centre(self, X: Features) -> dict[str, Any]:
        return {"gamma": 1 / typical_norm(X), "degree": 3, "coef0": 1.0}

    def ranges(self, centre: dict[str, Any]) -> dict[str, Any]:
        # coef0 only trades off against gamma and C.
        return super().ranges(centre) | {"degree": _search.Range(2, 5, integer=True), "coef0": 1.0}


@dataclass(frozen=True)
class Sigmoid(Kernel):
    """tanh(gamma x.z + coef0)"""

    gamma: float = 1.0
    coef0: float = 0.0

    name = "sigmoid"
    may_be_indefinite = True

    def of(self, *tiles: Any) -> Any:
        return np.tanh(self.gamma * tiles[0] + self.coef0)

    def apply(self, tile: Floats) -> None:
        _loops.sigmoid(tile.reshape(-1), self.gamma, self.coef0)

    def bound(self, squared_norm: float) -> float:
        return float(np.tanh(self.gamma * squared_norm + abs(self.coef0)))

    def centre(self, X: Features) -> dict[str, Any]:
        return {"gamma": 1 / typical_norm(X), "coef0": -1.0}

    def ranges(self, centre: dict[str, Any]) -> dict[str, Any]:
        return super().ranges(centre) | {"coef0": _search.Range(-3.0, 0.0)}


KERNELS: dict[str, type[Kernel]] = {
    kind.name: kind
    for kind in (
        Linear,
        Polynomial,
        Sigmoid,
        Gaussian,
        Laplacian,
        Matern,
        Learned,
        Precomputed,
    )
}


def kernel_of(choice: Any, params: Mapping[str, Any] | None = None) -> Kernel:
    """From a name or a function. It takes from `params` only the parameters that it has."""
    if callable(choice):
        return FunctionKernel(choice)
    kind, given = KERNELS[choice], params or {}
    # In each default's type, since Numba would compile again for a whole-number gamma.
    own = {
        name: type(getattr(kind, name))(given[name]) for name in kind.parameters() if name in given
    }
    return kind(**own)
