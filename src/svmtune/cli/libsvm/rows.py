"""A data file as LIBSVM's tools see it: indices as they are written, and numbers for labels."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from svmtune.data.libsvm import LibsvmRows, parse_libsvm, refusal
from svmtune.data.source import decode, read_source
from svmtune.runtime.arrays import Floats


def read_rows(path: Path) -> LibsvmRows:
    return parse_libsvm(decode(read_source(path)))


def targets(rows: LibsvmRows, is_allowed: Callable[[str], bool], problem: str) -> Floats:
    if not rows.spellings:
        raise ValueError(f"{rows.text.name} has no labels, which training needs.")
    for spelling in rows.spellings:
        if not is_allowed(spelling):
            raise refusal(rows.text, rows.position_of(spelling), problem)
    return np.array(list(map(float, rows.spellings)))[rows.spelling_of_row]
