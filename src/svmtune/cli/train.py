"""`svmtune train`: its options, and the kind of SVM that they ask for."""

from typing import TYPE_CHECKING, Annotated, Any

from svmtune.cli import options
from svmtune.cli.console import flag
from svmtune.cli.options import Columns, FileFormat, with_option_groups

if TYPE_CHECKING:
    from svmtune.cli.inputs import Inputs

_model = options.under(options.MODEL)

_OWN_OPTIONS: dict[str, dict[str, Any]] = {
    "SVC": {"C": 1.0, "sharpness": 0.0, "multi_class": "ovo", "solver": "exact"},
    "SVR": {"C": 1.0, "epsilon": 0.1, "sharpness": 0.0, "solver": "exact"}
    | dict.fromkeys(("log_target", "bounded", "trend"), False),
    "NuSVC": {"nu": 0.5, "sharpness": 0.0},
    "NuSVR": {"nu": 0.5, "C": 1.0, "sharpness": 0.0},
    "OneClassSVM": {"nu": 0.5},
}
"""The options that only some kinds of estimator take, with their defaults."""


@with_option_groups
def train(
    request: options.Request,
    columns: Columns,
    file_format: FileFormat,
    kernel: Annotated[
        str, _model("NAME", "rbf, linear, poly, sigmoid, laplacian, matern, tanimoto or learned.")
    ] = "rbf",
    C: Annotated[
        str | None,
        _model(
            "VALUE",
            "The price of a violation; inf is the hard margin.  [default: 1]",
            "--C",
            "-C",
            "-c",
        ),
    ] = None,
    nu: Annotated[
        float | None,
        _model(
            "SHARE",
            "The most rows to leave beyond the margin, in place of C or of epsilon. For "
            "outliers, the most to flag.  [default for outliers: 0.5]",
        ),
    ] = None,
    gamma: Annotated[
        str, _model("VALUE", "A number such as 0.5 or 2^-7, scale or auto.", "--gamma", "-g")
    ] = "scale",
    degree: Annotated[int, _model("N", "The polynomial kernel's degree.")] = 3,
    coef0: Annotated[float, _model("VALUE", "The polynomial and sigmoid kernels' constant.")] = 0.0,
    epsilon: Annotated[
        str | None, _model("VALUE", "In regression, the error that costs nothing.  [default: 0.1]")
    ] = None,
    log_target: Annotated[
        bool, _model(None, "In regression, learn the target's logarithm.", "--log-target")
    ] = False,
    bounded: Annotated[
        bool, _model(None, "In regression, keep within the target's bounds.", "--bounded")
    ] = False,
    trend: Annotated[
        bool, _model(None, "In regression, carry on a straight trend in the dates.", "--trend")
    ] = False,
    scale: options.Scale = "none",
    sharpness: Annotated[
        float, _model("POWER", "Weigh each feature by this power of its importance.")
    ] = 0.0,
    class_weight: options.ClassWeight = None,
    probability: options.Probability = False,
    threshold: Annotated[
        float, _model("VALUE", "The decision value that divides two classes.")
    ] = 0.0,
    multi_class: Annotated[
        str | None,
        _model(
            "HOW", "ovo for pairs of classes, or ovr for each against the rest.  [default: ovo]"
        ),
    ] = None,
    solver: Annotated[
        str | None, _model("NAME", "exact, or low-rank for very many rows.  [default: exact]")
    ] = None,
    tol: options.Tol = 1e-3,
    memory_limit: options.MemoryLimit = None,
    n_jobs: options.Jobs = None,
) -> None:
    """Train an SVM with the parameters that you give.

    Parameters found by `tune` belong to scaled features, so give its --scale too.
    """
    from svmtune.cli.fitting import fit_and_report
    from svmtune.cli.inputs import CLASSIFICATION, refuse_unless

    common: dict[str, Any] = {
        "kernel": kernel,
        "gamma": options.parse_value(gamma),
        "degree": degree,
        "coef0": coef0,
        "scale": options.parse_optional(scale),
        "tol": tol,
        "memory_limit": memory_limit,
        "n_jobs": n_jobs,
    }

    if len(columns.target or ()) > 1:
        raise ValueError("Only tune takes --target more than once. It takes fixed values too.")

    def choose(inputs: "Inputs") -> tuple[str, dict[str, Any]]:
        for_classes = inputs.options_for_classes(
            class_weight=class_weight, epsilon=epsilon, probability=probability, threshold=threshold
        )
        refuse_unless(CLASSIFICATION, inputs.task, multi_class=multi_class)
        for name, is_set in {"log-target": log_target, "bounded": bounded, "trend": trend}.items():
            if is_set and inputs.task == CLASSIFICATION:
                raise ValueError(f"--{name} is for regression, and this target has classes.")
        kind, params = _estimator(
            inputs.task,
            C=C and options.parse_value(C),
            nu=nu,
            epsilon=epsilon and options.parse_value(epsilon),
            sharpness=sharpness or None,
            log_target=log_target or None,
            bounded=bounded or None,
            trend=trend or None,
            multi_class=multi_class,
            solver=solver,
        )
        params |= common | (for_classes if inputs.task == CLASSIFICATION else {})
        if request.scoring is not None:
            _check_scoring(kind, params, inputs)
        return kind, params

    fit_and_report(choose, request, columns, file_format)


def _estimator(task: str, **given: Any) -> tuple[str, dict[str, Any]]:
    """`given` has the options that only some estimators take, with None for those not given."""
    given = {name: value for name, value in given.items() if value is not None}
    kind = "SVR" if task == "regression" else "SVC"
    kind = "OneClassSVM" if task == "outliers" else f"Nu{kind}" if "nu" in given else kind
    if strangers := sorted(given.keys() - _OWN_OPTIONS[kind].keys()):
        reason = "--task outliers" if task == "outliers" else "--nu"
        raise ValueError(f"{flag(strangers[0])} cannot be given with {reason}.")
    return kind, _OWN_OPTIONS[kind] | given


def _check_scoring(kind: str, params: dict[str, Any], inputs: "Inputs") -> None:
    """A search would refuse a score that does not suit the task, and so must a plain fit."""
    from svmtune.estimators.inputs import FitInputs, training_data
    from svmtune.estimators.tuner_fitting import resolve_scoring
    from svmtune.tuning.metrics import NAMES

    if inputs.testing is None:
        raise ValueError("train has only the rows of --test to score, so --scoring needs it.")
    rows = FitInputs(inputs.training.X, inputs.training.y, inputs.training.weights)
    resolve_scoring(inputs.scoring, True, training_data(kind, params, rows).task)
    for name in inputs.scoring:
        if name not in NAMES and not params.get("probability"):
            from sklearn.metrics import get_scorer

            if get_scorer(name)._response_method == "predict_proba":
                raise ValueError(f"The score {name} needs a classifier with --probability.")
