"""The kernel matrices of one search, all made from one pass over the features."""

import numpy as np

from svmtune.arrays import Features, Floats, aligned_empty
from svmtune.kernels.given import GivenKernel
from svmtune.kernels.kernel import DistanceKernel, Kernel
from svmtune.kernels.narrow import is_narrow, store_distances
from svmtune.kernels.points import Points
from svmtune.kernels.stored import Entries, StoredMatrix
from svmtune.kernels.streamed import StreamedMatrix, checked_bound, keeps_weights
from svmtune.kernels.tiles import even_slices
from svmtune.memory import largest_block
from svmtune.workers import Resources

_ENTRIES_PER_TASK = 2**20
# Memory before the first whole one comes in small pages, whose faults a short search would feel.
_HUGE_PAGE = 2**21
# Past this, float32's rounding of one term of a decision value is 2% of the margin.
_LARGEST_FLOAT32_TERM = 2.0**18
# Past this many bytes, filling the matrices costs more than streaming the support vectors' rows.
_MOST_WORTH_STORING = 6 * 2**30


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
                self._given = {kernel: kernel.matrix(self._X, self._memory)}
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
            self._points[centred] = kernel.frame(self._X).place(self._X)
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
            kernel.for_each_tile(points, points, store, self._workers, exact=self._is_exact)
        self._geometry = _geometry(kernel)

    def _entries(self, kernel: Kernel) -> Entries:
        if isinstance(kernel, DistanceKernel):
            gamma = min(kernel.gamma * self._unit, float(np.finfo(np.float32).max))
            return Entries.on_demand(self._pairwise, kernel.decay, gamma, self._values)

        def fill(rows: slice) -> None:
            self._values[rows] = self._pairwise[rows]
            kernel.apply(self._values[rows])

        size = len(self._values)
        self._workers.map(fill, even_slices(size, max(_ENTRIES_PER_TASK // size, 1)))
        return Entries.filled(self._values)


def _geometry(kernel: Kernel) -> tuple[bool, int]:
    return kernel.allows_centring, kernel.distance_power
