"""Diagnostics: what a finished search shows that its user should know, and what to do next."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from svmtune.data.treatments import Text
from svmtune.model.model import Status
from svmtune.model.transforms import Transform, dense_columns, filled_cells
from svmtune.model.transforms.scaling import Fences
from svmtune.runtime.arrays import Floats, Indices, Mask
from svmtune.runtime.messages import Diagnostic
from svmtune.search import Range
from svmtune.search.space import Space, is_choices
from svmtune.training.backend import SolveFailed
from svmtune.training.data import Data, Split
from svmtune.training.predictions import Predictions
from svmtune.training.task import Task
from svmtune.training.trainer import Trainer
from svmtune.tuning.estimate import estimate
from svmtune.tuning.merit import finalists
from svmtune.tuning.race import Race
from svmtune.tuning.trial import FAILED, HeldOutRows, SearchResult, Trial

# A natural tail sometimes passes a fence too, but seldom by this many times the fences' distance.
_FAR_PAST = 10

_FEWEST_TO_CALL_FLAT = 5
# Polls skip what lies past a bound, so they may stop short of it by this share of the range.
_NEAR_A_BOUND = 0.1

# For rows in order.
_FEWEST_ROWS = 50
_SIGNIFICANT = 4.0  # In standard errors.
_SMOOTH = 0.8
_CLEARLY_MORE_ERROR = 1.5
_SAMPLED_ROWS = 64
_FOLDS_OF_SUBJECTS = 5


def review(race: Race, best: Trial, held_out: Predictions, moved: float) -> SearchResult:
    """A tuner's result. `held_out` are the predictions of `best`, with the threshold `moved`."""
    search, objective, settings = race.search, race.objective, race.settings
    trials, task = search.trials, objective.data.task
    stage = objective.stages.with_rows(best.n_rows)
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
    if stage.task.n_groups == task.n_groups:  # Fewer classes would say nothing of all of them.
        expected = estimate(
            stage,
            objective.steering,
            finalists(trials),
            best,
            held_out,
            tuned_threshold=settings.tune_threshold,
        )
        result = replace(
            result,
            lazy_estimate=expected,
            held_out=_as_given(objective.data, stage, held_out, moved),
        )
    if task.n_outputs > 1:  # The other diagnoses are of one target.
        found += [*diagnose_flatness(finalists(trials)), *diagnose_rare_labels(objective.data)]
        return result

    def predict(split: Split) -> Predictions:
        other = Trainer(replace(stage, splits=[split]), search.resources)
        return other.cross_predict(objective.fold_params(best.params))[0]

    found[:0] = diagnose_choice(finalists(trials), best, held_out, baseline)
    if stage.task.n_groups < task.n_groups:
        message = (
            f"The search ended while it was on {stage.task.n_groups} of the {task.n_groups:,} "
            "classes, so its score is far above what the model will get on all of them. Allow it "
            "more time or evaluations."
        )
        found.append(Diagnostic("scored_on_some_classes", message))
    has_time = search.stop_reason == "finished" and search.budget.left() >= search.budget.elapsed()
    if has_time:
        with suppress(SolveFailed):
            found += diagnose_order(objective.data, stage, held_out, predict)
            found += _diagnose_subjects(race, stage, best)
    return result


def _as_given(data: Data, stage: Data, held_out: Predictions, moved: float) -> HeldOutRows:
    rows = stage.rows[np.concatenate([split.test for split in stage.splits])]
    rows = data.all_rows.positions(rows) if data.all_rows else rows
    task, truth, predicted = held_out.task, held_out.task.y, held_out.predicted
    if task.classes is not None:
        truth, predicted = task.classes[truth], task.classes[predicted]
    decisions = None if task.outputs[0].classes is None else held_out.scores - moved
    return HeldOutRows(rows, data.n_all, truth, predicted, decisions)


def _diagnose_subjects(race: Race, stage: Data, best: Trial) -> Iterator[Diagnostic]:
    """Only the user knows if the column is a product that recurs, or a subject that will not."""
    subjects, steering = stage.subjects, race.objective.steering
    if subjects is None or subjects.is_certain or steering.metric is None:
        return
    folds = np.unique(subjects.groups[stage.rows], return_inverse=True)[1] % _FOLDS_OF_SUBJECTS
    splits = [Split(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in set(folds)]
    trainer = Trainer(replace(stage, splits=splits), race.search.resources)
    unseen = steering.score(
        trainer.cross_predict(race.objective.fold_params(best.params))[0], splits
    )
    if best.score - unseen.mean > best.standard_error + unseen.standard_error:
        yield Diagnostic(
            "repeated_subjects",
            f"Rows that share a value of {subjects.name!r} share their label, so the score is "
            f"{best.score:.4g} for values that the model has seen and {unseen.mean:.4g} for new "
            "ones. If new rows will bring new values, make that column the `groups`.",
        )


def diagnose_wild_values(data: Data, transforms: Sequence[Transform]) -> Iterator[Diagnostic]:
    if (wild := np.flatnonzero(data.task.wild)).size:
        yield Diagnostic(
            "wild_targets",
            f"The target has outliers in {len(wild)} of its rows, such as "
            f"{data.task.wild_value(wild[0]):g} in row {data.rows[wild[0]]} (counting from 0). "
            "They were left out of the score. Correct or remove them if they are "
            "errors or codes.",
        )
    for fences in (step for step in transforms if isinstance(step, Fences)):
        # A text's components and any scores are no cells of the user's.
        is_own = ~np.isin(fences.columns, _made_features(data)) & (fences.columns < data.X.shape[1])
        fences = Fences(fences.columns[is_own], fences.low[is_own], fences.high[is_own])
        values = dense_columns(data.X, fences.columns)
        past = np.abs(values - values.clip(fences.low, fences.high)) / (fences.high - fences.low)
        if found := [
            f"{values[past[:, k].argmax(), k]:g} in {data.name_of(fences.columns[k])}"
            for k in np.flatnonzero(past.max(axis=0) > _FAR_PAST)
        ]:
            more = f", and those in {len(found) - 3} more columns" * (len(found) > 3)
            yield Diagnostic(
                "wild_values",
                f"Outliers that would flatten their columns were clipped: {', '.join(found[:3])}"
                f"{more}. If they are errors or codes for a missing value, make them gaps.",
            )


def _made_features(data: Data) -> list[int]:
    texts = (
        (one.name for one in data.layout.features if isinstance(one, Text)) if data.layout else ()
    )
    runs = (data.layout.runs[name] for name in texts if data.layout)
    return [feature for run in runs for feature in range(run.start, run.stop)]


def diagnose_solves(trials: Sequence[Trial]) -> Iterator[Diagnostic]:
    unfinished = sum(
        trial.status in (Status.WORK_LIMIT, Status.PRECISION_LIMIT) for trial in trials
    )
    if unfinished:
        yield Diagnostic(
            "not_converged",
            f"The solver did not reach its tolerance at {unfinished} of the {len(trials)} points, "
            "so their scores are rough. Scale the features, or narrow the range of C.",
        )
    if failed := [trial for trial in trials if trial.status == FAILED]:
        yield Diagnostic(
            "failed_points",
            f"{len(failed)} of the {len(trials)} points failed and were passed over. "
            f"{failed[0].failure}",
        )


def diagnose_choice(
    trials: Sequence[Trial], best: Trial, held_out: Predictions, baseline: float
) -> Iterator[Diagnostic]:
    """`held_out` are the chosen point's predictions."""
    task, predicted = held_out.task, held_out.predicted
    is_classifier = task.classes is not None
    is_constant = (predicted == predicted[0]).all()
    if is_classifier and is_constant:
        yield one_class_only(
            task.classes.tolist()[predicted[0]], "held-out row", best.score, baseline
        )
    elif not is_classifier and best.sv_rate == 0:
        yield Diagnostic(
            "constant_predictor",
            "The chosen model is a constant, because every row is within epsilon of it. Lower "
            "epsilon.",
        )
    if (predicted != task.y).any():
        yield from diagnose_flatness(trials)


def one_class_only(label: Any, rows: str, score: float, baseline: float) -> Diagnostic:
    beside = (
        f" Its score is {score:.4g}, and guessing the most common class scores {baseline:.4g}."
        if math.isfinite(baseline)
        else ""
    )
    return Diagnostic(
        "constant_predictor",
        f"The chosen model predicts {label!r} for every {rows}.{beside} If the rare class "
        'matters, use scoring="balanced_accuracy" or class_weight="balanced".',
    )


def diagnose_flatness(trials: Sequence[Trial]) -> Iterator[Diagnostic]:
    """A race breaks ties by how well the points rank the rows, so that must be level too."""
    scores = [
        (trial.score, trial.ranking if trial.ranking > 0 else 0) for trial in trials if trial.usable
    ]
    if len(scores) >= _FEWEST_TO_CALL_FLAT and min(scores) == max(scores):
        yield Diagnostic(
            "flat_landscape",
            f"All {len(scores)} points have the same score, so the choice among them means "
            "nothing. Widen the ranges, scale the features, or use a finer score such as roc_auc.",
        )


def diagnose_bounds(space: Mapping[str, Any], params: Mapping[str, Any]) -> Iterator[Diagnostic]:
    for name, entry in space.items():
        if name in params and (end := _end_reached(name, entry, params[name])):
            yield Diagnostic(
                "on_bound",
                f"The best {name}, {params[name]:.4g}, is at the {end} end of its range, so a "
                "better value may lie beyond it. Extend the range.",
            )


def _end_reached(name: str, entry: Any, value: Any) -> str | None:
    if is_choices(entry) and len(entry) > 2 and all(isinstance(choice, Real) for choice in entry):
        return (
            "lower" if value == min(entry) else "upper" if value == max(entry) < math.inf else None
        )
    if not isinstance(entry, Range) or entry.low == entry.high:
        return None
    space = Space({name: entry})
    (at,), (low,), (high,) = space.encode({name: value}), space.domain().lower, space.domain().upper
    slack = 0.0 if entry.integer else min(_NEAR_A_BOUND * (high - low), 1.0)
    return "lower" if at - low <= slack else "upper" if high - at <= slack else None


def diagnose_rare_labels(data: Data) -> Iterator[Diagnostic]:
    """Rare labels are only a warning, since the other labels can still steer the search."""
    n_folds = max(len(data.splits), 2)
    rare = [
        f"label {place} is {side} in {count} row{'s' * (count != 1)}"
        for place, output in enumerate(data.task.outputs)
        if output.classes is not None
        for side, count in zip((0, 1), np.bincount(output.y, minlength=2).tolist(), strict=True)
        if count < n_folds
    ]
    if rare:
        more = f", and {len(rare) - 3} more are as rare" * (len(rare) > 3)
        yield Diagnostic(
            "rare_labels",
            f"Some labels have too few rows to be learned and tested. Counting from 0, "
            f"{', '.join(rare[:3])}{more}. Collect more rows, or leave those labels out.",
        )


def diagnose_order(
    data: Data, stage: Data, held_out: Predictions, predict: Callable[[Split], Predictions]
) -> Iterator[Diagnostic]:
    """Warn of a running number that leaks the target, or of shuffled folds of a time series.

    `held_out` are of the `stage`'s folds, and `predict` gives those of another split of it.
    """
    task, n_rows = data.task, len(data)
    is_shuffled = 2 * np.count_nonzero(np.diff(data.fold_of_row())) > n_rows
    if data.is_precomputed or n_rows < _FEWEST_ROWS or not is_shuffled or not _has_runs(task):
        return
    time_columns = _time_columns(data)
    if _is_sorted(task):
        if counters := [k for k in time_columns if len(np.unique(_column(data, k))) > 0.9 * n_rows]:
            yield Diagnostic(
                "running_number",
                f"The rows are sorted by the target, and {data.name_of(counters[0])} follows their "
                "order. If it is a running number, it gives the target away here and will mislead "
                "on new rows, so leave it out.",
            )
    elif (is_series := _is_series(data)) or time_columns:
        rows, fifth = np.arange(len(stage)), len(stage) // 5
        ends = {"last": rows >= len(stage) - fifth}
        if is_series:  # Readings wander, so their end may by chance lie where they have been.
            ends["first"] = rows < fifth
        for name, end in ends.items():
            if ratio := _error_ratio_without(end, stage, held_out, predict):
                yield Diagnostic(
                    "rows_in_order",
                    "The rows seem to be in time order, and shuffled folds flatter the model: it "
                    f"makes {ratio:.1f} times the error on the {name} fifth if it has seen none of "
                    "that. To predict later rows, use cv=TimeSeriesSplit() (--time-order).",
                )
                break


def _error_ratio_without(
    block: Mask, stage: Data, held_out: Predictions, predict: Callable[[Split], Predictions]
) -> float | None:
    """The error on a block of rows with none of them in training, over that in shuffled folds."""
    tested = np.concatenate([split.test for split in stage.splits])
    own = np.flatnonzero(block[tested])
    if len(own) < _FEWEST_ROWS // 5:
        return None
    apart = _errors(predict(Split(np.flatnonzero(~block), tested[own])))
    shuffled = _errors(held_out.take(own))
    excess = apart - shuffled
    is_real = excess.mean() > _SIGNIFICANT * excess.std() / math.sqrt(len(own))
    ratio = float(apart.mean() / max(shuffled.mean(), apart.mean() / len(own), 1e-300))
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


def _time_columns(data: Data) -> list[int]:
    """Columns that only rise or only fall, in whole numbers or far from zero, as dates do."""
    filled, time_columns = _filled_columns(data), []
    sample = dense_columns(data.X[:: max(len(data) // _SAMPLED_ROWS, 1)], filled)
    for k in filled[_is_monotone(sample)]:
        values = _column(data, k)
        counts = (values == values.round()).all() or np.abs(values).min() > np.ptp(values)
        if counts and _is_monotone(values) and len(np.unique(values)) >= _FEWEST_ROWS // 5:
            time_columns.append(int(k))
    return time_columns


def _is_series(data: Data) -> bool:
    """Whether nearly all features change little from row to row, as a sensor's readings do.

    Rows that are merely sorted by their only feature are no series.
    """
    X = dense_columns(data.X[:2000], _filled_columns(data))
    steps = np.abs(np.diff(X, axis=0))
    typical = np.median(np.abs(X - np.median(X, axis=0)), axis=0)
    is_smooth = (np.median(steps, axis=0) > 0) & (np.median(steps, axis=0) < typical / 2)
    return not _is_monotone(X).all() and bool(is_smooth.mean() > _SMOOTH)


def _filled_columns(data: Data) -> Indices:
    return np.flatnonzero(2 * filled_cells(data.X) > len(data))


def _column(data: Data, place: int) -> Floats:
    return dense_columns(data.X, np.array([place]))[:, 0]


def _is_monotone(values: Floats) -> Mask:
    steps = np.diff(values, axis=0)
    return np.asarray((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0))
