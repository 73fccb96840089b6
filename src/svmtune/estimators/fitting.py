"""From an SVM's parameters and a user's rows to a call of `train`, and compressing the result.

The estimators and the commands both fit through this module. It does not import scikit-learn,
which takes longer to load than a small fit takes to run.
"""

from dataclasses import fields, replace
from numbers import Integral
from typing import Any

import numpy as np

from svmtune.data.cells import counted
from svmtune.estimators.folds import with_splits
from svmtune.estimators.inputs import FitInputs, training_data
from svmtune.estimators.parameters import (
    Parameters,
    check_parameters,
    is_precomputed,
    seed_of,
)
from svmtune.export.record import Fitted
from svmtune.model.kernels import GivenKernel
from svmtune.model.model import Model, Status, canonical
from svmtune.runtime.arrays import Features, Labels
from svmtune.runtime.messages import SvmtuneWarning, warn
from svmtune.runtime.threads import start_workers
from svmtune.solver.evaluator import CompiledEvaluator
from svmtune.training.compression import shrink
from svmtune.training.data import Data
from svmtune.training.params import Params
from svmtune.training.task import Regression
from svmtune.training.trainer import train

_CALIBRATION_FOLDS = 5
_FEWEST_ROWS_TO_COMPRESS = 15

_EASIER = {
    "NuSVC": "raise nu, since classes that overlap by more than nu have no margin",
    "OneClassSVM": "raise tol",
}
"""What makes a problem easier to solve, where lowering C does not."""


def params_of(params: Parameters) -> Params:
    """Check an SVM's parameters, and keep those that define the model."""
    check_parameters(params)
    if (params.get("scale") is not None or params.get("sharpness")) and is_precomputed(params):
        raise ValueError(
            "A precomputed kernel has no features to scale, so scale must be None and sharpness 0."
        )
    if params.get("break_ties") and params.get("decision_function_shape") == "ovo":
        raise ValueError('break_ties must be False when decision_function_shape is "ovo".')
    names = {each.name for each in fields(Params)}
    return Params(**{name: value for name, value in params.items() if name in names})


def fit_svm(kind: str, params: Parameters, inputs: FitInputs) -> Fitted:
    """Train the estimator that is named `kind`, such as "SVC", with fixed parameters."""
    checked = params_of(params)
    may_sample = checked.solver != "exact"
    inputs = inputs.surveyed(kind, None) if may_sample else inputs
    data = inputs.for_training(training_data(kind, params, inputs), may_sample=may_sample)
    if checked.threshold:
        check_two_classes("threshold", data)
    if checked.probability:
        seed = 0 if params.get("random_state") is None else seed_of(params["random_state"])
        data, _ = with_splits(data, _CALIBRATION_FOLDS, seed)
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


def check_compressible(model: Model, max_vectors: Any) -> None:
    if not (max_vectors is None or (isinstance(max_vectors, Integral) and int(max_vectors) >= 1)):
        raise ValueError(
            f"max_vectors must be a whole number that is at least 1, or None; got {max_vectors!r}."
        )
    if isinstance(model.function.kernel, GivenKernel):
        raise ValueError("Only a model with a built-in kernel can be compressed.")


def compressed(fitted: Fitted, X: Features, y: Labels | None, max_vectors: int | None) -> Fitted:
    """The same record with a model of fewer vectors. `X` is in the model's features."""
    check_compressible(fitted.model, max_vectors)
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
    if found.vectors == found.original_vectors:
        reason = "it is that small already"
        if found.sizes:
            reason = "no smaller one answers like it; max_vectors can force a size"
        warn(f"The model keeps its {counted(found.vectors, 'vector')}, since {reason}.")
    return replace(fitted, model=small)
