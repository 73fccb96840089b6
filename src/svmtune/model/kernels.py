"""The kernels' formulas, and any kernel from what its user calls it.

A formula is written once, in NumPy's operations. It also takes the tensors that write an ONNX
graph, and `solver.formulas` compiles a distance kernel's.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from svmtune.runtime.arrays import Features, Floats, as_dense, is_sparse, sparse

KernelChoice: TypeAlias = str | Callable[[Features, Features], ArrayLike]
"""A key of `KERNELS`, or a function that gives the matrix between two sets of rows."""

Operand: TypeAlias = Any
"""What a formula works on: an array, an ONNX tensor or, in compiled code, one float."""

_SAMPLED_PAIRS = 1000
# Past this value of gamma |x|^2, the rounding in |x|^2 + |z|^2 - 2 x.z shows in the tenth digit.
_CANCELLATION_SHOWS = 1e6


def expm1(x: Operand) -> Operand:
    """`exp(x) - 1`. Compiled code gets the version in `solver.formulas`."""
    return np.expm1(x)


@dataclass(frozen=True)
class Kernel:
    """A function of two rows' inner product, unless a subclass says otherwise.

    Its fields are its parameters. Equal kernels compare equal, and then share their matrix.
    """

    name: ClassVar[str]
    distance_power: ClassVar[int] = 0
    """If not 0, it is a function of the sum of this power of the features' differences."""
    offset: ClassVar[float] = 0.0
    """All of its values are computed minus this."""
    allows_centring: ClassVar[bool] = False
    """Whether moving the origin leaves an SVM's multipliers as they are."""
    is_linear: ClassVar[bool] = False
    is_precomputed: ClassVar[bool] = False
    is_learned: ClassVar[bool] = False
    """If so, it takes the dense rows that an `Embedding` makes."""
    overflow_remedy: ClassVar[str] = "Scale the features"

    @classmethod
    def parameters(cls) -> tuple[str, ...]:
        return cls.__match_args__  # The names of a dataclass's fields.

    @property
    def params(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in self.parameters()}

    @property
    def may_be_indefinite(self) -> bool:
        return False

    def parts(self, width: int) -> list[tuple[slice, int]]:
        """The columns that each of `of`'s tiles is taken over, and its `distance_power`."""
        return [(slice(0, width), self.distance_power)]

    def of(self, *tiles: Operand) -> Operand:
        """Its values less `offset`, from inner products or distances, by NumPy's operations."""
        raise NotImplementedError

    def between(self, rows: Operand, vectors: Features) -> Operand:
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

    def bound(self, squared_norm: float) -> float:
        """The largest magnitude that `of` gives between points of at most this squared norm."""
        return 1.0

    def sizes(self, squared_norms: Floats) -> Floats | None:
        """For a kernel that grows with its points: no value exceeds the product of their sizes."""
        return None

    def needs_differences(self, squared_norm: float) -> bool:
        """Whether distances between such points must be summed feature by feature."""
        return False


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
    def decay(x: Operand) -> Operand:
        """`k - 1`, where x is gamma times the distance. It serves arrays, and Numba for floats."""
        raise NotImplementedError

    def of(self, *tiles: Operand) -> Operand:
        return self.decay(self.gamma * tiles[0])

    def needs_differences(self, squared_norm: float) -> bool:
        return self.distance_power != 2 or self.gamma * squared_norm > _CANCELLATION_SHOWS


class KernelOverflowError(ValueError):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(
            f"The {kernel.name} kernel overflows on these features. {kernel.overflow_remedy}."
        )


class Gaussian(DistanceKernel):
    """exp(-gamma |x - z|^2)"""

    name = "rbf"

    @staticmethod
    def decay(x: Operand) -> Operand:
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
    def decay(x: Operand) -> Operand:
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
    decay = staticmethod(Gaussian.decay)

    def parts(self, width: int) -> list[tuple[slice, int]]:
        return [(slice(0, width // 2), 1), (slice(width // 2, width), 2)]

    def of(self, *tiles: Operand) -> Operand:
        return super().of(-0.5 * (Laplacian.decay(tiles[0]) + Matern.decay(tiles[1])))

    def needs_differences(self, squared_norm: float) -> bool:
        return False


class Linear(Kernel):
    """x.z"""

    name = "linear"
    allows_centring = True
    is_linear = True

    def of(self, *tiles: Operand) -> Operand:
        return tiles[0]

    def bound(self, squared_norm: float) -> float:
        return squared_norm

    def sizes(self, squared_norms: Floats) -> Floats:
        return np.sqrt(squared_norms)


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

    def of(self, *tiles: Operand) -> Operand:
        return (self.gamma * tiles[0] + self.coef0) ** self.degree

    def bound(self, squared_norm: float) -> float:
        with np.errstate(over="ignore"):
            return float(np.float64(self.gamma * squared_norm + abs(self.coef0)) ** self.degree)

    def sizes(self, squared_norms: Floats) -> Floats:
        return np.asarray((self.gamma * squared_norms + abs(self.coef0)) ** (self.degree / 2))


@dataclass(frozen=True)
class Sigmoid(Kernel):
    """tanh(gamma x.z + coef0)"""

    gamma: float = 1.0
    coef0: float = 0.0

    name = "sigmoid"
    may_be_indefinite = True

    def of(self, *tiles: Operand) -> Operand:
        return np.tanh(self.gamma * tiles[0] + self.coef0)

    def bound(self, squared_norm: float) -> float:
        return float(np.tanh(self.gamma * squared_norm + abs(self.coef0)))


class Tanimoto(Kernel):
    """x.z / (x.x + z.z - x.z), and 1 for two empty rows"""

    name = "tanimoto"

    def parts(self, width: int) -> list[tuple[slice, int]]:
        return [(slice(0, width), 0), (slice(0, width), 2)]

    def of(self, *tiles: Operand) -> Operand:
        products, distances = tiles
        # No two rows reach the floor, unless both are empty.
        return 1 - distances / np.maximum(products + distances, 0.5 * distances + 1e-300)

    def between(self, rows: Operand, vectors: Features) -> Operand:
        products = pairwise(rows, vectors, 0)
        norms = row_norms(rows) + row_norms(vectors).T
        return self.of(products, norms - 2 * products)


class GivenKernel(Kernel):
    """A kernel that the user computes. Its matrix is always stored whole."""

    may_be_indefinite = True

    @classmethod
    def parameters(cls) -> tuple[str, ...]:
        return ()


class Precomputed(GivenKernel):
    name = "precomputed"
    is_precomputed = True

    def between(self, rows: Features, vectors: Features) -> Floats:
        return np.asarray(rows)


@dataclass(frozen=True)
class FunctionKernel(GivenKernel):
    function: Callable[[Features, Features], ArrayLike]

    name = "callable"

    def between(self, rows: Features, vectors: Features) -> Floats:
        shape = rows.shape[0], vectors.shape[0]
        given: Features = self.function(rows, vectors) if all(shape) else np.empty(shape)
        values = np.asarray(given.toarray() if is_sparse(given) else given, np.float64)
        if values.shape != shape:
            raise ValueError(
                f"The kernel function must return a matrix of shape {shape}; got {values.shape}."
            )
        if not np.isfinite(values).all():
            raise ValueError("The kernel function returned NaN or infinity.")
        return values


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
        Tanimoto,
        Precomputed,
    )
}


def kernel_of(choice: KernelChoice, params: Mapping[str, Any] | None = None) -> Kernel:
    """The kernel of a name or a function. It takes from `params` only those that it has."""
    if callable(choice):
        return FunctionKernel(choice)
    kind, given = KERNELS[choice], params or {}
    # In each default's type, since Numba would compile again for a whole-number gamma.
    own = {
        name: type(getattr(kind, name))(given[name]) for name in kind.parameters() if name in given
    }
    return kind(**own)


def pairwise(
    rows: Operand, vectors: Features, power: int, *, by_differences: bool = False
) -> Operand:
    """Inner products if `power` is 0, and otherwise distances, of shape (rows, vectors)."""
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
    filled = as_dense(rows[:, is_filled]), as_dense(vectors[:, is_filled])
    total = pairwise(*filled, power, by_differences=by_differences)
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


def row_norms(X: Operand) -> Operand:
    """Squared lengths, of shape (rows, 1)."""
    if is_sparse(X):
        return np.reshape(np.asarray(X.power(2).sum(axis=1)), (-1, 1))
    return (X * X).sum(axis=1, keepdims=True)


def centre_of(vectors: Floats) -> Floats:
    """A middle value of each column. Distances from there lose the least to rounding."""
    sample = np.sort(vectors[:: len(vectors) // 100 + 1], axis=0)
    return np.asarray(sample[len(sample) // 2])


def typical_distance(X: Features, power: int) -> float:
    first, second = np.random.default_rng(0).integers(X.shape[0], size=(2, _SAMPLED_PAIRS))
    return typical_norm(X[first] - X[second], power)


def typical_norm(X: Features, power: int = 2) -> float:
    """The rows' median sum of this power of their entries' magnitudes."""
    with np.errstate(over="ignore"):
        terms = abs(X).power(power) if is_sparse(X) else abs(X) ** power
        return rounded_median(np.ravel(terms.sum(axis=1)))


def rounded_median(sizes: Floats) -> float:
    """The median to a quarter octave, so that rounding in the data cannot change a search."""
    positive = sizes[(sizes > 1e-280) & (sizes < 1e280)]
    return float(2.0 ** (round(4 * math.log2(np.median(positive))) / 4)) if len(positive) else 1.0
