"""Support vector regression, with fixed parameters."""

from sklearn.base import RegressorMixin

from svmtune.estimators.bare.svr import BareSVR
from svmtune.estimators.svm import BaseSVM


class SVR(RegressorMixin, BaseSVM, BareSVR):  # type: ignore[misc]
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
