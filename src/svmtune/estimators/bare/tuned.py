"""What the two tuners share: setting up a search, and the final fit."""

import copy
import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from svmtune.estimators.bare.searched import BareSearch
from svmtune.estimators.bare.svm import BareSVM, assignable
from svmtune.estimators.folds import is_fold_count, with_splits, without_wild_tests
from svmtune.estimators.inputs import checked_groups, is_precomputed, training_data
from svmtune.estimators.large import Given
from svmtune.estimators.parameters import TUNERS_RULES, check_parameters, seed_of
from svmtune.estimators.scorers import declines_weights, named_scorers, resolve_scoring
from svmtune.estimators.space import checked_space, tuning_method
from svmtune.model.kernels import GivenKernel, kernel_of
from svmtune.runtime.arrays import Floats
from svmtune.runtime.connection import connected
from svmtune.search import Grid
from svmtune.training.data import FEWEST_SAMPLED, Data
from svmtune.tuning.checkpoint import describe
from svmtune.tuning.merit import finalists, pareto_front, resolve_merit
from svmtune.tuning.metrics import Scorer
from svmtune.tuning.plan import SearchSpace
from svmtune.tuning.search import Budget
from svmtune.tuning.settings import Settings
from svmtune.tuning.tune import tune
from svmtune.tuning.validation import Refitter

# With more classes, every prediction would need tens of thousands of pairs.
_MOST_IN_PAIRS = 256


class BareTuner(BareSearch):
    _REPORTED = ("score", "sv_rate", "status", "n_rows")
    _SEARCHABLE: tuple[str, ...]
    """What can be searched whatever the kernel."""

    kernel: Any
    method: Any
    merit: Any
    cv: Any
    scale: str | None
    space: Any
    start: Any
    effort: str
    tol: float
    solver = "auto"  # For a pickle from before it was a parameter.
    subsample: int | str | None
    max_evals: int | None
    time_budget: float | None
    memory_limit: float | str | None
    n_jobs: int | None
    random_state: Any

    _is_interrupted = False
    """The command line's signal handler sets this, to end the search and keep its best point."""

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Data:
        return training_data(self, X, y, sample_weight)

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> Data:
        return self._read(X, y, sample_weight)

    def _template(self, has_several_outputs: bool) -> BareSVM:
        """The estimator to be tuned, with every parameter that is not searched."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, and then train on all rows of an array, a sparse matrix or a frame.

        Weights count in both training and scoring. Rows of one group stay in one fold.
        """
        given = self.get_params(deep=False)
        del given["kernel"]  # It may be a list, and is checked with the space.
        check_parameters(given, TUNERS_RULES)
        budget = Budget(self.max_evals, self.time_budget, self._clock)
        rows = Given(X, y, sample_weight, groups)
        if self.solver == "exact" or not rows.is_partitioned:
            return self._search(rows, budget, self.client)
        if not (is_fold_count(self.cv) or hasattr(self.cv, "split")):
            raise ValueError(
                "A Dask X is searched on a sample, so cv must be a number or a splitter."
            )
        # The cluster holds the rows. The sample is searched here, where memory is not shared.
        with connected(self.client) as client:
            return self._search(rows.surveyed(self, client), budget, None)

    def _search(self, rows: Given, budget: Budget, client: Any) -> Self:
        space = checked_space(self.kernel, self.space, self.start, self._SEARCHABLE)
        method, merit = tuning_method(self.method), resolve_merit(self.merit)
        seed, is_grid = seed_of(self.random_state), isinstance(method, Grid)
        subsample = None if is_grid or is_precomputed(self) else self.subsample
        is_staged = subsample == "auto" or (subsample or math.inf) <= FEWEST_SAMPLED  # type: ignore[operator]
        may_sample = self.solver == "low-rank" or (self.solver == "auto" and is_staged)
        data = rows.data(self._training_data, may_sample=may_sample)
        groups = checked_groups(rows.groups, data.n_given)
        data, notes = with_splits(data, self.cv, seed, rows.X, rows.y, groups)
        data = without_wild_tests(data)

        svm = self._svm_to_tune(data, space)
        scorers = resolve_scoring(self.scoring, self.refit, data.task)
        if is_grid and (self.solver == "low-rank" or rows.survey):
            svm.set_params(solver="low-rank")
        multi_class = getattr(self, "multi_class", "ovo")
        if multi_class == "ovr" or (multi_class == "auto" and data.task.n_groups > _MOST_IN_PAIRS):
            svm.set_params(multi_class="ovr")
        settings = Settings(
            params=copy.copy(svm).set_params(kernel=space.kernels[0])._checked_params(),
            space=space,
            effort=self.effort,
            method=method,
            merit=merit,
            scorers=scorers,
            score_estimator=self._refitter(svm, rows, data, scorers),
            multi_class=multi_class,
            # Whoever searches exactly on all rows can afford an exact fit.
            solver="exact"
            if self.solver == "auto" and not (subsample or data.all_rows)
            else self.solver,
            subsample=subsample,
            tune_threshold=getattr(self, "tune_threshold", False),
            seed=seed,
            budget=budget,
            memory_limit=self.memory_limit,
            n_jobs=self.n_jobs,
            client=client,
            checkpoint=self.checkpoint,
            identity={} if self.checkpoint is None else self._identity(data, svm, space),
            on_trial=self._report,
            is_interrupted=lambda: self._is_interrupted,
        )
        tuned = tune(data, settings)

        # It was trained on arrays that had been checked already, and must know what they were.
        for name in vars(self).keys() & {"n_features_in_", "feature_names_in_"}:
            setattr(svm, name, getattr(self, name))
        svm.set_params(**tuned.params)._adopt(tuned.model, data)
        self.best_estimator_ = svm
        diagnostics = notes + tuned.result.diagnostics
        self._adopt(replace(tuned.result, diagnostics=diagnostics, seconds=budget.elapsed()))
        return self

    @property
    def pareto_front_(self) -> list[dict[str, Any]]:
        """The points that no other beats on both score and size, from the smallest model up.

        Each has its `index` in `cv_results_`, and its `params`, `score` and `sv_rate`.
        """
        trials = self._outcome.trials
        return [
            {
                "index": trials.index(trial),
                "params": dict(trial.params),
                "score": trial.score,
                "sv_rate": trial.sv_rate,
            }
            for trial in pareto_front(finalists(trials))
        ]

    @assignable
    def layout_(self) -> Any:
        return self._best.layout_

    @property
    def columns_(self) -> dict[str, str]:
        """What was done with each column of the training table, in words."""
        return dict(self._best.columns_)

    @property
    def coef_(self) -> Floats:
        """Those of `best_estimator_`, if its kernel is linear."""
        return np.asarray(self._best.coef_)

    @property
    def intercept_(self) -> Floats:
        """Those of `best_estimator_`."""
        return np.asarray(self._best.intercept_)

    @property
    def feature_importances_(self) -> Floats:
        """Those of `best_estimator_`."""
        return np.asarray(self._best.feature_importances_)

    @property
    def n_support_vectors_(self) -> int:
        """Of the final model, which is trained on all rows."""
        return len(self._best.support_)

    def _refitter(
        self, svm: BareSVM, rows: Given, data: Data, scorers: dict[str, Scorer]
    ) -> Refitter | None:
        """The command line's scores all have names, and need only predictions."""
        return None

    def _svm_to_tune(self, data: Data, space: SearchSpace) -> BareSVM:
        # Only the user knows what their own kernel makes of scaled features.
        is_given = any(isinstance(kernel_of(kernel), GivenKernel) for kernel in space.kernels)
        svm: BareSVM = self._template(data.task.n_outputs > 1).set_params(
            scale=None if is_given and self.scale == "auto" else self.scale,
            tol=self.tol * data.task.unit,
            memory_limit=self.memory_limit,
            n_jobs=self.n_jobs,
        )
        return svm

    def _identity(self, data: Data, svm: BareSVM, space: SearchSpace) -> dict[str, Any]:
        """The settings that a point's score depends on. One at its default may be None."""
        names = ("scoring", "refit", "scale", "tol", "subsample", "class_weight", "probability")
        values = {name: getattr(self, name, None) for name in names}
        if len(space.kernels) > 1:  # A function among them turns the scaling off for all.
            values["scale"] = svm.scale
        for name in "solver", "multi_class":
            values[name] = None if (value := getattr(self, name, None)) == "auto" else value
        scorers = named_scorers(self.scoring, self.refit) if np.ptp(data.task.weights) else {}
        return {
            "the estimator": self._kind,
            "the unweighted scores": [k for k in scorers if declines_weights(scorers[k])] or None,
            **{name: None if value is None else describe(value) for name, value in values.items()},
        }
