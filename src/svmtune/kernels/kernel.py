"""What the solver, the search and a saved model may ask of a kernel."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from svmtune.arrays import Features, Floats, is_sparse
from svmtune.deferred import deferred
from svmtune.kernels.plain import centre_of, pairwise

if TYPE_CHECKING:
    from svmtune.kernels.points import Frame, Points
    from svmtune.kernels.tiles import TileUser
    from svmtune.search import Range
    from svmtune.workers import Workers

_decay, _points, _tiles = (
    deferred(f"svmtune.kernels.{name}") for name in ("decay", "points", "tiles")
)
_search = deferred("svmtune.search")

# The score is flat wherever gamma is far off, so these spread along and across the ridge of
# constant C * gamma on which good points lie.
_PROBES = ((0, 0), (4, 0), (8, 0), (4, -4), (9, -4), (10, -8), (3, 3))
_SAMPLED_PAIRS = 1000
# Past this value of gamma |x|^2, the rounding in |x|^2 + |z|^2 - 2 x.z shows in the tenth digit.
_CANCELLATION_SHOWS = 1e6


@dataclass(frozen=True)
class Kernel:
    """A function of two rows' inner product, unless a subclass says otherwise.

    Its fields are its parameters. Equal kernels compare equal, and then share their matrix.
    """

    name: ClassVar[str]
    distance_power: ClassVar[int] = 0
    """If not 0, it is a function of the sum of this power of the features' differences."""
    offset: ClassVar[float] = 0.0
    """`apply` gives the kernel's values minus this."""
    allows_centring: ClassVar[bool] = False
    """Whether moving the origin leaves an SVM's multipliers as they are."""
    is_linear: ClassVar[bool] = False
    is_precomputed: ClassVar[bool] = False
    is_learned: ClassVar[bool] = False
    """If so, it takes the dense rows that an `Embedding` makes."""
    overflow_remedy: ClassVar[str] = "Scale the features"
    probes: ClassVar[tuple[tuple[int, int], ...]] = _PROBES
    """A search's first points, as octaves of C and gamma from the centre."""

    @classmethod
    def parameters(cls) -> tuple[str, ...]:
        return tuple(field.name for field in fields(cls))

    @property
    def params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.parameters()}

    @property
    def may_be_indefinite(self) -> bool:
        return False

    def parts(self, width: int) -> list[tuple[slice, int]]:
        """The columns that each of `of`'s tiles is taken over, and its `distance_power`."""
        return [(slice(0, width), self.distance_power)]

    def of(self, *tiles: Any) -> Any:
        """Its values less `offset`, from inner products or distances, by NumPy's operations."""
        raise NotImplementedError

    def plainly(self, rows: Any, vectors: Floats) -> Any:
        """Its values less `offset`, of shape (rows, vectors), without compiled code."""
        exact = self.needs_differences(((vectors - centre_of(vectors)) ** 2).sum(axis=1).max())
        if len(parts := self.parts(vectors.shape[1])) == 1:
            return self.of(pairwise(rows, vectors, self.distance_power, by_differences=exact))
        return self.of(
            *(
                pairwise(rows[:, part], vectors[:, part], power, by_differences=exact)
                for part, power in parts
            )
        )

    def frame(self, X: Features, *, sums_to_zero: bool = True) -> Frame:
        """Moving a linear kernel's origin tilts the plane, unless the coefficients sum to zero."""
        centred = self.allows_centring and (sums_to_zero or not self.is_linear)
        frame: Frame = _points.Frame.around(X, centred=centred, all_dense=self.is_learned)
        return frame

    def for_each_tile(
        self, left: Points, right: Points, use: TileUser, workers: Workers, *, exact: bool
    ) -> None:
        """Of the inner products or distances that `apply` takes."""
        _tiles.for_each_tile(
            left, right, use, workers, power=self.distance_power, by_differences=exact
        )

    def apply(self, tile: Floats) -> None:
        """Turn a contiguous 2-D tile of inner products or distances into values, in place."""
        raise NotImplementedError

    def bound(self, squared_norm: float) -> float:
        """The largest magnitude that `apply` gives between points of at most this squared norm."""
        return 1.0

    def sizes(self, squared_norms: Floats) -> Floats | None:
        """For a kernel that grows with its points: no value exceeds the product of their sizes."""
        return None

    def needs_differences(self, squared_norm: float) -> bool:
        """Whether distances between such points must be summed feature by feature."""
        return False

    def centre(self, X: Features) -> dict[str, Any]:
        """The parameters that a search on these rows is centred on."""
        return {}

    def ranges(self, centre: dict[str, Any]) -> dict[str, Any]:
        """Each parameter's default `Range`, or its one fixed value."""
        return {"gamma": octaves_around(centre["gamma"], -16, 14)} if "gamma" in centre else {}

    def typical_value(self, X: Features) -> float:
        """The size of its values at the centre. C is searched around the inverse of this."""
        return 1.0


@dataclass(frozen=True)
class DistanceKernel(Kernel):
    """A kernel that falls from 1 to 0 as `gamma` times the distance grows.

    It is evaluated as `k - 1`. An SVM's coefficients sum to zero, so a constant changes nothing,
    and a small gamma keeps digits that `1 - tiny` would lose.
    """

    gamma: float = 1.0

    distance_power: ClassVar[int] = 2
    offset = 1.0
    allows_centring = True

    @staticmethod
    def decay(x: Any) -> Any:
        """`k - 1`, where x is gamma times the distance. It serves arrays, and Numba for floats."""
        raise NotImplementedError

    def of(self, *tiles: Any) -> Any:
        return self.decay(self.gamma * tiles[0])

    def apply(self, tile: Floats) -> None:
        _decay.decay_in_place(self.decay)(tile.reshape(-1), tile.dtype.type(self.gamma))

    def needs_differences(self, squared_norm: float) -> bool:
        return self.distance_power != 2 or self.gamma * squared_norm > _CANCELLATION_SHOWS

    def centre(self, X: Features) -> dict[str, Any]:
        return {"gamma": 1 / typical_distance(X, self.distance_power)}


class KernelOverflowError(ValueError):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(
            f"The {kernel.name} kernel overflows on these features. {kernel.overflow_remedy}."
        )


def octaves_around(centre: float, low: int, high: int) -> Range:
    span: Range = _search.Range(centre * 2.0**low, centre * 2.0**high, log=True)
    return span


def typical_distance(X: Features, power: int) -> float:
    first, second = np.random.default_rng(0).integers(X.shape[0], size=(2, _SAMPLED_PAIRS))
    return typical_norm(X[first] - X[second], power)


def typical_norm(X: Features, power: int = 2) -> float:
    """Of the rows, as the sum of this power of their entries' magnitudes."""
    with np.errstate(over="ignore"):
        terms = abs(X).power(power) if is_sparse(X) else abs(X) ** power
        return rounded_median(np.ravel(terms.sum(axis=1)))


def rounded_median(sizes: Floats) -> float:
    """To a quarter octave, so that rounding in the data cannot change the search."""
    positive = sizes[(sizes > 1e-280) & (sizes < 1e280)]
    return float(2.0 ** (round(4 * math.log2(np.median(positive))) / 4)) if len(positive) else 1.0
