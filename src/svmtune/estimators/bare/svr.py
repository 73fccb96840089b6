"""`SVR`'s parameters, training and predictions."""

from typing import Any, Self

from svmtune.estimators.bare.svm import BareSVM
from svmtune.runtime.arrays import Floats


class BareSVR(BareSVM):
    _TASK = "regression"
    log_target, solver = False, "exact"  # For a pickle from before they were parameters.

    def __init__(
        self,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        *,
        epsilon: float = 0.1,
        log_target: bool = False,
        tol: float = 1e-3,
        max_iter: int = -1,
        scale: str | None = None,
        sharpness: float = 0.0,
        solver: str = "exact",
        memory_limit: float | str | None = None,
        n_jobs: int | None = None,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.epsilon = epsilon
        self.log_target = log_target
        self.tol = tol
        self.max_iter = max_iter
        self.scale = scale
        self.sharpness = sharpness
        self.solver = solver
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on an array, a sparse matrix or a frame. A weight of 0 removes a row."""
        params = self._checked_params()
        data = self._rows_to_fit(X, y, sample_weight)
        self._adopt(self._train(data, params), data)
        return self

    def predict(self, X: Any) -> Floats:
        """The value at each row."""
        return self._from_decisions(X, self._fitted.output.predict)

    @property
    def n_iter_(self) -> Any:
        """The SMO steps taken."""
        return int(self._fitted.report.steps[0])
