"""How a table's columns, or a LIBSVM file's indices, become a model's features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import accumulate, pairwise
from types import UnionType
from typing import Any, Literal, Self, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike

from svmtune.data import limits
from svmtune.data.cells import counted, label_problem, listed, plain_spelling, quoted, typed_labels
from svmtune.data.kinds import Subjects, learn, subjects_in
from svmtune.data.table import CHOICES, Column, Table
from svmtune.data.terms import Terms
from svmtune.data.treatments import (
    DAYS_IN,
    MANY_LEVELS,
    Category,
    Date,
    Encoded,
    Feature,
    Number,
    Score,
    Target,
    Text,
    Treatment,
    Unused,
)
from svmtune.data.values import DecimalMarks
from svmtune.runtime.arrays import Features, Floats, Labels, Mask, side_by_side, sparse

# A matrix is sparse if it is this large, and has this many features for each that a row can fill
# or a column of so many categories.
MIN_SPARSE_CELLS, MIN_SPARSE_RATIO, MIN_SPARSE_CATEGORIES = 1_000_000, 10, 1000
# These fields are stored only if they are used, since they need version 3 of the model file.
OPTIONAL_FIELDS = {"missing_codes", "words", "zone", "levels", "cycles", "scores", "place"}
TREATMENTS = {kind.role: kind for kind in get_args(Treatment)}
LABEL_TYPES = {"text": str, "whole": int, "real": float}


@dataclass(frozen=True)
class EncodedTable:
    """A table's features, with all else that a model needs of its rows. It slices like a matrix."""

    layout: "TableLayout"
    X: Features
    """The columns' own features, without any scores."""
    terms: dict[str, Terms]
    """By column, for those that training may add scores for."""
    subjects: Subjects | None = None

    @classmethod
    def of(cls, layout: "TableLayout", columns: list[Encoded]) -> Self:
        terms = {column.treatment.name: column.terms for column in columns if column.terms}
        return cls(layout, _feature_matrix(columns), terms)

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


def _feature_matrix(columns: list[Encoded]) -> Features:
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
        cls, table: Table, rows: Mask, y: Labels | None, targets: Sequence[Target] = ()
    ) -> EncodedTable:
        """From these rows. Their labels `y` serve only to find columns that give them away."""
        marks, encoded = DecimalMarks(table), list[Encoded]()
        known: dict[str, Treatment] = {target.name: target for target in targets}
        columns = {
            whole: whole.only(rows)
            for whole in table.unpadded
            if whole.name not in known and not whole.roles & {"groups", "weights"}
        }
        subjects = None if y is None else subjects_in(columns.values(), y)
        for whole, column in columns.items():
            outcome: Encoded | str = "it names the subjects, whose rows share a label and a fold"
            if not (subjects and subjects.is_certain and subjects.name == column.name):
                outcome = learn(column, whole, marks, y)
            if isinstance(outcome, str):
                table.origin.note(f"left out: {outcome}", column.name, "left out")
            else:
                encoded.append(outcome)
                known[column.name] = outcome.treatment
                table.origin.note(outcome.note, column.name, outcome.treatment.role)
        if not encoded:
            left_out = [str(note) for note in table.origin.notes if note.role == "left out"]
            raise table.origin.error(
                f"no column is left to learn from ({'; '.join(left_out[:3])}); "
                "name one in `numeric` or `categorical` to keep it"
            )
        treatments = tuple(known.get(one.name, Unused(one.name)) for one in table.unpadded)
        layout = cls(treatments, table.has_header, table.origin.separator, marks.of_table)
        return replace(EncodedTable.of(layout, encoded), subjects=subjects)

    def encode(self, table: Table) -> EncodedTable:
        matches, marks, encoded = self.match(table), self.marks(table), []
        for feature in self.features:
            encoded.append(feature.encode(column := matches[feature.name], marks))
            table.origin.note(encoded[-1].note, column.name, feature.role)
            if encoded[-1].n_missing == len(column.lines) > 1 and not feature.flags_missing:
                table.origin.warn(f"the column {quoted(column.name)} has no values")
        return EncodedTable.of(self, encoded)

    def with_scores(self, rows: EncodedTable) -> Features:
        """All features of rows that this layout's columns have encoded."""
        scores = [rows.terms[score.column].times(score.by_term) for score in self.scores]
        return side_by_side(rows.X, np.column_stack(scores)) if scores else rows.X

    def marks(self, table: Table) -> DecimalMarks:
        is_saved_alike = table.origin.separator == self.separator
        return DecimalMarks(table, self.decimal if is_saved_alike else None)

    def match(self, table: Table) -> dict[str, Column]:
        """For each name in the layout, the table's column. A target may have none."""
        is_by_name = table.has_header and self.has_header
        matches = self._by_name(table) if is_by_name else self._by_position(table)
        if self.has_header and not table.has_header:
            table.origin.warn(
                "has no header, so its columns are taken to be in the training data's order"
            )
        if (given := table.named_in("target")) and self.targets:
            if len(given) != len(self.targets):
                raise ValueError(
                    f"`target` names {counted(len(given), 'column')}, and the training data had "
                    f"{counted(len(self.targets), 'target')}"
                )
            matches |= {one.name: own for one, own in zip(self.targets, given, strict=True)}
        for column in (matches[one.name] for one in self.features):
            if "drop" in column.roles:
                raise ValueError(
                    f"`drop` names {quoted(column.name)}, but the model needs that column"
                )
        uses: dict[Column, str] = {}
        for name, column in matches.items():
            if uses.setdefault(column, name) != name:
                raise table.origin.error(
                    f"the column {quoted(column.name)} cannot stand for both "
                    f"{quoted(uses[column])} and {quoted(name)} of the training data"
                )
        return {name: column for name, column in matches.items() if "drop" not in column.roles}

    def _by_name(self, table: Table) -> dict[str, Column]:
        wanted = [one.name for one in self.columns if one.name and not isinstance(one, Unused)]
        matches = {name: column for name in wanted if (column := table.find(name))}
        if missing := [one.name for one in self.features if one.name not in matches]:
            raise table.origin.error(
                f"lacks the column{'s' * (len(missing) > 1)} {listed(missing)}, "
                f"which the model needs; {table.choices(missing[0])}"
            )
        return matches

    def _by_position(self, table: Table) -> dict[str, Column]:
        """The training table's columns: all of them, all but the target, or only the features."""
        whole = [one for one in self.columns if one.name]
        unlabelled = [one for one in whole if not isinstance(one, Target)]
        for columns in (table.columns, table.unpadded, table.candidates):
            for order in (whole, unlabelled, self.features):
                if len(order) == len(columns):
                    pairs = zip(order, columns, strict=True)
                    return {one.name: own for one, own in pairs if not isinstance(one, Unused)}
        raise table.origin.error(
            f"has {counted(len(table.unpadded), 'column')}, but without names to match it needs "
            f"the training data's {len(unlabelled)}, with the target or without; see also `header`"
        )

    @cached_property
    def features(self) -> list[Feature]:
        return [column for column in self.columns if isinstance(column, Feature)]

    @cached_property
    def targets(self) -> list[Target]:
        targets = (one for one in self.columns if isinstance(one, Target))
        return sorted(targets, key=lambda one: one.place or 0)

    @property
    def feature_names(self) -> tuple[str, ...]:
        own = (name for column in self.features for name in column.feature_names)
        return (*own, *(f"{one.column}: score {k}" for k, one in enumerate(self.scores, 1)))

    @cached_property
    def n_features(self) -> int:
        return sum(column.width for column in self.features) + len(self.scores)

    @cached_property
    def runs(self) -> dict[str, slice]:
        """Where each column's own features lie."""
        ends = pairwise(accumulate((column.width for column in self.features), initial=0))
        return {one.name: slice(*run) for one, run in zip(self.features, ends, strict=True)}

    @property
    def day_features(self) -> dict[str, int]:
        """For each date column, the feature that counts its days."""
        dates = (one.name for one in self.features if isinstance(one, Date))
        return {name: self.runs[name].start for name in dates}

    def summed_by_column(self, values: Floats) -> dict[str, float]:
        """From a value for each feature to their sum for each column that has features."""
        sums = {name: float(values[run].sum()) for name, run in self.runs.items()}
        for place, score in enumerate(self.scores, self.n_features - len(self.scores)):
            sums[score.column] += float(values[place])
        return sums

    def spell(self, labels: ArrayLike, output: int = 0) -> list[str]:
        """Each label as the table spelled it, or plainly if the table does not have it."""
        target = self.targets[output] if output < len(self.targets) else Target("", "real")
        return _spelled(labels, target.labels, target.spellings)

    def to_json(self) -> dict[str, object]:
        """A dictionary that `json.dumps` can write."""
        return {"format": "table"} | _stored(self)


@dataclass(frozen=True)
class LibsvmLayout:
    """How a LIBSVM file numbers its columns and spells its labels."""

    first_index: int  # The index of column 0.
    n_features: int
    spellings: tuple[str, ...] = ()  # One for each label.

    @property
    def labels(self) -> Labels:
        """The label that each of the spellings stands for."""
        return typed_labels(self.spellings)

    def spell(self, labels: ArrayLike, output: int = 0) -> list[str]:
        """Each label as the file first spelled it, or plainly if the file does not have it."""
        return _spelled(labels, self.labels.tolist(), self.spellings)

    def to_json(self) -> dict[str, object]:
        """A dictionary that `json.dumps` can write."""
        return {"format": "libsvm"} | _stored(self)


Layout = LibsvmLayout | TableLayout
Part = Layout | Treatment | Score


def _spelled(labels: ArrayLike, known: Iterable[object], spellings: Iterable[str]) -> list[str]:
    spelling_of = dict(zip(known, spellings, strict=True))
    return [spelling_of.get(one) or plain_spelling(one) for one in np.ravel(labels).tolist()]


def _stored(part: Part) -> dict[str, object]:
    stored: dict[str, object] = {"role": part.role} if isinstance(part, Treatment) else {}
    for field in fields(part):
        value = getattr(part, field.name)
        if field.name in OPTIONAL_FIELDS and value in (None, ()):
            continue
        if field.name in ("columns", "scores"):
            value = tuple(map(_stored, value))
        stored[field.name] = list(value) if isinstance(value, tuple) else value
    return stored


def layout_from_json(stored: object) -> Layout:
    """The layout whose `to_json` gave this. Anything else raises a `ValueError`."""
    layout: Layout = _one_of({"libsvm": LibsvmLayout, "table": TableLayout}, "format", stored)
    return layout


def _one_of(kinds: dict[str, type[Part]], tag: str, stored: Any) -> Any:
    """The part whose class is named under `tag`."""
    _require(**{tag: isinstance(stored, dict) and stored.get(tag) in tuple(kinds)})
    return _restored(kinds[stored[tag]], {key: stored[key] for key in stored.keys() - {tag}})


def _restored(kind: type[Part], stored: Any) -> Part:
    """Each field must fit its annotation. An unknown one might change what the features mean."""
    types = {field.name: field.type for field in fields(kind)}
    given = stored.keys() if isinstance(stored, dict) else set()
    _require(fields=types.keys() - OPTIONAL_FIELDS <= given <= types.keys())
    own: dict[str, Any] = {k: tuple(one) if type(one) is list else one for k, one in stored.items()}
    if isinstance(columns := own.get("columns"), tuple):
        _require(columns=len(columns) <= limits.MAX_COLUMNS)
        own["columns"] = tuple(_one_of(TREATMENTS, "role", one) for one in columns)
    if isinstance(scores := own.get("scores"), tuple):
        own["scores"] = tuple(_restored(Score, one) for one in scores)
    _require(**{key: _are_all(types[key], [value]) for key, value in own.items()})
    _check(part := kind(**own))
    return part


def _are_all(kind: Any, values: Sequence[Any]) -> bool:
    """Whether the values have exactly this type. Floats must be finite, and texts all differ."""
    choices, types = get_args(kind), set(map(type, values))
    if get_origin(kind) is tuple:
        return types <= {tuple} and all(_are_all(choices[0], one) for one in values)
    if get_origin(kind) is Literal:
        return all(value in choices for value in values)
    if isinstance(kind, UnionType):
        return all(any(_are_all(choice, [value]) for choice in choices) for value in values)
    if not types <= {kind}:
        return kind is Any
    if kind is float:
        return bool(np.isfinite(values).all())
    return kind is not str or len(set(values)) == len(values)


def _check(part: Part) -> None:
    """The rules that the fields' types leave out."""
    match part:
        case Number():
            _require(levels=list(part.levels) == sorted(set(part.levels)))
        case Date():
            _require(order=part.order in (None, *CHOICES["dates"]))
            _require(cycles=set(part.cycles) <= DAYS_IN.keys())
        case Category():
            _require(categories=len(part.categories) > 0)
        case Text():
            _require(idf=len(part.idf) == len(part.terms) and min(part.idf, default=0) > 0)
            _require(components=len(part.components) == part.width * len(part.terms) > 0)
        case Target(labels=labels):
            _require(labels=_are_all(LABEL_TYPES[part.kind], labels))
            n_lines = [len(text.splitlines()) for text in part.spellings]
            _require(spellings=n_lines == [1] * len(labels) and len(set(labels)) == len(labels))
        case TableLayout():
            names, n_terms = {one.name for one in part.columns}, dict(map(_n_terms, part.features))
            _require(
                names=len(names) == len(part.columns) and "" not in n_terms,
                decimal=part.decimal in (None, *CHOICES["decimal"]),
                scores=all(0 < len(one.weights) == n_terms.get(one.column) for one in part.scores),
                target=[one.place for one in part.targets] in ([None], [*range(len(part.targets))]),
                n_features=1 <= part.n_features <= limits.MAX_FEATURE_INDEX,
            )
        case LibsvmLayout():
            _require(
                first_index=part.first_index in (0, 1),
                n_features=1 <= part.n_features <= limits.MAX_FEATURE_INDEX + 1 - part.first_index,
                spellings=not any(map(label_problem, part.spellings))
                and len(np.unique(part.labels)) == len(part.spellings),
            )


def _n_terms(feature: Feature) -> tuple[str, int]:
    """Its name, and the width of the `terms` that it makes."""
    match feature:
        case Number(levels=terms) | Text(terms=terms):
            return feature.name, len(terms)
    return feature.name, feature.width if feature.width > MANY_LEVELS else 0


def _require(**are_valid: bool) -> None:
    for subject, is_valid in are_valid.items():
        if not is_valid:
            raise ValueError(f"a layout is not valid in its {subject}")
