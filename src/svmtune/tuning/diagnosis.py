"""What a finished search shows that its user should know, each with what to do next."""

import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from svmtune.model.model import Status
from svmtune.model.transforms import Transform, dense_columns
from svmtune.model.transforms.fences import Fences
from svmtune.runtime.messages import Diagnostic
from svmtune.search import Range
from svmtune.search.space import Space
from svmtune.training.data import Data
from svmtune.training.predictions import Predictions
from svmtune.tuning.plan import is_choices
from svmtune.tuning.trial import FAILED, Trial

# A natural tail sometimes passes a fence too, but seldom by this many times the fences' distance.
_FAR_PAST = 10

_NEARLY_ALL, _FEW_CLASSES = 0.95, 10
_FEWEST_TO_CALL_FLAT = 5
# Polls skip what lies past a bound, so they may stop short of it by this share of the range.
_NEAR_A_BOUND = 0.1


def diagnose_wild_values(data: Data, transforms: Sequence[Transform]) -> Iterator[Diagnostic]:
    if (wild := np.flatnonzero(data.task.wild)).size:
        yield Diagnostic(
            "wild_targets",
            f"The target has outliers in {len(wild)} of its rows, such as "
            f"{data.task.wild_value(wild[0]):g} in row {data.rows[wild[0]]} (counting from 0). "
            "They were trained on, but left out of the score. Correct or remove them if they are "
            "errors or codes.",
        )
    for fences in (step for step in transforms if isinstance(step, Fences)):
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
    # In a regression, every row outside a thin tube is a support vector, and that is no fault.
    # Nor is it with many features, as in text, so long as the model does far better than a guess.
    # Among many classes, nearly every row is a support vector of one pair or another.
    is_suspect = is_classifier and task.n_groups <= _FEW_CLASSES and best.sv_rate >= _NEARLY_ALL
    if is_suspect and not is_constant and _errs_like_a_guess(held_out):
        yield Diagnostic(
            "many_support_vectors",
            f"{best.sv_rate:.0%} of the rows are support vectors, a sign that the model memorises "
            "them. More rows would help, and so would fewer irrelevant features.",
        )


def _errs_like_a_guess(held_out: Predictions) -> bool:
    y = held_out.task.y
    return bool(2 * np.count_nonzero(held_out.predicted != y) > len(y) - np.bincount(y).max())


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
    scores = [trial.score for trial in trials if trial.usable]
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


def on_some_classes(count: int, n_classes: int) -> Diagnostic:
    return Diagnostic(
        "scored_on_some_classes",
        f"The search ended while it was on {count} of the {n_classes:,} classes, so its score is "
        "far above what the model will get on all of them. Allow it more time or evaluations.",
    )


def diagnose_rare_labels(data: Data) -> Iterator[Diagnostic]:
    """The other labels can still steer the search, so these do not end it."""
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
