"""A training file and svm-train's flags, as an estimator and the arrays to fit it on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from sklearn.base import is_classifier

from svmtune.cli.libsvm.recipe import Recipe
from svmtune.cli.libsvm.rows import read_rows, targets
from svmtune.data.cells import is_number
from svmtune.estimators.nu import check_nu_is_feasible
from svmtune.estimators.svm import BaseSVM
from svmtune.export.libsvm import is_libsvm_label
from svmtune.export.libsvm_format import SVM_TYPES, training_matrix
from svmtune.runtime.arrays import Features, Floats, Indices, Labels
from svmtune.runtime.messages import warn
from svmtune.training.classes import NuClassification

_NOT_A_VALUE = "is not a number, which this type of SVM needs"
_NOT_A_CLASS = (
    "is not a 32-bit whole number, as LIBSVM's classes are; for a regression add -s 3, and for "
    "other labels use svmtune train"
)


@dataclass(frozen=True)
class TrainingSet:
    svm: BaseSVM
    """Not yet fitted."""
    X: Features
    """Column j holds index j, unless it is a precomputed kernel's square matrix."""
    y: Labels
    """Numbers, or each row's position in `labels`, so that the classes keep LIBSVM's order."""
    labels: list[int]
    """Empty unless it is a classifier."""
    serial_numbers: Indices | None
    """Of the rows of a precomputed kernel."""

    @classmethod
    def read(cls, path: Path, recipe: Recipe) -> Self:
        rows = read_rows(path)
        if not rows.entries.nnz:
            raise ValueError(f"{rows.text.name}: no row has an index:value entry")
        svm = _estimator(recipe, highest_index=max(rows.entries.shape[1] - 1, 1))
        X, serial_numbers = rows.entries, None
        if recipe.params["kernel"] == "precomputed":
            X, serial_numbers = training_matrix(rows.entries, rows.text.name)
        if not is_classifier(svm):
            if recipe.probability and not recipe.is_regression:
                raise ValueError("A one-class SVM has no probabilities. Leave out -b 1.")
            _warn_of_unused_weights(recipe, [])
            is_labelled = recipe.is_regression or rows.spellings
            y = targets(rows, is_number, _NOT_A_VALUE) if is_labelled else np.ones(X.shape[0])
            return cls(svm, X, y, [], serial_numbers)

        y = targets(rows, is_libsvm_label, _NOT_A_CLASS)
        labels = _in_libsvm_order(y)
        if len(labels) < 2:
            raise ValueError(f"{rows.text.name} has only the class {labels[0]}, and needs two.")
        _warn_of_unused_weights(recipe, labels)
        places = np.argsort(labels)[np.searchsorted(sorted(labels), y)]
        svm.set_params(probability=recipe.probability)
        if recipe.svm_type == "nu_svc":
            # Checked here, where the classes still have the file's labels.
            task = NuClassification(places, np.ones(len(y)), np.array(labels))
            check_nu_is_feasible(recipe.params["nu"], task, None)
        else:
            weights = [recipe.weights.get(label, 1.0) for label in labels]
            svm.set_params(class_weight=dict(enumerate(weights)))
        return cls(svm, X, places, labels, serial_numbers)


def _estimator(recipe: Recipe, highest_index: int) -> BaseSVM:
    svm: BaseSVM = SVM_TYPES[recipe.svm_type]()
    params = recipe.params | {"gamma": recipe.params["gamma"] or 1 / highest_index}
    svm.set_params(**{name: params[name] for name in params.keys() & svm.get_params()})
    return svm


def _in_libsvm_order(y: Floats) -> list[int]:
    labels = list(map(int, dict.fromkeys(y.tolist())))
    return [1, -1] if labels == [-1, 1] else labels


def _warn_of_unused_weights(recipe: Recipe, labels: list[int]) -> None:
    for label in sorted(recipe.weights):
        if label not in labels or recipe.svm_type == "nu_svc":
            reason = "nu-SVC has no C" if label in labels else f"there is no class {label}"
            warn(f"-w{label} has no effect, since {reason}.")
