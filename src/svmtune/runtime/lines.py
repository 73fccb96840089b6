"""Lines: short runs of floats that compiled code holds in vector registers.

LLVM vectorises only an innermost loop, and stores its results after every term. A line stays in
its registers for a whole sum:

    total = line_at(out, i, k, LINE_BYTES)
    for feature in range(len(points)):
        total += abs(line_at(points, feature, k, LINE_BYTES) - row[feature])
    set_line(out, i, k, total)

Lines can be added, subtracted and multiplied, with each other or with a float. Nothing checks that
one lies within its matrix. In interpreted code a line is a NumPy array.
"""

import operator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen
from numba.extending import lower_builtin, models, register_model, type_callable

from svmtune.runtime.arrays import Floats
from svmtune.runtime.compiled import in_llvm

_FEATURES = numba.config.CPU_FEATURES
_HAS_AVX512 = "+avx512f" in (codegen.get_host_cpu_features() if _FEATURES is None else _FEATURES)

LINE_BYTES = 128 if _HAS_AVX512 else 64
"""Four such lines are enough to keep the processor's adders busy, and still fit its registers."""
RUN = 32
"""So many floats are a whole number of those lines, on any processor."""


class _Line(numba.types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, n_bytes: int) -> None:
        self.dtype, self.count = dtype, 8 * n_bytes // dtype.bitwidth
        super().__init__(f"line({dtype} x {self.count})")


@register_model(_Line)
class _LineModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, line: _Line) -> None:
        real = manager.lookup(line.dtype).get_value_type()
        super().__init__(manager, line, ir.VectorType(real, line.count))


class _InterpretedLine(np.ndarray):
    """A line is a value, as a float is, so `+=` must not change it under its other names."""

    def __iadd__(self, other: Any) -> Any:  # type: ignore[misc]
        return self + other


def _values_at(matrix: Floats, row: int, column: int, n_bytes: int) -> Floats:
    return matrix[row, column:][: n_bytes // matrix.itemsize].copy().view(_InterpretedLine)


@in_llvm(_values_at)
def line_at(_: Any, matrix: Any, row: Any, column: Any, n_bytes: Any) -> Any:
    """The values from `matrix[row, column]` onwards. `n_bytes` must be a constant power of two."""
    line = _Line(matrix.dtype, n_bytes.literal_value)

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return builder.load(_address(context, builder, matrix, given, line), align=1)

    return line(matrix, numba.intp, numba.intp, n_bytes), emit


def _set_values(matrix: Floats, row: int, column: int, line: Floats) -> None:
    matrix[row, column : column + len(line)] = line


@in_llvm(_set_values)
def set_line(_: Any, matrix: Any, row: Any, column: Any, line: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        builder.store(given[3], _address(context, builder, matrix, given, line), align=1)
        return context.get_dummy_value()

    return numba.void(matrix, numba.intp, numba.intp, line), emit


def _zeros(matrix: Floats, n_bytes: int) -> Floats:
    return np.zeros(n_bytes // matrix.itemsize, matrix.dtype).view(_InterpretedLine)


@in_llvm(_zeros)
def zero_line(_: Any, matrix: Any, n_bytes: Any) -> Any:
    """A line of zeros in the matrix's precision."""
    line = _Line(matrix.dtype, n_bytes.literal_value)
    return line(matrix, n_bytes), lambda context, *_: context.get_constant_null(line)


@in_llvm(lambda values, limit, kept: np.where(values < limit, kept, 0))
def where_below(_: Any, values: Any, limit: Any, kept: Any) -> Any:
    """The line `kept`, with zeros wherever the line `values` is not below a float."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        limits = _as_line(context, builder, given[1], limit, values)
        is_below = builder.fcmp_ordered("<", given[0], limits)
        return builder.select(is_below, given[2], context.get_constant_null(kept))

    return kept(values, limit, kept), emit


@in_llvm(lambda line: np.asarray(line).sum())
def sum_of(_: Any, line: Any) -> Any:
    def emit(_context: Any, builder: Any, _: Any, given: Any) -> Any:
        (total,), count, place = given, line.count, ir.IntType(32)
        while count := count // 2:  # Each round adds the second half to the first.
            turned = ir.VectorType(place, line.count)([k ^ count for k in range(line.count)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, turned))
        return builder.extract_element(total, place(0))

    return line.dtype(line), emit


def _address(context: Any, builder: Any, matrix: Any, given: Any, line: _Line) -> Any:
    array = context.make_array(matrix)(context, builder, given[0])
    first = cgutils.get_item_pointer(context, builder, matrix, array, given[1:3])
    return builder.bitcast(first, context.get_value_type(line).as_pointer())


def _as_line(context: Any, builder: Any, value: Any, kind: Any, line: _Line) -> Any:
    if kind == line:
        return value
    real, zero = context.cast(builder, value, kind, line.dtype), ir.IntType(32)(0)
    single = builder.insert_element(context.get_constant_null(line), real, zero)
    return builder.shuffle_vector(single, single, ir.VectorType(zero.type, line.count)(None))


def _define_operator(function: Any, instruction: str) -> None:
    """With a line on the left."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        right = _as_line(context, builder, given[1], signature.args[1], signature.args[0])
        return getattr(builder, instruction)(given[0], right)

    type_callable(function)(lambda _: lambda left, right: left if isinstance(left, _Line) else None)
    for kind in _Line, numba.types.Float:
        lower_builtin(function, _Line, kind)(emit)


def _emit_abs(_context: Any, builder: Any, signature: Any, given: Any) -> Any:
    line, kind = signature.return_type, ir.FunctionType(given[0].type, [given[0].type])
    name = f"llvm.fabs.v{line.count}f{line.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given)


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
type_callable(abs)(lambda _: lambda line: line if isinstance(line, _Line) else None)
lower_builtin(abs, _Line)(_emit_abs)
