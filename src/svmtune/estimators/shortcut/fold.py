"""One split of the user's rows, taken once through the steps that come before the SVM."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils import check_array, check_X_y, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from svmtune.data.inputs import has_missing_codes, table_unless_numbers
from svmtune.estimators.experiment import Experiment
from svmtune.estimators.inputs import canonical
from svmtune.estimators.shortcut.candidate import Candidate
from svmtune.estimators.shortcut.scores import Estimate
from svmtune.model.kernels import typical_norm
from svmtune.model.model import Status
from svmtune.model.transforms import transformed
from svmtune.runtime.arrays import Features, Labels, is_frame
from svmtune.runtime.threads import Workers
from svmtune.solver.working_set import INSIDE
from svmtune.training.classes import Classification
from svmtune.training.data import Data, Split, TrainingRows
from svmtune.training.exact import ExactBackend
from svmtune.training.params import Params
from svmtune.training.task import Regression, Task
from svmtune.training.trainer import fit_transforms

Rows = tuple[Any, Any]
"""X and y, as the user's own SVM would get them."""

# Two solvers' decision values differ by under half of `tol` on a typical row.
_ERROR_IN_TOLS = 2.0
# Both keep kernel values in float32, whose rounding each support vector's coefficient multiplies.
_ROUNDING = float(np.finfo(np.float32).eps)


class NotUnderstood(ValueError):
    """Only the user's own estimator can tell what these rows give."""


class FoldBackend(ExactBackend):
    """For data with one split."""

    @property
    def coefficient_norm(self) -> float:
        """In the latest solve, the largest of any pair of classes."""
        _, solution = self._solved[-1]
        return float(np.add.reduceat(solution.beta**2, solution.batch.ends[:-1]).max() ** 0.5)

    @property
    def bias_freedom(self) -> float:
        """With no free variable, a bias is the middle of an interval. LIBSVM's may be an end."""
        _, solution = self._solved[-1]
        problem, starts = solution.batch.joined, solution.batch.ends[:-1]
        can_rise = solution.beta < problem.upper * INSIDE
        can_fall = solution.beta > problem.lower * INSIDE
        top = np.maximum.reduceat(np.where(can_rise, solution.residual, -np.inf), starts)
        bottom = np.minimum.reduceat(np.where(can_fall, solution.residual, np.inf), starts)
        return float((bottom - top).max(initial=0) / 2)


@dataclass(frozen=True)
class PreparedFold:
    training: Rows
    scored: list[Rows]
    """The test rows and then, if they are scored too, the training rows."""
    data: Data
    """All of these in turn, as the kernel sees them. Its one split tests the `scored` rows."""

    @classmethod
    def of(
        cls, experiment: Experiment, candidate: Candidate, split: Split, scores_training: bool
    ) -> "PreparedFold":
        svm = candidate.svm
        X, y = experiment.arrays(svm, split.train, split.train)
        scored = [experiment.arrays(svm, split.test, split.train), *[(X, y)] * scores_training]
        if candidate.steps is not None:
            steps = clone(candidate.steps)
            X = steps.fit_transform(X, y)
            scored = [(steps.transform(rows), truth) for rows, truth in scored]
        return cls((X, y), scored, _data(candidate, [(X, y), *scored]))

    @property
    def size(self) -> int:
        """In bytes, roughly."""
        return 24 * int(self.data.X.size)

    def estimate(self, params: Params, backend: FoldBackend) -> tuple[list[Estimate], float]:
        """One for each set of `scored` rows, or none if the solve fell short; and its seconds."""
        params = self._settled(params)
        (fold,) = backend.solve_together(params)
        if fold.status is not Status.SOLVED or not np.isfinite(fold.decisions).all():
            return [], fold.seconds
        rounding = _ROUNDING * self._kernel_size(params) * backend.coefficient_norm
        error = _ERROR_IN_TOLS * params.tol + rounding + backend.bias_freedom
        tested, n_test = self.data.tested(), len(self.scored[0][1])
        parts = [slice(n_test), slice(n_test, None)][: len(self.scored)]
        estimates = [Estimate.of(tested.take(part), fold.decisions[part], error) for part in parts]
        return estimates, fold.seconds

    def _settled(self, params: Params) -> Params:
        """With gamma and the class weights as the training rows alone make them."""
        task, training = self.data.task, slice(len(self.data.splits[0].train))
        if params.class_weight is not None:
            labels = task.classes[task.y[training]]
            weights = compute_class_weight(params.class_weight, classes=task.classes, y=labels)
            if not (np.isfinite(weights) & (weights > 0)).all():
                raise NotUnderstood("a class has no positive weight")
            params = replace(
                params, class_weight=dict(zip(task.classes.tolist(), weights, strict=True))
            )
        return params.with_numeric_gamma(self.data.X[training], self.data.n_features)

    def _kernel_size(self, params: Params) -> float:
        kernel = params.formula
        return 1.0 if kernel.distance_power else kernel.bound(self._squared_norm)

    @cached_property
    def _squared_norm(self) -> float:
        return typical_norm(self.data.X)


def _data(candidate: Candidate, parts: list[Rows]) -> Data:
    """The first part is the training rows."""
    matrices, targets = zip(*(_checked(*part) for part in parts), strict=True)
    if len({sparse.issparse(X) for X in matrices}) > 1:
        raise NotUnderstood("some rows are sparse and others dense")
    X = sparse.vstack(matrices, "csr") if sparse.issparse(matrices[0]) else np.vstack(matrices)
    task, rows = _task(candidate.svm, targets), np.arange(X.shape[0])
    split = Split(*np.split(rows, [len(targets[0])]))
    examples = TrainingRows.of(matrices[0], task.take(split.train), Workers())
    transforms, _ = fit_transforms(candidate.params.recipe, matrices[0], examples)
    return Data(transformed(X, transforms), task, rows, len(rows), splits=[split])


def _checked(X: Any, y: Any) -> tuple[Features, Labels]:
    if np.ndim(y) != 1 or table_unless_numbers(X) is not None:
        raise NotUnderstood("the SVM gets more than plain numbers and one target")
    rows, y = check_X_y(X, y, accept_sparse="csr", accept_large_sparse=False, dtype=np.float64)
    if is_frame(X) and has_missing_codes(rows):
        raise NotUnderstood("the SVM reads some of the numbers as missing values")
    return canonical(rows), y


def _task(svm: Any, targets: tuple[Labels, ...]) -> Task:
    y = np.concatenate(targets)
    if not is_classifier(svm):
        return Regression(check_array(y, ensure_2d=False, dtype=np.float64), np.ones(len(y)))
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if not 2 <= len(classes) == len(np.unique(targets[0])):
        raise NotUnderstood("a fold's training rows lack a class")
    return Classification(codes, np.ones(len(y)), classes)
