"""Reads typed tables through Arrow: frames, and Parquet, Feather and NumPy files.

Arrow is imported only when it is first used, and no pickle is ever loaded.
"""

import io
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from svmtune.data.cells import cell_of, listed
from svmtune.data.source import DAMAGE, Source, open_zip
from svmtune.data.table import Cells, Column, Kind, NoRows, Options, Origin, Table
from svmtune.runtime.arrays import Floats, deferred

pa = deferred("pyarrow")

Array: TypeAlias = Any
"""An Arrow array, in chunks or not. Arrow has no type hints."""

PANDAS_INDEX = re.compile(r"__index_level_\d+__")
INT96_UNIT = "us"  # In Arrow's default, nanoseconds, dates outside 1677 to 2262 wrap round.
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ONLY_IN_POLARS = ("Object", "Int128", "UInt128")  # Arrow would get an object's address.


def frame_table(frame: Any, origin: Origin, options: Options) -> Table:
    """The table of a frame or an array. Rows count from 0, and the index is not a column."""
    names: list[str] | None
    if isinstance(frame, np.ndarray):
        names, arrays = None, list(frame.T)
    elif hasattr(frame, "iloc"):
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
        raise NoRows(f"{origin.name} is empty", names or ())
    return Table.of(names, [_column(array, origin) for array in arrays], options)


def typed(array: Array) -> tuple[Kind, Floats | None]:
    """An Arrow array's kind and, unless it is text, its values."""
    kind, types = array.type, pa.types
    if types.is_boolean(kind):
        return "boolean", _floats(array.cast(pa.int8()))
    if types.is_integer(kind) or types.is_floating(kind):
        return "number", _floats(array)
    if types.is_date(kind):
        array = array.cast(pa.timestamp("s"), safe=False)
    if types.is_timestamp(array.type):
        return "date", _floats(array) / (86400 * _PER_SECOND[array.type.unit])
    if types.is_duration(kind):
        return "seconds", _floats(array) / _PER_SECOND[kind.unit]
    return "category" if types.is_dictionary(kind) else "text", None


def arrow_cells(array: Array) -> Cells:
    if pa.types.is_decimal(array.type) and array.type.bit_width < 128:  # Arrow cannot hash those.
        array = array.cast(pa.decimal128(array.type.precision, array.type.scale))
    coded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
    cells = [*map(cell_of, coded.dictionary.to_pylist()), ""]
    return Cells.coded(cells, _values(coded.indices, np.int32(len(cells) - 1)))


def _column(values: Any, origin: Origin) -> Column:
    rows, is_arrow = range(len(values)), isinstance(values, pa.ChunkedArray)
    with suppress(pa.ArrowException, OverflowError, TypeError):  # Objects of mixed types, for one.
        array = values if is_arrow else pa.array(values, from_pandas=True)
        held = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        is_plain = not (pa.types.is_nested(held) or hasattr(held, "storage_type"))
        if is_plain and (is_arrow or not pa.types.is_temporal(held) or _are_alike(values, array)):
            zone = getattr(held, "tz", None) or ""
            return Column(origin, rows, partial(arrow_cells, array), *typed(array), zone=zone)
    kind: Kind = "category" if hasattr(values, "cat") else "text"
    values = values.astype(object).where(values.notna()) if hasattr(values, "notna") else values
    cells = list(map(cell_of, values.to_pylist() if is_arrow else values.tolist()))
    return Column(origin, rows, partial(Cells.of, cells), kind)


def _are_alike(values: Any, array: Array) -> bool:
    """Whether all have one type and zone. Arrow would give them all those of the first."""
    if values.dtype != object:
        return True
    present = compress(values, array.is_valid().to_pylist())
    return len({(type(value), str(getattr(value, "tzinfo", None))) for value in present}) == 1


def to_numpy(array: Array, gap: np.generic) -> NDArray[Any]:
    """The numbers in the type of `gap`, which stands for each null."""
    chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    parts = [_values(chunk, gap) for chunk in chunks if len(chunk)] or [np.empty(0)]
    return np.asarray(parts[0] if len(parts) == 1 else np.concatenate(parts), gap.dtype)


def _floats(array: Array) -> Floats:
    return to_numpy(array, np.float64(np.nan))


def _values(array: Array, gap: np.generic) -> NDArray[Any]:
    """Read from the buffers, since Arrow's own conversion imports pandas, which is slow."""
    kind, rows = array.type, slice(array.offset, array.offset + len(array))
    letter = (
        "u" if pa.types.is_unsigned_integer(kind) else "f" if pa.types.is_floating(kind) else "i"
    )
    present, data = array.buffers()
    values = np.frombuffer(data, f"{letter}{kind.byte_width}", rows.stop)[rows]
    if not array.null_count:
        return values
    is_present = np.unpackbits(np.frombuffer(present, np.uint8), bitorder="little")[rows]
    return np.where(is_present, values, gap)


def binary_table(source: Source, kind: str, options: Options) -> Table:
    if kind == "npz":
        with open_zip(source):  # It checks the unpacked size.
            pass
    try:
        content = _numpy_content(source) if kind in ("npy", "npz") else _arrow_content(source, kind)
    except (pa.ArrowException, ValueError, MemoryError, *DAMAGE) as error:
        if "pickle" in str(error):
            raise ValueError(
                f"{source.name}: holds Python objects, and loading those could run code; "
                "save the array with a type of numbers or text, or as CSV or Parquet"
            ) from None
        raise ValueError(
            f"{source.name}: cannot be read as a table in {kind} format ({error})"
        ) from None
    table = frame_table(content, Origin(source.name), options)
    return replace(table, has_header=any(column.is_named for column in table.columns))


def _arrow_content(source: Source, kind: str) -> Any:
    from pyarrow import feather, parquet

    stream = pa.BufferReader(source.content)
    if kind == "Feather":
        return with_index_first(feather.read_table(stream))
    file = parquet.ParquetFile(stream, coerce_int96_timestamp_unit=INT96_UNIT)
    return with_index_first(file.read())


def with_index_first(table: Any) -> Any:
    """Move a saved pandas index from the end, where it would be taken for the target."""
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    names = table.column_names
    places = [place for place, name in enumerate(names) if not PANDAS_INDEX.fullmatch(name)]
    return table.select(sorted(places, key=lambda place: names[place] not in index))


def _numpy_content(source: Source) -> Any:
    """One matrix; a matrix and its labels, under any names; or named columns."""
    loaded = np.load(io.BytesIO(source.content), allow_pickle=False)
    arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    arrays = {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
    order = sorted(arrays, key=lambda name: (-arrays[name].ndim, -arrays[name].size, name == "y"))
    first, *others = (arrays[name] for name in order)
    if first.dtype.names and not others:
        return _columns({name: first[name] for name in first.dtype.names})
    if all(array.shape == first.shape[:1] for array in arrays.values()) and first.ndim:
        return _columns(arrays)
    if first.ndim == 2 and [array.size for array in others] in ([], [len(first)]):
        columns = [*first.T, *(array.ravel() for array in others)]
        return pa.table([_array(column) for column in columns], [""] * len(columns))
    shapes = [f"{name} {array.shape}".strip() for name, array in arrays.items()]
    raise ValueError(f"it holds {listed(shapes)}; save one matrix, or a matrix and its labels")


def _columns(arrays: dict[str, NDArray[Any]]) -> Any:
    return pa.table({name: _array(array) for name, array in arrays.items()})


def _array(values: NDArray[Any]) -> Array:
    return pa.array(
        values.astype(str if values.dtype.kind == "S" else values.dtype.newbyteorder("="))
    )
