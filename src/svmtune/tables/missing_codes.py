"""Numbers such as -999 that stand for a missing value."""

import numpy as np

from svmtune.arrays import Floats

CODES = (-999999, 999999, -99999, 99999, -9999, 9999, -999.9, 999.9, -999, 999, -99.9, -99, 99, -9)
MIN_CODED_ROWS, MIN_OTHER_ROWS = 3, 10
MIN_PILE_SHARE = 0.05
# Values that are capped at 99 crowd up to it, and those that it is a code among do not.
NEAR, MAX_NEAR_SHARE = 0.95, 0.01


def missing_codes(values: Floats) -> tuple[float, ...]:
    """The codes that recur in a column, and stand apart from its other values."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    counts = {code: int((values == code).sum()) for code in CODES if low <= code <= high}
    recurring = [code for code, count in counts.items() if count >= MIN_CODED_ROWS]
    if not recurring:
        return ()
    others = values[~(np.isnan(values) | np.isin(values, recurring))]
    are_prices = (others % 10 == 9).all()  # As in 19, 49 and 99.
    if len(others) < MIN_OTHER_ROWS or others.min() == others.max() or are_prices:
        return ()
    return tuple(
        float(code) for code in recurring if _stands_apart(code, counts[code] / len(values), others)
    )


def _stands_apart(code: float, share: float, others: Floats) -> bool:
    """Whether it is further from the others than they spread, or piled up beyond their tail."""
    if max(code - others.max(), others.min() - code) > np.ptp(others):
        return True
    is_on_a_scale = len(np.unique(others)) >= MIN_OTHER_ROWS
    is_beyond = np.mean(others / code >= NEAR) < MAX_NEAR_SHARE
    return bool(share >= MIN_PILE_SHARE and is_on_a_scale and is_beyond)
