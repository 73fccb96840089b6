"""Warnings of a `y` that can be fitted, but is probably not what was meant."""

from collections import Counter
from typing import Any

import numpy as np

from svmtune.data.categories import spellings_by_category
from svmtune.data.cells import listed
from svmtune.runtime.messages import warn


def warn_of_shuffled_index(X: Any, y: Any) -> None:
    if not (hasattr(X, "iloc") and hasattr(y, "iloc")) or X.index.equals(y.index):
        return
    if len(X) == len(y) and set(X.index) == set(y.index):
        warn(
            "y has the index of X in another order, and rows are paired by position. "
            "To pair them by their index, pass y.loc[X.index]."
        )


def warn_of_label_spellings(y: Any) -> None:
    if (labels := np.asarray(y)).dtype.kind not in "OU":
        return
    counts = Counter(label for label in labels.ravel().tolist() if isinstance(label, str))
    alike = [cells for cells in spellings_by_category(counts).values() if len(cells) > 1]
    if alike:
        warn(
            f"y has labels that differ only in spelling, and each is a class of its own: "
            f"{listed([label for cells in alike for label in sorted(cells)])}. "
            "If they are one class, spell them alike."
        )
