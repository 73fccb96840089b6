"""How a table's columns, or a LIBSVM file's indices, become a model's features."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import accumulate, pairwise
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
from svmtune.data.kinds import Subjects, is_sorted, learn, subjects_in
from svmtune.data.table import Column, Table
from svmtune.data.terms import Terms
from svmtune.data.treatments import (
    DAYS_IN,
    Date,
    Encoded,
    Feature,
    Score,
    Target,
    Text,
    Treatment,
    Unused,
    n_terms,
)
from svmtune.data.values import DecimalMarks
from svmtune.runtime.arrays import Features, Floats, Labels, Mask, side_by_side, sparse

# A matrix is sparse if it is this large, and has this many features for each that a row can fill
# or a column of so many categories.
MIN_SPARSE_CELLS, MIN_SPARSE_RATIO, MIN_SPARSE_CATEGORIES = 1_000_000, 10, 1000
# A column stores these only if it uses them, since they need version 3 of the model file.
OPTIONAL_FIELDS = frozenset(
    {"missing_codes", "words", "zone", "levels", "cycles", "scores", "place"}
)


def match_columns(table: Table, trained: Sequence[Treatment], by_name: bool) -> dict[str, Column]:
    """For each name in the layout, the table's column. The target may have none."""
    matches = (_by_name if table.has_header and by_name else _by_position)(table, trained)
    if by_name and not table.has_header:
        table.origin.warn(
            "has no header, so its columns are taken to be in the training data's order"
        )
    uses: dict[str, str] = {}
    if (given := table.targets) and (targets := _targets_among(trained)):
        if len(given) != len(targets):
            raise ValueError(
                f"`target` names {counted(len(given), 'column')}, and the training data had "
                f"{counted(len(targets), 'target')}"
            )
        matches |= {one.name: column for one, column in zip(targets, given, strict=True)}
    for one in trained:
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


def _targets_among(columns: Sequence[Treatment]) -> list[Target]:
    targets = (one for one in columns if isinstance(one, Target))
    return sorted(targets, key=lambda one: one.place or 0)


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
class EncodedTable:
    """A table's features, with all else that a model needs of its rows. It slices like a matrix."""

    layout: "TableLayout"
    X: Features
    """The columns' own features, without any scores."""
    terms: dict[str, Terms]
    """By column, for those that training may add scores for."""
    subjects: Subjects | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.X.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> "EncodedTable":
        rows = np.arange(len(self))[key]
        terms = {name: each.take(rows) for name, each in self.terms.items()}
        subjects = self.subjects and replace(self.subjects, groups=self.subjects.groups[rows])
        return EncodedTable(self.layout, self.X[rows], terms, subjects)


@dataclass(frozen=True)
class TableLayout:
    """A model's first step, if it was trained on a table. A frame's has no target."""

    columns: tuple[Treatment, ...]
    has_header: bool = True
    # These two settle 1,234 in a later file that is too short to tell by itself.
    separator: str | None = None
    decimal: str | None = None
    scores: tuple[Score, ...] = ()
    """They follow the columns' own features."""

    @classmethod
    def learned(
        cls, table: Table, rows: Mask, others: dict[str, Treatment], y: Labels | None
    ) -> EncodedTable:
        """From these rows, whose labels are `y`. `others` are the columns that have no features.

        The labels serve only to find columns that give them away.
        """
        marks, remarks = DecimalMarks(table), table.origin.remarks
        whole_columns = {one.name: one for one in table.unpadded if one.name not in others}
        columns = {name: column.only(rows) for name, column in whole_columns.items()}
        unnamed = [column for name, column in columns.items() if not table.roles[name]]
        subjects = None if y is None else subjects_in(unnamed, y)
        in_order, encoded = y is not None and is_sorted(y), {}
        for name, column in columns.items():
            outcome: Encoded | str = "it names the subjects, whose rows share a label and a fold"
            if not (subjects and subjects.is_certain and subjects.name == name):
                outcome = learn(column, whole_columns[name], marks, is_sorted=in_order)
            if isinstance(outcome, str):
                remarks.note(f"left out: {outcome}", name, "left out")
            else:
                encoded[name] = outcome
                remarks.note(outcome.description, name, outcome.treatment.role)
        if not encoded:
            left_out = [str(note) for note in remarks.notes if note.role == "left out"]
            raise ValueError(
                f"{table.origin.name}: no column is left to learn from "
                f"({'; '.join(left_out[:3])}); name one in `numeric` or `categorical` to keep it"
            )
        known = others | {name: one.treatment for name, one in encoded.items()}
        treatments = tuple(known.get(one.name, Unused(one.name)) for one in table.unpadded)
        layout = cls(treatments, table.has_header, table.origin.separator, marks.of_table)
        found = list(encoded.values())
        return EncodedTable(layout, feature_matrix(found), _terms_of(found), subjects)

    def apply(self, table: Table) -> Features:
        return self.with_scores(self.encode(table))

    def encode(self, table: Table) -> EncodedTable:
        matches, marks = match_columns(table, self.columns, self.has_header), self.marks(table)
        encoded = []
        for feature in self.features:
            encoded.append(feature.encode(column := matches[feature.name], marks))
            table.origin.remarks.note(encoded[-1].description, column.name, feature.role)
            if encoded[-1].n_missing == len(column.lines) > 1 and not feature.flags_missing:
                table.origin.warn(f"the column {quoted(column.name)} has no values")
        return EncodedTable(self, feature_matrix(encoded), _terms_of(encoded))

    @property
    def day_features(self) -> dict[str, int]:
        """For each date column, the feature that counts its days."""
        dates = (one.name for one in self.features if isinstance(one, Date))
        return {name: self.runs[name].start for name in dates}

    def with_scores(self, rows: EncodedTable) -> Features:
        """All features of rows that this layout's columns have encoded."""
        scores = [rows.terms[score.column].times(score.by_term) for score in self.scores]
        return side_by_side(rows.X, np.column_stack(scores)) if scores else rows.X

    def marks(self, table: Table) -> DecimalMarks:
        is_saved_alike = table.origin.separator == self.separator
        return DecimalMarks(table, self.decimal if is_saved_alike else None)

    @property
    def features(self) -> list[Feature]:
        return [column for column in self.columns if isinstance(column, Feature)]

    @property
    def target(self) -> Target | None:
        """The first, if there are several."""
        return next(iter(self.targets), None)

    @property
    def targets(self) -> list[Target]:
        return _targets_among(self.columns)

    @property
    def feature_names(self) -> tuple[str, ...]:
        own = (name for column in self.features for name in column.feature_names)
        return (*own, *(f"{one.column}: score {k}" for k, one in enumerate(self.scores, 1)))

    @cached_property
    def n_features(self) -> int:
        return sum(column.width for column in self.features) + len(self.scores)

    def summed_by_column(self, values: Floats) -> dict[str, float]:
        """From a value for each feature to their sum for each column that has features."""
        sums = {name: float(values[run].sum()) for name, run in self.runs.items()}
        for score, value in zip(
            self.scores, values[self.n_features - len(self.scores) :], strict=True
        ):
            sums[score.column] += float(value)
        return sums

    @cached_property
    def runs(self) -> dict[str, slice]:
        """Where each column's own features lie."""
        ends = pairwise(accumulate((column.width for column in self.features), initial=0))
        return {one.name: slice(*run) for one, run in zip(self.features, ends, strict=True)}

    def spell(self, labels: ArrayLike, output: int = 0) -> list[str]:
        """Each label as the table spelled it, or plainly if the table does not have it."""
        target = self.targets[output] if output < len(self.targets) else None
        known = dict(zip(target.labels, target.spellings, strict=True)) if target else {}
        return [known.get(label) or plain_spelling(label) for label in np.ravel(labels).tolist()]

    def to_json(self) -> dict[str, object]:
        """A dictionary that `json.dumps` can write."""
        columns = [{"role": one.role} | _stored_fields(one) for one in self.columns]
        scores = {"scores": list(map(_stored_fields, self.scores))} if self.scores else {}
        own = {name: getattr(self, name) for name in ("has_header", "separator", "decimal")}
        return {"format": "table", **own, "columns": columns} | scores

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        """The inverse of `to_json`. Anything that it could not have made raises a `ValueError`."""
        own = _checked(cls, stored, "format")
        scores = tuple(Score(**_checked(Score, one, "")) for one in own.pop("scores", ()))
        layout = cls(tuple(map(_treatment, own.pop("columns"))), **own, scores=scores)
        widths = {column.name: n_terms(column) for column in layout.features}
        _require(all(len(one.weights) == widths.get(one.column) for one in scores), "scores")
        _require(_are_distinct([column.name for column in layout.columns], str), "column names")
        _require(all(column.name for column in layout.features), "column names")
        places = [target.place for target in layout.targets]
        _require(places in ([None], list(range(len(places)))), "target")
        _require(1 <= layout.n_features <= limits.MAX_FEATURE_INDEX, "number of features")
        return layout


def _terms_of(columns: list[Encoded]) -> dict[str, Terms]:
    return {column.treatment.name: column.terms for column in columns if column.terms}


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
    "place": lambda value: type(value) is int,
    "zone": lambda value: type(value) is str,
    "missing_codes": lambda value: type(value) is tuple and _are_distinct(value, float),
    "words": lambda value: type(value) is tuple and _are_distinct(value, str),
    "levels": lambda value: _are_finite(value) and list(value) == sorted(set(value)),
    "cycles": lambda value: type(value) is tuple and all(one in tuple(DAYS_IN) for one in value),
    "terms": lambda value: type(value) is tuple and value != () and _are_distinct(value, str),
    **dict.fromkeys(["idf", "components", "weights"], lambda value: _are_finite(value)),
    "column": lambda value: type(value) is str,
    "scores": lambda value: type(value) is tuple and all(type(one) is dict for one in value),
    "order": lambda value: value in (None, "day-first", "month-first"),
    "categories": lambda value: type(value) is tuple and value != () and _are_distinct(value, str),
    "kind": lambda value: value in tuple(_LABEL_TYPES),
    "labels": lambda value: type(value) is tuple,
    "spellings": lambda value: type(value) is tuple and _are_distinct(value, str),
}


def _stored_fields(column: Treatment | Score) -> dict[str, Any]:
    own = [(field.name, getattr(column, field.name)) for field in fields(column)]
    used = {key: one for key, one in own if key not in OPTIONAL_FIELDS or one not in (None, ())}
    return _sequences_as(list, used)


def _treatment(stored: Any) -> Treatment:
    role = stored.get("role") if isinstance(stored, dict) else None
    kinds = [kind for kind in get_args(Treatment) if kind.role == role]
    _require(bool(kinds), "column roles")
    column: Treatment = kinds[0](**_checked(kinds[0], stored, "role"))
    if isinstance(column, Text):
        _require(len(column.idf) == len(column.terms) and min(column.idf) > 0, "idf")
        _require(len(column.components) == column.width * len(column.terms), "components")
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


def _are_finite(values: Any) -> bool:
    is_floats = type(values) is tuple and set(map(type, values)) == {float}
    return is_floats and bool(np.isfinite(values).all())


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

    def spell(self, labels: ArrayLike, output: int = 0) -> list[str]:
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
