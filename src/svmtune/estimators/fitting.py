"""From an SVM's parameters and a user's rows to a call of `train`, and compressing the result.

The estimators and the commands both fit through this module. It does not import scikit-learn,
which takes longer to load than a small fit takes to run.
"""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from types import UnionType
from typing import Any

import numpy as np

from svmtune.data.cells import counted
from svmtune.estimators.folds import with_splits
from svmtune.estimators.inputs import FitInputs, Parameters, is_precomputed, training_data
from svmtune.export.record import Fitted, NotStored
from svmtune.model.kernels import KERNELS, GivenKernel, kernel_of
from svmtune.model.model import Status, canonical
from svmtune.runtime.arrays import Features, Labels
from svmtune.runtime.messages import SvmtuneWarning, warn
from svmtune.runtime.threads import start_workers
from svmtune.solver.evaluator import CompiledEvaluator
from svmtune.training.compression import shrink
from svmtune.training.data import Data
from svmtune.training.params import SCALES, TARGET_FLAGS, Params
from svmtune.training.task import Regression
from svmtune.training.trainer import train

_CALIBRATION_FOLDS = 5
_FEWEST_ROWS_TO_COMPRESS = 15
_OF_THE_MODEL = {each.name for each in fields(Params)}

_EASIER = {
    "NuSVC": "raise nu, since classes that overlap by more than nu have no margin",
    "OneClassSVM": "raise tol",
}
"""What makes a problem easier to solve, where lowering C does not."""


@dataclass(frozen=True)
class Rule:
    """What a parameter may be: in words, and as a test of a value."""

    words: str
    allows: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        words = f"{self.words}, or {other.words}"
        return Rule(words, lambda value: self.allows(value) or other.allows(value))


def _number(words: str, holds: Callable[[Any], bool], kind: type = Real) -> Rule:
    return Rule(words, lambda x: isinstance(x, kind) and not isinstance(x, bool) and holds(x))


def _whole(least: int, most: float = math.inf) -> Rule:
    bounds = f"that is at least {least}" if most == math.inf else f"from {least} to {most}"
    return _number(f"a whole number {bounds}", lambda x: least <= x <= most, Integral)


def _instance(words: str, kinds: UnionType | type) -> Rule:
    return Rule(words, lambda value: isinstance(value, kinds))


def _one_of(*choices: str | None) -> Rule:
    words = ", ".join("None" if choice is None else f'"{choice}"' for choice in choices)
    return Rule(f"one of {words}", lambda name: isinstance(name, str | None) and name in choices)


_NONE, _FUNCTION = Rule("None", lambda value: value is None), Rule("a function", callable)
_FLAG = _instance("True or False", bool | np.bool_)
_FINITE = _number("a finite number", math.isfinite)
_POSITIVE = _number("a positive number", lambda x: 0 < x < math.inf)
_NOT_NEGATIVE = _number("a number that is at least 0", lambda x: 0 <= x < math.inf)

RULES: dict[str, Rule] = {
    **dict.fromkeys(("probability", "tune_threshold", "break_ties", "shrinking"), _FLAG),
    **dict.fromkeys(("least_squares", *TARGET_FLAGS), _FLAG),
    **dict.fromkeys(("coef0", "threshold"), _FINITE),
    **dict.fromkeys(("tol", "cache_size"), _POSITIVE),
    **dict.fromkeys(("epsilon", "sharpness"), _NOT_NEGATIVE),
    **dict.fromkeys(("max_evals", "max_vectors"), _whole(1) | _NONE),
    "C": _number("a positive number, or infinity for the hard margin", lambda C: C > 0),
    "kernel": _one_of(*KERNELS) | _FUNCTION,
    "gamma": _NOT_NEGATIVE | _one_of("scale", "auto"),
    "degree": _whole(0, 1000),
    "nu": _number("a number above 0 and at most 1", lambda nu: 0 < nu <= 1),
    "contamination": _number("a number above 0 and at most 0.5", lambda share: 0 < share <= 0.5),
    "scale": _one_of(*SCALES, None),
    "max_iter": _number(
        "a whole number, or -1 for the default limit", lambda n: -1 <= n < 2**62, Integral
    ),
    "decision_function_shape": _one_of("ovr", "ovo"),
    "multi_class": _one_of("ovo", "ovr"),
    "solver": _one_of("exact", "low-rank"),
    "n_jobs": _number("a whole number other than 0", bool, Integral) | _NONE,
    "memory_limit": _instance(
        'a number of bytes, a size such as "2GB", or None', Real | str | None
    ),
    "random_state": _whole(0, 2**32 - 1)
    | _instance("a RandomState or None", np.random.RandomState | None),
    "effort": _one_of("auto", "standard", "thorough"),
    "refit": _instance("True, or the name of the score that steers", bool | str),
    "subsample": _whole(100) | _one_of("auto", None),
    "time_budget": _POSITIVE | _NONE,
    "checkpoint": _instance("a path or None", str | os.PathLike | None),
    "callback": _FUNCTION | _NONE,
}
TUNERS_RULES = RULES | {
    "kernel": Rule("checked with the space, since it may be a list", lambda kernel: True),
    "verbose": _whole(0) | _FLAG,
    "multi_class": _one_of("auto", "ovo", "ovr"),
    "solver": _one_of("auto", "exact", "low-rank"),
}


def check_parameters(params: Parameters, rules: Mapping[str, Rule] = RULES) -> None:
    """Raise a `ValueError` for the first parameter that breaks its rule."""
    for name, value in params.items():
        if isinstance(value, NotStored):
            raise ValueError(
                f"{name} was a {value.description}, and a model file holds no code. Give it again "
                "with set_params."
            )
        if name in rules and not rules[name].allows(value):
            raise ValueError(f"{name} must be {rules[name].words}; got {value!r}.")


def params_of(params: Parameters) -> Params:
    """Check an SVM's parameters, and keep those that define the model."""
    check_parameters(params)
    if is_precomputed(params.get("kernel")) and (params.get("scale") or params.get("sharpness")):
        raise ValueError(
            "A precomputed kernel has no features to scale, so scale must be None and sharpness 0."
        )
    if params.get("least_squares") and isinstance(kernel_of(params["kernel"]), GivenKernel):
        raise ValueError("least_squares=True needs a built-in kernel.")
    if params.get("break_ties") and params.get("decision_function_shape") == "ovo":
        raise ValueError('break_ties must be False when decision_function_shape is "ovo".')
    return Params(**{name: params[name] for name in params.keys() & _OF_THE_MODEL})


def seed_of(random_state: Any) -> int:
    is_seed = isinstance(random_state, Integral)
    return int(random_state if is_seed else (random_state or np.random).randint(2**31))


def fit_svm(kind: str, params: Parameters, inputs: FitInputs) -> Fitted:
    """Train the estimator that is named `kind`, such as "SVC", with fixed parameters."""
    checked = params_of(params)
    may_sample = checked.solver != "exact"
    inputs = inputs.surveyed(kind, None) if may_sample and inputs.is_partitioned else inputs
    data = training_data(kind, params, inputs, may_sample=may_sample)
    if checked.threshold:
        check_two_classes("threshold", data)
    if checked.probability:
        data, _ = with_splits(data, _CALIBRATION_FOLDS, seed_of(params.get("random_state") or 0))
    model = train(data, checked, params.get("n_jobs"), params.get("memory_limit"))
    return Fitted(kind, params, model, data.n_all)


def check_two_classes(name: str, data: Data) -> None:
    if data.task.n_groups > 2:
        raise ValueError(f"{name} needs two classes, and there are {data.task.n_groups}.")


def warn_of_solve(fitted: Fitted, unconverged: type[Warning] = SvmtuneWarning) -> None:
    """Warn if the final solve stopped short, or met a kernel that is not positive semidefinite."""
    report, params = fitted.model.report, fitted.params
    if report.status is not Status.SOLVED:
        is_cut_short = report.status is Status.WORK_LIMIT and params.get("max_iter", -1) != -1
        remedy = "raise max_iter" if is_cut_short else _EASIER.get(fitted.kind, "lower C")
        rounding = ", which rounding may understate" * (report.status is Status.PRECISION_LIMIT)
        warn(
            f"The solver stopped at its {report.status} with a KKT gap of "
            f"{report.kkt_gaps.max():.2g}{rounding}, and cannot vouch for tol={params['tol']:g}. "
            f'Scale the features (scale="auto") or {remedy}.',
            unconverged,
        )
    if report.met_negative_curvature:
        warn(
            "This kernel is not positive semidefinite on these rows (Mercer's condition fails), so "
            'the solution may be a local one and margin_ is NaN. kernel="rbf" is always safe.'
        )


def compressed(fitted: Fitted, X: Features, y: Labels | None, max_vectors: int | None) -> Fitted:
    """The same record with a model of fewer vectors. `X` is in the model's features."""
    check_parameters({"max_vectors": max_vectors})
    if isinstance(fitted.model.function.kernel, GivenKernel):
        raise ValueError("Only a model with a built-in kernel can be compressed.")
    model = fitted.model.of_fixed_width()
    X = canonical(model.features(X))
    if X.shape[0] < _FEWEST_ROWS_TO_COMPRESS and not model.function.kernel.is_linear:
        raise ValueError(
            f"Compressing needs at least {_FEWEST_ROWS_TO_COMPRESS} rows; got {X.shape[0]}."
        )
    y, variances = None if model.task == "outliers" else y, None
    if y is not None and model.task == "regression":
        targets = np.asarray(y, float).reshape(len(y), -1).T
        variances = np.array([Regression(each, np.ones(len(y))).unit ** 2 for each in targets])
    with start_workers(fitted.params.get("n_jobs")) as workers:
        small = shrink(model, X, max_vectors and int(max_vectors), variances, workers)
        found = small.compression
        assert found is not None
        if y is not None:
            fast = CompiledEvaluator(workers)
            before, after = (each.score(each.predict(X, fast), y) for each in (model, small))
            small = replace(small, compression=replace(found, score=after, original_score=before))
    if found.sizes and found.vectors == found.original_vectors:
        warn(
            f"The model keeps its {counted(found.vectors, 'vector')}, since no smaller one answers "
            "like it; max_vectors can force a size."
        )
    return replace(fitted, model=small)
