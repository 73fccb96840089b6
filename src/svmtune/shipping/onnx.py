"""`to_onnx`: a whole model, from raw columns to answers, as an ONNX graph."""

from typing import Any

import numpy as np

from svmtune.arrays import is_sparse
from svmtune.kernels.given import GivenKernel
from svmtune.shipping.fitted import fitted_svm
from svmtune.shipping.graph import BOOL, DOUBLE, INT64, STRING, Graph, Tensor, side_by_side
from svmtune.shipping.onnx_steps import answers, encoded, labels_of
from svmtune.svm.model import Model
from svmtune.svm.output import Classes
from svmtune.tables.layout import TableLayout
from svmtune.tables.treatments import Category

# Each is an operator set and its file format. Only matching text needs the newer.
_VERSIONS, _VERSIONS_FOR_TEXT = (17, 8), (20, 9)
_LABEL_TYPES = {"b": BOOL, "i": INT64, "f": DOUBLE, "O": STRING}


def to_onnx(model: Any) -> Any:
    """A fitted estimator as an `onnx.ModelProto`. docs/shipping.md lists its inputs and outputs."""
    try:
        from onnx import helper, numpy_helper
    except ImportError:
        raise ImportError(
            'Exporting to ONNX needs the onnx package: pip install "svmtune[onnx]".'
        ) from None
    svm, graph = fitted_svm(model, "to_onnx"), Graph()
    layout = getattr(svm, "layout_", None)
    columns = layout.features if isinstance(layout, TableLayout) else []
    if getattr(layout, "has_header", False) or any(isinstance(one, Category) for one in columns):
        inputs = [
            (one.name, STRING if isinstance(one, Category) else DOUBLE, [None, 1])
            for one in columns
        ]
        X = side_by_side([encoded(one, Tensor(graph, one.name)) for one in columns])
    else:
        inputs = [("X", DOUBLE, [None, len(columns) or svm._model.n_features])]
        X = from_numbers(svm, Tensor(graph, "X"))

    outputs, taken = [], {name for name, _, _ in inputs}
    for name, tensor in graph_answers(svm, X).items():
        outputs.append((title := name + "_" * (name in taken), *output_type(svm._model, name)))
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


def from_numbers(svm: Any, X: Tensor) -> Any:
    """The model's features, from one matrix that has its raw columns side by side."""
    if not isinstance(layout := getattr(svm, "layout_", None), TableLayout):
        rows = svm._model.typical_rows
        if is_sparse(rows) or not rows.size:
            return X
        return X.then("IsNaN").then("Where", np.median(rows, axis=0), X)
    if any(isinstance(column, Category) for column in layout.features):
        raise ValueError("This model encodes text itself, so export it with svmtune.to_onnx.")
    return side_by_side([encoded(column, X[:, [k]]) for k, column in enumerate(layout.features)])


def graph_answers(svm: Any, X: Any) -> dict[str, Any]:
    if isinstance(svm._model.function.kernel, GivenKernel):
        raise ValueError("Only a model with a built-in kernel can be exported to ONNX.")
    return answers(svm._model, X, break_ties=getattr(svm, "break_ties", False))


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
