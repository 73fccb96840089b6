"""Whether the thorough search would do clearly better, from a quick trial of what it tries."""

from collections.abc import Iterator

import numpy as np

from svmtune.arrays import Features, Floats, Indices
from svmtune.diagnostics import Diagnostic
from svmtune.features.columns import dense_columns, filled_cells
from svmtune.features.embedding import Embedding
from svmtune.features.likelihood import slopes_at
from svmtune.features.metric import Schedule, standard_targets
from svmtune.svm.predictions import Predictions
from svmtune.svm.task import Task
from svmtune.tuning.thorough import stands_out
from svmtune.tuning.trial import Trial
from svmtune.workers import Workers

_FEWEST_ROWS, _MOST_ROWS = 250, 600
_JUDGES = 80
_MOST_FEATURES, _MOST_CELLS = 40, 2**21
_MINIATURE = Schedule(steps=6, batch=64, rate=0.6)
# The plain rival's squared distance between typical rows, and its noise.
_RIVALS = ((2.0, 0.2), (0.2, 0.05))
# The miniature must remove this share of the rival's error, and that share of the real error must
# be this much accuracy or R2.
_LEAST_SHARE, _LEAST_GAIN = 0.15, 0.018
_MOST_SHARE = 0.5
_HEAVY_KURTOSIS = 30


def suggest_thorough(scaled: Features, task: Task, held_out: Predictions) -> Iterator[Diagnostic]:
    """`held_out` are the standard answer's predictions."""
    needed = max(_LEAST_SHARE, _LEAST_GAIN / max(_error(held_out), 1e-9))
    if len(task.y) < _FEWEST_ROWS or needed > _MOST_SHARE:
        return
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~task.wild))[:_MOST_ROWS]
    sample = scaled[rows]
    used = np.argsort(-filled_cells(sample), kind="stable")[: _MOST_CELLS // _MOST_ROWS]
    X = dense_columns(sample, used)
    X = X[:, np.ptp(X, axis=0) > 0]
    with np.errstate(all="ignore"):
        share = _share_removed(X, task.take(rows)) if X.size else 0.0
    if share >= needed:
        code, cause = "irrelevant_features", "Some features matter far more than others"
        if 3 * _count_heavy_tails(X) >= X.shape[1]:
            code, cause = "heavy_tails", "Many features have heavy tails"
        yield Diagnostic(
            code,
            f'{cause}, so effort="thorough" is likely to do clearly better: in a quick trial on '
            f"{len(rows)} rows, its learned kernel made {share:.0%} less error than a plain one.",
        )


def suggest_ovr(plain: Trial, rival: Trial) -> Iterator[Diagnostic]:
    gain = rival.score - plain.score
    if rival.usable and stands_out(rival, plain) and gain > _LEAST_GAIN * abs(plain.score):
        yield Diagnostic(
            "small_classes_in_pairs",
            "The classes have too few rows to be told apart in pairs. In a quick trial, "
            f'multi_class="ovr" scored {rival.score:.3g} against {plain.score:.3g}. '
            'effort="thorough" tries it by itself.',
        )


def suggest_linear(plain: Trial, rival: Trial) -> Iterator[Diagnostic]:
    if rival.usable and not stands_out(plain, rival):
        yield Diagnostic(
            "text",
            'The rows look like text, on which kernel="linear" is many times as fast. In a quick '
            f'trial it scored {rival.score:.3g} against {plain.score:.3g}. effort="thorough" '
            "tries it by itself.",
        )


def _error(held_out: Predictions) -> float:
    """One less the accuracy or R2."""
    task, predicted = held_out.task, held_out.predicted
    errors = (
        ((predicted - task.y) / task.unit) ** 2 if task.classes is None else predicted != task.y
    )
    return float(np.average(errors, weights=task.weights))


def _share_removed(X: Floats, task: Task) -> float:
    """Both kernels predict the judges, which the learning never saw, from one batch of rows."""
    targets, batch, taught = standard_targets(task), np.arange(2 * _JUDGES), slice(_JUDGES, None)
    columns = _most_related(X[taught], targets[taught])
    _, lesson = Embedding.unlearned(X, columns, task)
    metric = lesson.learn(_MINIATURE, Workers(), first_row=_JUDGES)
    learned = lesson.slopes(metric, batch).errors

    plain = (X[batch] - X.mean(axis=0)) / np.sqrt(2 * X.var(axis=0).sum())
    no_ranks = np.zeros((len(batch), 1), np.float32)
    rivals = [
        slopes_at(
            no_ranks,
            (plain * size**0.5).astype(np.float32),
            targets[batch],
            1.0,
            np.full(len(batch), noise, np.float32),
        ).errors
        for size, noise in _RIVALS
    ]
    ours, *theirs = ((errors[:_JUDGES] ** 2).sum() for errors in (learned, *rivals))
    return float(1 - ours / min(theirs))


def _most_related(X: Floats, targets: Floats) -> Indices:
    strengths = ((X - X.mean(axis=0)).T @ targets) ** 2
    return np.argsort(-np.nan_to_num(strengths.sum(axis=1) / X.var(axis=0)))[:_MOST_FEATURES]


def _count_heavy_tails(X: Floats) -> int:
    """A rare indicator has a huge kurtosis and is no trouble, so the scaled size counts too."""
    kurtoses = (((X - X.mean(axis=0)) / X.std(axis=0)) ** 4).mean(axis=0)
    return int(np.count_nonzero((kurtoses > _HEAVY_KURTOSIS) & (np.abs(X).max(axis=0) > 5)))
