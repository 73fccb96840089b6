"""Opening a tuner's checkpoint, which is a cache from a sample and a point to their scores."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from svmtune.svm.data import Data
from svmtune.svm.params import Point
from svmtune.tuning.checkpoint import Checkpoint, open_checkpoint, stored_identity
from svmtune.tuning.identity import fingerprint, fingerprint_of_splits
from svmtune.tuning.plan import SearchSpace
from svmtune.tuning.settings import Settings
from svmtune.tuning.trial import Trial

_EDITION = 2
"""Of the rules for scaling and folds. The first files have none."""


@contextmanager
def resumed(data: Data, settings: Settings) -> Iterator[tuple[Checkpoint, SearchSpace]]:
    """The checkpoint, and the space to search.

    Scores that were made under other rules stay in the file, but only give the starting point.
    """
    if settings.checkpoint is None:
        yield Checkpoint(), settings.space
        return
    folds, stored = fingerprint_of_splits(data.splits), stored_identity(settings.checkpoint)
    identity = settings.identity | {"the data": _fingerprint(data), "random_state": settings.seed}
    if stored is None or "the edition" in stored:
        identity |= {"the folds": folds, "the edition": _EDITION}
    elif data.whole and data.whole.is_in_memory:  # The first edition took no sample.
        identity["the data"] = _fingerprint(data.whole.gathered())
    with open_checkpoint(settings.checkpoint, identity) as checkpoint:
        if stored is None or _has_todays_scores(stored):
            yield checkpoint, settings.space
        else:
            rescored = checkpoint.section(f"again on {folds}: ")
            yield rescored, settings.space.starting_from(_best_point(checkpoint))


def _fingerprint(data: Data) -> str:
    X = data.narrowing.widened_rows(data.X) if data.narrowing else data.X
    return fingerprint(X, data.task.y, data.task.weights)


def _has_todays_scores(identity: dict[str, Any]) -> bool:
    """Files that name an effort or a kernel were made with other trees and another learner."""
    has_learned = identity.get("effort") == "'thorough'" or "learned" in str(identity.get("kernel"))
    return "the edition" in identity and not has_learned


def _best_point(checkpoint: Checkpoint) -> Point:
    """Among the keys that hold nothing but plain values."""
    trials = []
    for key, result in checkpoint.results.items():
        with suppress(ValueError, SyntaxError, TypeError, LookupError):
            _, point = ast.literal_eval(key)
            trials.append(Trial.from_findings(dict(point), result))
    usable = [trial for trial in trials if trial.usable]
    return max(usable, key=lambda trial: (trial.n_rows, trial.score)).params if usable else {}
