"""The columns that are not features: the labels, the groups and the weights."""

import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from svmtune import limits
from svmtune.arrays import Floats
from svmtune.labels import MAX_NUMERIC_SPELLINGS, Labels, is_text, typed_labels
from svmtune.tables.categories import categories_in, places_among
from svmtune.tables.cells import category_key, is_missing, tidy
from svmtune.tables.decimal_marks import DecimalMarks
from svmtune.tables.kinds import holds_numbers
from svmtune.tables.numbers import SECONDS, floats_in, plain_number, usual_unit
from svmtune.tables.remarks import listed, quoted
from svmtune.tables.table import Column
from svmtune.tables.treatments import Target

STRAY_REMEDY = (
    "correct it, or name the column in `numeric` to skip such rows, "
    "or in `categorical` to read all the labels as text"
)


def learn_target(column: Column, marks: DecimalMarks) -> tuple[Target, Labels]:
    """The labels are objects, with None in the gaps, if some row has none."""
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
        kept = tuple(sorted(spellings)) if len(spellings) <= MAX_NUMERIC_SPELLINGS else ()
        spelled = tuple(tidy(spellings[label]) for label in kept)
        return Target(column.name, kind, kept, spelled, unit, is_lenient), _by_row(column, label_of)
    verbatim = "verbatim" in roles or column.kind == "category"
    counts = _text_labels(column, verbatim=verbatim)
    _check_text_labels(column, counts)
    classes = categories_in(column, counts, verbatim=verbatim)
    label_of = {cell: classes[place] for cell, place in places_among(classes, counts).items()}
    return Target(column.name, "text", classes, classes), _by_row(column, label_of)


def labels_like(column: Column, target: Target, marks: DecimalMarks) -> Labels | None:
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


def target_of_model(name: str, labels: Labels | None, spellings: list[str]) -> Target:
    """The target of a model that has no table's layout."""
    if labels is None:
        return Target(name, "real")
    kind = "text" if is_text(labels) else "real" if labels.dtype.kind == "f" else "whole"
    values = labels.astype(np.int64) if kind == "whole" else labels
    return Target(name, kind, tuple(values.tolist()), tuple(spellings))


def groups_in(column: Column, *, verbatim: bool) -> Labels:
    """Each row's group, as its first row spells it."""
    first_spellings: dict[str, str] = {}

    def group(cell: str) -> str:
        if not cell or not (verbatim or cell in column.present):
            raise ValueError(column.remark(cell, "is missing, but every row needs a group"))
        return first_spellings.setdefault((tidy if verbatim else category_key)(cell), tidy(cell))

    return np.asarray(column.by_row(group, object))


def weights_in(column: Column, marks: DecimalMarks) -> Floats:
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
    head = known[: 20 * MAX_NUMERIC_SPELLINGS]
    if len(np.unique(head)) <= MAX_NUMERIC_SPELLINGS or np.abs(known).max() >= 2**53:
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
