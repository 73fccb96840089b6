"""A column of text as its features in an ONNX graph, in every spelling that `predict` takes.

ONNX cannot trim text, and changes its case only where a locale is installed. So each category
becomes a regular expression, in RE2's syntax, for the cells that have its `category_key`.
"""

import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from svmtune.labels import is_number
from svmtune.shipping.graph import side_by_side
from svmtune.tables.categories import truth_places
from svmtune.tables.cells import FULL_WIDTH, MISSING, category_key
from svmtune.tables.treatments import Category

_SPACE = r"[\s\pZ]"
# "None" is what `astype(str)` makes of a gap.
_GAP = f"{MISSING.pattern}|[.]+|[-\N{EN DASH}\N{EM DASH}]+|None"
_OTHER_FORMS = {chr(plain): chr(wide) for wide, plain in FULL_WIDTH.items()} | {"ss": "ß"}


def category_features(column: Category, cells: Any) -> Any:
    """As `Category.encode` gives them."""
    keys = list(map(category_key, column.categories))
    n_alike = Counter(keys)
    patterns = [
        _literal(category, {}) + f"|{_spellings(key)}" * (n_alike[key] == 1)
        for category, key in zip(column.categories, keys, strict=True)
    ]
    for key, place in truth_places(column.categories).items():
        patterns[place] += f"|{_spellings(key)}"
    found = side_by_side([_matches(cells, pattern) for pattern in patterns]).cast()
    if column.flags_missing:
        is_gap = _matches(cells, _GAP).cast() * (1 - found.sum(axis=1, keepdims=True))
        return side_by_side([found, is_gap])
    return found @ np.array([[-0.5], [0.5]]) + 0.5 if column.width < len(patterns) else found


def _matches(cells: Any, pattern: str) -> Any:
    """Whatever spaces or single quotes surround the cell."""
    padded = f"{_SPACE}*(?:{pattern}){_SPACE}*"
    return cells.then("RegexFullMatch", pattern=f"{padded}|'{padded}'")


def _spellings(key: str) -> str:
    """In any case, with a full stop or without, and for a number with leading or trailing zeros."""
    text = rf"(?i:{_literal(key, _OTHER_FORMS)})\."
    if category_key(key) != key:  # Without its full stop, it would be another category.
        return text
    if not is_number(key):
        return f"{text}?"
    whole, _, fraction = key.removeprefix("-").partition(".")
    sign = "-" if key.startswith("-") else r"\+?"
    digits = f"{whole.lstrip('0')}[.,]{fraction}0*" if fraction else f"{whole}(?:[.,]0*)?"
    return f"{text}?|{sign}0*{digits}"


def _literal(text: str, other_forms: dict[str, str]) -> str:
    """With any spacing, and with accents that are composed or not."""

    def either_form(part: str) -> str:
        other = other_forms.get(part) or unicodedata.normalize("NFD", part)
        return re.escape(part) if other == part else f"(?:{re.escape(part)}|{other})"

    words = ("".join(map(either_form, re.findall("ss|.", word))) for word in text.split())
    return f"{_SPACE}+".join(words)
