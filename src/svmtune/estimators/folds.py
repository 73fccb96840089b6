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
from scipy import sparse

from svmtune.runtime.arrays import Features, Floats, Indices, Labels, as_dense
from svmtune.runtime.messages import Diagnostic
from svmtune.training.data import Data, Split
from svmtune.training.task import Task

_FEWEST_COPIED = 3
# Fewer copies than this hardly move a score.
_LEAST_SHARE_COPIED = 0.15
_COLUMN_GROUPS, _COLLAPSE = 4, 12
_COPIES_PER_NEAR_REPEAT = 2

_DEFAULT_FOLDS = 5


def with_splits(
    data: Data,
    cv: Any,
    seed: int,
    X: Any = None,
    y: Any = None,
    groups: Labels | None = None,
) -> tuple[Data, list[Diagnostic]]:
    """The data with the splits that `cv` asks for, and notes on any folds that were given up.

    `X`, `y` and `groups` are the user's own, which their splitter may want to see.
    """
    is_by_time, subjects = type(cv).__name__ == "TimeSeriesSplit", data.subjects
    if (is_fold_count(cv) or is_by_time) and groups is None and subjects and subjects.is_certain:
        data, notes = with_splits(data, cv, seed, X, y, subjects.groups)
        message = (
            f"{subjects.name!r} names subjects that have several rows and one label, so it is left "
            "out, and each subject's rows share a fold."
        )
        return data, [Diagnostic("repeated_subjects", message), *notes]
    if groups is not None:
        data = replace(data, groups=np.unique(groups, return_inverse=True)[1])
    if is_fold_count(cv) and groups is None:
        firsts = originals(data.X, data.task)
        if firsts is not None and _can_be_split(data.task.take(np.unique(firsts))):
            return _with_copies_together(data, firsts, cv, seed)
    if is_fold_count(cv):
        kept_groups = None if groups is None else groups[data.rows]
        splits, notes = make_splits(cv, data.task, kept_groups, seed)
        return replace(data, splits=splits), notes

    def kept(rows: Indices) -> Indices:
        return np.searchsorted(data.rows, np.sort(rows[np.isin(rows, data.rows)]))

    splits = splits_of(cv, X, y, data.n_given, {"groups": None if is_by_time else groups})
    if is_by_time and groups is not None:
        splits = [_with_groups_apart(split, groups) for split in splits]
    splits = _testable([Split(kept(split.train), kept(split.test)) for split in splits])
    return replace(data, splits=splits), []


def _with_groups_apart(split: Split, groups: Labels) -> Split:
    """Of the groups on both sides, every other one is only trained on, and the rest only tested."""
    train, test = groups[split.train], groups[split.test]
    shared = np.intersect1d(train, test)
    return Split(
        split.train[~np.isin(train, shared[1::2])], split.test[~np.isin(test, shared[::2])]
    )


def _can_be_split(task: Task) -> bool:
    return int(np.count_nonzero(np.bincount(task.groups) > 1)) >= min(task.n_groups, 2)


def _with_copies_together(
    data: Data, firsts: Indices, cv: int | None, seed: int
) -> tuple[Data, list[Diagnostic]]:
    distinct, places = np.unique(firsts, return_inverse=True)
    splits, notes = make_splits(cv, data.task.take(distinct), None, seed)
    tested = [np.isin(places, split.test) for split in splits]
    splits = [Split(np.flatnonzero(~is_test), np.flatnonzero(is_test)) for is_test in tested]
    groups = np.zeros(data.n_given, np.intp)
    groups[data.rows] = places
    return replace(data, splits=splits, groups=groups), notes


def without_wild_tests(data: Data) -> Data:
    """Leaves wild targets out of the test rows, as one would outweigh all others in a score."""
    splits = [Split(split.train, split.test[~data.task.wild[split.test]]) for split in data.splits]
    return replace(data, splits=[split for split in splits if len(split.test)] or data.splits)


def make_splits(
    cv: int | None, task: Task, groups: Labels | None, seed: int
) -> tuple[list[Split], list[Diagnostic]]:
    """So many shuffled folds, stratified by class, that keep each group together."""
    n_folds = _DEFAULT_FOLDS if cv is None else int(cv)
    if n_folds < 2:
        raise ValueError(f"cv must be at least 2 folds; got {n_folds}.")
    afford = _folds_for_values if task.classes is None else _folds_for_classes
    n_folds, notes = afford(n_folds, task, groups)
    if groups is None:
        folds = _fold_numbers(task, n_folds, seed)
        pairs = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(n_folds)]
    else:
        from sklearn.model_selection import GroupKFold, StratifiedGroupKFold  # Slow to import.

        kind = GroupKFold if task.classes is None else StratifiedGroupKFold
        # Filters are shared by all threads, so they are touched only when there is need.
        quiet = warnings.catch_warnings(action="ignore", category=UserWarning)
        with quiet if notes else nullcontext():
            pairs = list(
                kind(n_folds, shuffle=True, random_state=seed).split(task.y, task.y, groups)
            )
    return [Split(train, test) for train, test in pairs if len(test) and len(train)], notes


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


def is_fold_count(cv: Any) -> bool:
    """Whether `cv` is a number of folds, or None for the default number."""
    return cv is None or (isinstance(cv, Integral) and not isinstance(cv, bool))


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

    from sklearn.model_selection import check_cv  # Slow to import.

    pairs = check_cv(cv).split(X, y, **metadata)
    return _testable([Split(numbers(train), numbers(test)) for train, test in pairs])


def _testable(splits: list[Split]) -> list[Split]:
    if not all(len(split.train) for split in splits):
        raise ValueError("cv gave a split with no training rows.")
    splits = [split for split in splits if len(split.test)]
    if not splits:
        raise ValueError(
            "cv gave no split with test rows. A generator of splits can be used only once."
        )
    return splits


def _folds_for_classes(
    wanted: int, task: Task, groups: Labels | None
) -> tuple[int, list[Diagnostic]]:
    """The number of folds to use, which is as many as can each hold two classes."""
    unit, members = "row", task.y
    if groups is not None:
        codes = np.unique(groups, return_inverse=True)[1]
        unit, members = "group", np.unique([task.y, codes], axis=1)[0]
    counts = np.bincount(members)
    rare = [
        f"class {label!r} has {count} {unit}{'s' * (count != 1)}"
        for label, count in zip(task.classes.tolist(), counts.tolist(), strict=True)
        if count < wanted
    ]
    if not rare:
        return wanted, []
    reason = ", ".join(rare[:3]) + (
        f" and {len(rare) - 3} more are as small" if len(rare) > 3 else ""
    )
    possible = min(wanted, int(np.sort(counts)[-2]))
    if possible < 2:
        raise ValueError(
            f"Cannot cross-validate: {reason}, and a {unit} cannot be both learned from and "
            f"tested on. Collect more {unit}s, or train with fixed parameters."
        )
    effect = (
        f"{possible} folds were used instead of {wanted}"
        if possible < wanted
        else "some folds lack a class"
    )
    message = (
        f"Classes are too small for the folds: {reason}, so {effect}. Collect more rows, or merge "
        "rare classes."
    )
    return possible, [Diagnostic("small_classes", message)]


def _folds_for_values(
    wanted: int, task: Task, groups: Labels | None
) -> tuple[int, list[Diagnostic]]:
    unit, count = ("sample", len(task.y)) if groups is None else ("group", len(np.unique(groups)))
    if count < 2:
        raise ValueError(f"Cannot cross-validate on 1 {unit}.")
    if count >= wanted:
        return wanted, []
    message = (
        f"There are only {count} {unit}s, so {count} folds were used instead of {wanted}. Collect "
        "more."
    )
    return count, [Diagnostic("few_rows", message)]


def originals(X: Features, task: Task) -> Indices | None:
    """For each row, the first with its features and target. None unless some are copies."""
    rng = np.random.default_rng(0)
    # In each column's own size, or a huge one would round the others away.
    largest = np.ravel(as_dense(abs(X).max(axis=0))).clip(1e-300)
    multipliers = rng.random(X.shape[1]) / largest
    of_target = np.sum([each.y / each.unit * rng.random() for each in task.outputs], axis=0)
    _, firsts, places, counts = np.unique(
        _fingerprints(X, multipliers) + of_target,
        return_index=True,
        return_inverse=True,
        return_counts=True,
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
    return (
        firsts[places] if (suspects & (unexplained >= _LEAST_SHARE_COPIED * sizes)).any() else None
    )


def _fingerprints(X: Features, multipliers: Floats) -> Floats:
    """A number that equal rows share. BLAS could round them differently."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(
            X @ multipliers if sparse.issparse(X) else np.einsum("ij,j->i", X, multipliers)
        )
