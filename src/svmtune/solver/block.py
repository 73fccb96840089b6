"""Solves a block of variables by sequential minimal optimisation (SMO) and by Newton steps.

A point is optimal when no variable that can rise has a larger residual than one that can fall.
Pairs are chosen by the second-order rule of Fan, Chen and Lin.

A step of SMO makes two passes over the block, and both vectorise because neither branches. Bounds
enter as additive masks of 0 or minus infinity. Each argmax is an integer maximum over floats' bit
patterns, whose lowest bits are given over to the index. The patterns grow about as the floats'
logarithms do, so a pair's gain, slope^2 / bend, is ranked without a division.

Newton's method cures a large C, where SMO zigzags. The free variables' Hessian is factorised once,
as L L'. In the coordinates L' beta the objective is round, so the Newton step under linear
constraints is a projection of the gradient. The first constraints keep the sums; each variable that
reaches a bound adds another, at a cost that is quadratic, not cubic, in the free variables.
"""

from typing import NamedTuple

import numpy as np

from svmtune.runtime.arrays import Floats, Indices, Mask
from svmtune.runtime.compiled import borrowing, empty, fused, high_bits, index, inner, vectorised
from svmtune.solver.matrices import Entries, fill_row

LARGEST_BLOCK = 4096
_INDEX_BITS, _LOWEST = np.int32(LARGEST_BLOCK - 1), np.int32(-(2**31))
_FLATTEST = 1e-12
# LLVM would count a loop's places in 64 bits, and then work out the keys in those too.
_PLACES = np.arange(LARGEST_BLOCK, dtype=np.int32)


class Block(NamedTuple):
    """A working set, in contiguous arrays. Places that hold no member have no room to move."""

    matrix: Entries
    rows: Indices
    kernel: Floats
    """matrix[rows][:, rows]. A row of it is valid only once `gathered` says so."""
    is_whole_matrix: bool
    """If so, `kernel` is the matrix's own values, and nothing is copied."""
    gathered: Mask
    diagonal: Floats
    residual: Floats
    """In the matrix's precision, less an estimate of the bias."""
    masks: Floats
    """Room for SMO, of shape (2, size)."""
    beta: Floats
    lower: Floats
    upper: Floats


@inner
@borrowing
@fused
def gather_row(block: Block, i: int) -> None:
    """Most of a working set never moves, so a row is fetched when its variable first does."""
    values, rows, kernel = block.matrix.values, block.rows, block.kernel
    source = rows[i]
    fill_row(block.matrix, source)
    for k in range(0 if block.is_whole_matrix else len(rows)):
        kernel[i, k] = values[source, np.uint64(rows[k])]
    block.gathered[i] = True


@inner
@fused
def _key(rank: np.int32, place: int) -> np.int32:
    return np.int32((np.int32(rank) & ~_INDEX_BITS) | _PLACES[place])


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
    zero, flattest = real(0), real(_FLATTEST * block.matrix.scale)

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
        best, widest = _LOWEST, np.int32(0)
        for k in range(size):
            slope = own_residual - residual[k] + fall_mask[k]
            bend = own_diagonal + diagonal[k] - real(2) * kernel[i, k]
            steepness = high_bits(slope if slope > zero else zero)
            gain = steepness - (high_bits(bend if bend > flattest else flattest) >> 1)
            best, widest = max(best, _key(gain, k)), max(widest, steepness)
        j = index(best & _INDEX_BITS)
        if widest <= high_bits(real(tol)) or residual[j] >= residual[i] + fall_mask[j]:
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
        best = np.int32(j)
        for k in range(size):
            updated = residual[k] - length * (kernel[i, k] - kernel[j, k])
            residual[k] = updated
            best = max(best, _key(high_bits(updated - level + rise_mask[k]), k))
        i = index(best & _INDEX_BITS)
    return max_steps, least_curvature


@inner
@vectorised
def newton(block: Block, size: int, max_pinned: int, has_two_sums: bool) -> int:
    """Move the `size` free variables to their joint optimum. Returns how many ended on a bound."""
    free, count = empty(size, np.int64), 0
    for k in range(len(block.beta)):
        if block.lower[k] < block.beta[k] < block.upper[k]:
            free[count], count = k, count + 1
    factor, work = empty((size, size), np.float64), empty((8, size), np.float64)
    _fill_hessian(block, free, factor, work[0])
    _factorise(factor)

    beta, lower, upper, moving, apart = work[0], work[1], work[2], work[3], work[4]
    gradient, normal, direction = work[5], work[6], work[7]
    for k in range(size):
        beta[k], lower[k] = block.beta[free[k]], block.lower[free[k]]
        upper[k] = block.upper[free[k]]
        gradient[k], normal[k], moving[k] = block.residual[free[k]], 1.0, factor[k, k] > 0
        apart[k] = direction[k] = has_two_sums & ((upper[k] > 0) != (upper[0] > 0))
    first = pinned = index(0)
    _solve_lower(factor, gradient, pinned)
    _solve_lower(factor, normal, pinned)

    constraints = empty((min(size, max_pinned + 1 + has_two_sums), size), np.float64)
    if has_two_sums:  # With the whole sum kept, keeping one side's keeps both.
        _solve_lower(factor, direction, first)
        first += _constrain(constraints, first, direction, gradient)

    while first + pinned < len(constraints):
        if not _constrain(constraints, first + pinned, normal, gradient):
            break
        _direction(factor, gradient, moving, apart, direction)
        length, blocker = 1.0, index(-1)
        for k in range(size):
            room = (upper[k] if direction[k] > 0 else lower[k]) - beta[k]
            if abs(room) < length * abs(direction[k]):
                length, blocker = room / direction[k], k
        for k in range(size):
            beta[k] = min(max(beta[k] + length * direction[k], lower[k]), upper[k])
            gradient[k] *= 1.0 - length
            normal[k] = k == blocker
        if blocker < 0:
            break
        beta[blocker] = upper[blocker] if direction[blocker] > 0 else lower[blocker]
        moving[blocker] = 0.0
        _solve_lower(factor, normal, blocker)
        pinned += 1

    _move(block, free, beta, empty(len(block.beta), np.float64))
    return pinned


@inner
@borrowing
@vectorised
def _fill_hessian(block: Block, free: Indices, hessian: Floats, means: Floats) -> None:
    """The free variables' kernel, made positive definite without changing it on sum(step) = 0."""
    size, kernel = len(free), block.kernel
    largest = grand_mean = 0.0
    for i in range(size):
        if not block.gathered[free[i]]:
            gather_row(block, free[i])
        total = 0.0
        for k in range(size):
            hessian[i, k] = kernel[free[i], np.uint64(free[k])]
            total += hessian[i, k]
        means[i] = total / size
        grand_mean += means[i] / size
        largest = max(largest, max(abs(means[i]), abs(hessian[i, i])))
    # The ridge outweighs the kernel's rounding. Where the kernel is singular, it makes the step
    # long instead of undefined, and a long step ends on a bound, as it should.
    ridge = (2.0**-22 if kernel.itemsize == 4 else 2.0**-51) * largest * np.sqrt(size)
    for i in range(size):
        shift = grand_mean - means[i] + largest / size
        for k in range(i + 1):
            hessian[i, k] += shift - means[k]
        hessian[i, i] += ridge


@inner
@borrowing
@vectorised
def _factorise(matrix: Floats) -> None:
    """Cholesky in place, with each pivot stored as its inverse.

    A pivot that is not positive gets the inverse 0, which holds its variable still. So the step
    is an ascent for an indefinite kernel too.
    """
    size = len(matrix)
    last = size - 1
    for j in range(size):
        pivot = matrix[j, j]
        for k in range(j):
            pivot -= matrix[j, k] * matrix[j, k]
        inverse = 1.0 / np.sqrt(pivot) if pivot > 1e-15 * abs(matrix[j, j]) else 0.0
        matrix[j, j] = inverse
        # Four rows a pass share the loads of row j and the cost of ending the sums.
        for a in range(j + 1, size, 4):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            sum_a, sum_b, sum_c, sum_d = matrix[a, j], matrix[b, j], matrix[c, j], matrix[d, j]
            for k in range(j):
                shared = matrix[j, k]
                sum_a -= matrix[a, k] * shared
                sum_b -= matrix[b, k] * shared
                sum_c -= matrix[c, k] * shared
                sum_d -= matrix[d, k] * shared
            matrix[a, j], matrix[b, j] = sum_a * inverse, sum_b * inverse
            matrix[c, j], matrix[d, j] = sum_c * inverse, sum_d * inverse


@inner
@borrowing
@vectorised
def _solve_lower(factor: Floats, vector: Floats, first: int) -> None:
    """vector <- L^-1 vector, for a vector that is zero before `first`."""
    start = np.uint64(first)
    for i in range(first, len(vector)):
        total = vector[i]
        for k in range(start, np.uint64(i)):
            total -= factor[i, k] * vector[k]
        vector[i] = total * factor[i, i]


@inner
@borrowing
@vectorised
def _direction(
    factor: Floats, gradient: Floats, moving: Floats, apart: Floats, out: Floats
) -> None:
    """out <- L'^-1 gradient, with the rounding taken out of what the constraints promise.

    `moving` and `apart` are 0 or 1. The variables that are `apart` have a sum of their own.
    """
    size = len(out)
    for k in range(size):
        out[k] = gradient[k]
    total = count = total_apart = count_apart = 0.0
    for i in range(size - 1, -1, -1):
        solved = out[i] * factor[i, i]
        for k in range(i):
            out[k] -= factor[i, k] * solved
        out[i] = solved
        if apart[i]:
            total_apart, count_apart = total_apart + solved * moving[i], count_apart + moving[i]
        else:
            total, count = total + solved * moving[i], count + moving[i]
    mean, mean_apart = total / max(count, 1.0), total_apart / max(count_apart, 1.0)
    for k in range(size):
        out[k] = (out[k] - (mean_apart if apart[k] else mean)) * moving[k]


@inner
@borrowing
@vectorised
def _constrain(constraints: Floats, count: int, normal: Floats, gradient: Floats) -> bool:
    """Add a normal to the orthonormal constraints, and project it out of the gradient."""
    size = len(normal)
    for earlier in range(count):
        overlap = 0.0
        for k in range(size):
            overlap += constraints[earlier, k] * normal[k]
        for k in range(size):
            normal[k] -= overlap * constraints[earlier, k]
    squared = along = 0.0
    for k in range(size):
        squared += normal[k] * normal[k]
        along += normal[k] * gradient[k]
    if not squared > 0:
        return False
    for k in range(size):
        constraints[count, k] = normal[k] / np.sqrt(squared)
        gradient[k] -= along / squared * normal[k]
    return True


@inner
@borrowing
@vectorised
def _move(block: Block, free: Indices, beta: Floats, change: Floats) -> None:
    """Accept the new values, unless rounding has made them worse than the old ones."""
    kernel, residual = block.kernel, block.residual
    for k in range(len(change)):
        change[k] = 0.0
    for i in range(len(free)):
        step, row = beta[i] - block.beta[free[i]], free[i]
        for k in range(len(change)):
            change[k] += step * kernel[row, k]
    gain = 0.0
    for i in range(len(free)):
        gain += (beta[i] - block.beta[free[i]]) * (residual[free[i]] - change[free[i]] / 2)
    if gain > 0:
        for i in range(len(free)):
            block.beta[free[i]] = beta[i]
        for k in range(len(change)):
            residual[k] -= change[k]
