"""LIBSVM's form of a precomputed kernel.

Index 0 of a training row is its serial number, from 1. Index j of any row is its kernel value with
the training row whose serial number is j. A model keeps only its vectors' serial numbers.
"""

import numpy as np
from scipy.sparse import csr_matrix

from svmtune import limits
from svmtune.arrays import Floats, Indices


def serial_numbers(rows: csr_matrix) -> Floats:
    return np.asarray(rows[:, [0]].toarray().ravel())


def are_serial_numbers(numbers: Floats, highest: int = limits.MAX_FEATURE_INDEX) -> bool:
    return bool(((numbers >= 1) & (numbers <= highest) & (numbers % 1 == 0)).all())


def as_vectors(numbers: Indices) -> csr_matrix:
    return csr_matrix(numbers[:, None].astype(np.float64))


def training_matrix(rows: csr_matrix, name: str) -> tuple[Floats, Indices]:
    """The square matrix of these rows, and their serial numbers. They may be a larger set's."""
    numbers, highest = serial_numbers(rows), rows.shape[1] - 1
    if not are_serial_numbers(numbers, highest):
        raise ValueError(
            f"{name}: with a precomputed kernel each row needs a serial number at index 0, as in "
            f"0:7, from 1 to the highest index, which is {highest:,}"
        )
    columns = numbers.astype(np.intp)
    return rows[:, columns].toarray(), columns
