"""A table as a data set: with a layout that is learned from it, or with the training data's."""

from dataclasses import replace

import numpy as np

from svmtune.arrays import Labels, Mask
from svmtune.files.content import Dataset
from svmtune.files.layout import LibsvmLayout
from svmtune.files.like import Training
from svmtune.files.tables import target as labels
from svmtune.labels import plain_spelling
from svmtune.tables.categories import places_among
from svmtune.tables.decimal_marks import DecimalMarks
from svmtune.tables.kinds import identifier_kind
from svmtune.tables.layout import TableLayout
from svmtune.tables.matching import match_columns
from svmtune.tables.numbers import words_in
from svmtune.tables.remarks import counted, listed, quoted
from svmtune.tables.table import Column, Table, distinct_names
from svmtune.tables.treatments import Number, Target, Treatment, Unused


def training_dataset(table: Table, has_target: bool) -> Dataset:
    remarks, marks = table.origin.remarks, DecimalMarks(table)
    y, kept, others = None, np.ones(len(table.columns[0].lines), bool), dict[str, Treatment]()
    if has_target:
        target, y, kept = _labelled_rows(table, marks)
        others[target.name] = target
    groups = weights = None
    if column := table.named_in("groups"):
        verbatim = "verbatim" in table.roles[column.name]
        groups = labels.groups_in(column.only(kept), verbatim=verbatim)
        others[column.name] = Unused(column.name)
        remarks.note(counted(len(set(groups)), "group"), column.name, "groups")
    if column := table.named_in("weights"):
        weights = labels.weights_in(column.only(kept), marks)
        others[column.name] = Unused(column.name)
        remarks.note("the rows' weights", column.name, "weights")
    elif table.weights is not None:
        weights = table.weights[kept]
        remarks.note("the rows have weights of their own")

    layout, X = TableLayout.learned(table, kept, others)
    places = {column.name: place for place, column in enumerate(table.columns)}
    notes = sorted(remarks.notes, key=lambda note: places.get(note.column or "", -1))
    return Dataset(X, y, layout, groups, weights, int(np.count_nonzero(~kept)), tuple(notes))


def _labelled_rows(table: Table, marks: DecimalMarks) -> tuple[Target, Labels, Mask]:
    """The target, its labels, and which rows have one."""
    name, remarks = table.origin.name, table.origin.remarks
    if not (column := table.named_in("target") or next(reversed(table.candidates), None)):
        raise ValueError(f"{name}: no column is left to be the target")
    target, y = labels.learn_target(column, marks)
    kept = np.not_equal(y, np.array(None)) if y.dtype == object else np.ones(len(y), bool)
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


def unlabelled(n_skipped: int) -> str:
    return f"skipped {counted(n_skipped, 'row')} with no label"


def dataset_like(table: Table, training: Training) -> Dataset:
    """Every row, with a label or without."""
    table.options.refuse(
        ("categorical", "verbatim"), "the training data has settled the categories"
    )
    layout, remarks = _layout_for(table, training), table.origin.remarks
    X, marks = layout.apply(table), layout.marks(table)
    y, groups, weights = None, None, table.weights
    matches = match_columns(table, layout.columns, layout.has_header)
    if layout.target and (column := matches.get(layout.target.name)):
        y = labels.labels_like(column, layout.target, marks)
        remarks.note("the target", column.name, "target")
    if column := table.named_in("groups"):
        groups = labels.groups_in(column, verbatim=False)
    if column := table.named_in("weights"):
        weights = labels.weights_in(column, marks)
    carried = (table.column_for("keep", name) for name in table.options.keep)
    kept = {column.name: column.read_cells() for column in carried}
    return Dataset(X, y, layout, groups, weights, notes=tuple(remarks.notes), _carried=kept)


def _layout_for(table: Table, training: Training) -> TableLayout:
    """A model that was fitted on a frame or an array knows no target, or no columns at all."""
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
    """A target that the table lacks has the empty name, which no column has."""
    name = column.name if column else ""
    return labels.target_of_model(name, training.labels, _spellings(training))


def _spellings(training: Training) -> list[str]:
    if training.labels is None:
        return []
    if isinstance(training.layout, LibsvmLayout):
        return training.layout.spell(training.labels)
    return list(map(plain_spelling, training.labels.tolist()))
