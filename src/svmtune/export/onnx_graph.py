"""An ONNX graph, and a stand-in for an array that writes a node for each NumPy operation on it.

This is how a transform's `apply` and a kernel's formula export themselves. Anything that has no
node raises `TypeError` or `AttributeError`, and never gives a graph with other answers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from svmtune.model.transforms import interpolated, with_columns
from svmtune.runtime.arrays import Floats, Indices

_ARITHMETIC: dict[np.ufunc, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.power: "Pow",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.sign: "Sign",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
    np.minimum: "Min",
    np.maximum: "Max",
    np.tanh: "Tanh",
    np.sin: "Sin",
    np.floor: "Floor",
    np.matmul: "MatMul",
}
_COMPARISONS: dict[np.ufunc, str] = {
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.equal: "Equal",
    np.isnan: "IsNaN",
}
_COMPOSED: dict[np.ufunc, Callable[..., Any]] = {
    np.expm1: lambda x: np.exp(x) - 1,
    np.log1p: lambda x: np.log(x + 1),
    np.square: lambda x: x * x,
}


@dataclass
class Graph:
    prefix: str
    """Of every name that it makes up. ONNX asks for names that are identifiers in C."""
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)

    def node(
        self, operator: str, *inputs: object, to_name: str = "", **attributes: Any
    ) -> "Tensor":
        """An input that is no `Tensor` becomes a constant, of float64 unless it is an array."""
        names = [each.name if isinstance(each, Tensor) else self._constant(each) for each in inputs]
        own = f"{self.prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [to_name or own], own, **attributes))
        return Tensor(self, to_name or own, is_bool=operator in _COMPARISONS.values())

    def _constant(self, value: object) -> str:
        array = value if isinstance(value, np.ndarray) else np.array(value, float)
        name = f"{self.prefix}constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name


class Tensor(NDArrayOperatorsMixin):
    """A value in a `Graph`. It has no entries and no shape until the graph runs."""

    def __init__(self, graph: Graph, name: str, *, is_bool: bool = False) -> None:
        self.graph, self.name, self.is_bool = graph, name, is_bool

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", [None])
        operator = _ARITHMETIC.get(ufunc) or _COMPARISONS.get(ufunc)
        if method != "__call__" or options or not (operator or ufunc in _COMPOSED):
            raise TypeError(f"ONNX has no node for this use of np.{ufunc.__name__}")
        numbers = map(_as_numbers, inputs)
        result = self.graph.node(operator, *numbers) if operator else _COMPOSED[ufunc](*numbers)
        if out is None:
            return result
        out.name, out.is_bool = result.name, result.is_bool
        return out

    def __array_function__(
        self, function: Callable[..., object], _: object, arguments: Any, options: dict[str, Any]
    ) -> "Tensor":
        if function not in _FUNCTIONS:
            raise TypeError(f"ONNX has no node for np.{function.__name__}")
        return _FUNCTIONS[function](*arguments, **options)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("it needs the rows' values, which a graph does not have yet")

    __bool__ = __array__

    def __getitem__(self, index: tuple[Any, ...]) -> "Tensor":
        """Along one axis after the first: by a number, a list, a mask, or a slice with an end."""
        *whole, last = index
        if not whole or any(not isinstance(each, slice) or each != slice(None) for each in whole):
            raise TypeError("ONNX can only select whole columns")
        if isinstance(last, slice):
            if last.stop is None or min(last.start or 0, last.stop) < 0:
                raise TypeError("a slice of columns must have an end, and count from the start")
            last = np.arange(last.stop)[last]
        places = np.flatnonzero(last) if np.asarray(last).dtype == bool else np.array(last)
        return self.then("Gather", places.astype(np.int64), axis=len(whole))

    def then(self, operator: str, *others: object, **attributes: Any) -> "Tensor":
        return self.graph.node(operator, self, *others, **attributes)

    def sum(self, axis: int, *, keepdims: bool = False) -> "Tensor":
        axes = np.array([axis], np.int64)
        return self.graph.node("ReduceSum", _as_numbers(self), axes, keepdims=int(keepdims))

    def reshape(self, *shape: int) -> "Tensor":
        return self.then("Reshape", np.array(shape, np.int64))

    def cast(self, kind: int = TensorProto.DOUBLE) -> "Tensor":
        return self.then("Cast", to=kind)

    def clip(self, min: ArrayLike | None = None, max: ArrayLike | None = None) -> "Tensor":
        raised = self if min is None else self.then("Max", _as_numbers(min))
        return raised if max is None else raised.then("Min", _as_numbers(max))


def side_by_side(tensors: Sequence[Tensor]) -> Tensor:
    return tensors[0].graph.node("Concat", *map(_as_numbers, tensors), axis=1)


def _as_numbers(value: Tensor | ArrayLike) -> Tensor | Floats:
    """NumPy converts booleans and integers as needed, and ONNX does not."""
    if isinstance(value, Tensor):
        return value.cast() if value.is_bool else value
    return np.asarray(value, np.float64)


def _where(condition: Tensor, chosen: Tensor | ArrayLike, other: Tensor | ArrayLike) -> Tensor:
    return condition.then("Where", _as_numbers(chosen), _as_numbers(other))


_FUNCTIONS: dict[Callable[..., object], Callable[..., Tensor]] = {
    np.hstack: side_by_side,
    np.where: _where,
    np.clip: Tensor.clip,
    np.sum: Tensor.sum,
}


@with_columns.register
def _with_columns(X: Tensor, columns: Indices, values: Tensor) -> Tensor:
    places = columns.astype(np.int64)[:, None]
    by_column = X.graph.node("Transpose", _as_numbers(values))
    return X.then("Transpose").then("ScatterND", places, by_column).then("Transpose")


def _interpolated(X: Any, knots: Floats, levels: Floats) -> Any:
    """As a sum of ramps, one between each two knots."""
    runs, rises = np.diff(knots), np.diff(levels)
    shares = (X.reshape(-1, len(knots), 1) - knots[:, :-1]) / np.where(runs > 0, runs, 1.0)
    return (shares.clip(0, 1) * rises).sum(axis=2) + levels[:, 0]


interpolated.register(Tensor, _interpolated)
