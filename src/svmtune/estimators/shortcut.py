"""`GridSearchCV`, and the shortcut that cross-validates a user's own SVM on shared kernels.

Two solvers that both stop within a tolerance agree on a decision value only to about that much. So
each score from our solver comes with a ceiling, the best that the user's own SVM could score, and
real fits are made wherever a ceiling could win. Anything in doubt is left to real fits too.
"""

import copy
import inspect
import logging
import math
import time
import warnings
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, cycle, product
from numbers import Number
from typing import Any, Self

import joblib
import numpy as np
from sklearn import config_context, model_selection
from sklearn import svm as sklearn_svm
from sklearn.base import clone, is_classifier
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer
from sklearn.metrics._scorer import _PassthroughScorer, _Scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, check_X_y, compute_class_weight, indexable
from sklearn.utils.multiclass import check_classification_targets

from svmtune.data.frames import column_names, has_codes, table_unless_numbers
from svmtune.estimators.base_search import (
    Arrays,
    Experiment,
    Metadata,
    Outcome,
    is_routing,
    replayed,
)
from svmtune.estimators.fitting import params_of
from svmtune.estimators.svms import SVC, SVR
from svmtune.model.function import pairs_of
from svmtune.model.kernels import typical_norm
from svmtune.model.model import Status, canonical
from svmtune.model.transforms import transformed
from svmtune.runtime.arrays import Features, Labels, even_slices, is_frame, is_sparse, stacked
from svmtune.runtime.memory import resolve_limit
from svmtune.runtime.threads import Resources, Workers, serial_blas, start_workers
from svmtune.solver.ascent import INSIDE
from svmtune.training.classes import Classification
from svmtune.training.data import Data, Split, TrainingRows
from svmtune.training.exact import ExactBackend
from svmtune.training.params import Params, Point
from svmtune.training.predictions import Predictions
from svmtune.training.task import Regression, Task
from svmtune.training.trainer import fit_transforms
from svmtune.tuning import metrics

_log = logging.getLogger("svmtune")

# Each of these gains, or at least does not lose, when a prediction moves towards the truth.
# The first for labels and the first for values are the estimators' own scores.
_OF_LABELS = ("accuracy", "balanced_accuracy", "f1", "precision", "recall", "matthews_corrcoef")
_OF_RANKS = ("roc_auc", "average_precision")
_OF_VALUES = (
    *metrics.FOR_NUMBERS,
    "neg_median_absolute_error",
    "neg_mean_absolute_percentage_error",
)
# Ours are far quicker. Accuracy has the same last digit, and the rest decide no tie unconfirmed.
_QUICK = metrics.FOR_NUMBERS | {
    "accuracy": metrics.FOR_CLASSES["accuracy"],
    "roc_auc": metrics.FOR_TWO_CLASSES["roc_auc"],
}
# An estimate with more doubt is replaced by a real fit, even if its point cannot win.
_MOST_DOUBT = 0.1
_scorer_named = cache(get_scorer)

_OF_THE_MODEL = {"kernel", "C", "gamma", "degree", "coef0", "epsilon", "class_weight", "tol"}
_WITHOUT_EFFECT = {"shrinking", "cache_size", "random_state", "decision_function_shape"}
_OURS = {"scale", "sharpness", "n_jobs", "memory_limit"}
_SUPPORTED: dict[type, set[str]] = {
    # Probabilities change the predictions of our SVC, and not those of scikit-learn's.
    sklearn_svm.SVC: _OF_THE_MODEL | _WITHOUT_EFFECT | {"probability"},
    sklearn_svm.SVR: _OF_THE_MODEL | _WITHOUT_EFFECT,
    SVC: _OF_THE_MODEL | _WITHOUT_EFFECT | _OURS,
    SVR: _OF_THE_MODEL | _WITHOUT_EFFECT | _OURS,
}
"""By exact type, since a subclass may do anything. Other parameters must have their defaults."""

# With any other kernel there may be several local solutions, and two solvers need not agree.
_CONVEX_KERNELS = ("linear", "poly", "rbf", "laplacian", "matern", "tanimoto")
_LOOSEST_TOL = 1e-2

# Two solvers' decision values differ by under half of `tol` on a typical row.
_ERROR_IN_TOLS = 2.0
# Both keep kernel values in float32, whose rounding each support vector's coefficient multiplies.
_ROUNDING = float(np.finfo(np.float32).eps)

# A few real fits often rule a candidate out. Their number must not depend on the threads.
_SPLITS_PER_ROUND = 2
# Only so many splits' rows are prepared at a time, since all might not fit in memory.
_SPLITS_AT_A_TIME = 16
_BYTES_PER_CELL = 24


class GridSearchCV(model_selection.GridSearchCV):  # type: ignore[misc]
    """scikit-learn's `GridSearchCV`, with its parameters, attributes, folds and winner.

    For an `SVC` or `SVR`, alone or at the end of a Pipeline, the earlier steps are fitted once for
    each fold and setting, and the points are solved on shared kernels. Wherever the solver's
    tolerance could change the winner or its score, your own estimator is fitted to decide.
    Any other search is scikit-learn's own.
    """

    cv: Any

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, and then fit the chosen point on all rows. `params` are as in scikit-learn."""
        self._validate_params()
        scorer, _ = self._get_scorers()
        is_multimetric = hasattr(scorer, "_scorers")
        scorers = scorer._scorers if is_multimetric else {"score": scorer}
        if is_multimetric:  # Several scorers may come as one callable, as from `check_scoring`.
            self._check_refit_for_multimetric(scorers)
        X, y = indexable(X, y)
        metadata = Metadata(params.copy(), {name: {} for name in scorers}, {})
        experiment = Experiment(self.estimator, X, y, scorers, metadata, (), self.n_jobs)
        groups = None if is_routing() else metadata.fit.pop("groups", None)
        points = list(model_selection.ParameterGrid(self.param_grid))
        candidates = svm_candidates(experiment, points)
        if not any(candidates) or getattr(self, "_skl_callbacks", None):
            _log.info("This search has no shortcut, and is left to scikit-learn.")
            return self._fit_by_sklearn(self.cv, X, y, params)

        cv = model_selection.check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        pairs = list(cv.split(X, y, groups=groups))
        try:
            splits = [Split(*pair) for pair in pairs]
            experiment = replace(experiment, splits=splits, scores_training=self.return_train_score)
            self.cv_results_ = self._results(experiment, points, candidates)
        except Exception as error:  # scikit-learn has its own rules for fits and scores that fail.
            _log.info("This search is left to scikit-learn, after %r.", error)
            return self._fit_by_sklearn(pairs, X, y, params)
        self.n_splits_, self.multimetric_ = len(pairs), is_multimetric
        self.scorer_ = scorers if is_multimetric else scorer
        if self.refit or not is_multimetric:
            self._choose_and_refit(experiment, self.refit if is_multimetric else "score")
        return self

    def _fit_by_sklearn(self, cv: Any, X: Any, y: Any, params: dict[str, Any]) -> Self:
        """scikit-learn's own `fit` on `cv`, since the user's splits may be random or spent."""
        given, self.cv = self.cv, cv
        try:
            super().fit(X, y, **params)
        finally:
            self.cv = given
        return self

    def _results(
        self, experiment: Experiment, points: list[Point], candidates: "list[SvmCandidate | None]"
    ) -> Any:
        if not experiment.splits:
            raise Unsupported("there are no splits")
        shortcut = Shortcut(experiment)
        # A function may choose by any score of any point, so all are confirmed for it.
        floor = -math.inf if callable(self.refit) else math.inf
        estimated = iter(shortcut.estimate(list(filter(None, candidates)), floor))
        table = [
            next(estimated) if candidate else experiment.cross_validate(point)
            for point, candidate in zip(points, candidates, strict=True)
        ]
        for name in [self.refit] if self.refit in experiment.scorers else experiment.scorers:
            shortcut.confirm_winner(candidates, table, name)
        records = [
            {"fit_time": each.fit_seconds, "score_time": each.score_seconds}
            | dict(zip(("test_scores", "train_scores"), each.scores, strict=False))
            for outcomes in table
            for each in outcomes
        ]
        return self._format_results(points, len(experiment.splits), records)

    def _choose_and_refit(self, experiment: Experiment, deciding: str) -> None:
        self.best_index_ = self._select_best_index(self.refit, deciding, self.cv_results_)
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        if not callable(self.refit):
            self.best_score_ = self.cv_results_[f"mean_test_{deciding}"][self.best_index_]
        if self.refit:
            model, began = experiment.candidate(self.best_params_), time.perf_counter()
            model.fit(experiment.X, experiment.y)
            self.best_estimator_, self.refit_time_ = model, time.perf_counter() - began
            if hasattr(model, "feature_names_in_"):
                self.feature_names_in_ = model.feature_names_in_


class Unsupported(ValueError):
    """Only the user's own estimator can tell what these rows give."""


Measures = dict[str, tuple[str, metrics.Metric]]
"""For each scorer, the name of what it measures, and that as a function of predictions."""


@dataclass(frozen=True, eq=False)
class SvmCandidate:
    """The estimator at one point of a search, split into its SVM and the steps before it."""

    steps: Pipeline | None
    svm: Any
    params: Params
    measures: Measures
    setting: Hashable
    """Candidates that agree in this give their kernels the same rows."""


def svm_candidates(experiment: Experiment, points: Sequence[Point]) -> list[SvmCandidate | None]:
    """For each point, None unless its estimator, scorers and arguments are all supported."""
    estimator, metadata = experiment.estimator, experiment.metadata
    if experiment.y is None or metadata.fit or any(metadata.score.values()):
        return [None] * len(points)
    last = estimator.steps[-1][0] if type(estimator) is Pipeline and estimator.steps else None
    prefix = f"{last}__" if last else ""
    # Cloning takes as long as a solve, so points that differ only in the SVM share a clone.
    clones: dict[Hashable, tuple[Pipeline | None, Any, Measures | None]] = {}

    def candidate(point: Point) -> SvmCandidate | None:
        own = {name.removeprefix(prefix): point[name] for name in point if name.startswith(prefix)}
        others = {name: point[name] for name in sorted(point) if not name.startswith(prefix)}
        if (key := tuple((name, _identity_of(others[name])) for name in others)) not in clones:
            steps, svm = None, experiment.candidate(others)
            if last and "steps" not in others and _changed(svm) <= {"steps", "memory"}:
                steps, svm = svm[:-1] or None, svm[-1]
            clones[key] = steps, svm, _measures(experiment, svm)
        steps, svm, measures = clones[key]
        if measures is None or own.keys() - _defaults(svm.__class__).keys():
            return None
        vars(svm := copy.copy(svm)).update(own)
        if (params := _params_of(svm)) is None:
            return None
        earlier = tuple(each for each in key if each[0] != last)
        return SvmCandidate(steps, svm, params, measures, (earlier, params.recipe))

    return list(map(candidate, points))


def _measures(experiment: Experiment, svm: Any) -> Measures | None:
    """None unless the SVM and each scorer are listed, apart from options such as `average`."""
    if type(svm) not in _SUPPORTED:
        return None

    def essence(scorer: Any) -> tuple[object, ...]:
        return scorer._score_func, scorer._sign, scorer._response_method

    names = _OF_LABELS + _OF_RANKS if is_classifier(svm) else _OF_VALUES
    known, measures = [essence(_scorer_named(name)) for name in names], {}
    for title, given in experiment.scorers.items():
        scorer: Any = _scorer_named(names[0]) if type(given) is _PassthroughScorer else given
        if not (isinstance(scorer, _Scorer) and essence(scorer) in known):
            return None
        name = names[known.index(essence(scorer))]
        is_quick = name in _QUICK and not scorer._kwargs
        measures[title] = name, _QUICK[name] if is_quick else replayed(scorer)
    return measures


def _params_of(svm: Any) -> Params | None:
    if _changed(svm) - _SUPPORTED[type(svm)]:
        return None
    try:
        if type(svm) in (SVC, SVR):
            params = params_of(svm._parameters())
        else:
            svm._validate_params()
            params = Params(**{name: getattr(svm, name) for name in _OF_THE_MODEL})
    except ValueError:
        return None
    is_convex = params.kernel in _CONVEX_KERNELS and (params.kernel != "poly" or params.coef0 >= 0)
    return params if is_convex and math.isfinite(params.C) and params.tol <= _LOOSEST_TOL else None


def _changed(estimator: Any) -> set[str]:
    """The parameters that do not have their defaults."""
    defaults = _defaults(estimator.__class__)
    return {name for name in defaults if _identity_of(getattr(estimator, name)) != defaults[name]}


@cache
def _defaults(kind: type) -> dict[str, Hashable]:
    parameters = inspect.signature(kind).parameters
    return {name: _identity_of(parameter.default) for name, parameter in parameters.items()}


def _identity_of(value: Any) -> Hashable:
    """Equal only for values that surely mean the same. To PCA, 1 and 1.0 do not."""
    return (type(value), value) if isinstance(value, str | Number) else id(value)


def best_case(found: Predictions, error: float) -> tuple[Predictions, float]:
    """The best predictions whose decision values are within `error` of these, and the doubt.

    The doubt is the share of the labels that might change, or the error in a target's deviations.
    """
    task, decisions = found.task, found.decisions
    if task.classes is None:
        nearer = found.predicted + (task.y - found.predicted).clip(-error, error)
        return replace(found, predicted=nearer), error / task.unit
    # A label is sure if no pair is close, or if its class wins all of its own pairs clearly.
    close = np.flatnonzero((np.abs(decisions) <= error).any(axis=1))
    chosen, (first, second) = found.predicted[close, None], pairs_of(task.n_groups)
    sides = (chosen == second).astype(np.float64) - (chosen == first)
    doubtful = close[((sides != 0) & (sides * decisions[close] <= error)).any(axis=1)]
    labels = found.predicted.copy()
    labels[doubtful] = task.y[doubtful]
    nearer = decisions + error * np.sign(task.y - 0.5)[:, None]
    return Predictions(task, labels, nearer), len(doubtful) / len(labels)


class FoldBackend(ExactBackend):
    """The exact backend on a `PreparedFold`'s data, which also bounds each solve's error."""

    def __init__(self, fold: "PreparedFold", resources: Resources) -> None:
        super().__init__(fold.data, resources)
        tested, n_test = fold.data.tested(), len(fold.arrays[1][1])
        parts = [slice(n_test), slice(n_test, None)][: len(fold.arrays) - 1]
        self._scored = [(rows, tested.take(rows)) for rows in parts]

    def estimate(self, candidate: SvmCandidate) -> Outcome:
        """Its ceilings are infinite where only a real fit can tell the scores, or warn of them."""
        params, measures = self._with_fold_values(candidate.params), candidate.measures
        (fold,), began = self.solve_together(params), time.perf_counter()
        unknown = Outcome([], 0.0, 0.0, ceilings=dict.fromkeys(measures, math.inf))
        if fold.status is not Status.SOLVED or not np.isfinite(fold.decisions).all():
            return unknown
        found = [Predictions.of(task, fold.decisions[rows]) for rows, task in self._scored]
        scores = [{title: each[1](part) for title, each in measures.items()} for part in found]
        if not all(math.isfinite(score) for part in scores for score in part.values()):
            return unknown
        (best, doubt), ceilings = best_case(found[0], self._error(params)), {}
        for title, (name, metric) in measures.items():
            if doubt or name not in _OF_LABELS:
                ceiling = max(metric(best), scores[0][title])
                width = 2 * (ceiling - scores[0][title]) if name in _OF_RANKS else doubt
                ceilings[title] = math.inf if width > _MOST_DOUBT else ceiling
        return Outcome(scores, fold.seconds, time.perf_counter() - began, ceilings=ceilings)

    def _error(self, params: Params) -> float:
        """How far the latest solve's decision values may be from LIBSVM's."""
        solution = next(reversed(self._solved.values()))
        beta, problem, starts = solution.beta, solution.batch.joined, solution.batch.ends[:-1]
        size = 1.0 if params.formula.distance_power else params.formula.bound(self._squared_norm)
        rounding = _ROUNDING * size * np.add.reduceat(beta**2, starts).max() ** 0.5
        # With no free variable, a bias is the middle of an interval. LIBSVM's may be an end.
        rising = np.where(beta < problem.upper * INSIDE, solution.residual, -np.inf)
        falling = np.where(beta > problem.lower * INSIDE, solution.residual, np.inf)
        widths = np.minimum.reduceat(falling, starts) - np.maximum.reduceat(rising, starts)
        return float(_ERROR_IN_TOLS * params.tol + rounding + widths.max(initial=0) / 2)

    def _with_fold_values(self, params: Params) -> Params:
        """With gamma and the class weights as the training rows alone make them."""
        task, training = self.data.task, slice(len(self.data.splits[0].train))
        if params.class_weight is not None:
            labels = task.classes[task.y[training]]
            weights = compute_class_weight(params.class_weight, classes=task.classes, y=labels)
            if not (np.isfinite(weights) & (weights > 0)).all():
                raise Unsupported("a class has no positive weight")
            by_label = dict(zip(task.classes.tolist(), weights, strict=True))
            params = replace(params, class_weight=by_label)
        return params.with_numeric_gamma(self.data.X[training], self.data.n_features)

    @cached_property
    def _squared_norm(self) -> float:
        return typical_norm(self.data.X)


@dataclass(frozen=True, eq=False)
class PreparedFold:
    """One split of the user's rows, taken once through the steps that come before the SVM."""

    arrays: list[Arrays]
    """As the user's own SVM would get them: the rows to train on, and each set of rows to score."""
    data: Data
    """The same as the kernel sees them. Its one split tests the rows to score, in turn."""

    @classmethod
    def of(cls, experiment: Experiment, candidate: SvmCandidate, place: int) -> Self:
        arrays = (X, y), *scored = experiment.arrays(candidate.svm, experiment.splits[place])
        if candidate.steps is not None:
            steps = clone(candidate.steps)
            X = steps.fit_transform(X, y)
            arrays = [(X, y), *((steps.transform(rows), truth) for rows, truth in scored)]
        matrices, targets = zip(*(_checked(*part) for part in arrays), strict=True)
        if len(set(map(is_sparse, matrices))) > 1:
            raise Unsupported("some rows are sparse and others dense")
        rows = np.arange(sum(map(len, targets)))
        train, tested = np.split(rows, [len(y)])
        # Training rows need no second copy to be scored, unless `transform` treats them otherwise.
        if scored[1:] and abs(matrices[2] - matrices[0]).max() <= 1e-12 * abs(matrices[0]).max():
            rows, tested = rows[: -len(y)], np.r_[tested[: -len(y)], train]
            matrices, targets = matrices[:2], targets[:2]
        task = _task(candidate.svm, targets)
        if task.n_groups > 2 and any(name in _OF_RANKS for name, _ in candidate.measures.values()):
            raise Unsupported("a score of ranks needs two classes")
        examples = TrainingRows.of(matrices[0], task.take(train), Workers())
        transforms = fit_transforms(candidate.params.recipe, matrices[0], examples)
        X = transformed(stacked(matrices), transforms)
        return cls(arrays, Data(X, task, rows, len(rows), splits=[Split(train, tested)]))


def _checked(X: Any, y: Any) -> tuple[Features, Labels]:
    if np.ndim(y) != 1 or table_unless_numbers(X, y) is not None:
        raise Unsupported("the SVM gets more than plain numbers and one target")
    rows, y = check_X_y(X, y, accept_sparse="csr", accept_large_sparse=False, dtype=np.float64)
    if is_frame(X) and has_codes(rows, map(str, column_names(X))):
        raise Unsupported("the SVM reads some of the numbers as missing values")
    return canonical(rows), y


def _task(svm: Any, targets: tuple[Labels, ...]) -> Task:
    y = np.concatenate(targets)
    if not is_classifier(svm):
        return Regression(check_array(y, ensure_2d=False, dtype=np.float64), np.ones(len(y)))
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if not 2 <= len(classes) == len(np.unique(targets[0])):
        raise Unsupported("a fold's training rows lack a class")
    return Classification(codes, np.ones(len(y)), classes)


class Shortcut:
    """Estimates every point's scores on our solver, and confirms possible winners by real fits.

    Any method may raise where a real fit might. The caller then makes only real fits.
    """

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._memory = experiment, resolve_limit(experiment.memory_limit) // 2
        self._n_threads = joblib.effective_n_jobs(experiment.n_jobs)
        self._folds: dict[tuple[Hashable, int], PreparedFold] = {}
        self._backends: dict[Hashable, dict[PreparedFold, FoldBackend]] = {}
        """Only a search that asks for one point at a time keeps some, for its latest setting."""

    def estimate(
        self, candidates: Sequence[SvmCandidate], floor: float = math.inf
    ) -> list[list[Outcome]]:
        """By candidate, and then by split. A score whose ceiling reaches `floor` is confirmed."""
        by_setting, table = defaultdict(list), {each: list[Outcome]() for each in candidates}
        for candidate in sorted(candidates, key=_solving_order):
            by_setting[candidate.setting].append(candidate)
        every_split = range(len(self._experiment.splits))
        for alike, places in product(by_setting.values(), _chunks(every_split)):
            for candidate, outcome in zip(cycle(alike), self._solve(alike, places)):
                table[candidate].append(outcome)
        for candidate, outcomes in table.items():
            highest = (max(each.ceilings.values(), default=math.nan) for each in outcomes)
            self._confirm(candidate, outcomes, [k for k, top in enumerate(highest) if top >= floor])
        return list(table.values())

    def confirm_winner(
        self,
        candidates: Sequence[SvmCandidate | None],
        table: list[list[Outcome]],
        name: str,
        floor: float = -math.inf,
    ) -> None:
        """Confirm outcomes in place, until the best mean score is certain, or surely under `floor`.

        The first of equals is the best, as in scikit-learn.
        """
        while True:
            means = np.mean([[each.ceiling(name) for each in row] for row in table], axis=1)
            row = int(np.nan_to_num(means, nan=-math.inf).argmax())
            gaps = [
                (each.scores[0][name] - each.ceilings[name], place)
                for place, each in enumerate(table[row])
                if name in each.ceilings
            ]
            if not (gaps and means[row] >= floor and (leader := candidates[row])):
                return
            widest = [place for _, place in sorted(gaps)[:_SPLITS_PER_ROUND]]
            self._confirm(leader, table[row], widest)

    def _confirm(self, candidate: SvmCandidate, outcomes: list[Outcome], places: list[int]) -> None:
        """Replace these splits' outcomes by the user's own SVM's, but keep any training scores."""
        experiment = self._experiment

        def fit(place: int) -> None:
            with config_context(**experiment.config):
                svm, split = clone(candidate.svm), experiment.splits[place]
                kept, arrays = outcomes[place].scores[1:], folds[place].arrays
                real = experiment.outcome(svm, split, arrays[: len(arrays) - len(kept)])
                outcomes[place] = replace(real, scores=real.scores + kept)

        for chunk in _chunks(places):
            folds = {place: self._fold(candidate, place) for place in chunk}
            with start_workers(self._n_threads) as workers:
                workers.map(fit, chunk)

    def _solve(self, alike: list[SvmCandidate], places: Sequence[int]) -> list[Outcome]:
        """Candidates of one setting, on each split in turn. The user's steps get no threads."""
        tasks = [(self._fold(alike[0], place), alike) for place in places]
        if len(tasks) % 2 and (half := len(alike) // 2):  # So that two threads end together.
            tasks[-1:] = (tasks[-1][0], alike[:half]), (tasks[-1][0], alike[half:])
        kept = self._backends.get(alike[0].setting, {})
        self._backends = {alike[0].setting: kept}
        share = self._memory // len(self._experiment.splits)

        def solve(task: tuple[PreparedFold, list[SvmCandidate]]) -> list[Outcome]:
            fold, candidates = task
            backend = kept.get(fold) or FoldBackend(fold, Resources(Workers(), share))
            if len(alike) == 1:
                kept[fold] = backend
            with backend.resources.workers.guarded_by(workers.check):
                return list(map(backend.estimate, candidates))

        # The scores set warning filters, which threads share and so might not restore.
        with (
            start_workers(self._n_threads) as workers,
            warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning),
        ):
            return list(chain.from_iterable(workers.map(solve, tasks)))

    def _fold(self, candidate: SvmCandidate, place: int) -> PreparedFold:
        if (key := (candidate.setting, place)) not in self._folds:
            while _BYTES_PER_CELL * sum(f.data.X.size for f in self._folds.values()) > self._memory:
                del self._folds[next(iter(self._folds))]
            # After a step has used them, BLAS's threads would spin beside ours for a while.
            with serial_blas() if self._n_threads > 1 else nullcontext():
                self._folds[key] = PreparedFold.of(self._experiment, candidate, place)
        return self._folds[key]


def _chunks(places: Sequence[int]) -> list[Sequence[int]]:
    return [places[part] for part in even_slices(len(places), _SPLITS_AT_A_TIME)]


def _solving_order(candidate: SvmCandidate) -> tuple[Any, ...]:
    """In this order each kernel matrix is made once, and each C starts from the one below."""
    params = candidate.params
    gamma = (params.gamma, 0) if isinstance(params.gamma, str) else ("", params.gamma)
    return params.kernel, params.degree, params.coef0, gamma, params.epsilon, params.C
