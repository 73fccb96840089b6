"""Kernel matrices that are computed as they are needed, or shared by a whole search."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from svmtune.model.kernels import DistanceKernel, GivenKernel, Kernel, KernelOverflowError
from svmtune.runtime.arrays import Features, Floats, Indices, aligned_empty, even_slices
from svmtune.runtime.memory import largest_block
from svmtune.runtime.threads import Resources, Workers
from svmtune.solver.formulas import apply_formula
from svmtune.solver.narrow import MOST_SUMS, apply_kernel, is_narrow, store_distances
from svmtune.solver.points import PointLayout, Points
from svmtune.solver.stored import Entries, StoredMatrix
from svmtune.solver.tiles import TileUser, for_each_tile

_LARGEST_SAFE_VALUE = 1e150
_ASYMMETRY = 1e-5
_FEW_ROWS = 4096
_PASSES_PER_ENTRY = 4

_ENTRIES_PER_TASK = 2**20
# Memory before the first whole one comes in small pages, whose faults a short search would feel.
_HUGE_PAGE = 2**21
# Past this, float32's rounding of one term of a decision value is 2% of the margin.
_LARGEST_FLOAT32_TERM = 2.0**18
# Past this many bytes, filling the matrices costs more than streaming the support vectors' rows.
_MOST_WORTH_STORING = 6 * 2**30


def checked_bound(kernel: Kernel, points: Points) -> float:
    """The largest magnitude in the points' kernel matrix, which must leave room for sums."""
    bound = kernel.bound(points.largest_norm) if math.isfinite(points.largest_norm) else math.inf
    if not bound <= _LARGEST_SAFE_VALUE:
        raise KernelOverflowError(kernel)
    return bound


def keeps_weights(kernel: Kernel, points: Points) -> bool:
    """Whether the kernel is linear, and passes over the rows with w cost less than its matrix."""
    n_sparse = 0 if points.sparse is None else points.sparse.shape[1]
    cells = points.dense.size + (0 if points.sparse is None else points.sparse.nnz)
    is_large = len(points) > _FEW_ROWS or points.dense.shape[1] + n_sparse > len(points)
    return kernel.is_linear and is_large and _PASSES_PER_ENTRY * cells < len(points) ** 2


def kernel_product(
    kernel: Kernel, targets: Points, sources: Points, coefficients: Floats, workers: Workers
) -> Floats:
    """K[targets, sources] @ coefficients, in memory that does not grow with the matrix."""
    if kernel.is_linear:
        product = targets.dense @ (sources.dense.T @ coefficients)
        if targets.sparse is not None and sources.sparse is not None:
            product += targets.sparse @ (sources.sparse.T @ coefficients)
        return product

    product = np.zeros((len(targets), *coefficients.shape[1:]))

    if _is_quick(kernel, targets, sources) and 0 < coefficients.size <= MOST_SUMS * len(sources):
        columns = coefficients.reshape(len(sources), -1), product.reshape(len(targets), -1)
        apply_kernel(kernel, targets, sources, *columns, workers)
        return product

    def accumulate(rows: slice, columns: slice, tile: Floats) -> None:
        product[rows] += np.dot(tile, coefficients[columns])

    for_each_kernel_tile(kernel, targets, sources, accumulate, workers)
    return product


def linear_offsets(kernel: Kernel, layout: PointLayout, points: Points) -> Floats:
    """What a unit of each point's coefficient adds to an intercept, since the origin was moved."""
    return -(points.dense @ layout.centre) if kernel.is_linear else np.zeros(len(points))


def kernel_values(
    kernel: Kernel,
    left: Points,
    right: Points,
    workers: Workers,
    dtype: type[np.floating] | None = None,
) -> Floats:
    """K[left, right], computed in full, and by default stored in the points' precision."""
    values = np.empty((len(left), len(right)), dtype or left.dense.dtype)
    if _is_quick(kernel, left, right):
        apply_kernel(kernel, left, right, None, values, workers)
        return values

    def store(rows: slice, columns: slice, tile: Floats) -> None:
        values[rows, columns] = tile

    for_each_kernel_tile(kernel, left, right, store, workers)
    return values


def _is_quick(kernel: Kernel, left: Points, right: Points) -> bool:
    return is_narrow(kernel, left) and not kernel.needs_differences(right.largest_norm)


def for_each_kernel_tile(
    kernel: Kernel, left: Points, right: Points, use: TileUser, workers: Workers
) -> None:
    def use_values(rows: slice, columns: slice, tile: Floats) -> None:
        apply_formula(kernel, tile)
        use(rows, columns, tile)

    exact = kernel.needs_differences(right.largest_norm)
    for_each_tile(kernel, left, right, use_values, workers, exact=exact)


def given_matrix(kernel: GivenKernel, X: Features, memory: int) -> StoredMatrix:
    """The matrix of a kernel that the user computes, checked and made exactly symmetric."""
    if not kernel.is_precomputed and (needed := 2 * 8 * X.shape[0] ** 2) > memory:
        raise ValueError(
            f"A kernel function's matrix on {X.shape[0]:,} rows needs {needed / 2**20:,.0f} "
            "MB, which is over the memory limit. Raise memory_limit, or use a built-in kernel."
        )
    given = kernel.between(X, X)
    values = np.subtract(given, given.T, order="C")
    bound = float(max(given.max(), -given.min()))
    if values.max() > _ASYMMETRY * bound:
        raise ValueError(
            "The kernel matrix of the training rows must be symmetric, and this one is not."
        )
    values *= -0.5
    values += given
    return StoredMatrix(Entries.filled(values), bound)


@dataclass(frozen=True)
class StreamedMatrix:
    kernel: Kernel
    points: Points
    workers: Workers
    largest_block: int
    """The side of the largest block that the memory limit allows."""

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def bound(self) -> float:
        return checked_bound(self.kernel, self.points)

    @cached_property
    def sizes(self) -> Floats | None:
        return self.kernel.sizes(self.points.norms)

    @property
    def keeps_weights(self) -> bool:
        return keeps_weights(self.kernel, self.points)

    @cached_property
    def first_copies(self) -> Indices:
        return self.points.first_copies()

    def on_rows(self, rows: Indices) -> tuple["StreamedMatrix", Indices]:
        """The matrix of these rows alone, and where each of them stands in it."""
        is_used = np.bincount(rows, minlength=len(self)) > 0
        if is_used.all():
            return self, rows
        return self.in_order(np.flatnonzero(is_used)), (is_used.cumsum() - 1)[rows]

    def in_order(self, rows: Indices) -> "StreamedMatrix":
        return replace(self, points=self.points.take(rows))

    def product(self, targets: Indices, sources: Indices, coefficients: Floats) -> Floats:
        """K[targets, sources] @ coefficients."""
        if not len(sources):
            return np.zeros(len(targets))
        take = self.points.take
        if 2 * len(targets) < len(self.points):
            return kernel_product(
                self.kernel, take(targets), take(sources), coefficients, self.workers
            )
        # Computing a few rows too many costs less than copying all the others.
        return kernel_product(self.kernel, self.points, take(sources), coefficients, self.workers)[
            targets
        ]

    def block(self, rows: Indices, dtype: type[np.floating]) -> StoredMatrix:
        """K[rows, rows], computed in full."""
        points = self.points.take(rows)
        return self.stored(rows, kernel_values(self.kernel, points, points, self.workers, dtype))

    def stored(self, rows: Indices, values: Floats) -> StoredMatrix:
        """From the `values` of K[rows, rows]."""
        sizes = self.kernel.sizes(self.points.norms[rows])
        return StoredMatrix(Entries.filled(values), self.bound, sizes)


class SharedKernels:
    """Keeps the distances or inner products of all rows, and the latest kernel made from them.

    Where these two matrices do not fit in memory, the kernels are streamed.
    """

    def __init__(self, X: Features, resources: Resources, n_folds: int = 1) -> None:
        self._X, self._workers, self._memory = X, resources.workers, resources.memory
        self._largest_block = largest_block(resources.memory, n_folds)
        self._points: dict[bool, Points] = {}
        self._given: dict[Kernel, StoredMatrix] = {}
        self._latest: dict[Kernel, Entries] = {}
        self._pairwise: Floats = np.empty((0, 0))
        self._values: Floats = np.empty((0, 0))
        self._geometry: tuple[bool, int] | None = None
        self._is_exact = False
        self._unit = 1.0

    def matrix(self, kernel: Kernel, C: float = 1.0) -> StoredMatrix | StreamedMatrix:
        """The kernel's matrix, valid until the next call. `C` is in the target's units."""
        if isinstance(kernel, GivenKernel):
            if kernel not in self._given:
                self._given = {kernel: given_matrix(kernel, self._X, self._memory)}
            return self._given[kernel]
        points = self._points_for(kernel)
        bound = checked_bound(kernel, points)
        # Only the distance kernels' values are sure to be ones that float32 can tell apart.
        dtype: type[np.floating] = np.float32 if kernel.distance_power else np.float64
        too_large = 2 * len(points) ** 2 * np.dtype(dtype).itemsize > min(
            self._memory, _MOST_WORTH_STORING
        )
        too_fine = kernel.distance_power and C * bound > _LARGEST_FLOAT32_TERM
        if too_large or too_fine or keeps_weights(kernel, points):
            return StreamedMatrix(kernel, points, self._workers, self._largest_block)
        # Float32 hides a thousand times more cancellation than a final fit may have.
        exact = kernel.needs_differences(points.largest_norm / 1000)
        if self._geometry != _geometry(kernel) or exact > self._is_exact:
            self._is_exact = exact
            self._compute_pairwise(kernel, points, dtype)
        if kernel not in self._latest:
            self._latest.clear()  # First, since its room is about to be overwritten.
            self._latest[kernel] = self._entries(kernel)
        return StoredMatrix(self._latest[kernel], bound, kernel.sizes(points.norms))

    def _points_for(self, kernel: Kernel) -> Points:
        centred = kernel.allows_centring
        if centred not in self._points:
            self._points[centred] = PointLayout.for_kernel(kernel, self._X).place(self._X)
        return self._points[centred]

    def _compute_pairwise(self, kernel: Kernel, points: Points, dtype: type[np.floating]) -> None:
        self._latest, self._geometry = {}, None
        self._pairwise = self._values = np.empty((0, 0))  # Frees them before others are made.
        if kernel.is_learned:  # Its features are bounded, so float32 loses nothing that is stored.
            points = points.in_float32()
        shape = 2, len(points), len(points)
        self._pairwise, self._values = aligned_empty(
            shape, dtype, _HUGE_PAGE if len(points) > 1000 else 64
        )
        # Distances are kept in units of a typical one, so that any features fit float32's range.
        self._unit = float(np.median(points.norms)) or points.largest_norm or 1.0
        self._unit **= kernel.distance_power / 2
        factor = 1 / self._unit if kernel.distance_power else 1.0

        def store(rows: slice, columns: slice, tile: Floats) -> None:
            with np.errstate(over="ignore"):
                np.multiply(tile, factor, out=self._pairwise[rows, columns])

        if is_narrow(kernel, points) and not self._is_exact:
            store_distances(points, factor, self._pairwise, self._workers)
        else:
            for_each_tile(kernel, points, points, store, self._workers, exact=self._is_exact)
        self._geometry = _geometry(kernel)

    def _entries(self, kernel: Kernel) -> Entries:
        if isinstance(kernel, DistanceKernel):
            gamma = min(kernel.gamma * self._unit, float(np.finfo(np.float32).max))
            return Entries.on_demand(self._pairwise, kernel.decay, gamma, self._values)

        def fill(rows: slice) -> None:
            self._values[rows] = self._pairwise[rows]
            apply_formula(kernel, self._values[rows])

        size = len(self._values)
        self._workers.map(fill, even_slices(size, max(_ENTRIES_PER_TASK // size, 1)))
        return Entries.filled(self._values)


def _geometry(kernel: Kernel) -> tuple[bool, int]:
    return kernel.allows_centring, kernel.distance_power
