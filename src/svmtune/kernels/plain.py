"""Inner products and distances by NumPy's operations alone.

The rows may be anything that acts like an array, so the same formulas also write an ONNX graph.
"""

from typing import Any

import numpy as np

from svmtune.arrays import Floats


def expm1(x: Any) -> Any:
    """`exp(x) - 1`. Compiled code gets the version in `exponential.py`."""
    return np.expm1(x)


def pairwise(rows: Any, vectors: Floats, power: int, *, by_differences: bool = False) -> Any:
    """Of shape (rows, vectors): inner products if `power` is 0, and otherwise distances."""
    if not power:
        return rows @ vectors.T
    if power == 1 or by_differences:
        gaps = (abs(rows[:, [k]] - vectors[:, k]) for k in range(vectors.shape[1]))
        return sum(gap if power == 1 else gap * gap for gap in gaps)
    rows, vectors = rows - centre_of(vectors), vectors - centre_of(vectors)
    norms = (rows * rows).sum(axis=1, keepdims=True)
    return np.maximum(rows @ (-2 * vectors.T) + (vectors * vectors).sum(axis=1) + norms, 0.0)


def centre_of(vectors: Floats) -> Floats:
    """A middle value of each column. Distances from there lose the least to rounding."""
    sample = np.sort(vectors[:: len(vectors) // 100 + 1], axis=0)
    return np.asarray(sample[len(sample) // 2])
