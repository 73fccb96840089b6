"""How a model does on rows that it was not trained on: a test file's, or held-out folds."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from svmtune.data.dataset import Dataset
from svmtune.data.layout import Layout, TableLayout
from svmtune.estimators.fitting import fit_svm
from svmtune.estimators.folds import with_splits
from svmtune.estimators.inputs import FitInputs, training_data
from svmtune.estimators.tuner_fitting import resolve_scoring
from svmtune.export.record import Fitted
from svmtune.model.model import Model
from svmtune.reports.facts import Facts
from svmtune.runtime.arrays import Features, Floats, Labels
from svmtune.runtime.messages import quietly
from svmtune.runtime.threads import start_workers
from svmtune.solver.evaluator import CompiledEvaluator
from svmtune.training.classes import NO_AND_YES, Classification, MultiLabel, MultiTarget
from svmtune.training.predictions import Predictions
from svmtune.training.task import Regression, Task
from svmtune.tuning.metrics import NAMES, positive_class

# Each fold costs a fit, and more held-out rows than this would not change a picture.
_ENOUGH_ROWS = 10_000


@dataclass(frozen=True)
class Assessment:
    truth: Labels
    predicted: Labels
    """Both are values, or positions in `labels`. Several outputs have a column each."""
    decisions: Callable[[], Floats]
    """As from `decision_function`. They cost a second pass, which most scores do not need."""
    labels: Labels | None = None
    """The model's classes, and then any others that these rows have. A regression has none."""
    n_classes: int = 0
    is_calibrated: bool = False

    @classmethod
    def of(
        cls, model: Model, y: Labels, predicted: Labels, decisions: Callable[[], Floats]
    ) -> "Assessment":
        if model.task == "regression":
            return cls(y.astype(np.float64), predicted, decisions)
        classes = NO_AND_YES if model.classes is None else model.classes
        labels = dict.fromkeys([*classes.tolist(), *np.unique(y).tolist()])
        if y.ndim > 1 and len(labels) > 2:
            raise ValueError(f"each label must be yes or no, and one is {list(labels)[2]!r}")
        position = np.vectorize({label: k for k, label in enumerate(labels)}.get, [np.intp])
        found = position(y), position(predicted), decisions
        return cls(*found, np.array(list(labels)), len(classes), model.has_probabilities)

    @property
    def outputs(self) -> list["Assessment"]:
        """Each of several labels or targets on its own, or else only itself."""

        def output(k: int) -> Assessment:
            truth, predicted = self.truth[:, k], self.predicted[:, k]
            own = replace(self, truth=truth, predicted=predicted)
            return replace(own, decisions=lambda: self.decisions()[:, k])

        return list(map(output, range(self.truth.shape[1]))) if self.truth.ndim > 1 else [self]

    def score(self, scoring: str) -> float:
        """NaN where these rows leave it undefined, as one class does the area under a ROC curve."""
        task, is_several, logs = self._task(), self.truth.ndim > 1, None
        decisions = self.predicted.reshape(len(self.truth), -1)
        try:
            if is_several and self.labels is not None:
                decisions = self.decisions()
            if self.is_calibrated and scoring not in NAMES:  # None of ours needs probabilities.
                logs = self._log_probabilities()
            predictions = _Assessed(task, self.predicted, decisions, logs, source=self)
            (scorer,) = resolve_scoring(scoring, True, task).values()
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                return scorer.metric(predictions) if scorer.metric else math.nan
        except ValueError:
            return math.nan

    def baseline(self, y: Labels, weights: Floats | None) -> "Assessment":
        """Of always giving the mean, or the most common class, of the training targets `y`."""

        def for_all(value: Labels) -> Labels:
            return np.repeat([value], len(self.truth), axis=0)

        if self.labels is None:
            return replace(self, predicted=for_all(np.average(y, 0, weights)))
        classes = self.labels[: self.n_classes]
        shares = np.array([np.average(y == label, 0, weights) for label in classes])
        logs = np.log((shares / shares.sum(axis=0)).clip(1e-300))
        decisions = for_all(logs[1] - logs[0] if len(logs) == 2 else logs)
        guess = for_all(shares.argmax(axis=0))
        return replace(self, predicted=guess, decisions=lambda: decisions, is_calibrated=True)

    def details(self, layout: Layout, output: int = 0) -> Facts:
        """One output's `errors` in the target's units, or its `confusion` of classes."""
        if self.labels is None:
            misses = np.abs(self.truth - self.predicted)
            errors = {
                "root_mean_squared": math.sqrt(np.mean(misses**2)),
                "mean_absolute": float(misses.mean()),
                "largest": float(misses.max()),
            }
            return {"confusion": None, "errors": errors}
        size = len(self.labels)
        counts = np.bincount(self.truth * size + self.predicted, minlength=size**2).reshape(
            size, -1
        )
        rows = counts.sum(axis=1)
        confusion = {
            "labels": layout.spell(self.labels, output),
            "counts": counts[:, : self.n_classes].tolist(),
            "recall": np.where(rows > 0, counts.diagonal() / rows.clip(1), math.nan).tolist(),
        }
        return {"confusion": confusion, "errors": None}

    def _task(self) -> Task:
        y, ones = self.truth, np.ones(len(self.truth))
        if self.labels is None:
            return (
                MultiTarget(y, ones, units=np.ones(y.shape[1]))
                if y.ndim > 1
                else Regression(y, ones)
            )
        # scikit-learn's positive class is the label 1, so the classes are numbered to suit it.
        classes = 1 - positive_class(self.labels) + np.arange(len(self.labels))
        return MultiLabel(y, ones) if y.ndim > 1 else Classification(y, ones, classes)

    def _log_probabilities(self) -> Floats | None:
        if self.labels is None or len(self.labels) > self.n_classes:
            return None
        scores = self.decisions()
        if self.n_classes > 2:
            return scores
        return np.asarray(
            -np.logaddexp(0, np.outer(scores, [1, -1]) if scores.ndim == 1 else -scores)
        )


@dataclass(frozen=True)
class _Assessed(Predictions):
    """Predictions whose decision values are computed only if a score asks for them."""

    source: Assessment = field(kw_only=True)

    @property
    def scores(self) -> Floats:
        if self.task.n_groups > self.source.n_classes:
            raise ValueError("a label that the model has never seen has no decision value")
        return self.source.decisions()


def tested_facts(test: Assessment | None, scoring: Sequence[str], training: Dataset) -> Facts:
    """The first of `scoring` is the score that steers."""
    kinds = "score", "baseline", "rows", "rows_skipped", "scores", "confusion", "errors", "outputs"
    facts: Facts = dict.fromkeys(kinds)
    if test is not None:
        scores = {name: test.score(name) for name in scoring}
        baseline = test.baseline(np.asarray(training.y), training.weights).score(scoring[0])
        facts |= {"score": scores[scoring[0]], "scores": scores, "baseline": baseline}
        facts["rows"] = len(test.truth)
        if test.truth.ndim > 1:
            facts["outputs"] = output_facts(test, training.layout)
        else:
            facts |= test.details(training.layout)
    return {f"test_{kind}": value for kind, value in facts.items()}


def output_facts(assessment: Assessment, layout: Layout) -> list[Facts]:
    """Each output's name, usual scores and details."""
    names = [target.name for target in layout.targets] if isinstance(layout, TableLayout) else []
    scoring = ["r2"] if assessment.labels is None else ["f1", "precision", "recall"]
    scoring = scoring if assessment.n_classes <= 2 else []
    return [
        {"name": name, "scores": {key: own.score(key) for key in scoring}, **own.details(layout, k)}
        for k, (name, own) in enumerate(zip(names or [""], assessment.outputs, strict=True))
    ]


def assess(fitted: Fitted, X: Features, y: Labels) -> Assessment:
    return _assess_parts(fitted, [(fitted.model, X)], y)


def assess_held_out(fitted: Fitted, dataset: Dataset) -> Assessment:
    """Each row by a model that lacked it. A tuned model's folds are those that chose it."""
    if held_out := fitted.search and fitted.search.result.held_out:
        decisions = np.asarray(held_out.decisions)
        return Assessment.of(fitted.model, held_out.truth, held_out.predicted, lambda: decisions)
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
    return _assess_parts(fitted, folds, np.concatenate(truth))


def _assess_parts(fitted: Fitted, parts: list[tuple[Model, Features]], y: Labels) -> Assessment:
    """`parts` has each model with the rows that it predicts, and `y` the targets of all in turn."""

    def gathered(answer: Callable[[Model, Features, CompiledEvaluator], Labels]) -> Labels:
        with start_workers(fitted.params.get("n_jobs")) as workers:
            return np.concatenate([answer(*part, CompiledEvaluator(workers)) for part in parts])

    def decide(model: Model, X: Features, evaluator: CompiledEvaluator) -> Floats:
        """With a column for each class. One that a fold lacked ranks last."""
        values, own, classes = (
            model.decision_function(X, evaluator),
            model.classes,
            fitted.model.classes,
        )
        if own is None or classes is None or len(own) == len(classes):
            return values
        values = np.outer(values, [-1, 1]) if values.ndim == 1 else values
        widened = np.full((len(values), len(classes)), values.min() - 1)
        widened[:, np.isin(classes, own)] = values
        return widened

    decisions = functools.cache(lambda: gathered(decide))
    return Assessment.of(fitted.model, y, gathered(Model.predict), decisions)
