"""Reads typed tables: frames and Parquet and Feather files through Arrow, and NumPy's files.

Arrow is imported only when it is first used, and no pickle is ever loaded.
"""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from svmtune.data.cells import cell_of, listed
from svmtune.data.source import DAMAGE
from svmtune.data.table import Cells, Column, Kind, NoRows, Origin, Table, plain_table
from svmtune.runtime.arrays import Floats, deferred

pa = deferred("pyarrow")

Array: TypeAlias = Any
"""An Arrow array, in chunks or not. Arrow has no type hints."""

PANDAS_INDEX = re.compile(r"__index_level_\d+__")
INT96_UNIT = "us"  # In Arrow's default, nanoseconds, dates outside 1677 to 2262 wrap round.
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ONLY_IN_POLARS = ("Object", "Int128", "UInt128")  # Arrow would get an object's address.


def frame_table(frame: Any, origin: Origin) -> Table:
    """Rows count from 0, and the index is not a column."""
    if hasattr(frame, "iloc"):
        names, arrays = list(map(str, frame.columns)), [series for _, series in frame.items()]
    elif hasattr(frame, "get_columns"):
        names = frame.columns
        arrays = [
            np.fromiter(one, object) if str(one.dtype) in _ONLY_IN_POLARS else pa.chunked_array(one)
            for one in frame.get_columns()
        ]
    else:
        frame = pa.table(frame)
        names, arrays = frame.column_names, frame.columns
    origin.check_size(len(arrays), len(arrays) * len(frame))
    if not arrays or not len(frame):
        raise NoRows(f"{origin.name} is empty", names)
    return Table.of(names, [_column(array, origin) for array in arrays])


def _column(values: Any, origin: Origin) -> Column:
    is_arrow = isinstance(values, pa.ChunkedArray)
    with suppress(pa.ArrowException, OverflowError, TypeError):  # Objects of mixed types, for one.
        array = values if is_arrow else pa.array(values, from_pandas=True)
        held = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        is_plain = not (pa.types.is_nested(held) or hasattr(held, "storage_type"))
        if is_plain and (is_arrow or not pa.types.is_temporal(held) or _are_alike(values, array)):
            rows, zone = range(len(values)), getattr(held, "tz", None) or ""
            return Column(origin, rows, partial(arrow_cells, array), *typed(array), zone=zone)
    kind: Kind = "category" if hasattr(values, "cat") else "text"
    values = values.astype(object).where(values.notna()) if hasattr(values, "notna") else values
    objects = values.to_pylist() if is_arrow else values.tolist()
    return replace(Column.of(objects, origin), kind=kind)


def _are_alike(values: Any, array: Array) -> bool:
    """Whether all have one type and zone. Arrow would give them all those of the first."""
    if values.dtype != object:
        return True
    present = compress(values, array.is_valid().to_pylist())
    return len({(type(value), str(getattr(value, "tzinfo", None))) for value in present}) == 1


def typed(array: Array) -> tuple[Kind, Floats | None]:
    """An Arrow array's kind and, unless it is text, its values."""
    kind, types, gap = array.type, pa.types, np.float64(np.nan)
    if types.is_boolean(kind):
        return "boolean", to_numpy(array.cast(pa.int8()), gap)
    if types.is_integer(kind) or types.is_floating(kind):
        return "number", to_numpy(array, gap)
    if types.is_date(kind):
        array = array.cast(pa.timestamp("s"), safe=False)
    if types.is_timestamp(array.type):
        return "date", to_numpy(array, gap) / (86400 * _PER_SECOND[array.type.unit])
    if types.is_duration(kind):
        return "seconds", to_numpy(array, gap) / _PER_SECOND[kind.unit]
    return "category" if types.is_dictionary(kind) else "text", None


def arrow_cells(array: Array) -> Cells:
    if pa.types.is_decimal(array.type) and array.type.bit_width < 128:  # Arrow cannot hash those.
        array = array.cast(pa.decimal128(array.type.precision, array.type.scale))
    coded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
    cells = [*map(cell_of, coded.dictionary.to_pylist()), ""]
    return Cells.coded(cells, to_numpy(coded.indices, np.int32(len(cells) - 1)))


def to_numpy(array: Array, gap: np.generic) -> NDArray[Any]:
    """The numbers in the type of `gap`, which stands for each null.

    They are read from the buffers, since Arrow's own conversion imports pandas, which is slow.
    """
    kind, types, parts = array.type, pa.types, []
    letter = "u" if types.is_unsigned_integer(kind) else "f" if types.is_floating(kind) else "i"
    for chunk in filter(len, array.chunks if isinstance(array, pa.ChunkedArray) else [array]):
        (validity, data), rows = chunk.buffers(), slice(chunk.offset, chunk.offset + len(chunk))
        values = np.frombuffer(data, f"{letter}{kind.byte_width}", rows.stop)[rows]
        if chunk.null_count:
            is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows]
            values = np.where(is_valid.view(bool), values, gap)
        parts.append(values)
    whole = parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty(0)])
    return np.asarray(whole, gap.dtype)


def binary_table(content: bytes, kind: str, origin: Origin) -> Table:
    """The table in a Parquet, Feather, npy or npz file."""
    if kind in ("npy", "npz"):
        with _reworded_failures(origin, kind):
            names, columns = _numpy_columns(content)
        return plain_table(names, columns, origin)
    from pyarrow import feather, parquet

    stream = pa.BufferReader(content)
    if kind == "Parquet":
        with _reworded_failures(origin, kind, pa.ArrowException):
            file = parquet.ParquetFile(stream, coerce_int96_timestamp_unit=INT96_UNIT)
        # A small file can unpack to any size.
        origin.check_size(0, file.metadata.num_rows * file.metadata.num_columns)
    with _reworded_failures(origin, kind, pa.ArrowException):
        frame = as_pandas_meant(file.read() if kind == "Parquet" else feather.read_table(stream))
    table = frame_table(frame, origin)
    return replace(table, has_header=any(column.is_named for column in table.columns))


@contextmanager
def _reworded_failures(origin: Origin, kind: str, *others: type[Exception]) -> Iterator[None]:
    failures: tuple[type[Exception], ...] = (ValueError, MemoryError, *DAMAGE, *others)
    try:
        yield
    except failures as error:
        if "pickle" in str(error):
            raise origin.error(
                "holds Python objects, and loading those could run code; "
                "save the array with a type of numbers or text, or as CSV or Parquet"
            ) from None
        raise origin.error(f"cannot be read as a table in {kind} format ({error})") from None


def as_pandas_meant(table: Any) -> Any:
    """Apply what pandas says of a table that it saved.

    Its index moves from the end, where it would be taken for the target. Its categorical columns
    become categories again, which in Parquet only those of text stay.
    """
    about, names = table.schema.pandas_metadata or {}, table.column_names
    declared = {one.get("field_name"): one["pandas_type"] for one in about.get("columns", [])}
    for place, name in enumerate(names):
        if declared.get(name) == "categorical":
            table = table.set_column(place, name, table[place].dictionary_encode())
    index = about.get("index_columns", [])
    places = [place for place, name in enumerate(names) if not PANDAS_INDEX.fullmatch(name)]
    return table.select(sorted(places, key=lambda place: names[place] not in index))


def _numpy_columns(content: bytes) -> tuple[Sequence[str] | None, list[NDArray[Any]]]:
    """The names and the columns of one matrix; a matrix and its labels; or named columns."""
    loaded = np.load(io.BytesIO(content), allow_pickle=False)
    arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    arrays = {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
    order = sorted(arrays, key=lambda name: (-arrays[name].ndim, -arrays[name].size, name == "y"))
    first, *others = (arrays[name] for name in order)
    if first.dtype.names and first.ndim == 1 and not others:
        arrays = {name: first[name] for name in first.dtype.names}
    if all(array.shape == first.shape[:1] for array in arrays.values()) and first.ndim:
        return list(arrays) if any(arrays) else None, list(arrays.values())
    if first.ndim == 2 and [array.size for array in others] in ([], [len(first)]):
        return None, [*first.T, *(array.ravel() for array in others)]
    shapes = [f"{name} {array.shape}".strip() for name, array in arrays.items()]
    raise ValueError(f"it holds {listed(shapes)}; save one matrix, or a matrix and its labels")
