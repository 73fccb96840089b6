"""The splits of a cross-validation, checked before any work is done.

Copies of a row stay in one fold, since a copy among the test rows rewards a model for memorising.
Natural repeats are not treated so, as they will recur in new rows too. They arise where features
have few values, and can be told from copies because near repeats then arise as well.
"""

import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from svmtune.data.cells import counted
from svmtune.estimators.inputs import checked_groups
from svmtune.runtime.arrays import Features, Floats, Indices, Labels, as_dense, deferred, is_sparse
from svmtune.runtime.messages import Diagnostic, warn
from svmtune.training.data import Data, Split
from svmtune.training.task import Task

_splitters = deferred("sklearn.model_selection")

_DEFAULT_FOLDS = 5

_FEWEST_COPIED = 3
# Fewer copies than this hardly move a score.
_LEAST_SHARE_COPIED = 0.15
_COLUMN_GROUPS, _COLLAPSE = 4, 12
_COPIES_PER_NEAR_REPEAT = 2


def is_fold_count(cv: object) -> bool:
    """Whether `cv` is a number of folds, or None for the default number."""
    return cv is None or (isinstance(cv, Integral) and not isinstance(cv, bool))


def with_splits(
    data: Data, cv: Any, seed: int, X: Any = None, y: Any = None, groups: Any = None
) -> tuple[Data, list[Diagnostic]]:
    """The data with the splits that `cv` asks for, and notes on classes too small for them.

    `X`, `y` and `groups` are the user's own, which their splitter may want to see. Without groups,
    a column of subjects stands in for them, in our own folds and in splits that go forward in time.
    """
    groups = checked_groups(groups, data.n_given)
    given, is_forward = ([], False) if is_fold_count(cv) else _users_splits(data, cv, X, y, groups)
    if groups is None and data.subjects and data.subjects.is_certain and (is_forward or not given):
        groups = data.subjects.groups
    if groups is not None:
        data = replace(data, groups=np.unique(groups, return_inverse=True)[1])
    if not given:
        return _with_own_folds(data, cv, seed, groups)

    def kept(rows: Indices) -> Indices:
        return np.searchsorted(data.rows, np.sort(rows[np.isin(rows, data.rows)]))

    if is_forward and groups is not None:
        given = [_with_groups_apart(split, groups) for split in given]
    splits = _testable([Split(kept(split.train), kept(split.test)) for split in given])
    return replace(data, splits=splits), []


def _with_own_folds(
    data: Data, n_folds: int | None, seed: int, groups: Labels | None
) -> tuple[Data, list[Diagnostic]]:
    """Choose the folds for a `cv` that is only a number: by group, by copied row, or by row."""
    firsts = originals(data.X, data.task) if groups is None else None
    if firsts is not None and _can_be_split(data.task.take(np.unique(firsts))):
        return _with_copies_together(data, firsts, n_folds, seed)
    kept_groups = None if groups is None else groups[data.rows]
    splits, notes = make_splits(n_folds, data.task, kept_groups, seed)
    return replace(data, splits=splits), notes


def _users_splits(
    data: Data, cv: Any, X: Any, y: Any, groups: Labels | None
) -> tuple[list[Split], bool]:
    """The splits, and whether they go forward: each tests only rows after its training rows."""
    # Warning filters are shared by all threads, so they are touched only when there is need.
    recording = warnings.catch_warnings(record=True, action="always")
    with nullcontext([]) if groups is None else recording as caught:
        splits = splits_of(cv, X, y, data.n_given, {"groups": groups})
    is_forward = len(splits) > 1 and all(split.train.max() < split.test.min() for split in splits)
    for warning in caught:
        # A splitter that goes forward may ignore the groups, since they are kept apart for it.
        if not (is_forward and "groups parameter is ignored" in str(warning.message)):
            warn(str(warning.message), warning.category)
    return splits, is_forward


def splits_of(cv: Any, X: Any, y: Any, n_rows: int, metadata: Mapping[str, Any]) -> list[Split]:
    """A splitter's or a list's splits as row numbers, in the order in which they were given."""
    if isinstance(cv, str | float | bool):
        raise ValueError(
            f"cv must be a number of folds, a splitter or a list of splits; got {cv!r}."
        )
    every_row = np.arange(n_rows)

    def numbers(rows: Any) -> Indices:
        try:
            return every_row[np.asarray(rows)] if len(rows) else every_row[:0]
        except IndexError:
            raise ValueError(f"cv must give row numbers from 0 to {n_rows - 1}.") from None

    pairs = _splitters.check_cv(cv).split(X, y, **metadata)
    return _testable([Split(numbers(train), numbers(test)) for train, test in pairs])


def _testable(splits: list[Split]) -> list[Split]:
    if not all(len(split.train) for split in splits):
        raise ValueError("cv gave a split with no training rows.")
    if not any(len(split.test) for split in splits):
        raise ValueError(
            "cv gave no split with test rows. A generator of splits can be used only once."
        )
    return [split for split in splits if len(split.test)]


def _with_groups_apart(split: Split, groups: Labels) -> Split:
    """Of the groups on both sides, every other one is only trained on, and the rest only tested."""
    train, test = groups[split.train], groups[split.test]
    shared = np.intersect1d(train, test)
    return Split(
        split.train[~np.isin(train, shared[1::2])], split.test[~np.isin(test, shared[::2])]
    )


def without_wild_tests(data: Data) -> Data:
    """Leaves wild targets out of the test rows, as one would outweigh all others in a score."""
    if not (is_wild := data.task.wild).any():
        return data
    splits = [Split(split.train, split.test[~is_wild[split.test]]) for split in data.splits]
    return replace(data, splits=[split for split in splits if len(split.test)] or data.splits)


def make_splits(
    cv: int | None, task: Task, groups: Labels | None, seed: int
) -> tuple[list[Split], list[Diagnostic]]:
    """Up to `cv` shuffled folds, stratified by class, that keep each group together."""
    if (wanted := _DEFAULT_FOLDS if cv is None else int(cv)) < 2:
        raise ValueError(f"cv must be at least 2 folds; got {wanted}.")
    sizes = _class_sizes(task, groups)
    n_folds, notes = _possible_folds(wanted, task, sizes, "row" if groups is None else "group")
    if groups is None:
        folds = _fold_numbers(task, n_folds, seed)
        pairs = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(n_folds)]
    else:
        kind = _splitters.GroupKFold if task.classes is None else _splitters.StratifiedGroupKFold
        quiet = warnings.catch_warnings(action="ignore", category=UserWarning)
        with quiet if sizes.min() < n_folds else nullcontext():  # It would warn of small classes.
            splitter = kind(n_folds, shuffle=True, random_state=seed)
            pairs = list(splitter.split(task.y, task.y, groups))
    return [Split(train, test) for train, test in pairs if len(test) and len(train)], notes


def _class_sizes(task: Task, groups: Labels | None) -> Indices:
    """Each class's number of rows, or of groups. Any other task counts as one class."""
    if groups is None:
        return np.bincount(task.groups, minlength=1)
    codes = np.unique(groups, return_inverse=True)[1]
    return np.bincount(np.unique([task.groups, codes], axis=1)[0])


def _possible_folds(
    wanted: int, task: Task, sizes: Indices, unit: str
) -> tuple[int, list[Diagnostic]]:
    """As many folds as can each test two classes, or one row of any other task."""
    possible = min(wanted, int(np.sort(sizes)[-2:][0]))
    if task.classes is None and possible < 2:
        raise ValueError(f"Cannot cross-validate on 1 {'sample' if unit == 'row' else unit}.")
    if task.classes is None or (possible == wanted and sizes.min() > 1):
        return possible, []
    rare = [
        f"class {label!r} has {counted(size, unit)}"
        for label, size in zip(task.classes.tolist(), sizes.tolist(), strict=True)
        if size < wanted
    ]
    reason = ", ".join(rare[:3]) + f" and {len(rare) - 3} more are as small" * (len(rare) > 3)
    if possible < 2:
        raise ValueError(
            f"Cannot cross-validate: {reason}, and a {unit} cannot be both learned from and "
            f"tested on. Collect more {unit}s, or train with fixed parameters."
        )
    fewer = f"{possible} folds were used instead of {wanted}"
    effect = fewer if possible < wanted else "some folds lack a class"
    advice = "Collect more rows, or merge rare classes."
    message = f"Classes are too small for the folds: {reason}, so {effect}. {advice}"
    return possible, [Diagnostic("small_classes", message)]


def _fold_numbers(task: Task, n_folds: int, seed: int) -> Indices:
    """Each row's fold, exactly as scikit-learn's `StratifiedKFold` or `KFold` would choose it."""
    random, folds = np.random.RandomState(seed), np.empty(len(task.y), np.intp)
    cards = np.arange(len(folds)) % n_folds
    if task.classes is None:
        folds[random.permutation(len(folds))] = np.sort(cards)
        return folds
    members = np.split(np.argsort(task.y, kind="stable"), np.bincount(task.y).cumsum()[:-1])
    for rows in sorted(filter(len, members), key=lambda rows: rows[0]):
        folds[rows], cards = random.permutation(np.sort(cards[: len(rows)])), cards[len(rows) :]
    return folds


def _can_be_split(task: Task) -> bool:
    return int(np.count_nonzero(np.bincount(task.groups) > 1)) >= min(task.n_groups, 2)


def _with_copies_together(
    data: Data, firsts: Indices, n_folds: int | None, seed: int
) -> tuple[Data, list[Diagnostic]]:
    distinct, places = np.unique(firsts, return_inverse=True)
    splits, notes = make_splits(n_folds, data.task.take(distinct), None, seed)
    tested = [np.isin(places, split.test) for split in splits]
    splits = [Split(np.flatnonzero(~is_test), np.flatnonzero(is_test)) for is_test in tested]
    groups = np.zeros(data.n_given, np.intp)
    groups[data.rows] = places
    return replace(data, splits=splits, groups=groups), notes


def originals(X: Features, task: Task) -> Indices | None:
    """For each row, the first with its features and target. None unless some are copies."""
    rng = np.random.default_rng(0)
    # In each column's own size, or a huge one would round the others away.
    largest = np.ravel(as_dense(abs(X).max(axis=0))).clip(1e-300)
    multipliers = rng.random(X.shape[1]) / largest
    of_target = np.sum([each.y / each.unit * rng.random() for each in task.outputs], axis=0)
    fingerprints = _fingerprints(X, multipliers) + of_target
    # Most data has too few repeats to matter in any class, and counting them is quick.
    n_repeats = len(fingerprints) - len(np.unique(fingerprints))
    if n_repeats < _LEAST_SHARE_COPIED * (np.bincount(task.groups).min() - n_repeats):
        return None
    _, firsts, places, counts = np.unique(
        fingerprints, return_index=True, return_inverse=True, return_counts=True
    )
    groups = task.groups[firsts]
    sizes, copied = (np.bincount(groups, each, task.n_groups) for each in (None, counts > 1))
    suspects = (copied >= _FEWEST_COPIED) & (copied >= _LEAST_SHARE_COPIED * sizes)
    if not suspects.any():
        return None

    def near_repeats(ignored: Indices) -> Floats:
        """In each class, the distinct rows that equal another but for these columns."""
        partial = multipliers.copy()
        partial[ignored] = 0
        fingerprints = _fingerprints(X[firsts], partial) + of_target[firsts]
        _, places, counts = np.unique(fingerprints, return_inverse=True, return_counts=True)
        # One column that alone tells the rows apart is a measurement, and has no near repeats.
        if len(ignored) == 1 and len(counts) * _COLLAPSE < len(firsts):
            return np.zeros(task.n_groups)
        return np.asarray(np.bincount(groups, counts[places] > 1, task.n_groups), dtype=float)

    parts = np.array_split(rng.permutation(X.shape[1]), min(_COLUMN_GROUPS, X.shape[1]))
    near = np.median([near_repeats(part) for part in parts], axis=0)
    unexplained = copied - _COPIES_PER_NEAR_REPEAT * near
    has_copies = (suspects & (unexplained >= _LEAST_SHARE_COPIED * sizes)).any()
    return firsts[places] if has_copies else None


def _fingerprints(X: Features, multipliers: Floats) -> Floats:
    """A number that equal rows share. BLAS could round them differently."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(X @ multipliers if is_sparse(X) else np.einsum("ij,j->i", X, multipliers))
