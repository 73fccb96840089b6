"""How far a point is from optimal, and which variables to work on next.

A point is optimal when no variable that can rise has a larger residual than one that can fall.
"""

import numpy as np

from svmtune.runtime.arrays import Floats, Indices, Mask
from svmtune.runtime.compiled import borrowing, brief, inner, vectorised

_BISECTIONS = 24
# Where the bounds sum to zero, as balanced weights make them, rounding leaves one variable just
# inside its bound. Counted as free, it would set the bias by the class counts alone.
INSIDE = 1 - 1e-10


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
