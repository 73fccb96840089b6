"""A model as an ONNX graph, alone or at the end of a Pipeline."""

from typing import Any

import numpy as np

from svmtune.data.layout import TableLayout
from svmtune.data.treatments import Category
from svmtune.export.onnx_graph import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT64,
    STRING,
    Graph,
    Tensor,
    side_by_side,
)
from svmtune.export.onnx_steps import answers, encoded, labels_of
from svmtune.model.kernels import GivenKernel
from svmtune.model.model import Model
from svmtune.model.output import Classes
from svmtune.runtime.arrays import is_sparse

# Each is an operator set and its file format. Only matching text needs the newer.
_VERSIONS, _VERSIONS_FOR_TEXT = (17, 8), (20, 9)
_LABEL_TYPES = {"b": BOOL, "i": INT64, "f": DOUBLE, "O": STRING}


def as_onnx(model: Model) -> Any:
    """The model as an `onnx.ModelProto`. docs/shipping.md lists its inputs and outputs."""
    try:
        from onnx import helper, numpy_helper
    except ImportError:
        raise ImportError(
            'Exporting to ONNX needs the onnx package: pip install "svmtune[onnx]".'
        ) from None
    graph, layout = Graph(), model.layout
    columns = layout.features if isinstance(layout, TableLayout) else []
    has_header = isinstance(layout, TableLayout) and layout.has_header
    if has_header or any(isinstance(one, Category) for one in columns):
        inputs = [
            (one.name, STRING if isinstance(one, Category) else DOUBLE, [None, 1])
            for one in columns
        ]
        X = side_by_side([encoded(one, Tensor(graph, one.name)) for one in columns])
    else:
        inputs = [("X", DOUBLE, [None, len(columns) or model.n_features])]
        X = from_numbers(model, Tensor(graph, "X"))

    outputs, taken = [], {name for name, _, _ in inputs}
    for name, tensor in graph_answers(model, X).items():
        outputs.append((title := name + "_" * (name in taken), *output_type(model, name)))
        graph.nodes.append(("Identity", [tensor.name], title, {}))
    nodes = [
        helper.make_node(operator, used, [made], **attributes)
        for operator, used, made, attributes in graph.nodes
    ]
    taken_in, given_out = (
        [helper.make_tensor_value_info(*end) for end in side] for side in (inputs, outputs)
    )
    constants = [numpy_helper.from_array(value, name) for name, value in graph.constants.items()]
    has_text = any(kind == STRING for _, kind, _ in inputs)
    opset, ir_version = _VERSIONS_FOR_TEXT if has_text else _VERSIONS
    return helper.make_model(
        helper.make_graph(nodes, "svm", taken_in, given_out, constants),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=ir_version,
        producer_name="svmtune",
    )


def from_numbers(model: Model, X: Tensor) -> Any:
    """The model's features, from one matrix that has its raw columns side by side."""
    if not isinstance(layout := model.layout, TableLayout):
        rows = model.typical_rows
        if is_sparse(rows) or not rows.size:
            return X
        return X.then("IsNaN").then("Where", np.median(rows, axis=0), X)
    if any(isinstance(column, Category) for column in layout.features):
        raise ValueError("This model encodes text itself, so export it with svmtune.to_onnx.")
    return side_by_side([encoded(column, X[:, [k]]) for k, column in enumerate(layout.features)])


def graph_answers(model: Model, X: Any) -> dict[str, Any]:
    if isinstance(model.function.kernel, GivenKernel):
        raise ValueError("Only a model with a built-in kernel can be exported to ONNX.")
    return answers(model, X, break_ties=model.breaks_ties)


def output_type(model: Model, name: str) -> tuple[int, list[int | None]]:
    """The type and the shape of one of the graph's outputs."""
    if not isinstance(model.output, Classes):
        return INT64 if name == "label" else DOUBLE, [None, model.n_outputs][
            : 1 + (model.n_outputs > 1)
        ]
    count = len(model.output.labels)
    if name == "label":
        return _LABEL_TYPES[labels_of(model.output).dtype.kind], [None]
    return DOUBLE, [None] if name == "decision" and count == 2 else [None, count]


def set_shapes(model: Model, operator: Any) -> None:
    """As for skl2onnx's own: a value, or a label and then probabilities or else scores."""
    from skl2onnx.common import data_types

    first, *others = operator.outputs
    real = data_types.DoubleTensorType if _is_double(operator) else data_types.FloatTensorType
    if not others:
        first.type = real([None, model.n_outputs])
        return
    kind, shape = output_type(model, "label")
    first.type = {STRING: data_types.StringTensorType, DOUBLE: real}.get(
        kind, data_types.Int64TensorType
    )(shape)
    others[0].type = real([None, len(getattr(model.output, "labels", ())) or model.n_outputs])


def convert(model: Model, scope: Any, operator: Any, container: Any) -> None:
    """Add the model's nodes to a graph that skl2onnx is building."""
    from onnx import numpy_helper

    if container.target_opset < 13:
        raise ValueError("svmtune's estimators need a target_opset of at least 13.")
    graph, real = (
        Graph(scope.get_unique_operator_name("svm") + "_"),
        DOUBLE if _is_double(operator) else FLOAT,
    )
    X = side_by_side([Tensor(graph, each.full_name).cast() for each in operator.inputs])
    found, n_outputs = graph_answers(model, from_numbers(model, X)), model.n_outputs
    if "value" in found:
        outputs = [found["value"].reshape(-1, n_outputs).cast(real)]
    else:
        scores = found.get("probabilities", found["decision"]).reshape(0, -1)
        if len(getattr(model.output, "labels", ())) == 2 and "probabilities" not in found:
            scores = scores * np.array([-1.0, 1.0])
        kind = {STRING: STRING, DOUBLE: real}.get(output_type(model, "label")[0], INT64)
        outputs = [found["label"].cast(kind), scores.cast(real)]
    for tensor, variable in zip(outputs, operator.outputs, strict=True):
        graph.nodes.append(("Identity", [tensor.name], variable.full_name, {}))
    for name, value in graph.constants.items():
        container.initializers.append(numpy_helper.from_array(value, name))
    for kind_of_node, used, made, attributes in graph.nodes:
        container.add_node(kind_of_node, used, made, name=f"{made}_node", **attributes)


def _is_double(operator: Any) -> bool:
    from skl2onnx.common import data_types

    return isinstance(operator.inputs[0].type, data_types.DoubleTensorType)
