"""The objective of `DirectSearchCV`: the cross-validated score of any estimator."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Number
from typing import Any

import joblib
import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.utils.parallel import Parallel, delayed

from svmtune.estimators.experiment import Experiment
from svmtune.estimators.shortcut.candidate import Candidate
from svmtune.estimators.shortcut.validation import Shortcut
from svmtune.runtime.threads import Resources
from svmtune.training.data import Split
from svmtune.training.params import Point
from svmtune.tuning.checkpoint import describe
from svmtune.tuning.cluster import Host
from svmtune.tuning.scoring import model_scorer, needs_only_predictions, score_of_splits
from svmtune.tuning.search import Objective
from svmtune.tuning.trial import FAILED, NO_SCORE, Trial

FITTED = "fitted"

_Fold = tuple[dict[str, float], float, float, str]
"""The scores, the seconds of fitting and of scoring, and why the fit failed, if it did."""


@dataclass
class EstimatorValidation(Objective):
    experiment: Experiment
    splits: Sequence[Split]
    choices: Sequence[Any] = ()
    """Every value in the space. An object's place tells it from one that prints the same."""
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
        return self._noted(self._by_shortcut(point) or self._cross_validate(point, self.n_jobs))

    def restored(self, point: Point, stored: Any) -> Trial:
        return self._noted(super().restored(point, stored))

    def evaluate_on(self, host: Host, point: Point, n_rows: int) -> Trial:
        """A worker may not start processes, so its threads share out the folds."""
        workers = host.resources.workers
        with joblib.parallel_config(backend="threading"):
            return self._cross_validate(point, workers.count, workers.check)

    def is_whole(self, trial: Trial, n_rows: int) -> bool:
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

    def _noted(self, trial: Trial) -> Trial:
        if trial.usable and not self.confirms_all:
            self._best = max(self._best, trial.score)
        return trial

    @cached_property
    def _shortcut(self) -> Shortcut:
        return Shortcut(self.experiment, self.splits, self.n_jobs)

    def _by_shortcut(self, point: Point) -> Trial | None:
        """A point that might be the best so far is confirmed, so the best score is always real."""
        try:
            if (candidate := Candidate.of(self.experiment, point)) is None:
                return None
            (outcomes,) = self._shortcut.estimate([candidate])
            self._shortcut.settle(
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
        status, n_rows = FAILED if failure else FITTED, len(self.experiment)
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
