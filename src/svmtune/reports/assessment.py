"""How a model does on rows that it was not trained on: a test file's, or held-out folds."""

import functools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from svmtune.data.dataset import Dataset
from svmtune.estimators.fitting import fit_svm
from svmtune.estimators.folds import with_splits
from svmtune.estimators.inputs import FitInputs, training_data
from svmtune.estimators.tuner_fitting import resolve_scoring
from svmtune.export.record import Fitted
from svmtune.model.model import Model
from svmtune.runtime.arrays import Features, Floats, Indices, Labels
from svmtune.runtime.messages import quietly
from svmtune.runtime.threads import start_workers
from svmtune.solver.evaluator import CompiledEvaluator
from svmtune.training.classes import Classification
from svmtune.training.predictions import Predictions
from svmtune.training.task import Regression
from svmtune.tuning.metrics import NAMES, positive_class

# Each fold costs a fit, and more held-out rows than this would not change a picture.
_ENOUGH_ROWS = 10_000


@dataclass(frozen=True)
class ClassAssessment:
    labels: Labels
    """The model's classes, and then any others that these rows have."""
    truth: Indices
    predicted: Indices
    """Both are positions in `labels`."""
    decisions: Callable[[], Floats]
    """As from `decision_function`. They cost a second pass, which most scores do not need."""
    n_classes: int
    is_calibrated: bool

    def score(self, scoring: str) -> float:
        # scikit-learn's positive class is the label 1, so the classes are numbered to suit it.
        classes = 1 - positive_class(self.labels) + np.arange(len(self.labels))
        task, logs = Classification(self.truth, np.ones(len(self.truth)), classes), None
        # None of our own metrics needs probabilities.
        if self.is_calibrated and scoring not in NAMES and len(classes) == self.n_classes:
            logs = self.decisions()
            logs = -np.logaddexp(0, np.outer(logs, [1, -1])) if logs.ndim == 1 else logs
        unused = np.empty((len(self.truth), 0))
        return _score(scoring, _ClassPredictions(task, self.predicted, unused, logs, source=self))

    def baseline(self, y: Labels, weights: Floats | None) -> "ClassAssessment":
        """Of always giving the most common class among the training labels `y`."""
        classes = self.labels[: self.n_classes]
        totals = np.array([np.average(y == label, weights=weights) for label in classes])
        logs = np.log(totals / totals.sum())
        decision = logs[1] - logs[0] if self.n_classes == 2 else logs
        return replace(
            self,
            predicted=np.full(len(self.truth), totals.argmax()),
            decisions=lambda: np.array([decision]).repeat(len(self.truth), axis=0),
            is_calibrated=True,
        )

    def confusion(self) -> Indices:
        """Counts by true label, and then by predicted class."""
        shape = len(self.labels), self.n_classes
        cells = self.truth * self.n_classes + self.predicted
        return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)

    def recall(self) -> Floats:
        """NaN for a class that these rows lack."""
        rows = np.bincount(self.truth, minlength=len(self.labels))
        found = np.bincount(self.truth[self.truth == self.predicted], minlength=len(rows))
        return np.where(rows > 0, found / rows.clip(1), math.nan)


@dataclass(frozen=True)
class ValueAssessment:
    truth: Floats
    predicted: Floats

    def score(self, scoring: str) -> float:
        task = Regression(self.truth, np.ones(len(self.truth)))
        return _score(scoring, Predictions.of(task, self.predicted[:, None]))

    def baseline(self, y: Labels, weights: Floats | None) -> "ValueAssessment":
        """Of always giving the mean of the training targets `y`."""
        return replace(self, predicted=np.full(len(self.truth), np.average(y, weights=weights)))

    def errors(self) -> dict[str, float]:
        """In the target's units."""
        misses = np.abs(self.truth - self.predicted)
        return {
            "root_mean_squared": math.sqrt(np.mean(misses**2)),
            "mean_absolute": float(misses.mean()),
            "largest": float(misses.max()),
        }


Assessment = ClassAssessment | ValueAssessment


@dataclass(frozen=True)
class _ClassPredictions(Predictions):
    """Predictions whose decision values are computed only if a score asks for them."""

    source: ClassAssessment = field(kw_only=True)

    @property
    def scores(self) -> Floats:
        if len(self.source.labels) > self.source.n_classes:
            raise ValueError("a label that the model has never seen has no decision value")
        return self.source.decisions()


def _score(scoring: str, predictions: Predictions) -> float:
    """NaN where these rows leave it undefined, as one class does the area under a ROC curve."""
    try:
        (scorer,) = resolve_scoring(scoring, True, predictions.task).values()
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return scorer.metric(predictions) if scorer.metric else math.nan
    except ValueError:
        return math.nan


def assess(fitted: Fitted, X: Features, y: Labels) -> Assessment:
    return _assessment(fitted, [(fitted.model, X)], y)


def assess_held_out(fitted: Fitted, dataset: Dataset) -> Assessment:
    """Each row by a model that lacked it. A tuned model's folds are those that chose it."""
    if held_out := fitted.search and fitted.search.result.held_out:
        decisions = np.asarray(held_out.decisions)
        return _of_predictions(fitted, held_out.truth, held_out.predicted, lambda: decisions)
    X, (_, y), weights = dataset.rows_for_models(), dataset, dataset.weights
    search = fitted.search.params if fitted.search else {}
    data = training_data(fitted.kind, fitted.params, FitInputs(X, y, weights)).in_float64()
    seed = search.get("random_state") or 0
    data, _ = with_splits(data, search.get("cv"), seed, X, y, dataset.groups)
    folds, truth = [], []
    for split in data.given_splits():
        own_weights = None if weights is None else weights[split.train]
        rows = FitInputs(X[split.train], y[split.train], own_weights)
        with quietly():  # The model on all rows has given any warning that these would.
            folds.append((fit_svm(fitted.kind, fitted.params, rows).model, X[split.test]))
        truth.append(y[split.test])
        if sum(map(len, truth)) >= _ENOUGH_ROWS:
            break
    return _assessment(fitted, folds, np.concatenate(truth))


def _assessment(fitted: Fitted, parts: list[tuple[Model, Features]], y: Labels) -> Assessment:
    """`parts` has each model with the rows that it predicts, and `y` the targets of all in turn."""
    classes, n_jobs = fitted.model.classes, fitted.params.get("n_jobs")
    with start_workers(n_jobs) as workers:
        fast = CompiledEvaluator(workers)
        predicted = np.concatenate([model.predict(X, fast) for model, X in parts])

    @functools.cache
    def decisions() -> Floats:
        assert classes is not None
        with start_workers(n_jobs) as workers:
            fast = CompiledEvaluator(workers)
            each = [(model.decision_function(X, fast), model.classes) for model, X in parts]
        return np.concatenate([_for_all_classes(*pair, classes) for pair in each])

    return _of_predictions(fitted, y, predicted, decisions)


def _of_predictions(
    fitted: Fitted, y: Labels, predicted: Labels, decisions: Callable[[], Floats]
) -> Assessment:
    if (classes := fitted.model.classes) is None:
        return ValueAssessment(y.astype(np.float64), predicted)
    labels = dict.fromkeys([*classes.tolist(), *np.unique(y).tolist()])
    position = {label: number for number, label in enumerate(labels)}
    return ClassAssessment(
        np.array(list(labels)),
        np.array([position[label] for label in y.tolist()]),
        np.array([position[label] for label in predicted.tolist()]),
        decisions,
        len(classes),
        fitted.model.has_probabilities,
    )


def _for_all_classes(decisions: Floats, own: Labels | None, classes: Labels) -> Floats:
    """A fold's decision values with a column for each class. One that it lacked ranks last."""
    if own is None or len(own) == len(classes):
        return decisions
    decisions = np.outer(decisions, [-1, 1]) if decisions.ndim == 1 else decisions
    widened = np.full((len(decisions), len(classes)), decisions.min() - 1)
    widened[:, np.isin(classes, own)] = decisions
    return widened
