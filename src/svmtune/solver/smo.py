"""Sequential minimal optimisation (SMO) on a working set, and the choice of that set.

A point is optimal when no variable that can rise has a larger residual than one that can fall.
Pairs are chosen by the second-order rule of Fan, Chen and Lin.

A step makes two passes over the block, and both vectorise because neither branches. Bounds enter
as additive masks of 0 or minus infinity. Each argmax is an integer maximum: non-negative floats
order as their bit patterns do, and the lowest bits are given over to the index.
"""

from typing import NamedTuple, SupportsFloat

import numpy as np

from svmtune.runtime.arrays import Floats, Indices, Mask
from svmtune.runtime.compiled import borrowing, brief, fused, index, inner, vectorised
from svmtune.solver.matrices import Entries, fill_row

_BISECTIONS = 24
# Where the bounds sum to zero, as balanced weights make them, rounding leaves one variable just
# inside its bound. Counted as free, it would set the bias by the class counts alone.
INSIDE = 1 - 1e-10

# Blocks are padded with fixed variables to whole vectors, so that no loop has a scalar tail.
_PADDING = 32

LARGEST_BLOCK = 4096
_INDEX_BITS = np.int32(LARGEST_BLOCK - 1)
_FLATTEST = 1e-12


@brief
@borrowing
@vectorised
def extremes(beta: Floats, residual: Floats, lower: Floats, upper: Floats) -> tuple[float, float]:
    """The largest residual that can rise and the smallest that can fall: the gap's two ends."""
    top, bottom = -np.inf, np.inf
    for k in range(len(beta)):
        top = max(top, residual[k] if beta[k] < upper[k] else -np.inf)
        bottom = min(bottom, residual[k] if beta[k] > lower[k] else np.inf)
    return top, bottom


@brief
@borrowing
@vectorised
def bias_of(beta: Floats, residual: Floats, lower: Floats, upper: Floats) -> float:
    """The free variables' mean residual or, with none, the middle of the feasible interval."""
    total, count, top, bottom = 0.0, 0, -np.inf, np.inf
    for k in range(len(beta)):
        can_rise = beta[k] < upper[k] * INSIDE
        can_fall = beta[k] > lower[k] * INSIDE
        total += residual[k] if can_rise & can_fall else 0.0
        count += can_rise & can_fall
        top = max(top, residual[k] if can_rise else -np.inf)
        bottom = min(bottom, residual[k] if can_fall else np.inf)
    if count:
        return total / count
    if top > -np.inf and bottom < np.inf:
        return (top + bottom) / 2
    # With one class only, as in an unlucky fold, the interval has one end.
    return top if top > -np.inf else bottom if bottom < np.inf else 0.0


@vectorised
def choose_working_set(
    beta: Floats, residual: Floats, lower: Floats, upper: Floats, extra: int, most: int
) -> Indices:
    """The free variables and, on each side, about `extra` of the most violating others.

    If `most` leaves no room for those, the free variables compete with the others.
    """
    size = len(beta)
    chosen = np.empty(size, np.bool_)
    n_free = 0
    for k in range(size):
        chosen[k] = (lower[k] < beta[k]) & (beta[k] < upper[k])
        n_free += chosen[k]
    # Gathering costs the square of the set's size, so a large set should take in more at a time.
    extra = min(max(extra, n_free // 6), (most - n_free) // 2)
    if n_free > most - most // 16:
        extra = most // 2
        for k in range(size):
            chosen[k] = False

    keenness = np.empty(size)
    for k in range(size):
        keenness[k] = residual[k] if (beta[k] < upper[k]) & ~chosen[k] else -np.inf
    _choose_largest(keenness, extra, chosen)
    for k in range(size):
        keenness[k] = -residual[k] if (beta[k] > lower[k]) & ~chosen[k] else -np.inf
    _choose_largest(keenness, extra, chosen)

    members = np.empty(size, np.int64)
    count = 0
    for k in range(size):
        members[count] = k
        count += chosen[k]
    return members[:count]


@inner
@borrowing
@vectorised
def _choose_largest(keys: Floats, count: int, chosen: Mask) -> None:
    """Mark about `count` of the largest finite keys, the very largest among them."""
    low, high, best = np.inf, -np.inf, 0
    for k in range(len(keys)):
        low = min(low, keys[k] if keys[k] > -np.inf else np.inf)
        if keys[k] > high:
            high, best = keys[k], k
    if high == -np.inf:
        return
    # At most `count` keys lie above `high`; `low` admits at least that many, or all there are.
    above = 0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        found = 0
        for k in range(len(keys)):
            found += keys[k] > middle
        if found > count:
            low = middle
        else:
            high, above = middle, found
        if 8 * above >= 7 * count:
            break
    for k in range(len(keys)):
        chosen[k] |= keys[k] > high
    chosen[best] = True
    if 8 * above < 7 * count:  # The rest are ties.
        for k in range(len(keys)):
            if above + 1 < count and keys[k] >= low and not chosen[k]:
                chosen[k] = True
                above += 1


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
