"""What the user asks of a search for an SVM, once it has been checked."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from svmtune.search import Grid
from svmtune.search.methods import Method
from svmtune.svm.params import Params
from svmtune.tuning.merit import Merit
from svmtune.tuning.plan import SearchSpace
from svmtune.tuning.scoring import Scorer
from svmtune.tuning.search import Budget
from svmtune.tuning.trial import Trial
from svmtune.tuning.validation import Refitter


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
        if self.tune_threshold and next(iter(self.scorers.values())).metric is None:
            raise ValueError("tune_threshold needs scoring to be a name, or made by make_scorer.")

    @property
    def is_grid(self) -> bool:
        return isinstance(self.method, Grid)

    @property
    def is_kernel_free(self) -> bool:
        """Whether the user has left the choice of kernel to the search."""
        return not (self.space.fixes_kernel or self.is_grid)
