"""Support vector regression, with fixed parameters."""

from typing import Any, Self

from sklearn.base import RegressorMixin

from svmtune.arrays import Floats
from svmtune.estimators.svm import BaseSVM


class SVR(RegressorMixin, BaseSVM):  # type: ignore[misc]
    """Epsilon-insensitive regression with scikit-learn's interface, on svmtune's own solver.

    Parameters
    ----------
    C : float
        The price of an error beyond `epsilon`.
    epsilon : float
        Errors up to this size cost nothing. It is in the target's units, and so is `tol`.
    log_target : bool
        Learn the logarithm of a positive, skewed target. C and epsilon then apply to that, and
        `predict` still gives the target itself.
    kernel, degree, gamma, coef0, tol, max_iter, scale, sharpness, solver, memory_limit, n_jobs
        As for `SVC`. So are `shrinking`, `cache_size` and `verbose`, which change nothing.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, n_iter_, fit_status_
        As in scikit-learn.
    status_, kkt_gap_, margin_, primal_objective_, dual_objective_
        As for `SVC`.
    """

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
