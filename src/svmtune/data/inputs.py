"""Frames, and arrays with gaps, on their way into an estimator."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np

from svmtune.data.cells import Clock, counted
from svmtune.data.frames import frame_table
from svmtune.data.kinds import (
    code_levels,
    filling,
    is_named_as_code,
    missing_codes,
    names_subjects,
    subjects_in,
)
from svmtune.data.layout import EncodedTable, TableLayout
from svmtune.data.table import Origin, Table, distinct_names, plain_table
from svmtune.data.treatments import Number
from svmtune.data.values import floats_in
from svmtune.runtime.arrays import Features, Floats, Labels, Mask, as_dense, is_frame, is_sparse
from svmtune.runtime.messages import warn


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
