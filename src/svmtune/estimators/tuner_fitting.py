"""From a tuner's parameters and a user's rows to a call of `tune`, without scikit-learn.

The tuners and `svmtune tune` both fit through `fit_tuner`. The checks of `method`, `space` and
`start` serve `DirectSearchCV` too.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from svmtune.data.cells import counted
from svmtune.estimators.fitting import check_two_classes, params_of
from svmtune.estimators.folds import is_fold_count, with_splits, without_wild_tests
from svmtune.estimators.inputs import FitInputs, checked_groups, training_data
from svmtune.estimators.parameters import (
    TUNERS_RULES,
    Parameters,
    check_class_weight,
    check_parameters,
    is_precomputed,
    seed_of,
)
from svmtune.estimators.scorers import declines_weights, named_scorers, resolve_scoring
from svmtune.export.record import Fitted, Searched
from svmtune.model.kernels import GivenKernel, Tanimoto, kernel_of
from svmtune.model.transforms.scaling import Fences
from svmtune.runtime.clock import working_clock
from svmtune.runtime.messages import Diagnostic, warn
from svmtune.runtime.threads import start_resources
from svmtune.search import MADS, Grid, Range
from svmtune.search.methods import Method, resolve_method
from svmtune.search.space import is_choices
from svmtune.training.data import FEWEST_SAMPLED, Data
from svmtune.training.params import TARGET_FLAGS
from svmtune.tuning.checkpoint import describe
from svmtune.tuning.cluster import connected
from svmtune.tuning.merit import resolve_merit
from svmtune.tuning.metrics import Scorer
from svmtune.tuning.outliers import tune_outliers
from svmtune.tuning.plan import IN_OCTAVES, SearchSpace
from svmtune.tuning.search import Budget
from svmtune.tuning.settings import Settings
from svmtune.tuning.trial import Trial
from svmtune.tuning.tune import tune
from svmtune.tuning.validation import Refitter

RefitterFactory = Callable[[str, Parameters, FitInputs, Data, dict[str, Scorer]], Refitter | None]
"""For scorers that need a whole estimator. It gets the SVM's kind and its fixed parameters."""

# With more classes, every prediction would need tens of thousands of pairs.
_MOST_CLASSES_IN_PAIRS = 256
# An earlier `best_params_` may hold these, and can still be a start.
_CHOSEN_IN_A_RACE = (
    *("scale", "sharpness", "multi_class", "solver", "threshold"),
    *TARGET_FLAGS,
)

_SEARCHABLE = {"TunedSVC": ("C", "class_weight"), "TunedSVR": ("C", "epsilon")}
"""What each tuner can search whatever the kernel."""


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
    budget = checked_budget(params, clock)

    def search(inputs: FitInputs, client: Any) -> Fitted:
        data, settings, fixed, notes = prepare_search(kind, params, inputs, budget, refitter)
        settings = replace(
            settings, client=client, on_trial=on_trial, is_interrupted=is_interrupted
        )
        tuned = tune(data, settings)
        diagnostics = notes + tuned.result.diagnostics
        result = replace(tuned.result, diagnostics=diagnostics, seconds=budget.elapsed())
        searched = Searched(kind, params, result)
        return Fitted(inputs.svm_for(kind), fixed | tuned.params, tuned.model, data.n_all, searched)

    if params["solver"] == "exact" or not inputs.is_partitioned:
        return search(inputs, params["client"])
    if not (is_fold_count(params["cv"]) or hasattr(params["cv"], "split")):
        raise ValueError("A Dask X is searched on a sample, so cv must be a number or a splitter.")
    # The cluster holds the rows, and their sample is searched in this process.
    with connected(params["client"]) as client:
        return search(inputs.surveyed(kind, client), None)


def fit_detector(params: Parameters, inputs: FitInputs) -> Fitted:
    """Fit a "TunedOneClassSVM", whose record is that of a plain one with a moved boundary."""
    check_parameters(params)
    fixed = {name: params[name] for name in ("scale", "memory_limit", "n_jobs")} | {"kernel": "rbf"}
    data = training_data("OneClassSVM", fixed, inputs).in_float64()
    # "auto" ignores a constant column, so use it only where a wild value would hide the outliers.
    if fixed["scale"] == "auto" and Fences.fit(data.X).is_idle:
        fixed["scale"] = "standard"
    groups, share = checked_groups(inputs.groups, data.n_given), params["contamination"]
    data, _ = with_splits(data, None, seed_of(params["random_state"]), groups=groups)
    if share * (len(data) + 1) < 1:
        warn(
            f"With {counted(len(data), 'row')}, about 1 in {len(data) + 1:,} clean new rows will "
            f"be flagged, which is more than contamination={share:g}. Collect more rows."
        )
    with start_resources(params["n_jobs"], params["memory_limit"]) as resources:
        model, chosen = tune_outliers(data, params_of(fixed), share, resources)
    return Fitted(
        "OneClassSVM", fixed | {"nu": chosen.nu, "gamma": chosen.gamma}, model, data.n_all
    )


def checked_budget(params: Parameters, clock: Callable[[], float] = working_clock) -> Budget:
    """Check a tuner's parameters, and start its clock."""
    # The kernel may be a list, and is checked with the space.
    check_parameters({name: params[name] for name in params if name != "kernel"}, TUNERS_RULES)
    return Budget(params["max_evals"], params["time_budget"], clock)


def prepare_search(
    kind: str,
    params: Parameters,
    inputs: FitInputs,
    budget: Budget,
    refitter: RefitterFactory | None = None,
) -> tuple[Data, Settings, dict[str, Any], list[Diagnostic]]:
    """The arguments of `tune`, the SVM's fixed parameters, and notes on the folds."""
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
        client=None,
        checkpoint=params["checkpoint"],
        identity=_identity(kind, params, data, fixed["scale"], space),
    )
    return data, settings, fixed, notes


def tuning_data(kind: str, params: Parameters, inputs: FitInputs) -> Data:
    """A tuner's rows, with the checks of its parameters that depend on the classes."""
    data = training_data(inputs.svm_for(kind), params, inputs)
    if params.get("tune_threshold"):
        check_two_classes("tune_threshold", data)
    if kind == "TunedSVC" and isinstance(params["space"], Mapping):
        entry: Any = params["space"].get("class_weight")
        for choice in entry if is_choices(entry) else [entry]:
            check_class_weight(choice, data.task.outputs[0].classes)
            if isinstance(choice, Mapping) and not all(choice.values()):
                raise ValueError(f"A class_weight in space must not be zero; got {choice!r}.")
    return data


def _fixed_parameters(
    kind: str, params: Parameters, data: Data, space: SearchSpace
) -> dict[str, Any]:
    """The SVM's parameters before a search has set any."""
    # Only the user knows what their own kernel makes of scaled features. Tanimoto's needs zeros.
    is_raw = any(isinstance(kernel_of(kernel), GivenKernel | Tanimoto) for kernel in space.kernels)
    fixed = {
        "C": 1.0,
        "scale": None if is_raw and params["scale"] == "auto" else params["scale"],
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


def tuning_method(method: Any) -> Method:
    """By name, MADS comes set for a noisy function of few variables that has been probed."""
    if isinstance(method, str) and method.lower() == "mads":
        return MADS(expand=False, mesh_divisions=4)
    resolved = resolve_method(method)
    if isinstance(resolved, Grid) and resolved.axes is not None:
        raise ValueError(
            'Give a grid its values by name, as in space={"C": [1, 10]}, and not as axes.'
        )
    return resolved


def check_entry(name: str, entry: Any, *, may_be_a_pair: bool = False) -> None:
    """Refuse what is neither a `Range`, nor a list of choices, nor plainly one value."""
    if hasattr(entry, "rvs"):
        raise ValueError(
            f"{name} is a distribution. Write Range(low, high), perhaps with log=True."
        )
    is_pair = isinstance(entry, tuple) and len(entry) == 2
    if is_pair and not may_be_a_pair and all(type(end) in (int, float) for end in entry):
        raise ValueError(
            f"{name}={entry!r} could be a range or two values. Write Range{entry!r}, perhaps with "
            f"log=True, or {list(entry)}. If it is one value, write [{entry!r}]."
        )


def checked_start(start: Any) -> dict[str, Any]:
    if not (start is None or isinstance(start, Mapping)):
        raise ValueError(f'start must be a dict such as {{"C": 1, "gamma": 0.1}}; got {start!r}.')
    return dict(start or {})


def checked_space(kernel: Any, space: Any, start: Any, own: tuple[str, ...]) -> SearchSpace:
    """A tuner's space. `own` is what that tuner can search whatever the kernel."""
    if not (space is None or isinstance(space, Mapping)):
        raise ValueError(
            f'space must be a dict such as {{"C": Range(1, 100, log=True)}}; got {space!r}.'
        )
    entries = dict(space or {})
    named = entries.pop("kernel", kernel)
    is_named = not (isinstance(named, str) and named == "auto")
    kernels = _values("kernel", named) if is_named else ["rbf"]
    for name in kernels:
        check_parameters({"kernel": name})
    if "precomputed" in kernels and not (isinstance(kernel, str) and kernels == [kernel]):
        raise ValueError('A precomputed kernel must be given alone, as kernel="precomputed".')
    allowed = _searchable(kernels, own)
    for name, entry in entries.items():
        if name not in allowed:
            raise ValueError(
                f"{name!r} is not a parameter of the {' or '.join(map(str, kernels))} kernel's "
                "search, "
                f"which has {', '.join(allowed)}."
            )
        check_entry(name, entry, may_be_a_pair=name not in IN_OCTAVES)
        if isinstance(entry, Range):
            entries[name] = _checked_range(name, entry)
        else:
            for value in _values(name, entry):
                check_parameters({name: value})
    start = checked_start(start)
    if unknown := sorted(start.keys() - {"kernel", *allowed, *_CHOSEN_IN_A_RACE}, key=str):
        raise ValueError(
            f"start names {unknown}, but this search has {sorted(['kernel', *allowed])}."
        )
    check_parameters(start)
    return SearchSpace(list(dict.fromkeys(kernels)), entries, start, is_named)


def _searchable(kernels: list[str], own: tuple[str, ...]) -> list[str]:
    return [
        *own,
        *dict.fromkeys(name for kernel in kernels for name in kernel_of(kernel).parameters()),
    ]


def _values(name: str, entry: Any) -> list[Any]:
    if is_choices(entry) and len(entry) == 0:
        raise ValueError(f"{name} has no values to choose from.")
    return list(entry) if is_choices(entry) else [entry]


def _checked_range(name: str, span: Range) -> Range:
    if name == "class_weight":
        raise ValueError(
            'class_weight takes a list of choices, such as [None, "balanced"], not a Range.'
        )
    if name == "degree":
        span = replace(span, integer=True)
    is_open_below = span.low is None or span.low == -math.inf
    if is_open_below and not span.log and name != "coef0":
        raise ValueError(f"The range of {name} needs a lower end, or log=True; got {span!r}.")
    for end in span.low, span.high:
        if end is not None and math.isfinite(end):
            check_parameters({name: int(end) if span.integer else end})
    return span
