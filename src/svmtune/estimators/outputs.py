"""The SVMs that a tuner fits where `y` has several columns: one kernel, and a function for each."""

from typing import Any

import numpy as np
from sklearn.metrics import f1_score

from svmtune.estimators.bare.svm import assignable
from svmtune.estimators.inputs import checked_weights, regression_task, training_data, typed_labels
from svmtune.estimators.parameters import check_class_weight
from svmtune.estimators.svc import SVC
from svmtune.estimators.svm import BaseSVM
from svmtune.estimators.svr import SVR
from svmtune.runtime.arrays import Floats, Indices, Labels, as_dense
from svmtune.training.classes import NO_AND_YES, MultiLabel, MultiTarget
from svmtune.training.data import Data
from svmtune.training.task import Task

_FOR_ONE_OUTPUT = ("probability", "tune_threshold", "log_target")


def has_several_outputs(y: Any) -> bool:
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, dtype=object).shape
    return len(shape) == 2 and shape[1] > 1


def labels_data(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Data:
    def task_of(y: Any) -> tuple[Task, Indices]:
        y = typed_labels(as_dense(y))
        if strangers := y[~np.isin(y, NO_AND_YES)][:1].tolist():
            raise ValueError(
                f"With several columns, y must hold only 0 and 1, and it has {strangers[0]!r}. "
                "For several columns of classes, use scikit-learn's MultiOutputClassifier."
            )
        check_class_weight(estimator.class_weight, NO_AND_YES)
        weights = checked_weights(sample_weight, len(y))
        kept = np.flatnonzero(weights)
        return MultiLabel(y[kept].astype(np.intp), weights[kept]), kept

    _check_suits_several(estimator, y)
    return training_data(estimator, X, y, sample_weight, task_of)


def targets_data(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Data:
    def task_of(y: Any) -> tuple[Task, Indices]:
        columns = as_dense(y).T
        tasks, (kept, *_) = zip(
            *(regression_task(each, sample_weight) for each in columns), strict=True
        )
        units = np.array([task.unit for task in tasks])
        return MultiTarget(
            np.column_stack([task.y for task in tasks]), tasks[0].weights, units=units
        ), kept

    _check_suits_several(estimator, y)
    return training_data(estimator, X, y, sample_weight, task_of)


def _check_suits_several(estimator: Any, y: Any) -> None:
    if not has_several_outputs(y):
        raise ValueError(f"{type(estimator).__name__} needs a y with several columns.")
    for name in _FOR_ONE_OUTPUT:
        if getattr(estimator, name, False):
            raise ValueError(
                f"{name}=True needs a y with one column. For a model of each column, use "
                "scikit-learn's MultiOutputClassifier or MultiOutputRegressor."
            )


class _SeveralOutputs(BaseSVM):
    @property
    def _sign(self) -> float:
        return 1.0

    @property
    def n_iter_(self) -> Indices:
        """The SMO steps taken for each output."""
        return self._fitted.report.steps

    def predict(self, X: Any) -> Labels:
        """Of shape (rows, outputs)."""
        return self._from_decisions(X, self._fitted.output.predict)


class MultiLabelSVC(_SeveralOutputs, SVC):
    """An `SVC` for each column of 0 and 1, all with the same parameters."""

    def decision_function(self, X: Any) -> Floats:
        """Of shape (rows, labels), and positive where a row has the label."""
        return self._from_decisions(X, np.asarray)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """F1, over all pairs of a row and a label."""
        options = {"average": "micro", "zero_division": 0, "sample_weight": sample_weight}
        return float(f1_score(typed_labels(y), self.predict(X), **options))

    @assignable
    def classes_(self) -> Labels:
        """The labels' numbers, as in scikit-learn."""
        return np.arange(len(self._fitted.function.intercepts))

    @assignable
    def class_weight_(self) -> Floats:
        raise AttributeError("Each label has class weights of its own, and they are not kept.")

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> Data:
        return labels_data(self, X, y, sample_weight)


class MultiTargetSVR(_SeveralOutputs, SVR):
    """An `SVR` for each column, which is first divided by its standard deviation.

    C, epsilon, tol and the coefficients are in those units, and `predict` is in the targets' own.
    """

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> Data:
        return targets_data(self, X, y, sample_weight)
