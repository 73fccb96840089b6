"""Which estimators our solver can stand in for. Anything in doubt is left to be fitted as it is."""

import inspect
import math
from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Number
from typing import Any

from sklearn import svm as their
from sklearn.pipeline import Pipeline

from svmtune.estimators.experiment import Experiment
from svmtune.estimators.shortcut.scores import Measure, measures_of
from svmtune.estimators.svc import SVC
from svmtune.estimators.svr import SVR
from svmtune.training.params import Params, Point

_DEFINING = {"kernel", "C", "gamma", "degree", "coef0", "epsilon", "class_weight", "tol"}
_WITHOUT_EFFECT = {"shrinking", "cache_size", "random_state", "decision_function_shape"}
_OURS = {"scale", "sharpness", "n_jobs", "memory_limit"}
_UNDERSTOOD: dict[type, set[str]] = {
    # Probabilities change the predictions of our SVC, and not those of scikit-learn's.
    their.SVC: _DEFINING | _WITHOUT_EFFECT | {"probability"},
    their.SVR: _DEFINING | _WITHOUT_EFFECT,
    SVC: _DEFINING | _WITHOUT_EFFECT | _OURS,
    SVR: _DEFINING | _WITHOUT_EFFECT | _OURS,
}
"""By exact type, since a subclass may do anything. Other parameters must have their defaults."""

# With any other kernel there may be several local solutions, and two solvers need not agree.
_CONVEX_KERNELS = ("linear", "poly", "rbf", "laplacian", "matern")
_LOOSEST_TOL = 1e-2


@dataclass(frozen=True)
class Candidate:
    """The estimator at one point of a search, taken apart."""

    steps: Pipeline | None
    """Those before the SVM."""
    svm: Any
    params: Params
    measures: dict[str, Measure]
    setting: Hashable
    """Candidates that agree in this give their kernels the same rows."""

    @classmethod
    def of(cls, experiment: Experiment, point: Point) -> "Candidate | None":
        """None unless the estimator, its scorers and their arguments are all understood."""
        metadata = experiment.metadata
        if experiment.y is None or metadata.fit or any(metadata.score.values()):
            return None
        model = experiment.candidate(point)
        steps, svm, earlier = None, model, {}
        if type(model) is Pipeline and model.steps:
            if _changed(model) - {"steps", "memory"}:
                return None
            steps, (last, svm) = model[:-1] or None, model.steps[-1]
            earlier = {name: point[name] for name in point if name.split("__")[0] != last}
        if (params := _params_of(svm)) is None:
            return None
        if (measures := measures_of(experiment.scorers, svm)) is None:
            return None
        values = tuple((name, _token(value)) for name, value in sorted(earlier.items()))
        return cls(steps, svm, params, measures, (values, params.recipe))


def _params_of(svm: Any) -> Params | None:
    if type(svm) not in _UNDERSTOOD or _changed(svm) - _UNDERSTOOD[type(svm)]:
        return None
    try:
        if type(svm) in (SVC, SVR):
            params: Params = svm._checked_params()
        else:
            svm._validate_params()
            params = Params(**{name: getattr(svm, name) for name in _DEFINING})
    except ValueError:
        return None
    is_convex = params.kernel in _CONVEX_KERNELS and not (
        params.kernel == "poly" and params.coef0 < 0
    )
    return params if is_convex and math.isfinite(params.C) and params.tol <= _LOOSEST_TOL else None


def _changed(estimator: Any) -> set[str]:
    """The parameters that do not have their defaults."""
    parameters = inspect.signature(type(estimator)).parameters
    return {
        name
        for name, parameter in parameters.items()
        if _token(getattr(estimator, name)) != _token(parameter.default)
    }


def _token(value: Any) -> Hashable:
    """Equal only for values that surely mean the same. To PCA, 1 and 1.0 do not."""
    return (type(value), value) if isinstance(value, str | Number) else id(value)
