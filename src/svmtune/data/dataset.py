"""`Dataset`, which `read_data` returns, and how a table becomes one.

`training_dataset` learns a layout from a table, and `dataset_like` applies a model's layout to it.
Both read the target, the groups and the weights here. The features are the layout's job.
"""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol, Self

import numpy as np

from svmtune.data import limits
from svmtune.data.cells import (
    TRUTH_PAIRS,
    category_key,
    counted,
    is_missing,
    is_text,
    listed,
    places_among,
    plain_spelling,
    quoted,
    tidy,
    typed_labels,
)
from svmtune.data.kinds import categories_in, holds_numbers, identifier_kind
from svmtune.data.layout import EncodedTable, Layout, LibsvmLayout, TableLayout
from svmtune.data.table import Cells, Column, Note, Table, distinct_names
from svmtune.data.treatments import Number, Target, Treatment, Unused
from svmtune.data.values import SECONDS, DecimalMarks, floats_in, plain_number, usual_unit, words_in
from svmtune.runtime.arrays import Features, Floats, Indices, Labels, Mask

STRAY_REMEDY = (
    "correct it, or name the column in `numeric` to skip such rows, "
    "or in `categorical` to read all the labels as text"
)


@dataclass(frozen=True, eq=False)
class Dataset:
    """The content of a data file. It unpacks as `X, y`."""

    X: Features
    y: Labels | None
    """None if no row has a label. If only some have, an array of objects with None in the gaps."""
    layout: Layout
    groups: Labels | None = None
    weights: Floats | None = None
    n_skipped: int = 0
    """How many of the file's rows were left out for having no label."""
    notes: tuple[Note, ...] = ()
    """How a table was read, and what was done with each of its columns."""
    _carried: dict[str, Cells] = field(default_factory=dict, repr=False)
    """The columns that `predict --keep` names, as they were written."""
    _encoded: EncodedTable | None = field(default=None, repr=False)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.X, self.y))

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """A name for each column of `X`. A LIBSVM file has none."""
        return self.layout.feature_names if isinstance(self.layout, TableLayout) else None

    @property
    def has_label(self) -> Mask:
        """Which rows have a label."""
        return np.zeros(self.X.shape[0], bool) if self.y is None else _has_label(self.y)

    def rows_for_models(self) -> Any:
        """`X` or, for a table, the same with the terms that a model's scores are made of."""
        return self.X if self._encoded is None else self._encoded

    def take(self, rows: Indices) -> Self:
        names = "X", "y", "groups", "weights", "_encoded"
        by_row = {name: part for name in names if (part := vars(self)[name]) is not None}
        return replace(self, **{name: part[rows] for name, part in by_row.items()})

    def labelled(self) -> Self:
        """Only the rows that have a label, for scoring."""
        if self.y is None:
            raise ValueError("none of the rows has a label")
        if len(rows := np.flatnonzero(self.has_label)) == len(self.y):
            return self
        n_skipped = self.n_skipped + len(self.y) - len(rows)
        return replace(self.take(rows), y=np.array(self.y[rows].tolist()), n_skipped=n_skipped)


def _has_label(y: Labels) -> Mask:
    if y.dtype != object:
        return np.ones(len(y), bool)
    is_known = np.not_equal(y, np.array(None))
    return np.asarray(is_known if y.ndim == 1 else is_known.all(axis=1))


class FittedModel(Protocol):
    @property
    def n_features_in_(self) -> int: ...


@dataclass(frozen=True)
class Training:
    """What `like` tells of the training data."""

    layout: Layout | None  # None for a model that was fitted on arrays or a frame.
    n_features: int
    names: tuple[str, ...]  # The columns of the frame, if it was one.
    labels: Labels | None

    @classmethod
    def of(cls, like: object) -> Self:
        layout = like.layout if isinstance(like, Dataset) else getattr(like, "layout_", like)
        classes = getattr(like, "classes_", None)
        labels = None if classes is None else np.array(np.asarray(classes).tolist())
        if isinstance(layout, LibsvmLayout) and layout.spellings:
            labels = layout.labels
        if isinstance(layout, Layout):
            # A model of LIBSVM's has a layout that is far wider than the features it uses.
            return cls(layout, getattr(like, "n_features_in_", layout.n_features), (), labels)
        if hasattr(like, "n_features_in_"):
            names = tuple(map(str, getattr(like, "feature_names_in_", ())))
            return cls(None, int(like.n_features_in_), names, labels)
        if hasattr(like, "fit"):
            raise ValueError(f"like is a {type(like).__name__} that is not fitted yet")
        raise TypeError(
            f"like must be a Dataset, a layout or a fitted model, not {type(like).__name__}"
        )

    def target(self, column: Column | None) -> Target:
        """The target of a model that stores none. If the table lacks it, its name is empty."""
        name = column.name if column else ""
        if self.labels is None:
            return Target(name, "real")
        kind, labels = _kind_of(self.labels), self.labels.tolist()
        spellings = list(map(plain_spelling, labels))
        if isinstance(self.layout, LibsvmLayout):
            spellings = self.layout.spell(labels)
        labels = map(int, labels) if kind == "whole" else labels
        return Target(name, kind, tuple(labels), tuple(spellings))


def training_dataset(table: Table, has_target: bool) -> Dataset:
    marks, targets, y = DecimalMarks(table), list[Target](), None
    kept = np.ones(len(table.columns[0].lines), bool)
    if has_target:
        targets, y = _targets_and_labels(table, marks)
        kept = _has_label(y)
        y = y if kept.all() else np.array(y[kept].tolist())
    if n_skipped := int(np.count_nonzero(~kept)):
        table.origin.note(unlabelled(n_skipped, len(targets)))
    groups, weights = _groups(table, kept), _weights(marks, kept)
    encoded = TableLayout.learned(table, kept, y if len(targets) == 1 else None, targets)
    if groups is None and encoded.subjects and encoded.subjects.is_certain:
        groups = encoded.subjects.groups
    places = {column.name: place for place, column in enumerate(table.columns)}
    notes = tuple(sorted(table.origin.notes, key=lambda note: places.get(note.column or "", -1)))
    return Dataset(encoded.X, y, encoded.layout, groups, weights, n_skipped, notes, {}, encoded)


def unlabelled(n_skipped: int, n_targets: int = 1) -> str:
    lack = "with no label" if n_targets == 1 else "without every target"
    return f"skipped {counted(n_skipped, 'row')} {lack}"


def dataset_like(table: Table, training: Training) -> Dataset:
    """The table in the training data's features. Every row is kept, with a label or without."""
    origin, every_row = table.origin, np.ones(len(table.columns[0].lines), bool)
    reason = "the training data has settled the categories"
    origin.options.refuse(("categorical", "verbatim"), reason)
    layout = _layout_for(table, training)
    encoded, marks, matches = layout.encode(table), layout.marks(table), layout.match(table)
    found, y = [], None
    for target in layout.targets:
        if column := matches.get(target.name):
            origin.note("the target", column.name, "target")
            if (labels := _labels_like(column, target, marks)) is not None:
                found.append(labels)
    if found and len(found) == len(layout.targets):
        y = found[0] if len(found) == 1 else np.column_stack(found)
    groups, weights = _groups(table, every_row), _weights(marks, every_row)
    carried = {column.name: column.read_cells() for column in table.named_in("keep")}
    X = layout.with_scores(encoded)
    return Dataset(X, y, layout, groups, weights, 0, tuple(origin.notes), carried, encoded)


def _layout_for(table: Table, training: Training) -> TableLayout:
    """The model's layout, completed if it lacks a target or was fitted on a frame or an array."""
    layout, column = training.layout, next(iter(table.named_in("target")), None)
    if training.names:
        layout = TableLayout(tuple(map(Number, distinct_names(training.names))))
    if not isinstance(layout, TableLayout):
        return _layout_by_position(table, training, column)
    if layout.targets:
        return layout
    if column and column.name in layout.runs:
        raise ValueError(
            f"`target` names {quoted(column.name)}, which is one of the model's features"
        )
    return replace(layout, columns=(*layout.columns, training.target(column)))


def _layout_by_position(table: Table, training: Training, target: Column | None) -> TableLayout:
    """For a model that knows only how many features it has."""
    columns, width = [one for one in table.candidates if one is not target], training.n_features
    kept = {column for column in columns if "keep" in column.roles}
    if len(columns) > width:
        columns = [column for column in columns if not (column in kept and words_in(column))]
    if len(columns) > width:
        columns = [column for column in columns if not identifier_kind(column, table)]
    # A kept column of numbers may be a feature or not, so it leaves the spare column in doubt.
    if target is None and len(columns) == width + 1 and kept.isdisjoint(columns):
        known, last = training.target(None).spellings, columns[-1]
        if not known or len(places_among(known, last.present)) == len(last.present):
            target = columns.pop()
    if len(columns) != width:
        raise table.origin.error(
            f"has {counted(len(columns), 'column')} for a model of {counted(width, 'feature')}, "
            "whose names it does not know; name any others in `target` and `drop`"
            + ", even those in `keep`"
            * bool(kept)
        )
    table.origin.note("matched the columns by position, as the model knows no names")
    used: dict[Column | None, Treatment] = {one: Number(one.name) for one in columns}
    used[target] = training.target(target)
    ordered = [used.get(one) or Unused(one.name) for one in table.columns]
    return TableLayout(tuple(ordered if target else [*ordered, used[None]]), table.has_header)


def _groups(table: Table, rows: Mask) -> Labels | None:
    """Each row's group, as its first row spells it."""
    if not (named := table.named_in("groups")):
        return None
    column, first_spellings = named[0].only(rows), dict[str, str]()
    verbatim = "verbatim" in column.roles

    def group(cell: str) -> str:
        if not cell or not (verbatim or cell in column.present):
            raise column.error(cell, "is missing, but every row needs a group")
        return first_spellings.setdefault((tidy if verbatim else category_key)(cell), tidy(cell))

    groups = column.by_row(group, object)
    table.origin.note(counted(len(first_spellings), "group"), column.name, "groups")
    return groups


def _weights(marks: DecimalMarks, rows: Mask) -> Floats | None:
    table = marks.table
    if named := table.named_in("weights"):
        column, remedy = named[0].only(rows), "every row needs a weight"
        weights = floats_in(column, marks.of(column), usual_unit(column), remedy)
        if (wrong := ~(weights >= 0)).any():
            raise column.error(wrong, "is not a weight, which is a number from 0 up")
        table.origin.note("the rows' weights", column.name, "weights")
        return weights
    if table.weights is None:
        return None
    table.origin.note("the rows have weights of their own")
    return table.weights[rows]


def _targets_and_labels(table: Table, marks: DecimalMarks) -> tuple[list[Target], Labels]:
    """If some rows have no label, the labels are objects with None in the gaps."""
    origin, named = table.origin, table.named_in("target")
    if len(named) > 1:
        several = (_one_of_several(column, place, marks) for place, column in enumerate(named))
        targets, columns = zip(*several, strict=True)
        if not _has_label(y := np.column_stack(columns)).any():
            raise origin.error("no row has a value for every target")
        return list(targets), y
    if not (found := named or table.candidates[-1:]):
        raise origin.error("no column is left to be the target")
    target, y = _learn_target(found[0], marks)
    if not _has_label(y).any():
        name = quoted(target.name)
        raise origin.error(f"the target {name} has no labels; name another with `target`")
    if len(table.unpadded) == 1:
        remedy = "; if it should have more, give the `separator`" * bool(origin.separator)
        raise origin.error(f"the table has only one column{remedy}")
    why = "" if named else ", being the last column"
    held = {"text": f"labels {listed(target.spellings)}", "whole": "whole numbers"}
    origin.note(f"the target{why}; {held.get(target.kind, 'numbers')}", target.name, "target")
    return [target], y


def _one_of_several(column: Column, place: int, marks: DecimalMarks) -> tuple[Target, Labels]:
    """Yes and no become 1 and 0."""
    target, y = _learn_target(column, marks)
    if target.kind == "text":
        spellings = tuple(sorted(target.spellings, key=category_key))  # No comes before yes.
        if tuple(map(category_key, spellings)) not in TRUTH_PAIRS:
            raise column.origin.error(
                "each of several targets must hold numbers, or yes and no, and "
                f"{quoted(column.name)} has {listed(spellings) or 'no labels'}"
            )
        target = Target(column.name, "whole", (0, 1), spellings)
        y = np.array([label and spellings.index(label) for label in y.tolist()])
    column.origin.note(f"target {place + 1}", column.name, "target")
    return replace(target, place=place), y


def _learn_target(column: Column, marks: DecimalMarks) -> tuple[Target, Labels]:
    is_lenient, unit = "numeric" in column.roles, usual_unit(column)
    is_words = bool(column.roles & {"categorical", "verbatim"})
    if column.kind == "category" and not is_lenient:  # Declared classes, even 1 and 01, differ.
        is_words |= len(set(map(category_key, column.present))) < len(column.present)
    if not is_words and (many := _many_numbers(column)) is not None:
        target = Target(column.name, _kind_of(many), (), (), unit, is_lenient)
        return target, _with_gaps(column, many)
    if is_lenient or (not is_words and (unit == SECONDS or holds_numbers(column))):
        label_of = _numbers(column, marks, unit, None if is_lenient else STRAY_REMEDY)
        spellings = {label: cell for cell, label in reversed(label_of.items())}  # The first wins.
        kept = tuple(sorted(spellings)) if len(spellings) <= limits.MAX_NUMERIC_SPELLINGS else ()
        kind = _kind_of(np.array(list(spellings)))
        spelled = tuple(tidy(spellings[label]) for label in kept)
        return Target(column.name, kind, kept, spelled, unit, is_lenient), _by_row(column, label_of)

    def is_label(cell: str) -> bool:
        is_sign = cell == "-" and "+" in column.counts
        return bool(cell) if verbatim else is_sign or not is_missing(cell)

    verbatim = "verbatim" in column.roles or column.kind == "category"
    counts = Counter({cell: count for cell, count in column.counts.items() if is_label(cell)})
    _check_text_labels(column, counts)
    classes = categories_in(column, counts, verbatim=verbatim)
    label_of = {cell: classes[place] for cell, place in places_among(classes, counts).items()}
    return Target(column.name, "text", classes, classes), _by_row(column, label_of)


def _labels_like(column: Column, target: Target, marks: DecimalMarks) -> Labels | None:
    """Labels that compare equal with the training labels."""
    if column.is_empty and not target.spellings:
        return None
    if target.kind != "text" and not target.unit and (many := _many_numbers(column)) is not None:
        return _with_gaps(column, many.astype(float) if target.kind == "real" else many)
    places = places_among(target.spellings, column.counts)
    known = {cell: target.labels[place] for cell, place in places.items()}
    if target.kind == "text":
        if unseen := [cell for cell in column.present if cell not in known]:
            _check_text_labels(column, unseen)
            column.warn(unseen[0], f"is not among the training labels, {listed(target.spellings)}")
        known |= {cell: tidy(cell) for cell in unseen}
    elif not all(cell in known and cell.isalpha() for cell in column.present):  # True and False.
        remedy = None if target.words_are_missing else "correct it, or `drop` the column"
        known = _numbers(column, marks, target.unit or usual_unit(column), remedy)
        if target.kind == "real":
            known = {cell: float(label) for cell, label in known.items()}
    return _by_row(column, known) if known else None


def _kind_of(labels: Labels) -> Literal["text", "whole", "real"]:
    return "text" if is_text(labels) else "real" if labels.dtype.kind == "f" else "whole"


def _by_row(column: Column, label_of: dict[str, Any]) -> Labels:
    has_gaps = len(label_of) < len(column.counts)
    return column.by_row(label_of.get, object if has_gaps else None)


def _many_numbers(column: Column) -> Labels | None:
    """A typed column's labels without its gaps, if they are too many to keep their spellings."""
    if column.kind != "number" or column.values is None:
        return None
    known, most = column.values[~np.isnan(column.values)], limits.MAX_NUMERIC_SPELLINGS
    if len(np.unique(known[: 20 * most])) <= most or np.abs(known).max() >= 2**53:
        return None
    return known.astype(np.int64) if (known == known.round()).all() else known


def _with_gaps(column: Column, labels: Labels) -> Labels:
    if column.values is None or len(labels) == len(column.values):
        return labels
    y = np.full(len(column.values), None)
    y[~np.isnan(column.values)] = labels
    return y


def _numbers(column: Column, marks: DecimalMarks, unit: str, remedy: str | None) -> dict[str, Any]:
    """The label of each cell that has one."""
    mark = marks.of(column)
    plain = {cell: plain_number(column, cell, mark, unit, remedy) for cell in column.counts}
    plain = {cell: number for cell, number in plain.items() if number != "nan"}
    longest = max(plain, key=lambda cell: len(plain[cell]), default="")
    is_short = len(plain.get(longest, "")) <= limits.MAX_LABEL_CHARACTERS
    labels = typed_labels(list(plain.values())) if is_short else None
    if labels is None or is_text(labels) or np.isinf(labels).any():
        problem = "is among labels that 64-bit numbers cannot hold"
        raise column.error(longest, f"{problem}; name the column in `categorical`")
    return dict(zip(plain, labels.tolist(), strict=True))


def _check_text_labels(column: Column, cells: Collection[str]) -> None:
    if len(cells) > limits.MAX_CATEGORIES:
        raise column.origin.error(
            f"the target {quoted(column.name)} has more than the limit of "
            f"{limits.MAX_CATEGORIES:,} text labels; is it the right `target`?"
        )
    for cell in cells:
        if len(cell) > limits.MAX_LABEL_CHARACTERS:
            problem = f"is longer than a label's limit of {limits.MAX_LABEL_CHARACTERS} characters"
            raise column.error(cell, f"{problem}; is this the right `target`?")
        if any(unicodedata.category(character) == "Cc" for character in tidy(cell)):
            raise column.error(cell, "is not a label: it has a control character")
