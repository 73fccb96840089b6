"""The base of the public estimators that search."""

import copy
from collections.abc import Callable
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring

from svmtune.estimators.bare.searched import BareSearch
from svmtune.estimators.estimator import Estimator
from svmtune.estimators.inputs import typed_labels
from svmtune.estimators.parameters import check_parameters
from svmtune.estimators.scorers import declines_weights, model_scorer, named_scorers, one_number


class BaseSearch(Estimator, BareSearch):
    # Like a grouped splitter, a search always wants the groups that are being routed.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The score that steered the search, so that it compares with `best_score_`."""
        scorer = self._steering_scorer()
        is_weighted = sample_weight is not None and not declines_weights(scorer)
        weights = {"sample_weight": sample_weight} if is_weighted else {}
        return one_number(scorer(self._best, X, typed_labels(y), **weights))

    def _steering_scorer(self) -> Callable[..., float]:
        scorer = next(iter(named_scorers(self.scoring, self.refit).values()))
        check_parameters({"scoring": scorer})
        if scorer is not None:
            scorer = model_scorer(scorer, getattr(self._best, "classes_", None))
        checked: Callable[..., float] = check_scoring(self._best, scorer)
        return checked

    def __sklearn_clone__(self) -> Self:
        """A client is a connection, so a clone shares it and a pickle leaves it out."""
        twin: Self = BaseEstimator.__sklearn_clone__(copy.copy(self))
        twin.client = self.client
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state if isinstance(self.client, str) else state | {"client": None}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_result")
