"""From a tuner's parameters and a user's rows to a call of `tune`.

The tuners and `svmtune tune` both fit through `fit_tuner`. scikit-learn is imported only for a
score that has no metric of our own, so a command that needs none starts without it.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from numbers import Integral
from typing import Any

from svmtune.data.cells import counted
from svmtune.estimators.fitting import (
    TUNERS_RULES,
    check_parameters,
    check_two_classes,
    params_of,
    seed_of,
)
from svmtune.estimators.folds import is_fold_count, with_splits, without_wild_tests
from svmtune.estimators.inputs import (
    FitInputs,
    Parameters,
    check_class_weight,
    is_precomputed,
    training_data,
)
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
from svmtune.training.params import CHOICES
from svmtune.training.task import Task
from svmtune.tuning.checkpoint import describe, stored_identity
from svmtune.tuning.cluster import connected
from svmtune.tuning.merit import resolve_merit
from svmtune.tuning.metrics import Scorer, metrics_for
from svmtune.tuning.outliers import tune_outliers
from svmtune.tuning.plan import IN_OCTAVES, SearchSpace
from svmtune.tuning.search import Budget
from svmtune.tuning.settings import Settings
from svmtune.tuning.trial import Trial
from svmtune.tuning.tune import tune

# With more classes, every prediction would need tens of thousands of pairs.
_MOST_CLASSES_IN_PAIRS = 256

_SEARCHABLE = {"TunedSVC": ("C", "class_weight"), "TunedSVR": ("C", "epsilon")}
"""What each tuner can search whatever the kernel."""


def fit_tuner(
    kind: str,
    params: Parameters,
    inputs: FitInputs,
    *,
    on_trial: Callable[[Trial], object] = lambda trial: None,
    is_interrupted: Callable[[], bool] = lambda: False,
    clock: Callable[[], float] = working_clock,
) -> Fitted:
    """Search and then train, as "TunedSVC" or "TunedSVR". `params` has all of that tuner's."""
    budget, client = checked_budget(params, clock), params["client"]
    with ExitStack() as stack:
        if inputs.is_partitioned and params["solver"] != "exact":
            if not (is_fold_count(params["cv"]) or hasattr(params["cv"], "split")):
                raise ValueError(
                    "A Dask X is searched on a sample, so cv must be a number or a splitter."
                )
            # The cluster holds the rows, and their sample is searched in this process.
            inputs, client = inputs.surveyed(kind, stack.enter_context(connected(client))), None
        data, settings, fixed, notes = prepare_search(kind, params, inputs, budget)
        tuned = tune(
            data, replace(settings, client=client, on_trial=on_trial, is_interrupted=is_interrupted)
        )
    diagnostics = notes + tuned.result.diagnostics
    result = replace(tuned.result, diagnostics=diagnostics, seconds=budget.elapsed())
    searched = Searched(kind, params, result)
    return Fitted(inputs.svm_for(kind), fixed | tuned.params, tuned.model, data.n_all, searched)


def fit_detector(params: Parameters, inputs: FitInputs) -> Fitted:
    """Fit a "TunedOneClassSVM", whose record is that of a plain one with a moved boundary."""
    check_parameters(params)
    fixed = {name: params[name] for name in ("scale", "memory_limit", "n_jobs")} | {"kernel": "rbf"}
    data = training_data("OneClassSVM", fixed, inputs)
    # "auto" ignores a constant column, so use it only where a wild value would hide the outliers.
    if fixed["scale"] == "auto" and Fences.fit(data.X).is_idle:
        fixed["scale"] = "standard"
    share = params["contamination"]
    data, _ = with_splits(data, None, seed_of(params["random_state"]), groups=inputs.groups)
    if share * (len(data) + 1) < 1:
        warn(
            f"With {counted(len(data), 'row')}, about 1 in {len(data) + 1:,} clean new rows will "
            f"be flagged, which is more than contamination={share:g}. Collect more rows."
        )
    with start_resources(params["n_jobs"], params["memory_limit"]) as resources:
        model, chosen = tune_outliers(data, params_of(fixed), share, resources)
    fixed |= {"nu": chosen.nu, "gamma": chosen.gamma}
    return Fitted("OneClassSVM", fixed, model, data.n_all)


def checked_budget(params: Parameters, clock: Callable[[], float] = working_clock) -> Budget:
    """Check a tuner's parameters, and start its clock."""
    check_parameters(params, TUNERS_RULES)
    return Budget(params["max_evals"], params["time_budget"], clock)


def prepare_search(
    kind: str, params: Parameters, inputs: FitInputs, budget: Budget
) -> tuple[Data, Settings, dict[str, Any], list[Diagnostic]]:
    """The arguments of `tune`, the SVM's fixed parameters, and notes on the folds."""
    space, svm, solver = _checked_space(kind, params), inputs.svm_for(kind), params["solver"]
    method, merit = tuning_method(params["method"]), resolve_merit(params["merit"])
    is_grid, seed = isinstance(method, Grid), search_seed(params)
    subsample = None if is_grid or is_precomputed(params["kernel"]) else params["subsample"]
    is_staged = subsample == "auto" or (subsample or math.inf) <= FEWEST_SAMPLED
    may_sample = solver == "low-rank" or (solver == "auto" and is_staged)

    data = training_data(svm, params, inputs, may_sample=may_sample)
    _check_against_classes(params, space, data)
    data, notes = with_splits(data, params["cv"], seed, inputs.X, inputs.y, inputs.groups)
    data = without_wild_tests(data if inputs.groups is None else replace(data, subjects=None))
    scorers = resolve_scoring(params["scoring"], params["refit"], data.task)

    fixed, refitter = _fixed_parameters(kind, params, data, space), None
    if is_grid and (solver == "low-rank" or inputs.survey):
        fixed["solver"] = "low-rank"
    if not all(scorer.metric for scorer in scorers.values()):
        from svmtune.estimators.base_search import Experiment
        from svmtune.estimators.svms import SVMS

        # A user's own scorer may look at anything in an estimator, so one is fitted for it.
        refitter = Experiment.of_tuner(SVMS[svm](**fixed), params, inputs, data).score_at
    # Whoever searches exactly on all rows can afford an exact fit.
    is_exact = solver == "auto" and not (subsample or data.all_rows)
    settings = Settings(
        params=params_of(fixed | {"kernel": space.kernels[0]}),
        space=space,
        effort=params["effort"],
        method=method,
        merit=merit,
        scorers=scorers,
        score_estimator=refitter,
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
        identity=_identity(kind, params, data.task, fixed["scale"], space),
    )
    return data, settings, fixed, notes


def search_seed(params: Parameters) -> int:
    """A search without a fixed seed resumes with the seed that its checkpoint recorded."""
    if params["checkpoint"] is not None and not isinstance(params["random_state"], Integral):
        match stored_identity(params["checkpoint"]):
            case {"random_state": int(seed)} if 0 <= seed < 2**32:
                return seed
    return seed_of(params["random_state"])


def _check_against_classes(params: Parameters, space: SearchSpace, data: Data) -> None:
    if params.get("tune_threshold"):
        check_two_classes("tune_threshold", data)
    for choice in _values("class_weight", space.entries.get("class_weight")):
        check_class_weight(choice, data.task.outputs[0].classes)
        if isinstance(choice, Mapping) and not all(choice.values()):
            raise ValueError(f"A class_weight in space must not be zero; got {choice!r}.")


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
    kind: str, params: Parameters, task: Task, scale: str | None, space: SearchSpace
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
    is_weighted = task.uneven_weights is not None
    scorers = named_scorers(params["scoring"], params["refit"]) if is_weighted else {}
    return {
        "the estimator": kind,
        "the unweighted scores": [k for k in scorers if declines_weights(scorers[k])] or None,
        **{name: None if value is None else describe(value) for name, value in values.items()},
    }


def resolve_scoring(scoring: Any, refit: Any, task: Task) -> dict[str, Scorer]:
    """Scorers by their names in `cv_results_`, with the one that steers first."""
    ours, scorers = metrics_for(task), {}
    named = named_scorers(task.default_score if scoring is None else scoring, refit)
    for title, given in named.items():
        if isinstance(given, str) and given in ours:
            scorers[title] = Scorer(given, ours[given])
        else:
            from svmtune.estimators.base_search import foreign_scorer

            scorers[title] = foreign_scorer(title, given, task)
    return scorers


def named_scorers(scoring: Any, refit: Any) -> dict[str, Any]:
    """One score goes by "score", as in GridSearchCV. Of several, `refit` or the first steers."""
    if not isinstance(scoring, Mapping | list | tuple | set):
        return {"score": scoring}
    if not scoring or not all(isinstance(name, str) for name in scoring):
        raise ValueError(
            f"Several scores are a list of names, or a dict from names to scorers; got {scoring!r}."
        )
    names = sorted(scoring) if isinstance(scoring, set) else list(scoring)
    if isinstance(refit, str) and refit not in names:
        raise ValueError(
            f"refit must name the score that steers the search, one of {names}; got {refit!r}."
        )
    names.sort(key=lambda name: name != refit)
    return {name: scoring[name] if isinstance(scoring, Mapping) else name for name in names}


def declines_weights(scorer: Any) -> bool:
    """Whether `set_score_request` has refused `sample_weight`, or asked for other weights."""
    if not hasattr(scorer, "_score_func"):  # Only a scorer from `make_scorer` has such a request.
        return False
    return scorer.get_metadata_routing().score.requests.get("sample_weight") not in (True, None)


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


def _checked_space(kind: str, params: Parameters) -> SearchSpace:
    kernel, space = params["kernel"], params["space"]
    if not isinstance(space, Mapping | None):
        raise ValueError(
            f'space must be a dict such as {{"C": Range(1, 100, log=True)}}; got {space!r}.'
        )
    entries = dict(space or {})
    named = entries.pop("kernel", kernel)
    is_named = not (isinstance(named, str) and named == "auto")
    kernels = _values("kernel", named) if is_named else ["rbf"]
    if "precomputed" in kernels and not (isinstance(kernel, str) and kernels == [kernel]):
        raise ValueError('A precomputed kernel must be given alone, as kernel="precomputed".')
    of_kernels = (name for each in kernels for name in kernel_of(each).parameters())
    allowed = [*_SEARCHABLE[kind], *dict.fromkeys(of_kernels)]
    for name, entry in entries.items():
        if name not in allowed:
            raise ValueError(
                f"{name!r} is not a parameter of the {' or '.join(map(str, kernels))} kernel's "
                f"search, which has {', '.join(allowed)}."
            )
        check_entry(name, entry, may_be_a_pair=name not in IN_OCTAVES)
        if isinstance(entry, Range):
            entries[name] = _checked_range(name, entry)
        else:
            _values(name, entry)
    start = checked_start(params["start"])
    # An earlier `best_params_` may hold whatever a race chose, and can still be a start.
    if unknown := sorted(start.keys() - {"kernel", "scale", "solver", *CHOICES, *allowed}, key=str):
        raise ValueError(
            f"start names {unknown}, but this search has {sorted(['kernel', *allowed])}."
        )
    check_parameters(start)
    return SearchSpace(list(dict.fromkeys(kernels)), entries, start, is_named)


def _values(name: str, entry: Any) -> list[Any]:
    """The choices in an entry, or its one value, each checked against the parameter's rule."""
    if not (values := list(entry) if is_choices(entry) else [entry]):
        raise ValueError(f"{name} has no values to choose from.")
    for value in values:
        check_parameters({name: value})
    return values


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
