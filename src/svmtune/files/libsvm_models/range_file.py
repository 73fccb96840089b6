"""A scaling as the range file that `svm-scale -r` applies."""

from collections.abc import Sequence

import numpy as np

from svmtune.arrays import Floats
from svmtune.features.recipe import transformed
from svmtune.features.transform import Transform
from svmtune.features.used_columns import UsedColumns
from svmtune.labels import plain_spelling

# So far beyond any offset that the offset's rounding cannot disturb the slope measured there.
_FAR = 2.0**300
_DIGITS_OF_SVM_SCALE = 1e-6


def range_file(transforms: Sequence[Transform], n_features: int) -> str:
    """Each feature's line gives the two values that the affine `transforms` take to -1 and 1.

    Raises a `ValueError` if there are no such two among the floats.
    """
    with np.errstate(all="ignore"):
        at_zero, far = _at_zero_and_far(transforms, n_features)
        slopes = (far - at_zero) / _FAR
        # svm-scale leaves out a feature whose two values are equal.
        lows, highs = np.where(slopes == 0, 0.0, [(-1 - at_zero) / slopes, (1 - at_zero) / slopes])
        is_exact = (slopes == 0) | (np.abs((highs - lows) * slopes / 2 - 1) < _DIGITS_OF_SVM_SCALE)
    if not is_exact.all():
        raise ValueError(
            f"feature {is_exact.argmin() + 1} is too large, or varies too little for its size, for "
            "a range file to hold its scaling. Shift or rescale it, and train again."
        )
    ends = zip(map(plain_spelling, lows.tolist()), map(plain_spelling, highs.tolist()), strict=True)
    return "x\n-1 1\n" + "".join(f"{i} {low} {high}\n" for i, (low, high) in enumerate(ends, 1))


def _at_zero_and_far(transforms: Sequence[Transform], n_features: int) -> Floats:
    if isinstance(first := transforms[0], UsedColumns):
        return first.widened(_at_zero_and_far(transforms[1:], first.width_after(n_features)))
    return np.asarray(transformed(np.outer([0, _FAR], np.ones(n_features)), transforms))
