"""What a search shows to be odd in the data itself: wild values and wild targets."""

from collections.abc import Iterator, Sequence

import numpy as np

from svmtune.diagnostics import Diagnostic
from svmtune.features.columns import dense_columns
from svmtune.features.fences import Fences
from svmtune.features.transform import Transform
from svmtune.svm.data import Data

# A natural tail sometimes passes a fence too, but seldom by this many times the fences' distance.
_FAR_PAST = 10


def diagnose_wild_values(data: Data, transforms: Sequence[Transform]) -> Iterator[Diagnostic]:
    if (wild := np.flatnonzero(data.task.wild)).size:
        yield Diagnostic(
            "wild_targets",
            f"The target has outliers in {len(wild)} of its rows, such as "
            f"{data.task.wild_value(wild[0]):g} in row {data.rows[wild[0]]} (counting from 0). "
            "They were trained on, but left out of the score. Correct or remove them if they are "
            "errors or codes.",
        )
    for fences in (step for step in transforms if isinstance(step, Fences)):
        values = dense_columns(data.X, fences.columns)
        past = np.abs(values - values.clip(fences.low, fences.high)) / (fences.high - fences.low)
        if found := [
            f"{values[past[:, k].argmax(), k]:g} in {data.name_of(fences.columns[k])}"
            for k in np.flatnonzero(past.max(axis=0) > _FAR_PAST)
        ]:
            more = f", and those in {len(found) - 3} more columns" * (len(found) > 3)
            yield Diagnostic(
                "wild_values",
                f"Outliers that would flatten their columns were clipped: {', '.join(found[:3])}"
                f"{more}. If they are errors or codes for a missing value, make them gaps.",
            )
