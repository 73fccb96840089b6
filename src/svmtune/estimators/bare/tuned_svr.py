"""`TunedSVR`'s parameters and predictions."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from svmtune.estimators.bare.svr import BareSVR
from svmtune.estimators.bare.tuned import BareTuner
from svmtune.runtime.arrays import Floats


class BareTunedSVR(BareTuner):
    _TASK = "regression"
    _SEARCHABLE = ("C", "epsilon")

    def __init__(
        self,
        kernel: Any = "auto",
        *,
        method: Any = "mads",
        merit: Any = "parsimony",
        scoring: Any = None,
        refit: bool | str = True,
        cv: Any = 5,
        scale: str | None = "auto",
        space: Mapping[str, Any] | None = None,
        start: Mapping[str, Any] | None = None,
        effort: str = "auto",
        solver: str = "auto",
        tol: float = 1e-3,
        subsample: int | str | None = "auto",
        max_evals: int | None = None,
        time_budget: float | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        callback: Callable[[dict[str, Any]], object] | None = None,
        memory_limit: float | str | None = None,
        n_jobs: int | None = None,
        client: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.method = method
        self.merit = merit
        self.scoring = scoring
        self.refit = refit
        self.cv = cv
        self.scale = scale
        self.space = space
        self.start = start
        self.effort = effort
        self.solver = solver
        self.tol = tol
        self.subsample = subsample
        self.max_evals = max_evals
        self.time_budget = time_budget
        self.checkpoint = checkpoint
        self.callback = callback
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs
        self.client = client
        self.random_state = random_state

    def predict(self, X: Any) -> Floats:
        """The value at each raw row."""
        regressor: BareSVR = self._best
        return regressor.predict(X)

    def _template(self, has_several_outputs: bool) -> BareSVR:
        return BareSVR()
