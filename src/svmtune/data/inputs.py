"""Frames, and arrays with gaps, on their way into an estimator."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from itertools import starmap
from typing import Any

import numpy as np

from svmtune.data.cells import Clock, counted, listed
from svmtune.data.kinds import (
    FREE_TEXT,
    code_levels,
    filling,
    is_named_as_code,
    names_subjects,
    number_for,
    subjects_in,
)
from svmtune.data.layout import EncodedTable, TableLayout, match_columns
from svmtune.data.table import Options, Origin, Table, distinct_names, plain_table
from svmtune.data.treatments import Number
from svmtune.data.values import floats_in, missing_codes
from svmtune.runtime.arrays import Features, Labels, Mask, as_dense, is_frame, is_sparse
from svmtune.runtime.messages import warn


def column_names(X: Any) -> list[Any]:
    if isinstance(X, Table):
        return [column.name for column in X.columns]
    return list(getattr(X, "column_names", X.columns)) if is_frame(X) else []


def with_distinct_names(X: Any) -> Any:
    """scikit-learn refuses a frame in which a name recurs."""
    names = column_names(X)
    if len(set(names)) == len(names):
        return X
    with _telling(table := _table(X)):
        names = column_names(table)
    return X.set_axis(names, axis=1) if hasattr(X, "iloc") else X.rename_columns(names)


def table_unless_numbers(X: Any, y: Any = None) -> Table | None:
    """None for what goes in as an array: numbers, in a frame or not, unless subjects fix y."""
    if hasattr(X, "collect_schema") and not is_frame(X):
        raise TypeError(f"X is a {type(X).__name__}, which holds no rows yet. Pass X.collect().")
    if isinstance(X, np.ndarray | list):
        X = np.asarray(X, object if isinstance(X, list) else None)
        return _table(X) if X.ndim == 2 and _holds_text(X) else None
    if (table := _table_with_subjects(X, y)) is not None:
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
    named = ((name, X[:, k]) for k, name in enumerate(names) if is_named_as_code(name))
    return not is_sparse(X) and (any(map(missing_codes, X.T)) or any(starmap(code_levels, named)))


def encode_table(table: Table, rows: Mask, y: Labels | None) -> tuple[EncodedTable, dict[str, str]]:
    """These rows, whose labels are `y`, and what was done with each column."""
    with _telling(table):
        encoded = TableLayout.learned(table, rows, {}, y)
        notes = {note.column: note.text for note in table.origin.remarks.notes if note.column}
        if texts := [name for name, text in notes.items() if text.endswith(FREE_TEXT)]:
            table.origin.warn(f"left out {listed(texts)} as {FREE_TEXT} to learn from")
    return encoded, notes


def encode_gaps(
    X: Features, names: Any, *, finds_codes: bool
) -> tuple[EncodedTable, dict[str, str]]:
    """As `encode_table`, for numbers with NaN or codes among them. Every column is kept."""
    table = _table(X)
    if names is not None:
        table = Table.of(list(names), table.columns, table.options)
    elif np.isnan(X).any():
        _warn_of_gaps(X, "its column's median")
    columns = (
        replace(
            number_for(one.name, values, missing_codes(values) if finds_codes else ()),
            levels=code_levels(one.name, values) if is_named_as_code(one.name) else (),
        )
        for one, values in zip(table.columns, X.T, strict=True)
    )
    layout = TableLayout(tuple(columns), table.has_header)
    encoded = layout.encode(table)
    return encoded, {note.column or "": note.text for note in table.origin.remarks.notes}


def encoded_for(layout: TableLayout, X: Any) -> Features | None:
    """The features of a frame or an array of raw columns. None if they are features already."""
    if isinstance(X, EncodedTable):
        return layout.with_scores(X)
    names, raw_names = column_names(X), [column.name for column in layout.features]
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
        return layout.apply(table)


def by_name(X: Any, names: Any) -> Features:
    """These columns of a frame, as numbers with NaN in the gaps."""
    table = _table(X)
    pairs = list(zip(column_names(X), table.columns, strict=True))
    exact = {name: one.name for name, one in reversed(pairs)}  # The first of a name keeps it.
    titles = zip(names, distinct_names(list(names))[0], strict=True)
    wanted = [Number(exact.get(name, title)) for name, title in titles]
    matches = match_columns(table, wanted, True)
    return np.column_stack([floats_in(matches[one.name], ".", "", "correct it") for one in wanted])


def with_gaps_filled(X: Features, support_vectors: Features) -> Features:
    """For a model whose training rows had no gap, and which keeps only these of them."""
    _warn_of_gaps(X, "the median of the support vectors, as the training rows had no gap")
    X, gaps = np.array(X, dtype=np.float64), np.isnan(X)
    for column in np.flatnonzero(gaps.any(axis=0)):
        known = as_dense(support_vectors[:, [column]])
        X[gaps[:, column], column] = filling(known.ravel())[0]
    return X


def _table_with_subjects(X: Any, y: Any) -> Table | None:
    if not any(names_subjects(str(name)) for name in column_names(X)) or np.shape(y) != (len(X),):
        return None
    table, labels = _table(X), np.asarray(y)
    named = [column for column in table.columns if names_subjects(column.name)]
    subjects = subjects_in(named, labels.astype(str) if labels.dtype == object else labels)
    return None if subjects is None else table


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
    if isinstance(X, Table):
        return X
    if isinstance(X, np.ndarray):
        return plain_table(None, list(X.T), Origin("X"))
    from svmtune.data.frames import frame_table

    return frame_table(X, Origin("X"), Options())


def _warn_of_gaps(X: Features, filler: str) -> None:
    gaps = np.isnan(X)
    warn(
        f"X has {counted(int(gaps.sum()), 'NaN')}, the first in column {gaps.any(0).argmax()}. "
        f"Each is taken as a missing value, and set to {filler}."
    )


@contextmanager
def _telling(table: Table) -> Iterator[None]:
    """A message may name options, which only `read_data` has."""

    def worded(message: str) -> str:
        return message + " (options of svmtune.read_data, which takes frames too)" * (
            "`" in message
        )

    try:
        yield
    except ValueError as error:
        raise ValueError(worded(str(error))) from None
    for message in table.origin.remarks.warnings:
        warn(worded(message))
