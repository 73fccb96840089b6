"""A stand-in for an array that records NumPy's operations on it as the nodes of an ONNX graph."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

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
