"""What the searches share: scikit-learn's scorers, real fits on splits, and the fitted attributes.

The user's arrays are split as they were given, so frames stay frames.
"""

import copy
import inspect
import math
import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import config_context, get_config
from sklearn import metrics as sklearn_metrics
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics._scorer import _Scorer
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import Tags, TargetTags, _safe_indexing, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import _check_method_params, _num_samples, check_is_fitted

from svmtune.estimators.display import search_line
from svmtune.estimators.fitting import check_parameters
from svmtune.estimators.folds import is_fold_count
from svmtune.estimators.inputs import FitInputs, Parameters, typed_labels
from svmtune.estimators.svms import Value, assignable
from svmtune.estimators.tuner_fitting import declines_weights, named_scorers
from svmtune.runtime.arrays import Floats, Indices, Labels
from svmtune.runtime.clock import working_clock
from svmtune.runtime.messages import SvmtuneWarning, warn
from svmtune.training.data import Data, Split
from svmtune.training.params import Point
from svmtune.training.predictions import Predictions
from svmtune.training.task import Task
from svmtune.tuning import metrics
from svmtune.tuning.trial import SearchResult, Trial

ModelScorer = Callable[..., float]
"""A scorer in scikit-learn's form, which is a function of `(estimator, X, y)`."""

Arrays = tuple[Any, ...]
"""Some rows of X, and of any y."""


def model_scorer(scorer: Any, classes: Labels | None) -> ModelScorer:
    """A score's name or a function, checked."""
    if inspect.isfunction(scorer) and (scorer.__module__ or "").startswith("sklearn.metrics"):
        raise ValueError(
            f"scoring takes a scorer, and {scorer.__name__} is a metric. Wrap it in make_scorer."
        )
    if not callable(scorer) and scorer not in sklearn_metrics.get_scorer_names():
        raise ValueError(
            "scoring must be a function or a name from sklearn.metrics.get_scorer_names(); got "
            f"{scorer!r}."
        )
    found: ModelScorer = sklearn_metrics.get_scorer(scorer)
    if classes is not None and len(classes) == 2 and scorer in list(metrics.OF_POSITIVES):
        positive = classes.tolist()[metrics.positive_class(classes)]
        metric = getattr(sklearn_metrics, f"{scorer}_score")
        found = sklearn_metrics.make_scorer(metric, pos_label=positive, zero_division=0)
    return found


def foreign_scorer(title: str, given: Any, task: Task) -> metrics.Scorer:
    """For a tuner, a score that has no metric of our own on this task."""
    if isinstance(given, str) and given in metrics.NAMES:
        target = "a regression" if task.classes is None else f"{task.n_groups} classes"
        target = target if task.n_outputs == 1 else f"these {task.n_outputs} outputs"
        known = ", ".join(metrics.metrics_for(task))
        raise ValueError(f"The score {given} is not defined for {target}. Try one of {known}.")
    scorer = model_scorer(given, task.classes)
    if task.uneven_weights is not None:
        warn_if_unweighted(title, scorer)
    # scikit-learn's own scorers look at nothing in a model but its predictions.
    is_replayable, name = isinstance(scorer, _Scorer), "score" if callable(given) else given
    return metrics.Scorer(name, replayed(scorer) if is_replayable else None)


def takes_weights(scorer: ModelScorer) -> bool:
    if declines_weights(scorer):
        return False
    # scikit-learn's scorers all accept weights, and then fail if their metric does not.
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters.values()
    return any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in parameters)


def warn_if_unweighted(title: str, scorer: ModelScorer) -> None:
    if not takes_weights(scorer) and not declines_weights(scorer):
        warn(
            f"The scorer{'' if title == 'score' else ' ' + title} takes no sample_weight, so the "
            "weights count in training but not in its score."
        )


def one_number(score: Any) -> float:
    if isinstance(score, Mapping) or np.size(score) != 1 or score is None:
        raise ValueError(
            f"A scorer must return one number; got {score!r}. For several, give scoring a dict of "
            "scorers."
        )
    return float(np.asarray(score).item())


def replayed(scorer: ModelScorer) -> metrics.Metric:
    """One of scikit-learn's scorers, as a function of predictions that are already known."""
    weighted = takes_weights(scorer)

    def metric(held_out: Predictions) -> float:
        task = held_out.task
        y = task.y if task.classes is None else task.classes[task.y]
        weights = {"sample_weight": task.weights} if weighted and (task.weights != 1).any() else {}
        try:
            # A poor candidate may never predict some class, which its score then shows.
            with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):
                return float(scorer(_Replay(held_out), np.empty((len(y), 0)), y, **weights))
        except AttributeError as error:
            if "predict_proba" not in str(error):
                raise
            raise ValueError(
                "This score needs probabilities, so it needs a classifier with probability=True."
            ) from None

    def metric_or_nan(held_out: Predictions) -> float:
        """A logarithm or a deviance refuses a negative prediction, which fails only this point."""
        try:
            return metric(held_out)
        except ValueError:
            if held_out.task.outputs[0].classes is not None:
                raise
            # This raises again if the targets are to blame, and not the predictions.
            metric(replace(held_out, predicted=np.ones_like(held_out.predicted)))
            return math.nan

    return metric_or_nan


@dataclass
class _Replay:
    """Stands in for a fitted estimator, and gives a scorer the held-out predictions."""

    held_out: Predictions

    @property
    def classes_(self) -> Labels:
        task = self.held_out.task
        return np.arange(task.n_outputs) if task.classes is None else np.asarray(task.classes)

    def predict(self, X: object) -> Labels:
        task, predicted = self.held_out.task, self.held_out.predicted
        return predicted if task.classes is None else self.classes_[predicted]

    def decision_function(self, X: object) -> Floats:
        return self.held_out.scores

    @available_if(lambda self: self.held_out.log_probabilities is not None)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: object) -> Floats:
        return np.asarray(np.exp(np.asarray(self.held_out.log_probabilities)))

    def __sklearn_tags__(self) -> Tags:
        is_regressor = self.held_out.task.outputs[0].classes is None
        return Tags("regressor" if is_regressor else "classifier", TargetTags(required=True))


def is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


@dataclass(frozen=True)
class Metadata:
    """The keyword arguments of a search's `fit`, by where they go."""

    fit: dict[str, Any]
    score: dict[str, dict[str, Any]]
    """By the scorer's name."""
    split: dict[str, Any]

    @classmethod
    def by_convention(cls, scorers: Mapping[str, ModelScorer], params: Parameters) -> Self:
        """Without routing, groups go to the splitter, and weights to both fit and score."""
        fit = {name: value for name, value in params.items() if name != "groups"}
        given = fit.get("sample_weight")
        weights = {} if given is None else {"sample_weight": given}
        scores = {name: weights if takes_weights(each) else {} for name, each in scorers.items()}
        return cls(fit, scores, {"groups": params.get("groups")})


@dataclass(frozen=True)
class Outcome:
    """The scores of one point on one split."""

    scores: list[dict[str, float]]
    """On the test rows and then, if they are scored too, on the training rows."""
    fit_seconds: float
    score_seconds: float
    failure: str = ""
    ceilings: dict[str, float] = field(default_factory=dict)
    """For each test score that the shortcut only estimated, the highest that it could be."""

    def ceiling(self, name: str) -> float:
        return self.ceilings.get(name, self.scores[0][name])


@dataclass(frozen=True)
class NestedScore:
    """A score on rows that the choice of parameters has not seen."""

    score: float
    standard_error: float
    scores: Floats
    """One for each outer split."""
    params: list[dict[str, Any]]
    """What the search chose inside each."""


@dataclass(frozen=True)
class Experiment:
    """An estimator, its scorers, and splits of the user's arrays, which only it may convert."""

    estimator: Any
    X: Any
    y: Any
    scorers: Mapping[str, ModelScorer]
    """The first is the one that steers."""
    metadata: Metadata
    splits: Sequence[Split]
    n_jobs: int | None = None
    memory_limit: int | None = None
    scores_training: bool = False
    config: dict[str, Any] = field(default_factory=get_config)
    """scikit-learn's configuration belongs to a thread, so it must travel to a cluster's worker."""

    @classmethod
    def of_tuner(cls, estimator: Any, params: Parameters, inputs: FitInputs, data: Data) -> Self:
        """With the scorers of a tuner that has these parameters."""
        task, scoring = data.task, params["scoring"]
        named = named_scorers(task.default_score if scoring is None else scoring, params["refit"])
        scorers = {name: model_scorer(scorer, task.classes) for name, scorer in named.items()}
        arguments = {}
        if inputs.weights is not None:  # It may be one number for all rows.
            arguments["sample_weight"] = np.broadcast_to(inputs.weights, data.n_given).astype(float)
        X, y = indexable(np.asarray(inputs.X) if data.is_precomputed else inputs.X, inputs.y)
        metadata = Metadata.by_convention(scorers, arguments)
        return cls(estimator, X, y, scorers, metadata, data.given_splits())

    def __len__(self) -> int:
        return int(_num_samples(self.X))

    def candidate(self, point: Point) -> Any:
        # A value may itself be an estimator, which must not be fitted in the user's hands.
        return clone(self.estimator).set_params(**clone(point, safe=False))

    def arrays(self, model: Any, split: Split) -> list[Arrays]:
        """The rows to train on, and then each set of rows to score."""
        sides = split.train, split.test
        Xs = [_safe_indexing(self.X, rows) for rows in sides]
        if get_tags(model).input_tags.pairwise:  # The columns follow the training rows.
            if (shape := np.shape(self.X)) != (len(self), len(self)):
                raise ValueError(f"A precomputed matrix must be square; got the shape {shape}.")
            Xs = [np.asarray(X) if isinstance(X, list) else X for X in Xs]
            Xs = [_safe_indexing(X, split.train, axis=1) for X in Xs]
        ys = [] if self.y is None else [[_safe_indexing(self.y, rows) for rows in sides]]
        training, test = zip(Xs, *ys, strict=True)
        return [training, test, training][: 2 + self.scores_training]

    def outcome(
        self, model: Any, split: Split, arrays: list[Arrays] | None = None, *, raises: bool = True
    ) -> Outcome:
        """Fit the model and score it. A scorer's exception is raised even if a fit's is not."""
        (training, *scored), began = arrays or self.arrays(model, split), time.perf_counter()
        try:
            model.fit(*training, **_check_method_params(self.X, self.metadata.fit, split.train))
        except Exception as error:
            if raises:
                raise
            nothing, seconds = dict.fromkeys(self.scorers, math.nan), time.perf_counter() - began
            return Outcome([nothing], seconds, 0.0, f"{type(error).__name__}: {error}")
        fitted = time.perf_counter()
        scores = [
            {name: self._score(name, model, part, rows) for name in self.scorers}
            for part, rows in zip(scored, (split.test, split.train), strict=False)
        ]
        return Outcome(scores, fitted - began, time.perf_counter() - fitted)

    def cross_validate(
        self, point: Point, *, raises: bool = True, check: Callable[[], None] = lambda: None
    ) -> list[Outcome]:
        """A real fit on each split. `check` is called before each is begun, and may raise."""

        def outcome(split: Split) -> Outcome:
            check()
            return self.outcome(self.candidate(point), split, raises=raises)

        return list(Parallel(self.n_jobs)(map(delayed(outcome), self.splits)))

    def score_at(self, name: str, point: Point, split: Split) -> float:
        """One scorer's score of a real fit, on any thread or worker."""
        alone = replace(self, scorers={name: self.scorers[name]})
        with config_context(**self.config):
            return alone.outcome(self.candidate(point), split).scores[0][name]

    def nested_score(self, search: Any, arguments: Parameters) -> NestedScore:
        """Fit a copy of the search on each split's training rows, with these keyword arguments."""
        is_splitter = hasattr(search.cv, "split") and not isinstance(search.cv, PredefinedSplit)
        if not (is_fold_count(search.cv) or is_splitter):
            raise ValueError(
                "Splits that name their rows cannot be applied inside a fold. Make the search's cv "
                "a number or a splitter, and give them to nested_score as its own cv."
            )
        scores, params, steering = [], [], next(iter(self.scorers))
        for split in self.splits:
            # A checkpoint belongs to the search on all rows, and so do the diagnostics.
            inner = clone(search).set_params(checkpoint=None, refit=search.refit or True)
            training, test = self.arrays(inner, split)
            with warnings.catch_warnings(action="ignore", category=SvmtuneWarning):
                inner.fit(*training, **_check_method_params(self.X, arguments, split.train))
                scores.append(self._score(steering, inner.best_estimator_, test, split.test))
            params.append(inner.best_params_)
        summary = metrics.score_of_splits(scores)
        return NestedScore(summary.mean, summary.standard_error, summary.splits, params)

    def _score(self, name: str, model: Any, arrays: Arrays, rows: Indices) -> float:
        arguments = _check_method_params(self.X, self.metadata.score[name], rows)
        return one_number(self.scorers[name](model, *arrays, **arguments))


def of_best(name: str) -> Any:
    """A search's attribute that is the one of the same name on its `best_estimator_`."""
    return assignable(lambda search: getattr(search._best, name))


def delegated(method: str, exists: Callable[[Any], object] = lambda search: True) -> Any:
    """A method that calls the one of `best_estimator_`. Callers ask for it with `hasattr`."""

    def call(self: "BaseSearch", X: Any) -> Any:
        return getattr(self._best, method)(X)

    call.__name__, call.__doc__ = method, f"`best_estimator_.{method}`, on raw rows."
    return available_if(exists)(call)


def _of_result(read: Callable[[SearchResult], Value]) -> assignable[Value]:
    return assignable(lambda search: read(search._outcome))


class BaseSearch(BaseEstimator):  # type: ignore[misc]
    """The base of the tuners and `DirectSearchCV`. docs/api.md describes the attributes."""

    _REPORTED: ClassVar[tuple[str, ...]]
    """What `callback` is told of a trial, besides its parameters."""
    _clock: Callable[[], float] = staticmethod(working_clock)

    scoring: Any
    refit: Any
    checkpoint: str | os.PathLike[str] | None
    callback: Callable[[dict[str, Any]], object] | None
    client: Any
    max_evals: int | None
    verbose: int
    best_estimator_: Any
    _result: SearchResult

    # Like a grouped splitter, a search always wants the groups that are being routed.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    best_params_ = _of_result(lambda result: dict(result.best.params))
    best_score_ = _of_result(lambda result: result.best.score)
    best_score_error_ = _of_result(lambda result: result.best.standard_error)
    best_index_ = _of_result(lambda result: result.best_index)
    cv_results_ = _of_result(lambda result: result.table())
    n_evals_ = _of_result(lambda result: len(result.trials))
    n_splits_ = _of_result(lambda result: len(result.best.fit_seconds))
    stop_reason_ = _of_result(lambda result: result.stop_reason)
    diagnostics_ = _of_result(lambda result: list(result.diagnostics))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The score that steered the search, so that it compares with `best_score_`."""
        scorer = self._steering_scorer()
        is_weighted = sample_weight is not None and not declines_weights(scorer)
        weights = {"sample_weight": sample_weight} if is_weighted else {}
        return one_number(scorer(self._best, X, typed_labels(y), **weights))

    def _steering_scorer(self) -> ModelScorer:
        scorer = next(iter(named_scorers(self.scoring, self.refit).values()))
        check_parameters({"scoring": scorer})
        if scorer is not None:
            scorer = model_scorer(scorer, getattr(self._best, "classes_", None))
        checked: ModelScorer = sklearn_metrics.check_scoring(self._best, scorer)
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

    def _reporting(self) -> AbstractContextManager[Callable[[Trial], None]]:
        """Yields the function that tells `callback` of a trial, and shows any progress."""
        if not self.verbose:
            return nullcontext(self._report)
        return search_line(self.max_evals, self._report)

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
