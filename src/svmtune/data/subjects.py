"""Columns that give the label away: a subject with several rows, or a count of sorted rows."""

import re
from dataclasses import dataclass

import numpy as np

from svmtune.data.cells import is_missing
from svmtune.data.kinds import name_words
from svmtune.data.table import Column
from svmtune.runtime.arrays import Indices, Labels

SUBJECTS = {
    *("subject", "subj", "patient", "participant", "person", "individual", "respondent", "user"),
    *("customer", "client", "student", "speaker", "donor", "volunteer", "animal", "mouse", "rat"),
    *("specimen", "sample", "case"),
}
NUMBERING = {"id", "uuid", "guid", "identifier", "no", "nr", "num", "number", "code", "name", "key"}
CODE = re.compile(r"\D{0,12}\d+")

_FEWEST_SUBJECTS, _LEAST_REPEATED_SHARE = 10, 0.1
# A column fixes the label if rows that share its value differ this seldom, beside any two rows.
_AS_SELDOM, _FEWEST_EXPECTED = 0.1, 5


@dataclass(frozen=True)
class Subjects:
    """A column that looks like an identifier, whose repeated values each have one label."""

    name: str
    groups: Indices
    is_certain: bool
    """Whether its name says that it is no feature, as `patient_id` does, unlike `product_id`."""


def subjects_in(columns: list[Column], y: Labels) -> Subjects | None:
    found = (_as_subjects(column, y) for column in columns)
    return max(filter(None, found), key=lambda subjects: subjects.is_certain, default=None)


def is_sorted(y: Labels) -> bool:
    """Whether each label's rows come in one run or, for a quantity, in order."""
    n_labels = len(set(y.tolist()))
    if 2 * n_labels > len(y):
        return y.dtype.kind in "iuf" and bool((y[1:] >= y[:-1]).all() or (y[1:] <= y[:-1]).all())
    return int(np.count_nonzero(y[1:] != y[:-1])) == n_labels - 1 > 0


def names_subjects(name: str) -> bool:
    """Such as `id`, `subject` and `PatientID`, unlike `product_id` and `patient_age`."""
    words = {word.removesuffix("id") or word for word in name_words(name)}
    return bool(words & (SUBJECTS | {"id"})) and words <= SUBJECTS | NUMBERING


def _as_subjects(column: Column, y: Labels) -> Subjects | None:
    is_certain = names_subjects(column.name)
    is_named = is_certain or not NUMBERING.isdisjoint(name_words(column.name))
    if column.kind in ("date", "boolean", "seconds") or not (is_named or _has_codes(column)):
        return None
    groups = column.cells.codes.astype(np.intp)
    gaps = np.flatnonzero(column.by_row(is_missing, bool))
    groups[gaps] = len(groups) + gaps  # Each is a subject of its own.
    _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
    n_repeats = len(y) - len(firsts)
    if len(firsts) < _FEWEST_SUBJECTS or n_repeats < _LEAST_REPEATED_SHARE * len(y):
        return None
    shares = np.unique(y, return_counts=True)[1] / len(y)
    expected, n_differing = n_repeats * (1 - shares @ shares), np.sum(y != y[firsts][groups])
    if expected < _FEWEST_EXPECTED or n_differing > _AS_SELDOM * expected:
        return None
    return Subjects(column.name, groups, is_certain)


def _has_codes(column: Column) -> bool:
    """Such as P001 and P002."""
    return (
        column.values is None
        and bool(column.irregular)
        and all(CODE.fullmatch(cell) for cell in column.irregular if cell in column.present)
        and 2 * len(column.irregular) > len(column.counts)
    )
