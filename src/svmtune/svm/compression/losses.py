"""Which of a model's decision values matter, and what a change in them costs."""

from dataclasses import dataclass

import numpy as np

from svmtune.arrays import Floats, Indices
from svmtune.svm.model import Size
from svmtune.svm.output import BestClass, Classes, Inliers, Output, Targets, Values, best_class
from svmtune.svm.pairs import pair_number

_LEAST_WEIGHT = 0.03
# A rare class may lose this many times the share that all rows may, and so may the probabilities.
_FOR_A_CLASS, _FOR_PROBABILITIES = 8, 6
_FEWEST_OF_A_CLASS = 15
# However noisy a target, its variance counts for at most this many times the predictions'.
_MOST_NOISE = 4


@dataclass(frozen=True)
class Importance:
    """A point's weight in a pair is its `weights` times its group's entry in `of_groups`."""

    weights: Floats
    groups: Indices
    of_groups: Floats
    """Of shape (groups, pairs)."""


def importance_of(output: Output, decisions: Floats) -> Importance:
    """Points near a boundary count most, and in the pairs of their own class."""
    one_group = np.zeros(len(decisions), np.intp), np.ones((1, decisions.shape[1]))
    if isinstance(output, Values | Targets):
        values = (
            output.predict(decisions)
            if output == Values(is_logarithm=True)
            else np.ones(len(decisions))
        )
        return Importance((values / values.mean()).clip(0.3, 10), *one_group)
    if isinstance(output, BestClass):
        runner_up, best = np.sort(output.scores(decisions), axis=1)[:, -2:].T
        return Importance(_LEAST_WEIGHT + 1 / (1 + (best - runner_up) ** 4), *one_group)
    margins = np.abs(_in_margins(output, decisions))
    if not isinstance(output, Classes) or len(output.labels) == 2:
        return Importance(_LEAST_WEIGHT + 1 / (1 + margins.min(axis=1) ** 4), *one_group)
    classes, winners = np.arange(len(output.labels))[:, None], _winners(output, decisions)
    is_own = np.any([classes == side for side in np.triu_indices(len(classes), 1)], axis=0)
    nearest = np.where(is_own[winners], margins, np.inf).min(axis=1)
    others = (1.0 if output.calibration else 0.1) / len(classes)
    return Importance(_LEAST_WEIGHT + 1 / (1 + nearest**4), winners, np.where(is_own, 1.0, others))


def judge(
    output: Output, original: Floats, found: Floats, vectors: int, variance: Floats | None
) -> tuple[Size, float]:
    """Also the loss that decides, which guards rare classes and probabilities too.

    A regression loses what its changes add to the error, out of the target's `variance`.
    """
    if isinstance(output, Values | Targets):
        old, new = (output.predict(each).reshape(len(each), -1) for each in (original, found))
        errors, spread = ((new - old) ** 2).mean(axis=0), old.var(axis=0).clip(1e-300)
        whole = spread if variance is None else variance.clip(spread, _MOST_NOISE * spread)
        loss = float((errors / whole).mean())
        # A logarithm's small values matter too, though they hardly move R2.
        in_decisions = ((found - original) ** 2).mean() / max(original.var(), 1e-300) / _MOST_NOISE
        return Size(vectors, float(1 - (errors / spread).mean()), loss), max(loss, in_decisions)
    drift = 0.0
    if isinstance(output, Classes):
        before, after = _winners(output, original), _winners(output, found)
        costs, drift = _costs(output, original, found, before, after)
    else:
        before, after = ((each.ravel() > 0).astype(np.intp) for each in (original, found))
        costs = np.tanh(np.abs(_in_margins(output, original))).ravel() * (before != after)
    counts = np.bincount(before)
    by_class = np.bincount(before, costs) / counts.clip(_FEWEST_OF_A_CLASS)
    size = Size(vectors, float(np.mean(before == after)), float(costs.mean()))
    return size, max(size.loss, by_class.max() / _FOR_A_CLASS, drift / _FOR_PROBABILITIES)


def _costs(
    output: Classes, original: Floats, found: Floats, before: Indices, after: Indices
) -> tuple[Floats, float]:
    """How much likelier each old answer was than the new one, and the probabilities' drift."""
    n_classes, rows = len(output.labels), np.arange(len(before))
    if output.calibration:
        old, new = (
            np.exp(output.calibration.log_probabilities(each, n_classes))
            for each in (original, found)
        )
        return np.abs(old[rows, before] - old[rows, after]), float(
            np.abs(new - old).sum(axis=1).mean() / 2
        )
    if isinstance(output, BestClass):
        leads = original[rows, before] - original[rows, after]
    else:
        leads = original[rows, pair_number(before, after, n_classes)] * (before != after)
    return np.tanh(np.abs(leads)), 0.0  # A decision value is about half of the log-odds.


def _winners(output: Classes, decisions: Floats) -> Indices:
    return best_class(output.scores(decisions))


def _in_margins(output: Output, decisions: Floats) -> Floats:
    """One class has no margin, so its unit is its decisions' spread."""
    if isinstance(output, Inliers):
        return np.asarray(decisions / (decisions.std() or 1.0))
    if isinstance(output, Classes) and (calibration := output.calibration):
        shift = (
            np.diff(output.preferences)
            if output.preferences is not None and len(output.labels) == 2
            else 0
        )
        return np.asarray((decisions * calibration.slopes + calibration.offsets + shift) / 2)
    return decisions
