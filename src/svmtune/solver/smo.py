"""Sequential minimal optimisation, with the second-order choice of pairs of Fan, Chen and Lin.

A step makes two passes over the block, and both vectorise because neither branches. Bounds enter
as additive masks of 0 or minus infinity. Each argmax is an integer maximum: non-negative floats
order as their bit patterns do, and the lowest bits are given over to the index.
"""

from typing import SupportsFloat

import numpy as np

from svmtune.compiled import borrowing, fused, index, inner
from svmtune.solver.block import Block, gather_row

LARGEST_BLOCK = 4096
_INDEX_BITS = np.int32(LARGEST_BLOCK - 1)
_FLATTEST = 1e-12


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
