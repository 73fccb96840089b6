"""Newton's method on the free variables, for a large C, where SMO zigzags.

The free variables' Hessian is factorised once, as L L'. In the coordinates L' beta the objective
is round, so the Newton step under linear constraints is a projection of the gradient. The first
constraints keep the sums; each variable that reaches a bound adds another, at a cost that is
quadratic, not cubic, in the number of free variables.
"""

import numpy as np

from svmtune.runtime.arrays import Floats, Indices
from svmtune.runtime.compiled import borrowing, index, inner, vectorised
from svmtune.solver.smo import Block, gather_row


@inner
@vectorised
def free_variables(block: Block) -> Indices:
    free = np.empty(len(block.beta), np.int64)
    count = 0
    for k in range(len(block.beta)):
        free[count] = k
        count += (block.lower[k] < block.beta[k]) & (block.beta[k] < block.upper[k])
    return free[:count]


@inner
@vectorised
def newton(block: Block, free: Indices, max_pinned: int, has_two_sums: bool) -> int:
    """Move the free variables to their joint optimum. Returns how many ended on a bound."""
    size = len(free)
    factor = _hessian(block, free)
    _factorise(factor)

    beta, gradient, normal = np.empty(size), np.empty(size), np.empty(size)
    lower, upper, moving = np.empty(size), np.empty(size), np.empty(size)
    for k in range(size):
        beta[k], lower[k] = block.beta[free[k]], block.lower[free[k]]
        upper[k] = block.upper[free[k]]
        gradient[k], normal[k], moving[k] = block.residual[free[k]], 1.0, factor[k, k] > 0
    pinned = index(0)
    _solve_lower(factor, gradient, pinned)
    _solve_lower(factor, normal, pinned)

    constraints = np.empty((min(size, max_pinned + 1 + has_two_sums), size))
    direction, apart, first = np.empty(size), np.empty(size), index(0)
    for k in range(size):
        apart[k] = direction[k] = has_two_sums & ((upper[k] > 0) != (upper[0] > 0))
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

    _move(block, free, beta)
    return pinned


@inner
@vectorised
def _hessian(block: Block, free: Indices) -> Floats:
    """The free variables' kernel, made positive definite without changing it on sum(step) = 0."""
    size, kernel = len(free), block.kernel
    hessian, means = np.empty((size, size)), np.empty(size)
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
        largest = max(largest, abs(means[i]), abs(hessian[i, i]))
    # The ridge outweighs the kernel's rounding. Where the kernel is singular, it makes the step
    # long instead of undefined, and a long step ends on a bound, as it should.
    ridge = 2.0 * np.finfo(kernel.dtype).eps * largest * np.sqrt(size)
    for i in range(size):
        shift = grand_mean - means[i] + largest / size
        for k in range(i + 1):
            hessian[i, k] += shift - means[k]
        hessian[i, i] += ridge
    return hessian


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
@vectorised
def _move(block: Block, free: Indices, beta: Floats) -> None:
    """Accept the new values, unless rounding has made them worse than the old ones."""
    kernel, residual = block.kernel, block.residual
    change = np.empty(len(residual))
    change.fill(0.0)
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
