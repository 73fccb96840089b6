"""pandas, polars and Arrow frames, and arrays, as tables. Arrow types their columns."""

from contextlib import suppress
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from svmtune.data.cells import Options, cell_of
from svmtune.data.table import Cells, Column, Kind, NoRows, Origin, Table
from svmtune.runtime.arrays import Floats

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ONLY_IN_POLARS = ("Object", "Int128", "UInt128")  # Arrow would get an object's address.


def frame_table(frame: Any, origin: Origin, options: Options) -> Table:
    """Every row, numbered from 0 as by `iloc`. The index is not a column."""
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


def typed(array: Any) -> tuple[Kind, Floats | None]:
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


def arrow_cells(array: Any) -> Cells:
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


def _are_alike(values: Any, array: Any) -> bool:
    """Arrow gives all objects the first one's type and zone, so a date drops later ones' times."""
    if values.dtype != object:
        return True
    present = compress(values, array.is_valid().to_pylist())
    return len({(type(value), str(getattr(value, "tzinfo", None))) for value in present}) == 1


def _floats(array: Any) -> Floats:
    chunks = getattr(array, "chunks", [array])
    parts = [_values(chunk, np.float64(np.nan)) for chunk in chunks if len(chunk)]
    return np.asarray(parts[0] if len(parts) == 1 else np.concatenate(parts), np.float64)


def _values(array: Any, gap: Any) -> Any:
    """Straight from the buffers, since `to_numpy` would import pandas, which is slow."""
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
