"""A training file and svm-train's flags, as an estimator and the arrays to fit it on."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from svmtune.arrays import Features, Floats, Labels
from svmtune.cli.libsvm.recipe import Recipe
from svmtune.cli.libsvm.rows import read_rows, targets
from svmtune.diagnostics import SvmtuneWarning
from svmtune.estimators.svc import SVC
from svmtune.estimators.svr import SVR
from svmtune.files.libsvm_models.exporting import is_libsvm_label
from svmtune.labels import is_number

_NOT_A_CLASS = (
    "is not a 32-bit whole number, as LIBSVM's classes are; for a regression add -s 3, and for "
    "other labels use svmtune train"
)


@dataclass(frozen=True)
class TrainingSet:
    svm: SVC | SVR
    """Not yet fitted."""
    X: Features
    """Column j holds index j."""
    y: Labels
    """Numbers, or each row's position in `labels`, so that the classes keep LIBSVM's order."""
    labels: list[int]
    """Empty for a regression."""

    @classmethod
    def read(cls, path: Path, recipe: Recipe) -> Self:
        rows = read_rows(path)
        if not rows.entries.nnz:
            raise ValueError(f"{rows.text.name}: no row has an index:value entry")
        highest_index = max(rows.entries.shape[1] - 1, 1)
        params = recipe.params.copy()
        params["gamma"] = params["gamma"] or 1 / highest_index
        if recipe.is_regression:
            _warn_of_unused_weights(recipe, [])
            y = targets(rows, is_number, "is not a number, which a regression needs")
            return cls(SVR(**params, epsilon=recipe.epsilon), rows.entries, y, [])

        y = targets(rows, is_libsvm_label, _NOT_A_CLASS)
        labels = _in_libsvm_order(y)
        if len(labels) < 2:
            raise ValueError(f"{rows.text.name} has only the class {labels[0]}, and needs two.")
        _warn_of_unused_weights(recipe, labels)
        weights = {place: recipe.weights.get(label, 1.0) for place, label in enumerate(labels)}
        svm = SVC(**params, class_weight=weights, probability=recipe.probability)
        places = np.argsort(labels)[np.searchsorted(sorted(labels), y)]
        return cls(svm, rows.entries, places, labels)


def _in_libsvm_order(y: Floats) -> list[int]:
    labels = list(map(int, dict.fromkeys(y.tolist())))
    return [1, -1] if labels == [-1, 1] else labels


def _warn_of_unused_weights(recipe: Recipe, labels: list[int]) -> None:
    for label in sorted(recipe.weights.keys() - labels):
        message = f"-w{label} has no effect, since there is no class {label}."
        warnings.warn(message, SvmtuneWarning, stacklevel=1)
