"""The permutation test: does a search score better than it does on shuffled labels?

Everything that saw the labels runs again for each permutation: the folds, the transforms that learn
from labels, and the whole search. The scaling and the rows' geometry are worked out once.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from svmtune.estimators.folds import is_fold_count, with_splits, without_wild_tests
from svmtune.estimators.inputs import FitInputs, Parameters, checked_groups
from svmtune.estimators.tuner_fitting import checked_budget, prepare_search
from svmtune.runtime.arrays import Features, Floats, Indices, Labels, as_dense, is_sparse
from svmtune.runtime.threads import Resources, start_resources
from svmtune.training.data import Data
from svmtune.training.params import Params
from svmtune.training.trainer import Trainer
from svmtune.tuning.cluster import Assignment, Host, open_cluster
from svmtune.tuning.estimate import is_series
from svmtune.tuning.search import Budget
from svmtune.tuning.settings import Settings
from svmtune.tuning.tune import best_trial

# These see only the rows' inner products, which a rotation leaves as they are.
_ROTATABLE = ("rbf", "linear", "poly", "sigmoid", "matern")
_ROUNDING = 1e-9

_Result = tuple[float, float]
"""A search's best score, and minus that point's held-out loss."""


@dataclass(frozen=True, eq=False)
class PermutationTest:
    score: float
    """The search's selection score on the true labels."""
    pvalue: float
    scheme: str
    """How the labels moved: "between rows", "between groups", "within groups" or "along time"."""
    null_scores: Floats
    """The same search's score on each permutation."""

    def __repr__(self) -> str:
        return (
            f"PermutationTest(score={self.score:.4g}, pvalue={self.pvalue:.4g}, "
            f"scheme={self.scheme!r}, null_scores=<{len(self.null_scores)} scores>)"
        )


def permutation_test(
    kind: str,
    params: Parameters,
    inputs: FitInputs,
    n_permutations: int,
    on_progress: Callable[[int], object],
) -> PermutationTest:
    """Of the tuner named `kind`. `on_progress` is told how many permutations are done."""
    if not isinstance(n_permutations, Integral) or n_permutations < 1:
        raise ValueError(
            f"n_permutations must be a whole number that is at least 1; got {n_permutations!r}."
        )
    if inputs.is_partitioned:
        raise ValueError("A permutation test needs all rows in memory.")
    # A checkpoint belongs to the search on the true labels.
    params = {**params, "checkpoint": None}
    data, settings, _, _ = prepare_search(kind, params, inputs, checked_budget(params))
    if not all(scorer.metric for scorer in settings.scorers.values()):
        raise ValueError("A permutation test needs scoring to be a name, or made by make_scorer.")
    # A budget's clock cannot be sent to a cluster, and each search gets a budget of its own.
    settings = replace(settings, budget=Budget(params["max_evals"], params["time_budget"], float))
    groups = checked_groups(inputs.groups, data.n_given)
    searches = _Searches(
        data, settings, params["cv"], inputs.X, np.asarray(as_dense(inputs.y)), groups
    )
    results = np.empty((n_permutations + 1, 2))
    for done, (number, result) in enumerate(_results(searches, len(results), params["client"])):
        results[number] = result
        on_progress(done)
    # Accuracies often tie, and the held-out loss then decides. A tie in both counts as a defeat.
    is_tied, is_lower = np.isclose(results, results[0], _ROUNDING, 0).T, (results < results[0]).T
    is_worse = np.where(is_tied[0], is_lower[1] & ~is_tied[1], is_lower[0])
    score, pvalue = float(results[0, 0]), float(np.mean(~is_worse))
    return PermutationTest(score, pvalue, searches.scheme, results[1:, 0])


def _results(searches: "_Searches", count: int, client: Any) -> Iterator[tuple[int, _Result]]:
    """Each search's number and result, as they finish."""
    settings = searches.settings
    with open_cluster(client, searches.score_on, settings.memory_limit) as cluster:
        if cluster is None:
            with start_resources(settings.n_jobs, settings.memory_limit) as resources:
                for number in range(count):
                    yield number, searches.score(number, resources)
            return
        cluster.schedule([Assignment(str(number), (number,))] for number in range(count))
        for _ in range(count):
            key, outcome = cluster.next_finished(lambda: None)
            yield int(key), outcome.result()


@dataclass
class _Searches:
    """Search 0 has the true labels. Each other's permutation follows from its number."""

    data: Data
    settings: Settings
    cv: Any
    X: Any
    y: Labels
    groups: Labels | None
    """These three are the user's own, which their splitter may want to see."""
    _first: Trainer | None = None
    _rotated: dict[str | None, Floats] = field(default_factory=dict)

    def score_on(self, host: Host, number: int) -> _Result:
        return self.score(number, host.resources)

    def score(self, number: int, resources: Resources) -> _Result:
        data = self._permuted(number) if number else self.data
        first = self._first = self._first or Trainer(self.data, resources)

        def new_trainer(stage: Data, resources: Resources) -> Trainer:
            # Subsamples and the scores of text depend on the labels, and the scaling on weights.
            if len(stage) < len(data) or data.terms or self._weights_follow_labels:
                return Trainer(stage, resources)
            return _SharingTrainer(stage, resources, first, self._rotated)

        budget = Budget(self.settings.budget.max_evals, self.settings.budget.seconds)
        best = best_trial(data, replace(self.settings, budget=budget), resources, new_trainer)
        return best.score, -best.loss

    @cached_property
    def scheme(self) -> str:
        if self.data.groups is None:
            return "along time" if is_series(self.data) else "between rows"
        firsts, places = self._groups
        y = self.data.task.y
        return "between groups" if (y == y[firsts][places]).all() else "within groups"

    @cached_property
    def _groups(self) -> tuple[Indices, Indices]:
        """Each group's first row, and each row's group."""
        assert self.data.groups is not None
        groups = self.data.groups[self.data.rows]
        return np.unique(groups, return_index=True, return_inverse=True)[1:]

    @cached_property
    def _weights_follow_labels(self) -> bool:
        """Weights that balance the classes belong to the labels, and any others to the rows."""
        task = self.data.task
        if task.classes is None or task.uneven_weights is None:
            return False
        return len(np.unique([task.y, task.weights], axis=1).T) == task.n_groups

    def _sources(self, rng: np.random.Generator) -> Indices:
        """For each row, the row whose label it gets."""
        n_rows = len(self.data)
        if self.scheme == "between rows":
            return rng.permutation(n_rows)
        if self.scheme == "along time":  # A shift keeps the runs that a series has.
            return np.roll(np.arange(n_rows), rng.integers(n_rows))
        firsts, places = self._groups
        if self.scheme == "between groups":
            return rng.permutation(firsts)[places]
        sources = np.empty(n_rows, np.intp)
        sources[np.argsort(places, kind="stable")] = np.lexsort((rng.random(n_rows), places))
        return sources

    def _permuted(self, number: int) -> Data:
        data, seed = self.data, self.settings.seed
        sources = self._sources(np.random.default_rng([seed, number]))
        task = data.task.take(sources)
        task = task if self._weights_follow_labels else replace(task, weights=data.task.weights)
        data, y = replace(data, task=task), self.y.copy()
        if not (is_fold_count(self.cv) or hasattr(self.cv, "split")):
            return data  # These splits name their rows.
        y[data.rows] = y[data.rows[sources]]
        return without_wild_tests(with_splits(data, self.cv, seed, self.X, y, self.groups)[0])


class _SharingTrainer(Trainer):
    """Takes its scaled rows, which no permutation changes, from the trainer of the true labels."""

    def __init__(
        self, data: Data, resources: Resources, first: Trainer, rotated: dict[str | None, Floats]
    ) -> None:
        super().__init__(data, resources)
        self._first, self._rotated = first, rotated

    def scaled(self, params: Params) -> Features:
        """Wide rows are rotated into as many columns as there are rows, where the kernel allows."""
        X = self._first.scaled(params)
        is_wide = not is_sparse(X) and X.shape[1] > 2 * X.shape[0]
        if params.uses_labels or not is_wide or params.kernel not in _ROTATABLE:
            return X
        if params.scale not in self._rotated:
            self._rotated[params.scale] = np.transpose(np.linalg.qr(X.T, mode="r")).copy()
        return self._rotated[params.scale]
