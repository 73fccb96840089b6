"""What a label's spelling means: a whole number, a real number or a word."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmtune.data import limits

_FORMULA_STARTS = ("=", "+", "-", "@")

Labels = NDArray[Any]  # int64, float64 or text.

NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,9})?", re.ASCII)
MISSING = re.compile(r"[+-]?(?:nan|inf|infinity)|\?", re.IGNORECASE)

# More numbers than this are a continuous target, whose spellings would only swell a model file.
MAX_NUMERIC_SPELLINGS = 1000


def as_inert_text(cell: str) -> str:
    """The cell, behind an apostrophe if a spreadsheet would take it for a formula."""
    is_formula = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell


def is_number(spelling: str) -> bool:
    return NUMBER.fullmatch(spelling) is not None


def is_text(labels: Labels) -> bool:
    return labels.dtype.kind in "OU"


def label_problem(spelling: str) -> str | None:
    """Why this cannot be a label, in words that follow the quoted label; None if it can."""
    if len(spelling) > limits.MAX_LABEL_CHARACTERS:
        return f"is longer than a label's limit of {limits.MAX_LABEL_CHARACTERS} characters"
    if is_number(spelling):
        return None if math.isfinite(float(spelling)) else "is too large for a 64-bit float"
    if MISSING.fullmatch(spelling):
        return "marks a missing label; remove the row, or all the labels if the file is to predict"
    if "," in spelling or ";" in spelling:
        return "is not a label: a row has one label, and a decimal takes a point, not a comma"
    if "\N{REPLACEMENT CHARACTER}" in spelling:
        return "is not UTF-8 text; save the file as UTF-8"
    if not spelling.isprintable() or spelling.split() != [spelling]:
        return "is not a label: it is empty or has an invisible character"
    return None


def typed_labels(spellings: Sequence[str], known: Labels | None = None) -> Labels:
    """The label of each spelling, in the narrowest type that keeps them apart and unrounded.

    The type is no narrower than that of the `known` labels, so that the two compare equal.
    """
    if known is not None and is_text(known):
        return _as_text(spellings, known.tolist())
    if all(map(NUMBER.fullmatch, spellings)):
        floats = np.array([float(spelling) for spelling in spellings])
        may_be_integers = known is None or known.dtype.kind != "f"
        if may_be_integers and all(map(_is_int64, spellings)):
            return np.array([int(Decimal(spelling)) for spelling in spellings], np.int64)
        if _are_faithful(floats, spellings):
            return floats
    return _as_text(spellings, [])


def plain_spelling(label: object) -> str:
    """The shortest text that reads back as the label."""
    return repr(label).removesuffix(".0") if isinstance(label, float) else str(label)


def _is_int64(spelling: str) -> bool:
    number = Decimal(spelling)
    return -(2**63) <= number < 2**63 and number == number.to_integral_value()


def _are_faithful(floats: NDArray[np.float64], spellings: Sequence[str]) -> bool:
    """Whether no whole number written out in full was rounded, and no two numbers became one."""
    large = compress(spellings, np.abs(floats) >= 2**53)
    if any(text.lstrip("+-").isdigit() and int(text) != float(text) for text in large):
        return False
    n_floats = len(np.unique(floats))
    return n_floats == len(spellings) or n_floats == len(set(map(Decimal, spellings)))


def _as_text(spellings: Sequence[str], known: Sequence[str]) -> Labels:
    """Words as they are; each number as it was first spelled, among the known labels or here."""
    first_spellings: dict[Decimal | str, str] = {}
    for spelling in (*map(str, known), *spellings):
        first_spellings.setdefault(_meaning(spelling), spelling)
    exact = set(known)  # A model that was fitted on text may tell "1" from "1.0".
    return np.array([s if s in exact else first_spellings[_meaning(s)] for s in spellings], str)


def _meaning(spelling: str) -> Decimal | str:
    return Decimal(spelling) if is_number(spelling) else spelling
