"""A distance kernel on rows with few dense columns, from features to sums in one compiled call.

The steps are so quick that threads which came back to Python between them would queue for the GIL.

One side is cut into strips of a few dozen points. A strip stays in the fastest cache while all rows
of the other side pass it, and a row's sums stay in registers. The row's zeros are skipped, and most
of a centred indicator's values are zero.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from svmtune.model.kernels import DistanceKernel, Kernel
from svmtune.runtime.arrays import Floats, Indices, aligned_empty, even_slices
from svmtune.runtime.compiled import IS_INTERPRETED, fused, inner, vectorised
from svmtune.runtime.threads import Workers
from svmtune.solver.formulas import call_row_loop, row_loop
from svmtune.solver.points import (
    CANCELLED,
    NARROW,
    Compressed,
    Points,
    add_sparse_products,
    panels_of,
)

# Three quarters of the vector registers of AVX2 or NEON.
_STRIP_BYTES, _CACHE_LINE = 384, 64

MOST_SUMS = 4
"""The most columns of coefficients for `apply_kernel`. BLAS is faster with more."""
_FEWEST_ROWS, _ROWS_PER_TILE, _ENTRIES_PER_TASK = 16, 32, 2**18


def is_narrow(kernel: Kernel, left: Points) -> bool:
    return (
        kernel.distance_power == 2 and left.dense.shape[1] <= NARROW and len(left) >= _FEWEST_ROWS
    )


def store_distances(points: Points, factor: float, out: Floats, workers: Workers) -> None:
    """The squared distances between all points, times `factor`."""
    _fill(points, points, 0, factor, np.empty((0, len(points))), out, workers)


def apply_kernel(
    kernel: Kernel,
    left: Points,
    right: Points,
    weights: Floats | None,
    out: Floats,
    workers: Workers,
) -> None:
    """Store K[left, right] in `out`, or add to it the product with `weights`, (right, sums)."""
    assert isinstance(kernel, DistanceKernel)
    loop = row_loop(kernel.decay, left.dense.dtype.name).address
    by_sum = np.empty((0, len(right))) if weights is None else weights.T
    _fill(left, right, loop, kernel.gamma, by_sum, out, workers)


def _fill(
    left: Points,
    right: Points,
    loop: int,
    gamma: float,
    by_sum: Floats,
    out: Floats,
    workers: Workers,
) -> None:
    ours = None if left.sparse is None else left.compressed
    dense, real = np.ascontiguousarray(left.dense), left.dense.dtype.type

    def fill_panel(columns: slice) -> None:
        strips, norms = _in_strips(right.dense[columns]), right.norms[columns]
        theirs = None if right.sparse is None else Compressed.of(right.sparse[columns].tocsc())
        weights = np.ascontiguousarray(by_sum[:, columns], np.float64)

        def fill(rows: slice) -> None:
            workers.check()
            sides = dense[rows], left.norms[rows], ours, rows.start, strips, norms, theirs
            _fill_rows(*sides, loop, real(gamma), weights, out[rows], columns.start)

        workers.map(fill, even_slices(len(left), _ENTRIES_PER_TASK // len(norms)))

    for columns in panels_of(len(right)):
        fill_panel(columns)


@vectorised
def _fill_rows(
    rows: Floats,
    row_norms: Floats,
    sparse_rows: Compressed | None,
    first_row: int,
    strips: Floats,
    norms: Floats,
    sparse_columns: Compressed | None,
    loop: int,
    gamma: np.floating,
    weights: Floats,
    out: Floats,
    first_column: int,
) -> None:
    """With no `loop` the values are gamma times the distances."""
    width, offset = len(strips) * strips.shape[2], np.uint64(first_column)
    tile, line = np.empty((_ROWS_PER_TILE, width), rows.dtype), np.empty(len(norms), rows.dtype)
    for first in range(0, len(rows), _ROWS_PER_TILE):
        count = min(_ROWS_PER_TILE, len(rows) - first)
        _products(rows[first : first + count], strips, tile)
        if sparse_rows is not None and sparse_columns is not None:
            add_sparse_products(sparse_rows, first_row + first, sparse_columns, tile[:count])
        for i in range(count):
            row, own, factor = first + i, row_norms[first + i], np.float32(1) if loop else gamma
            for k in range(len(norms)):
                both = own + norms[k]
                distance = both - np.float32(2) * tile[i, k]
                line[k] = np.float32(0) if distance < CANCELLED * both else factor * distance
            values = tile[i] if loop else line
            if loop:
                call_row_loop(loop, line, values, 0, len(norms), gamma)
            for column in range(len(weights)):
                total = 0.0
                for k in range(len(norms)):
                    total += values[k] * weights[column, k]
                out[row, column] += total
            for k in range(0 if len(weights) else len(norms)):
                out[row, offset + np.uint64(k)] = values[k]


def _in_strips(points: Floats) -> Floats:
    """The points in the shape (strips, features, points in a strip), padded with zeros."""
    width, n_features = _STRIP_BYTES // points.itemsize, points.shape[1]
    n_whole, n_left = divmod(len(points), width)
    strips = aligned_empty((n_whole + bool(n_left), n_features, width), points.dtype, _CACHE_LINE)
    strips[n_whole:] = 0
    strips[:n_whole] = points[: n_whole * width].reshape(n_whole, width, n_features).mT
    strips[n_whole:, :, :n_left] = points[n_whole * width :].T
    return strips


@inner
@fused
def _products(rows: Floats, strips: Floats, tile: Floats) -> None:
    """Fill the first lines of `tile` with `rows @ points.T`. It is as wide as all the strips."""
    n_strips, n_features, width = strips.shape
    ends, count = np.empty(len(rows) + 1, np.int64), 0
    places, values = np.empty(rows.size + 1, np.int64), np.empty(rows.size + 1, rows.dtype)
    ends[0] = 0
    for i in range(len(rows)):
        for feature in range(n_features):
            places[count], values[count] = feature * width, rows[i, feature]
            count += rows[i, feature] != 0
        ends[i + 1] = count
    for strip in range(n_strips):
        for i in range(len(rows)):
            source, target = strip * n_features * width, i * tile.shape[1] + strip * width
            _sum_lines(strips, source, places, values, ends[i], ends[i + 1], tile, target)


@intrinsic  # type: ignore[untyped-decorator]
def _sum_in_registers(
    _: Any,
    strips: Any,
    source: Any,
    places: Any,
    values: Any,
    first: Any,
    stop: Any,
    out: Any,
    target: Any,
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        strips, source, places, values, first, stop, out, target = (
            context.make_array(kind)(context, builder, value).data
            if hasattr(kind, "ndim")
            else value
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        real = signature.args[0].dtype
        size = real.bitwidth // 8
        line = ir.VectorType(context.get_value_type(real), _CACHE_LINE // size)
        parts, zero = range(_STRIP_BYTES // _CACHE_LINE), ir.IntType(32)(0)

        def line_at(array: Any, place: Any, part: int) -> Any:
            first_line = builder.bitcast(builder.gep(array, [place]), line.as_pointer())
            return builder.gep(first_line, [zero.type(part)])

        sums = [cgutils.alloca_once_value(builder, line(None)) for _ in parts]
        with cgutils.for_range(builder, stop, start=first) as loop:
            place, value = (
                builder.load(builder.gep(each, [loop.index])) for each in (places, values)
            )
            single = builder.insert_element(line(None), value, zero)
            spread = builder.shuffle_vector(
                single, single, ir.VectorType(zero.type, line.count)(None)
            )
            for part, total in enumerate(sums):
                others = builder.load(line_at(strips, builder.add(source, place), part), align=size)
                term = builder.fmul(spread, others, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for part, total in enumerate(sums):
            builder.store(builder.load(total), line_at(out, target, part), align=size)
        return context.get_dummy_value()

    return numba.void(strips, source, places, values, first, stop, out, target), emit


def _sum_interpreted(
    strips: Floats,
    source: int,
    places: Indices,
    values: Floats,
    first: int,
    stop: int,
    out: Floats,
    target: int,
) -> None:
    line = np.arange(strips.shape[2])
    out.flat[target + line] = (
        values[first:stop] @ strips.flat[source + places[first:stop, None] + line]
    )


_sum_lines = cast(Callable[..., None], _sum_interpreted if IS_INTERPRETED else _sum_in_registers)
