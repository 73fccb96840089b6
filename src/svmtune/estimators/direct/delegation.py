"""A search that answers as its best estimator does."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from sklearn.base import MetaEstimatorMixin
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from svmtune.estimators.searched import BaseSearch

_INHERITED_TAGS = (
    "estimator_type",
    "input_tags",
    "target_tags",
    "classifier_tags",
    "regressor_tags",
    "transformer_tags",
)


def _delegated(method: str) -> Any:
    """A method that exists only where the estimator's does, since callers ask with `hasattr`."""

    def exists(search: "DelegatingSearch") -> bool:
        search._require_refit()
        return bool(getattr(getattr(search, "best_estimator_", search.estimator), method))

    def call(self: "DelegatingSearch", X: Any) -> Any:
        answer: Callable[[Any], Any] = getattr(self._best, method)
        return answer(X)

    call.__name__, call.__doc__ = method, f"`best_estimator_.{method}`."
    return available_if(exists)(call)


class DelegatingSearch(MetaEstimatorMixin, BaseSearch):  # type: ignore[misc]
    estimator: Any

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")
    score_samples = _delegated("score_samples")
    transform = _delegated("transform")
    inverse_transform = _delegated("inverse_transform")

    @property
    def classes_(self) -> Any:
        return self._best.classes_

    @property
    def n_features_in_(self) -> Any:  # type: ignore[override]
        return self._best.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self._best.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), deepcopy(get_tags(self.estimator))
        for name in _INHERITED_TAGS:
            setattr(tags, name, getattr(inner, name))
        return tags

    @property
    def _best(self) -> Any:
        self._require_refit()
        return super()._best

    def _require_refit(self) -> None:
        if not self.refit:
            raise AttributeError("A search with refit=False keeps no model. It has best_params_.")
