"""The solver's compiled main loop: SMO and Newton steps on working sets of a stored matrix.

Work is counted in entries that SMO would pass over in the same time, never in seconds, so that a
solve is reproducible.

A nu problem fixes two sums: that of the variables above zero, and that of those below. Each side
then has a bias of its own. Adding a `shift` to the residuals of one side, and taking it from the
other's, makes the two agree. That shift is the second equality's multiplier, so with it the
conditions for an optimum are the ordinary ones, and only the steps must keep to one side.
"""

import numpy as np

from svmtune.runtime.arrays import Floats, Indices
from svmtune.runtime.compiled import borrowing, compiled, index, inner
from svmtune.solver.matrices import Entries, stored_product
from svmtune.solver.newton import free_variables, newton
from svmtune.solver.smo import Block, choose_working_set, extremes, gather_block, smo

# Each side's steps undo some of the other's, so neither is solved closely on its own.
_STEPS_PER_TURN = 8

# About a tenth of a second, after which Python gets to see Ctrl-C and the clock.
_WORK_PER_CALL = 3e8
_STEP_OVERHEAD = 150
_SHORTEST_BURST = 64
_NEWCOMERS = 48
_LARGEST_NEWTON = 2500
_RUNAWAY = 1e16

# A working set is solved to this share of the whole gap only, as other variables will move next.
_BLOCK_GAP_SHARE = 0.2
# A problem this small is its own working set, and only float32's digits limit that solve.
_SMALL, _WHOLE_GAP_SHARE = 128, 1e-4


@compiled
def ascend(
    matrix: Entries,
    scale: float,
    ends: Indices,
    rows: Indices,
    beta: Floats,
    residual: Floats,
    lower: Floats,
    upper: Floats,
    tol: float,
    max_steps: int,
    largest_set: int,
    credit: float,
    shift: Floats | None,
    steps: Indices,
) -> tuple[int, float, float]:
    """Improve `beta` and `residual` in place, until the gap is within `tol` or a pause is due.

    The arrays hold one problem or several, laid end to end between `ends`. For one with two sums,
    `shift[0]` gathers what `level_sides` adds. With None, Numba leaves that code uncompiled.
    Each one's SMO steps are added to `steps`. Returns how many problems have had their turn, the
    least curvature met and the credit left.
    """
    k, all_work, least_curvature = 0, 0.0, 0.0
    while k < len(ends) - 1 and all_work < _WORK_PER_CALL:
        a, b = ends[k], ends[k + 1]
        taken, work, curvature, credit = _ascend_one(
            matrix,
            scale,
            rows[a:b],
            beta[a:b],
            residual[a:b],
            lower[a:b],
            upper[a:b],
            tol,
            max_steps - steps[k],
            largest_set,
            0.0 if k else credit,
            shift,
        )
        steps[k] += taken
        least_curvature = min(least_curvature, curvature)
        k, all_work = k + 1, all_work + work
    return k, least_curvature, credit


@inner
@compiled
def _ascend_one(
    matrix: Entries,
    scale: float,
    rows: Indices,
    beta: Floats,
    residual: Floats,
    lower: Floats,
    upper: Floats,
    tol: float,
    max_steps: int,
    largest_set: int,
    credit: float,
    shift: Floats | None,
) -> tuple[int, float, float, float]:
    """Improve one problem. Returns the steps, the work, the least curvature and the credit.

    SMO earns `credit` by its work, and a Newton step is taken whenever the credit covers one.
    Neither method can then take much longer than the better of the two would alone.
    """
    steps, work, least_curvature, extra = 0, 0.0, 0.0, index(_NEWCOMERS)
    while steps < max_steps and work < _WORK_PER_CALL:
        if shift is not None:
            shift[0] += level_sides(beta, residual, lower, upper)
        top, bottom = extremes(beta, residual, lower, upper)
        if not top - bottom > tol:
            break
        is_whole = len(rows) <= _SMALL
        if is_whole:
            members: Indices = np.arange(len(rows))
        elif shift is None:
            members = choose_working_set(beta, residual, lower, upper, extra, largest_set)
        else:
            members = choose_on_each_side(beta, residual, lower, upper, extra, largest_set)
        bias = (top + bottom) / 2
        block = gather_block(matrix, rows, members, beta, residual, lower, upper, bias, scale)
        block_tol = max(
            0.9 * tol, (_WHOLE_GAP_SHARE if is_whole else _BLOCK_GAP_SHARE) * (top - bottom)
        )
        step_work = len(block.beta) + _STEP_OVERHEAD

        while steps < max_steps and work < _WORK_PER_CALL:
            free = free_variables(block)
            cost = _newton_work(len(free), step_work)
            if credit >= cost and 1 < len(free) <= _LARGEST_NEWTON:
                most_pinned = int(2 * _WORK_PER_CALL) // len(free) ** 2
                pinned = newton(block, free, most_pinned, shift is not None)
                work += cost + pinned * len(free) ** 2
                credit = 0.0
            burst = max(int(min(cost - credit, _WORK_PER_CALL) / step_work), _SHORTEST_BURST)
            if shift is None:
                taken, curvature = smo(block, block_tol, min(burst, max_steps - steps), index(0))
            else:
                taken, curvature = _smo_by_turns(block, block_tol, min(burst, max_steps - steps))
            steps += taken
            work += taken * step_work
            credit += taken * step_work
            least_curvature = min(least_curvature, curvature)
            if taken < burst or _has_run_away(block.beta, block.upper, scale):
                break

        moved = _write_back(matrix, rows, members, block.beta, beta, residual)
        if moved == 0 or _has_run_away(block.beta, block.upper, scale):
            break
        work += (moved + 30) * len(rows)
    return steps, work, least_curvature, credit


@inner
@borrowing
@compiled
def _has_run_away(beta: Floats, upper: Floats, scale: float) -> bool:
    """Whether an unbounded variable has passed any sensible size, which the caller should judge."""
    found = False
    for k in range(len(beta)):
        found |= (upper[k] == np.inf) & (beta[k] * scale > _RUNAWAY)
    return found


@inner
@compiled
def _newton_work(n_free: int, step_work: int) -> float:
    return n_free * (n_free * (n_free / 16 + 8) + step_work)


@inner
@compiled
def _write_back(
    matrix: Entries, rows: Indices, members: Indices, values: Floats, beta: Floats, residual: Floats
) -> int:
    """Take over the members' new values, updating every residual in float64."""
    moved, changes = np.empty(len(members), np.int64), np.empty(len(members))
    count = 0
    for k, member in enumerate(members):
        moved[count], changes[count] = rows[member], values[k] - beta[member]
        count += values[k] != beta[member]
        beta[member] = values[k]
    product = stored_product(matrix, rows, moved[:count], changes[:count])
    for k in range(len(rows)):
        residual[k] -= product[k]
    return count


@compiled
def level_sides(beta: Floats, residual: Floats, lower: Floats, upper: Floats) -> float:
    """Shift `residual` in place, so that the whole gap is the wider side's. Returns the shift."""
    above = _middle_of_gap(beta, residual, _bounds_of_side(beta, lower, upper, True))
    below = _middle_of_gap(beta, residual, _bounds_of_side(beta, lower, upper, False))
    shift = (below - above) / 2
    for k in range(len(beta)):
        residual[k] += shift if upper[k] > 0 else -shift
    return shift


@compiled
def choose_on_each_side(
    beta: Floats, residual: Floats, lower: Floats, upper: Floats, extra: int, most: int
) -> Indices:
    """As `choose_working_set`, which alone might find no two violators on the same side."""
    low, high = _bounds_of_side(beta, lower, upper, True)
    above = choose_working_set(beta, residual, low, high, extra // 2, max(most // 2, 2))
    low, high = _bounds_of_side(beta, lower, upper, False)
    below = choose_working_set(beta, residual, low, high, extra // 2, max(most // 2, 2))
    members = np.empty(len(above) + len(below), np.int64)
    for k in range(len(members)):
        members[k] = above[k] if k < len(above) else below[k - len(above)]
    return members


@inner
@borrowing
@compiled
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
@compiled
def _bounds_of_side(
    beta: Floats, lower: Floats, upper: Floats, above: bool
) -> tuple[Floats, Floats]:
    """Bounds that let only the variables above zero move, or only those below."""
    low, high = np.empty(len(beta)), np.empty(len(beta))
    for k in range(len(beta)):
        moves = (upper[k] > 0) == above
        low[k], high[k] = (lower[k], upper[k]) if moves else (beta[k], beta[k])
    return low, high


@inner
@compiled
def _middle_of_gap(beta: Floats, residual: Floats, bounds: tuple[Floats, Floats]) -> float:
    """The gap has only one end if the sum holds every variable on a bound."""
    top, bottom = extremes(beta, residual, bounds[0], bounds[1])
    return bottom if top == -np.inf else top if bottom == np.inf else (top + bottom) / 2
