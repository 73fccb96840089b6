"""Fitting and scoring any estimator on splits of the user's own arrays, and nested scores.

The arrays are split as they were given, so frames stay frames.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import _safe_indexing, assert_all_finite, get_tags
from sklearn.utils.multiclass import type_of_target

from svmtune.estimators.folds import is_fold_count, make_splits, splits_of
from svmtune.estimators.inputs import checked_groups
from svmtune.estimators.scorers import one_number, takes_weights
from svmtune.runtime.arrays import Floats, Indices
from svmtune.runtime.messages import Diagnostic, SvmtuneWarning
from svmtune.training.classes import Classification
from svmtune.training.data import Split
from svmtune.training.task import Regression
from svmtune.tuning.metrics import SMALLEST_SCORED_FOLD, is_mean_over_rows, score_of_splits

Scorers = Mapping[str, Callable[..., float]]


@dataclass(frozen=True)
class Metadata:
    """The keyword arguments of a search's `fit`, by where they go."""

    fit: dict[str, Any]
    score: dict[str, dict[str, Any]]
    """By the scorer's name."""
    split: dict[str, Any]


def is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def by_convention(scorers: Scorers, params: Mapping[str, Any]) -> Metadata:
    """Without metadata routing, groups go to the splitter, and weights to both fit and score."""
    fit = {name: value for name, value in params.items() if name != "groups"}
    weights = {} if fit.get("sample_weight") is None else {"sample_weight": fit["sample_weight"]}
    scores = {name: weights if takes_weights(scorer) else {} for name, scorer in scorers.items()}
    return Metadata(fit, scores, {"groups": params.get("groups")})


@dataclass(frozen=True)
class Experiment:
    """An estimator, its scorers and the user's arrays, which only the estimator may convert."""

    estimator: Any
    X: Any
    y: Any
    scorers: Scorers
    """The first is the one that steers."""
    metadata: Metadata
    config: dict[str, Any] = field(default_factory=get_config)
    """scikit-learn's configuration belongs to a thread, so it must travel to a cluster's worker."""

    def __len__(self) -> int:
        return _length(self.X)

    def candidate(self, params: Mapping[str, Any]) -> Any:
        # A value may itself be an estimator, which must not be fitted in the user's hands.
        return clone(self.estimator).set_params(**clone(dict(params), safe=False))

    def arrays(self, model: Any, rows: Indices, train: Indices) -> tuple[Any, ...]:
        """X and any y. A precomputed kernel's columns follow the rows in `train`."""
        X = _safe_indexing(self.X, rows)
        if get_tags(model).input_tags.pairwise:
            if np.shape(self.X) != (len(self), len(self)):
                raise ValueError(
                    f"A precomputed matrix must be square; got the shape {np.shape(self.X)}."
                )
            X = _safe_indexing(np.asarray(X) if isinstance(X, list) else X, train, axis=1)
        return (X,) if self.y is None else (X, _safe_indexing(self.y, rows))

    def cut(self, arguments: Mapping[str, Any], rows: Indices) -> dict[str, Any]:
        """Keyword arguments, with those that have an entry for each row cut down to `rows`."""
        return {
            name: _safe_indexing(value, rows) if self._is_by_row(value) else value
            for name, value in arguments.items()
        }

    def fit(self, model: Any, rows: Indices) -> Any:
        model.fit(*self.arrays(model, rows, rows), **self.cut(self.metadata.fit, rows))
        return model

    def fit_and_score(self, name: str, params: Mapping[str, Any], split: Split) -> float:
        with config_context(**self.config):
            return self.score(name, self.fit(self.candidate(params), split.train), split)

    def score(self, name: str, model: Any, split: Split) -> float:
        arguments = self.cut(self.metadata.score[name], split.test)
        arrays = self.arrays(model, split.test, split.train)
        return one_number(self.scorers[name](model, *arrays, **arguments))

    def _is_by_row(self, value: Any) -> bool:
        is_array = isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))
        return is_array and _length(value) == len(self)


def _length(array: Any) -> int:
    """A sparse matrix has no `len`."""
    return int(array.shape[0]) if hasattr(array, "shape") else len(array)


def classification_of(estimator: Any, y: Any) -> Classification | None:
    """None unless each row has one label, of two classes or more."""
    if y is None or not is_classifier(estimator):
        return None
    if np.asarray(y).dtype.kind == "f":
        assert_all_finite(y, input_name="y")
    if type_of_target(y, input_name="y") not in ("binary", "multiclass"):
        return None
    classes, codes = np.unique(np.ravel(np.asarray(y)), return_inverse=True)
    return Classification(codes, np.ones(len(codes)), classes) if len(classes) > 1 else None


def checked_splits(
    experiment: Experiment, cv: Any, metric: str, seed: int
) -> tuple[list[Split], list[Diagnostic]]:
    """The splits of `cv`, refused if the score would mean nothing on them.

    `metric` is the name of the score that steers, or "score" for one of the user's own.
    """
    n_rows, metadata = len(experiment), experiment.metadata.split
    task = classification_of(experiment.estimator, experiment.y)
    if is_fold_count(cv):
        unstratified = Regression(np.zeros(n_rows), np.ones(n_rows))
        groups = checked_groups(metadata.get("groups"), n_rows)
        splits, notes = make_splits(cv, task or unstratified, groups, seed)
    else:
        splits, notes = splits_of(cv, experiment.X, experiment.y, n_rows, metadata), []
    if metric == "score" or is_mean_over_rows(metric):
        return splits, notes

    smallest = min(len(split.test) for split in splits)
    if smallest == 1 or (task and any(np.ptp(task.y[split.test]) == 0 for split in splits)):
        raise ValueError(
            f"The score {metric} is not defined on a test fold of one "
            f"{'sample' if smallest == 1 else 'class'}. Use fewer folds, or a mean over rows such "
            "as accuracy or neg_mean_squared_error."
        )
    if smallest < SMALLEST_SCORED_FOLD:
        message = (
            f"A test fold has only {smallest} rows, on which {metric} is biased. Use fewer folds, "
            "or a mean over rows such as accuracy or neg_mean_squared_error."
        )
        notes.append(Diagnostic("few_rows", message))
    return splits, notes


@dataclass(frozen=True)
class NestedScore:
    """A score on rows that the choice of parameters has not seen."""

    score: float
    standard_error: float
    scores: Floats
    """One for each outer split."""
    params: list[dict[str, Any]]
    """What the search chose inside each."""


def search_inside(
    search: Any, experiment: Experiment, splits: Sequence[Split], arguments: Mapping[str, Any]
) -> NestedScore:
    """Fit a copy of the search on each split's training rows, with these keyword arguments."""
    is_splitter = hasattr(search.cv, "split") and not isinstance(search.cv, PredefinedSplit)
    if not (is_fold_count(search.cv) or is_splitter):
        raise ValueError(
            "Splits that name their rows cannot be applied inside a fold. Make the search's cv a "
            "number or a splitter, and give them to nested_score as its own cv."
        )
    scores, params, steering = [], [], next(iter(experiment.scorers))
    for split in splits:
        # A checkpoint belongs to the search on all rows, and so do the diagnostics.
        inner = clone(search).set_params(checkpoint=None, refit=search.refit or True)
        arrays = experiment.arrays(inner, split.train, split.train)
        with warnings.catch_warnings(action="ignore", category=SvmtuneWarning):
            inner.fit(*arrays, **experiment.cut(arguments, split.train))
            scores.append(experiment.score(steering, inner.best_estimator_, split))
        params.append(inner.best_params_)
    summary = score_of_splits(scores)
    return NestedScore(summary.mean, summary.standard_error, summary.splits, params)
