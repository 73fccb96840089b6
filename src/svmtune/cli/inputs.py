"""From the options of `tune` or `train` to the rows, the task, and an estimator's parameters."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from svmtune.cli.files import read_labelled, read_rows, table_options
from svmtune.cli.options import Columns, FileFormat, Fit, PsiWeights, Train, Tune, flag
from svmtune.data.cells import is_text
from svmtune.data.dataset import Dataset
from svmtune.data.layout import TableLayout
from svmtune.estimators.inputs import FitInputs, training_data
from svmtune.estimators.partitions import Partitioned
from svmtune.estimators.tuner_fitting import resolve_scoring
from svmtune.runtime.arrays import Labels, as_dense
from svmtune.runtime.messages import warn
from svmtune.search import Range
from svmtune.training.params import TARGET_FLAGS
from svmtune.tuning.merit import Psi, resolve_merit
from svmtune.tuning.metrics import NAMES
from svmtune.tuning.plan import IN_OCTAVES

CLASSIFICATION, REGRESSION, OUTLIERS = "classification", "regression", "outliers"

_MOST_CLASSES = 50
# Whole numbers are a quantity if several values occur only once, which is rare among classes.
_FEW_VALUES, _LONE_VALUES = 10, 3

_OF_ONE_TASK = {
    CLASSIFICATION: ("class_weight", "probability", "threshold", "tune_threshold", "multi_class"),
    REGRESSION: ("epsilon", *TARGET_FLAGS),
    OUTLIERS: ("contamination",),
}
"""With another task these options are refused, since they would have no effect."""

_LIMITS = ("memory_limit", "n_jobs")
_OF_EVERY_SVM = ("kernel", "gamma", "degree", "coef0", "scale", "tol", *_LIMITS)
_OF_CLASSES = ("class_weight", "probability", "threshold")
_OF_ONE_SVM = {
    "SVC": ("C", "least_squares", "sharpness", "solver", "multi_class", *_OF_CLASSES),
    "SVR": ("C", "least_squares", "sharpness", "solver", "epsilon", *TARGET_FLAGS),
    "NuSVC": ("nu", "sharpness", *_OF_CLASSES),
    "NuSVR": ("nu", "C", "sharpness"),
    "OneClassSVM": ("nu",),
}
_SVM_DEFAULTS = {"C": 1.0, "epsilon": 0.1, "nu": 0.5}
_OF_A_DETECTOR = ("contamination", "scale", "random_state", *_LIMITS)
_OF_EVERY_TUNER = (
    *("effort", "solver", "method", "scale", "tol", "subsample", "random_state"),
    *("max_evals", "time_budget", "checkpoint", *_LIMITS),
)
_OF_A_TUNED_SVC = ("class_weight", "probability", "tune_threshold", "multi_class")
_SEARCHED = ("C", "gamma", "degree", "coef0", "epsilon")


@dataclass(frozen=True)
class Inputs:
    training: Dataset
    testing: Dataset | None
    task: str
    scoring: list[str]
    """The first leads. Outliers have none."""
    partitions: Partitioned | None = None
    """All rows of a folder, if `training` is only a sample of them."""
    sorted_by: str | None = None
    """The column of dates that has put the rows in order."""

    @classmethod
    def read(cls, options: Fit, client: str | None = None) -> Self:
        if options.test_sheet is not None and options.test is None:
            raise ValueError("--test-sheet needs --test to name the workbook.")
        if options.task == OUTLIERS:
            return cls(_read_unlabelled(options), None, OUTLIERS, [])
        scoring, testing, partitions = _parse_scoring(options.scoring), None, None
        if options.data.is_dir():
            from svmtune.cli.folder import read_folder

            training, partitions = read_folder(options.data, client, table_options(options))
        else:
            training = read_labelled(options.data, options)
        y, layout = np.asarray(training.y), training.layout
        target = layout.targets[0] if isinstance(layout, TableLayout) else None
        if target and not options.target and (y == y[0]).all():
            raise ValueError(
                f"The last column, {target.name!r}, was taken for the target, but all its rows "
                "have the same value. Name the right column with --target."
            )
        if options.test is not None:
            alike = {field.name: vars(options)[field.name] for field in fields(FileFormat)}
            reading = replace(Columns(**alike), sheet=options.test_sheet, numeric=options.numeric)
            testing = read_labelled(options.test, reading, training)
            if np.array_equal(y, np.asarray(testing.y)) and not abs(training.X - testing.X).max():
                warn("The rows of --test are the training rows, so their score is far too high.")
        task = choose_task(options.task, y)
        usual = "r2" if task == REGRESSION else "f1_micro" if y.ndim > 1 else "accuracy"
        return cls(training, testing, task, scoring or [usual], partitions)

    def in_time_order(self) -> Self:
        """With the rows sorted by their first date column, if they have one."""
        training, layout = self.training, self.training.layout
        if not isinstance(layout, TableLayout) or self.partitions or not layout.day_features:
            return self
        name, feature = next(iter(layout.day_features.items()))
        order = np.argsort(as_dense(training.X[:, [feature]]).ravel(), kind="stable")
        return replace(self, training=training.take(order), sorted_by=name)

    @property
    def rows(self) -> FitInputs:
        """Partitions bring their own targets and weights."""
        data = self.training
        y = np.ones(data.X.shape[0]) if self.task == OUTLIERS else data.y
        return FitInputs(self.partitions or data.rows_for_models(), y, data.weights, data.groups)


def choose_task(task: str, y: Labels) -> str:
    if task not in (*_OF_ONE_TASK, "auto"):
        raise ValueError(
            f"--task must be classification, regression, outliers or auto; got {task!r}."
        )
    if task == REGRESSION and is_text(y):
        raise ValueError(f"--task regression needs numbers, and the target has {str(y[0])!r}.")
    if task != "auto":
        return task
    return REGRESSION if _is_continuous(y) else CLASSIFICATION


def _is_continuous(y: Labels) -> bool:
    values, counts = np.unique(y, return_counts=True)
    if y.ndim > 1:
        return not np.isin(values, (0, 1)).all()
    if is_text(y) or len(values) <= 2:
        return False
    if (values != np.round(values)).any() or len(values) > _MOST_CLASSES:
        return True
    return len(values) > _FEW_VALUES and int(np.count_nonzero(counts == 1)) >= _LONE_VALUES


def _read_unlabelled(options: Fit) -> Dataset:
    """Every column of a table is a feature, and a LIBSVM file's labels play no part."""
    for name in options.given().keys() & {"test", "scoring", "report"}:
        raise ValueError(f"{flag(name)} needs labels, and --task outliers has none.")
    if options.target:
        raise ValueError("--task outliers has no target. To leave a column out, use --drop.")
    return read_rows(options.data, options, has_target=False)


def svm_for(options: Train, inputs: Inputs) -> tuple[str, dict[str, Any]]:
    """The kind of SVM that `train` is to fit, and its parameters."""
    _refuse_other_tasks_options(options, inputs.task)
    kind = "SVR" if inputs.task == REGRESSION else "SVC"
    if inputs.task == OUTLIERS:
        kind = "OneClassSVM"
    elif options.nu is not None:
        kind = f"Nu{kind}"
    unused = set[str]().union(*_OF_ONE_SVM.values()) - set(_OF_ONE_SVM[kind])
    _refuse(options, unused, "--task outliers" if inputs.task == OUTLIERS else "--nu")
    params = _parameters(options, (*_OF_EVERY_SVM, *_OF_ONE_SVM[kind]), inputs)
    if inputs.rows.has_several_outputs:
        _refuse(options, ("nu", *TARGET_FLAGS), "several targets")
        kind = inputs.rows.svm_for(f"Tuned{kind}")
    if options.scoring is not None:
        _check_scoring(kind, params, inputs)
    return kind, params


def tuner_for(options: Tune, inputs: Inputs) -> tuple[str, dict[str, Any]]:
    """The kind of tuner that `tune` is to fit, and its parameters."""
    _refuse_other_tasks_options(options, inputs.task)
    if inputs.task == OUTLIERS:  # A detector has no search.
        of_a_search = {*vars(options)} - {field.name for field in fields(Fit)} | {"tol"}
        _refuse(options, of_a_search - set(_OF_A_DETECTOR), "--task outliers")
        return "TunedOneClassSVM", _parameters(options, _OF_A_DETECTOR, inputs)
    if inputs.rows.has_several_outputs:
        _refuse(options, ["tune_threshold"], "several targets")
    given, start = options.given(), options.start
    params = _parameters(options, _OF_EVERY_TUNER, inputs) | {
        "kernel": _parse_entry("kernel", options.kernel),
        "space": {key: _parse_entry(key, given[key]) for key in _SEARCHED if key in given} or None,
        "start": start and _parse_pairs(start, "--start takes pairs such as C=8,gamma=0.1"),
        "merit": parse_merit(options.merit, options),
        "scoring": inputs.scoring if len(inputs.scoring) > 1 else inputs.scoring[0],
        "refit": True,
        "cv": _folds_in_time_order(options.cv) if options.time_order else options.cv,
        "client": options.scheduler,
    }
    if inputs.task == REGRESSION:
        return "TunedSVR", params
    return "TunedSVC", params | _parameters(options, _OF_A_TUNED_SVC, inputs)


def _refuse_other_tasks_options(options: Fit, task: str) -> None:
    this = "search for outliers" if task == OUTLIERS else task
    for needed, names in _OF_ONE_TASK.items():
        for name in names if needed != task else ():
            if name in options.given():
                owner = f"--task {needed}" if needed == OUTLIERS else needed
                raise ValueError(
                    f"{flag(name)} belongs to {owner}, and this is a {this}. Leave it out, or use "
                    f"--task {needed}."
                )


def _refuse(options: Fit, names: Collection[str], reason: str) -> None:
    for name in options.given():
        if name in names:
            raise ValueError(f"{flag(name)} cannot be given with {reason}.")


def _parameters(options: Fit, names: Collection[str], inputs: Inputs) -> dict[str, Any]:
    """These options, as the values that an estimator takes."""

    def value(name: str, given: object) -> object:
        if not isinstance(given, str):
            return _SVM_DEFAULTS.get(name) if given is None else given
        if name == "class_weight" and given != "balanced":
            usage = "--class-weight takes balanced, or pairs such as +1=5,-1=1"
            are_words = is_text(np.asarray(inputs.training.y))
            return _parse_pairs(given, usage, str.strip if are_words else _parse_value)
        if name in ("scale", "subsample") and given.lower() == "none":
            return None
        return _parse_value(given) if name in (*_SEARCHED, "subsample") else given

    return {name: value(name, vars(options)[name]) for name in names}


def _check_scoring(kind: str, params: dict[str, Any], inputs: Inputs) -> None:
    """A search would refuse a score that does not suit the task, and so must a plain fit."""
    if inputs.testing is None:
        raise ValueError("train has only the rows of --test to score, so --scoring needs it.")
    rows = replace(inputs.rows, X=inputs.training.X)
    resolve_scoring(inputs.scoring, True, training_data(kind, params, rows).task)
    for name in inputs.scoring:
        if name not in NAMES and not params.get("probability"):
            from sklearn.metrics import get_scorer

            if get_scorer(name)._response_method == "predict_proba":
                raise ValueError(f"The score {name} needs a classifier with --probability.")


def _folds_in_time_order(n_folds: int) -> object:
    from sklearn.model_selection import TimeSeriesSplit

    if n_folds < 2:
        raise ValueError(f"--cv must be at least 2 folds; got {n_folds}.")
    return TimeSeriesSplit(n_folds)


def parse_merit(name: str, options: PsiWeights) -> str | Psi:
    merit, given = resolve_merit(name), options.given()
    weights = {field.name: given[field.name] for field in fields(PsiWeights) if field.name in given}
    if not weights:
        return name
    if not isinstance(merit, Psi) or merit.number == 0:
        raise ValueError(f"--{min(weights)} belongs to --merit psi1 to psi4, and not to {name}.")
    return Psi(merit.number, **weights)


def _parse_value(text: str) -> Any:
    """A whole number, another number, a power such as 2^-7, or else the text itself."""
    base, is_power, exponent = text.partition("^")
    try:
        if is_power:
            return pow(float(base), float(exponent))
        return int(text) if text.strip().isdigit() else float(text)
    except (ValueError, ArithmeticError):
        return text.strip()


def _parse_entry(name: str, text: str) -> object:
    """LOW:HIGH is a range, A,B,C a list, and anything else one fixed value."""
    if ":" not in text:
        values = list(map(_parse_value, text.split(",")))
        return values if len(values) > 1 else values[0]
    low, high = [_parse_value(part) if part else None for part in text.split(":", 1)]
    try:
        return Range(low, high, log=name in IN_OCTAVES, integer=name == "degree")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} cannot range over {text}. {error}") from None


def _parse_pairs(text: str, usage: str, key: Callable[[str], Any] = str.strip) -> dict[Any, Any]:
    entries = [entry.rpartition("=") for entry in text.split(",")]
    if not all(is_pair for _, is_pair, _ in entries):
        raise ValueError(f"{usage}; got {text!r}.")
    return {key(name): _parse_value(value) for name, _, value in entries}


def _parse_scoring(text: str | None) -> list[str]:
    names = [] if text is None else list(dict.fromkeys(map(str.strip, text.split(","))))
    for name in (name for name in names if name not in NAMES):
        from difflib import get_close_matches

        from sklearn.metrics import get_scorer_names

        if name not in get_scorer_names():
            nearest = get_close_matches(name.lower(), get_scorer_names(), cutoff=0.55)
            hint = ", ".join(nearest or ["balanced_accuracy", "f1", "roc_auc", "r2"])
            raise ValueError(f"--scoring takes scikit-learn's names, such as {hint}; got {name!r}.")
    return names
