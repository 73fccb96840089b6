"""scikit-learn's protocol, and the SVMs with fixed parameters.

docs/api.md describes every parameter and attribute.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, RegressorMixin, is_classifier
from sklearn.metrics import f1_score
from sklearn.utils import Tags, check_array, check_X_y
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import _num_samples, check_is_fitted, validate_data

from svmtune.data.cells import listed, spellings_by_category
from svmtune.data.dataset import Dataset
from svmtune.data.layout import Layout, TableLayout
from svmtune.estimators.fitting import fit_svm, warn_of_solve
from svmtune.estimators.inputs import FitInputs, is_precomputed, typed_labels
from svmtune.export.record import Fitted
from svmtune.model.explanation import feature_effects, shares_of
from svmtune.model.model import Compression, Model, Status
from svmtune.model.output import BestClass, Classes
from svmtune.runtime.arrays import Features, Floats, Indices, Labels, is_sparse
from svmtune.runtime.messages import SvmtuneWarning, warn
from svmtune.runtime.threads import start_workers
from svmtune.solver.evaluator import CompiledEvaluator
from svmtune.training.params import ClassWeight

Value = TypeVar("Value")

# An array of any other type becomes float64 at once.
_KEPT_TYPES = [np.float64, np.float32, np.float16, np.int64, np.int32, np.int16, np.uint8]


class ConvergenceWarning(SvmtuneWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """A filter on either base class catches it."""


class assignable(Generic[Value]):
    """A property that gives way to an assigned value, as subclasses of an estimator expect."""

    def __init__(self, getter: Callable[[Any], Value]) -> None:
        self._getter, self.__doc__ = getter, getter.__doc__

    def __get__(self, estimator: Any, owner: Any = None) -> Value:
        return cast(Value, self) if estimator is None else self._getter(estimator)


def _of_model(read: Callable[[Model], Value]) -> assignable[Value]:
    return assignable(lambda svm: read(svm._fitted))


class Estimator(BaseEstimator):  # type: ignore[misc]
    """The base of the SVMs and the tuners. Each is a dataclass whose fields are its parameters."""

    _KIND: ClassVar[str]
    """Its name in model files and checkpoints. A user's subclass inherits it."""

    kernel: Any

    def _record(self) -> Fitted:
        """The fitted model with its parameters, as saving, exporting and reports take it."""
        raise NotImplementedError

    def onnx_shape_calculator(self) -> Callable[..., None]:
        """skl2onnx looks for this method on an estimator that it does not know."""
        from svmtune.export.onnx import set_shapes

        return partial(set_shapes, self._record().model)

    def onnx_converter(self) -> Callable[..., None]:
        """skl2onnx looks for this method too."""
        from svmtune.export.onnx import convert

        return partial(convert, self._record().model)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        tags.input_tags.sparse = tags.input_tags.allow_nan = not tags.input_tags.pairwise
        return tags

    def _parameters(self) -> dict[str, Any]:
        """Unlike `get_params`, these are ours even where a subclass has its own constructor."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def _inputs(self, X: Any, y: Any, weights: Any, groups: Any = None) -> FitInputs:
        X = X.rows_for_models() if isinstance(X, Dataset) else X
        return FitInputs(X, y, weights, groups, self._check_training)

    def _check_training(
        self, X: Any, y: Any, is_table: bool, multi_output: bool
    ) -> tuple[Any, Any, Labels | None]:
        """The checked X and y, and the columns' names. A table's cells are checked elsewhere."""
        forget_fit(self)
        _warn_of_shuffled_index(X, y)
        validate_data(self, X, y, skip_check_array=True)
        X = np.zeros((len(X), 1)) if is_table else X
        if not _are_plain_numbers(X, y):
            rules = self._array_rules(X) | {"dtype": _KEPT_TYPES, "multi_output": multi_output}
            X, y = check_X_y(X, y, estimator=self, **rules)
        if is_classifier(self):
            _warn_of_label_spellings(y)
        return X, y, vars(self).get("feature_names_in_")

    def _check_rows(self, model: Model, X: Any) -> Features:
        """Rows to predict, with scikit-learn's own errors and warnings."""
        if isinstance(model.layout, TableLayout) or model.takes_any_width:
            return check_array(X, dtype="numeric", input_name="X", **self._array_rules(X))
        return validate_data(self, X, reset=False, dtype="numeric", **self._array_rules(X))

    def _array_rules(self, X: Any) -> dict[str, Any]:
        """Only a dense matrix of features may have gaps."""
        is_square = is_precomputed(self.kernel)
        finite = is_square or is_sparse(X) or "allow-nan"
        return {"accept_sparse": not is_square and "csr", "ensure_all_finite": finite}

    def _show_inputs(self, model: Model) -> None:
        self.n_features_in_ = model.n_inputs
        if model.names is not None:
            self.feature_names_in_ = np.array(model.names, dtype=object)

    def _with_inputs(self, fitted: Fitted) -> Fitted:
        """Tell a new model the columns that `fit` was given, before any were encoded."""
        names = tuple(vars(self).get("feature_names_in_", ())) or None
        return fitted.with_model(n_inputs=self.n_features_in_, names=names)


def forget_fit(estimator: BaseEstimator) -> None:
    """So that a fit that fails cannot leave an old model beside the new data's width and names."""
    for name in "_model", "_result", "best_estimator_", "layout_", "classes_", "class_weight_":
        vars(estimator).pop(name, None)


def _are_plain_numbers(X: Any, y: Any) -> bool:
    """Whether `check_X_y` would pass them as they are. It takes far longer to say so."""
    if not (type(X) is type(y) is np.ndarray and X.dtype == float and y.dtype.kind in "biuf"):
        return False
    is_shaped = X.ndim == 2 and X.size > 0 and y.shape == X.shape[:1]
    return is_shaped and bool(np.isfinite([X.min(), X.max(), y.min(), y.max()]).all())


def _warn_of_shuffled_index(X: Any, y: Any) -> None:
    if not (hasattr(X, "iloc") and hasattr(y, "iloc")) or X.index.equals(y.index):
        return
    if len(X) == len(y) and set(X.index) == set(y.index):
        warn(
            "y has the index of X in another order, and rows are paired by position. "
            "To pair them by their index, pass y.loc[X.index]."
        )


def _warn_of_label_spellings(y: Labels) -> None:
    if y.dtype.kind not in "OU" or not isinstance(y.flat[0], str):
        return
    counts = Counter(y.ravel().tolist())  # Then only the distinct labels need a test.
    counts = Counter({label: counts[label] for label in counts if isinstance(label, str)})
    alike = [cells for cells in spellings_by_category(counts).values() if len(cells) > 1]
    if alike:
        warn(
            f"y has labels that differ only in spelling, and each is a class of its own: "
            f"{listed([label for cells in alike for label in sorted(cells)])}. "
            "If they are one class, spell them alike."
        )


def _one_or_each(figures: Floats) -> float | Floats:
    return float(figures[0]) if len(figures) == 1 else figures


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

    support_ = _of_model(lambda model: model.support.astype(np.int32))
    support_vectors_ = _of_model(lambda model: model.support_vectors)
    n_support_ = _of_model(lambda model: model.function.group_sizes.astype(np.int32))
    feature_weights_ = _of_model(lambda model: model.feature_weights())
    status_ = _of_model(lambda model: model.report.status.value)
    fit_status_ = _of_model(lambda model: int(model.report.status is not Status.SOLVED))
    kkt_gap_ = _of_model(lambda model: float(model.report.kkt_gaps.max()))
    margin_ = _of_model(lambda model: _one_or_each(model.report.margins))
    primal_objective_ = _of_model(lambda model: _one_or_each(model.report.primal_objectives))
    dual_objective_ = _of_model(lambda model: _one_or_each(model.report.dual_objectives))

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
            used = {column.name: column.description for column in layout.features}
            others = (column for column in layout.columns if column.role != "target")
            return {column.name: used.get(column.name, "left out") for column in others}
        numbered = (f"column {place + 1}" for place in range(model.n_inputs))
        return dict.fromkeys(model.names or numbered, "numbers")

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


@dataclass(eq=False, repr=False)
class _ByC(BaseSVM):
    C: float = 1.0
    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    _: KW_ONLY
    least_squares: bool = False
    solver: str = "exact"


@dataclass(eq=False, repr=False, kw_only=True)
class _ByNu(BaseSVM):
    nu: float = 0.5
    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0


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

    classes_ = _of_model(lambda model: cast(Classes, model.output).labels)
    class_weight_ = _of_model(lambda model: cast(Classes, model.output).weights)

    def decision_function(self, X: Any) -> Floats:
        """For two classes, a value that is positive for `classes_[1]`. Else as in scikit-learn.

        With `probability=True` the values are log-odds, or for more classes log-probabilities.
        """
        by_pair = self.decision_function_shape == "ovo"
        return self._ask(partial(Model.decision_function, by_pair=by_pair), X)

    @available_if(has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class in `classes_`, for each row."""
        return np.asarray(np.exp(self.predict_log_proba(X)))

    @available_if(has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        if not self._fitted.has_probabilities:
            raise exceptions.NotFittedError(
                "This model was fitted with probability=False. Fit it again."
            )
        return self._ask(Model.log_probabilities, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on these rows."""
        return float(super().score(X, typed_labels(y), sample_weight))

    @property
    def _fitted(self) -> Model:
        """`break_ties` and `classes_` may be set after the fit, and then still apply."""
        model = super()._fitted
        if "classes_" in vars(self) and isinstance(model.output, Classes):
            model = replace(model, output=replace(model.output, labels=self.classes_))
        if self.break_ties != model.breaks_ties:
            model = replace(model, breaks_ties=bool(self.break_ties))
        return model


@dataclass(eq=False, repr=False, kw_only=True)
class SVC(_Classifier, _ByC):
    """scikit-learn's `SVC` on our solver, with scaling, more kernels and a low-rank solver."""

    _KIND = "SVC"

    multi_class: str = "ovo"


@dataclass(eq=False, repr=False, kw_only=True)
class NuSVC(_Classifier, _ByNu):
    """An `SVC` whose C is whatever gives a certain share, `nu`, of support vectors."""

    _KIND = "NuSVC"


@dataclass(eq=False, repr=False, kw_only=True)
class SVR(RegressorMixin, _ByC):  # type: ignore[misc]
    """scikit-learn's `SVR` on our solver, with scaling, more kernels and a low-rank solver."""

    _KIND = "SVR"

    epsilon: float = 0.1
    log_target: bool = False
    bounded: bool = False
    positive: bool = False
    trend: bool = False
    sharpness: float = 0.0


@dataclass(eq=False, repr=False, kw_only=True)
class NuSVR(RegressorMixin, _ByNu):  # type: ignore[misc]
    """An `SVR` whose epsilon is whatever gives a certain share, `nu`, of support vectors."""

    _KIND = "NuSVR"

    C: float = 1.0
    sharpness: float = 0.0


class OneClassSVM(OutlierMixin, _ByNu):  # type: ignore[misc]
    """Learns where unlabelled rows lie, and predicts 1 for an inlier and -1 for an outlier."""

    _KIND = "OneClassSVM"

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
