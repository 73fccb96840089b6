"""One problem's Gaussian kernels, among its training rows and from those to its test rows."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from svmtune.arrays import Features, Floats, Indices
from svmtune.kernels.catalogue import Gaussian
from svmtune.kernels.points import Frame
from svmtune.kernels.shared import SharedKernels
from svmtune.kernels.streamed import StreamedMatrix, kernel_product
from svmtune.memory import largest_block
from svmtune.solver.solve import Matrix
from svmtune.study.hamming import HammingDistances, TabulatedMatrix
from svmtune.study.starts import SMALL_BLOCK
from svmtune.workers import Resources

# A larger C would magnify a float32 kernel's rounding past the tolerance.
_LARGEST_STORED = 2.0**10
_STORED_BYTES_PER_PAIR = 8  # A distance and a kernel value, in float32.
# From this gamma times the nearest rows' squared distance, few rows affect one another.
_LOOSE = 0.3


class Kernels:
    """Computed from the features, whatever they are."""

    def __init__(self, X: Features, X_test: Features, resources: Resources) -> None:
        frame = Frame.around(X, centred=True)
        self._points, self._test_points = frame.place(X), frame.place(X_test)
        self._X, self._resources = X, resources

    @property
    def memory_to_store(self) -> int:
        """With this many bytes a kernel is stored. The extra byte is for a huge C's blocks."""
        return (_STORED_BYTES_PER_PAIR + 1) * len(self._points) ** 2

    def least_equivalent(self, gamma: float) -> float:
        """A gamma, no larger, at which every value is the same to the last bit."""
        return gamma

    def is_loose(self, kernel: Gaussian) -> bool:
        """Whether the variables are known to hardly interact."""
        return False

    def matrix(self, kernel: Gaussian, Cs: Sequence[float]) -> Matrix:
        """Stored in float32 if that fits and is precise enough, and else streamed in float64."""
        n_rows, memory = len(self._points), self._resources.memory
        if self.memory_to_store <= memory:
            if max(*Cs, kernel.gamma) <= _LARGEST_STORED:
                return self._shared.matrix(kernel)
            memory -= _STORED_BYTES_PER_PAIR * n_rows**2
        return StreamedMatrix(kernel, self._points, self._resources.workers, largest_block(memory))

    def test_product(self, kernel: Gaussian, sources: Indices, coefficients: Floats) -> Floats:
        """K[test rows, sources] @ coefficients, which are of shape (sources, models)."""
        vectors, workers = self._points.take(sources), self._resources.workers
        return kernel_product(kernel, self._test_points, vectors, coefficients, workers)

    @cached_property
    def _shared(self) -> SharedKernels:
        """The largest gamma so far sets the distances' precision, so the largest comes first."""
        shared = SharedKernels(self._X, self._resources)
        shared.matrix(Gaussian(_LARGEST_STORED))
        return shared


class OneHotKernels(Kernels):
    """Read from a table, by the number of features in which two rows differ."""

    def __init__(
        self, X: Features, X_test: Features, resources: Resources, distances: HammingDistances
    ) -> None:
        super().__init__(X, X_test, resources)
        self._distances = distances

    @property
    def memory_to_store(self) -> int:
        return self._distances.nbytes + self._room_bytes

    def least_equivalent(self, gamma: float) -> float:
        return self._distances.least_equivalent(gamma)

    def is_loose(self, kernel: Gaussian) -> bool:
        return kernel.gamma * self._distances.unit >= _LOOSE

    def matrix(self, kernel: Gaussian, Cs: Sequence[float]) -> Matrix:
        """Storing it in float32 pays only for a path, which reads each row many times."""
        n_rows, memory = len(self._points), self._resources.memory - self._distances.nbytes
        side = min(largest_block(memory), 2 * SMALL_BLOCK if self.is_loose(kernel) else n_rows)
        matrix = TabulatedMatrix(
            kernel, self._points, self._resources.workers, side, self._distances
        )
        if self._room_bytes <= memory and len(Cs) > 1 and max(Cs) <= _LARGEST_STORED:
            return matrix.stored_in(self._room)
        return matrix

    def test_product(self, kernel: Gaussian, sources: Indices, coefficients: Floats) -> Floats:
        return self._distances.test_product(kernel, sources, coefficients, self._resources.workers)

    @property
    def _room_bytes(self) -> int:
        return np.float32().nbytes * len(self._points) ** 2

    @cached_property
    def _room(self) -> Floats:
        return np.empty(self._distances.counts.shape, np.float32)


def kernels_of(X: Features, X_test: Features, resources: Resources) -> Kernels:
    """For training rows that are distinct."""
    if distances := HammingDistances.of(X, X_test, resources.memory // 2):
        return OneHotKernels(X, X_test, resources, distances)
    return Kernels(X, X_test, resources)
