"""What scikit-learn adds to every bare estimator: its protocol, and its checks of users' input."""

from typing import Any

from sklearn import exceptions
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted, validate_data

from svmtune.estimators.label_warnings import warn_of_label_spellings, warn_of_shuffled_index
from svmtune.runtime.messages import SvmtuneWarning


class ConvergenceWarning(SvmtuneWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """Either of its bases filters it."""


class Estimator(BaseEstimator):  # type: ignore[misc]
    """It comes before the bare class among an estimator's bases."""

    def _checked_training(self, X: Any, y: Any, **rules: Any) -> tuple[Any, Any]:
        warn_of_shuffled_index(X, y)
        X, y = validate_data(self, X, y, **rules)
        if is_classifier(self):
            warn_of_label_spellings(y)
        return X, y

    def _checked_queries(self, X: Any, **rules: Any) -> Any:
        return validate_data(self, X, reset=False, **rules)

    def _require_fit(self) -> None:
        check_is_fitted(self)
