"""Signs in the features that the thorough search would find a better model."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from svmtune.arrays import Features
from svmtune.diagnostics import Diagnostic
from svmtune.svm.task import Task

_HEAVY_KURTOSIS = 30
_FEWEST_FEATURES = 20
_MOST_FEATURES = 10_000
_SIGNIFICANT = 4  # A squared z-score: the 5% level.


def suggest_thorough(scaled: Features, task: Task, sv_rate: float) -> Iterator[Diagnostic]:
    n_rows, n_features = scaled.shape
    if n_features > _MOST_FEATURES or n_rows * n_features > 2**24:
        return
    X = scaled.toarray() if sparse.issparse(scaled) else scaled
    lowest, highest = X.min(axis=0), X.max(axis=0)
    z = X - X.mean(axis=0)
    variances = np.einsum("ij,ij->j", z, z) / n_rows
    z /= np.sqrt(np.where((lowest < highest) & (variances > 0), variances, np.inf))
    squares = z * z
    kurtoses = np.einsum("ij,ij->j", squares, squares) / n_rows

    # A rare indicator has a huge kurtosis and is no trouble, so the scaled size counts too.
    heavy = np.count_nonzero((kurtoses > _HEAVY_KURTOSIS) & (np.maximum(-lowest, highest) > 5))
    if 3 * heavy >= n_features:
        yield Diagnostic(
            "heavy_tails",
            f"{heavy} of the {n_features} features have heavy tails or outliers, which squeeze "
            "the other rows together. "
            'effort="thorough" also tries scaling by rank.',
        )
    if n_features >= _FEWEST_FEATURES and sv_rate > 0.6:
        targets = (
            task.y[:, None] if task.n_groups == 1 else task.y[:, None] == np.arange(task.n_groups)
        )
        targets = (targets - targets.mean(axis=0)) / np.maximum(targets.std(axis=0), 1e-300)
        related = np.count_nonzero(((z.T @ targets) ** 2).mean(axis=1) / n_rows > _SIGNIFICANT)
        if 3 * related <= n_features:
            yield Diagnostic(
                "irrelevant_features",
                f"Only {related} of the {n_features} features are related to the target on their "
                f"own, and {sv_rate:.0%} of the rows are support vectors. "
                'effort="thorough" also tries weighting the features.',
            )
