"""What the user asks of a search for an SVM, and the checkpoint that it resumes from."""

import ast
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from svmtune.search import Grid
from svmtune.search.methods import Method
from svmtune.training.data import Data
from svmtune.training.params import Params, Point
from svmtune.tuning.checkpoint import (
    Checkpoint,
    fingerprint,
    fingerprint_of_splits,
    open_checkpoint,
    stored_identity,
)
from svmtune.tuning.merit import Merit, Psi
from svmtune.tuning.metrics import Scorer
from svmtune.tuning.plan import SearchSpace
from svmtune.tuning.search import Budget
from svmtune.tuning.trial import Trial
from svmtune.tuning.validation import Refitter

_EDITION = 2
"""The version of the rules for scaling and folds. The earliest checkpoints record none."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A field that shares its name with a tuner's parameter means the same."""

    params: Params
    """Those of the SVM that the user fixed, with `tol` in the target's units."""
    space: SearchSpace
    effort: str
    method: Method
    merit: Merit
    scorers: dict[str, Scorer]
    """The first is the one that steers."""
    score_estimator: Refitter | None
    multi_class: str
    solver: str
    subsample: int | str | None
    tune_threshold: bool
    seed: int

    budget: Budget
    memory_limit: float | str | None
    n_jobs: int | None
    client: Any
    checkpoint: str | os.PathLike[str] | None
    identity: dict[str, Any] = field(default_factory=dict)
    """The settings that a point's score depends on, as a checkpoint records them."""
    on_trial: Callable[[Trial], object] = lambda trial: None
    is_interrupted: Callable[[], bool] = lambda: False

    def __post_init__(self) -> None:
        steering = next(iter(self.scorers.values()))
        if self.tune_threshold and steering.metric is None:
            raise ValueError("tune_threshold needs scoring to be a name, or made by make_scorer.")
        if isinstance(self.merit, Psi) and self.merit.number and steering.name.startswith("neg_"):
            raise ValueError(
                f"psi{self.merit.number} needs a score between 0 and 1, such as accuracy or r2, "
                f'and {steering.name} is a loss. merit="parsimony" takes any.'
            )

    @property
    def is_grid(self) -> bool:
        return isinstance(self.method, Grid)

    @property
    def is_kernel_free(self) -> bool:
        """Whether the user has left the choice of kernel to the search."""
        return not (self.space.fixes_kernel or self.is_grid)


@contextmanager
def open_or_resume(data: Data, settings: Settings) -> Iterator[tuple[Checkpoint, SearchSpace]]:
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
    elif data.all_rows and data.all_rows.is_in_memory:  # The first edition took no sample.
        identity["the data"] = _fingerprint(data.all_rows.gathered())
    with open_checkpoint(settings.checkpoint, identity) as checkpoint:
        if stored is None or _has_current_scores(stored):
            yield checkpoint, settings.space
        else:
            rescored = checkpoint.section(f"again on {folds}: ")
            yield rescored, settings.space.starting_from(_best_point(checkpoint))


def _fingerprint(data: Data) -> str:
    X = data.narrowing.widened_rows(data.X) if data.narrowing else data.X
    return fingerprint(X, data.task.y, data.task.weights)


def _has_current_scores(identity: dict[str, Any]) -> bool:
    """Not so in files that name the thorough effort or the learned kernel, which have changed."""
    has_learned = identity.get("effort") == "'thorough'" or "learned" in str(identity.get("kernel"))
    return "the edition" in identity and not has_learned


def _best_point(checkpoint: Checkpoint) -> Point:
    """The best point in the file, of those whose keys can be read back as plain values."""
    trials = []
    for key, result in checkpoint.results.items():
        with suppress(ValueError, SyntaxError, TypeError, LookupError):
            _, point = ast.literal_eval(key)
            trials.append(Trial.from_findings(dict(point), result))
    usable = [trial for trial in trials if trial.usable]
    return max(usable, key=lambda trial: (trial.n_rows, trial.score)).params if usable else {}
