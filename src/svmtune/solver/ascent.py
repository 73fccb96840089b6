"""The solver's compiled main loop: SMO and Newton steps on working sets of a stored matrix.

Work is counted in entries that SMO would pass over in the same time, never in seconds, so that a
solve is reproducible.

A nu problem fixes two sums: that of the variables above zero, and that of those below. Each side
then has a bias of its own. Adding a `shift` to the residuals of one side, and taking it from the
other's, makes the two agree. That shift is the second equality's multiplier, so with it the
conditions for an optimum are the ordinary ones, and only the steps must keep to one side.
"""

from typing import NamedTuple

import numpy as np

from svmtune.runtime.arrays import Floats, Indices
from svmtune.runtime.compiled import (
    borrowing,
    brief,
    empty,
    fused,
    high_bits,
    index,
    inner,
    reinterpret,
)
from svmtune.solver.block import Block, newton, smo
from svmtune.solver.matrices import Entries, subtract_product

# Where the bounds sum to zero, as balanced weights make them, rounding leaves one variable just
# inside its bound. Counted as free, it would set the bias by the class counts alone.
INSIDE = 1 - 1e-10
SPARE = 0.01
"""The share of a tolerance that is left for rounding."""

# About a tenth of a second, after which Python gets to see Ctrl-C and the clock.
_WORK_PER_CALL = 3e8
_STEP_OVERHEAD = 150
_SHORTEST_BURST = 64
_LARGEST_NEWTON = 2500
_RUNAWAY = 1e16
# Each side's steps undo some of the other's, so neither is solved closely on its own.
_STEPS_PER_TURN = 8

_NEWCOMERS = 32
# A problem this small is its own working set.
_SMALL = 256
# With this share of a matrix's rows in the working set, gathering costs more than it saves.
_MOST_GATHERED = 0.3
# A working set is solved to a share of the gap only, as other variables will move next. The share
# is smaller where those are many, since updating them then costs more than the steps do.
_LEAST_GAP_SHARE, _MOST_GAP_SHARE = 0.1, 0.3
# If the set has every variable, only float32's digits limit its solve.
_WHOLE_GAP_SHARE = 1e-4
_FLOAT32_ROUNDING = 2.0**-24
# Blocks are padded to whole vectors, so that no loop has a scalar tail.
_PADDING = 64

_INFINITY, _ALL_BUT_SIGN = 0x7FF << 52, 2**63 - 1
_FARTHEST, _LAST_RANK = 1e6, 2**31 - 1


class Variables(NamedTuple):
    """Those of one problem, or of several that are laid end to end."""

    rows: Indices
    beta: Floats
    residual: Floats
    lower: Floats
    upper: Floats


class HeldOut(NamedTuple):
    """Problem k is tested on `rows[starts[k] : stops[k]]`, which are best in ascending order."""

    rows: Indices
    starts: Indices
    stops: Indices

    @classmethod
    def none(cls, n_problems: int) -> "HeldOut":
        return cls(*np.zeros((3, n_problems), np.int64))


class Ascent(NamedTuple):
    """Problems on one matrix, and how far each has come."""

    variables: Variables
    ends: Indices
    """Problem k has the variables from `ends[k]` to `ends[k + 1]`."""
    tests: HeldOut
    test_ends: Indices
    test_residuals: Floats
    """Minus K @ beta on each problem's test rows, laid end to end between `test_ends`."""
    steps: Indices
    gaps: Floats
    biases: Floats
    least_curvatures: Floats
    credits: Floats
    """SMO earns credit by its work, and a Newton step is taken whenever the credit covers one.

    Neither method can then take much longer than the better of the two would alone.
    """

    @classmethod
    def of(
        cls, variables: Variables, ends: Indices | None = None, tests: HeldOut | None = None
    ) -> "Ascent":
        ends = np.array([0, len(variables.rows)]) if ends is None else ends
        count = len(ends) - 1
        tests, test_ends = tests or HeldOut.none(count), np.zeros(count + 1, np.int64)
        np.cumsum(tests.stops - tests.starts, out=test_ends[1:])
        tested, steps = np.zeros(test_ends[-1]), np.zeros(count, np.int64)
        return cls(variables, ends, tests, test_ends, tested, steps, *np.zeros((4, count)))


@fused
def ascend(
    matrix: Entries,
    ascent: Ascent,
    first: int,
    stop: int,
    is_fresh: bool,
    tol: float,
    max_steps: int,
    largest_set: int,
    shift: Floats | None,
) -> int:
    """Give problems `first` to `stop` a turn each, until a pause is due. Returns the next one.

    A turn ends when the gap is within `tol`, or at a limit. If `is_fresh`, the residuals are still
    the targets. With two sums, `shift[0]` gathers what `level_sides` adds; with None, Numba leaves
    that code uncompiled.
    """
    k, work = first, 0.0
    while k < stop and work < _WORK_PER_CALL:
        part, each = slice(ascent.ends[k], ascent.ends[k + 1]), ascent.variables
        rows, beta, residual = each.rows[part], each.beta[part], each.residual[part]
        lower, upper = each.lower[part], each.upper[part]
        if is_fresh:
            subtract_product(matrix, rows, rows, beta, residual)

        deadline, is_stuck = work + _WORK_PER_CALL, False
        while True:
            if shift is not None:
                shift[0] += level_sides(beta, residual, lower, upper)
            top, bottom = extremes(beta, residual, lower, upper)
            gap = top - bottom
            if is_stuck or not gap > tol or ascent.steps[k] >= max_steps or work >= deadline:
                break
            extra = index(len(rows) if len(rows) <= _SMALL else _NEWCOMERS)
            if shift is None:
                members = choose_working_set(beta, residual, lower, upper, extra, largest_set)
            else:
                members = choose_on_each_side(beta, residual, lower, upper, extra, largest_set)
            own, bias = Variables(rows, beta, residual, lower, upper), (top + bottom) / 2
            block = _block_of(matrix, own, members, bias, largest_set)
            share = min(max(len(members) / len(rows) / 2, _LEAST_GAP_SHARE), _MOST_GAP_SHARE)
            has_all = block.is_whole_matrix or len(rows) <= _SMALL
            block_tol = max(0.9 * tol, (_WHOLE_GAP_SHARE if has_all else share) * gap)

            steps = ascent.steps[k]
            work += _solve_block(block, ascent, k, block_tol, max_steps, deadline - work, shift)
            rounding = _FLOAT32_ROUNDING * np.sqrt(ascent.steps[k] - steps)
            has_run_away = _has_run_away(block)
            moved = _write_back(block, members, own, bias, SPARE * tol / rounding - gap)
            work += (moved + 30) * len(rows)
            is_stuck = moved == 0 or has_run_away

        ascent.gaps[k], ascent.biases[k] = gap, bias_of(beta, residual, lower, upper)
        tests = ascent.tests.rows[ascent.tests.starts[k] : ascent.tests.stops[k]]
        subtract_product(matrix, tests, rows, beta, ascent.test_residuals[ascent.test_ends[k] :])
        k += 1
    return k


@inner
@fused
def _block_of(
    matrix: Entries, own: Variables, members: Indices, bias: float, largest_set: int
) -> Block:
    """A large working set gets the whole matrix, and with it all the other variables."""
    size, real = len(matrix.values), matrix.values.dtype
    is_large = max(_MOST_GATHERED * size, 1.5 * _SMALL) < len(members)
    is_whole = is_large and size <= largest_set and _ascends(own.rows)  # A row has only one place.
    if not is_whole:
        size = (max(len(members), 1) + _PADDING - 1) // _PADDING * _PADDING
    block = Block(
        matrix,
        empty(size, np.int64),
        matrix.values if is_whole else empty((size, size), real),
        is_whole,
        empty(size, np.bool_),
        empty(size, real),
        empty(size, real),
        empty((2, size), real),
        empty(size, np.float64),
        empty(size, np.float64),
        empty(size, np.float64),
    )
    _place_members(block, own, members, bias)
    return block


@inner
@borrowing
@fused
def _ascends(rows: Indices) -> bool:
    found = True
    for k in range(len(rows) - 1):
        found &= rows[k] < rows[k + 1]
    return found


@inner
@borrowing
@fused
def _place_members(block: Block, own: Variables, members: Indices, bias: float) -> None:
    for k in range(len(block.rows)):
        block.rows[k], block.gathered[k] = 0, False
        block.diagonal[k] = block.residual[k] = block.beta[k] = block.lower[k] = block.upper[k] = 0
    for k in range(len(own.rows) if block.is_whole_matrix else len(members)):
        member, at = (k, own.rows[k]) if block.is_whole_matrix else (members[k], k)
        block.rows[at] = own.rows[member]
        block.diagonal[at] = block.matrix.diagonal[own.rows[member]]
        block.beta[at], block.residual[at] = own.beta[member], own.residual[member] - bias
        block.lower[at], block.upper[at] = own.lower[member], own.upper[member]


@inner
@borrowing
@fused
def _solve_block(
    block: Block,
    ascent: Ascent,
    k: int,
    tol: float,
    max_steps: int,
    most_work: float,
    shift: Floats | None,
) -> float:
    """Bursts of SMO between Newton steps, for problem `k`. Returns the work."""
    work, step_work = 0.0, len(block.beta) + _STEP_OVERHEAD
    while ascent.steps[k] < max_steps and work < most_work:
        n_free = _count_free(block.beta, block.lower, block.upper)
        cost = n_free * (n_free * (n_free / 8 + 16) + 2 * step_work)
        if ascent.credits[k] >= cost and 1 < n_free <= _LARGEST_NEWTON:
            most_pinned = int(2 * _WORK_PER_CALL) // (n_free * n_free)
            pinned = newton(block, n_free, most_pinned, shift is not None)
            work += cost + pinned * n_free * n_free
            ascent.credits[k] = 0.0
        burst = max(int(min(cost - ascent.credits[k], _WORK_PER_CALL) / step_work), _SHORTEST_BURST)
        allowed = min(burst, max_steps - ascent.steps[k])
        if shift is None:
            taken, curvature = smo(block, tol, allowed, index(0))
        else:
            taken, curvature = _smo_by_turns(block, tol, allowed)
        ascent.steps[k] += taken
        ascent.credits[k] += taken * step_work
        ascent.least_curvatures[k] = min(ascent.least_curvatures[k], curvature)
        work += taken * step_work
        if taken < burst or _has_run_away(block):
            break
    return work


@inner
@borrowing
@fused
def _count_free(beta: Floats, lower: Floats, upper: Floats) -> int:
    count = 0
    for k in range(len(beta)):
        count += (lower[k] < beta[k]) & (beta[k] < upper[k])
    return count


@inner
@borrowing
@fused
def _has_run_away(block: Block) -> bool:
    """Whether an unbounded variable has passed any sensible size, which the caller should judge."""
    found = False
    for k in range(len(block.beta)):
        found |= (block.upper[k] == np.inf) & (block.beta[k] * block.matrix.scale > _RUNAWAY)
    return found


@inner
@borrowing
@fused
def _write_back(
    block: Block, members: Indices, own: Variables, bias: float, harmless: float
) -> int:
    """Use up the block: take over its values, and update every residual. Returns how many moved.

    A block of the whole matrix has all the residuals already. They are kept if their rounding is
    small, which it is while no term has changed by more than `harmless`.
    """
    rows, beta, residual = own.rows, own.beta, own.residual
    changes = block.beta  # Each takes the place of its value.
    count, keeps_residuals = 0, block.is_whole_matrix
    for k in range(len(rows) if block.is_whole_matrix else len(members)):
        member, at = (k, rows[k]) if block.is_whole_matrix else (members[k], k)
        value = block.beta[at]
        changes[at], beta[member] = value - beta[member], value
        keeps_residuals &= abs(changes[at]) * block.matrix.scale < harmless
        count += changes[at] != 0
    if keeps_residuals:
        for k in range(len(rows)):
            residual[k] = block.residual[rows[k]] + bias
    else:
        subtract_product(block.matrix, rows, block.rows, changes, residual)
    return count


@brief
@borrowing
@fused
def extremes(beta: Floats, residual: Floats, lower: Floats, upper: Floats) -> tuple[float, float]:
    """The largest residual that can rise and the smallest that can fall: the gap's two ends."""
    top, bottom = index(~_INFINITY), index(_INFINITY)
    for k in range(len(beta)):
        key = _ordered(reinterpret(residual[k]))
        top = max(top, key if beta[k] < upper[k] else ~_INFINITY)
        bottom = min(bottom, key if beta[k] > lower[k] else _INFINITY)
    return reinterpret(_ordered(top)), reinterpret(_ordered(bottom))


@inner
@fused
def _ordered(bits: int) -> int:
    """Takes a float's bits to an integer that orders as the float does, and back again.

    LLVM vectorises the maximum of integers, and not that of floats which may be NaN.
    """
    return bits ^ ((bits >> 63) & _ALL_BUT_SIGN)


@brief
@borrowing
@fused
def bias_of(beta: Floats, residual: Floats, lower: Floats, upper: Floats) -> float:
    """The free variables' mean residual or, with none, the middle of the feasible interval."""
    total, count, top, bottom = 0.0, 0, -np.inf, np.inf
    for k in range(len(beta)):
        can_rise, can_fall = beta[k] < upper[k] * INSIDE, beta[k] > lower[k] * INSIDE
        if can_rise & can_fall:
            total, count = total + residual[k], count + 1
        elif not count:
            top = residual[k] if can_rise & (residual[k] > top) else top
            bottom = residual[k] if can_fall & (residual[k] < bottom) else bottom
    if count:
        return total / count
    if top > -np.inf and bottom < np.inf:
        return (top + bottom) / 2
    # With one class only, as in an unlucky fold, the interval has one end.
    return top if top > -np.inf else bottom if bottom < np.inf else 0.0


@fused
def choose_working_set(
    beta: Floats, residual: Floats, lower: Floats, upper: Floats, extra: int, most: int
) -> Indices:
    """The free variables and, on each side, about `extra` of the most violating others.

    If `most` leaves no room for those, the free variables compete with the others.
    """
    size, n_free = len(beta), _count_free(beta, lower, upper)
    takes_free = n_free <= most - most // 16
    # Gathering costs the square of the set's size, so a large set should take in more at a time.
    extra = min(max(extra, n_free // 6), (most - n_free) // 2) if takes_free else most // 2
    room = most - n_free - 2 * extra  # Newcomers may as well take the place of any padding.
    extra += max(min(-(n_free + 2 * extra) % _PADDING, room), 0) // 2

    top, bottom = extremes(beta, residual, lower, upper)
    rising, falling = empty(size, np.int32), empty(size, np.int32)
    unit = 1 / abs(top - bottom)
    for k in range(size):
        can_rise, can_fall = beta[k] < upper[k], beta[k] > lower[k]
        is_taken = takes_free & can_rise & can_fall
        up, down = _rank((top - residual[k]) * unit, k), _rank((residual[k] - bottom) * unit, k)
        rising[k] = -1 if is_taken else up if can_rise else _LAST_RANK
        falling[k] = -1 if is_taken else down if can_fall else _LAST_RANK
    wanted, slack = extra + takes_free * n_free, extra // 8
    rise_limit, fall_limit = _limit(rising, wanted, slack), _limit(falling, wanted, slack)

    members, count = empty(size, np.int64), 0
    for k in range(size):
        members[count] = k
        count += (rising[k] < rise_limit) | (falling[k] < fall_limit)
    return members[:count]


@inner
@fused
def _rank(distance: float, place: int) -> int:
    """It grows with the distance from an end of the gap, and the place breaks ties."""
    return index(high_bits(np.float32(distance if distance < _FARTHEST else _FARTHEST))) + place


@inner
@borrowing
@fused
def _limit(ranks: Indices, count: int, slack: int) -> int:
    """A value that at most `count` ranks are below, and if possible at most `slack` fewer."""
    low, high = index(0), index(_LAST_RANK)
    while high - low > 1:
        middle, found = (low + high) >> 1, np.int32(0)
        for k in range(len(ranks)):
            found = np.int32(found + (ranks[k] < np.int32(middle)))
        if count - slack <= found <= count:
            return middle
        low, high = (low, middle) if found > count else (middle, high)
    return low


@fused
def level_sides(beta: Floats, residual: Floats, lower: Floats, upper: Floats) -> float:
    """Shift `residual` in place, so that the whole gap is the wider side's. Returns the shift."""
    above = _middle_of_gap(beta, residual, _bounds_of_side(beta, lower, upper, True))
    below = _middle_of_gap(beta, residual, _bounds_of_side(beta, lower, upper, False))
    shift = (below - above) / 2
    for k in range(len(beta)):
        residual[k] += shift if upper[k] > 0 else -shift
    return shift


@fused
def choose_on_each_side(
    beta: Floats, residual: Floats, lower: Floats, upper: Floats, extra: int, most: int
) -> Indices:
    """As `choose_working_set`, which alone might find no two violators on the same side."""
    low, high = _bounds_of_side(beta, lower, upper, True)
    above = choose_working_set(beta, residual, low, high, extra // 2, max(most // 2, 2))
    low, high = _bounds_of_side(beta, lower, upper, False)
    below = choose_working_set(beta, residual, low, high, extra // 2, max(most // 2, 2))
    members = empty(len(above) + len(below), np.int64)
    for k in range(len(members)):
        members[k] = above[k] if k < len(above) else below[k - len(above)]
    return members


@inner
@borrowing
@fused
def _smo_by_turns(block: Block, tol: float, max_steps: int) -> tuple[int, float]:
    """As `smo`, with both variables of each pair on one side."""
    steps, least_curvature, side, idle_turns = 0, 0.0, index(1), 0
    while steps < max_steps and idle_turns < 2:
        taken, curvature = smo(block, tol, min(_STEPS_PER_TURN, max_steps - steps), side)
        steps += taken
        least_curvature = min(least_curvature, curvature)
        side, idle_turns = -side, 0 if taken else idle_turns + 1
    return steps, least_curvature


@inner
@fused
def _bounds_of_side(
    beta: Floats, lower: Floats, upper: Floats, above: bool
) -> tuple[Floats, Floats]:
    """Bounds that let only the variables above zero move, or only those below."""
    low, high = empty(len(beta), np.float64), empty(len(beta), np.float64)
    for k in range(len(beta)):
        moves = (upper[k] > 0) == above
        low[k], high[k] = (lower[k], upper[k]) if moves else (beta[k], beta[k])
    return low, high


@inner
@fused
def _middle_of_gap(beta: Floats, residual: Floats, bounds: tuple[Floats, Floats]) -> float:
    """The gap has only one end if the sum holds every variable on a bound."""
    top, bottom = extremes(beta, residual, bounds[0], bounds[1])
    return bottom if top == -np.inf else top if bottom == np.inf else (top + bottom) / 2
