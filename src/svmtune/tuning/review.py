"""A finished search's result, with all that its user should be told of it."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from svmtune.model.transforms import dense_columns, filled_cells
from svmtune.runtime.arrays import Floats, Indices, Mask
from svmtune.runtime.messages import Diagnostic
from svmtune.training.backend import SolveFailed
from svmtune.training.data import Data, Split
from svmtune.training.predictions import Predictions
from svmtune.training.task import Task
from svmtune.training.trainer import Trainer
from svmtune.tuning.diagnosis import (
    diagnose_bounds,
    diagnose_choice,
    diagnose_flatness,
    diagnose_rare_labels,
    diagnose_solves,
    on_some_classes,
)
from svmtune.tuning.merit import finalists
from svmtune.tuning.race import Race
from svmtune.tuning.trial import SearchResult, Trial

_FEWEST_ROWS = 50
_SIGNIFICANT = 4.0  # In standard errors.
_SMOOTH = 0.8
_CLEARLY_MORE_ERROR = 1.5
_SAMPLED_ROWS = 64


def diagnose_order(
    data: Data, stage: Data, held_out: Predictions, predict: Callable[[Split], Predictions]
) -> Iterator[Diagnostic]:
    """`held_out` are of the `stage`'s folds, and `predict` gives those of another split of it."""
    task, n_rows = data.task, len(data)
    is_shuffled = 2 * np.count_nonzero(np.diff(data.fold_of_row())) > n_rows
    if data.is_precomputed or n_rows < _FEWEST_ROWS or not is_shuffled or not _has_runs(task):
        return
    clocks = _clocks(data)
    if _is_sorted(task):
        if counters := [k for k in clocks if len(np.unique(_column(data, k))) > 0.9 * n_rows]:
            yield Diagnostic(
                "running_number",
                f"The rows are sorted by the target, and {data.name_of(counters[0])} follows their "
                "order. If it is a running number, it gives the target away here and will mislead "
                "on new rows, so leave it out.",
            )
    elif (clocks or _is_series(data)) and (ratio := _extra_error(stage, held_out, predict)):
        yield Diagnostic(
            "rows_in_order",
            f"The rows seem to be in time order, and shuffled folds flatter the model: trained on "
            f"the earlier rows only, it makes {ratio:.1f} times the error on the last fifth. To "
            "predict later rows, use cv=TimeSeriesSplit() (--time-order).",
        )


def _extra_error(
    stage: Data, held_out: Predictions, predict: Callable[[Split], Predictions]
) -> float | None:
    """The last rows' error without any of them in training, over that in the shuffled folds."""
    first = 4 * len(stage) // 5
    tested = np.concatenate([split.test for split in stage.splits])
    late = np.flatnonzero(tested >= first)
    if len(late) < _FEWEST_ROWS // 5:
        return None
    forward = _errors(predict(Split(np.arange(first), tested[late])))
    shuffled = _errors(held_out.take(late))
    excess = forward - shuffled
    is_real = excess.mean() > _SIGNIFICANT * excess.std() / math.sqrt(len(late))
    ratio = float(forward.mean() / max(shuffled.mean(), forward.mean() / len(late), 1e-300))
    return ratio if is_real and ratio > _CLEARLY_MORE_ERROR else None


def _errors(predictions: Predictions) -> Floats:
    task, predicted = predictions.task, predictions.predicted
    return np.asarray(
        np.abs(predicted - task.y) if task.classes is None else predicted != task.y, float
    )


def _has_runs(task: Task) -> bool:
    """Whether neighbouring rows have more alike targets than chance would give them."""
    if task.classes is None:
        ranks = np.searchsorted(np.sort(task.y), task.y)
        alike = np.corrcoef(ranks[1:], ranks[:-1])[0, 1] if ranks[1:-1].any() else 0.0
    else:
        chance = ((np.bincount(task.y) / len(task.y)) ** 2).sum()
        alike = ((task.y[1:] == task.y[:-1]).mean() - chance) / (1 - chance)
    return bool(alike * math.sqrt(len(task.y)) > _SIGNIFICANT)


def _is_sorted(task: Task) -> bool:
    if task.classes is None:
        return bool(_is_monotone(task.y))
    return int(np.count_nonzero(np.diff(task.y))) < task.n_groups


def _clocks(data: Data) -> list[int]:
    """Columns that only rise or only fall, in whole numbers or far from zero, as dates do."""
    filled, clocks = _filled_columns(data), []
    sample = dense_columns(data.X[:: max(len(data) // _SAMPLED_ROWS, 1)], filled)
    for k in filled[_is_monotone(sample)]:
        values = _column(data, k)
        counts = (values == values.round()).all() or np.abs(values).min() > np.ptp(values)
        if counts and _is_monotone(values) and len(np.unique(values)) >= _FEWEST_ROWS // 5:
            clocks.append(int(k))
    return clocks


def _is_series(data: Data) -> bool:
    """Whether nearly all features change little from row to row, as a sensor's readings do."""
    X = dense_columns(data.X[:2000], _filled_columns(data))
    steps = np.abs(np.diff(X, axis=0))
    typical = np.median(np.abs(X - np.median(X, axis=0)), axis=0)
    is_smooth = (np.median(steps, axis=0) > 0) & (np.median(steps, axis=0) < typical / 2)
    return X.shape[1] > 1 and bool(is_smooth.mean() > _SMOOTH)


def _filled_columns(data: Data) -> Indices:
    return np.flatnonzero(2 * filled_cells(data.X) > len(data))


def _column(data: Data, place: int) -> Floats:
    return dense_columns(data.X, np.array([place]))[:, 0]


def _is_monotone(values: Floats) -> Mask:
    steps = np.diff(values, axis=0)
    return np.asarray((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0))


def review(race: Race, best: Trial, held_out: Predictions) -> SearchResult:
    search, objective, settings = race.search, race.objective, race.settings
    trials, stage, task = (
        search.trials,
        objective.stages.with_rows(best.n_rows),
        objective.data.task,
    )
    # Only the user's ranges and a default grid's box are narrow enough to hold a search back.
    narrow = {*settings.space.entries, *(("C", "gamma") if settings.is_grid else ())}
    space, baseline = race.plan_of(best).space, objective.baseline(stage)
    found: list[Diagnostic] = [
        *diagnose_bounds({name: space[name] for name in space if name in narrow}, best.params),
        *diagnose_solves(trials),
    ]
    result = SearchResult(
        trials,
        trials.index(best),
        search.stop_reason,
        objective.steering.name,
        baseline,
        found,
        gain=race.gain_over_plain(),
    )
    if task.n_outputs > 1:  # The other diagnoses are of one target.
        found += [*diagnose_flatness(finalists(trials)), *diagnose_rare_labels(objective.data)]
        return result

    def predict(split: Split) -> Predictions:
        other = Trainer(replace(stage, splits=[split]), search.resources)
        return other.cross_predict(objective.fold_params(best.params))[0]

    found[:0] = diagnose_choice(finalists(trials), best, held_out, baseline)
    if stage.task.n_groups < task.n_groups:
        found.append(on_some_classes(stage.task.n_groups, task.n_groups))
    has_time = search.stop_reason == "finished" and search.budget.left() >= search.budget.elapsed()
    if has_time:
        with suppress(SolveFailed):
            found += diagnose_order(objective.data, stage, held_out, predict)
    return result
