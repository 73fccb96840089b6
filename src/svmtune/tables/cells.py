"""What a cell's text means, however it was typed: missing, or the same as another's."""

import datetime
import re
import unicodedata
from decimal import Decimal

from svmtune.labels import is_number, plain_spelling

MISSING = re.compile(
    r"|NA|na|\\N|(?i:n/a|n\.a\.?|nan|nat|null|<na>|\?+"
    r"|#(n/a|nv|div/0!|value!|ref!|name\?|num!|null!|spill!|calc!))"
)
DASHES = re.compile(r"\.+|[-\N{EN DASH}\N{EM DASH}]+")
# Among words, these may be a class or a category like any other.
NO_NUMBER = re.compile(
    r"na|nd|n\.d\.?|none|nil|missing|unknown|not available|[+-]?nan(\(\w*\))?", re.IGNORECASE
)

FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}

Clock = datetime.time | datetime.timedelta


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
    """`Decimal.normalize` would round a long identifier to 28 digits."""
    text = f"{number:f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text
