"""The labels in a table's target column, with None for each row that has none."""

import unicodedata
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from svmtune.files import limits
from svmtune.files.labels import MAX_NUMERIC_SPELLINGS, Labels, is_text, typed_labels
from svmtune.files.tables.categories import categories_in, places_among
from svmtune.files.tables.cells import is_missing, tidy
from svmtune.files.tables.decimal_marks import DecimalMarks
from svmtune.files.tables.kinds import holds_numbers
from svmtune.files.tables.layout import Target
from svmtune.files.tables.numbers import NO_NUMBER, plain_numbers, usual_unit
from svmtune.files.tables.remarks import Remarks, listed, quoted
from svmtune.files.tables.table import Column

STRAY_REMEDY = (
    "correct it, or name the column in `numeric` to skip such rows, "
    "or in `categorical` to read all the labels as text"
)


def learn_target(
    column: Column, marks: DecimalMarks, remarks: Remarks, roles: set[str]
) -> tuple[Target, list[Any]]:
    """`roles` are the options that name the column."""
    is_forced_text = bool(roles & {"categorical", "verbatim"})
    if "numeric" in roles or (not is_forced_text and holds_numbers(column, remarks)):
        unit, words_are_missing = usual_unit(column), "numeric" in roles
        labels = _numbers(column, marks, unit, STRAY_REMEDY, words_are_missing)
        target = _numeric_target(column, labels)
        return replace(target, unit=unit, words_are_missing=words_are_missing), labels
    counts = _text_labels(column, verbatim="verbatim" in roles)
    _check_text_labels(column, counts)
    classes = categories_in(column, counts, remarks, verbatim="verbatim" in roles)
    places = places_among(classes, counts)
    labels = [classes[places[cell]] if cell in places else None for cell in column.cells]
    return Target(column.name, "text", classes, classes), labels


def labels_like(column: Column, target: Target, marks: DecimalMarks, remarks: Remarks) -> list[Any]:
    """Labels that compare equal with the training labels."""
    places = places_among(target.spellings, column.counts)
    known = {cell: target.labels[place] for cell, place in places.items()}
    if target.kind != "text":
        if all(cell in known and cell.isalpha() for cell in column.present):  # True and False.
            return [known.get(cell) for cell in column.cells]
        remedy = "correct it, or `drop` the column"
        unit = target.unit or usual_unit(column)
        labels = _numbers(column, marks, unit, remedy, target.words_are_missing)
        if target.kind == "real":
            return [None if label is None else float(label) for label in labels]
        return labels
    if unseen := [cell for cell in column.present if cell not in known]:
        _check_text_labels(column, Counter(unseen))
        problem = f"is not among the training labels, {listed(target.spellings)}"
        remarks.warn(column.remark(unseen[0], problem))
    known |= {cell: tidy(cell) for cell in unseen}
    return [known.get(cell) for cell in column.cells]


def target_of_model(name: str, labels: Labels | None, spellings: list[str]) -> Target:
    """The target of a model that has no table's layout."""
    if labels is None:
        return Target(name, "real")
    kind = "text" if is_text(labels) else "real" if labels.dtype.kind == "f" else "whole"
    values = labels.astype(np.int64) if kind == "whole" else labels
    return Target(name, kind, tuple(values.tolist()), tuple(spellings))


def label_array(labels: list[Any]) -> Labels | None:
    n_unlabelled = labels.count(None)
    if n_unlabelled == len(labels):
        return None
    return np.array(labels, dtype=object if n_unlabelled else None)


def _numbers(
    column: Column, marks: DecimalMarks, unit: str, remedy: str, words_are_missing: bool
) -> list[Any]:
    numbers = plain_numbers(
        column, marks.of(column), unit, words_are_missing=words_are_missing, remedy=remedy
    )
    distinct = [number for number in dict.fromkeys(numbers) if number != NO_NUMBER]
    longest = max(distinct, key=len, default="")
    labels = typed_labels(distinct) if len(longest) <= limits.MAX_LABEL_CHARACTERS else None
    if labels is None or is_text(labels) or np.isinf(labels).any():
        problem = (
            "is among labels that 64-bit numbers cannot hold; name the column in `categorical`"
        )
        raise ValueError(column.remark(column.cells[numbers.index(longest)], problem))
    label_of = dict(zip(distinct, labels.tolist(), strict=True))
    return [label_of.get(number) for number in numbers]


def _numeric_target(column: Column, labels: list[Any]) -> Target:
    spellings = dict(zip(reversed(labels), reversed(column.cells), strict=True))  # The first wins.
    spellings.pop(None, None)
    kind = "real" if any(isinstance(label, float) for label in spellings) else "whole"
    kept = sorted(spellings) if len(spellings) <= MAX_NUMERIC_SPELLINGS else []
    return Target(column.name, kind, tuple(kept), tuple(tidy(spellings[key]) for key in kept))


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
