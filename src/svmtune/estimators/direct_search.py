"""`DirectSearchCV`: a direct search around any estimator or Pipeline."""

import math
import os
import pickle
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from numbers import Integral, Number, Real
from typing import Any, Self

import joblib
import numpy as np
from joblib.hashing import NumpyHasher
from sklearn import config_context
from sklearn.base import MetaEstimatorMixin, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import GroupKFold
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed

from svmtune.estimators.base import forget_fit
from svmtune.estimators.direct_plans import choices_in, plan_spaces, space_of
from svmtune.estimators.experiment import (
    Experiment,
    Metadata,
    NestedScore,
    Scorers,
    by_convention,
    checked_splits,
    classification_of,
    is_routing,
    search_inside,
)
from svmtune.estimators.folds import is_fold_count
from svmtune.estimators.parameters import check_parameters, seed_of
from svmtune.estimators.scorers import (
    model_scorer,
    named_scorers,
    needs_only_predictions,
    one_number,
    warn_if_unweighted,
)
from svmtune.estimators.searched import BaseSearch
from svmtune.estimators.shortcut import Shortcut, SvmCandidate
from svmtune.estimators.tuner_fitting import tuning_method
from svmtune.runtime.messages import Diagnostic
from svmtune.runtime.threads import Resources, Workers
from svmtune.search import Grid
from svmtune.training.data import Split
from svmtune.training.params import Point
from svmtune.tuning.checkpoint import describe, fingerprint_of_splits, open_checkpoint
from svmtune.tuning.cluster import Host
from svmtune.tuning.diagnosis import (
    diagnose_bounds,
    diagnose_flatness,
    diagnose_solves,
    one_class_only,
)
from svmtune.tuning.metrics import score_of_splits
from svmtune.tuning.search import Budget, Objective, Search
from svmtune.tuning.trial import FAILED, NO_SCORE, SearchResult, Trial

_INHERITED_TAGS = (
    "estimator_type",
    "input_tags",
    "target_tags",
    "classifier_tags",
    "regressor_tags",
    "transformer_tags",
)

_DEFAULT_GRID = Grid(points=5)
_FITTED = "fitted"

_Fold = tuple[dict[str, float], float, float, str]
"""The scores, the seconds of fitting and of scoring, and why the fit failed, if it did."""


@dataclass
class EstimatorValidation(Objective):
    """The objective: the cross-validated score of any estimator."""

    experiment: Experiment
    splits: Sequence[Split]
    choices: Sequence[Any] = ()
    """Every value in the space. An object's index tells it apart from one with the same repr."""
    raises: bool = False
    """Whether a fit that fails ends the search. A scorer's exception always does."""
    n_jobs: int | None = None
    confirms_all: bool = False
    """Whether a point's score must be the estimator's own even if it cannot be the best."""
    _best: float = field(default=-math.inf, init=False)

    def key(self, point: Point, n_rows: int) -> str:
        def place(value: Any) -> int | None:
            if isinstance(value, str | Number):
                return None
            return next((k for k, each in enumerate(self.choices) if each is value), None)

        return describe([point, [place(value) for value in point.values()]])

    def evaluate(self, point: Point, n_rows: int, resources: Resources) -> Trial:
        return self._update_best(
            self._by_shortcut(point) or self._cross_validate(point, self.n_jobs)
        )

    def restored(self, point: Point, stored: Any) -> Trial:
        return self._update_best(super().restored(point, stored))

    def evaluate_on(self, host: Host, point: Point, n_rows: int) -> Trial:
        """A worker may not start processes, so its threads share out the folds."""
        workers = host.resources.workers
        with config_context(**self.experiment.config), joblib.parallel_config(backend="threading"):
            return self._cross_validate(point, workers.count, workers.check)

    def is_complete(self, trial: Trial, n_rows: int) -> bool:
        return trial.has_shape(self.experiment.scorers, len(self.splits), len(self.experiment))

    def baseline(self, metric: str) -> float:
        """The score of guessing the most common class. NaN if it needs the real model."""
        name, scorer = next(iter(self.experiment.scorers.items()))
        if metric == "accuracy":  # It may be the estimator's own `score`.
            scorer = model_scorer(metric, None)
        if not needs_only_predictions(scorer):
            return math.nan
        metadata = self.experiment.metadata
        guessing = replace(
            self.experiment,
            estimator=DummyClassifier(),
            scorers={name: scorer},
            metadata=replace(metadata, fit={"sample_weight": metadata.fit.get("sample_weight")}),
        )
        return replace(self, experiment=guessing)._cross_validate({}, None).score

    def _update_best(self, trial: Trial) -> Trial:
        if trial.usable and not self.confirms_all:
            self._best = max(self._best, trial.score)
        return trial

    @cached_property
    def _shortcut(self) -> Shortcut:
        return Shortcut(self.experiment, self.splits, self.n_jobs)

    def _by_shortcut(self, point: Point) -> Trial | None:
        """A point that might be the best so far is confirmed, so the best score is always real."""
        try:
            if (candidate := SvmCandidate.of(self.experiment, point)) is None:
                return None
            (outcomes,) = self._shortcut.estimate([candidate])
            self._shortcut.confirm_winner(
                [candidate], [outcomes], next(iter(self.experiment.scorers)), self._best
            )
        except Exception:  # Real fits tell whether it is a fit or a scorer that fails.
            return None
        return self._trial(
            point, [(each.scores[0], each.fit_seconds, each.score_seconds, "") for each in outcomes]
        )

    def _cross_validate(
        self, point: Point, n_jobs: int | None, check: Callable[[], None] | None = None
    ) -> Trial:
        folds = Parallel(n_jobs)(
            delayed(_fit_and_score)(self.experiment, point, split, self.raises, check)
            for split in self.splits
        )
        return self._trial(point, folds)

    def _trial(self, point: Point, folds: Sequence[_Fold]) -> Trial:
        by_split, fit_seconds, score_seconds, failures = zip(*folds, strict=True)
        scores = {name: score_of_splits([each[name] for each in by_split]) for name in by_split[0]}
        has_score = math.isfinite(next(iter(scores.values())).mean)
        failure = next(filter(None, failures), "" if has_score else NO_SCORE)
        seconds = np.array(fit_seconds), np.array(score_seconds)
        status, n_rows = FAILED if failure else _FITTED, len(self.experiment)
        return Trial(point, status, scores, n_rows, *seconds, loss=0.0, failure=failure)


def _fit_and_score(
    experiment: Experiment,
    point: Point,
    split: Split,
    raises: bool,
    check: Callable[[], None] | None,
) -> _Fold:
    if check:
        check()
    model = experiment.candidate(point)
    arrays = experiment.arrays(model, split.train, split.train)
    began = time.perf_counter()
    try:
        model.fit(*arrays, **experiment.cut(experiment.metadata.fit, split.train))
    except Exception as error:
        if raises:
            raise
        nothing = dict.fromkeys(experiment.scorers, math.nan)
        return nothing, time.perf_counter() - began, 0.0, f"{type(error).__name__}: {error}"
    fitted = time.perf_counter()
    scores = {name: experiment.score(name, model, split) for name in experiment.scorers}
    return scores, fitted - began, time.perf_counter() - fitted, ""


def _delegated(method: str) -> Any:
    """A method that exists only where the estimator's does, since callers ask with `hasattr`."""

    def exists(search: "DirectSearchCV") -> bool:
        search._require_refit()
        return bool(getattr(getattr(search, "best_estimator_", search.estimator), method))

    def call(self: "DirectSearchCV", X: Any) -> Any:
        answer: Callable[[Any], Any] = getattr(self._best, method)
        return answer(X)

    call.__name__, call.__doc__ = method, f"`best_estimator_.{method}`."
    return available_if(exists)(call)


@dataclass(eq=False, repr=False)
class DirectSearchCV(MetaEstimatorMixin, BaseSearch):  # type: ignore[misc]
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

    estimator: Any
    space: Mapping[str, Any] | Sequence[Mapping[str, Any]]
    _: KW_ONLY
    method: Any = "mads"
    scoring: Any = None
    refit: bool | str | Callable[[dict[str, Any]], int] = True
    cv: Any = 5
    start: Mapping[str, Any] | None = None
    error_score: float | str = math.nan
    max_evals: int | None = None
    time_budget: float | None = None
    checkpoint: str | os.PathLike[str] | None = None
    callback: Callable[[dict[str, Any]], object] | None = None
    n_jobs: int | None = None
    client: Any = None
    random_state: Any = 0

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
    def n_features_in_(self) -> Any:
        return self._best.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self._best.feature_names_in_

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
        # The estimator manages its own threads and memory.
        resources = Resources(Workers(), memory=0)
        method = tuning_method(self.method)
        method = _DEFAULT_GRID if method == Grid() else method
        search = Search(
            objective, method, lambda score, _: -score, seed, resources, budget, self._report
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
        if is_routing():
            steering = next(iter(named_scorers(self.scoring, self.refit)))
            params = process_routing(self, "score", **params)[f"scorer_{steering}"]["score"]
        arrays = (X,) if y is None else (X, y)
        return one_number(self._steering_scorer()(self._best, *arrays, **params))

    def nested_score(self, X: Any, y: Any = None, *, cv: Any = None, **params: Any) -> NestedScore:
        """Estimate the score on new rows, free of the optimism in `best_score_`.

        A copy of this search is fitted inside each split of `cv`, which by default is the search's
        own. `params` are as for `fit`. This search is left as it is.
        """
        experiment = self._experiment(X, y, params)
        seed = seed_of(self.random_state)
        splits, _ = checked_splits(experiment, self.cv if cv is None else cv, self._metric(), seed)
        return search_inside(self, experiment, splits, params)

    def get_metadata_routing(self) -> MetadataRouter:
        """From `fit` to the estimator, the scorers and the splitter; from `score` to its scorer."""

        def from_fit(callee: str) -> MethodMapping:
            return MethodMapping().add(caller="fit", callee=callee)

        # A number of folds wants the groups, as a grouped splitter does.
        splitter = GroupKFold() if is_fold_count(self.cv) else self.cv
        routes = MetadataRouter(owner=type(self).__name__)
        routes.add(estimator=self.estimator, method_mapping=from_fit("fit"))
        routes.add(splitter=splitter, method_mapping=from_fit("split"))
        for place, (name, scorer) in enumerate(self._scorers(None).items()):
            mapping = from_fit("score")
            if place == 0:
                mapping.add(caller="score", callee="score")
            routes.add(**{f"scorer_{name}": scorer}, method_mapping=mapping)
        return routes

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

    def _experiment(self, X: Any, y: Any, params: Mapping[str, Any]) -> Experiment:
        """Check the settings, and send each of `params` to its place."""
        check_parameters(
            self.get_params(deep=False) | {"refit": callable(self.refit) or self.refit}
        )
        if not all(hasattr(self.estimator, name) for name in ("fit", "get_params")):
            raise ValueError(f"estimator must be a scikit-learn estimator; got {self.estimator!r}.")
        if not (isinstance(self.error_score, Real) or self.error_score == "raise"):
            raise ValueError(f'error_score must be a number or "raise"; got {self.error_score!r}.')
        if y is None and get_tags(self).target_tags.required:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        X, y = indexable(X, y)
        task = classification_of(self.estimator, y)
        scorers = self._scorers(task.classes if task else None)
        if is_routing():
            routed = process_routing(self, "fit", **params)
            metadata = Metadata(
                fit=dict(routed["estimator"]["fit"]),
                score={name: dict(routed[f"scorer_{name}"]["score"]) for name in scorers},
                split=dict(routed["splitter"]["split"]),
            )
        else:
            if params.get("sample_weight") is not None:
                warn_if_unweighted(scorers)
            metadata = by_convention(scorers, params)
        return Experiment(self.estimator, X, y, scorers, metadata)

    def _scorers(self, classes: Any) -> Scorers:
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
            "the data": _DataHasher().hash((experiment.X, experiment.y, experiment.metadata)),
            "the scores": describe(list(experiment.scorers)),
            "the folds": fingerprint_of_splits(splits),
            "random_state": seed,
            **{name: describe(getattr(self, name)) for name in settings},
        }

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


class _DataHasher(NumpyHasher):  # type: ignore[misc]
    """`joblib.hash`, with `Metadata` under the name that it has in checkpoints' fingerprints."""

    def save(self, value: object) -> None:
        if value is not Metadata:
            super().save(value)
            return
        self.write(pickle.GLOBAL + b"svmtune.estimators.direct.metadata\nMetadata\n")
        self.memoize(value)
