"""The direct search around any estimator or Pipeline."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import joblib
import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import check_scoring
from sklearn.utils import get_tags, indexable

from svmtune.estimators.direct import metadata
from svmtune.estimators.direct.delegation import DelegatingSearch
from svmtune.estimators.direct.objective import EstimatorValidation
from svmtune.estimators.direct.plans import choices_in, plan_spaces, space_of
from svmtune.estimators.direct.splits import checked_splits, classification_of
from svmtune.estimators.experiment import Experiment
from svmtune.estimators.inputs import forget_fit
from svmtune.estimators.nested import NestedScore, search_inside
from svmtune.estimators.parameters import check_parameters, seed_of
from svmtune.estimators.space import tuning_method
from svmtune.runtime.messages import Diagnostic
from svmtune.runtime.threads import Resources, Workers
from svmtune.search import Grid
from svmtune.search.minimize import Method
from svmtune.training.data import Split
from svmtune.tuning.checkpoint import describe, fingerprint_of_splits, open_checkpoint
from svmtune.tuning.diagnosis import (
    diagnose_bounds,
    diagnose_flatness,
    diagnose_solves,
    one_class_only,
)
from svmtune.tuning.scoring import (
    model_scorer,
    named_scorers,
    one_number,
    score_of_splits,
    warn_if_unweighted,
)
from svmtune.tuning.search import Budget, Search
from svmtune.tuning.trial import FAILED, SearchResult, Trial

_GRID = Grid(points=5)


class DirectSearchCV(DelegatingSearch):
    """`GridSearchCV` with a direct search for its grid. Every step is fitted inside each fold.

    Parameters
    ----------
    estimator : an estimator or a Pipeline
    space : dict, or a list of dicts
        For each parameter, a `Range`, a list of values or one fixed value.
    method : {"mads", "coordinate", "gps", "grid"} or a method from `svmtune.search`
        "grid" tries every combination, with five values of each `Range`.
    scoring : str, scorer, list, dict or None
        As in `GridSearchCV`. None is the estimator's own `score`.
    refit : bool, str or function
        Whether to fit the chosen point on all rows. Of several scores, a name says which one
        steers; by default the first. A function of `cv_results_` returns the row to choose.
    cv : int, splitter or list of splits
        A number gives shuffled folds, stratified for a classifier, that keep `groups` together.
    start : dict, optional
        A point to try first. By default, the estimator's own values where the space has them.
    error_score : number or "raise"
        What `cv_results_` shows for a fit that fails. That point is never chosen.
    max_evals, time_budget : optional
        The most points to try, and the seconds after which no more are begun.
    checkpoint : path, optional
        A file that records each evaluation, from which the same call resumes.
    callback : function, optional
        Gets a dict of `params`, `score` and `status` after each point. It may raise
        `StopIteration` to end the search there.
    n_jobs : int or None
        joblib's workers, which share out a point's folds. None is one, as in scikit-learn.
    client : dask.distributed.Client or a scheduler's address, optional
        Its workers evaluate the points. The final fit is made here.
    random_state : int, RandomState or None
        Seeds the folds and the search, but not the estimator.

    Attributes
    ----------
    best_estimator_, best_params_, best_score_, best_index_, cv_results_, n_splits_, classes_
        As in `GridSearchCV`.
    best_score_error_, diagnostics_, n_evals_, stop_reason_
        As for `TunedSVC`.
    """

    _REPORTED = ("score", "status")

    def __init__(
        self,
        estimator: Any,
        space: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        method: Any = "mads",
        scoring: Any = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        cv: Any = 5,
        start: Mapping[str, Any] | None = None,
        error_score: float | str = math.nan,
        max_evals: int | None = None,
        time_budget: float | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        callback: Callable[[dict[str, Any]], object] | None = None,
        n_jobs: int | None = None,
        client: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.method = method
        self.scoring = scoring
        self.refit = refit
        self.cv = cv
        self.start = start
        self.error_score = error_score
        self.max_evals = max_evals
        self.time_budget = time_budget
        self.checkpoint = checkpoint
        self.callback = callback
        self.n_jobs = n_jobs
        self.client = client
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, and then fit the chosen point on all rows.

        `groups` goes to the folds, `sample_weight` to both fit and score, and the rest to the
        estimator's `fit`. With metadata routing on, each goes where it was requested.
        """
        forget_fit(self)
        experiment = self._experiment(X, y, params)
        budget = Budget(self.max_evals, self.time_budget, self._clock, awaits_a_score=True)
        seed = seed_of(self.random_state)
        plans = plan_spaces(self.space, self.start, self.estimator.get_params(), seed)
        splits, notes = checked_splits(experiment, self.cv, self._metric(), seed)
        raises = self.error_score == "raise"
        objective = EstimatorValidation(
            experiment, splits, choices_in(plans), raises, self.n_jobs, callable(self.refit)
        )
        # The estimator, and not the search, has the threads and the memory.
        resources = Resources(Workers(), memory=0)
        search = Search(
            objective, self._method(), _score_alone, seed, resources, budget, self._report
        )
        identity = {} if self.checkpoint is None else self._identity(experiment, splits, seed)
        with (
            open_checkpoint(self.checkpoint, identity) as checkpoint,
            search.running(checkpoint, self.client),
        ):
            search.explore(plans)

        result = self._result_of(search)
        if self.refit:
            model = experiment.candidate(result.best.params)
            model.fit(*((X,) if y is None else (X, y)), **experiment.metadata.fit)
            self.best_estimator_ = model
            notes += _diagnose_model(model, result, objective)
        if result.best.score != 1:
            notes += diagnose_flatness(search.trials)
        notes += diagnose_bounds(space_of(result.best.params, plans), result.best.params)
        notes += diagnose_solves(search.trials)
        self._adopt(replace(result, diagnostics=notes, seconds=budget.elapsed()))
        return self

    def score(self, X: Any, y: Any = None, **params: Any) -> float:  # type: ignore[override]
        """The score that steered the search, so that it compares with `best_score_`."""
        steering = next(iter(named_scorers(self.scoring, self.refit)))
        arguments = metadata.for_score(self, steering, params)
        arrays = (X,) if y is None else (X, y)
        return one_number(self._steering_scorer()(self._best, *arrays, **arguments))

    def nested_score(self, X: Any, y: Any = None, *, cv: Any = None, **params: Any) -> NestedScore:
        """Estimate the score on new rows, free of the optimism in `best_score_`.

        A copy of this search is fitted inside each split of `cv`, which by default is the search's
        own. `params` are as for `fit`. This search is left as it is.
        """
        experiment = self._experiment(X, y, params)
        seed = seed_of(self.random_state)
        splits, _ = checked_splits(experiment, self.cv if cv is None else cv, self._metric(), seed)
        return search_inside(self, experiment, splits, params)

    def get_metadata_routing(self) -> Any:
        """From `fit` to the estimator, the scorers and the splitter; from `score` to its scorer."""
        return metadata.router(self, self._scorers(None))

    def _check_settings(self) -> None:
        settings = self.get_params(deep=False)
        check_parameters(settings | {"refit": callable(self.refit) or self.refit})
        if not all(hasattr(self.estimator, name) for name in ("fit", "get_params")):
            raise ValueError(f"estimator must be a scikit-learn estimator; got {self.estimator!r}.")
        if not (isinstance(self.error_score, Real) or self.error_score == "raise"):
            raise ValueError(f'error_score must be a number or "raise"; got {self.error_score!r}.')

    def _experiment(self, X: Any, y: Any, params: Mapping[str, Any]) -> Experiment:
        self._check_settings()
        if y is None and get_tags(self).target_tags.required:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        X, y = indexable(X, y)
        task = classification_of(self.estimator, y)
        scorers = self._scorers(task.classes if task else None)
        if params.get("sample_weight") is not None and not metadata.is_routing():
            warn_if_unweighted(scorers)
        routed = metadata.for_fit(self, scorers, params)
        return Experiment(self.estimator, X, y, scorers, routed)

    def _scorers(self, classes: Any) -> metadata.Scorers:
        return {
            name: check_scoring(self.estimator) if scorer is None else model_scorer(scorer, classes)
            for name, scorer in named_scorers(self.scoring, self.refit).items()
        }

    def _metric(self) -> str:
        """What the score that steers measures, as far as that is known."""
        scorer = next(iter(named_scorers(self.scoring, self.refit).values()))
        if scorer is None and (is_classifier(self.estimator) or is_regressor(self.estimator)):
            return "accuracy" if is_classifier(self.estimator) else "r2"
        return scorer if isinstance(scorer, str) else "score"

    def _identity(
        self, experiment: Experiment, splits: Sequence[Split], seed: int
    ) -> dict[str, Any]:
        """What a checkpoint depends on. Budgets and threads may change on resuming."""
        settings = ("estimator", "space", "method", "scoring", "start")
        return {
            "the data": joblib.hash((experiment.X, experiment.y, experiment.metadata)),
            "the scores": describe(list(experiment.scorers)),
            "the folds": fingerprint_of_splits(splits),
            "random_state": seed,
            **{name: describe(getattr(self, name)) for name in settings},
        }

    def _method(self) -> Method:
        method = tuning_method(self.method)
        return _GRID if method == Grid() else method

    def _result_of(self, search: Search) -> SearchResult:
        result = SearchResult(
            [self._with_error_score(trial) for trial in search.trials],
            search.trials.index(search.leader()),
            search.stop_reason,
            self._metric(),
            baseline=math.nan,
            diagnostics=[],
        )
        if not callable(self.refit):
            return result
        row = self.refit(result.table())
        if not (isinstance(row, Integral) and 0 <= int(row) < len(result.trials)):
            raise ValueError(f"refit must return a row of cv_results_; got {row!r}.")
        return replace(result, best_index=int(row))

    def _with_error_score(self, trial: Trial) -> Trial:
        if trial.status != FAILED or isinstance(self.error_score, str):
            return trial
        scores = {
            name: score_of_splits(
                np.where(np.isnan(each.splits), self.error_score, each.splits).tolist()
            )
            for name, each in trial.scores.items()
        }
        return replace(trial, scores=scores)


def _diagnose_model(
    model: Any, result: SearchResult, objective: EstimatorValidation
) -> Iterator[Diagnostic]:
    if hasattr(model, "predict") and classification_of(model, objective.experiment.y):
        predicted = np.unique(model.predict(objective.experiment.X)).tolist()
        if len(predicted) == 1:
            baseline = objective.baseline(result.metric)
            yield one_class_only(predicted[0], "training row", result.best.score, baseline)


def _score_alone(score: float, sv_rate: float) -> float:
    return -score
