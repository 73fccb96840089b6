"""What every estimator that searches has: a score, a callback, a client and its results."""

import copy
import os
from collections.abc import Callable
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring
from sklearn.utils.validation import check_is_fitted

from svmtune.estimators.inputs import typed_labels
from svmtune.estimators.parameters import check_parameters
from svmtune.estimators.scorers import declines_weights, model_scorer, named_scorers, one_number
from svmtune.runtime.clock import working_clock
from svmtune.runtime.messages import Diagnostic, warn
from svmtune.tuning.trial import SearchResult, Trial


class BaseSearch(BaseEstimator):  # type: ignore[misc]
    _REPORTED: tuple[str, ...]
    """What `callback` is told of a trial, besides its parameters."""
    _clock: Callable[[], float] = staticmethod(working_clock)

    scoring: Any
    refit: Any
    checkpoint: str | os.PathLike[str] | None
    callback: Callable[[dict[str, Any]], object] | None
    client: Any
    best_estimator_: Any
    _result: SearchResult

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

    def _report(self, trial: Trial) -> None:
        if self.callback is not None:
            figures = {name: getattr(trial, name) for name in self._REPORTED}
            self.callback({"params": dict(trial.params)} | figures)

    def _adopt(self, result: SearchResult) -> None:
        self._result = result
        for diagnostic in result.diagnostics:
            warn(diagnostic.message)

    @property
    def _outcome(self) -> SearchResult:
        check_is_fitted(self)
        return self._result

    @property
    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    @property
    def best_params_(self) -> dict[str, Any]:
        """The chosen point."""
        return dict(self._outcome.best.params)

    @property
    def best_score_(self) -> float:
        """The chosen point's cross-validated score, which choosing it makes a little optimistic."""
        return self._outcome.best.score

    @property
    def best_index_(self) -> int:
        """The chosen point's row in `cv_results_`."""
        return self._outcome.best_index

    @property
    def cv_results_(self) -> dict[str, Any]:
        """Every point that was tried, in order, as columns for a DataFrame."""
        return self._outcome.table()

    @property
    def n_evals_(self) -> int:
        return len(self._outcome.trials)

    @property
    def n_splits_(self) -> int:
        return len(self._outcome.best.fit_seconds)

    @property
    def stop_reason_(self) -> str:
        """One of "finished", "max_evals", "time_budget", "callback" and "interrupted"."""
        return self._outcome.stop_reason

    @property
    def best_score_error_(self) -> float:
        """The standard error of `best_score_`, from the spread between the folds."""
        return self._outcome.best.standard_error

    @property
    def diagnostics_(self) -> list[Diagnostic]:
        """What deserves a second look, each with a `code` and a `message` that says what to do."""
        return list(self._outcome.diagnostics)
