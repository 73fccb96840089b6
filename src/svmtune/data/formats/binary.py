"""Parquet, Feather and NumPy files as tables. No pickle is ever loaded."""

import io
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from svmtune.data.cells import Options, listed
from svmtune.data.frames import frame_table
from svmtune.data.source import DAMAGE, Source, open_zip
from svmtune.data.table import Origin, Table

PANDAS_INDEX = re.compile(r"__index_level_\d+__")
INT96_UNIT = "us"  # In Arrow's default, nanoseconds, dates outside 1677 to 2262 wrap round.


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
    """pandas saves its index last, where it would be taken for the target."""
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


def _columns(arrays: dict[str, Any]) -> Any:
    return pa.table({name: _array(array) for name, array in arrays.items()})


def _array(values: Any) -> Any:
    return pa.array(
        values.astype(str if values.dtype.kind == "S" else values.dtype.newbyteorder("="))
    )
