"""The SVMs that are set by nu, a share of the rows: `NuSVC`, `NuSVR` and `OneClassSVM`."""

import math
from dataclasses import replace
from decimal import ROUND_DOWN, Context
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import _num_samples

from svmtune.estimators.svc import SVC
from svmtune.estimators.svm import BaseSVM
from svmtune.estimators.svr import SVR
from svmtune.model.kernels import kernel_of
from svmtune.runtime.arrays import Floats, Labels
from svmtune.training.classes import NuClassification, NuRegression, OneClass
from svmtune.training.data import Data
from svmtune.training.params import ClassWeight

_ROUNDING = 1e-12


class _NuSVM(BaseSVM):
    nu: float


class NuSVC(_NuSVM, SVC):
    """An `SVC` whose C is whatever gives a certain share of support vectors.

    Parameters
    ----------
    nu : float
        In each pair of classes, at most this share of the rows violate the margin, and at least
        this share are support vectors. It cannot exceed twice the smaller class's share.
    class_weight : dict, "balanced" or None
        Multiplies the rows' weights class by class. With "balanced", every nu is feasible.
    tol : float
        The largest KKT gap that counts as solved, in units of the margin.

    The other parameters, and the attributes, are those of `SVC`.
    """

    _EASIER = "raise nu, since classes that overlap by more than nu have no margin"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        class_weight: ClassWeight = None,
        probability: bool = False,
        threshold: float = 0.0,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        scale: str | None = None,
        sharpness: float = 0.0,
        memory_limit: float | str | None = None,
        n_jobs: int | None = None,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        random_state: Any = None,
    ) -> None:
        _keep_arguments(**locals())

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> Data:
        data = super()._training_data(X, y, sample_weight)
        task = NuClassification(data.task.y, data.task.weights, data.task.classes)
        check_nu_is_feasible(self.nu, task, self.class_weight)
        return replace(data, task=task)


def check_nu_is_feasible(nu: float, task: NuClassification, class_weight: ClassWeight) -> None:
    largest, pair = task.largest_nu(class_weight)
    if nu > (limit := largest + _ROUNDING):
        first, second = task.classes[pair].tolist()
        shown = Context(4, ROUND_DOWN).create_decimal(limit).normalize()
        raise ValueError(
            f"nu={nu:g} is infeasible, since the classes {first!r} and {second!r} differ too much "
            f"in size. The largest feasible nu is {shown:f}."
        )


class NuSVR(_NuSVM, SVR):
    """An `SVR` whose epsilon is whatever gives a certain share of support vectors.

    Parameters
    ----------
    nu : float
        At most this share of the rows lie outside the tube. Unless the tube shrinks to nothing,
        at least this share are support vectors.

    The other parameters, and the attributes, are those of `SVR`. C must be finite.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_iter: int = -1,
        scale: str | None = None,
        sharpness: float = 0.0,
        memory_limit: float | str | None = None,
        n_jobs: int | None = None,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
    ) -> None:
        _keep_arguments(**locals())

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> Data:
        if math.isinf(self.C):
            raise ValueError("C must be finite where nu is given, since nu is a share of it.")
        data = super()._training_data(X, y, sample_weight)
        return replace(data, task=NuRegression(data.task.y, data.task.weights))


class OneClassSVM(OutlierMixin, _NuSVM):  # type: ignore[misc]
    """Learns where unlabelled rows lie, and tells inliers (1) from outliers (-1).

    Parameters
    ----------
    nu : float
        At most this share of the training rows are outliers, and at least this share are support
        vectors.
    kernel, degree, gamma, coef0, tol, max_iter, scale, memory_limit, n_jobs
        As for `SVC`. So are `shrinking`, `cache_size` and `verbose`, which change nothing.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, offset_, coef_, n_iter_
        As in scikit-learn, and so are `fit_status_` and `shape_fit_`.
    status_, kkt_gap_, primal_objective_, dual_objective_
        As for `SVC`.
    """

    _TASK = "outliers"
    _EASIER = "raise tol"
    sharpness = 0.0  # It needs labels.

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_iter: int = -1,
        scale: str | None = None,
        memory_limit: float | str | None = None,
        n_jobs: int | None = None,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
    ) -> None:
        _keep_arguments(**locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on an array, a sparse matrix or a frame. `y` is ignored."""
        params = self._checked_params()
        data = self._training_data(X, y, sample_weight)
        self._adopt(self._train(data, params), data)
        return self

    def predict(self, X: Any) -> Labels:
        """1 for each inlier, and -1 for each outlier."""
        return self._from_decisions(X, self._fitted.output.predict)

    def decision_function(self, X: Any) -> Floats:
        """A value for each row, which is negative for an outlier."""
        return self._from_decisions(X, lambda decisions: decisions[:, 0])

    def score_samples(self, X: Any) -> Floats:
        """`decision_function` plus `offset_`. The lower it is, the more unusual is the row."""
        return self.decision_function(X) + self.offset_

    @property
    def offset_(self) -> Floats:
        """The score of a row on the boundary."""
        return -self.intercept_

    @property
    def n_iter_(self) -> Any:
        """The SMO steps taken."""
        return int(self._fitted.report.steps[0])

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> Data:
        if kernel_of(self.kernel).is_learned:
            raise ValueError('kernel="learned" learns from labels, and a one-class SVM has none.')
        data = super()._training_data(X, np.ones(_num_samples(X)), sample_weight)
        return replace(data, task=OneClass(data.task.y, data.task.weights))


def _keep_arguments(self: BaseSVM, **arguments: Any) -> None:
    """All that scikit-learn lets a constructor do."""
    for name, value in arguments.items():
        setattr(self, name, value)
