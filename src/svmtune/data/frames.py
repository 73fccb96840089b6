"""Frames and arrays in memory, on their way into an estimator.

Plain numbers go in as they are. Anything else becomes a `Table`, a frame by way of Arrow, which is
imported only when it is first used.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from svmtune.data.cells import Clock, cell_of, counted
from svmtune.data.kinds import (
    code_levels,
    filling,
    is_named_as_code,
    missing_codes,
    names_subjects,
    subjects_in,
)
from svmtune.data.layout import EncodedTable, TableLayout
from svmtune.data.table import (
    Cells,
    Column,
    Kind,
    NoRows,
    Origin,
    Table,
    distinct_names,
    plain_table,
)
from svmtune.data.treatments import Number
from svmtune.data.values import floats_in
from svmtune.runtime.arrays import (
    Features,
    Floats,
    Labels,
    Mask,
    as_dense,
    deferred,
    is_frame,
    is_sparse,
)
from svmtune.runtime.messages import warn

pa = deferred("pyarrow")

Array: TypeAlias = Any
"""An Arrow array, in chunks or not. Arrow has no type hints."""

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ONLY_IN_POLARS = ("Object", "Int128", "UInt128")  # Arrow would get an object's address.


def column_names(X: Any) -> list[Any]:
    if isinstance(X, Table):
        return [column.name for column in X.columns]
    return list(getattr(X, "column_names", X.columns)) if is_frame(X) else []


def with_distinct_names(X: Any) -> Any:
    """scikit-learn refuses a frame in which a name recurs."""
    if len(set(names := column_names(X))) == len(names):
        return X
    names = distinct_names(list(map(str, names)))
    return X.set_axis(names, axis=1) if hasattr(X, "iloc") else X.rename_columns(names)


def table_unless_numbers(X: Any, y: Any = None) -> Table | None:
    """None for what goes in as an array: numbers, in a frame or not, unless subjects fix y."""
    if hasattr(X, "collect_schema") and not is_frame(X):
        raise TypeError(f"X is a {type(X).__name__}, which holds no rows yet. Pass X.collect().")
    if isinstance(X, np.ndarray | list):
        X = np.asarray(X, object if isinstance(X, list) else None)
        return _table(X) if X.ndim == 2 and _holds_text(X) else None
    if any(names_subjects(str(name)) for name in column_names(X)) and np.shape(y) == (len(X),):
        table, labels = _table(X), np.asarray(y)
        named = [column for column in table.columns if names_subjects(column.name)]
        if subjects_in(named, labels.astype(str) if labels.dtype == object else labels):
            return table
    types = getattr(X, "dtypes", [None]) if is_frame(X) else ()
    if all(getattr(dtype, "kind", "O") in "biuf" for dtype in types):
        return None
    table = _table(X)
    are_numbers = (
        one.kind in ("number", "boolean") or (one.kind == "text" and not one.irregular)
        for one in table.columns
    )
    return None if all(are_numbers) else table


def has_codes(X: Features, names: Iterable[str]) -> bool:
    """Whether a frame's numbers have codes for gaps, or a column of codes such as `zip_code`."""
    levels = (_levels(name, X[:, place]) for place, name in enumerate(names))
    return not is_sparse(X) and (any(map(missing_codes, X.T)) or any(levels))


def _levels(name: str, values: Floats) -> tuple[float, ...]:
    return code_levels(values[~np.isnan(values)], are_codes=True) if is_named_as_code(name) else ()


def encode_table(table: Table, rows: Mask, y: Labels | None) -> tuple[EncodedTable, dict[str, str]]:
    """These rows, whose labels are `y`, and what was done with each column."""
    with _telling(table):
        encoded = TableLayout.learned(table, rows, y)
    return encoded, {note.column: note.text for note in table.origin.notes if note.column}


def encode_gaps(
    X: Features, names: Any, *, finds_codes: bool
) -> tuple[EncodedTable, dict[str, str]]:
    """As `encode_table`, for numbers with NaN or codes among them. Every column is kept."""
    table, encoded = plain_table(None if names is None else list(names), list(X.T), Origin("X")), []
    for column, values in zip(table.columns, X.T, strict=True):
        codes, levels = missing_codes(values) if finds_codes else (), _levels(column.name, values)
        number = Number(column.name, *filling(values, codes), missing_codes=codes, levels=levels)
        encoded.append(number.with_values(column, values))
    layout = TableLayout(tuple(one.treatment for one in encoded), table.has_header)
    return EncodedTable.of(layout, encoded), {one.treatment.name: one.note for one in encoded}


def encoded_for(layout: TableLayout, X: Any) -> Features | None:
    """The features of a frame or an array of raw columns. None if they are features already."""
    if isinstance(X, EncodedTable):
        return layout.with_scores(X)
    names, raw_names = column_names(X), list(layout.runs)
    # Numbers are names too, unless they only count a frame's columns and lack some of the model's.
    n_known = len(set(raw_names) & set(map(str, names)))
    n_needed = len(raw_names) if names == list(range(len(names))) else 1
    is_named = any(isinstance(name, str) for name in names) or n_known >= n_needed
    if is_sparse(X) or names == list(layout.feature_names) != raw_names:
        return None
    if not is_named:
        X = np.asarray(X, dtype=None if hasattr(X, "dtype") or is_frame(X) else object)
        if layout.scores and len(raw_names) < X.shape[-1] == layout.n_features - len(layout.scores):
            raise ValueError("This model needs the table's own cells. Pass the Dataset, not its X.")
        if X.ndim != 2 or (X.shape[1] == layout.n_features and _is_complete(X)):
            return None
    if not (table := _table(X)).has_header:  # An array goes by position, as is usual.
        layout = replace(layout, has_header=False)
    with _telling(table):
        return layout.with_scores(layout.encode(table))


def by_name(X: Any, names: Any) -> Features:
    """These columns of a frame, as numbers with NaN in the gaps."""
    table = _table(X)
    pairs = list(zip(column_names(X), table.columns, strict=True))
    exact = {name: one.name for name, one in reversed(pairs)}  # The first of a name keeps it.
    wanted = list(map(exact.get, names, distinct_names(list(names))))
    matches = TableLayout(tuple(map(Number, wanted))).match(table)
    return np.column_stack([floats_in(matches[name], ".", "", "correct it") for name in wanted])


def with_gaps_filled(X: Features, support_vectors: Features) -> Features:
    """For a model whose training rows had no gap, and which keeps only these of them."""
    X, gaps = np.array(X, dtype=np.float64), np.isnan(X)
    warn(
        f"X has {counted(int(gaps.sum()), 'NaN')}, the first in column {gaps.any(0).argmax()}. "
        "The training rows had none, so each is set to the median of the support vectors."
    )
    for column in np.flatnonzero(gaps.any(axis=0)):
        known = as_dense(support_vectors[:, [column]])
        X[gaps[:, column], column] = filling(known.ravel())[0]
    return X


def _holds_text(X: Any) -> bool:
    """Dates count as text, and numbers that are written as text do not."""
    if X.dtype.kind not in "OUS":
        return False
    try:
        X.astype(np.float64)
    except (TypeError, ValueError):
        return any(isinstance(value, str | bytes | date | Clock) for value in X.flat)
    return False


def _is_complete(X: Any) -> bool:
    try:
        return not np.isnan(np.asarray(X, dtype=np.float64)).any()
    except (TypeError, ValueError):
        return False


def _table(X: Any) -> Table:
    if isinstance(X, np.ndarray):
        return plain_table(None, list(X.T), Origin("X"))
    return X if isinstance(X, Table) else frame_table(X, Origin("X"))


@contextmanager
def _telling(table: Table) -> Iterator[None]:
    """Passes on errors and warnings, and says whose options they name."""

    def worded(message: str) -> str:
        hint = " (options of svmtune.read_data, which takes frames too)"
        return message + hint * ("`" in message)

    try:
        yield
    except ValueError as error:
        raise ValueError(worded(str(error))) from None
    for message in dict.fromkeys(table.origin.warnings):
        warn(worded(message))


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
    array = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    is_coded = pa.types.is_dictionary(array.type)
    cells, codes = list[str](), []
    # Each chunk may have a dictionary of its own, and Arrow cannot join all of those.
    for chunk in array.chunks if is_coded else [array.dictionary_encode().combine_chunks()]:
        try:
            values = chunk.dictionary.to_pylist()
        except (OverflowError, ValueError):  # Python has no year 10000, and no nanoseconds.
            values = chunk.dictionary.cast(pa.string()).to_pylist()
        codes.append(len(cells) + to_numpy(chunk.indices, np.int32(len(values))))
        cells += [*map(cell_of, values), ""]
    return Cells.coded(cells, np.concatenate(codes))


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
