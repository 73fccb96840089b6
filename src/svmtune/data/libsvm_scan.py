"""The grammar of LIBSVM text, in one compiled pass that stops at the first token outside it.

    line  = [label] ["qid:" digits] {index ":" value} ["#" comment]

The text ends in a line feed, which stops every loop here before the end of the array.
"""

import io
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray

from svmtune.data import limits
from svmtune.runtime.compiled import compiled

Bytes = NDArray[np.uint8]

NEWLINE, TAB, SPACE, HASH, COLON = b"\n\t #:"
PLUS, MINUS, POINT, ZERO, NINE, LOWER_E, UPPER_E = b"+-.09eE"
QUERY_ID = tuple(b"qid:")

# A whole number below 2^53 and a power of ten up to 10^22 are exact in float64, so their product
# or quotient is rounded once, and correctly. Every other value is left to Python's `float`.
EXACT_LIMIT = 2**53
POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])

NOWHERE = -1
# A zero with a type. Given a literal 0, Numba would compile each callee a second time.
NOTHING = cast(int, np.int64(0))


@dataclass(frozen=True)
class Scan:
    """The rows before the first fault, in CSR form, with their entries as they were written."""

    labels: list[bytes]  # Empty for a row that has none.
    row_positions: NDArray[np.int64]  # Where in the text each row begins.
    row_starts: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: NDArray[np.float64]
    fault: int | None  # Where in the text the offending token begins.


def scan(content: bytes) -> Scan:
    """Split text that ends in a line feed into labels, indices and correctly rounded values."""
    text = np.frombuffer(content, np.uint8)
    most_rows, most_entries = np.count_nonzero(text == NEWLINE), np.count_nonzero(text == COLON)
    row_positions, row_starts = np.empty(most_rows, np.int64), np.zeros(most_rows + 1, np.int64)
    indices, values = np.empty(most_entries, np.int32), np.empty(most_entries)
    labels, deferred = np.empty_like(text), np.empty_like(text)

    fault, n_rows, labels_end, deferred_end = _scan_rows(
        text, limits.MAX_FEATURE_INDEX, row_positions, row_starts, indices, values, labels, deferred
    )

    indices, values = indices[: row_starts[n_rows]], values[: row_starts[n_rows]]
    is_deferred = np.isnan(values)
    deferred_values = map(float, io.BytesIO(deferred[:deferred_end].tobytes()))
    values[is_deferred] = np.fromiter(deferred_values, float, np.count_nonzero(is_deferred))
    return Scan(
        labels=labels[:labels_end].tobytes().split(b"\n")[:n_rows],
        row_positions=row_positions[:n_rows],
        row_starts=row_starts[: n_rows + 1],
        indices=indices,
        values=values,
        fault=None if fault == NOWHERE else fault,
    )


@compiled
def _scan_rows(
    text: Bytes,
    max_index: int,
    row_positions: NDArray[np.int64],
    row_starts: NDArray[np.int64],
    indices: NDArray[np.int32],
    values: NDArray[np.float64],
    labels: Bytes,
    deferred: Bytes,
) -> tuple[int, int, int, int]:
    """Fill the arrays. Labels and deferred values (NaN in `values`) are copied out, one a line.

    Returns the fault's position, the number of rows, and the bytes used of `labels` and `deferred`.
    """
    position = n_rows = n_entries = labels_end = deferred_end = NOTHING
    while position < len(text):
        position = _skip_blanks(text, position)
        if not _ends_row(text[position]):
            row_positions[n_rows] = position
            end = _end_of_label(text, position)
            labels_end = _copy_line(text, position, end, labels, labels_end)
            position = _skip_query_id(text, _skip_blanks(text, end))

            while not _ends_row(text[position]):
                index, colon = _read_digits(text, position, NOTHING)
                if colon == position or text[colon] != COLON or index > max_index:
                    return position, n_rows, labels_end, deferred_end
                value, end = _read_value(text, colon + 1)
                if end == NOWHERE or not _ends_entry(text[end]):
                    return position, n_rows, labels_end, deferred_end
                if np.isnan(value):
                    deferred_end = _copy_line(text, colon + 1, end, deferred, deferred_end)
                indices[n_entries], values[n_entries] = index, value
                n_entries += 1
                position = _skip_blanks(text, end)

            n_rows += 1
            row_starts[n_rows] = n_entries
        while text[position] != NEWLINE:
            position += 1
        position += 1
    return NOWHERE, n_rows, labels_end, deferred_end


@compiled
def _read_value(text: Bytes, start: int) -> tuple[float, int]:
    """A decimal number, or NaN if it must be deferred, and its end, or NOWHERE if it is none."""
    sign, start = _read_sign(text, start)
    significand, point = _read_digits(text, start, NOTHING)
    power, end = 0, point
    if text[point] == POINT:
        significand, end = _read_digits(text, point + 1, significand)
        power = point + 1 - end
    if point == start and power == 0:
        return np.nan, NOWHERE

    if text[end] == LOWER_E or text[end] == UPPER_E:
        exponent_sign, start = _read_sign(text, end + 1)
        exponent, end = _read_digits(text, start, NOTHING)
        if end == start:
            return np.nan, NOWHERE
        power += exponent_sign * exponent

    if significand >= EXACT_LIMIT or abs(power) >= len(POWERS_OF_TEN):
        return np.nan, end
    if power < 0:
        return sign * significand / POWERS_OF_TEN[-power], end
    return sign * significand * POWERS_OF_TEN[power], end


@compiled
def _read_sign(text: Bytes, position: int) -> tuple[int, int]:
    if text[position] == MINUS:
        return -1, position + 1
    return 1, position + (text[position] == PLUS)


@compiled
def _read_digits(text: Bytes, position: int, number: int) -> tuple[int, int]:
    """Append digits to a number, which stops growing at EXACT_LIMIT so that it never wraps."""
    while ZERO <= text[position] <= NINE:
        if number < EXACT_LIMIT:
            number = 10 * number + (text[position] - ZERO)
        position += 1
    return number, position


@compiled
def _end_of_label(text: Bytes, start: int) -> int:
    """The end of a row's first token, or its start if a colon shows that it is no label."""
    end = start
    while text[end] != SPACE and text[end] != TAB and text[end] != NEWLINE:
        if text[end] == COLON:
            return start
        end += 1
    return end


@compiled
def _skip_query_id(text: Bytes, start: int) -> int:
    digits = start
    for character in QUERY_ID:
        if text[digits] != character:
            return start
        digits += 1
    _, end = _read_digits(text, digits, NOTHING)
    return _skip_blanks(text, end) if end > digits and _ends_entry(text[end]) else start


@compiled
def _skip_blanks(text: Bytes, position: int) -> int:
    while text[position] == SPACE or text[position] == TAB:
        position += 1
    return position


@compiled
def _ends_row(character: int) -> bool:
    return (character == NEWLINE) | (character == HASH)


@compiled
def _ends_entry(character: int) -> bool:
    return (character == SPACE) | (character == TAB) | _ends_row(character)


@compiled
def _copy_line(text: Bytes, start: int, end: int, lines: Bytes, lines_end: int) -> int:
    for position in range(start, end):
        lines[lines_end] = text[position]
        lines_end += 1
    lines[lines_end] = NEWLINE
    return lines_end + 1
