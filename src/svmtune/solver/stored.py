"""A kernel matrix held in memory, whose rows may be made only when they are first read."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svmtune.runtime.arrays import Floats, Indices, Mask
from svmtune.runtime.compiled import borrowing, fence, fused, inner, vectorised
from svmtune.solver.formulas import Decay, call_row_loop, row_loop

# Reading through a gap this short costs less than starting a new run.
_BRIDGED_GAP = 48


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
        """A solve reads only the rows of the variables that move, which are often few."""
        zeros, no_row = np.zeros(len(room), room.dtype), np.zeros(len(room), dtype=bool)
        return cls(
            room,
            zeros,
            no_row,
            no_row.copy(),
            distances,
            np.float32(gamma),
            row_loop(decay, "float32").address,
        )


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
