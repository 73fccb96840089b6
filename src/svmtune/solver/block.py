"""A working set's own small problem, gathered into contiguous arrays."""

from typing import NamedTuple

import numpy as np

from svmtune.arrays import Floats, Indices, Mask
from svmtune.compiled import borrowing, index, inner, vectorised
from svmtune.kernels.stored import Entries, fill_row

# Blocks are padded with fixed variables to whole vectors, so that no loop has a scalar tail.
_PADDING = 32


class Block(NamedTuple):
    matrix: Entries
    rows: Indices
    kernel: Floats
    """matrix[rows][:, rows]. A row of it is valid only once `gathered` says so."""
    gathered: Mask
    diagonal: Floats
    residual: Floats
    """In the matrix's precision, less an estimate of the bias."""
    masks: Floats
    """Room for SMO, of shape (2, size)."""
    beta: Floats
    lower: Floats
    upper: Floats
    scale: float
    """The size of the kernel's values, against which small means small."""


@inner
@vectorised
def gather_block(
    matrix: Entries,
    rows: Indices,
    members: Indices,
    beta: Floats,
    residual: Floats,
    lower: Floats,
    upper: Floats,
    bias: float,
    scale: float,
) -> Block:
    size = (len(members) + _PADDING - 1) // _PADDING * _PADDING
    block = Block(
        matrix,
        np.empty(size, np.uint32),
        np.empty((size, size), matrix.values.dtype),
        np.empty(size, np.bool_),
        np.empty(size, matrix.values.dtype),
        np.empty(size, matrix.values.dtype),
        np.empty((2, size), matrix.values.dtype),
        np.empty(size),
        np.empty(size),
        np.empty(size),
        scale,
    )
    for k in range(size):
        member = members[min(k, len(members) - 1)]
        block.rows[k], block.gathered[k] = rows[member], False
        block.diagonal[k] = matrix.diagonal[rows[member]]
        block.residual[k] = residual[member] - bias
        block.beta[k], block.lower[k], block.upper[k] = beta[member], lower[member], upper[member]
        if k >= len(members):
            block.lower[k] = block.upper[k] = beta[member]
    return block


@inner
@borrowing
@vectorised
def gather_row(block: Block, i: int) -> None:
    """Most of a working set never moves, so a row is fetched when its variable first does."""
    values, rows, kernel = block.matrix.values, block.rows, block.kernel
    source = index(rows[i])
    fill_row(block.matrix, source)
    for k in range(len(rows)):
        kernel[i, k] = values[source, rows[k]]
    block.gathered[i] = True
