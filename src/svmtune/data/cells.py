"""What the text of a cell or a label means: a number, a gap, or the same as another's.

Also here are the options for reading a table, and the notes and warnings that reading leaves.
"""

import datetime
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from decimal import Decimal
from itertools import compress
from typing import Literal

import numpy as np

from svmtune.data import limits
from svmtune.runtime.arrays import Floats, Labels

NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,9})?", re.ASCII)
NOT_FINITE = re.compile(r"[+-]?(?:nan|inf|infinity)|\?", re.IGNORECASE)

# A target with more different numbers is continuous, and its spellings are not stored.
MAX_NUMERIC_SPELLINGS = 1000


MAX_QUOTED_CHARACTERS = 40
MAX_LISTED = 8

Role = Literal[
    "file", "target", "groups", "weights", "number", "date", "category", "text", "left out"
]

CHOICES = {"decimal": (".", ","), "dates": ("day-first", "month-first")}

MISSING = re.compile(
    r"|NA|na|\\N|(?i:n/a|n\.a\.?|nan|nat|null|<na>|\?+"
    r"|#(n/a|nv|div/0!|value!|ref!|name\?|num!|null!|spill!|calc!))"
)
DASHES = re.compile(r"\.+|[-\N{EN DASH}\N{EM DASH}]+")
# These are gaps among numbers only. Among words they may be a class or a category.
NO_NUMBER = re.compile(
    r"na|nd|n\.d\.?|none|nil|missing|unknown|not available|[+-]?nan(\(\w*\))?", re.IGNORECASE
)

FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}

Clock = datetime.time | datetime.timedelta


@dataclass(frozen=True)
class Note:
    """What was done with a column or, if `column` is None, with the file."""

    column: str | None
    role: Role
    text: str

    def __str__(self) -> str:
        return self.text if self.column is None else f"{self.column}: {self.text}"


@dataclass
class Remarks:
    notes: list[Note] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note(self, text: str, column: str | None = None, role: Role = "file") -> None:
        self.notes.append(Note(column, role, text))

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)


def quoted(cell: str) -> str:
    is_long = len(cell) > MAX_QUOTED_CHARACTERS
    return repr(cell[:MAX_QUOTED_CHARACTERS] + "..." * is_long)


def listed(cells: Sequence[str]) -> str:
    more = f" and {len(cells) - MAX_LISTED:,} more" if len(cells) > MAX_LISTED else ""
    return ", ".join(map(quoted, cells[:MAX_LISTED])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


@dataclass(frozen=True)
class Options:
    """The options of `read_data` that are for tables, and `keep` of `svmtune predict`."""

    target: str | tuple[str, ...] | None = None
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    verbatim: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    groups: str | None = None
    weights: str | None = None
    sheet: str | None = None
    separator: str | None = None
    skip: int = 0
    header: bool | None = None
    decimal: str | None = None
    dates: str | None = None

    def __post_init__(self) -> None:
        for option, choices in CHOICES.items():
            if (value := getattr(self, option)) not in (None, *choices):
                raise ValueError(
                    f"`{option}` must be {choices[0]!r} or {choices[1]!r}, not {value!r}"
                )
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"`separator` must be one character, not {self.separator!r}")
        if type(self.skip) is not int or self.skip < 0:
            raise ValueError(f"`skip` must be a number of lines, not {self.skip!r}")
        if not isinstance(self.header, bool | None):
            raise ValueError("`header` must be True or False; `skip` passes over lines above it")
        for option, name in self.named_columns():
            if not isinstance(name, str):
                raise TypeError(f"`{option}` takes names of columns as text, not {name!r:.40}")

    @property
    def targets(self) -> tuple[str, ...]:
        if isinstance(self.target, tuple):
            return self.target
        return () if self.target is None else (self.target,)

    def named_columns(self) -> list[tuple[str, str]]:
        """An (option, name) pair for each column that an option names."""
        single = [(option, getattr(self, option)) for option in ("groups", "weights")]
        single = [*(("target", name) for name in self.targets), *single]
        return [(option, name) for option, name in single if name is not None] + [
            (option, name)
            for option in ("drop", "categorical", "numeric", "verbatim", "keep")
            for name in getattr(self, option)
        ]

    def given(self) -> list[str]:
        """The options that are not at their defaults."""
        return [field.name for field in fields(self) if getattr(self, field.name) != field.default]

    def refuse(self, options: Iterable[str], reason: str) -> None:
        """Raise if any of these options is given, since it would have no effect."""
        for option in options:
            if option in self.given():
                raise ValueError(f"{reason}; leave out `{option}` ({getattr(self, option)!r})")


def column_names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


class StoredNumber(str):
    """A number that a workbook or a frame held as one, so that no decimal mark applies to it."""

    __slots__ = ()


class StoredValue(str):
    """A truth value, a date, a time or a duration that a workbook or a frame held as one."""

    value: object


class Trimmed(str):
    """Text without the spaces around it, which `predict --keep` puts back."""

    written: str


def trimmed(text: str) -> str:
    if text == text.strip():
        return text
    cell = Trimmed(text.strip())
    cell.written = text
    return cell


def cell_of(value: object) -> str:
    """The text of a value from a workbook or a frame."""
    if isinstance(value, int | float | Decimal) and is_number(text := plain_spelling(value)):
        return StoredNumber(text)
    if value is None or (isinstance(value, float | Decimal | datetime.date) and value != value):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    if not isinstance(value, bool | datetime.date | Clock):
        return trimmed(str(value))
    cell = StoredValue(str(value).removesuffix(" 00:00:00" * isinstance(value, datetime.date)))
    cell.value = value
    return cell


def unquoted(cell: str) -> str:
    return cell[1:-1] if len(cell) > 2 and cell[0] == cell[-1] == "'" else cell


def is_missing(cell: str) -> bool:
    return bool(MISSING.fullmatch(cell) or DASHES.fullmatch(cell))


def is_missing_number(cell: str) -> bool:
    return is_missing(cell) or bool(NO_NUMBER.fullmatch(cell))


def tidy(cell: str) -> str:
    """The cell on one line, with single spaces and composed accents."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


def category_key(cell: str) -> str:
    """Equal for spellings that differ in case, spacing, a full stop, or how a number is written."""
    return cased_key(cell).casefold()


def cased_key(cell: str) -> str:
    """As `category_key`, for a column in which case tells categories apart."""
    text = tidy(unquoted(cell)).translate(FULL_WIDTH)
    if is_number(number := text.replace(",", ".")) and len(number.lower().partition("e")[2]) <= 4:
        return _without_trailing_zeros(Decimal(number))
    return text.removesuffix(".") or text


def name_key(name: str) -> str:
    """Equal for `Body mass`, `body_mass`, `body.mass` and `BodyMass`."""
    text = tidy(unquoted(name)).translate(FULL_WIDTH).casefold().removeprefix("# ")
    return re.sub(r"[ _]|(?<=\D)[.-]", "", text) or text


def _without_trailing_zeros(number: Decimal) -> str:
    """Unlike `Decimal.normalize`, this does not round a long identifier to 28 digits."""
    text = f"{number:f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def as_inert_text(cell: str) -> str:
    """The cell, behind an apostrophe if a spreadsheet would take it for a formula."""
    is_formula = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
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
    if NOT_FINITE.fullmatch(spelling):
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


def _are_faithful(floats: Floats, spellings: Sequence[str]) -> bool:
    """Whether no whole number written out in full was rounded, and no two numbers became one."""
    large = compress(spellings, np.abs(floats) >= 2**53)
    if any(text.lstrip("+-").isdigit() and int(text) != float(text) for text in large):
        return False
    n_floats = len(np.unique(floats))
    return n_floats == len(spellings) or n_floats == len(set(map(Decimal, spellings)))


def _as_text(spellings: Sequence[str], known: Sequence[str]) -> Labels:
    """Text labels. Equal numbers all take their first spelling, in `known` or else here."""
    first_spellings: dict[Decimal | str, str] = {}
    for spelling in (*map(str, known), *spellings):
        first_spellings.setdefault(_meaning(spelling), spelling)
    exact = set(known)  # A model that was fitted on text may tell "1" from "1.0".
    return np.array([s if s in exact else first_spellings[_meaning(s)] for s in spellings], str)


def _meaning(spelling: str) -> Decimal | str:
    return Decimal(spelling) if is_number(spelling) else spelling
