"""`Dataset`, which `read_data` returns, and how a table becomes one.

`training_dataset` learns a layout from a table, and `dataset_like` applies a model's layout to it.
Both read the target, the groups and the weights here. The features are the layout's job.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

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
from svmtune.data.layout import EncodedTable, Layout, LibsvmLayout, TableLayout, match_columns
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
        if self.y is None or self.y.dtype != object:
            return np.full(self.X.shape[0], self.y is not None)
        return _has_label(self.y)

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
        kept = self.has_label
        if kept.all():
            return self
        return replace(
            self.take(np.flatnonzero(kept)),
            y=np.array(self.y[kept].tolist()),
            n_skipped=self.n_skipped + int(np.count_nonzero(~kept)),
        )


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


def training_dataset(table: Table, has_target: bool) -> Dataset:
    remarks, marks = table.origin.remarks, DecimalMarks(table)
    y, kept, others = None, np.ones(len(table.columns[0].lines), bool), dict[str, Treatment]()
    if has_target and len(table.targets) > 1:
        targets, y, kept = _rows_with_every_target(table, marks)
        others |= {target.name: target for target in targets}
    elif has_target:
        target, y, kept = _labelled_rows(table, marks)
        others[target.name] = target
    groups = weights = None
    if column := table.named_in("groups"):
        verbatim = "verbatim" in table.roles[column.name]
        groups = _groups_in(column.only(kept), verbatim=verbatim)
        others[column.name] = Unused(column.name)
        remarks.note(counted(len(set(groups)), "group"), column.name, "groups")
    if column := table.named_in("weights"):
        weights = _weights_in(column.only(kept), marks)
        others[column.name] = Unused(column.name)
        remarks.note("the rows' weights", column.name, "weights")
    elif table.weights is not None:
        weights = table.weights[kept]
        remarks.note("the rows have weights of their own")

    encoded = TableLayout.learned(table, kept, others, y if y is None or y.ndim == 1 else None)
    if groups is None and encoded.subjects and encoded.subjects.is_certain:
        groups = encoded.subjects.groups
    places = {column.name: place for place, column in enumerate(table.columns)}
    notes = sorted(remarks.notes, key=lambda note: places.get(note.column or "", -1))
    n_skipped = int(np.count_nonzero(~kept))
    return Dataset(
        encoded.X, y, encoded.layout, groups, weights, n_skipped, tuple(notes), _encoded=encoded
    )


def _labelled_rows(table: Table, marks: DecimalMarks) -> tuple[Target, Labels, Mask]:
    """The target, its labels, and which rows have one."""
    name, remarks = table.origin.name, table.origin.remarks
    if not (column := table.named_in("target") or next(reversed(table.candidates), None)):
        raise ValueError(f"{name}: no column is left to be the target")
    target, y = _learn_target(column, marks)
    kept = _has_label(y)
    if not kept.any():
        raise ValueError(
            f"{name}: the target {quoted(target.name)} has no labels; name another with `target`"
        )
    if len(table.unpadded) == 1:
        remedy = "; if it should have more, give the `separator`" * bool(table.origin.separator)
        raise ValueError(f"{name}: the table has only one column{remedy}")
    if n_skipped := int(np.count_nonzero(~kept)):
        remarks.note(unlabelled(n_skipped))
        y = np.array(y[kept].tolist())

    why = "" if table.options.target is not None else ", being the last column"
    held = {"text": f"labels {listed(target.spellings)}", "whole": "whole numbers"}
    remarks.note(f"the target{why}; {held.get(target.kind, 'numbers')}", column.name, "target")
    return target, y, kept


def _rows_with_every_target(table: Table, marks: DecimalMarks) -> tuple[list[Target], Labels, Mask]:
    """As `_labelled_rows`, for several targets. Yes and no become 1 and 0."""
    name, remarks, targets, columns = table.origin.name, table.origin.remarks, [], []
    for place, column in enumerate(table.targets):
        target, y = _learn_target(column, marks)
        if target.kind == "text":
            spellings = tuple(sorted(target.spellings, key=category_key))  # No comes before yes.
            if tuple(map(category_key, spellings)) not in TRUTH_PAIRS:
                raise ValueError(
                    f"{name}: each of several targets must hold numbers, or yes and no, and "
                    f"{quoted(column.name)} has {listed(spellings) or 'no labels'}"
                )
            target = Target(column.name, "whole", (0, 1), spellings)
            y = np.array([label and spellings.index(label) for label in y.tolist()])
        targets.append(replace(target, place=place))
        columns.append(y)
        remarks.note(f"target {place + 1}", column.name, "target")
    if not (kept := _has_label(y := np.column_stack(columns))).any():
        raise ValueError(f"{name}: no row has a value for every target")
    if n_skipped := int(np.count_nonzero(~kept)):
        remarks.note(f"skipped {counted(n_skipped, 'row')} without every target")
        y = np.array(y[kept].tolist())
    return targets, y, kept


def _has_label(y: Labels) -> Mask:
    if y.dtype != object:
        return np.ones(len(y), bool)
    is_known = np.not_equal(y, np.array(None))
    return np.asarray(is_known if y.ndim == 1 else is_known.all(axis=1))


def unlabelled(n_skipped: int) -> str:
    return f"skipped {counted(n_skipped, 'row')} with no label"


def dataset_like(table: Table, training: Training) -> Dataset:
    """The table in the training data's features. Every row is kept, with a label or without."""
    table.options.refuse(
        ("categorical", "verbatim"), "the training data has settled the categories"
    )
    layout, remarks = _layout_for(table, training), table.origin.remarks
    encoded, marks = layout.encode(table), layout.marks(table)
    y, groups, weights = None, None, table.weights
    matches = match_columns(table, layout.columns, layout.has_header)
    found = []
    for target in layout.targets:
        if column := matches.get(target.name):
            remarks.note("the target", column.name, "target")
            if (labels := _labels_like(column, target, marks)) is not None:
                found.append(labels)
    if found and len(found) == len(layout.targets):
        y = found[0] if len(found) == 1 else np.column_stack(found)
    if column := table.named_in("groups"):
        groups = _groups_in(column, verbatim=False)
    if column := table.named_in("weights"):
        weights = _weights_in(column, marks)
    carried = (table.column_for("keep", name) for name in table.options.keep)
    kept = {column.name: column.read_cells() for column in carried}
    X, notes = layout.with_scores(encoded), tuple(remarks.notes)
    return Dataset(X, y, layout, groups, weights, notes=notes, _carried=kept, _encoded=encoded)


def _layout_for(table: Table, training: Training) -> TableLayout:
    """The model's layout, completed if it lacks a target or was fitted on a frame or an array."""
    layout, column = training.layout, table.named_in("target")
    if isinstance(layout, TableLayout) and layout.target:
        return layout
    if training.names:
        layout = TableLayout(tuple(map(Number, distinct_names(training.names)[0])))
    elif not isinstance(layout, TableLayout):
        features, column = _plain_columns(table, training, column)
        table.origin.remarks.note("matched the columns by position, as the model knows no names")
        unused = {one.name: Unused(one.name) for one in table.columns if one is not column}
        treatments = unused | {one.name: Number(one.name) for one in features}
        ordered = [treatments.get(one.name) or _target(column, training) for one in table.columns]
        spare = [] if column else [_target(None, training)]
        return TableLayout((*ordered, *spare), table.has_header)
    if column and column.name in (feature.name for feature in layout.features):
        raise ValueError(
            f"`target` names {quoted(column.name)}, which is one of the model's features"
        )
    return replace(layout, columns=(*layout.columns, _target(column, training)))


def _plain_columns(
    table: Table, training: Training, target: Column | None
) -> tuple[list[Column], Column | None]:
    """The features and the target for a model that knows only how many features it has."""
    columns = [column for column in table.candidates if column is not target]
    kept = {column for column in columns if "keep" in table.roles[column.name]}
    if len(columns) > training.n_features:
        columns = [column for column in columns if not (column in kept and words_in(column))]
    if len(columns) > training.n_features:
        columns = [column for column in columns if not identifier_kind(column, table)]
    # A kept column of numbers may be a feature or not, so it leaves the spare column in doubt.
    if target is None and len(columns) == training.n_features + 1 and kept.isdisjoint(columns):
        known = _spellings(training)
        if not known or len(places_among(known, columns[-1].present)) == len(columns[-1].present):
            target = columns.pop()
    if len(columns) != training.n_features:
        raise ValueError(
            f"{table.origin.name}: has {counted(len(columns), 'column')} for a model of "
            f"{counted(training.n_features, 'feature')}, whose names it does not know; "
            f"name any others in `target` and `drop`{', even those in `keep`' * bool(kept)}"
        )
    return columns, target


def _target(column: Column | None, training: Training) -> Treatment:
    """The target of a model that stores none. If the table lacks it, its name is empty."""
    name, labels = column.name if column else "", training.labels
    if labels is None:
        return Target(name, "real")
    kind = "text" if is_text(labels) else "real" if labels.dtype.kind == "f" else "whole"
    values = labels.astype(np.int64) if kind == "whole" else labels
    return Target(name, kind, tuple(values.tolist()), tuple(_spellings(training)))


def _spellings(training: Training) -> list[str]:
    if training.labels is None:
        return []
    if isinstance(training.layout, LibsvmLayout):
        return training.layout.spell(training.labels)
    return list(map(plain_spelling, training.labels.tolist()))


def _learn_target(column: Column, marks: DecimalMarks) -> tuple[Target, Labels]:
    """The target and its labels. If some rows have none, those are None among objects."""
    roles = marks.table.roles[column.name]
    is_text_wanted, is_lenient = bool(roles & {"categorical", "verbatim"}), "numeric" in roles
    if column.kind == "category" and not is_lenient:  # Declared classes, even 1 and 01, differ.
        is_text_wanted |= len(set(map(category_key, column.present))) < len(column.present)
    unit = usual_unit(column)
    if not is_text_wanted and (y := _many_numbers(column)) is not None:
        kind = "real" if isinstance(next(filter(None, y)), float) else "whole"
        return Target(column.name, kind, (), (), unit, is_lenient), y
    if is_lenient or (not is_text_wanted and (unit == SECONDS or holds_numbers(column))):
        label_of = _numbers(column, marks, unit, None if is_lenient else STRAY_REMEDY)
        spellings = {label: cell for cell, label in reversed(label_of.items())}  # The first wins.
        kind = "real" if any(isinstance(label, float) for label in spellings) else "whole"
        kept = tuple(sorted(spellings)) if len(spellings) <= limits.MAX_NUMERIC_SPELLINGS else ()
        spelled = tuple(tidy(spellings[label]) for label in kept)
        return Target(column.name, kind, kept, spelled, unit, is_lenient), _by_row(column, label_of)
    verbatim = "verbatim" in roles or column.kind == "category"
    counts = _text_labels(column, verbatim=verbatim)
    _check_text_labels(column, counts)
    classes = categories_in(column, counts, verbatim=verbatim)
    label_of = {cell: classes[place] for cell, place in places_among(classes, counts).items()}
    return Target(column.name, "text", classes, classes), _by_row(column, label_of)


def _labels_like(column: Column, target: Target, marks: DecimalMarks) -> Labels | None:
    """Labels that compare equal with the training labels."""
    if column.is_empty and not target.spellings:
        return None
    if target.kind != "text" and not target.unit and (y := _many_numbers(column)) is not None:
        return y.astype(float) if target.kind == "real" and y.dtype != object else y
    places = places_among(target.spellings, column.counts)
    known = {cell: target.labels[place] for cell, place in places.items()}
    if target.kind == "text":
        if unseen := [cell for cell in column.present if cell not in known]:
            _check_text_labels(column, Counter(unseen))
            problem = f"is not among the training labels, {listed(target.spellings)}"
            column.warn(unseen[0], problem)
        known |= {cell: tidy(cell) for cell in unseen}
    elif not all(cell in known and cell.isalpha() for cell in column.present):  # True and False.
        remedy = None if target.words_are_missing else "correct it, or `drop` the column"
        known = _numbers(column, marks, target.unit or usual_unit(column), remedy)
        if target.kind == "real":
            known = {cell: float(label) for cell, label in known.items()}
    return _by_row(column, known) if known else None


def _groups_in(column: Column, *, verbatim: bool) -> Labels:
    """Each row's group, as its first row spells it."""
    first_spellings: dict[str, str] = {}

    def group(cell: str) -> str:
        if not cell or not (verbatim or cell in column.present):
            raise ValueError(column.remark(cell, "is missing, but every row needs a group"))
        return first_spellings.setdefault((tidy if verbatim else category_key)(cell), tidy(cell))

    return np.asarray(column.by_row(group, object))


def _weights_in(column: Column, marks: DecimalMarks) -> Floats:
    weights = floats_in(column, marks.of(column), usual_unit(column), "every row needs a weight")
    if (wrong := ~(weights >= 0)).any():
        problem = "is not a weight, which is a number from 0 up"
        raise ValueError(column.remark_on_first(wrong, problem))
    return weights


def _by_row(column: Column, label_of: dict[str, Any]) -> Labels:
    has_gaps = len(label_of) < len(column.counts)
    return np.asarray(column.by_row(label_of.get, object if has_gaps else None))


def _many_numbers(column: Column) -> Labels | None:
    """A typed column's labels, if they are too many for their spellings to be kept."""
    if column.kind != "number" or column.values is None:
        return None
    known = column.values[has_label := ~np.isnan(column.values)]
    head = known[: 20 * limits.MAX_NUMERIC_SPELLINGS]
    if len(np.unique(head)) <= limits.MAX_NUMERIC_SPELLINGS or np.abs(known).max() >= 2**53:
        return None
    labels = known.astype(np.int64) if (known == known.round()).all() else known
    if has_label.all():
        return labels
    y = np.full(len(has_label), None)
    y[has_label] = labels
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
        problem = (
            "is among labels that 64-bit numbers cannot hold; name the column in `categorical`"
        )
        raise ValueError(column.remark(longest, problem))
    return dict(zip(plain, labels.tolist(), strict=True))


def _text_labels(column: Column, *, verbatim: bool) -> Counter[str]:
    def is_label(cell: str) -> bool:
        is_sign = cell == "-" and "+" in column.counts
        return bool(cell) if verbatim else is_sign or not is_missing(cell)

    return Counter({cell: count for cell, count in column.counts.items() if is_label(cell)})


def _check_text_labels(column: Column, counts: Counter[str]) -> None:
    if len(counts) > limits.MAX_CATEGORIES:
        raise ValueError(
            f"{column.origin.name}: the target {quoted(column.name)} has more than the limit of "
            f"{limits.MAX_CATEGORIES:,} text labels; is it the right `target`?"
        )
    for cell in counts:
        if len(cell) > limits.MAX_LABEL_CHARACTERS:
            problem = f"is longer than a label's limit of {limits.MAX_LABEL_CHARACTERS} characters"
            raise ValueError(column.remark(cell, f"{problem}; is this the right `target`?"))
        if any(unicodedata.category(character) == "Cc" for character in tidy(cell)):
            raise ValueError(column.remark(cell, "is not a label: it has a control character"))
