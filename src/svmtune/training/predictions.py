"""What models predict for rows that they were not trained on."""

from dataclasses import dataclass, replace

import numpy as np

from svmtune.model.output import Calibration, best_class
from svmtune.runtime.arrays import Floats, Labels, Mask, Selection
from svmtune.training.data import Data
from svmtune.training.params import Params
from svmtune.training.task import Task

_CALIBRATION_PARTS = 5


@dataclass(frozen=True)
class Predictions:
    task: Task
    """The true targets of the same rows, in the same order."""
    predicted: Labels
    """Of shape (rows,), like `task.y`."""
    decisions: Floats
    """Of shape (rows, pairs)."""
    log_probabilities: Floats | None = None
    """Of shape (rows, classes), or (rows, labels)."""
    preferences: Floats | None = None

    @classmethod
    def of(cls, task: Task, decisions: Floats, params: Params | None = None) -> "Predictions":
        """From decision values. No row's label helps to calibrate its own probabilities."""
        task = task.with_class_scheme(params) if params else task
        plain = cls(task, task.predict(decisions), decisions)
        if not (params and params.probability):
            return plain
        logs = np.empty((len(decisions), max(task.n_groups, task.n_outputs)))
        for part in plain.parts():
            calibration = plain.take(~part).calibration()
            logs[part] = calibration.log_probabilities(decisions[part], task.n_groups)
        preferences = task.preferences(params)
        scores = task.calibrated_scores(logs, preferences)
        chosen = task.predict(scores) if task.n_outputs > 1 else best_class(scores)
        return cls(task, chosen, decisions, logs, preferences)

    @classmethod
    def constant(cls, data: Data) -> "Predictions":
        """The predictions of a model that sees no features: the most common class, or the mean."""
        tested, sizes = data.tested(), [len(split.test) for split in data.splits]
        trains = [data.task.take(split.train) for split in data.splits]
        if tested.classes is None:
            guessed = cls.of(tested, np.repeat([train.guess() for train in trains], sizes, axis=0))
            if tested.outputs[0].classes is None:
                return guessed
            shares = guessed.decisions + 0.5  # Of the rows that have each label.
            return replace(guessed, log_probabilities=np.log(shares.clip(1e-15, 1)))
        counts = [np.bincount(train.y, train.weights, tested.n_groups) for train in trains]
        totals = np.array(counts).clip(1e-15)
        logs = np.log(totals / totals.sum(axis=1, keepdims=True)).repeat(sizes, axis=0)
        return cls(tested, logs.argmax(axis=1), np.empty((len(logs), 0)), logs)

    @property
    def scores(self) -> Floats:
        """What `decision_function` would give."""
        if self.log_probabilities is not None:
            return self.task.calibrated_scores(self.log_probabilities, self.preferences)
        return self.task.scores(self.decisions)

    def take(self, rows: Selection) -> "Predictions":
        logs = None if self.log_probabilities is None else self.log_probabilities[rows]
        parts = self.task.take(rows), self.predicted[rows], self.decisions[rows], logs
        return Predictions(*parts, self.preferences)

    def above(self, threshold: float) -> "Predictions":
        """For two classes, with the boundary moved. The decisions stay, and so does their order."""
        return replace(self, predicted=best_class(self.scores - threshold))

    def row_losses(self) -> Floats:
        """Each row's error. For two classes it is the Brier score, calibrated on all rows."""
        task = self.task
        if task.n_groups == 2:
            logs = self.calibration().log_probabilities(self.decisions, 2)
            return np.asarray((np.exp(logs[:, 1]) - task.y) ** 2)
        if task.classes is not None:
            return np.asarray(self.predicted != task.y, float)
        errors = np.abs(self.predicted - task.y).reshape(len(task.y), -1)
        return np.asarray(errors.sum(axis=1))

    def loss(self, *, least_squares: bool) -> float:
        """The mean of what the SVM minimises. Of squares it is the root, to be of a like size."""
        task = self.task
        if not least_squares:
            return task.loss(self.decisions)
        return float(np.sqrt((((self.decisions - task.targets) / task.unit) ** 2).mean()))

    def calibration(self) -> Calibration:
        return self.task.calibration(self.decisions)

    def parts(self) -> list[Mask]:
        """The rows dealt out evenly, in the order of their targets."""
        dealt = np.argsort(np.argsort(self.task.outputs[0].y, kind="stable")) % _CALIBRATION_PARTS
        return [dealt == part for part in range(min(_CALIBRATION_PARTS, len(dealt)))]
