"""The data files that LIBSVM's tools read, and the figures and lines that they print."""

import math
from collections.abc import Callable, Iterator
from itertools import combinations
from pathlib import Path

import numpy as np

from svmtune.data.libsvm import LibsvmRows, parse_libsvm, refusal
from svmtune.data.source import decode, read_source
from svmtune.export.libsvm_format import LibsvmModel
from svmtune.export.record import Fitted
from svmtune.model.output import Classes
from svmtune.runtime.arrays import Floats, Indices, Labels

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


def solve_lines(fitted: Fitted, model: LibsvmModel, y: Labels) -> Iterator[str]:
    """What svm-train says of each pair of classes. `y` holds positions in the model's labels."""
    report = fitted.model.report
    for pair, (multipliers, weights, n_vectors, n_rows) in enumerate(_pairs(fitted, model, y)):
        C, total, objective = fitted.params["C"], multipliers.sum(), -report.dual_objectives[pair]
        yield f"optimization finished, #iter = {report.steps[pair]}"
        # A nu machine's own objective lacks the term that the equivalent ordinary one has.
        if model.svm_type == "nu_svc":
            C, objective = total / (fitted.params["nu"] * n_rows), objective + total
            yield f"C = {C:f}"
        elif model.svm_type == "nu_svr":
            ordinary = objective
            pull = model.coefficients[0] @ y[fitted.model.support]
            objective = 0.5 / report.margins[0] ** 2 - pull
            yield f"epsilon = {(ordinary - objective) / (total or 1.0):f}"
        elif model.svm_type != "one_class" and np.ptp(weights) == 0:
            yield f"nu = {total / (C * weights[0] * n_rows):f}"
        bounds = C * weights.repeat(n_vectors)
        n_bounded = np.count_nonzero(multipliers >= _AT_THE_BOUND * bounds)
        yield f"obj = {objective + 0:f}, rho = {model.rho[pair]:f}"
        yield f"nSV = {np.count_nonzero(multipliers)}, nBSV = {n_bounded}"
    if model.labels:
        yield f"Total nSV = {model.vectors.shape[0]}"


def _pairs(
    fitted: Fitted, model: LibsvmModel, y: Labels
) -> Iterator[tuple[Floats, Floats, Indices, int]]:
    """Each pair's multipliers, its classes' weights and support vectors, and its number of rows."""
    sizes, groups = np.abs(model.coefficients), model.groups
    if not isinstance(output := fitted.model.output, Classes):
        yield sizes[0], np.ones(1), model.group_sizes, len(y)
        return
    for i, j in combinations(range(len(groups)), 2):
        multipliers = np.concatenate([sizes[j - 1, groups[i]], sizes[i, groups[j]]])
        n_rows = int(np.bincount(y)[[i, j]].sum())
        yield multipliers, output.weights[[i, j]], model.group_sizes[[i, j]], n_rows


def read_rows(path: Path) -> LibsvmRows:
    return parse_libsvm(decode(read_source(path)))


def targets(rows: LibsvmRows, is_allowed: Callable[[str], bool], problem: str) -> Floats:
    if not rows.spellings:
        raise ValueError(f"{rows.text.name} has no labels, which training needs.")
    for spelling in rows.spellings:
        if not is_allowed(spelling):
            raise refusal(rows.text, rows.position_of(spelling), problem)
    return np.array(list(map(float, rows.spellings)))[rows.spelling_of_row]
