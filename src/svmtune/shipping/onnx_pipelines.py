"""An estimator of ours as the last step of a Pipeline that skl2onnx converts."""

from typing import Any

import numpy as np
from onnx import numpy_helper
from skl2onnx.common import data_types

from svmtune.shipping.fitted import fitted_svm
from svmtune.shipping.graph import DOUBLE, FLOAT, INT64, STRING, Graph, Tensor, side_by_side
from svmtune.shipping.onnx import from_numbers, graph_answers, output_type


def set_shapes(operator: Any) -> None:
    """As for skl2onnx's own: a value, or a label and then probabilities or else scores."""
    model, (first, *others) = fitted_svm(operator.raw_operator, "skl2onnx")._model, operator.outputs
    real = data_types.DoubleTensorType if _is_double(operator) else data_types.FloatTensorType
    if not others:
        first.type = real([None, model.n_outputs])
        return
    kind, shape = output_type(model, "label")
    first.type = {STRING: data_types.StringTensorType, DOUBLE: real}.get(
        kind, data_types.Int64TensorType
    )(shape)
    others[0].type = real([None, len(getattr(model.output, "labels", ())) or model.n_outputs])


def convert(scope: Any, operator: Any, container: Any) -> None:
    if container.target_opset < 13:
        raise ValueError("svmtune's estimators need a target_opset of at least 13.")
    svm = fitted_svm(operator.raw_operator, "skl2onnx")
    graph, real = (
        Graph(scope.get_unique_operator_name("svm") + "_"),
        DOUBLE if _is_double(operator) else FLOAT,
    )
    X = side_by_side([Tensor(graph, each.full_name).cast() for each in operator.inputs])
    found, n_outputs = graph_answers(svm, from_numbers(svm, X)), svm._model.n_outputs
    if "value" in found:
        outputs = [found["value"].reshape(-1, n_outputs).cast(real)]
    else:
        scores = found.get("probabilities", found["decision"]).reshape(0, -1)
        if len(getattr(svm._model.output, "labels", ())) == 2 and "probabilities" not in found:
            scores = scores * np.array([-1.0, 1.0])
        kind = {STRING: STRING, DOUBLE: real}.get(output_type(svm._model, "label")[0], INT64)
        outputs = [found["label"].cast(kind), scores.cast(real)]
    for tensor, variable in zip(outputs, operator.outputs, strict=True):
        graph.nodes.append(("Identity", [tensor.name], variable.full_name, {}))
    for name, value in graph.constants.items():
        container.initializers.append(numpy_helper.from_array(value, name))
    for kind_of_node, used, made, attributes in graph.nodes:
        container.add_node(kind_of_node, used, made, name=f"{made}_node", **attributes)


def _is_double(operator: Any) -> bool:
    return isinstance(operator.inputs[0].type, data_types.DoubleTensorType)
