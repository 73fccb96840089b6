"""Telling rows that were copied, by oversampling or a join, from rows that repeat by nature.

A copy in the test fold rewards a model for memorising. Natural repeats will recur in new rows too,
so they should count. They arise where features have few values, and so do near repeats.
"""

import numpy as np
from scipy import sparse

from svmtune.arrays import Features, Floats, Indices, as_dense
from svmtune.svm.task import Task

_FEWEST_COPIED = 3
# Fewer copies than this hardly move a score.
_LEAST_SHARE_COPIED = 0.15
_PARTS, _COLLAPSE = 4, 12
_COPIES_PER_NEAR_REPEAT = 2


def originals(X: Features, task: Task) -> Indices | None:
    """For each row, the first with its features and target. None unless some are copies."""
    rng = np.random.default_rng(0)
    # In each column's own size, or a huge one would round the others away.
    largest = np.ravel(as_dense(abs(X).max(axis=0))).clip(1e-300)
    multipliers = rng.random(X.shape[1]) / largest
    of_target = np.sum([each.y / each.unit * rng.random() for each in task.outputs], axis=0)
    _, firsts, places, counts = np.unique(
        _marks(X, multipliers) + of_target,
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
        marks = _marks(X[firsts], partial) + of_target[firsts]
        _, places, counts = np.unique(marks, return_inverse=True, return_counts=True)
        # One column that alone tells the rows apart is a measurement, and has no near repeats.
        if len(ignored) == 1 and len(counts) * _COLLAPSE < len(firsts):
            return np.zeros(task.n_groups)
        return np.asarray(np.bincount(groups, counts[places] > 1, task.n_groups), dtype=float)

    parts = np.array_split(rng.permutation(X.shape[1]), min(_PARTS, X.shape[1]))
    near = np.median([near_repeats(part) for part in parts], axis=0)
    unexplained = copied - _COPIES_PER_NEAR_REPEAT * near
    return (
        firsts[places] if (suspects & (unexplained >= _LEAST_SHARE_COPIED * sizes)).any() else None
    )


def _marks(X: Features, multipliers: Floats) -> Floats:
    """A number that equal rows share. BLAS could round them differently."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(
            X @ multipliers if sparse.issparse(X) else np.einsum("ij,j->i", X, multipliers)
        )
