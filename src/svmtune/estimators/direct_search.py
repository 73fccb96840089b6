"""`DirectSearchCV`: a direct search around any estimator or Pipeline."""

import math
import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from itertools import chain
from numbers import Integral, Number, Real
from typing import Any, Self

import joblib
import numpy as np
from joblib.hashing import NumpyHasher
from scipy.spatial.distance import pdist
from sklearn import config_context
from sklearn.base import MetaEstimatorMixin, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.metrics import check_scoring
from sklearn.metrics._scorer import _Scorer
from sklearn.model_selection import GroupKFold
from sklearn.utils import Tags, assert_all_finite, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import _num_samples

from svmtune.estimators.base_search import (
    BaseSearch,
    Experiment,
    Metadata,
    ModelScorer,
    NestedScore,
    Outcome,
    delegated,
    is_routing,
    model_scorer,
    of_best,
    one_number,
    warn_if_unweighted,
)
from svmtune.estimators.fitting import TUNERS_RULES, check_parameters
from svmtune.estimators.folds import is_fold_count, make_splits, splits_of
from svmtune.estimators.inputs import Parameters, checked_groups
from svmtune.estimators.shortcut import Shortcut, svm_candidates
from svmtune.estimators.svms import forget_fit
from svmtune.estimators.tuner_fitting import (
    check_entry,
    checked_start,
    named_scorers,
    search_seed,
    tuning_method,
)
from svmtune.runtime.arrays import Floats
from svmtune.runtime.messages import Diagnostic
from svmtune.runtime.threads import Resources, Workers
from svmtune.search import Grid, Range
from svmtune.search.space import Space, is_choices
from svmtune.training.classes import Classification
from svmtune.training.data import Split
from svmtune.training.params import Point
from svmtune.training.task import Regression, Task
from svmtune.tuning import diagnosis
from svmtune.tuning.checkpoint import describe, fingerprint_of_splits, open_checkpoint
from svmtune.tuning.cluster import Host
from svmtune.tuning.metrics import SMALLEST_SCORED_FOLD, is_mean_over_rows, score_of_splits
from svmtune.tuning.plan import Plan
from svmtune.tuning.search import Budget, Objective, Search
from svmtune.tuning.trial import FAILED, NO_SCORE, SearchResult, Trial

_DEFAULT_GRID = Grid(points=5)
_LAST_STEP = 1 / 8
_MOST_PROBES = 12
_DESIGNS = 20
_OCTAVES_TO_AN_OPEN_END = 10


def _estimator_has(method: str) -> Any:
    """A method that exists only where the estimator's does."""

    def exists(search: "DirectSearchCV") -> object:
        search._require_refit()
        return getattr(getattr(search, "best_estimator_", search.estimator), method)

    return delegated(method, exists)


@dataclass(eq=False, repr=False)
class DirectSearchCV(MetaEstimatorMixin, BaseSearch):  # type: ignore[misc]
    """`GridSearchCV` with a direct search for its grid. Every step is fitted inside each fold.

    For each parameter, `space` has a `Range`, a list of values or one fixed value. docs/api.md
    describes the other parameters, and the attributes that a fit sets.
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
    verbose: int = 0

    predict = _estimator_has("predict")
    predict_proba = _estimator_has("predict_proba")
    predict_log_proba = _estimator_has("predict_log_proba")
    decision_function = _estimator_has("decision_function")
    score_samples = _estimator_has("score_samples")
    transform = _estimator_has("transform")
    inverse_transform = _estimator_has("inverse_transform")
    classes_, n_features_in_ = of_best("classes_"), of_best("n_features_in_")
    feature_names_in_ = of_best("feature_names_in_")

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, and then fit the chosen point on all rows.

        `groups` goes to the folds, `sample_weight` to both fit and score, and the rest to the
        estimator's `fit`. With metadata routing on, each goes where it was requested.
        """
        forget_fit(self)
        experiment, seed, notes = self._experiment(X, y, params, self.cv)
        budget = Budget(self.max_evals, self.time_budget, self._clock, awaits_a_score=True)
        plans = _plans(self.space, self.start, self.estimator.get_params(), seed)
        entries = [entry for plan in plans for entry in plan.space.values()]
        raises, method = self.error_score == "raise", tuning_method(self.method)
        objective = EstimatorValidation(experiment, entries, raises, callable(self.refit))
        # The estimator manages its own threads and memory.
        resources = Resources(Workers(), memory=0)
        method = _DEFAULT_GRID if method == Grid() else method
        identity = {} if self.checkpoint is None else self._identity(experiment, seed)
        with open_checkpoint(self.checkpoint, identity) as checkpoint, self._reporting() as tell:
            search = Search(
                objective, method, lambda score, _: -score, seed, resources, budget, tell
            )
            with search.running(checkpoint, self.client):
                search.explore(plans)

        result = self._result_of(search)
        if self.refit:
            model = experiment.candidate(result.best.params)
            model.fit(*((X,) if y is None else (X, y)), **experiment.metadata.fit)
            self.best_estimator_ = model
            notes += objective.diagnose_constant(model, result)
        if result.best.score != 1:
            notes += diagnosis.diagnose_flatness(search.trials)
        best = result.best.params
        spaces = [plan.space for plan in plans if plan.space.keys() == best.keys()]
        notes += diagnosis.diagnose_bounds(_holding(best, spaces) or {}, best)
        notes += diagnosis.diagnose_solves(search.trials)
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
        experiment, *_ = self._experiment(X, y, params, self.cv if cv is None else cv)
        return experiment.nested_score(self, params)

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

    def __sklearn_tags__(self) -> Tags:
        inner = deepcopy(get_tags(self.estimator))
        return replace(inner, requires_fit=True, array_api_support=False)

    @property
    def _best(self) -> Any:
        self._require_refit()
        return super()._best

    def _require_refit(self) -> None:
        if not self.refit:
            raise AttributeError("A search with refit=False keeps no model. It has best_params_.")

    def _experiment(
        self, X: Any, y: Any, params: Parameters, cv: Any
    ) -> tuple[Experiment, int, list[Diagnostic]]:
        """Check the settings. Returns the experiment on `cv`, its seed, and notes on its folds."""
        refit = callable(self.refit) or self.refit
        check_parameters(self.get_params(deep=False) | {"refit": refit}, TUNERS_RULES)
        if not all(hasattr(self.estimator, name) for name in ("fit", "get_params")):
            raise ValueError(f"estimator must be a scikit-learn estimator; got {self.estimator!r}.")
        if not (isinstance(self.error_score, Real) or self.error_score == "raise"):
            raise ValueError(f'error_score must be a number or "raise"; got {self.error_score!r}.')
        if y is None and get_tags(self).target_tags.required:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        X, y = indexable(X, y)
        task = _classification_of(self.estimator, y)
        scorers = self._scorers(task.classes if task else None)
        metadata, seed = self._metadata(params, scorers), search_seed(vars(self))
        if is_fold_count(cv):
            unstratified = Regression(np.zeros(n_rows := _num_samples(X)), np.ones(n_rows))
            groups = checked_groups(metadata.split.get("groups"), n_rows)
            splits, notes = make_splits(cv, task or unstratified, groups, seed)
        else:
            splits, notes = splits_of(cv, X, y, _num_samples(X), metadata.split), []
        notes += _diagnose_folds(splits, task, self._metric())
        return Experiment(self.estimator, X, y, scorers, metadata, splits, self.n_jobs), seed, notes

    def _metadata(self, params: Parameters, scorers: dict[str, ModelScorer]) -> Metadata:
        if not is_routing():
            for name in scorers if params.get("sample_weight") is not None else ():
                warn_if_unweighted(name, scorers[name])
            return Metadata.by_convention(scorers, params)
        routed = process_routing(self, "fit", **params)
        scores = {name: dict(routed[f"scorer_{name}"]["score"]) for name in scorers}
        return Metadata(dict(routed["estimator"]["fit"]), scores, dict(routed["splitter"]["split"]))

    def _scorers(self, classes: Any) -> dict[str, ModelScorer]:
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

    def _identity(self, experiment: Experiment, seed: int) -> dict[str, Any]:
        """What a point's score depends on, as a checkpoint records it."""
        return {
            "the data": _DataHasher().hash((experiment.X, experiment.y, experiment.metadata)),
            "the scores": describe(list(experiment.scorers)),
            "the folds": fingerprint_of_splits(experiment.splits),
            "random_state": seed,
            "estimator": describe(self.estimator),
            "scoring": describe(self.scoring),
        }

    def _result_of(self, search: Search) -> SearchResult:
        trials, best = list(map(self._with_error_score, search.trials)), search.leader()
        figures = search.trials.index(best), search.stop_reason, self._metric()
        result = SearchResult(trials, *figures, baseline=math.nan, diagnostics=[])
        if not callable(self.refit):
            return result
        row = self.refit(result.table())
        if not (isinstance(row, Integral) and 0 <= int(row) < len(trials)):
            raise ValueError(f"refit must return a row of cv_results_; got {row!r}.")
        return replace(result, best_index=int(row))

    def _with_error_score(self, trial: Trial) -> Trial:
        if trial.status != FAILED or isinstance(filler := self.error_score, str):
            return trial
        scores = {
            name: score_of_splits([filler if math.isnan(each) else each for each in score.splits])
            for name, score in trial.scores.items()
        }
        return replace(trial, scores=scores)


class _DataHasher(NumpyHasher):  # type: ignore[misc]
    """`joblib.hash`, with `Metadata` under the name that it has in checkpoints' fingerprints."""

    def save(self, value: object) -> None:
        if value is not Metadata:
            super().save(value)
            return
        self.write(pickle.GLOBAL + b"svmtune.estimators.direct.metadata\nMetadata\n")
        self.memoize(value)


@dataclass
class EstimatorValidation(Objective):
    """The objective: the cross-validated score of any estimator."""

    experiment: Experiment
    entries: Sequence[Any]
    """Those of all spaces. An object's index in them tells it apart from one with the same repr."""
    raises: bool
    """Whether a fit that fails ends the search. A scorer's exception always does."""
    confirms_all: bool
    """Whether a point's score must be the estimator's own even if it cannot be the best."""
    _best: float = field(default=-math.inf, init=False)

    def key(self, point: Point, n_rows: int) -> str:
        lists = (e if isinstance(e, list | tuple | np.ndarray) else [e] for e in self.entries)
        choices = list(enumerate(chain.from_iterable(lists)))
        objects = [
            None if isinstance(value, str | Number) else id(value) for value in point.values()
        ]
        places = [next((k for k, each in choices if id(each) == own), None) for own in objects]
        return describe([point, places])

    def evaluate(self, point: Point, n_rows: int, resources: Resources) -> Trial:
        return self._noted(self._trial(point, self._outcomes(point)))

    def restored(self, point: Point, stored: Any) -> Trial:
        return self._noted(super().restored(point, stored))

    def evaluate_on(self, host: Host, point: Point, n_rows: int) -> Trial:
        """A worker may not start processes, so its threads share out the folds.

        It does not know the search's best score, so it confirms every score that is in doubt.
        """
        workers, memory = host.resources.workers, host.resources.memory
        self.experiment = replace(self.experiment, n_jobs=workers.count, memory_limit=memory)
        with config_context(**self.experiment.config), joblib.parallel_config(backend="threading"):
            return self._trial(point, self._outcomes(point, workers.check))

    def is_complete(self, trial: Trial, n_rows: int) -> bool:
        experiment = self.experiment
        return trial.has_shape(experiment.scorers, len(experiment.splits), len(experiment))

    def diagnose_constant(self, model: Any, result: SearchResult) -> Iterator[Diagnostic]:
        """If the fitted classifier has one answer for all rows, compare it with guessing."""
        experiment, baseline = self.experiment, math.nan
        if not (hasattr(model, "predict") and _classification_of(model, experiment.y)):
            return
        if len(predicted := np.unique(model.predict(experiment.X)).tolist()) > 1:
            return
        name, scorer = next(iter(experiment.scorers.items()))
        # Accuracy may be the estimator's own `score`.
        scorers = {name: model_scorer("accuracy", None) if result.metric == "accuracy" else scorer}
        if isinstance(scorers[name], _Scorer):
            weights = {"sample_weight": experiment.metadata.fit.get("sample_weight")}
            metadata = replace(experiment.metadata, fit=weights)
            guessing = replace(
                experiment, estimator=DummyClassifier(), scorers=scorers, metadata=metadata
            )
            baseline = self._trial({}, guessing.cross_validate({})).score
        yield diagnosis.one_class_only(predicted[0], "training row", result.best.score, baseline)

    def _noted(self, trial: Trial) -> Trial:
        if trial.usable and not self.confirms_all:
            self._best = max(self._best, trial.score)
        return trial

    def _outcomes(self, point: Point, check: Callable[[], None] = lambda: None) -> list[Outcome]:
        """A point that might be the best so far is confirmed, so the best score is always real."""
        # After an exception, real fits tell whether it is a fit or a scorer that fails.
        with suppress(Exception):
            if candidate := svm_candidates(self.experiment, [point])[0]:
                table = self._shortcut.estimate([candidate])
                steering = next(iter(self.experiment.scorers))
                self._shortcut.confirm_winner([candidate], table, steering, self._best)
                return table[0]
        return self.experiment.cross_validate(point, raises=self.raises, check=check)

    @cached_property
    def _shortcut(self) -> Shortcut:
        return Shortcut(self.experiment)

    def _trial(self, point: Point, outcomes: Sequence[Outcome]) -> Trial:
        by_split = [each.scores[0] for each in outcomes]
        scores = {name: score_of_splits([each[name] for each in by_split]) for name in by_split[0]}
        fit, score = np.array([(each.fit_seconds, each.score_seconds) for each in outcomes]).T
        trial = Trial(point, "fitted", scores, len(self.experiment), fit, score, loss=0.0)
        failure = next((each.failure for each in outcomes if each.failure), NO_SCORE)
        return trial if trial.usable else replace(trial, status=FAILED, failure=failure)


def _classification_of(estimator: Any, y: Any) -> Classification | None:
    """None unless each row has one label, of two classes or more."""
    if y is None or not is_classifier(estimator):
        return None
    if np.asarray(y).dtype.kind == "f":
        assert_all_finite(y, input_name="y")
    if type_of_target(y, input_name="y") not in ("binary", "multiclass"):
        return None
    classes, codes = np.unique(np.ravel(np.asarray(y)), return_inverse=True)
    return Classification(codes, np.ones(len(codes)), classes) if len(classes) > 1 else None


def _diagnose_folds(splits: list[Split], task: Task | None, metric: str) -> Iterator[Diagnostic]:
    """Refuse folds on which the score means nothing. One of the user's own is called "score"."""
    if metric == "score" or is_mean_over_rows(metric):
        return
    smallest = min(len(split.test) for split in splits)
    remedy = "Use fewer folds, or a mean over rows such as accuracy or neg_mean_squared_error."
    if smallest == 1 or (task and any(np.ptp(task.y[split.test]) == 0 for split in splits)):
        one = "sample" if smallest == 1 else "class"
        raise ValueError(f"The score {metric} is not defined on a test fold of one {one}. {remedy}")
    if smallest < SMALLEST_SCORED_FOLD:
        message = f"A test fold has only {smallest} rows, on which {metric} is biased. {remedy}"
        yield Diagnostic("few_rows", message)


def _plans(given: Any, start: Any, current: Point, seed: int) -> list[Plan]:
    """A plan for each dict in the space, from the first that holds the start.

    `current` has the estimator's own values.
    """
    spaces = list(given) if isinstance(given, list | tuple) else [given]
    if not (spaces and all(isinstance(space, Mapping) for space in spaces)):
        raise ValueError(
            'space must be a dict such as {"C": Range(1, 100, log=True)}, or a list of them; got '
            f"{given!r}."
        )
    for name, entry in (item for space in spaces for item in space.items()):
        check_entry(name, entry)
        if isinstance(entry, Range) and not entry.log and not _is_closed(entry):
            raise ValueError(f"The range of {name} needs both ends, or log=True; got {entry!r}.")
    start = checked_start(start)
    if (first := _holding(start, spaces)) is None:
        raise ValueError(f"start must lie in the space, and {start!r} does not.")
    others = [(space, current) for space in spaces if space is not first]
    return [
        Plan(dict(space), _probes(space, preferred, seed), _LAST_STEP)
        for space, preferred in [(first, current | start), *others]
    ]


def _is_closed(span: Range) -> bool:
    return all(end is not None and math.isfinite(end) for end in (span.low, span.high))


def _holding(point: Point, spaces: Iterable[Mapping[str, Any]]) -> Mapping[str, Any] | None:
    """The first of the spaces that has each of the point's values."""
    for space in spaces:
        with suppress(KeyError, ValueError):
            for name, value in point.items():
                is_fixed = not (isinstance(space[name], Range) or is_choices(space[name]))
                Space({name: [space[name]] if is_fixed else space[name]}).encode({name: value})
            return space
    return None


def _probes(entries: Mapping[str, Any], preferred: Point, seed: int) -> list[Point]:
    """The preferred values as far as the space has them, and then points all over the space."""
    space = Space(entries)
    if not space.names:
        return [{}]
    domain = space.domain()
    known = {name: preferred[name] for name in space.names if name in preferred}
    given = {name: value for name, value in known.items() if _holding({name: value}, [entries])}
    # An open end, which only a logarithmic range has, is probed some octaves from the given value.
    is_logarithmic = {
        name for name in given if isinstance(entries[name], Range) and entries[name].log
    }
    octaves = [math.log2(given[name]) if name in is_logarithmic else 0 for name in space.names]
    anchor = domain.clipped(np.array(octaves))
    lower = np.where(np.isfinite(domain.lower), domain.lower, anchor - _OCTAVES_TO_AN_OPEN_END)
    upper = np.where(np.isfinite(domain.upper), domain.upper, anchor + _OCTAVES_TO_AN_OPEN_END)
    # The first and last choices get as wide a share as the others.
    lower, upper = lower - domain.categorical / 2, upper + domain.categorical / 2

    def point(shares: Any) -> Point:
        return space.decode(domain.clipped(domain.rounded(lower + shares * (upper - lower))))

    count = min(2 * len(domain) + 3, _MOST_PROBES)
    return [point(0.5) | given, *map(point, _spread(count, len(domain), seed))]


def _spread(count: int, dimension: int, seed: int) -> Floats:
    """Points of the unit cube: of a few Latin hypercubes, the one whose closest pair is widest."""
    rng = np.random.default_rng(seed)
    levels = np.tile((np.arange(count) + 0.5) / count, (dimension, 1)).T
    designs = [rng.permuted(levels, axis=0) for _ in range(_DESIGNS)]
    return max(designs, key=lambda design: float(pdist(design).min()))
