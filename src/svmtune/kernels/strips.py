"""Inner products of narrow rows, on which BLAS spends more time packing than multiplying.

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

from svmtune.arrays import Floats, Indices, aligned_empty
from svmtune.compiled import IS_INTERPRETED, fused, inner

# Three quarters of the vector registers of AVX2 or NEON.
_STRIP_BYTES, _CACHE_LINE = 384, 64


def in_strips(points: Floats) -> Floats:
    """Of shape (strips, features, points in a strip), with zeros after the last point."""
    width, n_features = _STRIP_BYTES // points.itemsize, points.shape[1]
    n_whole, n_left = divmod(len(points), width)
    strips = aligned_empty((n_whole + bool(n_left), n_features, width), points.dtype, _CACHE_LINE)
    strips[n_whole:] = 0
    strips[:n_whole] = points[: n_whole * width].reshape(n_whole, width, n_features).mT
    strips[n_whole:, :, :n_left] = points[n_whole * width :].T
    return strips


@inner
@fused
def products(rows: Floats, strips: Floats, tile: Floats) -> None:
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
