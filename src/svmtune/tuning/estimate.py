"""What a search's held-out predictions say of new rows: the score to expect, and how sure each is.

The score comes from bootstrap bias-corrected cross-validation. Each draw takes rows with
replacement, chooses the best point on them, and scores that point on the rows that were not drawn.
Where rows are not independent, it draws whole groups or blocks of time. All are called units here.

A score is computed from sums over each unit's rows, so all draws are one matrix product.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from svmtune.model.conformal import Intervals, Sets, worst_margins
from svmtune.model.model import Lazy
from svmtune.runtime.arrays import Floats, Indices, Labels
from svmtune.training.data import Data
from svmtune.training.predictions import Predictions
from svmtune.training.task import Task
from svmtune.tuning.metrics import FOR_NUMBERS, OF_POSITIVES, Scorer, metrics_for, positive_class
from svmtune.tuning.trial import Estimate, Trial

_DRAWS = 500
# More units than this are merged at random, which leaves the variance of their sum as it is.
_MOST_UNITS = 128
_FEWEST_UNITS, _MOST_CLASSES = 3, 50
_THRESHOLDS = 20
_Z = 1.96
# Two rows in different folds each help to predict the other, which can double the variance of a
# cross-validated score. Resampling fixed predictions misses that, and optimism goes with its root.
_DEPENDENCE = math.sqrt(2)
_SHARES = {"accuracy", "balanced_accuracy", "f1_macro", "f1_micro", "roc_auc", *OF_POSITIVES}
_PERFECT = dict.fromkeys(FOR_NUMBERS, 0.0) | dict.fromkeys(
    (*_SHARES, "r2", "matthews_corrcoef"), 1.0
)

Formula = Callable[[Floats], Floats]
"""From sums, of shape (kinds of sum, ...), to scores, of shape (...)."""


def calibrated(stage: Data, held_out: Predictions, moved: float) -> Lazy[Intervals | Sets] | None:
    """The intervals or sets of the point that gave `held_out`, whose threshold was `moved`."""
    task, decisions = held_out.task, held_out.decisions
    if task.n_outputs > 1 or not np.isfinite(decisions).all():
        return None
    tested = np.concatenate([split.test for split in stage.splits])
    truth = task.y, task.weights, int(np.count_nonzero(np.bincount(tested)))
    if task.classes is None:
        X = None if stage.is_precomputed or stage.narrowing else stage.X[tested]
        size = len(tested) if X is None else X.size
        return Lazy(lambda: Intervals.fit(X, held_out.predicted, *truth), size)

    def sets() -> Sets:
        # Of very many classes, the search keeps each one's votes and not every pair.
        has_pairs = task.is_paired and 1 < task.n_problems == decisions.shape[1]
        by_margins = has_pairs and held_out.log_probabilities is None
        found = worst_margins(decisions, task.n_groups) if by_margins else held_out.scores
        return Sets.fit(found - moved, *truth, by_margins=by_margins)

    return Lazy(sets, decisions.size)


def answers_of(held_out: Predictions, steering: Scorer) -> Labels | None:
    """What `estimate` needs of a point's predictions, or None if it cannot use them."""
    task, name = held_out.task, steering.name
    has_too_many = task.n_groups > _MOST_CLASSES and name != "accuracy"
    if task.n_outputs > 1 or name not in metrics_for(task) or has_too_many:
        return None
    return held_out.scores if name == "roc_auc" else held_out.predicted


def estimate(
    stage: Data,
    steering: Scorer,
    trials: Sequence[Trial],
    best: Trial,
    held_out: Predictions,
    *,
    tuned_threshold: bool,
) -> Lazy[Estimate | None]:
    """`best` was chosen among `trials`, all scored on `stage`. It predicted `held_out`."""
    bare = Data(
        None, stage.task, stage.rows, stage.n_given, False, stage.splits, groups=stage.groups
    )
    size = len(trials) * len(held_out.predicted) + held_out.decisions.size
    return Lazy(lambda: _estimate(bare, steering, trials, best, held_out, tuned_threshold), size)


def _estimate(
    stage: Data,
    steering: Scorer,
    trials: Sequence[Trial],
    best: Trial,
    held_out: Predictions,
    tuned_threshold: bool,
) -> Estimate | None:
    """Without each point's predictions, as after a checkpoint, the folds are the units."""
    trials = [trial for trial in trials if trial.usable]
    answers = [trial.answers for trial in trials if trial.answers is not None]
    by_fold = np.array([trial.split_scores for trial in trials]).T
    has_folds = len(by_fold) >= _FEWEST_UNITS and np.isfinite(by_fold).all()
    own, name = answers_of(held_out, steering), steering.name
    units, kind = _units(stage)
    n_units = int(units.max()) + 1
    if (
        own is not None
        and n_units >= _FEWEST_UNITS
        and (len(answers) == len(trials) or not has_folds)
    ):
        if tuned_threshold and name != "roc_auc":  # Each threshold was one more point to choose.
            levels = np.quantile(scores := held_out.scores, np.linspace(0, 1, _THRESHOLDS))
            answers += [(scores > level).astype(np.intp) for level in levels]
        merged = np.random.default_rng(0).permutation(n_units)[units] % _MOST_UNITS
        sums, formula = _sums(name, held_out.task, np.array([own, *answers]), merged)
        ceiling = float(formula(sums.sum(axis=1))[0])
        if kind == "blocks of time" and not tuned_threshold:
            ceiling = min(ceiling, best.score)  # Pooled folds would get credit for a trend.
    elif has_folds:
        sums, formula = np.array([np.ones_like(by_fold), by_fold]), _mean
        kind, n_units, ceiling = "folds", len(by_fold), best.score
    else:
        return None

    draws, corrected = _resample(sums, formula)
    if len(draws) < _DRAWS // 10:
        return None
    # A merit may have passed over the best score, and the estimate is of the point that it chose.
    score, middle = min(corrected, ceiling), float(np.median(draws))
    # Student's t over the normal quantile, since a few units understate their own spread.
    widening = np.polyval([1.3, 1.44, 1.21, 1], 1 / (n_units - 1))
    low, high = score + widening * (np.quantile(draws, [0.025, 0.975]) - middle)
    found = Estimate(score, float(low), float(high), kind, n_units, len(stage))
    if name in _SHARES:
        found = _at_least_wilsons(found, name, held_out.task, units)
    if (perfect := _PERFECT.get(name)) is not None:
        # The final model has more rows than a fold's, and errors may fall with their root.
        share = np.mean([len(split.train) for split in stage.splits]) / len(stage)
        found = replace(found, high=perfect - max(perfect - found.high, 0.0) * math.sqrt(share))
    return found


def _units(stage: Data) -> tuple[Indices, str]:
    """The unit of each held-out prediction, and what the units are."""
    tested = np.concatenate([split.test for split in stage.splits])
    if stage.groups is not None:
        return np.unique(stage.groups[stage.rows[tested]], return_inverse=True)[1], "groups"
    rows, places = np.unique(tested, return_inverse=True)  # Repeated folds test a row again.
    if is_series(stage):
        return places * math.isqrt(len(rows)) // len(rows), "blocks of time"
    return places, "rows"


def is_series(data: Data) -> bool:
    """Whether there are several splits, and each tests rows that come after its training rows."""
    splits = data.splits
    return len(splits) > 1 and all(split.train.max() < split.test.min() for split in splits)


def _resample(sums: Floats, formula: Formula) -> tuple[Floats, float]:
    """Each draw's best point's score on the other units, and the best score less its optimism.

    The optimism is how far, on those units, the draws' choices fall behind the best point of all.
    """
    n_units = sums.shape[1]
    taken = np.random.default_rng(0).integers(n_units, size=(_DRAWS, n_units))
    cells = taken + n_units * np.arange(_DRAWS)[:, None]
    counts = np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape)
    with np.errstate(all="ignore"):
        whole, drawn = formula(sums.sum(axis=1)), formula(counts @ sums)
        best, chosen = (np.nan_to_num(each, nan=-np.inf).argmax(axis=-1) for each in (whole, drawn))
        left_out = (counts == 0) @ sums
        scores = formula(left_out[:, np.arange(_DRAWS), chosen])
        lags = formula(left_out[:, :, best]) - scores
    is_defined = np.isfinite(lags)
    optimism = max(lags[is_defined].sum(), 0.0) / max(is_defined.sum(), 1)
    return scores[is_defined], float(whole[best] - _DEPENDENCE * optimism)


def _sums(name: str, task: Task, answers: Labels, units: Indices) -> tuple[Floats, Formula]:
    """Weighted sums, (kinds, units, points), from `answers`, (points, rows), and their formula."""
    y, classes = task.y, range(task.n_groups)
    by_unit = sparse.csr_array((task.weights, (units, np.arange(len(y)))))

    def totals(*kinds: Labels | float) -> Floats:
        return np.array([by_unit @ np.broadcast_to(each, answers.shape).T for each in kinds])

    if name == "accuracy":
        return totals(1, answers == y), _mean
    if name == "neg_mean_absolute_error":
        return totals(1, -np.abs(answers - y)), _mean
    if name == "r2":
        return totals(1, -((answers - y) ** 2), y - y.mean(), (y - y.mean()) ** 2), _r2
    if name == "neg_root_mean_squared_error":
        return totals(1, (answers - y) ** 2), lambda sums: -np.sqrt(_mean(sums))
    if name == "neg_mean_squared_error":
        return totals(1, -((answers - y) ** 2)), _mean
    if name == "roc_auc":
        placed = np.array([_placements(scores, task) for scores in answers])
        sums = totals(y == 0, placed * (y == 0), y == 1, placed * (y == 1))
        return sums, lambda sums: _mean(sums[:2]) + _mean(sums[2:])
    sums = np.stack([totals(y == k, answers == k, (y == k) & (answers == k)) for k in classes], 1)
    return np.concatenate(sums), functools.partial(
        _of_confusion, name, positive_class(task.classes)
    )


def _mean(sums: Floats) -> Floats:
    return np.asarray(sums[1] / sums[0])


def _r2(sums: Floats) -> Floats:
    weight, minus_squares, first, second = sums
    variance = second - first**2 / weight
    return np.asarray(1 + minus_squares / np.where(variance > 1e-9 * second, variance, np.nan))


def _placements(scores: Floats, task: Task) -> Floats:
    """The share of the other class that each row is ranked rightly against, less half the area.

    The two classes' means of these add up to the area under the ROC curve, and to first order they
    do so on any subset of the rows (DeLong's method).
    """
    level = np.unique(scores, return_inverse=True)[1]
    negative, positive = (np.bincount(level, task.weights * (task.y == k)) for k in (0, 1))
    below, above = negative.cumsum() - negative / 2, positive[::-1].cumsum()[::-1] - positive / 2
    below, above = below / negative.sum(), above / positive.sum()
    area = positive @ below / positive.sum()
    return np.asarray(np.where(task.y == 1, below[level], above[level]) - area / 2)


def _of_confusion(name: str, positive: int, sums: Floats) -> Floats:
    """From each class's true, predicted and rightly predicted weight."""
    true, predicted, right = np.split(sums, 3)
    if name == "matthews_corrcoef":
        true, predicted, right = (each / true.sum(axis=0) for each in (true, predicted, right))
        variances = (1 - (true**2).sum(axis=0)) * (1 - (predicted**2).sum(axis=0))
        covariance = (right - true * predicted).sum(axis=0)
        return np.where(variances > 1e-14, covariance / np.sqrt(variances.clip(1e-14)), 0.0)
    of_recall = {"precision": 0.0, "f1": 0.5, "f1_macro": 0.5}.get(name, 1.0)
    whole = of_recall * true + (1 - of_recall) * predicted
    shares = right / whole.clip(1e-300)
    if name in OF_POSITIVES:
        return np.where(true[positive] > 0, shares[positive], np.nan)
    means = shares.sum(axis=0) / (whole > 0).sum(axis=0)
    return np.where((true > 0).sum(axis=0) > 1, means, np.nan)


def _at_least_wilsons(found: Estimate, name: str, task: Task, units: Indices) -> Estimate:
    """For a share, since rows with no mistakes resample to no mistakes."""
    # A unit counts once for each class that it has, and a score by class rests on the rarest.
    pairs = np.unique(units * task.n_groups + task.groups)
    sizes = np.bincount(pairs % task.n_groups)
    n = len(pairs) if name == "accuracy" else sizes[sizes > 0].min() * len(sizes)
    if found.resampled == "blocks of time" or len(pairs) > units.max() + 1:
        n *= len(units) / len(pairs)
    share, prior = min(max(found.score, 0.0), 1.0), _Z**2 / n
    centre = (share + prior / 2) / (1 + prior)
    reach = math.sqrt(prior * share * (1 - share) + prior**2 / 4) / (1 + prior)
    low, high = min(found.low, centre - reach, share), max(found.high, centre + reach, share)
    return replace(found, score=share, low=max(float(low), 0.0), high=min(float(high), 1.0))
