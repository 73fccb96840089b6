"""The kernel matrices that the solver works on.

A `StoredMatrix` is in memory, though its rows may be made only when they are first read. A
`StreamedMatrix` computes what is asked of it, and keeps nothing. `SharedKernels` gives a search
one or the other for each point, and reuses the distances between them.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svmtune.model.kernels import DistanceKernel, GivenKernel, Kernel, KernelOverflowError, Tanimoto
from svmtune.runtime.arrays import Features, Floats, Indices, Mask, aligned_empty, even_slices
from svmtune.runtime.compiled import borrowing, fence, fused, inner, vectorised
from svmtune.runtime.memory import largest_block
from svmtune.runtime.threads import Resources, Workers
from svmtune.solver.evaluator import kernel_product, kernel_values
from svmtune.solver.formulas import Decay, apply_formula, call_row_loop, row_loop
from svmtune.solver.narrow import is_narrow, store_distances
from svmtune.solver.points import PointLayout, Points, for_each_tile

# Reading through a gap this short costs less than starting a new run.
_BRIDGED_GAP = 48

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


class Entries(NamedTuple):
    """A symmetric matrix, in float32 or float64. Call `fill_row` before reading a row of it."""

    values: Floats
    diagonal: Floats
    is_filled: Mask
    is_begun: Mask
    """Only a hint, so that two threads seldom make the same row."""
    distances: Floats
    """In float32. A row that is not filled yet is `decay(gamma * distances)`."""
    gamma: np.float32
    row_loop: int
    """The address of the compiled loop that applies the kernel's decay."""

    @classmethod
    def filled(cls, values: Floats) -> "Entries":
        no_distances, every_row = np.empty((0, 0), np.float32), np.ones(len(values), dtype=bool)
        return cls(
            values, values.diagonal().copy(), every_row, every_row, no_distances, np.float32(0), 0
        )

    @classmethod
    def on_demand(cls, distances: Floats, decay: Decay, gamma: float, room: Floats) -> "Entries":
        """With no row made yet. A solve reads only the rows of the few variables that move."""
        zeros, no_row = np.zeros(len(room), room.dtype), np.zeros(len(room), dtype=bool)
        loop = row_loop(decay, "float32").address
        return cls(room, zeros, no_row, no_row.copy(), distances, np.float32(gamma), loop)


@dataclass(frozen=True)
class StoredMatrix:
    entries: Entries
    bound: float
    """No value is larger in magnitude."""
    sizes: Floats | None = None
    """Where rows differ in size: no value is larger than the product of its two rows' sizes."""

    def __len__(self) -> int:
        return len(self.entries.values)

    @cached_property
    def typical(self) -> float:
        """The size of an ordinary value, which one far row does not change."""
        return (self.bound if self.sizes is None else float(np.median(self.sizes)) ** 2) or 1.0

    def product(self, targets: Indices, sources: Indices, coefficients: Floats) -> Floats:
        """K[targets, sources] @ coefficients. It is fastest for targets in ascending runs."""
        return stored_product(self.entries, targets, sources, coefficients)


@inner
@borrowing
@fused
def fill_row(matrix: Entries, row: int) -> None:
    """Threads need no lock: two that fill one row at once write the same values."""
    if not matrix.is_filled[row]:
        matrix.is_begun[row] = True
        size = len(matrix.values)
        start, stop = row * size, (row + 1) * size
        call_row_loop(matrix.row_loop, matrix.distances, matrix.values, start, stop, matrix.gamma)
        fence()
        matrix.is_filled[row] = True
    fence()


@vectorised
def stored_product(matrix: Entries, targets: Indices, sources: Indices, weights: Floats) -> Floats:
    """matrix[targets][:, sources] @ weights, summed in float64."""
    # Folds want much the same rows in the same order, so each first skips those that another makes.
    for source in sources:
        if not matrix.is_begun[source]:
            fill_row(matrix, source)
    for source in sources:
        if not matrix.is_filled[source]:
            fill_row(matrix, source)
    fence()
    values, product = matrix.values, np.empty(len(targets))
    first = 0
    while first < len(targets):
        last = first
        while last + 1 < len(targets) and 0 <= targets[last + 1] - targets[last] <= _BRIDGED_GAP:
            last += 1
        sums = _sum_rows(values, sources, weights, targets[first], targets[last] + 1)
        for k in range(first, last + 1):
            product[k] = sums[targets[k] - targets[first]]
        first = last + 1
    return product


@inner
@vectorised
def _sum_rows(values: Floats, rows: Indices, weights: Floats, start: int, stop: int) -> Floats:
    sums = np.empty(stop - start)
    sums.fill(0.0)
    offset, last = np.uint64(start), len(rows) - 1
    # Four rows a pass, so that the sums are loaded and stored a quarter as often.
    for i in range(0, len(rows), 4):
        a, b, c, d = rows[i], rows[min(i + 1, last)], rows[min(i + 2, last)], rows[min(i + 3, last)]
        wa = weights[i]
        wb = weights[i + 1] if i + 1 <= last else 0.0
        wc = weights[i + 2] if i + 2 <= last else 0.0
        wd = weights[i + 3] if i + 3 <= last else 0.0
        for k in range(len(sums)):
            at = offset + np.uint64(k)
            sums[k] += (
                wa * values[a, at] + wb * values[b, at] + wc * values[c, at] + wd * values[d, at]
            )
    return sums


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
        sums = kernel_product(self.kernel, self.points, take(sources), coefficients, self.workers)
        return sums[targets]

    def block(self, rows: Indices, dtype: type[np.floating]) -> StoredMatrix:
        """K[rows, rows], computed in full."""
        points = self.points.take(rows)
        return self.stored(rows, kernel_values(self.kernel, points, points, self.workers, dtype))

    def stored(self, rows: Indices, values: Floats) -> StoredMatrix:
        """A stored matrix of these `values`, which are those of K[rows, rows]."""
        sizes = self.kernel.sizes(self.points.norms[rows])
        return StoredMatrix(Entries.filled(values), self.bound, sizes)


Matrix = StoredMatrix | StreamedMatrix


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
        self._geometry: tuple[bool, int, bool] | None = None
        self._is_exact = False
        self._unit = 1.0

    def matrix(self, kernel: Kernel, C: float = 1.0) -> Matrix:
        """The kernel's matrix, valid until the next call. `C` is in the target's units."""
        if isinstance(kernel, GivenKernel):
            if kernel not in self._given:
                self._given = {kernel: given_matrix(kernel, self._X, self._memory)}
            return self._given[kernel]
        points = self._points_for(kernel)
        bound = checked_bound(kernel, points)
        # Only the distance kernels' values are sure to be ones that float32 can tell apart.
        dtype: type[np.floating] = np.float32 if kernel.distance_power else np.float64
        n_bytes = 2 * len(points) ** 2 * np.dtype(dtype).itemsize
        too_large = n_bytes > min(self._memory, _MOST_WORTH_STORING)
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


def _geometry(kernel: Kernel) -> tuple[bool, int, bool]:
    """Kernels that agree in this are functions of the same distances or inner products."""
    return kernel.allows_centring, kernel.distance_power, isinstance(kernel, Tanimoto)
