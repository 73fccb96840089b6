"""The base of the public estimators with fixed parameters."""

from typing import Any

from svmtune.estimators.bare.svm import BareSVM
from svmtune.estimators.estimator import Estimator
from svmtune.estimators.fitted import ConvertsToOnnx
from svmtune.estimators.inputs import is_precomputed
from svmtune.estimators.old_pickles import upgraded_state


class BaseSVM(ConvertsToOnnx, Estimator, BareSVM):
    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded_state(state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self)
        tags.input_tags.sparse = tags.input_tags.allow_nan = not tags.input_tags.pairwise
        return tags
