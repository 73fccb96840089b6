"""What every estimator that searches has: a checkpoint, a client and its attributes."""

import os
from collections.abc import Callable
from typing import Any

from svmtune.estimators.bare.estimator import Bare
from svmtune.runtime.clock import working_clock
from svmtune.runtime.messages import Diagnostic, warn
from svmtune.tuning.trial import SearchResult, Trial


class BareSearch(Bare):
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
        self._require_fit()
        return self._result

    @property
    def _best(self) -> Any:
        self._require_fit()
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
