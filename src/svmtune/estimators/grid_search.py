"""scikit-learn's grid search, with a shortcut for SVMs."""

import logging
import time
from collections.abc import Sequence
from typing import Any, Self

from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.model_selection import ParameterGrid, check_cv, cross_validate
from sklearn.utils import indexable

from svmtune.estimators.experiment import Experiment, Metadata, is_routing
from svmtune.estimators.shortcut import Outcome, Shortcut, SvmCandidate
from svmtune.training.data import Split
from svmtune.training.params import Point

_log = logging.getLogger("svmtune")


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
        scorers, deciding = self._get_scorers()
        is_multimetric = hasattr(scorers, "_scorers")
        named = scorers._scorers if is_multimetric else {"score": scorers}
        if is_multimetric:  # Several scorers may come as one callable, as from `check_scoring`.
            self._check_refit_for_multimetric(named)
            deciding = self.refit
        X, y = indexable(X, y)
        metadata = Metadata(fit={}, score={name: {} for name in named}, split=params)
        experiment = Experiment(self.estimator, X, y, named, metadata)
        points = list(ParameterGrid(self.param_grid))
        candidates = (
            [SvmCandidate.of(experiment, point) for point in points]
            if self._allows_shortcut(params)
            else []
        )
        if not any(candidates):
            _log.info("This search has no shortcut, and is left to scikit-learn.")
            return self._fit_by_sklearn(self.cv, X, y, params)

        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        pairs = list(cv.split(X, y, groups=params.get("groups")))
        if not pairs:  # scikit-learn words the refusal.
            return self._fit_by_sklearn(pairs, X, y, params)
        try:
            table = self._outcomes(experiment, points, candidates, [Split(*pair) for pair in pairs])
        except Exception as error:  # scikit-learn has its own rules for fits and scores that fail.
            _log.info("This search is left to scikit-learn, after %r.", error)
            return self._fit_by_sklearn(pairs, X, y, params)

        self.n_splits_, self.multimetric_ = len(pairs), is_multimetric
        self.scorer_ = named if self.multimetric_ else scorers
        records = [_record(outcome) for row in table for outcome in row]
        self.cv_results_ = self._format_results(points, len(pairs), records)
        if self.refit or not self.multimetric_:
            self._choose(deciding)
        if self.refit:
            self._refit(experiment)
        return self

    def _allows_shortcut(self, params: dict[str, Any]) -> bool:
        """Whether `fit` has nothing to route but groups, and nothing to call back."""
        has_callbacks = getattr(self, "_skl_callbacks", None)
        return params.keys() <= (set() if is_routing() else {"groups"}) and not has_callbacks

    def _fit_by_sklearn(self, cv: Any, X: Any, y: Any, params: dict[str, Any]) -> Self:
        """scikit-learn's own `fit` on `cv`, since the user's splits may be random or spent."""
        given, self.cv = self.cv, cv
        try:
            super().fit(X, y, **params)
        finally:
            self.cv = given
        return self

    def _outcomes(
        self,
        experiment: Experiment,
        points: Sequence[Point],
        candidates: Sequence[SvmCandidate | None],
        splits: Sequence[Split],
    ) -> list[list[Outcome]]:
        """By point, and then by split."""
        shortcut = Shortcut(
            experiment, splits, self.n_jobs, scores_training=self.return_train_score
        )
        estimated = iter(shortcut.estimate(list(filter(None, candidates))))
        table = [
            next(estimated) if candidate else self._real_outcomes(experiment, point, splits)
            for point, candidate in zip(points, candidates, strict=True)
        ]
        for candidate, outcomes in zip(candidates, table, strict=True):
            if candidate and callable(self.refit):  # It may choose by any score of any point.
                shortcut.confirm(candidate, outcomes)
        for name in [self.refit] if self.refit in experiment.scorers else experiment.scorers:
            shortcut.confirm_winner(candidates, table, name)
        return table

    def _real_outcomes(
        self, experiment: Experiment, point: Point, splits: Sequence[Split]
    ) -> list[Outcome]:
        found = cross_validate(
            experiment.candidate(point),
            experiment.X,
            experiment.y,
            scoring=dict(experiment.scorers),
            cv=[(split.train, split.test) for split in splits],
            n_jobs=self.n_jobs,
            pre_dispatch=self.pre_dispatch,
            return_train_score=self.return_train_score,
            error_score="raise",
        )
        sides = ["test", "train"][: 1 + self.return_train_score]
        return [
            Outcome(
                [
                    {name: found[f"{side}_{name}"][place] for name in experiment.scorers}
                    for side in sides
                ],
                found["fit_time"][place],
                found["score_time"][place],
            )
            for place in range(len(splits))
        ]

    def _choose(self, deciding: str) -> None:
        results = self.cv_results_
        self.best_index_ = self._select_best_index(self.refit, deciding, results)
        self.best_params_ = results["params"][self.best_index_]
        if not callable(self.refit):
            self.best_score_ = results[f"mean_test_{deciding}"][self.best_index_]

    def _refit(self, experiment: Experiment) -> None:
        model, began = experiment.candidate(self.best_params_), time.perf_counter()
        model.fit(experiment.X, experiment.y)
        self.best_estimator_, self.refit_time_ = model, time.perf_counter() - began
        if hasattr(model, "feature_names_in_"):
            self.feature_names_in_ = model.feature_names_in_


def _record(outcome: Outcome) -> dict[str, Any]:
    """In the form that scikit-learn makes `cv_results_` from."""
    times = {"fit_time": outcome.fit_seconds, "score_time": outcome.score_seconds}
    return times | dict(zip(("test_scores", "train_scores"), outcome.scores, strict=False))
