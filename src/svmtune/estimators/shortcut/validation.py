"""Estimate every point's scores on our solver, and confirm those that could win by real fits."""

import math
import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone

from svmtune.estimators.experiment import Experiment
from svmtune.estimators.shortcut.candidate import Candidate
from svmtune.estimators.shortcut.fold import FoldBackend, PreparedFold
from svmtune.estimators.shortcut.scores import Estimate, Measure
from svmtune.runtime.arrays import even_slices
from svmtune.runtime.memory import resolve_limit
from svmtune.runtime.threads import Resources, Workers, start_workers
from svmtune.training.data import Split
from svmtune.tuning.scoring import one_number

# A few real fits often rule a candidate out. Their number must not depend on the threads.
_SPLITS_PER_ROUND = 2


@dataclass(frozen=True)
class Outcome:
    """Of one candidate on one split."""

    scores: list[dict[str, float]]
    """On the test rows and then, if they are scored too, on the training rows."""
    fit_seconds: float
    score_seconds: float
    ceilings: dict[str, float] = field(default_factory=dict)
    """For each test score that a real fit might change, the highest that it could be."""

    def ceiling(self, name: str) -> float:
        return self.ceilings.get(name, self.scores[0][name])


class Shortcut:
    """Any method may raise where a real fit would, or might. The caller then makes real fits."""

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

    def estimate(self, candidates: Sequence[Candidate]) -> list[list[Outcome]]:
        """By candidate, and then by split. A score with no finite ceiling is confirmed at once."""
        table: list[list[Outcome]] = [[] for _ in candidates]
        by_setting: dict[Hashable, list[int]] = {}
        for row in sorted(range(len(candidates)), key=lambda row: _turn(candidates[row])):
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

    def settle(
        self,
        candidates: Sequence[Candidate | None],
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
            doubts = [
                (each.scores[0][name] - each.ceilings[name], place)
                for place, each in enumerate(table[row])
                if name in each.ceilings
            ]
            if not (doubts and means[row] >= floor and (leader := candidates[row])):
                return
            widest = [place for _, place in sorted(doubts)[:_SPLITS_PER_ROUND]]
            self._confirm_splits(leader, table[row], widest)

    def confirm(
        self, candidate: Candidate, outcomes: list[Outcome], floor: float = -math.inf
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
        self, candidate: Candidate, outcomes: list[Outcome], places: list[int]
    ) -> None:
        folds = [self._fold(candidate, place) for place in places]
        with start_workers(self._threads) as workers:
            fits = workers.map(lambda fold: _fitted(candidate, fold), folds)
        for place, fold, fit in zip(places, folds, fits, strict=True):
            outcomes[place] = self._real_outcome(fold, *fit)

    def _estimate_alike(self, candidates: list[Candidate], places: range) -> list[list[Outcome]]:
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

    def _fold(self, candidate: Candidate, place: int) -> PreparedFold:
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


def _fitted(candidate: Candidate, fold: PreparedFold) -> tuple[Any, float]:
    began = time.perf_counter()
    return clone(candidate.svm).fit(*fold.training), time.perf_counter() - began


def _turn(candidate: Candidate) -> tuple[Any, ...]:
    """In this order each kernel matrix is made once, and each C starts from the one below."""
    params = candidate.params
    gamma = (params.gamma, 0) if isinstance(params.gamma, str) else ("", params.gamma)
    return params.kernel, params.degree, params.coef0, gamma, params.epsilon, params.C
