"""The support vector classifier, with fixed parameters."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from svmtune.estimators.bare.svc import BareSVC
from svmtune.estimators.inputs import typed_labels
from svmtune.estimators.svm import BaseSVM
from svmtune.runtime.arrays import Floats


def has_probabilities(estimator: Any) -> bool:
    if not estimator.probability:
        raise AttributeError("Probabilities need probability=True.")
    return True


class SVC(ClassifierMixin, BaseSVM, BareSVC):  # type: ignore[misc]
    """A support vector classifier with scikit-learn's interface, on svmtune's own solver.

    Parameters
    ----------
    C : float
        The price of a margin violation. `float("inf")` is the hard margin.
    kernel : {"rbf", "linear", "poly", "sigmoid", "laplacian", "matern", "learned", "precomputed"}
        Or a function of (A, B). "learned" learns how much each feature matters from the labels.
    degree, gamma, coef0
        The kernel's parameters, as in scikit-learn.
    tol : float
        The largest KKT gap that counts as solved.
    class_weight : dict, "balanced" or None
        Multiplies C class by class.
    probability : bool
        Calibrate on five folds, seeded by `random_state`. `predict` and `decision_function` then
        describe the calibrated model too. They agree with `predict_proba`, unless `class_weight`
        or `threshold` favours a class: those move the choice, and leave the probabilities true.
    threshold : float
        For two classes: taken off `decision_function`, so that a higher one favours `classes_[0]`.
    max_iter : int
        The most SMO steps for one pair of classes. -1 is a generous limit, so a fit always ends.
    decision_function_shape : {"ovr", "ovo"}
    break_ties : bool
        Settle tied votes by the decision values, and not in favour of the earlier class.
    multi_class : {"ovo", "ovr"}
        One SVM for each pair of classes, or one for each class against the rest. The second does
        better where classes are many and have few rows.
    solver : {"exact", "low-rank"}
        "low-rank" takes time in proportion to the rows. It rounds the hinge's corner, and keeps a
        few thousand rows as its vectors. It also takes a Dask array or DataFrame.
    scale : {None, "auto", "standard", "range", "quantile"}
        None uses the features as they are. Otherwise the scaling is learned by `fit` and is part
        of the model, and gamma applies to the scaled features.
    sharpness : float
        Multiply each feature by this power of its importance in a few randomised trees. 0 leaves
        all alike, and 2 all but drops the weak ones.
    memory_limit : float, str or None
        Bytes for kernel values, or a size such as "2GB". None is half of what is free.
    n_jobs : int or None
        Threads. None is every core that this process may use.
    shrinking, cache_size, verbose
        Accepted for scikit-learn's sake. They change nothing.

    Attributes
    ----------
    classes_, class_weight_, support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        As in scikit-learn, and so are `n_iter_`, `fit_status_` and `shape_fit_`.
    status_, kkt_gap_
        How the solve ended, and how close it came.
    margin_, primal_objective_, dual_objective_
        A number for two classes, and otherwise an array with one for each pair.
    """

    @available_if(has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class in `classes_`, for each row."""
        return np.exp(self._from_decisions(X, self._log_probabilities))

    @available_if(has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return self._from_decisions(X, self._log_probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on these rows."""
        return float(super().score(X, typed_labels(y), sample_weight))

    def _log_probabilities(self, decisions: Floats) -> Floats:
        if (calibration := self._classes.calibration) is None:
            raise NotFittedError("This model was fitted with probability=False. Fit it again.")
        return calibration.log_probabilities(decisions, len(self.classes_))
