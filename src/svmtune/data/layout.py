"""How a table's columns, or a LIBSVM file's indices, become a model's features."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from svmtune.data import limits
from svmtune.data.cells import (
    counted,
    label_problem,
    listed,
    plain_spelling,
    quoted,
    typed_labels,
)
from svmtune.data.kinds import learn
from svmtune.data.numbers import DecimalMarks
from svmtune.data.table import Column, Table
from svmtune.data.treatments import Encoded, Feature, Target, Treatment, Unused
from svmtune.runtime.arrays import Features, Floats, Labels, Mask, sparse

# A matrix is sparse if it is this large, and has this many features for each that a row can fill
# or a column of so many categories.
MIN_SPARSE_CELLS, MIN_SPARSE_RATIO, MIN_SPARSE_CATEGORIES = 1_000_000, 10, 1000
# A column stores these only if it uses them, since they need version 3 of the model file.
OPTIONAL_FIELDS = frozenset({"missing_codes", "words", "zone"})


def match_columns(table: Table, trained: Sequence[Treatment], by_name: bool) -> dict[str, Column]:
    """For each name in the layout, the table's column. The target may have none."""
    matches = (_by_name if table.has_header and by_name else _by_position)(table, trained)
    if by_name and not table.has_header:
        table.origin.warn(
            "has no header, so its columns are taken to be in the training data's order"
        )
    uses: dict[str, str] = {}
    for one in trained:
        if isinstance(one, Target) and (given := table.named_in("target")):
            matches[one.name] = given
        if (column := matches.get(one.name)) is None:
            continue
        if "drop" in table.roles[column.name]:
            if isinstance(one, Feature):
                raise ValueError(
                    f"`drop` names {quoted(column.name)}, but the model needs that column"
                )
            del matches[one.name]
        elif (other := uses.setdefault(column.name, one.name)) != one.name:
            raise ValueError(
                f"{table.origin.name}: the column {quoted(column.name)} cannot stand for both "
                f"{quoted(other)} and {quoted(one.name)} of the training data"
            )
    return matches


def _by_name(table: Table, trained: Sequence[Treatment]) -> dict[str, Column]:
    wanted = [one for one in trained if one.name and not isinstance(one, Unused)]
    matches = {one.name: column for one in wanted if (column := table.find(one.name))}
    features = (one.name for one in wanted if isinstance(one, Feature))
    if missing := [name for name in features if name not in matches]:
        raise ValueError(
            f"{table.origin.name}: lacks the column{'s' * (len(missing) > 1)} {listed(missing)}, "
            f"which the model needs; {table.choices(missing[0])}"
        )
    return matches


def _by_position(table: Table, trained: Sequence[Treatment]) -> dict[str, Column]:
    """The training table's columns: all of them, all but the target, or only the features."""
    whole = [one for one in trained if one.name]
    unlabelled = [one for one in whole if not isinstance(one, Target)]
    for columns in (table.columns, table.unpadded, table.candidates):
        for order in (whole, unlabelled, [one for one in whole if isinstance(one, Feature)]):
            if len(order) == len(columns):
                pairs = zip(order, columns, strict=True)
                return {one.name: own for one, own in pairs if not isinstance(one, Unused)}
    raise ValueError(
        f"{table.origin.name}: has {counted(len(table.unpadded), 'column')}, but without names to "
        f"match it needs the training data's {len(unlabelled)}, with the target or without; "
        "see also `header`"
    )


@dataclass(frozen=True)
class TableLayout:
    """A model's first step, if it was trained on a table. A frame's has no target."""

    columns: tuple[Treatment, ...]
    has_header: bool = True
    # These two settle 1,234 in a later file that is too short to tell by itself.
    separator: str | None = None
    decimal: str | None = None

    @classmethod
    def learned(
        cls, table: Table, rows: Mask, others: dict[str, Treatment]
    ) -> tuple[Self, Features]:
        """The layout, and the features of these rows. `others` are the columns that have none."""
        marks, remarks = DecimalMarks(table), table.origin.remarks
        treatments, encoded = [], []
        for column in table.unpadded:
            treatments.append(others.get(column.name, Unused(column.name)))
            if column.name in others:
                continue
            if isinstance(outcome := learn(column.only(rows), column, marks), str):
                remarks.note(f"left out: {outcome}", column.name, "left out")
            else:
                treatments[-1] = outcome.treatment
                encoded.append(outcome)
                remarks.note(outcome.description, column.name, outcome.treatment.role)
        if not encoded:
            left_out = [str(note) for note in remarks.notes if note.role == "left out"]
            raise ValueError(
                f"{table.origin.name}: no column is left to learn from "
                f"({'; '.join(left_out[:3])}); name one in `numeric` or `categorical` to keep it"
            )
        layout = cls(tuple(treatments), table.has_header, table.origin.separator, marks.of_table)
        return layout, feature_matrix(encoded)

    def apply(self, X: Table) -> Features:
        matches, marks, encoded = match_columns(X, self.columns, self.has_header), self.marks(X), []
        for feature in self.features:
            encoded.append(feature.encode(column := matches[feature.name], marks))
            X.origin.remarks.note(encoded[-1].description, column.name, feature.role)
            if encoded[-1].n_missing == len(column.lines) > 1 and not feature.flags_missing:
                X.origin.warn(f"the column {quoted(column.name)} has no values")
        return feature_matrix(encoded)

    def marks(self, table: Table) -> DecimalMarks:
        is_saved_alike = table.origin.separator == self.separator
        return DecimalMarks(table, self.decimal if is_saved_alike else None)

    @property
    def features(self) -> list[Feature]:
        return [column for column in self.columns if isinstance(column, Feature)]

    @property
    def target(self) -> Target | None:
        return next((column for column in self.columns if isinstance(column, Target)), None)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(name for column in self.features for name in column.feature_names)

    @cached_property
    def n_features(self) -> int:
        return sum(column.width for column in self.features)

    def summed_by_column(self, values: Floats) -> dict[str, float]:
        """From a value for each feature to their sum for each column that has features."""
        starts = np.cumsum([0, *(column.width for column in self.features[:-1])])
        sums = np.add.reduceat(values, starts).tolist()
        return dict(zip((column.name for column in self.features), sums, strict=True))

    def spell(self, labels: ArrayLike) -> list[str]:
        """Each label as the table spelled it, or plainly if the table does not have it."""
        target = self.target
        known = dict(zip(target.labels, target.spellings, strict=True)) if target else {}
        return [known.get(label) or plain_spelling(label) for label in np.ravel(labels).tolist()]

    def to_json(self) -> dict[str, object]:
        """A dictionary that `json.dumps` can write."""
        columns = [{"role": one.role} | _stored_fields(one) for one in self.columns]
        own = {name: getattr(self, name) for name in ("has_header", "separator", "decimal")}
        return {"format": "table", **own, "columns": columns}

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        """The inverse of `to_json`. Anything that it could not have made raises a `ValueError`."""
        own = _checked(cls, stored, "format")
        layout = cls(tuple(map(_treatment, own.pop("columns"))), **own)
        _require(_are_distinct([column.name for column in layout.columns], str), "column names")
        _require(sum(isinstance(one, Target) for one in layout.columns) <= 1, "target")
        _require(1 <= layout.n_features <= limits.MAX_FEATURE_INDEX, "number of features")
        return layout


def feature_matrix(columns: list[Encoded]) -> Features:
    widths = [column.treatment.width for column in columns]
    entries = [
        (start + places, values)
        for start, column in zip(np.cumsum([0, *widths]), columns, strict=False)
        for places, values in column.entries
    ]
    n_rows, width = len(entries[0][1]), sum(widths)
    is_thin = width >= MIN_SPARSE_RATIO * len(entries) or max(widths) >= MIN_SPARSE_CATEGORIES
    if n_rows * width < MIN_SPARSE_CELLS or not is_thin:
        by_column, rows = np.zeros((width, n_rows)), np.arange(n_rows)
        for places, values in entries:
            by_column[(places, rows) if np.ndim(places) else places] = values
        return by_column.T
    indices = np.column_stack([np.broadcast_to(places, n_rows) for places, _ in entries])
    data = np.stack([values for _, values in entries], axis=1, dtype=np.float64)
    row_starts = len(entries) * np.arange(n_rows + 1)
    matrix = sparse.csr_matrix((data.ravel(), indices.ravel(), row_starts), (n_rows, width))
    matrix.eliminate_zeros()
    return matrix


_LABEL_TYPES = {"text": str, "whole": int, "real": float}
_RULES: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(["name", "unit"], lambda value: type(value) is str),
    **dict.fromkeys(
        ["has_header", "flags_missing", "words_are_missing"], lambda value: type(value) is bool
    ),
    "separator": lambda value: isinstance(value, str | None),
    "decimal": lambda value: value in (None, ".", ","),
    "columns": lambda value: type(value) is tuple and len(value) <= limits.MAX_COLUMNS,
    "fill": lambda value: value is None or (type(value) is float and math.isfinite(value)),
    "zone": lambda value: type(value) is str,
    "missing_codes": lambda value: type(value) is tuple and _are_distinct(value, float),
    "words": lambda value: type(value) is tuple and _are_distinct(value, str),
    "order": lambda value: value in (None, "day-first", "month-first"),
    "categories": lambda value: type(value) is tuple and value != () and _are_distinct(value, str),
    "kind": lambda value: value in tuple(_LABEL_TYPES),
    "labels": lambda value: type(value) is tuple,
    "spellings": lambda value: type(value) is tuple and _are_distinct(value, str),
}


def _stored_fields(column: Treatment) -> dict[str, Any]:
    own = asdict(column).items()
    used = {key: one for key, one in own if key not in OPTIONAL_FIELDS or one not in (None, ())}
    return _sequences_as(list, used)


def _treatment(stored: Any) -> Treatment:
    role = stored.get("role") if isinstance(stored, dict) else None
    kinds = [kind for kind in get_args(Treatment) if kind.role == role]
    _require(bool(kinds), "column roles")
    column: Treatment = kinds[0](**_checked(kinds[0], stored, "role"))
    if isinstance(column, Target):
        _require(_are_distinct(column.labels, _LABEL_TYPES[column.kind]), "labels")
        n_lines = [len(text.splitlines()) for text in column.spellings]
        _require(n_lines == [1] * len(column.labels), "spellings")
    return column


def _checked(kind: Any, stored: dict[str, Any], tag: str) -> dict[str, Any]:
    """An unknown field is refused: it might change what the features mean."""
    own = _sequences_as(tuple, {key: value for key, value in stored.items() if key != tag})
    names = {field.name for field in fields(kind)}
    _require(names - OPTIONAL_FIELDS <= own.keys() <= names, "fields")
    for key, value in own.items():
        _require(_RULES[key](value), key)
    return own


def _sequences_as(kind: type, items: dict[str, Any]) -> dict[str, Any]:
    return {key: kind(one) if isinstance(one, list | tuple) else one for key, one in items.items()}


def _are_distinct(values: Any, kind: type) -> bool:
    return all(type(value) is kind for value in values) and len(set(values)) == len(values)


def _require(is_valid: bool, subject: str) -> None:
    if not is_valid:
        raise ValueError(f"a table's layout is not valid in its {subject}")


__all__ = ["Layout", "LibsvmLayout", "TableLayout", "layout_from_json"]

FORMAT = "libsvm"


@dataclass(frozen=True)
class LibsvmLayout:
    """How a LIBSVM file numbers its columns and spells its labels."""

    first_index: int  # The index of column 0.
    n_features: int
    spellings: tuple[str, ...] = ()  # One for each label.

    def __post_init__(self) -> None:
        if type(self.first_index) is not int or self.first_index not in (0, 1):
            raise ValueError(f"a layout's first_index must be 0 or 1, not {self.first_index!r}")
        most = limits.MAX_FEATURE_INDEX + 1 - self.first_index
        if type(self.n_features) is not int or not 1 <= self.n_features <= most:
            raise ValueError(
                f"a layout's n_features must be a whole number from 1 to {most:,}, "
                f"not {self.n_features!r}"
            )
        if not isinstance(self.spellings, list | tuple):
            raise ValueError("a layout's spellings must be a list of labels")
        object.__setattr__(self, "spellings", tuple(self.spellings))
        for spelling in self.spellings:
            if problem := label_problem(spelling) if isinstance(spelling, str) else "is not text":
                raise ValueError(f"a layout's spelling {spelling!r:.40} {problem}")
        if len(np.unique(self.labels)) < len(self.spellings):
            raise ValueError("a layout's spellings must each be of a different label")

    @property
    def labels(self) -> Labels:
        """The label that each of the spellings stands for."""
        return typed_labels(self.spellings)

    def spell(self, labels: ArrayLike) -> list[str]:
        """Each label as the file first spelled it, or plainly if the file does not have it."""
        known = dict(zip(self.labels.tolist(), self.spellings, strict=True))
        return [known.get(label) or plain_spelling(label) for label in np.ravel(labels).tolist()]

    def to_json(self) -> dict[str, object]:
        """A dictionary that `json.dumps` can write."""
        return {
            "format": FORMAT,
            "first_index": self.first_index,
            "n_features": self.n_features,
            "spellings": list(self.spellings),
        }

    @classmethod
    def from_json(cls, stored: object) -> Self:
        """The inverse of `to_json`. Anything that it could not have made raises a `ValueError`."""
        match stored:
            case {"format": other} if other != FORMAT:
                raise ValueError(f"the layout's format is {other!r:.40}, not {FORMAT!r}")
            case {"format": _, "first_index": first, "n_features": width, "spellings": spellings}:
                return cls(first, width, spellings)
        raise ValueError("a layout must have a format, first_index, n_features and spellings")


Layout = LibsvmLayout | TableLayout


def layout_from_json(stored: object) -> Layout:
    """The layout whose `to_json` gave this. Anything else raises a `ValueError`."""
    match stored:
        case {"format": "table"}:
            return TableLayout.from_json(stored)
        case {"format": other} if other != FORMAT:
            raise ValueError(f"the layout's format is {other!r:.40}, not 'libsvm' or 'table'")
    return LibsvmLayout.from_json(stored)
