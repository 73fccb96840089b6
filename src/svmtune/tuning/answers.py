"""What models said of rows that they were not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmtune.arrays import Floats, Indices, Labels, Mask
from svmtune.svm.calibration import Calibration, calibrated_scores
from svmtune.svm.classification import Classification
from svmtune.svm.output import class_scores
from svmtune.svm.task import Task
from svmtune.tuning.folds import Split

PARTS = 5


@dataclass(frozen=True)
class Answers:
    task: Task
    """Of the rows that were answered, in their order."""
    predictions: Labels
    """Positions in the task's classes, or numbers."""
    decisions: Floats
    log_probabilities: Floats | None = None

    @property
    def scores(self) -> Floats:
        """What `decision_function` would give."""
        if self.log_probabilities is not None:
            return calibrated_scores(self.log_probabilities)
        return class_scores(self.decisions, self.task.n_groups)

    def take(self, rows: Any) -> "Answers":
        logs = None if self.log_probabilities is None else self.log_probabilities[rows]
        return Answers(self.task.take(rows), self.predictions[rows], self.decisions[rows], logs)

    def above(self, threshold: float) -> "Answers":
        """For two classes, with the boundary moved. The decisions stay, and so does their order."""
        return replace(self, predictions=self.task.predict(self.decisions - threshold))


def tested_rows(splits: Sequence[Split]) -> Indices:
    return np.concatenate([split.test for split in splits])


def held_out_answers(
    task: Task, splits: Sequence[Split], decisions: Floats, *, calibrated: bool
) -> Answers:
    """For each split's test rows in turn. No row's label helps to calibrate its own answer."""
    tested = task.take(tested_rows(splits))
    if not calibrated or not isinstance(tested, Classification):
        return Answers(tested, tested.predict(decisions), decisions)
    logs = np.empty((len(decisions), tested.n_groups))
    for part in parts(tested):
        calibration = Calibration.fit(
            decisions[~part], tested.y[~part], tested.weights[~part], tested.n_groups
        )
        logs[part] = calibration.log_probabilities(decisions[part], tested.n_groups)
    return Answers(tested, logs.argmax(axis=1), decisions, logs)


def constant_answers(task: Task, splits: Sequence[Split]) -> Answers:
    """The answers of a model that sees no features: the most common class, or the mean."""
    tested = task.take(tested_rows(splits))
    trains, sizes = (
        [task.take(split.train) for split in splits],
        [len(split.test) for split in splits],
    )
    if not isinstance(task, Classification):
        means = np.repeat([np.average(train.y, weights=train.weights) for train in trains], sizes)
        return Answers(tested, means, means[:, None])
    totals = np.array(
        [np.bincount(train.y, train.weights, task.n_groups) for train in trains]
    ).clip(1e-15)
    logs = np.log(totals / totals.sum(axis=1, keepdims=True)).repeat(sizes, axis=0)
    return Answers(tested, logs.argmax(axis=1), np.empty((len(logs), 0)), logs)


def parts(task: Task) -> list[Mask]:
    """The rows dealt out evenly, in the order of their targets."""
    dealt = np.argsort(np.argsort(task.y, kind="stable")) % PARTS
    return [dealt == part for part in range(min(PARTS, len(dealt)))]
