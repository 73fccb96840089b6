"""A table to test or predict as a data set: every row, with the training data's features."""

import numpy as np

from svmtune.files.content import Dataset
from svmtune.files.like import Training
from svmtune.files.tables.dates import date_order, days_since_1970
from svmtune.files.tables.decimal_marks import DecimalMarks
from svmtune.files.tables.features import (
    Encoded,
    encoded_categories,
    encoded_values,
    feature_matrix,
)
from svmtune.files.tables.layout import Category, Date, Feature, Number
from svmtune.files.tables.matching import match_columns
from svmtune.files.tables.numbers import PERCENT, usual_unit
from svmtune.files.tables.options import Options
from svmtune.files.tables.remarks import Remarks, quoted
from svmtune.files.tables.roles import groups_in, named_in, roles_of
from svmtune.files.tables.table import Column, Table
from svmtune.files.tables.target import label_array, labels_like
from svmtune.files.tables.values import floats_in, weights_in

STRAY_REMEDY = "correct it, or name the column in `numeric` to read such cells as missing"


def dataset_like(table: Table, training: Training, options: Options, remarks: Remarks) -> Dataset:
    options.refuse(("categorical", "verbatim"), "the training data has settled the categories")
    roles = roles_of(table, options)
    layout, matches = match_columns(table, training, roles, remarks)
    is_saved_alike = table.origin.separator == layout.separator
    marks = DecimalMarks(table, options.decimal, layout.decimal if is_saved_alike else None)

    encoded = []
    for feature in layout.features:
        column = matches[feature.name]
        words_are_missing = "numeric" in roles[column.name]
        encoded.append(_encoded(column, feature, marks, options.dates, words_are_missing, remarks))
        remarks.note(encoded[-1].description, column.name, feature.role)
        if encoded[-1].n_missing == len(column.cells) and not feature.flags_missing:
            remarks.warn(f"{table.origin.name}: the column {quoted(column.name)} has no values")

    y = groups = weights = None
    if labels := matches.get(layout.target.name):
        y = label_array(labels_like(labels, layout.target, marks, remarks))
        remarks.note("the target", labels.name, "target")
    if grouping := named_in("groups", table.columns, roles):
        groups = groups_in(grouping, verbatim=False)
    if weighting := named_in("weights", table.columns, roles):
        weights = weights_in(weighting, marks, usual_unit(weighting))
    return Dataset(feature_matrix(encoded), y, layout, groups, weights, notes=tuple(remarks.notes))


def _encoded(
    column: Column,
    feature: Feature,
    marks: DecimalMarks,
    order: str | None,
    words_are_missing: bool,
    remarks: Remarks,
) -> Encoded:
    match feature:
        case Category():
            return encoded_categories(column, feature, remarks)
        case Date():
            order = order or date_order(column) or feature.order
            values = np.array(days_since_1970(column, order, "correct it, or leave it empty"))
        case Number():
            # Whether the training file's bare 12 or its 0.12 meant 12% is not known.
            unit = feature.unit or usual_unit(column).replace(PERCENT, "")
            words_are_missing |= feature.words_are_missing
            values = floats_in(
                column, marks, unit, STRAY_REMEDY, words_are_missing=words_are_missing
            )
    return encoded_values(column, values, feature)
