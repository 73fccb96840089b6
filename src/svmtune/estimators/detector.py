"""The one-class SVM that finds its own width and threshold. docs/api.md describes it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import _num_samples, check_is_fitted

from svmtune.estimators.base import Estimator
from svmtune.estimators.svms import OneClassSVM, svm_from
from svmtune.estimators.tuner_fitting import fit_detector
from svmtune.export.record import Fitted
from svmtune.runtime.arrays import Floats, Labels


@dataclass(eq=False, repr=False)
class TunedOneClassSVM(OutlierMixin, Estimator):  # type: ignore[misc]
    """Finds outliers without labels, and flags the share `contamination` of clean new rows."""

    _KIND = "TunedOneClassSVM"
    kernel = "rbf"

    contamination: float = 0.05
    _: KW_ONLY
    scale: str | None = "auto"
    memory_limit: float | str | None = None
    n_jobs: int | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on an array, a sparse matrix or a frame. `y` is ignored."""
        inputs = self._inputs(X, np.ones(_num_samples(X)), sample_weight, groups)
        fitted = fit_detector(self._parameters(), inputs)
        self.best_estimator_ = svm_from(self._with_inputs(fitted))
        return self

    def predict(self, X: Any) -> Labels:
        """1 for an inlier, and -1 for an outlier."""
        return self._svm.predict(X)

    def decision_function(self, X: Any) -> Floats:
        """A value for each row, which is negative for an outlier."""
        return self._svm.decision_function(X)

    def score_samples(self, X: Any) -> Floats:
        """`decision_function` plus `offset_`. The lower it is, the more unusual is the row."""
        return self._svm.score_samples(X)

    @property
    def offset_(self) -> Floats:
        """The score of a row on the boundary."""
        return self._svm.offset_

    @property
    def _svm(self) -> OneClassSVM:
        check_is_fitted(self, "best_estimator_")
        assert isinstance(self.best_estimator_, OneClassSVM)
        return self.best_estimator_

    def _record(self) -> Fitted:
        return self._svm._record()
