"""Kernels that the user computes: a precomputed matrix, or a function of two sets of rows."""

import numpy as np
from scipy import sparse

from svmtune.arrays import Features, Floats
from svmtune.kernels.formulas import Kernel
from svmtune.kernels.stored import Entries, StoredMatrix

_ASYMMETRY = 1e-5


def given_values(kernel: Kernel, rows: Features, columns: Features) -> Floats:
    """K[rows, columns]. A precomputed kernel's rows are those values already."""
    if kernel.function is None:
        return np.asarray(rows)
    shape = rows.shape[0], columns.shape[0]
    returned: Features = kernel.function(rows, columns) if all(shape) else np.empty(shape)
    values = np.asarray(returned.toarray() if sparse.issparse(returned) else returned, np.float64)
    if values.shape != shape:
        raise ValueError(
            f"The kernel function must return a matrix of shape {shape}; got {values.shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError("The kernel function returned NaN or infinity.")
    return values


def given_matrix(kernel: Kernel, X: Features, memory: int) -> StoredMatrix:
    needed = 2 * 8 * X.shape[0] ** 2
    if kernel.function is not None and needed > memory:
        raise ValueError(
            f"A kernel function's matrix on {X.shape[0]:,} rows needs {needed / 2**20:,.0f} MB, "
            "which is over the memory limit. Raise memory_limit, or use a built-in kernel."
        )
    given = given_values(kernel, X, X)
    values = np.subtract(given, given.T, order="C")
    bound = float(max(given.max(), -given.min()))
    if values.max() > _ASYMMETRY * bound:
        raise ValueError(
            "The kernel matrix of the training rows must be symmetric, and this one is not."
        )
    values *= -0.5
    values += given
    return StoredMatrix(Entries.filled(values), bound)
