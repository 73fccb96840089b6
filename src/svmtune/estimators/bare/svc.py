"""`SVC`'s parameters, training and predictions."""

from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

from svmtune.estimators.bare.svm import BareSVM, assignable
from svmtune.estimators.folds import with_splits
from svmtune.estimators.parameters import seed_of
from svmtune.model.output import Classes
from svmtune.runtime.arrays import Floats, Labels
from svmtune.training.params import ClassWeight

_CALIBRATION_FOLDS = 5


def check_threshold_applies(name: str, n_classes: int) -> None:
    if n_classes > 2:
        raise ValueError(f"{name} needs two classes, and there are {n_classes}.")


class BareSVC(BareSVM):
    _TASK = "classification"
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
