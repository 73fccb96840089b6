"""A model as an ONNX graph in plain operators and float64, alone or at the end of a Pipeline.

Transforms and kernels are traced. A table's encoding and the model's output are written out here.

ONNX cannot trim text, and changes its case only where a locale is installed. So each category
becomes a regular expression, in RE2's syntax, for the cells that have its `category_key`.
"""

import math
import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

try:
    from onnx import TensorProto, helper
except ImportError:
    raise ImportError('Exporting to ONNX needs onnx: pip install "svmtune[onnx]".') from None

from svmtune.data.cells import FULL_WIDTH, MISSING, category_key, is_number, truth_places
from svmtune.data.layout import TableLayout
from svmtune.data.treatments import DAYS_IN, Category, Date, Feature, Number, Text
from svmtune.export.onnx_graph import Graph, Tensor, side_by_side
from svmtune.model.kernels import GivenKernel, Operand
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
from svmtune.model.transforms import Transform
from svmtune.runtime.arrays import Labels, as_dense, is_sparse

# Each is an operator set and its file format. Only matching text needs the newer one.
_VERSIONS, _VERSIONS_FOR_TEXT = (17, 8), (20, 9)
_DOUBLE, _INT64, _STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING
_MOST_BYTES = 2**31  # Of one protocol buffer.

_SPACE = r"[\s\pZ\v\x1c-\x1f\x85]"  # Python's spaces. RE2's own are only five.
# "None" is what `astype(str)` makes of a gap.
_GAP = f"{MISSING.pattern}|[.]+|[-\N{EN DASH}\N{EM DASH}]+|None"
_OTHER_FORMS = {chr(plain): chr(wide) for wide, plain in FULL_WIDTH.items()} | {"ss": "ß"}


def as_onnx(model: Model) -> Any:
    """The model as an `onnx.ModelProto`. docs/shipping.md lists its inputs and outputs."""
    layout = model.layout
    columns = layout.features if isinstance(layout, TableLayout) else []
    has_text = any(isinstance(one, Category) for one in columns)
    inputs = {"X": (_DOUBLE, len(columns) or model.n_features)}
    table = layout if isinstance(layout, TableLayout) and (layout.has_header or has_text) else None
    if table:
        inputs = {
            one.name: (_STRING if isinstance(one, Category) else _DOUBLE, 1) for one in columns
        }
    prefix = "svm_"
    while any(name.startswith(prefix) for name in inputs):
        prefix += "_"
    graph, outputs = Graph(prefix), []
    given = [Tensor(graph, name) for name in inputs]
    X = _table_features(table, given) if table else _from_numbers(model, *given)

    for name, tensor in _answers(model, X).items():
        kind, shape = _output_type(model, name)
        while name in inputs:
            name += "_"
        outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))
        tensor.then("Identity", to_name=name)
    taken_in = [
        helper.make_tensor_value_info(name, kind, ["rows", width])
        for name, (kind, width) in inputs.items()
    ]
    opset, ir_version = _VERSIONS_FOR_TEXT if has_text else _VERSIONS
    return helper.make_model(
        helper.make_graph(graph.nodes, "svm", taken_in, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=ir_version,
        producer_name="svmtune",
    )


def set_shapes(model: Model, operator: Any) -> None:
    """Declare to skl2onnx its usual outputs: a value, or a label and probabilities or scores."""
    from skl2onnx.common import data_types as types

    is_double = isinstance(operator.inputs[0].type, types.DoubleTensorType)
    real = types.DoubleTensorType if is_double else types.FloatTensorType
    *labels, scores = operator.outputs
    scores.type = real([None, model.n_outputs if model.classes is None else len(model.classes)])
    for label in labels:
        kind, shape = _output_type(model, "label")
        tensor_types: dict[int, Any] = {_STRING: types.StringTensorType, _DOUBLE: real}
        label.type = tensor_types.get(kind, types.Int64TensorType)([None, *shape])


def convert(model: Model, scope: Any, operator: Any, container: Any) -> None:
    """Add the model's nodes to a graph that skl2onnx is building, as `set_shapes` declared them."""
    if container.target_opset < 13:
        raise ValueError("svmtune's estimators need a target_opset of at least 13.")
    graph = Graph(scope.get_unique_operator_name("svm") + "_")
    X = side_by_side([Tensor(graph, each.full_name).cast() for each in operator.inputs])
    first, *others = _answers(model, _from_numbers(model, X)).values()
    scores, width = [first, *others][-1], operator.outputs[-1].type.shape[1]
    if model.classes is not None and width == 2 and not model.has_probabilities:
        scores = scores.reshape(-1, 1) * np.array([-1.0, 1.0])
    outputs = [first] * bool(others) + [scores.reshape(-1, width)]
    for tensor, variable in zip(outputs, operator.outputs, strict=True):
        kind = variable.type.to_onnx_type().tensor_type.elem_type
        tensor.then("Cast", to=kind, to_name=variable.full_name)
    container.initializers.extend(graph.constants)
    for node in graph.nodes:
        attributes = {one.name: helper.get_attribute_value(one) for one in node.attribute}
        container.add_node(
            node.op_type, [*node.input], [*node.output], name=node.name, **attributes
        )


def _output_type(model: Model, name: str) -> tuple[int, list[int]]:
    """The type of one of the graph's outputs, and its shape after the rows."""
    if not isinstance(model.output, Classes):
        return _INT64 if name == "label" else _DOUBLE, [model.n_outputs] * (model.n_outputs > 1)
    if name == "label":
        return helper.np_dtype_to_tensor_dtype(_labels_of(model.output).dtype), []
    count = len(model.output.labels)
    return _DOUBLE, [] if name == "decision" and count == 2 else [count]


def _from_numbers(model: Model, X: Tensor) -> Operand:
    """The model's features, from one matrix that has its raw columns side by side."""
    if not isinstance(layout := model.layout, TableLayout):
        rows = model.typical_rows
        if is_sparse(rows) or not rows.size:
            return X
        return X.then("IsNaN").then("Where", np.median(rows, axis=0), X)
    if any(isinstance(column, Category) for column in layout.features):
        raise ValueError("This model encodes text itself, so export it with svmtune.to_onnx.")
    return _table_features(layout, [X[:, [k]] for k in range(len(layout.features))])


def _table_features(layout: TableLayout, columns: list[Operand]) -> Operand:
    """From the cells of each of the layout's features, (rows, 1), to all features and scores."""
    cells = dict(zip((one.name for one in layout.features), columns, strict=True))
    own = {one.name: _encoded(one, cells[one.name]) for one in layout.features}
    terms = own | {
        one.name: (cells[one.name] == np.array([one.levels])).cast()
        for one in layout.features
        if isinstance(one, Number) and one.levels
    }
    scores = [terms[score.column] @ score.by_term[:, None] for score in layout.scores]
    return side_by_side([*own.values(), *scores])


def _encoded(column: Feature, cells: Operand) -> Operand:
    """From a table's column, (rows, 1), to its features."""
    if isinstance(column, Text):
        raise ValueError(
            f"ONNX cannot read the text in {column.name!r}. Use svmtune.serve, or train without "
            "that column."
        )
    if isinstance(column, Category):
        return _category_features(column, cells)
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
    features = [filled, *[gaps.cast()] * column.flags_missing]
    for cycle in column.cycles if isinstance(column, Date) else ():
        turns = filled / DAYS_IN[cycle]
        # The cosine is a shifted sine, as ONNX Runtime has only that in float64.
        waves = np.sin(2 * np.pi * (turns - np.floor(turns) + np.array([[0, 0.25]])))
        features.append(waves * (1 - gaps.cast()))
    return side_by_side(features)


def _category_features(column: Category, cells: Operand) -> Operand:
    """A category's features, as `Category.encode` gives them."""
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


def _matches(cells: Operand, pattern: str) -> Operand:
    """Whether each cell matches, whatever spaces or single quotes surround it."""
    padded = f"{_SPACE}*(?:{pattern}){_SPACE}*"
    return cells.then("RegexFullMatch", pattern=f"{padded}|'{padded}'")


def _spellings(key: str) -> str:
    """A pattern for the key in any case, with a full stop or not, and with a number's zeros."""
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
    """A pattern for the text with any spacing, and with accents that are composed or not."""

    def either_form(part: str) -> str:
        other = other_forms.get(part) or unicodedata.normalize("NFD", part)
        return re.escape(part) if other == part else f"(?:{re.escape(part)}|{other})"

    words = ("".join(map(either_form, re.findall("ss|.", word))) for word in text.split())
    return f"{_SPACE}+".join(words)


def _answers(model: Model, X: Operand) -> dict[str, Operand]:
    """From the model's features to its outputs, by name. The prediction comes first."""
    function = model.function
    if isinstance(function.kernel, GivenKernel):
        raise ValueError("Only a model with a built-in kernel can be exported to ONNX.")
    features = X
    for step in model.transforms:
        X = _traced(step, X)
    if function.kernel.is_linear or not len(model.support):
        decisions = X @ as_dense(function.weights()).T + function.intercepts
    elif 8 * math.prod(function.vectors.shape) >= _MOST_BYTES:
        raise ValueError(
            "As a dense matrix, the model's vectors exceed ONNX's limit of 2 GB. Compress the "
            "model first, or predict with svmtune.serve."
        )
    else:
        values = function.kernel.between(X, as_dense(function.vectors))
        decisions = values @ function.by_pair() + function.intercepts
    if model.trend is not None:
        decisions = decisions + features @ model.trend[:, None]
    match model.output:
        case Values(is_logarithm, low, high) as output:
            values = np.exp(decisions) if is_logarithm else decisions
            return {"value": (values.clip(low, high) if output.is_bounded else values).reshape(-1)}
        case Targets(units):
            return {"value": decisions * units}
        case Indicators(_, calibration, preferences):
            more = {}
            if calibration:
                log_odds = decisions * calibration.slopes + calibration.offsets
                more["probabilities"] = 1 / (1 + np.exp(-log_odds))
                decisions = log_odds if preferences is None else log_odds + preferences
            return {"label": (decisions > 0).cast(_INT64), "decision": decisions, **more}
        case Inliers():
            decisions = decisions.reshape(-1)
            return {"label": (2 * (decisions >= 0).cast() - 1).cast(_INT64), "decision": decisions}
    return _of_classes(model.output, decisions, break_ties=model.breaks_ties)


def _traced(step: Transform, X: Tensor) -> Tensor:
    """The transform's own `apply` writes its nodes."""
    try:
        if isinstance(found := step.apply(X), Tensor):
            return found
        raise TypeError("its result does not come from its rows")
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"The model's {step.kind!r} transform cannot be exported to ONNX: {error}. Predict "
            "with svmtune.serve instead."
        ) from error


def _of_classes(output: Classes, decisions: Operand, *, break_ties: bool) -> dict[str, Operand]:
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
        places = (scores > 0).cast(_INT64)
    else:
        places = ranking.then("ArgMax", axis=1, keepdims=0)
    label = places.graph.node("Gather", _labels_of(output), places)
    return {"label": label, "decision": scores, **more}


def _labels_of(output: Classes) -> Labels:
    """The labels as int64, float64, booleans or text."""
    labels = np.array(output.labels.tolist())
    return labels if labels.dtype.kind in "bif" else labels.astype(str).astype(object)


def _coupled(for_second: Operand, count: int) -> Operand:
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
