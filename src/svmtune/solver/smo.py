"""Sequential minimal optimisation, with the second-order choice of pairs of Fan, Chen and Lin.

A step makes two passes over the block, and both vectorise because neither branches. Bounds enter
as additive masks of 0 or minus infinity. Each argmax is an integer maximum: non-negative floats
order as their bit patterns do, and the lowest bits are given over to the index.
"""

from typing import NamedTuple, SupportsFloat

import numpy as np

from svmtune.runtime.arrays import Floats, Indices, Mask
from svmtune.runtime.compiled import borrowing, fused, index, inner, vectorised
from svmtune.solver.stored import Entries, fill_row

# Blocks are padded with fixed variables to whole vectors, so that no loop has a scalar tail.
_PADDING = 32

LARGEST_BLOCK = 4096
_INDEX_BITS = np.int32(LARGEST_BLOCK - 1)
_FLATTEST = 1e-12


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


@inner
@fused
def _bits(value: SupportsFloat) -> np.int32:
    return np.float32(value).view(np.int32)


@inner
@fused
def _key(value: SupportsFloat, place: int) -> np.int32:
    return np.int32((_bits(value) & ~_INDEX_BITS) | np.int32(place))


@inner
@borrowing
@fused
def smo(block: Block, tol: float, max_steps: int, side: int) -> tuple[int, float]:
    """Step until the block's gap is within `tol`. Returns the steps and the least curvature met.

    A `side` of 1 moves only the variables above zero, -1 only those below, and 0 all.
    """
    kernel, diagonal, residual = block.kernel, block.diagonal, block.residual
    beta, lower, upper, gathered = block.beta, block.lower, block.upper, block.gathered
    size, real = len(beta), residual.dtype.type
    # The unit keeps a pair's gain inside float32's range, whatever the kernel's and target's are.
    zero, flattest, unit = real(0), real(_FLATTEST * block.scale), real(np.sqrt(block.scale) / tol)

    rise_mask, fall_mask = block.masks[0], block.masks[1]
    i, top = index(0), -np.inf
    for k in range(size):
        moves = side != (-1 if upper[k] > 0 else 1)
        rise_mask[k] = 0 if moves & (beta[k] < upper[k]) else -np.inf
        fall_mask[k] = 0 if moves & (beta[k] > lower[k]) else -np.inf
        if residual[k] + rise_mask[k] > top:
            i, top = k, residual[k]

    least_curvature = 0.0
    if top == -np.inf:
        return 0, least_curvature
    for steps in range(max_steps):
        if not gathered[i]:
            gather_row(block, i)
        own_residual, own_diagonal = residual[i], diagonal[i]
        best, widest = np.int32(0), np.int32(0)
        for k in range(size):
            slope = own_residual - residual[k] + fall_mask[k]
            slope = slope if slope > zero else zero
            bend = own_diagonal + diagonal[k] - real(2) * kernel[i, k]
            bend = bend if bend > flattest else flattest
            best = max(best, _key((slope * unit) ** 2 / bend, k))
            widest = max(widest, _bits(slope))
        j = index(best & _INDEX_BITS)
        if widest <= _bits(tol) or residual[j] >= residual[i] + fall_mask[j]:
            return steps, least_curvature
        if not gathered[j]:
            gather_row(block, j)

        curvature = np.float64(diagonal[i]) + diagonal[j] - 2.0 * kernel[i, j]
        least_curvature = min(least_curvature, curvature)
        room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
        step = min((residual[i] - residual[j]) / max(curvature, flattest), min(room_i, room_j))
        beta[i] = upper[i] if step == room_i else beta[i] + step
        beta[j] = lower[j] if step == room_j else beta[j] - step
        rise_mask[i], fall_mask[i] = (0 if beta[i] < upper[i] else -np.inf), 0
        rise_mask[j], fall_mask[j] = 0, (0 if beta[j] > lower[j] else -np.inf)

        # Variable j can now rise, so the largest key measured from its residual is not negative.
        length = real(step)
        level = residual[j] - length * (kernel[i, j] - kernel[j, j])
        best = _key(zero, j)
        for k in range(size):
            updated = residual[k] - length * (kernel[i, k] - kernel[j, k])
            residual[k] = updated
            best = max(best, _key(updated - level + rise_mask[k], k))
        i = index(best & _INDEX_BITS)
    return max_steps, least_curvature
