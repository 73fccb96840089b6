"""What the two tuners share: setting up a search, the final fit, and choosing again."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from sklearn.base import clone

from svmtune.estimators.client import ClientHolder
from svmtune.estimators.inputs import TrainingData, is_precomputed
from svmtune.estimators.nested import NestedScore, nested_score
from svmtune.estimators.parameters import check_parameters, seed_of
from svmtune.estimators.rows import Rows
from svmtune.estimators.searched import BaseSearch
from svmtune.estimators.svm import BaseSVM
from svmtune.estimators.wishes import checked_wishes
from svmtune.kernels.catalogue import kernel_of
from svmtune.kernels.given import GivenKernel
from svmtune.memory import resolve_limit
from svmtune.search import Grid
from svmtune.svm.training import Resources
from svmtune.tuning.budget import TimeBudget
from svmtune.tuning.checkpoint import describe, fingerprint, open_checkpoint
from svmtune.tuning.cluster.dispatch import open_cluster
from svmtune.tuning.conclusion import Outcome
from svmtune.tuning.job import Job, RemoteValidation
from svmtune.tuning.merit import choose, pareto_front, resolve_merit
from svmtune.tuning.result import finalists
from svmtune.tuning.run import Run
from svmtune.tuning.scoring import resolve_scoring
from svmtune.tuning.trial import Trial
from svmtune.tuning.tuner import Tuner, tuning_method
from svmtune.workers import start_workers

# Comparing points needs less precision than the model that is returned.
_SLACK_OF_A_DIRECT_SEARCH = 10.0

# What a checkpoint's results and their order depend on. Budgets and threads may change on resuming.
_DEFINING = (
    "kernel",
    "method",
    "merit",
    "scoring",
    "refit",
    "scale",
    "space",
    "start",
    "effort",
    "tol",
    "subsample",
    "class_weight",
    "probability",
)


class BaseTuner(ClientHolder, BaseSearch):
    _SEARCHABLE: tuple[str, ...]
    """What can be searched whatever the kernel."""

    kernel: Any
    method: Any
    merit: Any
    scoring: Any
    refit: bool | str
    cv: Any
    scale: str | None
    space: Any
    start: Any
    effort: str
    tol: float
    subsample: int | str | None
    max_evals: int | None
    time_budget: float | None
    checkpoint: str | os.PathLike[str] | None
    callback: Callable[[dict[str, Any]], object] | None
    memory_limit: float | str | None
    n_jobs: int | None
    random_state: Any

    _is_interrupted = False
    """The command line's signal handler sets this, to end the search and keep its best point."""

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> TrainingData:
        raise NotImplementedError

    def _template(self) -> BaseSVM:
        """The estimator to be tuned, with every parameter that is not searched."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, and then train on all rows.

        Weights count in both training and scoring. Rows of one group stay in one fold.
        """
        check_parameters(
            {name: value for name, value in self.get_params(deep=False).items() if name != "kernel"}
        )
        budget, seed = TimeBudget(self.time_budget), seed_of(self.random_state)
        wishes = checked_wishes(self.kernel, self.space, self.start, self._SEARCHABLE)
        tuner = Tuner(
            tuning_method(self.method),
            resolve_merit(self.merit),
            seed,
            self.max_evals,
            self._report,
        )
        data = self._training_data(X, y, sample_weight)
        rows = Rows.of(X, y, sample_weight, groups, data, is_precomputed(self))
        splits, notes = rows.splits(self.cv, seed)

        svm = self._template().set_params(
            tol=self.tol * data.task.unit, memory_limit=self.memory_limit, n_jobs=self.n_jobs
        )
        # Only the user knows what their own kernel makes of scaled features.
        is_given = any(isinstance(kernel_of(kernel), GivenKernel) for kernel in wishes.kernels)
        svm.set_params(scale=None if is_given and self.scale == "auto" else self.scale)
        clone(svm).set_params(kernel=self.kernel)._check_scale()
        job = Job(
            data.sample(splits, self),
            svm.get_params(deep=False),
            wishes,
            resolve_scoring(self.scoring, self.refit, data.task),
            rows.model_score(svm),
            self.subsample,
            getattr(self, "tune_threshold", False),
            self.effort == "thorough",
            1.0 if isinstance(tuner.method, Grid) else _SLACK_OF_A_DIRECT_SEARCH,
        )
        outcome = self._run(job, tuner, budget)
        self.best_estimator_ = self._final_fit(svm, data, outcome, budget.deadline)

        result = outcome.result
        trials = (
            result.trials
            if len(wishes.kernels) > 1 or job.is_thorough
            else list(map(_without_kernel, result.trials))
        )
        self._adopt(
            replace(
                result,
                trials=trials,
                diagnostics=notes + result.diagnostics,
                seconds=time.monotonic() - budget.began,
            )
        )
        return self

    def nested_score(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, cv: Any = None
    ) -> NestedScore:
        """Estimate the score on new rows, free of the optimism in `best_score_`.

        A copy of this tuner is fitted, scaling and search included, inside each split of `cv`,
        which by default is the tuner's own. This tuner is left as it is.
        """
        checker = clone(self)
        data = checker._training_data(X, y, sample_weight)
        rows = Rows.of(X, y, sample_weight, groups, data, is_precomputed(self))
        scorer = next(iter(resolve_scoring(self.scoring, self.refit, data.task).values()))
        return nested_score(self, rows, scorer, cv)

    def choose(self, merit: Any = None, *, max_support_vectors: int | None = None) -> Any:
        """Choose again from the points already tried. Returns that point's estimator, unfitted.

        `merit` is as for the constructor, and by default the same: "one-se" gives the smallest
        model within one standard error of the best score. `max_support_vectors` is held against
        the folds' support-vector rate, so the fitted model may have a few more or fewer.
        """
        trials = finalists(self._search.trials)
        if max_support_vectors is not None:
            rows = self._best.shape_fit_[0]
            fewest = pareto_front(trials)[0].sv_rate * rows
            if not fewest <= max_support_vectors:
                raise ValueError(
                    f"No point that was tried has at most {max_support_vectors} support vectors. "
                    f"The fewest is about {math.ceil(fewest)}."
                )
            trials = [trial for trial in trials if trial.sv_rate * rows <= max_support_vectors]
        chosen = self._search.best
        if merit is not None or chosen not in trials:
            chosen = choose(resolve_merit(self.merit if merit is None else merit), trials)
        svm = clone(self._best).set_params(**chosen.params)
        # A tuned threshold belongs to the point that it was tuned at.
        return (
            svm.set_params(threshold=0.0)
            if hasattr(svm, "threshold") and chosen is not self._search.best
            else svm
        )

    @property
    def pareto_front_(self) -> list[dict[str, Any]]:
        """The points that no other beats on both score and size, from the smallest model up.

        Each has its `index` in `cv_results_`, and its `params`, `score` and `sv_rate`.
        """
        trials = self._search.trials
        return [
            {
                "index": trials.index(trial),
                "params": dict(trial.params),
                "score": trial.score,
                "sv_rate": trial.sv_rate,
            }
            for trial in pareto_front(finalists(trials))
        ]

    @property
    def layout_(self) -> Any:
        return self._best.layout_

    @property
    def n_support_vectors_(self) -> int:
        """Of the final model, which is trained on all rows."""
        return len(self._best.support_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self)
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def _run(self, job: Job, tuner: Tuner, budget: TimeBudget) -> Outcome:
        identity = {} if self.checkpoint is None else self._identity(job, tuner.seed)
        remote = RemoteValidation(job, tuner.seed)
        with (
            open_checkpoint(self.checkpoint, identity) as checkpoint,
            open_cluster(self.client, remote, self.memory_limit) as cluster,
            start_workers(self.n_jobs) as workers,
        ):
            resources = Resources(workers, resolve_limit(self.memory_limit))
            return Run(
                job, tuner, budget, resources, checkpoint, lambda: self._is_interrupted, cluster
            ).search()

    def _identity(self, job: Job, seed: int) -> dict[str, Any]:
        sample, params = job.sample, self.get_params(deep=False)
        return {
            "the estimator": type(self).__name__,
            "the data": fingerprint(sample.X, sample.task.y, sample.task.weights),
            "the folds": fingerprint(
                *(side for split in sample.splits for side in (split.train, split.test))
            ),
            "random_state": seed,
            **{name: describe(params[name]) for name in _DEFINING if params.get(name) is not None},
        }

    def _final_fit(
        self, svm: BaseSVM, data: TrainingData, outcome: Outcome, deadline: float
    ) -> BaseSVM:
        svm.set_params(**outcome.result.best.params)
        if outcome.threshold:
            svm.set_params(threshold=outcome.threshold)
        # It is trained on arrays that have been checked already, and must know what they were.
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self, name):
                setattr(svm, name, getattr(self, name))
        svm._train(data, outcome.guesses, deadline)
        svm._finish(data, outcome.answers)
        return svm

    def _report(self, trial: Trial) -> None:
        if self.callback is not None:
            self.callback(
                {name: getattr(trial, name) for name in ("score", "sv_rate", "status", "n_rows")}
                | {"params": dict(trial.params)}
            )


def _without_kernel(trial: Trial) -> Trial:
    return replace(
        trial, params={name: value for name, value in trial.params.items() if name != "kernel"}
    )
