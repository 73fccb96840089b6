"""What the estimators share: scikit-learn's protocol, and its checks of a user's arrays."""

from collections import Counter
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar, cast

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from svmtune.data.cells import listed, spellings_by_category
from svmtune.data.dataset import Dataset
from svmtune.data.layout import TableLayout
from svmtune.estimators.inputs import FitInputs
from svmtune.estimators.parameters import is_precomputed
from svmtune.export.record import Fitted
from svmtune.model.model import Model
from svmtune.runtime.arrays import Features, Labels, is_sparse
from svmtune.runtime.messages import SvmtuneWarning, warn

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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed({"kernel": self.kernel})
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
        forget_fit(self)
        _warn_of_shuffled_index(X, y)
        if is_table:
            validate_data(self, X, y, skip_check_array=True)
            X, y = check_X_y(np.zeros((len(X), 1)), y, estimator=self, multi_output=multi_output)
        else:
            rules = self._array_rules(X)
            X, y = validate_data(self, X, y, dtype=_KEPT_TYPES, multi_output=multi_output, **rules)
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
        is_square = is_precomputed({"kernel": self.kernel})
        finite = is_square or is_sparse(X) or "allow-nan"
        return {"accept_sparse": not is_square and "csr", "ensure_all_finite": finite}

    def _show_inputs(self, model: Model) -> None:
        self.n_features_in_ = model.n_inputs
        if model.names is not None:
            self.feature_names_in_ = np.array(model.names, dtype=object)

    def _with_inputs(self, fitted: Fitted) -> Fitted:
        """Tell a new model the columns that `fit` was given, before any were encoded."""
        names = vars(self).get("feature_names_in_")
        return fitted.with_model(
            n_inputs=self.n_features_in_, names=None if names is None else tuple(names)
        )


def record_of(estimator: Any, caller: str) -> Fitted:
    """The record of a fitted estimator that a user gave to the function named `caller`."""
    if hasattr(estimator, "fit"):
        check_is_fitted(estimator)
    if not isinstance(estimator, Estimator):  # Such as a grid search around one of ours.
        estimator = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(estimator, Estimator):
        found = type(estimator).__name__
        raise TypeError(f"{caller} takes one of svmtune's SVMs or tuners; got {found}.")
    return estimator._record()


def forget_fit(estimator: BaseEstimator) -> None:
    """So that a fit that fails cannot leave an old model beside the new data's width and names."""
    for name in "_model", "_result", "best_estimator_", "layout_", "classes_", "class_weight_":
        vars(estimator).pop(name, None)


def _warn_of_shuffled_index(X: Any, y: Any) -> None:
    if not (hasattr(X, "iloc") and hasattr(y, "iloc")) or X.index.equals(y.index):
        return
    if len(X) == len(y) and set(X.index) == set(y.index):
        warn(
            "y has the index of X in another order, and rows are paired by position. "
            "To pair them by their index, pass y.loc[X.index]."
        )


def _warn_of_label_spellings(y: Labels) -> None:
    if (labels := np.asarray(y)).dtype.kind not in "OU":
        return
    counts = Counter(label for label in labels.ravel().tolist() if isinstance(label, str))
    alike = [cells for cells in spellings_by_category(counts).values() if len(cells) > 1]
    if alike:
        warn(
            f"y has labels that differ only in spelling, and each is a class of its own: "
            f"{listed([label for cells in alike for label in sorted(cells)])}. "
            "If they are one class, spell them alike."
        )
