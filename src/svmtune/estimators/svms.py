"""The SVMs with fixed parameters. docs/api.md describes every parameter and attribute."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
from sklearn.base import ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import _num_samples, check_is_fitted

from svmtune.data.layout import Layout, TableLayout
from svmtune.estimators.base import ConvergenceWarning, Estimator, assignable
from svmtune.estimators.fitting import fit_svm, warn_of_solve
from svmtune.estimators.inputs import typed_labels
from svmtune.export.record import Fitted
from svmtune.model.explanation import feature_effects, shares_of
from svmtune.model.model import Compression, Model, Status
from svmtune.model.output import BestClass, Classes
from svmtune.runtime.arrays import Features, Floats, Indices, Labels
from svmtune.runtime.threads import start_workers
from svmtune.solver.evaluator import CompiledEvaluator
from svmtune.training.params import ClassWeight


@dataclass(eq=False, repr=False, kw_only=True)
class BaseSVM(Estimator):
    tol: float = 1e-3
    max_iter: int = -1
    scale: str | None = None
    memory_limit: float | str | None = None
    n_jobs: int | None = None
    shrinking: bool = True
    cache_size: float = 200
    verbose: bool | int = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on an array, a sparse matrix or a frame. A weight of 0 removes a row."""
        fitted = fit_svm(self._KIND, self._parameters(), self._inputs(X, y, sample_weight))
        self._adopt(self._with_inputs(fitted))
        warn_of_solve(fitted, ConvergenceWarning)
        return self

    def predict(self, X: Any) -> Labels:
        """The label or the value of each row."""
        return self._ask(Model.predict, X)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _adopt(self, fitted: Fitted) -> Self:
        self._model, self.shape_fit_ = fitted.model, (fitted.n_rows, fitted.model.width)
        self._show_inputs(fitted.model)
        return self

    def _record(self) -> Fitted:
        model = self._fitted
        if "layout_" in vars(self):
            model = replace(model, layout=self.layout_)
        return Fitted(self._KIND, self._parameters(), model, self.shape_fit_[0])

    def _ask(self, method: Callable[..., Labels], X: Any) -> Labels:
        """Call one of the model's predicting methods, on this estimator's threads."""
        model = self._fitted
        with start_workers(self.n_jobs) as workers:
            return method(model, X, CompiledEvaluator(workers), partial(self._check_rows, model))

    @property
    def _fitted(self) -> Model:
        check_is_fitted(self)
        return self._model

    @property
    def _sign(self) -> float:
        """With more than two classes, scikit-learn's positive side is a pair's first class."""
        model = self._fitted
        is_by_pair = isinstance(model.output, Classes) and not isinstance(model.output, BestClass)
        return -1.0 if is_by_pair and len(model.function.intercepts) > 1 else 1.0

    @property
    def support_(self) -> Indices:
        """The support vectors' row numbers, grouped by class."""
        return self._fitted.support.astype(np.int32)

    @property
    def support_vectors_(self) -> Features:
        """The support vectors as they were given: `X[support_]`."""
        return self._fitted.support_vectors

    @property
    def n_support_(self) -> Indices:
        """The number of support vectors of each class."""
        return self._fitted.function.group_sizes.astype(np.int32)

    @property
    def dual_coef_(self) -> Floats:
        """The support vectors' coefficients, laid out as in scikit-learn."""
        return self._sign * self._fitted.function.coefficients

    @property
    def intercept_(self) -> Floats:
        """The constant in each decision function. For the linear kernel it goes with `coef_`."""
        plane = self._fitted.plane()
        return self._sign * (plane[1] if plane else self._model.function.constants())

    @property
    def coef_(self) -> Floats:
        """The linear kernel's weights, in the units of the features as they were given."""
        if plane := self._fitted.plane():
            return self._sign * plane[0]
        ranks = ", and not on the features' ranks" * self._model.function.kernel.is_linear
        raise AttributeError(f"coef_ is only available when using a linear kernel{ranks}")

    @property
    def compression_(self) -> Compression:
        """For a model that `compress` made: its size, and how it compares with the original."""
        if (compression := self._fitted.compression) is None:
            raise AttributeError("This model was not compressed.")
        return compression

    @assignable
    def layout_(self) -> Layout:
        """How a table or a file becomes this model's features, if it was trained on one."""
        if (layout := self._fitted.layout) is None:
            raise AttributeError("This model was trained on plain numbers, and has no layout.")
        return layout

    @property
    def columns_(self) -> dict[str, str]:
        """What was done with each column of the training table, in words."""
        model = self._fitted
        if model.columns is not None:
            return dict(model.columns)
        if isinstance(layout := model.layout, TableLayout):
            used = {column.name: column.description[0] for column in layout.features}
            others = (column for column in layout.columns if column.role != "target")
            return {column.name: used.get(column.name, "left out") for column in others}
        numbered = (f"column {place + 1}" for place in range(model.n_inputs))
        return dict.fromkeys(model.names or numbered, "numbers")

    @property
    def feature_weights_(self) -> Floats | None:
        """What each scaled feature is multiplied by, or None if `sharpness` is 0."""
        return self._fitted.feature_weights()

    @property
    def feature_importances_(self) -> Floats:
        """For each of `columns_`, its share of the effect on the decisions. They sum to 1."""
        if (effects := feature_effects(self._fitted)) is None:
            raise AttributeError("feature_importances_ needs a kernel that svmtune computes.")
        if isinstance(layout := self._model.layout, TableLayout):
            by_column = layout.summed_by_column(effects)
            effects = np.array([by_column.get(name, 0.0) for name in self.columns_])
        return shares_of(effects)

    @property
    def n_iter_(self) -> int | Indices:
        """The SMO steps taken: for each pair of classes, for each output, or as one number."""
        model = self._fitted
        is_single = model.task != "classification" and model.n_outputs == 1
        return int(model.report.steps[0]) if is_single else model.report.steps

    @property
    def status_(self) -> str:
        """One of "solved", "work limit" and "precision limit"."""
        return self._fitted.report.status.value

    @property
    def fit_status_(self) -> int:
        """0 if solved and 1 if not, as in scikit-learn."""
        return int(self._fitted.report.status is not Status.SOLVED)

    @property
    def kkt_gap_(self) -> float:
        """The largest violation of the optimality conditions, on float64 kernel values."""
        return float(self._fitted.report.kkt_gaps.max())

    @property
    def margin_(self) -> float | Floats:
        """1 / |w|, from the boundary to the margin's edge. Between the classes it is twice this."""
        return _one_or_each(self._fitted.report.margins)

    @property
    def primal_objective_(self) -> float | Floats:
        """|w|^2 / 2 + C * sum(slacks)."""
        return _one_or_each(self._fitted.report.primal_objectives)

    @property
    def dual_objective_(self) -> float | Floats:
        """sum(a) - a'Qa / 2, which meets the primal objective at the optimum."""
        return _one_or_each(self._fitted.report.dual_objectives)


def _one_or_each(figures: Floats) -> float | Floats:
    return float(figures[0]) if len(figures) == 1 else figures


def has_probabilities(estimator: Any) -> bool:
    if not estimator.probability:
        raise AttributeError("Probabilities need probability=True.")
    return True


@dataclass(eq=False, repr=False, kw_only=True)
class _Classifier(ClassifierMixin, BaseSVM):  # type: ignore[misc]
    class_weight: ClassWeight = None
    probability: bool = False
    threshold: float = 0.0
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    sharpness: float = 0.0
    random_state: Any = None

    def decision_function(self, X: Any) -> Floats:
        """For two classes, a value that is positive for `classes_[1]`. Else as in scikit-learn.

        With `probability=True` the values are log-odds, or for more classes log-probabilities.
        """
        by_pair = self.decision_function_shape == "ovo"
        return self._ask(partial(Model.decision_function, by_pair=by_pair), X)

    @available_if(has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class in `classes_`, for each row."""
        return np.asarray(np.exp(self._log_probabilities(X)))

    @available_if(has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return self._log_probabilities(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on these rows."""
        return float(super().score(X, typed_labels(y), sample_weight))

    @assignable
    def classes_(self) -> Labels:
        return cast(Classes, self._fitted.output).labels

    @assignable
    def class_weight_(self) -> Floats:
        return cast(Classes, self._fitted.output).weights

    def _log_probabilities(self, X: Any) -> Floats:
        if not self._fitted.has_probabilities:
            raise NotFittedError("This model was fitted with probability=False. Fit it again.")
        return self._ask(Model.log_probabilities, X)

    @property
    def _fitted(self) -> Model:
        """`break_ties` and `classes_` may be set after the fit, and then still apply."""
        model = super()._fitted
        if "classes_" in vars(self) and isinstance(model.output, Classes):
            model = replace(model, output=replace(model.output, labels=self.classes_))
        if self.break_ties != model.breaks_ties:
            model = replace(model, breaks_ties=bool(self.break_ties))
        return model


@dataclass(eq=False, repr=False)
class SVC(_Classifier):
    """A support vector classifier with scikit-learn's interface, on svmtune's own solver.

    It adds scaling, more kernels and a low-rank solver. docs/api.md describes the parameters.
    """

    _KIND = "SVC"

    C: float = 1.0
    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    _: KW_ONLY
    multi_class: str = "ovo"
    least_squares: bool = False
    solver: str = "exact"


@dataclass(eq=False, repr=False, kw_only=True)
class NuSVC(_Classifier):
    """An `SVC` whose C is whatever gives a certain share, `nu`, of support vectors."""

    _KIND = "NuSVC"

    nu: float = 0.5
    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0


@dataclass(eq=False, repr=False)
class SVR(RegressorMixin, BaseSVM):  # type: ignore[misc]
    """Epsilon-insensitive regression with scikit-learn's interface, on svmtune's own solver.

    docs/api.md describes the parameters.
    """

    _KIND = "SVR"

    C: float = 1.0
    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    _: KW_ONLY
    epsilon: float = 0.1
    least_squares: bool = False
    log_target: bool = False
    bounded: bool = False
    trend: bool = False
    sharpness: float = 0.0
    solver: str = "exact"


@dataclass(eq=False, repr=False, kw_only=True)
class NuSVR(RegressorMixin, BaseSVM):  # type: ignore[misc]
    """An `SVR` whose epsilon is whatever gives a certain share, `nu`, of support vectors."""

    _KIND = "NuSVR"

    nu: float = 0.5
    C: float = 1.0
    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    sharpness: float = 0.0


@dataclass(eq=False, repr=False, kw_only=True)
class OneClassSVM(OutlierMixin, BaseSVM):  # type: ignore[misc]
    """Learns where unlabelled rows lie, and predicts 1 for an inlier and -1 for an outlier."""

    _KIND = "OneClassSVM"

    nu: float = 0.5
    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on an array, a sparse matrix or a frame. `y` is ignored."""
        return super().fit(X, np.ones(_num_samples(X)), sample_weight)

    def decision_function(self, X: Any) -> Floats:
        """A value for each row, which is negative for an outlier."""
        return self._ask(Model.decision_function, X)

    def score_samples(self, X: Any) -> Floats:
        """`decision_function` plus `offset_`. The lower it is, the more unusual is the row."""
        return self.decision_function(X) + self.offset_

    @property
    def offset_(self) -> Floats:
        """The score of a row on the boundary."""
        return -self.intercept_


class MultiLabelSVC(SVC):
    """What `TunedSVC` fits to several columns of 0 and 1: an SVM for each, with one kernel."""

    _KIND = "MultiLabelSVC"

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """F1, over all pairs of a row and a label."""
        options = {"average": "micro", "zero_division": 0, "sample_weight": sample_weight}
        return float(f1_score(typed_labels(y), self.predict(X), **options))

    @assignable
    def classes_(self) -> Labels:
        """The labels' numbers, as in scikit-learn."""
        return np.arange(self._fitted.n_outputs)

    @assignable
    def class_weight_(self) -> Floats:
        raise AttributeError("Each label has class weights of its own, and they are not kept.")


class MultiTargetSVR(SVR):
    """What `TunedSVR` fits to several columns: an SVM for each, with one kernel.

    C, epsilon, tol and the coefficients are in units of each column's standard deviation, and
    `predict` is in the targets' own.
    """

    _KIND = "MultiTargetSVR"


SVMS: dict[str, type[BaseSVM]] = {
    svm._KIND: svm for svm in (SVC, SVR, NuSVC, NuSVR, OneClassSVM, MultiLabelSVC, MultiTargetSVR)
}


def svm_from(fitted: Fitted) -> BaseSVM:
    return SVMS[fitted.kind](**fitted.params)._adopt(fitted)
