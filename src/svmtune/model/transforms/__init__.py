"""The steps between raw rows and the rows that a kernel sees, and helpers for writing one.

To add a transform, write its class in a module of this package, and name it in `Params.recipe`.
Saving, loading with its checks, serving and the ONNX export all follow from the class:

    @dataclass(frozen=True)
    class Logarithms(Transform):
        columns: Columns
        units: Annotated[Floats, Shape("columns", positive=True)]

        kind = "logarithms"

        @classmethod
        def fit(cls, X, setting, examples):
            columns = np.flatnonzero(as_dense(X.min(axis=0)) > 0)
            return cls(columns, dense_columns(X, columns).mean(axis=0))

        def apply(self, X):
            values = np.maximum(dense_columns(X, self.columns), 0) / self.units
            return with_columns(X, self.columns, np.log1p(values))
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import singledispatch
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated, Any, ClassVar, Self, TypeAlias, get_args, get_type_hints

import numpy as np

from svmtune.runtime.arrays import Features, Floats, Indices, Labels, Mask, is_sparse, sparse

Plane = tuple[Floats, Floats]
"""Linear functions of the features: weights of shape (functions, features), and intercepts."""

_DTYPES: dict[object, type] = {Floats: np.float64, Indices: np.int64, Mask: np.bool_}
_SINGLE_TYPES = (int, float, bool, str)
_KINDS: dict[str, type["Transform"]] = {}


class Shape:
    """Annotates an array with what a model file must hold for it.

    Axes of the same name have the same length, and "features" is the width of the transform's
    input. With `are_columns`, the values are increasing column numbers of that input.
    """

    def __init__(
        self,
        *axes: str,
        finite: bool = True,
        positive: bool = False,
        rising: bool = False,
        are_columns: bool = False,
    ) -> None:
        self.axes, self.finite = axes, finite
        self.positive, self.rising, self.are_columns = positive, rising, are_columns


Columns: TypeAlias = Annotated[Indices, Shape("columns", are_columns=True)]


@dataclass(frozen=True)
class Examples:
    """What `fit` may know of its rows, besides their features."""

    weights: Floats | None = None
    """The rows' weights, if they differ."""
    y: Labels | None = None
    """Only for a transform that `uses_labels`: the targets, or each row's class number."""
    n_classes: int = 0
    """It is 0 if the targets are not classes."""


@dataclass(frozen=True)
class Stored:
    """A frozen dataclass that a model file stores field by field.

    A field is an int, a float, a bool, a str, or an array that is annotated with its `Shape`.
    """

    kind: ClassVar[str]
    """Its name in a model file."""

    def is_valid(self, width: int) -> bool:
        """Any check of a model file's values that `Shape` cannot state."""
        return True

    @classmethod
    def stored_fields(cls) -> dict[str, tuple[type, Shape | None]]:
        """For each field: an array's dtype and shape, or a single value's type and None."""
        hints, found = get_type_hints(cls, include_extras=True), {}
        for name in (field.name for field in fields(cls)):
            kind, shape, *_ = get_args(hints[name]) or (hints[name], None)
            if not (kind in _DTYPES if isinstance(shape, Shape) else hints[name] in _SINGLE_TYPES):
                raise TypeError(
                    f"A model file cannot hold {cls.__name__}.{name}. Make it an int, a float, a "
                    "bool or a str, or Floats, Indices or Mask annotated with a Shape."
                )
            found[name] = _DTYPES.get(kind, kind), shape
        return found

    def stored(self) -> dict[str, Any]:
        """Its entry in a model file."""
        return {"kind": self.kind} | {
            name: getattr(self, name) if shape else kind(getattr(self, name))
            for name, (kind, shape) in self.stored_fields().items()
        }


@dataclass(frozen=True)
class Transform(Stored, ABC):
    """Its fields are what it has learned."""

    uses_labels: ClassVar[bool] = False
    """If so, a cross-validation fits it again in each fold."""
    is_affine: ClassVar[bool] = False
    """Whether it only shifts and stretches each feature. If so, it has `plane_before`."""

    def __init_subclass__(cls) -> None:
        other = _KINDS.setdefault(cls.kind, cls)
        if repr(other) != repr(cls):  # A module may be reloaded.
            raise TypeError(
                f"{cls.__name__} needs another kind: {other.__name__} has {cls.kind!r}."
            )

    @classmethod
    def fit(cls, X: Features, setting: Any, examples: Examples) -> Self:
        """From rows that have been through the earlier transforms, and the recipe's `setting`.

        One that needs compiled code to learn is fitted in `training`, as `Embedding` is.
        """
        raise NotImplementedError

    @abstractmethod
    def apply(self, X: Features) -> Features:
        """Dense and sparse rows must give the same values, and X must not be changed.

        The ONNX export traces the dense case, which may use arithmetic, comparisons, `@`,
        `X[:, columns]`, NumPy's common functions of each entry, `clip`, `sum`, `np.where`,
        `np.hstack`, and `dense_columns`, `with_columns` and `interpolated`.
        """

    @property
    def is_idle(self) -> bool:
        """Whether it found nothing to do, and so is left out of the model."""
        return False

    def width_after(self, width: int) -> int:
        return width

    def plane_before(self, plane: Plane) -> Plane:
        """A plane on its output, as one on its input."""
        raise NotImplementedError


def transform_kinds() -> dict[str, type[Transform]]:
    """Every transform's class by its `kind`. Importing a module registers those in it."""
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return _KINDS


def transformed(X: Features, transforms: Sequence[Transform]) -> Features:
    for transform in transforms:
        X = transform.apply(X)
    return X


def dense_columns(X: Features, columns: Indices) -> Floats:
    """A dense copy of these columns."""
    chosen: Floats = X[:, columns].toarray() if is_sparse(X) else X[:, columns]
    return chosen


@singledispatch
def with_columns(X: Features, columns: Indices, values: Floats) -> Features:
    """A copy of X in which `columns` hold `values`. A sparse X stays sparse."""
    X = X.copy()
    if not is_sparse(X):
        X[:, columns] = values
        return X
    X.data[np.isin(X.indices, columns)] = 0
    starts = np.arange(X.shape[0] + 1) * len(columns)
    return X + sparse.csr_matrix((values.ravel(), np.tile(columns, X.shape[0]), starts), X.shape)


@singledispatch
def interpolated(X: Floats, knots: Floats, levels: Floats) -> Floats:
    """`np.interp` of each column, with its own row of `knots` and of `levels`."""
    found = np.empty(X.shape, order="F")
    for k in range(X.shape[1]):
        found[:, k] = np.interp(X[:, k], knots[k], levels[k])
    return found


def filled_cells(X: Features) -> Indices:
    """The number of non-zeros in each column."""
    if is_sparse(X):
        return np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
    return np.asarray(np.count_nonzero(X, axis=0))


def column_moments(X: Features, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """The means and the variances, with a weight for each row."""
    if not is_sparse(X):
        mean = np.average(X, axis=0, weights=weights)
        squares = np.square(gaps := X - mean, out=gaps)
        return mean, squares.mean(axis=0) if weights is None else weights @ squares / weights.sum()
    total = X.shape[0] if weights is None else weights.sum()
    own = 1.0 if weights is None else weights.repeat(np.diff(X.indptr))

    def mean_over_entries(values: Floats) -> Floats:
        return np.asarray(np.bincount(X.indices, own * values, X.shape[1]) / total)

    mean = mean_over_entries(X.data)
    has_zeros = np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0]
    zeros = has_zeros * (1 - mean_over_entries(np.ones(X.nnz))).clip(0)
    return mean, mean_over_entries((X.data - mean[X.indices]) ** 2) + zeros * mean**2


def column_variances(X: Features) -> Floats:
    return column_moments(X)[1]
