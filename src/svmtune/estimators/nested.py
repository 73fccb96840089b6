"""Nested cross-validation: a score that the choice of parameters has not seen."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit

from svmtune.estimators.experiment import Experiment
from svmtune.runtime.arrays import Floats
from svmtune.runtime.messages import SvmtuneWarning
from svmtune.training.data import Split
from svmtune.training.folds import is_fold_count
from svmtune.tuning.scoring import score_of_splits


@dataclass(frozen=True)
class NestedScore:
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
