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
from svmtune.runtime.compiled import borrowing, empty, fence, fused, inner, vectorised
from svmtune.runtime.memory import largest_block
from svmtune.runtime.threads import Resources, Workers
from svmtune.solver.evaluator import is_narrow, kernel_product, kernel_values, store_distances
from svmtune.solver.formulas import Decay, apply_formula, call_row_loop, row_loop
from svmtune.solver.points import PointLayout, Points, for_each_tile

# Reading through a gap this short costs less than starting a new run.
_BRIDGED_GAP = np.uint64(48)
# Up to here a row of distances is computed about as fast as it is read from memory.
_FEW_FEATURES = 16

_LARGEST_SAFE_VALUE = 1e150
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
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
    scale: float
    """The size of an ordinary value, against which small means small."""
    is_filled: Mask
    is_begun: Mask
    """Only a hint, so that two threads seldom make the same row."""
    source: Floats
    """In float32: the distances or, unless it is square, the features that give them, by column."""
    gamma: np.float32
    row_loop: int
    """The address of the compiled loop that applies the kernel's decay to gamma times a row."""


@dataclass(frozen=True)
class StoredMatrix:
    entries: Entries
    bound: float
    """No value is larger in magnitude."""
    sizes: Floats | None = None
    """Where rows differ in size: no value is larger than the product of its two rows' sizes."""

    @classmethod
    def filled(cls, values: Floats, bound: float, sizes: Floats | None = None) -> "StoredMatrix":
        # A median, which one far row does not change.
        scale = (bound if sizes is None else float(np.median(sizes)) ** 2) or 1.0
        every_row, no_source = np.ones(len(values), bool), np.empty((0, 0), np.float32)
        diagonal, recipe = values.diagonal().copy(), (no_source, np.float32(0), 0)
        entries = Entries(values, diagonal, scale, every_row, every_row, *recipe)
        return cls(entries, bound, sizes)

    @classmethod
    def on_demand(
        cls, source: Floats, decay: Decay, gamma: float, room: Floats, bound: float
    ) -> "StoredMatrix":
        """With no row made yet. A solve reads only the rows of the few variables that move."""
        zeros, flags = np.zeros(len(room), room.dtype), np.zeros((2, len(room)), bool)
        recipe = source, np.float32(gamma), row_loop(decay, "float32").address
        return cls(Entries(room, zeros, bound or 1.0, flags[0], flags[1], *recipe), bound)

    def __len__(self) -> int:
        return len(self.entries.values)

    def product(self, targets: Indices, sources: Indices, coefficients: Floats) -> Floats:
        """K[targets, sources] @ coefficients. It is fastest for targets in ascending runs."""
        product = np.zeros(len(targets))
        subtract_product(self.entries, targets, sources, -coefficients, product)
        return product


@inner
@borrowing
@fused
def fill_row(matrix: Entries, row: int) -> None:
    """Threads need no lock: two that fill one row at once write the same values."""
    if not matrix.is_filled[row]:
        matrix.is_begun[row] = True
        source, values = matrix.source, matrix.values[row]
        if len(source) == len(values):
            call_row_loop(matrix.row_loop, source[row], values, len(values), matrix.gamma)
        else:
            _fill_from_features(source, row, matrix.row_loop, matrix.gamma, values)
        fence()
        matrix.is_filled[row] = True
    fence()


@inner
@fused
def _fill_from_features(
    features: Floats, row: int, loop: int, gamma: np.float32, values: Floats
) -> None:
    """The features come in fours, so that the sums are loaded and stored a quarter as often."""
    sums = empty(len(values), np.float32)
    for f in range(0, len(features), 4):
        a, b = features[f, row], features[f + 1, row]
        c, d = features[f + 2, row], features[f + 3, row]
        for k in range(len(sums)):
            w, x = features[f, k] - a, features[f + 1, k] - b
            y, z = features[f + 2, k] - c, features[f + 3, k] - d
            sums[k] = (sums[k] if f else np.float32(0)) + w * w + x * x + y * y + z * z
    call_row_loop(loop, sums, values, len(sums), gamma)


@vectorised
def subtract_product(
    matrix: Entries, targets: Indices, sources: Indices, weights: Floats, out: Floats
) -> None:
    """out -= matrix[targets][:, sources] @ weights, summed in float64."""
    rows, factors, count = empty(len(sources) + 4, np.int64), empty(len(sources) + 4, np.float64), 0
    for i in range(len(sources)):
        rows[count], factors[count] = sources[i], weights[i]
        count += weights[i] != 0
    # Folds want much the same rows in the same order, so each first skips those that another makes.
    for i in range(2 * count):
        row = rows[i if i < count else i - count]
        if not matrix.is_filled[row] and (i >= count or not matrix.is_begun[row]):
            fill_row(matrix, row)
    fence()
    while count % 4:
        rows[count], factors[count] = rows[0], 0.0
        count += 1

    values, sums, first = matrix.values, empty(len(matrix.values), np.float64), 0
    while first < len(targets):
        stop = first + 1
        while stop < len(targets) and np.uint64(targets[stop] - targets[stop - 1]) <= _BRIDGED_GAP:
            stop += 1
        # Whole cache lines, where the rows allow it.
        low = np.uint64(targets[first] & -16)
        high = np.uint64(min((targets[stop - 1] + 16) & -16, len(values)))
        for k in range(low, high):
            sums[k] = 0.0
        # Four rows a pass, so that the sums are loaded and stored a quarter as often.
        for i in range(0, count, 4):
            a, b, c, d = rows[i], rows[i + 1], rows[i + 2], rows[i + 3]
            wa, wb, wc, wd = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
            for k in range(low, high):
                sums[k] += (
                    wa * values[a, k] + wb * values[b, k] + wc * values[c, k] + wd * values[d, k]
                )
        for k in range(np.uint64(first), np.uint64(stop)):
            out[k] -= sums[np.uint64(targets[k])]
        first = stop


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
    return StoredMatrix.filled(values, bound)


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
        return StoredMatrix.filled(values, self.bound, self.kernel.sizes(self.points.norms[rows]))


Matrix = StoredMatrix | StreamedMatrix


class SharedKernels:
    """Keeps the latest kernel matrix, and the distances or inner products that it is made from.

    Where these two do not fit in memory, the kernels are streamed.
    """

    def __init__(self, X: Features, resources: Resources, n_folds: int = 1) -> None:
        self._X, self._workers, self._memory = X, resources.workers, resources.memory
        self._largest_block = largest_block(resources.memory, n_folds)
        self._points: dict[bool, Points] = {}
        self._latest: dict[Kernel, StoredMatrix] = {}
        self._source: Floats = np.empty((0, 0))
        """As in `Entries`, or the inner products."""
        self._values: Floats = np.empty((0, 0))
        self._geometry: tuple[bool, int, bool] | None = None
        self._care, self._unit = 0, 1.0

    def matrix(self, kernel: Kernel, C: float = 1.0) -> Matrix:
        """The kernel's matrix, valid until the next call. `C` is in the target's units."""
        if isinstance(kernel, GivenKernel):
            if kernel not in self._latest:
                self._latest = {kernel: given_matrix(kernel, self._X, self._memory)}
            return self._latest[kernel]
        points = self._points_for(kernel)
        bound = checked_bound(kernel, points)
        # Only the distance kernels' values are sure to be ones that float32 can tell apart.
        dtype: type[np.floating] = np.float32 if kernel.distance_power else np.float64
        n_bytes = 2 * len(points) ** 2 * np.dtype(dtype).itemsize
        too_large = n_bytes > min(self._memory, _MOST_WORTH_STORING)
        too_fine = kernel.distance_power and C * bound > _LARGEST_FLOAT32_TERM
        if too_large or too_fine or keeps_weights(kernel, points):
            return StreamedMatrix(kernel, points, self._workers, self._largest_block)
        if kernel not in self._latest:
            self._latest = {}  # First, since its room is about to be overwritten.
            if self._geometry != _geometry(kernel) or _care(kernel, points) > self._care:
                self._make_source(kernel, points, dtype)
            self._latest = {kernel: self._stored(kernel, points, bound)}
        return self._latest[kernel]

    def _points_for(self, kernel: Kernel) -> Points:
        centred = kernel.allows_centring
        if centred not in self._points:
            self._points[centred] = PointLayout.for_kernel(kernel, self._X).place(self._X)
        return self._points[centred]

    def _make_source(self, kernel: Kernel, points: Points, dtype: type[np.floating]) -> None:
        self._geometry, self._care, size = None, _care(kernel, points), len(points)
        self._source = self._values = np.empty((0, 0))  # Frees them before others are made.
        # Distances are kept in units of a typical one, so that any features fit float32's range.
        self._unit = float(np.median(points.norms)) or points.largest_norm or 1.0
        self._unit **= kernel.distance_power / 2
        factor, is_exact = 1 / self._unit if kernel.distance_power else 1.0, self._care == 2
        alignment, width = _HUGE_PAGE if size > 1000 else 64, points.dense.shape[1]
        self._values = aligned_empty((size, size), dtype, alignment)
        has_few = points.sparse is None and width <= _FEW_FEATURES < size
        if has_few and kernel.distance_power == 2 and not self._care:
            self._source = aligned_empty((max(width + -width % 4, 4), size), dtype, 64)
            self._source[:width], self._source[width:] = points.dense.T * math.sqrt(factor), 0
        else:
            self._source = aligned_empty((size, size), dtype, alignment)
            _store_pairwise(kernel, points, factor, self._source, self._workers, exact=is_exact)
        self._geometry = _geometry(kernel)

    def _stored(self, kernel: Kernel, points: Points, bound: float) -> StoredMatrix:
        source, values = self._source, self._values
        if isinstance(kernel, DistanceKernel):
            gamma = min(kernel.gamma * self._unit, _LARGEST_FLOAT32)
            return StoredMatrix.on_demand(source, kernel.decay, gamma, values, bound)

        def fill(rows: slice) -> None:
            values[rows] = source[rows]
            apply_formula(kernel, values[rows])

        self._workers.map(fill, even_slices(len(values), max(_ENTRIES_PER_TASK // len(values), 1)))
        return StoredMatrix.filled(values, bound, kernel.sizes(points.norms))


def _store_pairwise(
    kernel: Kernel, points: Points, factor: float, out: Floats, workers: Workers, *, exact: bool
) -> None:
    """The points' distances or inner products, times `factor`."""

    def store(rows: slice, columns: slice, tile: Floats) -> None:
        with np.errstate(over="ignore"):
            np.multiply(tile, factor, out=out[rows, columns])

    if kernel.is_learned:  # Its features are bounded, so float32 loses nothing that is stored.
        points = points.in_float32()
    if is_narrow(kernel, points) and not exact:
        store_distances(points, factor, out, workers)
    else:
        for_each_tile(kernel, points, points, store, workers, exact=exact)


def _care(kernel: Kernel, points: Points) -> int:
    """What stored distances need: 0 is features in float32, 1 in float64, and 2 their differences.

    Rounded features show a hundred times sooner than a final fit's cancellation does. Float32
    values hide a thousand times more of that.
    """
    return sum(kernel.needs_differences(points.largest_norm * times) for times in (100, 1e-3))


def _geometry(kernel: Kernel) -> tuple[bool, int, bool]:
    """Kernels that agree in this are functions of the same distances or inner products."""
    return kernel.allows_centring, kernel.distance_power, isinstance(kernel, Tanimoto)
