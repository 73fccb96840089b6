"""The regressor that finds its own parameters."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from sklearn.base import RegressorMixin

from svmtune.arrays import Floats
from svmtune.estimators.inputs import training_data
from svmtune.estimators.outputs import MultiTargetSVR, has_several_outputs, targets_data
from svmtune.estimators.svr import SVR
from svmtune.estimators.tuned import BaseTuner
from svmtune.svm.data import Data


class TunedSVR(RegressorMixin, BaseTuner):  # type: ignore[misc]
    """Support vector regression that scales its features and finds C, gamma and epsilon.

    The parameters and attributes are `TunedSVC`'s, less those about classes. The default score is
    R2. The search and `tol` work in units of the target's standard deviation, so the target needs
    no scaling; `space` and `best_params_` give C and epsilon in the target's own units.
    If `y` has several columns, they share the parameters, in units of each one's deviation.
    """

    _SEARCHABLE = ("C", "epsilon")
    score = BaseTuner.score  # The mixin's would ignore `scoring`.

    def __init__(
        self,
        kernel: Any = "rbf",
        *,
        method: Any = "mads",
        merit: Any = "parsimony",
        scoring: Any = None,
        refit: bool | str = True,
        cv: Any = 5,
        scale: str | None = "auto",
        space: Mapping[str, Any] | None = None,
        start: Mapping[str, Any] | None = None,
        effort: str = "standard",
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
        regressor: SVR = self._best
        return regressor.predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> Data:
        read = targets_data if has_several_outputs(y) else training_data
        return read(self, X, y, sample_weight)

    def _template(self, has_several_outputs: bool) -> SVR:
        return MultiTargetSVR() if has_several_outputs else SVR()
