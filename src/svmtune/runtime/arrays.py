"""Names for the kinds of array that the package passes around, and helpers that need NumPy only."""

import math
from collections.abc import Sequence
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray


class _Deferred:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # Tools that look a module over must not import this one.
            raise AttributeError(attribute)
        setattr(self, attribute, value := getattr(import_module(self._name), attribute))
        return value


def deferred(name: str) -> Any:
    """A library that is slow to import or optional. It is imported when it is first used."""
    return _Deferred(name)


sparse = deferred("scipy.sparse")

Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Labels: TypeAlias = NDArray[Any]
Selection: TypeAlias = Indices | Mask | slice

Features: TypeAlias = Any
"""A float64 matrix with one sample a row: a NumPy array, or a SciPy matrix in CSR form."""


def is_frame(X: object) -> bool:
    """Whether it is a table of pandas, polars, Arrow or their like, without importing any."""
    return (hasattr(X, "__arrow_c_stream__") or hasattr(X, "iloc")) and hasattr(X, "columns")


def is_sparse(X: object) -> bool:
    """Whether it is a SciPy sparse matrix, without importing SciPy."""
    return hasattr(X, "tocsr")


def has_no_rows(X: object) -> bool:
    """Whether an array, a frame or a list is empty. Dask probes with an array of shape (0, 0)."""
    return not X if isinstance(X, list) else getattr(X, "shape", ())[:1] == (0,)


def as_dense(X: Features) -> Floats:
    return np.asarray(X.toarray() if is_sparse(X) else X)


def stacked(pieces: Sequence[Features]) -> Features:
    """The pieces one above the other, sparse if the first is."""
    return sparse.vstack(pieces, "csr") if is_sparse(pieces[0]) else np.concatenate(pieces)


def side_by_side(left: Features, right: Floats) -> Features:
    """Sparse if the left is."""
    return sparse.hstack([left, right], "csr") if is_sparse(left) else np.hstack([left, right])


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike, alignment: int) -> Floats:
    """An empty array that starts at a multiple of `alignment` bytes, with room up to another."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + 2 * alignment, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % alignment)


def even_slices(total: int, most: int) -> list[slice]:
    """Cut `range(total)` into the fewest slices of at most `most`, all about equally long."""
    count = -(-total // most)
    return [slice(total * k // count, total * (k + 1) // count) for k in range(count)]
