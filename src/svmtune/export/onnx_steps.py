"""Each step of a `Model` in plain ONNX operators and float64. The kernels write their own.

ONNX cannot trim text, and changes its case only where a locale is installed. So each category
becomes a regular expression, in RE2's syntax, for the cells that have its `category_key`.
"""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from svmtune.data.categories import truth_places
from svmtune.data.cells import FULL_WIDTH, MISSING, category_key, is_number
from svmtune.data.treatments import Category, Feature, Number
from svmtune.model.model import Model
from svmtune.model.output import (
    LEAST_PROBABILITY,
    BestClass,
    Classes,
    Indicators,
    Inliers,
    Targets,
    Values,
)
from svmtune.model.transforms.base import Transform
from svmtune.model.transforms.embedding import Embedding, softly_clipped
from svmtune.model.transforms.fences import Fences
from svmtune.model.transforms.ranks import Ranks
from svmtune.model.transforms.scaling import Scaling
from svmtune.model.transforms.used_columns import UsedColumns
from svmtune.model.transforms.weights import Weights
from svmtune.runtime.arrays import Floats, Indices, as_dense

_OPERATORS = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.power: "Pow",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
    np.minimum: "Min",
    np.maximum: "Max",
    np.tanh: "Tanh",
    np.matmul: "MatMul",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.equal: "Equal",
    np.isnan: "IsNaN",
}
# ONNX's codes for its types.
FLOAT, INT64, STRING, BOOL, DOUBLE = 1, 7, 8, 9, 11

_SPACE = r"[\s\pZ]"
# "None" is what `astype(str)` makes of a gap.
_GAP = f"{MISSING.pattern}|[.]+|[-\N{EN DASH}\N{EM DASH}]+|None"
_OTHER_FORMS = {chr(plain): chr(wide) for wide, plain in FULL_WIDTH.items()} | {"ss": "ß"}


@dataclass
class Graph:
    prefix: str = "svm/"
    nodes: list[tuple[str, list[str], str, dict[str, Any]]] = field(default_factory=list)
    """Each has its operator, its inputs, its output and its attributes."""
    constants: dict[str, Any] = field(default_factory=dict)

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> "Tensor":
        """An input that is no `Tensor` becomes a constant, of float64 unless it is an array."""
        names = [each.name if isinstance(each, Tensor) else self._constant(each) for each in inputs]
        self.nodes.append(
            (operator, names, output := f"{self.prefix}{len(self.nodes)}", attributes)
        )
        return Tensor(self, output)

    def _constant(self, value: Any) -> str:
        name = f"{self.prefix}constant{len(self.constants)}"
        self.constants[name] = value if isinstance(value, np.ndarray) else np.array(value, float)
        return name


class Tensor(NDArrayOperatorsMixin):
    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **_: Any) -> "Tensor":
        if ufunc is np.expm1:
            return self.graph.node("Sub", self.then("Exp"), 1)
        return self.graph.node(_OPERATORS[ufunc], *inputs)

    def __getitem__(self, index: tuple[Any, ...]) -> "Tensor":
        """Along one axis, by a slice with both of its ends or by a list."""
        axis, last = len(index) - 1, index[-1]
        places = np.arange(last.start, last.stop) if isinstance(last, slice) else np.array(last)
        return self.then("Gather", places.astype(np.int64), axis=axis)

    def then(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.node(operator, self, *others, **attributes)

    def sum(self, axis: int, *, keepdims: bool = False) -> "Tensor":
        return self.then("ReduceSum", np.array([axis], np.int64), keepdims=int(keepdims))

    def reshape(self, *shape: int) -> "Tensor":
        return self.then("Reshape", np.array(shape, np.int64))

    def cast(self, kind: int = DOUBLE) -> "Tensor":
        return self.then("Cast", to=kind)

    def clip(self, low: Any, high: Any) -> "Tensor":
        return self.then("Max", low).then("Min", high)


def side_by_side(tensors: list[Any]) -> Any:
    return tensors[0].then("Concat", *tensors[1:], axis=1)


def category_features(column: Category, cells: Any) -> Any:
    """As `Category.encode` gives them."""
    keys = list(map(category_key, column.categories))
    n_alike = Counter(keys)
    patterns = [
        _literal(category, {}) + f"|{_spellings(key)}" * (n_alike[key] == 1)
        for category, key in zip(column.categories, keys, strict=True)
    ]
    for key, place in truth_places(column.categories).items():
        patterns[place] += f"|{_spellings(key)}"
    found = side_by_side([_matches(cells, pattern) for pattern in patterns]).cast()
    if column.flags_missing:
        is_gap = _matches(cells, _GAP).cast() * (1 - found.sum(axis=1, keepdims=True))
        return side_by_side([found, is_gap])
    return found @ np.array([[-0.5], [0.5]]) + 0.5 if column.width < len(patterns) else found


def _matches(cells: Any, pattern: str) -> Any:
    """Whatever spaces or single quotes surround the cell."""
    padded = f"{_SPACE}*(?:{pattern}){_SPACE}*"
    return cells.then("RegexFullMatch", pattern=f"{padded}|'{padded}'")


def _spellings(key: str) -> str:
    """In any case, with a full stop or without, and for a number with leading or trailing zeros."""
    text = rf"(?i:{_literal(key, _OTHER_FORMS)})\."
    if category_key(key) != key:  # Without its full stop, it would be another category.
        return text
    if not is_number(key):
        return f"{text}?"
    whole, _, fraction = key.removeprefix("-").partition(".")
    sign = "-" if key.startswith("-") else r"\+?"
    digits = f"{whole.lstrip('0')}[.,]{fraction}0*" if fraction else f"{whole}(?:[.,]0*)?"
    return f"{text}?|{sign}0*{digits}"


def _literal(text: str, other_forms: dict[str, str]) -> str:
    """With any spacing, and with accents that are composed or not."""

    def either_form(part: str) -> str:
        other = other_forms.get(part) or unicodedata.normalize("NFD", part)
        return re.escape(part) if other == part else f"(?:{re.escape(part)}|{other})"

    words = ("".join(map(either_form, re.findall("ss|.", word))) for word in text.split())
    return f"{_SPACE}+".join(words)


def encoded(column: Feature, cells: Any) -> Any:
    """From a table's column, (rows, 1), to its features."""
    if isinstance(column, Category):
        return category_features(column, cells)
    if isinstance(column, Number):
        if column.words:
            raise ValueError(
                f"ONNX has no input for {column.name!r}, which has both numbers and words. Use "
                "svmtune.serve, or train with the column named in `numeric` or `categorical`."
            )
        for code in column.missing_codes:
            cells = (cells == code).then("Where", np.nan, cells)
    if column.fill is None:
        return cells
    filled = (gaps := np.isnan(cells)).then("Where", column.fill, cells)
    return side_by_side([filled, gaps.cast()]) if column.flags_missing else filled


def answers(model: Model, X: Any, *, break_ties: bool) -> dict[str, Any]:
    """From the model's features to its outputs, by name. The prediction comes first."""
    width, function = model.n_features, model.function
    for step in model.transforms:
        X, width = _transformed(step, X, width), step.width_after(width)
    if function.kernel.is_linear or not len(model.support):
        decisions = X @ as_dense(function.weights()).T + function.intercepts
    else:
        values = function.kernel.plainly(X, as_dense(function.vectors))
        decisions = values @ function.by_pair() + function.intercepts
    match model.output:
        case Values(is_logarithm):
            return {"value": (np.exp(decisions) if is_logarithm else decisions).reshape(-1)}
        case Targets(units):
            return {"value": decisions * units}
        case Indicators():
            return {"label": (decisions > 0).cast(INT64), "decision": decisions}
        case Inliers():
            decisions = decisions.reshape(-1)
            return {"label": (2 * (decisions >= 0).cast() - 1).cast(INT64), "decision": decisions}
    return _of_classes(model.output, decisions, break_ties=break_ties)


def _transformed(step: Transform, X: Any, width: int) -> Any:
    match step:
        case Scaling(offset, spread):
            return (X - offset) / spread
        case Weights(weights):
            return X * weights
        case Fences(columns, low, high):
            return _replaced(X, columns, X[:, columns].clip(low, high), width)
        case Ranks(columns, values, ranks):
            return (
                _replaced(X, columns, _interpolated(X[:, columns], values, ranks), width)
                if len(columns)
                else X
            )
        case UsedColumns(columns, _, power):
            is_other = np.isin(np.arange(width), columns, invert=True).astype(float)
            length = (abs(X) ** power @ is_other[:, None]) ** (1 / power)
            return side_by_side([X[:, columns], length])
        case Embedding(columns, values, ranks, offset, spread, mixing):
            chosen = X[:, columns]
            mixed = softly_clipped((chosen - offset) / spread) @ mixing
            return side_by_side([_interpolated(chosen, values, ranks), mixed])
    raise ValueError(f"it has a step of the kind {step.kind!r}")


def _replaced(X: Any, columns: Indices, values: Any, width: int) -> Any:
    sources = np.arange(width)
    sources[columns] = width + np.arange(len(columns))
    return side_by_side([X, values])[:, sources]


def _interpolated(X: Any, values: Floats, ranks: Floats) -> Any:
    """As a sum of ramps, one between each two knots."""
    runs, rises = np.diff(values), np.diff(ranks)
    shares = (X.reshape(-1, len(values), 1) - values[:, :-1]) / np.where(runs > 0, runs, 1.0)
    return (shares.clip(0, 1) * rises).sum(axis=2) + ranks[:, 0]


def _of_classes(output: Classes, decisions: Any, *, break_ties: bool) -> dict[str, Any]:
    count, more = len(output.labels), {}
    ranking = scores = decisions
    if calibration := output.calibration:
        log_odds = decisions * calibration.slopes + calibration.offsets
        favour = np.zeros(count) if output.preferences is None else output.preferences
        if count == 2:
            more["probabilities"] = 1 / (1 + np.exp(log_odds * np.array([1.0, -1.0])))
            ranking = scores = log_odds + np.diff(favour)
        elif isinstance(output, BestClass):
            more["probabilities"] = log_odds.then("Softmax", axis=1)
            ranking = scores = log_odds.then("LogSoftmax", axis=1) + favour
        else:
            more["probabilities"] = _coupled(1 / (1 + np.exp(-log_odds)), count)
            ranking = scores = np.log(more["probabilities"]) + favour
    elif count > 2 and not isinstance(output, BestClass):
        is_first, is_second = (np.eye(count)[side] for side in np.triu_indices(count, 1))
        votes = (decisions > 0).cast() @ (is_second - is_first) + is_first.sum(axis=0)
        confidence = decisions @ (is_second - is_first)
        scores = votes + confidence / (3 * (abs(confidence) + 1))
        ranking = scores if break_ties else votes
    if count == 2:
        scores = scores.reshape(-1)
        places = (scores > 0).cast(INT64)
    else:
        places = ranking.then("ArgMax", axis=1, keepdims=0)
    return {
        "label": places.graph.node("Gather", labels_of(output), places),
        "decision": scores,
        **more,
    }


def labels_of(output: Classes) -> Any:
    """As int64, float64, booleans or text."""
    labels = np.array(output.labels.tolist())
    return labels if labels.dtype.kind in "bif" else labels.astype(str).astype(object)


def _coupled(for_second: Any, count: int) -> Any:
    """As `Calibration` couples pairs. ONNX cannot solve a system, so this eliminates by hand."""
    for_second = for_second.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    first, second = np.triu_indices(count, 1)
    places = np.zeros((count, count), np.int64)
    places[first, second], places[second, first] = np.arange(2 * len(first)).reshape(2, -1)
    chances = side_by_side([1 - for_second, for_second])
    eye = np.eye(count)
    beats, beaten = (chances[:, each] * (1 - eye) for each in (places, places.T))
    system = (beaten * beaten).sum(axis=2, keepdims=True) * eye - beats * beaten + 1
    system = system @ np.eye(count, count + 1) + np.eye(count + 1)[-1]
    for k in range(count):  # It is positive definite, so it needs no pivoting.
        row = system[:, [k]]
        system = system - (system[:, :, [k]] - eye[:, [k]]) * (row / row[:, :, [k]])
    solution = np.maximum(system[:, :, count], 1e-15)
    return solution / solution.sum(axis=1, keepdims=True)
