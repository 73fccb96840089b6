"""From an estimator's parameters and a user's rows to a call of `train` or `tune`.

The estimators and the commands both fit through this module. It does not import scikit-learn,
which takes longer to load than a small search takes to run.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from numbers import Integral
from typing import Any

import numpy as np

from svmtune.data.cells import counted
from svmtune.estimators.folds import is_fold_count, with_splits, without_wild_tests
from svmtune.estimators.inputs import FitInputs, checked_groups, training_data
from svmtune.estimators.parameters import (
    TUNERS_RULES,
    Parameters,
    check_class_weight,
    check_parameters,
    checked_space,
    is_precomputed,
    seed_of,
    tuning_method,
)
from svmtune.estimators.scorers import declines_weights, named_scorers, resolve_scoring
from svmtune.export.model_file import Fitted, Searched
from svmtune.model.kernels import GivenKernel, kernel_of
from svmtune.model.model import Model, Status, canonical
from svmtune.runtime.arrays import Features, Labels
from svmtune.runtime.clock import working_clock
from svmtune.runtime.messages import SvmtuneWarning, warn
from svmtune.runtime.threads import start_workers
from svmtune.search import Grid
from svmtune.search.space import is_choices
from svmtune.solver.evaluator import CompiledEvaluator
from svmtune.training.compression import shrink
from svmtune.training.data import FEWEST_SAMPLED, Data
from svmtune.training.params import Params
from svmtune.training.task import Regression
from svmtune.training.trainer import train
from svmtune.tuning.checkpoint import describe
from svmtune.tuning.cluster import connected
from svmtune.tuning.merit import resolve_merit
from svmtune.tuning.metrics import Scorer
from svmtune.tuning.plan import SearchSpace
from svmtune.tuning.search import Budget
from svmtune.tuning.settings import Settings
from svmtune.tuning.trial import Trial
from svmtune.tuning.tune import tune
from svmtune.tuning.validation import Refitter

RefitterFactory = Callable[[str, Parameters, FitInputs, Data, dict[str, Scorer]], Refitter | None]
"""For scorers that need a whole estimator. It gets the SVM's kind and its fixed parameters."""

_CALIBRATION_FOLDS = 5
# With more classes, every prediction would need tens of thousands of pairs.
_MOST_CLASSES_IN_PAIRS = 256
_FEWEST_ROWS_TO_COMPRESS = 15

_SEARCHABLE = {"TunedSVC": ("C", "class_weight"), "TunedSVR": ("C", "epsilon")}
"""What each tuner can search whatever the kernel."""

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
        _check_two_classes("threshold", data)
    if checked.probability:
        seed = 0 if params.get("random_state") is None else seed_of(params["random_state"])
        data, _ = with_splits(data, _CALIBRATION_FOLDS, seed)
    model = train(data, checked, params.get("n_jobs"), params.get("memory_limit"))
    return Fitted(kind, params, model, data.n_all)


def fit_tuner(
    kind: str,
    params: Parameters,
    inputs: FitInputs,
    *,
    on_trial: Callable[[Trial], object] = lambda trial: None,
    is_interrupted: Callable[[], bool] = lambda: False,
    refitter: RefitterFactory | None = None,
    clock: Callable[[], float] = working_clock,
) -> Fitted:
    """Search and then train, as "TunedSVC" or "TunedSVR". `params` has all of that tuner's."""
    # The kernel may be a list, and is checked with the space.
    check_parameters({name: params[name] for name in params if name != "kernel"}, TUNERS_RULES)
    budget = Budget(params["max_evals"], params["time_budget"], clock)

    def search(inputs: FitInputs, client: Any) -> Fitted:
        space = checked_space(params["kernel"], params["space"], params["start"], _SEARCHABLE[kind])
        method, merit = tuning_method(params["method"]), resolve_merit(params["merit"])
        seed, solver = seed_of(params["random_state"]), params["solver"]
        is_grid = isinstance(method, Grid)
        subsample = None if is_grid or is_precomputed(params) else params["subsample"]
        is_staged = subsample == "auto" or (subsample or math.inf) <= FEWEST_SAMPLED
        may_sample = solver == "low-rank" or (solver == "auto" and is_staged)

        data = inputs.for_training(tuning_data(kind, params, inputs), may_sample=may_sample)
        groups = checked_groups(inputs.groups, data.n_given)
        data, notes = with_splits(data, params["cv"], seed, inputs.X, inputs.y, groups)
        data = without_wild_tests(data if groups is None else replace(data, subjects=None))
        scorers = resolve_scoring(params["scoring"], params["refit"], data.task)

        svm, fixed = inputs.svm_for(kind), _fixed_parameters(kind, params, data, space)
        if is_grid and (solver == "low-rank" or inputs.survey):
            fixed["solver"] = "low-rank"
        # Whoever searches exactly on all rows can afford an exact fit.
        is_exact = solver == "auto" and not (subsample or data.all_rows)
        settings = Settings(
            params=params_of(fixed | {"kernel": space.kernels[0]}),
            space=space,
            effort=params["effort"],
            method=method,
            merit=merit,
            scorers=scorers,
            score_estimator=refitter(svm, fixed, inputs, data, scorers) if refitter else None,
            multi_class=params.get("multi_class", "ovo"),
            solver="exact" if is_exact else solver,
            subsample=subsample,
            tune_threshold=params.get("tune_threshold", False),
            seed=seed,
            budget=budget,
            memory_limit=params["memory_limit"],
            n_jobs=params["n_jobs"],
            client=client,
            checkpoint=params["checkpoint"],
            identity=_identity(kind, params, data, fixed["scale"], space),
            on_trial=on_trial,
            is_interrupted=is_interrupted,
        )
        tuned = tune(data, settings)
        diagnostics = notes + tuned.result.diagnostics
        result = replace(tuned.result, diagnostics=diagnostics, seconds=budget.elapsed())
        searched = Searched(kind, params, result)
        return Fitted(svm, fixed | tuned.params, tuned.model, data.n_all, searched)

    if params["solver"] == "exact" or not inputs.is_partitioned:
        return search(inputs, params["client"])
    if not (is_fold_count(params["cv"]) or hasattr(params["cv"], "split")):
        raise ValueError("A Dask X is searched on a sample, so cv must be a number or a splitter.")
    # The cluster holds the rows, and their sample is searched in this process.
    with connected(params["client"]) as client:
        return search(inputs.surveyed(kind, client), None)


def tuning_data(kind: str, params: Parameters, inputs: FitInputs) -> Data:
    """A tuner's rows, with the checks of its parameters that depend on the classes."""
    data = training_data(inputs.svm_for(kind), params, inputs)
    if params.get("tune_threshold"):
        _check_two_classes("tune_threshold", data)
    if kind == "TunedSVC" and isinstance(params["space"], Mapping):
        entry: Any = params["space"].get("class_weight")
        for choice in entry if is_choices(entry) else [entry]:
            check_class_weight(choice, data.task.outputs[0].classes)
            if isinstance(choice, Mapping) and not all(choice.values()):
                raise ValueError(f"A class_weight in space must not be zero; got {choice!r}.")
    return data


def _check_two_classes(name: str, data: Data) -> None:
    if data.task.n_groups > 2:
        raise ValueError(f"{name} needs two classes, and there are {data.task.n_groups}.")


def _fixed_parameters(
    kind: str, params: Parameters, data: Data, space: SearchSpace
) -> dict[str, Any]:
    """The SVM's parameters before a search has set any."""
    # Only the user knows what their own kernel makes of scaled features.
    is_given = any(isinstance(kernel_of(kernel), GivenKernel) for kernel in space.kernels)
    fixed = {
        "C": 1.0,
        "scale": None if is_given and params["scale"] == "auto" else params["scale"],
        "tol": params["tol"] * data.task.unit,
        "memory_limit": params["memory_limit"],
        "n_jobs": params["n_jobs"],
    }
    if kind == "TunedSVR":
        return fixed | {"epsilon": 0.1}
    multi_class = params["multi_class"]
    if multi_class == "auto":
        multi_class = "ovr" if data.task.n_groups > _MOST_CLASSES_IN_PAIRS else "ovo"
    return fixed | {
        "class_weight": params["class_weight"],
        "probability": params["probability"],
        "multi_class": multi_class,
    }


def _identity(
    kind: str, params: Parameters, data: Data, scale: str | None, space: SearchSpace
) -> dict[str, Any]:
    """The settings that a point's score depends on, as a checkpoint records them."""
    if params["checkpoint"] is None:
        return {}
    names = ("scoring", "refit", "scale", "tol", "subsample", "class_weight", "probability")
    values = {name: params.get(name) for name in names}
    if len(space.kernels) > 1:  # A function among them turns the scaling off for all.
        values["scale"] = scale
    for name in "solver", "multi_class":
        values[name] = None if params.get(name) == "auto" else params.get(name)
    scorers = named_scorers(params["scoring"], params["refit"]) if np.ptp(data.task.weights) else {}
    return {
        "the estimator": kind,
        "the unweighted scores": [k for k in scorers if declines_weights(scorers[k])] or None,
        **{name: None if value is None else describe(value) for name, value in values.items()},
    }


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
