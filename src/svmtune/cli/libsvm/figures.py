"""The figures that LIBSVM's tools print."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from svmtune.arrays import Floats, Labels
from svmtune.estimators.svm import BaseSVM
from svmtune.files.libsvm_models.model import LibsvmModel

_AT_THE_BOUND = 1 - 1e-9
_OUTLIER_DEVIATIONS = 5


def accuracy(predictions: Labels, y: Labels) -> float:
    """In percent."""
    return 100 * float(np.mean(predictions == y))


def squared_error(predictions: Floats, y: Labels) -> float:
    return float(np.mean((predictions - y) ** 2))


def squared_correlation(predictions: Floats, y: Labels) -> float:
    if not (np.ptp(predictions) and np.ptp(y)):
        return math.nan
    return float(np.corrcoef(predictions, y)[0, 1] ** 2)


def laplace_scale(predictions: Floats, y: Labels) -> float:
    """The mean size of the errors, without those that such a distribution would hardly give."""
    sizes = np.abs(predictions - y)
    return float(sizes[sizes <= _OUTLIER_DEVIATIONS * math.sqrt(2) * sizes.mean()].mean())


def laplace_lines(scale: float) -> str:
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={scale:g}"
    )


def solve_lines(svm: BaseSVM, model: LibsvmModel, y: Labels) -> Iterator[str]:
    """What svm-train says of each pair of classes. `y` holds positions in the model's labels."""
    report = svm._model.report
    for pair, (multipliers, bounds, nu) in enumerate(_pairs(svm, model, y)):
        n_bounded = np.count_nonzero(multipliers >= _AT_THE_BOUND * bounds)
        yield f"optimization finished, #iter = {report.steps[pair]}"
        if nu is not None:
            yield f"nu = {nu:f}"
        yield f"obj = {0 - report.dual_objectives[pair]:f}, rho = {model.rho[pair]:f}"
        yield f"nSV = {np.count_nonzero(multipliers)}, nBSV = {n_bounded}"
    if model.labels:
        yield f"Total nSV = {model.vectors.shape[0]}"


def _pairs(
    svm: BaseSVM, model: LibsvmModel, y: Labels
) -> Iterator[tuple[Floats, Floats, float | None]]:
    """Each pair's multipliers, their bounds, and the equivalent nu if the bounds are all equal."""
    sizes, groups = np.abs(model.coefficients), model.groups
    if not model.labels:
        yield sizes[0], np.array(svm.C), sizes.sum() / (svm.C * len(y))
        return
    bounds, n_rows = svm.C * svm.class_weight_, np.bincount(y)
    for i, j in combinations(range(len(groups)), 2):
        multipliers = np.concatenate([sizes[j - 1, groups[i]], sizes[i, groups[j]]])
        nu = multipliers.sum() / (bounds[i] * (n_rows[i] + n_rows[j]))
        each_bound = bounds[[i, j]].repeat(model.group_sizes[[i, j]])
        yield multipliers, each_bound, nu if bounds[i] == bounds[j] else None
