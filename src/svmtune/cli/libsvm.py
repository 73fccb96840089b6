"""`svmtune libsvm train` and `predict`: LIBSVM's tools, with their flags, files and output."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any, Self

import numpy as np

from svmtune.cli.files import check_outputs, write_file
from svmtune.cli.options import LibsvmPredict, LibsvmTrain
from svmtune.data.cells import is_number
from svmtune.data.libsvm import LibsvmRows, parse_libsvm, refusal
from svmtune.data.source import decode, read_source
from svmtune.data.table import NoRows
from svmtune.data.writing import write_atomically
from svmtune.estimators.fitting import params_of, warn_of_solve
from svmtune.estimators.inputs import FitInputs, check_nu_is_feasible, training_data
from svmtune.export import libsvm_format
from svmtune.export.libsvm import as_libsvm_model, import_model, is_libsvm_label
from svmtune.export.libsvm_format import KERNEL_TYPES, SVM_TYPES, LibsvmModel
from svmtune.export.record import Fitted
from svmtune.model.model import Status
from svmtune.model.output import Classes
from svmtune.runtime.arrays import Features, Floats, Indices, Labels
from svmtune.runtime.messages import warn
from svmtune.runtime.threads import start_resources, start_workers
from svmtune.solver.evaluator import CompiledEvaluator
from svmtune.training import trainer
from svmtune.training.classes import NuClassification
from svmtune.training.data import Data, Split
from svmtune.training.predictions import Predictions

Rule = tuple[str, Callable[[float], bool]]
"""What a flag takes, in words and as a test of a finite number."""

Validate = Callable[[Mapping[str, float]], Predictions]
"""From parameters, which override the flags, to every row's held-out prediction."""

_ANY: Rule = "a number", lambda value: True
_POSITIVE: Rule = "a positive number", lambda value: value > 0
_NOT_NEGATIVE: Rule = "a number that is at least 0", lambda value: value >= 0
_ON_OR_OFF: Rule = "0 or 1", lambda value: value in (0, 1)
_TYPE: Rule = "a whole number from 0 to 4, as --help explains", lambda value: value in range(5)
_NU: Rule = "a number above 0 and at most 1", lambda value: 0 < value <= 1
_DEGREE: Rule = "a whole number from 0 to 1000", lambda value: value in range(1001)
_FOLDS: Rule = "a whole number from 2 up", lambda value: value >= 2 and value.is_integer()

_PARAMETERS = {
    "-d": ("degree", _DEGREE, 3, {"poly"}),
    "-g": ("gamma", _NOT_NEGATIVE, 0.0, {"poly", "rbf", "sigmoid"}),
    "-r": ("coef0", _ANY, 0.0, {*KERNEL_TYPES}),
    "-c": ("C", _POSITIVE, 1.0, {"c_svc", "epsilon_svr", "nu_svr"}),
    "-n": ("nu", _NU, 0.5, {"nu_svc", "one_class", "nu_svr"}),
    "-p": ("epsilon", _NOT_NEGATIVE, 0.1, {"epsilon_svr"}),
    "-e": ("tol", _POSITIVE, 0.001, {*SVM_TYPES}),
}
"""Each flag's parameter, rule and default, and the kernels or the types of SVM that use it."""

USUAL_FOLDS = 5
_AT_THE_BOUND = 1 - 1e-9
_OUTLIER_DEVIATIONS = 5
_NOT_A_CLASS = (
    "is not a 32-bit whole number, as LIBSVM's classes are; for a regression add -s 3, and for "
    "other labels use svmtune train"
)


class Flags:
    """A command line of LIBSVM's: flags that each take the next word, and then files.

    Each flag is taken out as it is read, so that whatever is left can be refused.
    """

    def __init__(self, words: Sequence[str], switches: Collection[str] = ("-q",)) -> None:
        """`switches` take no value. Nor does -resume, before a flag or the last word."""
        self.unread, self._files = defaultdict[str, list[str]](list), list[str]()
        rest = list(words)
        while rest:
            if not (word := rest.pop(0)).startswith("-") or word == "-":
                self._files.append(word)
            elif word in switches or (word == "-resume" and (len(rest) < 2 or rest[0][:1] == "-")):
                self.unread[word].append("")
            elif rest:
                self.unread[word].append(rest.pop(0))
            else:
                raise ValueError(f"{word} needs a value.")

    def text(self, flag: str) -> str | None:
        """The last value counts."""
        return self.unread.pop(flag)[-1] if flag in self.unread else None

    def numbers(self, flag: str, rule: Rule) -> list[float]:
        (wanted, holds), texts = rule, self.unread.pop(flag, [])
        for text in texts:
            if not (libsvm_format.is_finite(text) and holds(float(text))):
                raise unsupported(flag, text, wanted)
        return list(map(float, texts))

    def number(self, flag: str, rule: Rule, default: float = 0) -> float:
        return [default, *self.numbers(flag, rule)][-1]

    def files(self, usage: str) -> list[Path]:
        """The last thing to ask for. `usage` has a word for each file, in brackets if optional."""
        for flag in self.unread:
            raise ValueError(f"The option {flag} is not supported. --help lists those that are.")
        if not 0 <= len(usage.split()) - len(self._files) <= usage.count("["):
            raise ValueError(f"Give the flags and then {usage}; got {self._files or 'no file'}.")
        return list(map(Path, self._files))


def unsupported(flag: str, text: str, wanted: str) -> ValueError:
    return ValueError(f"{flag} {text} is not supported: {flag} takes {wanted}.")


@dataclass(frozen=True)
class TrainFlags:
    """svm-train's flags, which `grid` takes too."""

    svm_type: str
    params: dict[str, Any]
    """A gamma of 0 leaves it to the data."""
    weights: dict[int, float]
    probability: bool
    n_folds: int
    """0 for no cross-validation."""
    quiet: bool

    @classmethod
    def take(cls, flags: Flags) -> Self:
        flags.number("-h", _ON_OR_OFF)  # Shrinking changes no result.
        svm_type = list(SVM_TYPES)[int(flags.number("-s", _TYPE))]
        kernel = list(KERNEL_TYPES)[int(flags.number("-t", _TYPE, 2))]
        params: dict[str, Any] = {"kernel": kernel, "memory_limit": None}
        if megabytes := flags.number("-m", _POSITIVE):
            params["memory_limit"] = max(megabytes, 1) * 2**20
        for flag, (name, rule, default, users) in _PARAMETERS.items():
            # As in svm-train, a flag that this model does not use may be any number.
            is_used = bool(users & {svm_type, kernel})
            value = flags.number(flag, rule if is_used else _ANY, default)
            params |= {name: type(default)(value)} if is_used else {}
        weights = defaultdict[int, float](lambda: 1.0)  # Several for one label multiply.
        for flag in [flag for flag in flags.unread if re.fullmatch(r"-w[+-]?[0-9]+", flag)]:
            factors = flags.numbers(flag, _POSITIVE if svm_type == "c_svc" else _ANY)
            weights[int(flag[2:])] *= math.prod(factors)
        probability, n_folds = flags.number("-b", _ON_OR_OFF), flags.number("-v", _FOLDS)
        quiet = flags.text("-q") is not None
        return cls(svm_type, params, dict(weights), bool(probability), int(n_folds), quiet)


@dataclass(frozen=True)
class TrainingSet:
    """A training file and svm-train's flags, as an SVM's parameters and the arrays to fit."""

    kind: str
    params: dict[str, Any]
    X: Features
    """Column j holds index j, unless it is a precomputed kernel's square matrix."""
    y: Labels
    """Numbers, or each row's position in `labels`, so that the classes keep LIBSVM's order."""
    labels: list[int]
    """Empty unless it is a classifier."""
    serial_numbers: Indices | None
    """Of the rows of a precomputed kernel."""

    @classmethod
    def read(cls, path: Path, flags: TrainFlags) -> Self:
        rows, kind, params = _read_rows(path), SVM_TYPES[flags.svm_type], dict(flags.params)
        X, name, serial_numbers, labels = rows.entries, rows.text.name, None, []
        if not X.nnz:
            raise ValueError(f"{name}: no row has an index:value entry")
        params["gamma"] = params.get("gamma") or 1 / max(X.shape[1] - 1, 1)
        if params["kernel"] == "precomputed":
            X, serial_numbers = libsvm_format.training_matrix(X, name)
        if kind == "OneClassSVM" and flags.probability:
            raise ValueError("A one-class SVM has no probabilities. Leave out -b 1.")
        if kind == "OneClassSVM" and not rows.spellings:
            y: Labels = np.ones(X.shape[0])
        elif not kind.endswith("SVC"):
            y = _targets(rows, is_number, "is not a number, which this type of SVM needs")
        else:
            y = _targets(rows, is_libsvm_label, _NOT_A_CLASS)
            labels = list(map(int, dict.fromkeys(y.tolist())))
            labels = [1, -1] if labels == [-1, 1] else labels  # As LIBSVM orders them.
            if len(labels) < 2:
                raise ValueError(f"{name} has only the class {labels[0]}, and needs two.")
            y = np.argsort(labels)[np.searchsorted(sorted(labels), y)]
            params["probability"] = flags.probability
        if kind == "NuSVC":  # Checked here, where the classes still have the file's labels.
            task = NuClassification(y, np.ones(len(y)), np.array(labels))
            check_nu_is_feasible(params["nu"], task, None)
        elif kind == "SVC":
            params["class_weight"] = {
                k: flags.weights.get(one, 1.0) for k, one in enumerate(labels)
            }
        for label in sorted(flags.weights.keys() - set(labels if kind == "SVC" else ())):
            reason = "nu-SVC has no C" if label in labels else f"there is no class {label}"
            warn(f"-w{label} has no effect, since {reason}.")
        return cls(kind, params, X, y, labels, serial_numbers)

    @property
    def is_regression(self) -> bool:
        return self.kind.endswith("SVR")

    def data(self, n_folds: int = 0) -> Data:
        """Its rows are shuffled and dealt out class by class, however few rows a class has."""
        data, n_rows = training_data(self.kind, self.params, FitInputs(self.X, self.y)), len(self.y)
        if not n_folds:
            return data
        if n_rows < 2:
            raise ValueError("Cannot cross-validate on one row.")
        # A one-class SVM learns nothing from the file's labels, but it is scored against them.
        task, n_folds = replace(data.task, y=self.y), min(n_folds, n_rows)
        order = np.lexsort((np.random.default_rng(0).random(n_rows), task.groups))
        fold_of_row = np.argsort(order) % n_folds
        tests = (fold_of_row == fold for fold in range(n_folds))
        splits = [Split(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]
        return replace(data, task=task, splits=splits)

    @contextmanager
    def cross_validation(self, n_folds: int) -> Iterator[Validate]:
        """As with svm-train's `-v`, every row is predicted once, and all are pooled."""
        params = params_of(self.params)
        with start_resources(None, self.params["memory_limit"]) as resources:
            folded = trainer.Trainer(self.data(n_folds), resources)

            def validate(point: Mapping[str, float]) -> Predictions:
                held_out, folds = folded.cross_predict(params.at(point))
                if any(fold.status is not Status.SOLVED for fold in folds):
                    warn("The solver stopped short of its tolerance. Scale the data, or lower C.")
                if held_out.log_probabilities is None:
                    return held_out
                # LIBSVM's calibrated model gives the most probable class, whatever the weights.
                return replace(held_out, predicted=held_out.log_probabilities.argmax(axis=1))

            yield validate


def train(options: LibsvmTrain) -> None:
    flags = TrainFlags.take(words := Flags(options.words))
    path, *named = words.files("DATA [MODEL]")
    output = named[0] if named else Path(f"{path.name}.model")
    check_outputs([] if flags.n_folds else [output], [path])
    training, scale = TrainingSet.read(path, flags), None
    if flags.n_folds or (training.is_regression and flags.probability):
        with training.cross_validation(flags.n_folds or USUAL_FOLDS) as validate:
            held_out = validate({})
        if flags.n_folds:
            for name, score in scores(held_out.predicted, held_out.task.y, training).items():
                print(f"Cross Validation {name} = {score:g}{'%' * (name == 'Accuracy')}")
            return
        # The mean size of the errors, without those that a Laplace distribution hardly gives.
        sizes = np.abs(held_out.predicted - held_out.task.y)
        scale = float(sizes[sizes <= _OUTLIER_DEVIATIONS * math.sqrt(2) * sizes.mean()].mean())

    params = training.params
    data = training.data(USUAL_FOLDS if params.get("probability") else 0)
    ours = trainer.train(data, params_of(params), None, params["memory_limit"])
    warn_of_solve(fitted := Fitted(training.kind, params, ours, len(data)))
    model = as_libsvm_model(training.kind, ours, training.labels, 0, training.serial_numbers)
    with write_atomically(output) as file:
        file.writelines(libsvm_format.model_lines(replace(model, error_scale=scale)))
    if not flags.quiet:
        print(*_solve_lines(fitted, model, training.y), *_laplace_lines(scale), sep="\n")


def predict(options: LibsvmPredict) -> None:
    flags = Flags(options.words)
    probability, is_quiet = flags.number("-b", _ON_OR_OFF), flags.text("-q") is not None
    data, model_path, output = flags.files("DATA MODEL OUTPUT")
    check_outputs([output], [data, model_path])
    if not libsvm_format.is_libsvm_model((source := read_source(model_path)).content):
        raise ValueError(
            f"{source.name} is not a LIBSVM model. For a model that svmtune tune or train saved, "
            "use svmtune predict or svmtune export."
        )
    model = libsvm_format.read_libsvm_model(source)
    if not probability:  # It then predicts by votes.
        model = replace(model, calibration=None, error_scale=None)
    elif model.calibration is None and model.error_scale is None:
        raise ValueError(
            f"-b 1 needs a model that was trained with -b 1, and {model_path} was not."
        )
    ours = import_model(model, first_index=0).model
    X, y = _rows_to_predict(data, ours.n_inputs, ours.function.kernel.is_precomputed)
    with start_workers(None) as workers:
        predictions = ours.predict(X, fast := CompiledEvaluator(workers))
        lines = [[f"{prediction:.17g}"] for prediction in predictions.tolist()]
        if model.calibration and ours.classes is not None:
            columns = list(map(ours.classes.tolist().index, model.labels))
            chances = np.exp(ours.log_probabilities(X, fast))[:, columns]
            for line, row in zip(lines, chances, strict=True):
                line += (f"{chance:g}" for chance in row)
            lines.insert(0, ["labels", *map(str, model.labels)])
    write_file(output, "".join(" ".join(line) + "\n" for line in lines))

    said = _laplace_lines(model.error_scale)
    if y is not None:
        counts = f"% ({(predictions == y).sum()}/{len(y)}) (classification)"
        ending = " (regression)" if model.is_regression else counts
        said += (f"{name} = {x:g}{ending}" for name, x in scores(predictions, y, model).items())
    if said and not is_quiet:
        print(*said, sep="\n")


def scores(predicted: Labels, y: Labels, of: TrainingSet | LibsvmModel) -> dict[str, float]:
    """The figures that LIBSVM prints, by their names there. The accuracy is in percent."""
    if not of.is_regression:
        return {"Accuracy": 100 * float(np.mean(predicted == y))}
    correlation = np.corrcoef(predicted, y)[0, 1] if np.ptp(predicted) and np.ptp(y) else math.nan
    return {
        "Mean squared error": float(np.mean((predicted - y) ** 2)),
        "Squared correlation coefficient": float(correlation**2),
    }


def _read_rows(path: Path) -> LibsvmRows:
    return parse_libsvm(decode(read_source(path)))


def _targets(rows: LibsvmRows, is_allowed: Callable[[str], bool], problem: str) -> Floats:
    if not rows.spellings:
        raise ValueError(f"{rows.text.name} has no labels, which training needs.")
    for spelling in rows.spellings:
        if not is_allowed(spelling):
            raise refusal(rows.text, rows.position_of(spelling), problem)
    return np.array(list(map(float, rows.spellings)))[rows.spelling_of_row]


def _rows_to_predict(
    path: Path, width: int, is_precomputed: bool
) -> tuple[Features, Labels | None]:
    """The rows, with at least this many columns, and their labels if they have any."""
    try:
        rows = _read_rows(path)
    except NoRows:
        return np.empty((0, width)), None
    y = _targets(rows, is_number, "is not a number, as a label must be") if rows.spellings else None
    if is_precomputed and rows.entries.shape[1] < width:
        raise ValueError(
            f"{rows.text.name} has no index {width - 1}, which should hold each row's "
            "kernel value with one of the model's support vectors."
        )
    rows.entries.resize(rows.entries.shape[0], max(rows.entries.shape[1], width))
    return rows.entries, y


def _laplace_lines(scale: float | None) -> list[str]:
    if scale is None:
        return []
    return [
        "Prob. model for test data: target value = predicted value + z,",
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={scale:g}",
    ]


def _solve_lines(fitted: Fitted, model: LibsvmModel, y: Labels) -> Iterator[str]:
    """What svm-train says of each pair of classes. `y` holds positions in the model's labels."""
    report, function, rho = fitted.model.report, fitted.model.function, model.rho
    for pair, (multipliers, weights, n_rows) in enumerate(_pairs(fitted, y)):
        C, total = fitted.params.get("C", 1.0), multipliers.sum()
        objective = -report.dual_objectives[pair]
        yield f"optimization finished, #iter = {report.steps[pair]}"
        # A nu machine's own objective lacks the term that the equivalent ordinary one has.
        if fitted.kind == "NuSVC":
            C, objective = total / (fitted.params["nu"] * n_rows), objective + total
            yield f"C = {C:f}"
        elif fitted.kind == "NuSVR":
            pull = function.coefficients[0] @ y[fitted.model.support]
            ordinary, objective = objective, 0.5 / report.margins[0] ** 2 - pull
            yield f"epsilon = {(ordinary - objective) / (total or 1.0):f}"
        elif fitted.kind != "OneClassSVM" and len(set(weights)) <= 1:
            yield f"nu = {total / (C * weights.max(initial=1e-300) * n_rows):f}"
        n_bounded = np.count_nonzero(multipliers >= _AT_THE_BOUND * C * weights)
        yield f"obj = {objective + 0:f}, rho = {rho[pair]:f}"
        yield f"nSV = {np.count_nonzero(multipliers)}, nBSV = {n_bounded}"
    if model.labels:
        yield f"Total nSV = {len(fitted.model.support)}"


def _pairs(fitted: Fitted, y: Labels) -> Iterator[tuple[Floats, Floats, int]]:
    """Each pair's multipliers, their classes' weights, and the pair's number of rows."""
    function, output = fitted.model.function, fitted.model.output
    sizes = np.abs(function.coefficients)
    if not isinstance(output, Classes):
        yield sizes[0], np.ones(sizes.shape[1]), len(y)
        return
    classes, counts = np.arange(len(output.labels)).repeat(function.group_sizes), np.bincount(y)
    for i, j in combinations(range(len(counts)), 2):
        own = np.flatnonzero((classes == i) | (classes == j))
        multipliers = sizes[np.where(classes[own] == i, j - 1, i), own]
        yield multipliers, output.weights[classes[own]], int(counts[i] + counts[j])
