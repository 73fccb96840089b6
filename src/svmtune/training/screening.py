"""Feature weights, from how much each feature seems to matter to the target.

With more features than rows, trees mostly split on noise, so each feature is tested on its own.
"""

import math

import numpy as np

from svmtune.model.transforms import column_moments, column_variances
from svmtune.model.transforms.scaling import Weights
from svmtune.runtime.arrays import Features, Floats
from svmtune.training.data import TrainingRows
from svmtune.training.trees import forest_importances

_FEWEST_TO_SCREEN = 100
_EM_STEPS = 50


def fit_weights(X: Features, sharpness: float, examples: TrainingRows) -> Weights:
    """`importance ** sharpness`, sized to keep the total variance, and so gamma's meaning."""
    found = importances(examples)
    weights = (found / (found.max() or 1.0)) ** sharpness
    variances = column_variances(X)
    if not (weighted := float(variances @ weights**2)) > 0:
        return Weights(np.ones_like(weights))
    return Weights(weights * math.sqrt(variances.sum() / weighted))


def importances(examples: TrainingRows) -> Floats:
    """They are found only once for these rows."""
    if "importances" not in examples.memo:
        n_rows, width = examples.X.shape
        find = (
            _screened_importances if width > max(n_rows, _FEWEST_TO_SCREEN) else forest_importances
        )
        examples.memo["importances"] = find(examples)
    return examples.memo["importances"]


def _screened_importances(examples: TrainingRows) -> Floats:
    """The root of each feature's chance to matter, since a kernel squares its weights.

    A statistic is chi-squared for an idle feature, and is taken as a multiple of that for any
    other. EM finds the multiple and the share of such features (Efron's two-groups model).
    """
    statistics, freedom = _chi_squares(examples)
    share, multiple = 0.05, 1 + statistics.max() / freedom / 2
    for _ in range(_EM_STEPS):
        evidence = (statistics * (1 - 1 / multiple) - freedom * math.log(multiple)) / 2
        chances = 1 / (1 + (1 - share) / share * np.exp(-evidence.clip(-50)))
        share = float(np.clip(chances.mean(), 1 / len(chances), 0.5))
        multiple = max(float(chances @ statistics / chances.sum()) / freedom, 1.0)
    return np.asarray(np.sqrt(chances) * (statistics > 0))


def _chi_squares(examples: TrainingRows) -> tuple[Floats, int]:
    """The rows times each feature's R2 on the targets, and the degrees of freedom."""
    X, task = examples.X, examples.task
    columns = [
        output.y / output.unit if output.classes is None else np.eye(output.n_groups)[output.y]
        for output in task.outputs
    ]
    shares, targets = task.weights / task.weights.sum(), np.column_stack(columns)
    centred = np.sqrt(shares)[:, None] * (targets - shares @ targets)
    basis, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    basis = basis[:, sizes > 1e-9 * sizes[0]] * np.sqrt(shares)[:, None]
    mean, variances = column_moments(X, shares)
    varies = variances > 1e-20 * mean**2
    explained = (np.asarray(X.T @ basis) ** 2).sum(axis=1)
    r2 = np.divide(explained, variances, out=np.zeros_like(explained), where=varies)
    return r2.clip(max=1) / (shares @ shares), max(basis.shape[1], 1)
