"""`svmtune tune`: its options, as the parameters of a tuner."""

import inspect
from pathlib import Path
from typing import Annotated, Any

from svmtune.cli import options
from svmtune.cli.options import (
    LIMITS,
    MERIT,
    MODEL,
    SCORES,
    SEARCH,
    Columns,
    FileFormat,
    under,
    with_option_groups,
)

_score, _model, _search, _limit = map(under, (SCORES, MODEL, SEARCH, LIMITS))


@with_option_groups
def tune(
    request: options.Request,
    columns: Columns,
    file_format: FileFormat,
    cv: Annotated[int, _score("FOLDS", "Folds of the cross-validation.")] = 5,
    time_order: Annotated[
        bool,
        _score(
            None,
            "Test each fold on later rows, by the dates or else by the file's order.",
            "--time-order",
        ),
    ] = False,
    nested: Annotated[
        bool,
        _score(None, "Also search inside each fold, for a score free of the choice.", "--nested"),
    ] = False,
    permutations: Annotated[
        int | None, _score("N", "Search again on N shuffles of the labels, for a p-value.")
    ] = None,
    kernel: Annotated[
        str,
        _model(
            "NAMES",
            "auto, rbf, linear, poly, sigmoid, laplacian, matern, tanimoto, learned or a list.",
        ),
    ] = "auto",
    C: Annotated[
        str | None,
        _model("VALUES", "One value, a list A,B,C or a range LOW:HIGH.", "--C", "-C", "-c"),
    ] = None,
    gamma: Annotated[str | None, _model("VALUES", "As for --C.", "--gamma", "-g")] = None,
    degree: Annotated[str | None, _model("VALUES", "As for --C, for poly.")] = None,
    coef0: Annotated[str | None, _model("VALUES", "As for --C, for poly and sigmoid.")] = None,
    epsilon: Annotated[str | None, _model("VALUES", "As for --C, for regression.")] = None,
    scale: options.Scale = "auto",
    class_weight: options.ClassWeight = None,
    probability: options.Probability = False,
    multi_class: Annotated[
        str | None,
        _model(
            "HOW", "ovo for pairs of classes, or ovr for each against the rest.  [default: auto]"
        ),
    ] = None,
    solver: Annotated[
        str, _model("NAME", "exact, low-rank, or auto: exact unless that takes too long.")
    ] = "auto",
    tune_threshold: Annotated[
        bool,
        _model(None, "Move the boundary of two classes to suit the score.", "--tune-threshold"),
    ] = False,
    contamination: Annotated[
        float | None,
        _model("SHARE", "For outliers: the share of clean new rows to flag.  [default: 0.05]"),
    ] = None,
    compress: Annotated[
        bool, _model(None, "Compress the final model to far fewer vectors.", "--compress")
    ] = False,
    max_vectors: options.MaxVectors = None,
    tol: options.Tol = 1e-3,
    effort: Annotated[
        str,
        _search("LEVEL", "auto for the best model, standard for one plain kernel, or thorough."),
    ] = "auto",
    method: Annotated[str, _search("NAME", "mads, coordinate, gps or grid.")] = "mads",
    start: Annotated[str | None, _search("POINT", "Try this first, as in C=8,gamma=0.1.")] = None,
    subsample: Annotated[
        str, _search("ROWS", "Explore large data on this many rows; auto, or none for all.")
    ] = "auto",
    random_state: Annotated[
        int, _search("N", "Seeds the folds and the search.", "--random-state", "--seed")
    ] = 0,
    merit: Annotated[
        str,
        under(MERIT)(
            "NAME", "How support vectors count against the score: parsimony, one-se, psi0 to psi4."
        ),
    ] = "parsimony",
    theta1: options.Theta1 = None,
    omega1: options.Omega1 = None,
    theta2: options.Theta2 = None,
    omega2: options.Omega2 = None,
    max_evals: Annotated[int | None, _limit("N", "Try at most this many points.")] = None,
    time_budget: Annotated[
        float | None, _limit("SECONDS", "For the search and the final fit together.")
    ] = None,
    checkpoint: Annotated[
        Path | None, _limit("FILE", "Record each point here, so that the same command resumes.")
    ] = None,
    memory_limit: options.MemoryLimit = None,
    n_jobs: options.Jobs = None,
    scheduler: Annotated[
        str | None,
        _limit(
            "ADDRESS", "Spread the points, or a folder's rows, over this Dask scheduler's workers."
        ),
    ] = None,
) -> None:
    """Find an SVM's parameters by direct search, and train it on all rows.

    It needs no scaling and no ranges: both are taken from the data. Ctrl-C ends the search and
    keeps the best model so far.
    """
    given = dict(locals())
    from svmtune.cli.fitting import fit_and_report
    from svmtune.cli.inputs import OUTLIERS, REGRESSION, Inputs

    if request.task == OUTLIERS:
        params = _for_outliers(given)
        fit_and_report(lambda _: ("TunedOneClassSVM", params), request, columns, file_format)
        return
    if contamination is not None:
        raise ValueError("--contamination belongs to --task outliers.")
    entries = {"C": C, "gamma": gamma, "degree": degree, "coef0": coef0, "epsilon": epsilon}
    space = {
        name: options.parse_entry(name, text) for name, text in entries.items() if text is not None
    }
    weights = {"theta1": theta1, "omega1": omega1, "theta2": theta2, "omega2": omega2}
    common: dict[str, Any] = {
        "kernel": options.parse_entry("kernel", kernel),
        "effort": effort,
        "solver": solver,
        "method": method,
        "merit": options.parse_merit(merit, **weights),
        "refit": True,
        "cv": _in_time_order(cv) if time_order else cv,
        "scale": options.parse_optional(scale),
        "space": space or None,
        "start": options.parse_start(start),
        "tol": tol,
        "subsample": options.parse_optional(subsample),
        "max_evals": max_evals,
        "time_budget": time_budget,
        "checkpoint": checkpoint,
        "memory_limit": memory_limit,
        "n_jobs": n_jobs,
        "client": scheduler,
        "random_state": random_state,
    }

    def choose(inputs: Inputs) -> tuple[str, dict[str, Any]]:
        for_classes = inputs.options_for_classes(
            class_weight=class_weight,
            epsilon=epsilon,
            probability=probability,
            tune_threshold=tune_threshold,
            multi_class=multi_class,
        )
        scoring = inputs.scoring if len(inputs.scoring) > 1 else inputs.scoring[0]
        if inputs.task == REGRESSION:
            return "TunedSVR", common | {"scoring": scoring}
        for_classes["multi_class"] = multi_class or "auto"
        return "TunedSVC", common | {"scoring": scoring} | for_classes

    if max_vectors is not None and max_vectors < 1:
        raise ValueError(f"max_vectors must be at least 1; got {max_vectors}.")
    if permutations is not None and permutations < 1:
        raise ValueError(f"--permutations must be at least 1; got {permutations}.")
    fit_and_report(
        choose,
        request,
        columns,
        file_format,
        checkpoint=checkpoint,
        client=scheduler,
        time_order=time_order,
        nested=nested,
        permutations=permutations,
        compress=compress or max_vectors is not None,
        max_vectors=max_vectors,
    )


def _for_outliers(given: dict[str, Any]) -> dict[str, Any]:
    """A detector's parameters. There is no search, so an option of one is refused."""
    from svmtune.cli.console import flag

    own = ("contamination", "scale", "memory_limit", "n_jobs", "random_state")
    for name, option in inspect.signature(tune).parameters.items():
        if name not in own and given.get(name, option.default) != option.default:
            raise ValueError(f"{flag(name)} cannot be given with --task outliers.")
    share, scale = given["contamination"], options.parse_optional(given["scale"])
    return {name: given[name] for name in own} | {
        "contamination": 0.05 if share is None else share,
        "scale": scale,
    }


def _in_time_order(n_folds: int) -> Any:
    from sklearn.model_selection import TimeSeriesSplit

    if n_folds < 2:
        raise ValueError(f"cv must be at least 2 folds; got {n_folds}.")
    return TimeSeriesSplit(n_folds)
