"""What the text of a cell or a label means: a number, a gap, or the same as another's."""

import datetime
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from itertools import compress

import numpy as np

from svmtune.data import limits
from svmtune.runtime.arrays import Floats, Labels

NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,9})?", re.ASCII)
NOT_FINITE = re.compile(r"[+-]?(?:nan|inf|infinity)|\?", re.IGNORECASE)

MAX_QUOTED_CHARACTERS = 40
MAX_LISTED = 8

MISSING = re.compile(
    r"|NA|na|\\N|(?i:n/a|n\.a\.?|nan|nat|null|<na>|\?+"
    r"|#(n/a|nv|div/0!|value!|ref!|name\?|num!|null!|spill!|calc!))"
)
DASHES = re.compile(r"\.+|[-\N{EN DASH}\N{EM DASH}]+")
# These are gaps among numbers only. Among words they may be a class or a category.
NO_NUMBER = re.compile(
    r"na|nd|n\.d\.?|none|nil|missing|unknown|not available|[+-]?nan(\(\w*\))?", re.IGNORECASE
)

# A code's second case is meant if it has this many rows, and this share of such codes' rows.
MIN_CASED_ROWS, MIN_CASED_SHARE = 3, 0.05
CODE_LETTERS = re.compile(r".{1,2}|(?:(.)\1++)+")  # A letter or two, or a genotype such as aabb.
TRUTH_PAIRS = (("no", "yes"), ("false", "true"), ("n", "y"), ("f", "t"), ("0", "1"))
CASELESS_PAIRS = (*TRUTH_PAIRS, ("f", "m"))

FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}

Clock = datetime.time | datetime.timedelta


def quoted(cell: str) -> str:
    is_long = len(cell) > MAX_QUOTED_CHARACTERS
    return repr(cell[:MAX_QUOTED_CHARACTERS] + "..." * is_long)


def listed(cells: Sequence[str], show: Callable[[str], str] = quoted) -> str:
    more = f" and {len(cells) - MAX_LISTED:,} more" if len(cells) > MAX_LISTED else ""
    return ", ".join(map(show, cells[:MAX_LISTED])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class StoredNumber(str):
    """A number that a workbook or a frame held as one, so that no decimal mark applies to it."""

    __slots__ = ()


class StoredValue(str):
    """A truth value, a date, a time or a duration that a workbook or a frame held as one."""

    value: object


def cell_of(value: object) -> str:
    """The text of a value from a workbook or a frame."""
    if isinstance(value, int | float | Decimal) and is_number(text := plain_spelling(value)):
        return StoredNumber(text)
    if value is None or (isinstance(value, float | Decimal | datetime.date) and value != value):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if not isinstance(value, bool | datetime.date | Clock):
        return str(value)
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


def spellings_by_category(counts: Counter[str]) -> dict[str, Counter[str]]:
    """The cells that spell each category, with their counts."""
    return grouped(counts, cased_key if _is_case_meant(counts) else category_key)


def places_among(categories: Sequence[str], cells: Iterable[str]) -> dict[str, int]:
    """The category of each cell that has one: that of its spelling, or the only one like it."""
    exact = {category: place for place, category in enumerate(categories)}
    places = {cell: exact.get(tidy(cell)) for cell in cells}
    for key_of, synonyms in (cased_key, {}), (category_key, truth_places(categories)):
        keys = list(map(key_of, categories))
        n_alike = Counter(keys)
        alike = synonyms | {key: place for place, key in enumerate(keys) if n_alike[key] == 1}
        places |= {cell: alike.get(key_of(cell)) for cell in places if places[cell] is None}
    return {cell: place for cell, place in places.items() if place is not None}


def truth_places(categories: Sequence[str]) -> dict[str, int]:
    """If the categories have a no and a yes, the place of each way to write those, by its key."""
    keys = list(map(category_key, categories))
    for pair in TRUTH_PAIRS:
        # Among other categories, n and y or 0 and 1 may mean anything.
        is_clear = len(keys) == 2 or len(pair[0]) > 1
        if is_clear and all(keys.count(key) == 1 for key in pair):
            places = list(map(keys.index, pair))
            synonyms = (zip(other, places, strict=True) for other in TRUTH_PAIRS)
            return {key: place for both in synonyms for key, place in both if key not in keys}
    return {}


def _is_case_meant(counts: Counter[str]) -> bool:
    """As in AA, Aa and aa, or a to z and A to Z. Careless typing changes the case of words too."""
    twins = case_twins(counts)
    keys = {category_key(next(iter(alike))) for alike in twins}
    if not all(CODE_LETTERS.fullmatch("".join(filter(str.isalpha, key))) for key in keys):
        return False
    if not twins or any(set(map(category_key, counts)) == set(pair) for pair in CASELESS_PAIRS):
        return False
    n_rows = sum(alike.total() for alike in twins)
    n_others = n_rows - sum(max(alike.values()) for alike in twins)
    return n_others >= max(MIN_CASED_ROWS, MIN_CASED_SHARE * n_rows)


def case_twins(counts: Counter[str]) -> list[Counter[str]]:
    """Each group of spellings that differ in their case."""
    cased = Counter({key: alike.total() for key, alike in grouped(counts, cased_key).items()})
    return [alike for alike in grouped(cased, str.casefold).values() if len(alike) > 1]


def grouped(counts: Counter[str], key_of: Callable[[str], str]) -> dict[str, Counter[str]]:
    groups: dict[str, Counter[str]] = {}
    for cell, count in counts.items():
        groups.setdefault(key_of(cell), Counter())[cell] = count
    return groups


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
