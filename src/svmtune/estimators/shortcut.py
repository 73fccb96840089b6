"""Cross-validating a user's own SVM or Pipeline on shared kernels, without changing the winner.

Two solvers that both stop within a tolerance agree on a decision value only to about that much. So
each score from our solver comes with a ceiling, the best that the user's own SVM could score, and
real fits are made wherever a ceiling could win. Anything in doubt is left to real fits too.
"""

import inspect
import math
import time
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from numbers import Number
from typing import Any

import joblib
import numpy as np
from sklearn import metrics as sklearn_metrics
from sklearn import svm as sklearn_svm
from sklearn.base import clone, is_classifier
from sklearn.metrics._scorer import _PassthroughScorer
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, check_X_y, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from svmtune.data.inputs import column_names, has_codes, table_unless_numbers
from svmtune.estimators.experiment import Experiment
from svmtune.estimators.fitting import params_of
from svmtune.estimators.scorers import needs_only_predictions, one_number, replayed
from svmtune.estimators.svms import SVC, SVR
from svmtune.model.kernels import typical_norm
from svmtune.model.model import Status, canonical
from svmtune.model.transforms import transformed
from svmtune.runtime.arrays import (
    Features,
    Floats,
    Labels,
    even_slices,
    is_frame,
    is_sparse,
    stacked,
)
from svmtune.runtime.memory import resolve_limit
from svmtune.runtime.threads import Resources, Workers, start_workers
from svmtune.solver.smo import INSIDE
from svmtune.training.classes import Classification
from svmtune.training.data import Data, Split, TrainingRows
from svmtune.training.exact import ExactBackend
from svmtune.training.params import Params, Point
from svmtune.training.predictions import Predictions
from svmtune.training.task import Regression, Task
from svmtune.training.trainer import fit_transforms
from svmtune.tuning import metrics

# Each of these gains, or at least does not lose, when a prediction moves towards the truth.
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
# An estimate that is more uncertain is replaced by a real fit, even if its point cannot win.
_MOST_UNCERTAINTY = 0.1
_scorer_named = cache(sklearn_metrics.get_scorer)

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

Rows = tuple[Any, Any]
"""X and y, as the user's own SVM would get them."""

# Two solvers' decision values differ by under half of `tol` on a typical row.
_ERROR_IN_TOLS = 2.0
# Both keep kernel values in float32, whose rounding each support vector's coefficient multiplies.
_ROUNDING = float(np.finfo(np.float32).eps)

# A few real fits often rule a candidate out. Their number must not depend on the threads.
_SPLITS_PER_ROUND = 2


@dataclass(frozen=True)
class Estimate:
    """A solve's predictions for some rows, and the best that are within its error."""

    found: Predictions
    best_case: Predictions
    uncertainty: float
    """The share of the labels that might change, or the error in units of a target's deviation."""

    @classmethod
    def of(cls, task: Task, decisions: Floats, error: float) -> "Estimate":
        """`decisions`, of shape (rows, pairs), are each right to within `error`."""
        found = Predictions.of(task, decisions)
        if task.classes is None:
            nearer = found.predicted + (task.y - found.predicted).clip(-error, error)
            return cls(found, replace(found, predicted=nearer), error / task.unit)
        first, second = np.triu_indices(task.n_groups, 1)
        chosen = found.predicted[:, None]
        sides = (chosen == second).astype(np.float64) - (chosen == first)
        wins_clearly = ((sides == 0) | (sides * decisions > error)).all(axis=1)
        is_sure = wins_clearly | (np.abs(decisions) > error).all(axis=1)
        labels = np.where(is_sure, found.predicted, task.y)
        if task.n_groups > 2:  # No score needs the many pairs' values.
            found = replace(found, decisions=np.empty((len(labels), 0)))
        nearer = found.decisions + error * np.sign(task.y - 0.5)[:, None]
        best_case = replace(found, predicted=labels, decisions=nearer)
        return cls(found, best_case, float(np.mean(~is_sure)))


@dataclass(frozen=True)
class Measure:
    """One of scikit-learn's scorers, of a kind whose best case can be told."""

    metric: metrics.Metric
    family: tuple[str, ...]

    def ceiling(self, estimate: Estimate, score: float) -> float | None:
        """None if the error cannot change the score, and infinity if it is too uncertain."""
        if self.family == _OF_LABELS and not estimate.uncertainty:
            return None
        ceiling = max(self.metric(estimate.best_case), score)
        uncertainty = 2 * (ceiling - score) if self.family == _OF_RANKS else estimate.uncertainty
        return math.inf if uncertainty > _MOST_UNCERTAINTY else ceiling

    def suits(self, task: Task) -> bool:
        return self.family != _OF_RANKS or task.n_groups == 2


def measures_of(scorers: Mapping[str, Any], estimator: Any) -> dict[str, Measure] | None:
    """None unless all of the scorers are supported."""
    families = (_OF_LABELS, _OF_RANKS) if is_classifier(estimator) else (_OF_VALUES,)
    default = _scorer_named("accuracy" if is_classifier(estimator) else "r2")
    measures = {}
    for title, given in scorers.items():
        scorer = default if type(given) is _PassthroughScorer else given
        matches = [
            (name, family) for family in families for name in family if _is_scorer(scorer, name)
        ]
        if not matches:
            return None
        name, family = matches[0]
        is_plain = name in _QUICK and not scorer._kwargs
        measures[title] = Measure(
            _QUICK[name] if is_plain else replayed(scorer, weighted=False), family
        )
    return measures


def _is_scorer(scorer: Any, name: str) -> bool:
    """Whether it is the scorer of this name, apart from options such as `average`."""
    known = _scorer_named(name)
    parts = "_score_func", "_sign", "_response_method"
    return needs_only_predictions(scorer) and all(
        getattr(scorer, part) == getattr(known, part) for part in parts
    )


@dataclass(frozen=True)
class SvmCandidate:
    """The estimator at one point of a search, split into its SVM and the steps before it."""

    steps: Pipeline | None
    """Those before the SVM."""
    svm: Any
    params: Params
    measures: dict[str, Measure]
    setting: Hashable
    """Candidates that agree in this give their kernels the same rows."""

    @classmethod
    def of(cls, experiment: Experiment, point: Point) -> "SvmCandidate | None":
        """None unless the estimator, its scorers and their arguments are all supported."""
        metadata = experiment.metadata
        if experiment.y is None or metadata.fit or any(metadata.score.values()):
            return None
        model = experiment.candidate(point)
        steps, svm, earlier = None, model, {}
        if type(model) is Pipeline and model.steps:
            if _changed(model) - {"steps", "memory"}:
                return None
            steps, (last, svm) = model[:-1] or None, model.steps[-1]
            earlier = {name: point[name] for name in point if name.split("__")[0] != last}
        if (params := _params_of(svm)) is None:
            return None
        if (measures := measures_of(experiment.scorers, svm)) is None:
            return None
        values = tuple((name, _identity_of(value)) for name, value in sorted(earlier.items()))
        return cls(steps, svm, params, measures, (values, params.recipe))


def _params_of(svm: Any) -> Params | None:
    if type(svm) not in _SUPPORTED or _changed(svm) - _SUPPORTED[type(svm)]:
        return None
    try:
        if type(svm) in (SVC, SVR):
            params = params_of(svm.get_params())
        else:
            svm._validate_params()
            params = Params(**{name: getattr(svm, name) for name in _OF_THE_MODEL})
    except ValueError:
        return None
    is_convex = params.kernel in _CONVEX_KERNELS and not (
        params.kernel == "poly" and params.coef0 < 0
    )
    return params if is_convex and math.isfinite(params.C) and params.tol <= _LOOSEST_TOL else None


def _changed(estimator: Any) -> set[str]:
    """The parameters that do not have their defaults."""
    parameters = inspect.signature(type(estimator)).parameters
    return {
        name
        for name, parameter in parameters.items()
        if _identity_of(getattr(estimator, name)) != _identity_of(parameter.default)
    }


def _identity_of(value: Any) -> Hashable:
    """Equal only for values that surely mean the same. To PCA, 1 and 1.0 do not."""
    return (type(value), value) if isinstance(value, str | Number) else id(value)


class Unsupported(ValueError):
    """Only the user's own estimator can tell what these rows give."""


class FoldBackend(ExactBackend):
    """The exact backend on one split, with the figures that bound its latest solve's error."""

    @property
    def coefficient_norm(self) -> float:
        """In the latest solve, the largest of any pair of classes."""
        _, solution = self._solved[-1]
        return float(np.add.reduceat(solution.beta**2, solution.batch.ends[:-1]).max() ** 0.5)

    @property
    def bias_freedom(self) -> float:
        """With no free variable, a bias is the middle of an interval. LIBSVM's may be an end."""
        _, solution = self._solved[-1]
        problem, starts = solution.batch.joined, solution.batch.ends[:-1]
        can_rise = solution.beta < problem.upper * INSIDE
        can_fall = solution.beta > problem.lower * INSIDE
        top = np.maximum.reduceat(np.where(can_rise, solution.residual, -np.inf), starts)
        bottom = np.minimum.reduceat(np.where(can_fall, solution.residual, np.inf), starts)
        return float((bottom - top).max(initial=0) / 2)


@dataclass(frozen=True)
class PreparedFold:
    """One split of the user's rows, taken once through the steps that come before the SVM."""

    training: Rows
    scored: list[Rows]
    """The test rows and then, if they are scored too, the training rows."""
    data: Data
    """All of these in turn, as the kernel sees them. Its one split tests the `scored` rows."""

    @classmethod
    def of(
        cls, experiment: Experiment, candidate: SvmCandidate, split: Split, scores_training: bool
    ) -> "PreparedFold":
        svm = candidate.svm
        X, y = experiment.arrays(svm, split.train, split.train)
        scored = [experiment.arrays(svm, split.test, split.train), *[(X, y)] * scores_training]
        if candidate.steps is not None:
            steps = clone(candidate.steps)
            X = steps.fit_transform(X, y)
            scored = [(steps.transform(rows), truth) for rows, truth in scored]
        return cls((X, y), scored, _data(candidate, [(X, y), *scored]))

    @property
    def size(self) -> int:
        """In bytes, roughly."""
        return 24 * int(self.data.X.size)

    def estimate(self, params: Params, backend: FoldBackend) -> tuple[list[Estimate], float]:
        """One for each set of `scored` rows, or none if the solve fell short; and its seconds."""
        params = self._with_fold_values(params)
        (fold,) = backend.solve_together(params)
        if fold.status is not Status.SOLVED or not np.isfinite(fold.decisions).all():
            return [], fold.seconds
        rounding = _ROUNDING * self._kernel_size(params) * backend.coefficient_norm
        error = _ERROR_IN_TOLS * params.tol + rounding + backend.bias_freedom
        tested, n_test = self.data.tested(), len(self.scored[0][1])
        parts = [slice(n_test), slice(n_test, None)][: len(self.scored)]
        estimates = [Estimate.of(tested.take(part), fold.decisions[part], error) for part in parts]
        return estimates, fold.seconds

    def _with_fold_values(self, params: Params) -> Params:
        """With gamma and the class weights as the training rows alone make them."""
        task, training = self.data.task, slice(len(self.data.splits[0].train))
        if params.class_weight is not None:
            labels = task.classes[task.y[training]]
            weights = compute_class_weight(params.class_weight, classes=task.classes, y=labels)
            if not (np.isfinite(weights) & (weights > 0)).all():
                raise Unsupported("a class has no positive weight")
            params = replace(
                params, class_weight=dict(zip(task.classes.tolist(), weights, strict=True))
            )
        return params.with_numeric_gamma(self.data.X[training], self.data.n_features)

    def _kernel_size(self, params: Params) -> float:
        kernel = params.formula
        return 1.0 if kernel.distance_power else kernel.bound(self._squared_norm)

    @cached_property
    def _squared_norm(self) -> float:
        return typical_norm(self.data.X)


def _data(candidate: SvmCandidate, parts: list[Rows]) -> Data:
    """The first part is the training rows."""
    matrices, targets = zip(*(_checked(*part) for part in parts), strict=True)
    if len(set(map(is_sparse, matrices))) > 1:
        raise Unsupported("some rows are sparse and others dense")
    X = stacked(matrices)
    task, rows = _task(candidate.svm, targets), np.arange(X.shape[0])
    split = Split(*np.split(rows, [len(targets[0])]))
    examples = TrainingRows.of(matrices[0], task.take(split.train), Workers())
    transforms, _ = fit_transforms(candidate.params.recipe, matrices[0], examples)
    return Data(transformed(X, transforms), task, rows, len(rows), splits=[split])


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


@dataclass(frozen=True)
class Outcome:
    """The scores of one candidate on one split."""

    scores: list[dict[str, float]]
    """On the test rows and then, if they are scored too, on the training rows."""
    fit_seconds: float
    score_seconds: float
    ceilings: dict[str, float] = field(default_factory=dict)
    """For each test score that a real fit might change, the highest that it could be."""

    def ceiling(self, name: str) -> float:
        return self.ceilings.get(name, self.scores[0][name])


class Shortcut:
    """Estimates every point's scores on our solver, and confirms possible winners by real fits.

    Any method may raise where a real fit might. The caller then makes only real fits.
    """

    def __init__(
        self,
        experiment: Experiment,
        splits: Sequence[Split],
        n_jobs: int | None,
        *,
        scores_training: bool = False,
    ) -> None:
        self._experiment, self._splits, self._scores_training = experiment, splits, scores_training
        self._threads, self._memory = joblib.effective_n_jobs(n_jobs), resolve_limit(None) // 2
        self._folds: dict[tuple[Hashable, int], PreparedFold] = {}
        self._backends: dict[tuple[Hashable, int], FoldBackend] = {}

    def estimate(self, candidates: Sequence[SvmCandidate]) -> list[list[Outcome]]:
        """By candidate, and then by split. A score with no finite ceiling is confirmed at once."""
        table: list[list[Outcome]] = [[] for _ in candidates]
        by_setting: dict[Hashable, list[int]] = {}
        for row in sorted(range(len(candidates)), key=lambda row: _solving_order(candidates[row])):
            by_setting.setdefault(candidates[row].setting, []).append(row)
        for rows in by_setting.values():
            alike = [candidates[row] for row in rows]
            # A few splits at a time, so that their rows and kernels need not all fit in memory.
            for places in even_slices(len(self._splits), self._threads):
                for outcomes in self._estimate_alike(alike, range(len(self._splits))[places]):
                    for row, outcome in zip(rows, outcomes, strict=True):
                        table[row].append(outcome)
        for candidate, outcomes in zip(candidates, table, strict=True):
            self.confirm(candidate, outcomes, floor=math.inf)
        return table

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
            self._confirm_splits(leader, table[row], widest)

    def confirm(
        self, candidate: SvmCandidate, outcomes: list[Outcome], floor: float = -math.inf
    ) -> None:
        """Replace each outcome that has a ceiling of `floor` or more by the user's own SVM's."""
        places = [
            place
            for place, outcome in enumerate(outcomes)
            if any(ceiling >= floor for ceiling in outcome.ceilings.values())
        ]
        for first in range(0, len(places), self._threads):
            self._confirm_splits(candidate, outcomes, places[first : first + self._threads])

    def _confirm_splits(
        self, candidate: SvmCandidate, outcomes: list[Outcome], places: list[int]
    ) -> None:
        folds = [self._fold(candidate, place) for place in places]
        with start_workers(self._threads) as workers:
            fits = workers.map(lambda fold: _fitted(candidate, fold), folds)
        for place, fold, fit in zip(places, folds, fits, strict=True):
            outcomes[place] = self._real_outcome(fold, *fit)

    def _estimate_alike(self, candidates: list[SvmCandidate], places: range) -> list[list[Outcome]]:
        """By split, and then by candidate. Only the solves run on threads, and no user's code."""
        setting, share = candidates[0].setting, self._memory // len(self._splits)
        folds = {place: self._fold(candidates[0], place) for place in places}
        # Only a search that asks for one point at a time comes back to a split.
        kept = {key: each for key, each in self._backends.items() if key[0] == setting}
        self._backends = kept if len(candidates) == 1 else {}

        def solve_all(place: int) -> list[tuple[list[Estimate], float]]:
            fold = folds[place]
            if (setting, place) not in self._backends:
                self._backends[setting, place] = FoldBackend(fold.data, Resources(Workers(), share))
            backend = self._backends[setting, place]
            with backend.resources.workers.guarded_by(workers.check):
                return [fold.estimate(candidate.params, backend) for candidate in candidates]

        with start_workers(self._threads) as workers:
            solved = workers.map(solve_all, places)
        return [
            [
                _estimated_outcome(candidate.measures, *solve)
                or self._real_outcome(fold, *_fitted(candidate, fold))
                for candidate, solve in zip(candidates, solves, strict=True)
            ]
            for fold, solves in zip(folds.values(), solved, strict=True)
        ]

    def _fold(self, candidate: SvmCandidate, place: int) -> PreparedFold:
        if (key := (candidate.setting, place)) not in self._folds:
            while sum(fold.size for fold in self._folds.values()) > self._memory:
                del self._folds[next(iter(self._folds))]
            split = self._splits[place]
            self._folds[key] = PreparedFold.of(
                self._experiment, candidate, split, self._scores_training
            )
        return self._folds[key]

    def _real_outcome(self, fold: PreparedFold, model: Any, fit_seconds: float) -> Outcome:
        began, scorers = time.perf_counter(), self._experiment.scorers
        scores = [
            {name: one_number(scorer(model, *rows)) for name, scorer in scorers.items()}
            for rows in fold.scored
        ]
        return Outcome(scores, fit_seconds, time.perf_counter() - began)


def _estimated_outcome(
    measures: dict[str, Measure], estimates: list[Estimate], fit_seconds: float
) -> Outcome | None:
    """None where only a real fit can tell the scores, or word the warning about them."""
    if not estimates or not all(each.suits(estimates[0].found.task) for each in measures.values()):
        return None
    began = time.perf_counter()
    scores = [
        {name: each.metric(rows.found) for name, each in measures.items()} for rows in estimates
    ]
    ceilings = {
        name: ceiling
        for name, each in measures.items()
        if (ceiling := each.ceiling(estimates[0], scores[0][name])) is not None
    }
    if not all(math.isfinite(score) for rows in scores for score in rows.values()):
        return None
    return Outcome(scores, fit_seconds, time.perf_counter() - began, ceilings)


def _fitted(candidate: SvmCandidate, fold: PreparedFold) -> tuple[Any, float]:
    began = time.perf_counter()
    return clone(candidate.svm).fit(*fold.training), time.perf_counter() - began


def _solving_order(candidate: SvmCandidate) -> tuple[Any, ...]:
    """In this order each kernel matrix is made once, and each C starts from the one below."""
    params = candidate.params
    gamma = (params.gamma, 0) if isinstance(params.gamma, str) else ("", params.gamma)
    return params.kernel, params.degree, params.coef0, gamma, params.epsilon, params.C
