"""The kernels' formulas, and any kernel from what its user calls it.

The rows may be anything that acts like an array, so the same formulas also write an ONNX graph.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from svmtune.runtime.arrays import Features, Floats, as_dense, deferred, is_sparse, sparse

if TYPE_CHECKING:
    from svmtune.runtime.threads import Workers
    from svmtune.search import Range
    from svmtune.solver.points import PointLayout, Points
    from svmtune.solver.tiles import TileUser

_decay, _points, _tiles = (
    deferred(f"svmtune.solver.{name}") for name in ("decay", "points", "tiles")
)
_search = deferred("svmtune.search")

# The score is flat wherever gamma is far off, so these spread along and across the ridge of
# constant C * gamma on which good points lie.
_PROBES = ((0, 0), (4, 0), (8, 0), (4, -4), (9, -4), (10, -8), (3, 3))
_SAMPLED_PAIRS = 1000
# Past this value of gamma |x|^2, the rounding in |x|^2 + |z|^2 - 2 x.z shows in the tenth digit.
_CANCELLATION_SHOWS = 1e6

_stored = deferred("svmtune.solver.stored")

_ASYMMETRY = 1e-5
_SAMPLED_ROWS = 100

_loops = deferred("svmtune.solver.tiles")


def expm1(x: Any) -> Any:
    """`exp(x) - 1`. Compiled code gets the version in `exponential.py`."""
    return np.expm1(x)


def pairwise(rows: Any, vectors: Floats, power: int, *, by_differences: bool = False) -> Any:
    """Of shape (rows, vectors): inner products if `power` is 0, and otherwise distances."""
    if is_sparse(vectors):
        return _sparse_pairwise(sparse.csr_matrix(rows), vectors, power, by_differences)
    rows = as_dense(rows) if is_sparse(rows) else rows
    if not power:
        return rows @ vectors.T
    if power == 1 or by_differences:
        gaps = (abs(rows[:, [k]] - vectors[:, k]) for k in range(vectors.shape[1]))
        return sum(gap if power == 1 else gap * gap for gap in gaps)
    rows, vectors = rows - centre_of(vectors), vectors - centre_of(vectors)
    norms = (rows * rows).sum(axis=1, keepdims=True)
    return np.maximum(rows @ (-2 * vectors.T) + (vectors * vectors).sum(axis=1) + norms, 0.0)


def _sparse_pairwise(rows: Features, vectors: Features, power: int, by_differences: bool) -> Floats:
    """Well-filled columns may lie far from zero, so their distances are taken as dense ones."""
    if not power:
        return as_dense(rows @ vectors.T)
    is_filled = 2 * np.bincount(vectors.indices, minlength=vectors.shape[1]) > vectors.shape[0]
    filled = (as_dense(side[:, is_filled]) for side in (rows, vectors))
    total = pairwise(next(filled), next(filled), power, by_differences=by_differences)
    rows, by_column = rows[:, ~is_filled], vectors[:, ~is_filled].tocsc()
    ours, theirs = (np.ravel(abs(side).power(power).sum(axis=1)) for side in (rows, by_column))
    total = total + ours[:, None] + theirs
    if power == 2:
        return np.asarray(np.maximum(total - 2 * as_dense(rows @ by_column.T), 0.0))
    for i, row in enumerate(rows):  # Only the entries that two rows share need correcting.
        shared = by_column[:, row.indices].tocoo()
        x, z = row.data[shared.col], shared.data
        total[i] += np.bincount(shared.row, abs(x - z) - abs(x) - abs(z), len(theirs))
    return np.asarray(np.maximum(total, 0.0))


def centre_of(vectors: Floats) -> Floats:
    """A middle value of each column. Distances from there lose the least to rounding."""
    sample = np.sort(vectors[:: len(vectors) // 100 + 1], axis=0)
    return np.asarray(sample[len(sample) // 2])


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

    def plainly(self, rows: Any, vectors: Features) -> Any:
        """Its values less `offset`, of shape (rows, vectors), without compiled code."""
        spread = vectors.power(2) if is_sparse(vectors) else (vectors - centre_of(vectors)) ** 2
        exact = self.needs_differences(spread.sum(axis=1).max())
        if len(parts := self.parts(vectors.shape[1])) == 1:
            return self.of(pairwise(rows, vectors, self.distance_power, by_differences=exact))
        return self.of(
            *(
                pairwise(rows[:, part], vectors[:, part], power, by_differences=exact)
                for part, power in parts
            )
        )

    def frame(self, X: Features, *, sums_to_zero: bool = True) -> PointLayout:
        """Moving a linear kernel's origin tilts the plane, unless the coefficients sum to zero."""
        centred = self.allows_centring and (sums_to_zero or not self.is_linear)
        frame: PointLayout = _points.PointLayout.around(
            X, centred=centred, all_dense=self.is_learned
        )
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


class GivenKernel(Kernel):
    """It has no formula of ours, so its matrix is always stored whole."""

    may_be_indefinite = True

    @classmethod
    def parameters(cls) -> tuple[str, ...]:
        return ()

    def between(self, rows: Features, columns: Features) -> Floats:
        """Of shape (rows, columns)."""
        raise NotImplementedError

    def plainly(self, rows: Any, vectors: Features) -> Any:
        return self.between(rows, vectors)

    def matrix(self, X: Features, memory: int) -> Any:
        """A `StoredMatrix`."""
        given = self.between(X, X)
        values = np.subtract(given, given.T, order="C")
        bound = float(max(given.max(), -given.min()))
        if values.max() > _ASYMMETRY * bound:
            raise ValueError(
                "The kernel matrix of the training rows must be symmetric, and this one is not."
            )
        values *= -0.5
        values += given
        return _stored.StoredMatrix(_stored.Entries.filled(values), bound)

    def typical_value(self, X: Features) -> float:
        """The median squared distance in the kernel's own space."""
        rows = slice(None, None, max(X.shape[0] // _SAMPLED_ROWS, 1))
        values = X[rows, rows] if self.is_precomputed else self.between(X[rows], X[rows])
        return rounded_median((values.diagonal() + values.diagonal()[:, None] - 2 * values).ravel())


class Precomputed(GivenKernel):
    name = "precomputed"
    is_precomputed = True

    def between(self, rows: Features, columns: Features) -> Floats:
        return np.asarray(rows)


@dataclass(frozen=True)
class FunctionKernel(GivenKernel):
    function: Callable[[Features, Features], Any]

    name = "callable"

    def between(self, rows: Features, columns: Features) -> Floats:
        shape = rows.shape[0], columns.shape[0]
        given: Features = self.function(rows, columns) if all(shape) else np.empty(shape)
        values = np.asarray(given.toarray() if is_sparse(given) else given, np.float64)
        if values.shape != shape:
            raise ValueError(
                f"The kernel function must return a matrix of shape {shape}; got {values.shape}."
            )
        if not np.isfinite(values).all():
            raise ValueError("The kernel function returned NaN or infinity.")
        return values

    def matrix(self, X: Features, memory: int) -> Any:
        if (needed := 2 * 8 * X.shape[0] ** 2) > memory:
            raise ValueError(
                f"A kernel function's matrix on {X.shape[0]:,} rows needs {needed / 2**20:,.0f} "
                "MB, which is over the memory limit. Raise memory_limit, or use a built-in kernel."
            )
        return super().matrix(X, memory)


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
