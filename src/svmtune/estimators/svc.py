"""The support vector classifier, with fixed parameters."""

from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from svmtune.arrays import Floats, Labels
from svmtune.estimators.inputs import typed_labels
from svmtune.estimators.parameters import seed_of
from svmtune.estimators.svm import BaseSVM, assignable
from svmtune.svm.folds import with_splits
from svmtune.svm.output import Classes
from svmtune.svm.params import ClassWeight

_CALIBRATION_FOLDS = 5


def has_probabilities(estimator: Any) -> bool:
    if not estimator.probability:
        raise AttributeError("Probabilities need probability=True.")
    return True


def check_threshold_applies(name: str, n_classes: int) -> None:
    if n_classes > 2:
        raise ValueError(f"{name} needs two classes, and there are {n_classes}.")


class SVC(ClassifierMixin, BaseSVM):  # type: ignore[misc]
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

    multi_class, solver = "ovo", "exact"  # For a pickle from before they were parameters.

    def __init__(
        self,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        *,
        tol: float = 1e-3,
        class_weight: ClassWeight = None,
        probability: bool = False,
        threshold: float = 0.0,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        multi_class: str = "ovo",
        scale: str | None = None,
        sharpness: float = 0.0,
        solver: str = "exact",
        memory_limit: float | str | None = None,
        n_jobs: int | None = None,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        random_state: Any = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.class_weight = class_weight
        self.probability = probability
        self.threshold = threshold
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.multi_class = multi_class
        self.scale = scale
        self.sharpness = sharpness
        self.solver = solver
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on an array, a sparse matrix or a frame. A weight of 0 removes a row."""
        params = self._checked_params()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError('break_ties must be False when decision_function_shape is "ovo".')
        data = self._rows_to_fit(X, y, sample_weight)
        if self.threshold:
            check_threshold_applies("threshold", data.task.n_groups)
        if self.probability:
            seed = 0 if self.random_state is None else seed_of(self.random_state)
            data, _ = with_splits(data, _CALIBRATION_FOLDS, seed)
        self._adopt(self._train(data, params), data)
        return self

    def predict(self, X: Any) -> Labels:
        """The label of each row."""
        return self._from_decisions(X, partial(self._classes.predict, break_ties=self.break_ties))

    def decision_function(self, X: Any) -> Floats:
        """For two classes, a value that is positive for `classes_[1]`. Else as in scikit-learn.

        With `probability=True` the values are log-odds, or for more classes log-probabilities.
        """
        classes = self._classes
        by_pair = self.decision_function_shape == "ovo" and len(classes.labels) > 2
        return self._from_decisions(X, classes.pair_scores if by_pair else classes.scores)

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

    @assignable
    def classes_(self) -> Labels:
        return self._classes.labels

    @assignable
    def class_weight_(self) -> Floats:
        return self._classes.weights

    @property
    def _classes(self) -> Classes:
        classes = cast(Classes, self._fitted.output)
        return replace(classes, labels=vars(self).get("classes_", classes.labels))

    def _log_probabilities(self, decisions: Floats) -> Floats:
        if (calibration := self._classes.calibration) is None:
            raise NotFittedError("This model was fitted with probability=False. Fit it again.")
        return calibration.log_probabilities(decisions, len(self.classes_))
