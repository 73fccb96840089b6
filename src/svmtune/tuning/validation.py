"""The tuners' objective: the cross-validated score of an SVM, on samples of growing size."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from svmtune.model.model import Status
from svmtune.runtime.threads import Resources
from svmtune.training.backend import Backend, SolveFailed
from svmtune.training.data import MOST_SAMPLED, Data, Split
from svmtune.training.params import Params, Point
from svmtune.training.predictions import Predictions
from svmtune.training.trainer import BACKENDS, Trainer
from svmtune.tuning.checkpoint import describe
from svmtune.tuning.estimate import answers_of
from svmtune.tuning.metrics import Scorer, ranking, score_of_splits
from svmtune.tuning.search import Objective
from svmtune.tuning.trial import FAILED, NO_SCORE, Score, Trial

FIRST_SUBSAMPLE = 3000
_GROWTH = 4
_SHARE_IF_BRIEF = 0.4
# The same parameters suit a few dozen of the classes as suit all of them.
_MANY_CLASSES, _FIRST_CLASSES = 128, 48

Refitter = Callable[[str, Point, Split], float]
"""For a scorer that needs a real estimator: fits one on a split of the user's arrays."""
NewTrainer = Callable[[Data, Resources], Trainer]


@dataclass(frozen=True)
class Stages:
    """The samples that a search works on, from the smallest up."""

    exact: list[Data]
    low_rank: Data
    """It takes the place of the later exact stages. One split of so many rows is enough."""

    @classmethod
    def of(cls, data: Data, subsample: int | str | None, seed: int, *, is_brief: bool) -> "Stages":
        """If it `is_brief`, a later stage keeps all its splits only where it has all the rows.

        With very many classes it keeps one, since each is so costly.
        """
        exact = [data.subsample(size, seed) for size in stage_sizes(len(data), subsample)]
        if has_many_classes := subsample == "auto" and data.task.n_groups > _MANY_CLASSES:
            exact.insert(0, data.of_classes(_FIRST_CLASSES, seed).subsample(FIRST_SUBSAMPLE, seed))
        if is_brief and (has_many_classes or len(exact[-1]) < len(data)):
            count = 1 if has_many_classes else math.ceil(_SHARE_IF_BRIEF * len(data.splits))
            exact[1:] = [replace(stage, splits=stage.splits[-count:]) for stage in exact[1:]]
        widest = data.subsample(MOST_SAMPLED, seed) if len(data) > 2 * MOST_SAMPLED else data
        if len(widest) <= len(exact[-1]):
            return cls(exact, exact[-1])
        return cls(exact, replace(widest, splits=widest.splits[-1:]))

    def with_rows(self, n_rows: int) -> Data:
        return next(stage for stage in (*self.exact, self.low_rank) if len(stage) == n_rows)


def stage_sizes(n_rows: int, subsample: int | str | None) -> list[int]:
    """The numbers of rows to search on, in turn. The final fit has all rows whatever they are."""
    first = FIRST_SUBSAMPLE if isinstance(subsample, str) else subsample
    if first is None or n_rows <= (2 * first if subsample == "auto" else first):
        return [n_rows]
    sizes = [first, min(first * _GROWTH, n_rows)]
    # A cross-validation costs several final fits, so later stages keep well below the whole.
    while sizes[-1] * _GROWTH**2 <= n_rows:
        sizes.append(sizes[-1] * _GROWTH)
    return sizes


@dataclass
class CrossValidation(Objective):
    data: Data
    stages: Stages
    params: Params
    """Those that a point does not give."""
    slack: float
    """The folds are solved to this many times `params.tol`."""
    scorers: dict[str, Scorer]
    """The first is the one that steers."""
    score_estimator: Refitter | None
    measures_ranking: bool
    new_trainer: NewTrainer = Trainer
    _trainers: dict[int, Trainer] = field(default_factory=dict)
    _final: dict[tuple[str, bool], Backend] = field(default_factory=dict)
    """Backends on all rows, by solver. They only estimate the final fit's cost."""

    @property
    def steering(self) -> Scorer:
        return next(iter(self.scorers.values()))

    def key(self, point: Point, n_rows: int) -> str:
        """The point, and whatever else may differ between searches that share a checkpoint."""
        solver = {"solver": self.params.solver} if self.params.solver != "exact" else {}
        return describe([n_rows, solver | point])

    def column(self, point: Point) -> str:
        return describe(point | {"C": None})

    def trainer(self, n_rows: int, resources: Resources) -> Trainer:
        """The trainer of a stage. Only the latest two are kept, since each holds matrices."""
        if n_rows not in self._trainers:
            stage = self.stages.with_rows(n_rows)
            self._trainers = dict(list(self._trainers.items())[-1:])
            self._trainers[n_rows] = self.new_trainer(stage, resources)
        return self._trainers[n_rows]

    def release(self) -> None:
        self._trainers.clear()

    def fold_params(self, point: Point) -> Params:
        return self.params.at(point | {"tol": self.slack * self.params.tol})

    def evaluate(self, point: Point, n_rows: int, resources: Resources) -> Trial:
        trainer = self.trainer(n_rows, resources)
        n_splits = len(trainer.data.splits)
        try:
            held_out, folds = trainer.cross_predict(self.fold_params(point))
        except SolveFailed as error:
            scores = dict.fromkeys(self.scorers, score_of_splits([math.nan] * n_splits))
            no_time = np.zeros(n_splits)
            return Trial(point, FAILED, scores, n_rows, no_time, no_time, failure=str(error))

        began = time.perf_counter()
        trial = Trial(
            point,
            Status.worst([fold.status for fold in folds]).value,
            {name: self._score(name, held_out, point, trainer.data) for name in self.scorers},
            n_rows,
            fit_seconds=np.array([fold.seconds for fold in folds]),
            score_seconds=np.full(n_splits, (time.perf_counter() - began) / n_splits),
            sv_rate=sum(fold.sv_rate for fold in folds) / n_splits,
            loss=held_out.loss(least_squares=bool(point.get("least_squares"))),
            ranking=ranking(held_out) if self.measures_ranking else math.nan,
            decisions=held_out.decisions,
            answers=answers_of(held_out, self.steering),
        )
        return trial if trial.usable else replace(trial, status=FAILED, failure=NO_SCORE)

    def cost(self, trial: Trial, resources: Resources) -> float:
        figures = trial.n_rows, trial.sv_rate, float(trial.fit_seconds.max())
        if (backend := self.params.at(trial.params).backend) not in self._final:
            self._final[backend] = BACKENDS[backend](self.data, resources)
        return self._final[backend].cost(*figures)

    def is_complete(self, trial: Trial, n_rows: int) -> bool:
        stage = self.stages.with_rows(n_rows)
        return trial.has_shape(self.scorers, len(stage.splits), n_rows)

    def baseline(self, stage: Data) -> float:
        """The score of a constant prediction. NaN for a scorer that needs a real estimator."""
        if self.steering.metric is None:
            return math.nan
        return self.steering.score(Predictions.constant(stage), stage.splits).mean

    def _score(self, name: str, held_out: Predictions, point: Point, stage: Data) -> Score:
        if self.scorers[name].metric is not None:
            return self.scorers[name].score(held_out, stage.splits)
        assert self.score_estimator is not None
        splits = stage.given_splits()
        return score_of_splits([self.score_estimator(name, point, split) for split in splits])
