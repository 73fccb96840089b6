"""The regressor that finds its own parameters."""

from typing import Any

from sklearn.base import RegressorMixin

from svmtune.estimators.bare.tuned_svr import BareTunedSVR
from svmtune.estimators.inputs import training_data
from svmtune.estimators.outputs import MultiTargetSVR, has_several_outputs, targets_data
from svmtune.estimators.svr import SVR
from svmtune.estimators.tuned import BaseTuner
from svmtune.training.data import Data


class TunedSVR(RegressorMixin, BaseTuner, BareTunedSVR):  # type: ignore[misc]
    """Support vector regression that scales its features and finds C, gamma and epsilon.

    The parameters and attributes are `TunedSVC`'s, less those about classes. The default score is
    R2. The search and `tol` work in units of the target's standard deviation, so the target needs
    no scaling; `space` and `best_params_` give C and epsilon in the target's own units.
    If `y` has several columns, they share the parameters, in units of each one's deviation.
    """

    score = BaseTuner.score  # The mixin's would ignore `scoring`.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Data:
        read = targets_data if has_several_outputs(y) else training_data
        return read(self, X, y, sample_weight)

    def _template(self, has_several_outputs: bool) -> SVR:
        return MultiTargetSVR() if has_several_outputs else SVR()
