"""Reads data files in LIBSVM's format.

    line = [label] ["qid:" digits] {index ":" value} ["#" comment]

`_scan` is that grammar, in one pass that stops at the first token outside it. Numba compiles it for
a long file. For a short one it runs as Python, which takes less time than loading Numba.
"""

import io
import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import count

import numpy as np

from svmtune.data import limits
from svmtune.data.cells import NOT_FINITE, is_number, is_text, label_problem, listed, typed_labels
from svmtune.data.dataset import Dataset, Training
from svmtune.data.layout import LibsvmLayout, TableLayout
from svmtune.data.source import Text, text_lookalike
from svmtune.data.table import NoRows
from svmtune.runtime.arrays import Features, Floats, Indices, Labels, sparse
from svmtune.runtime.messages import warn

INTERPRETED_BYTES = 2**15
MAX_DENSE_CELLS = 2**24

NEWLINE, TAB, SPACE, HASH, COLON, PLUS, MINUS, POINT, ZERO, NINE = b"\n\t #:+-.09"
LOWER_E, UPPER_E, Q, LOWER_I, D = b"eEqid"
NOWHERE = -1

# A whole number below 2^53 and a power of ten up to 10^22 are exact in float64, so their product
# or quotient is rounded once, and correctly. Every other value is left to Python's `float`.
EXACT_LIMIT = 2**53
POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])


@dataclass(frozen=True)
class LibsvmRows:
    """A file's rows in CSR form, with their indices, zeros and labels as they were written."""

    text: Text
    positions: Indices  # Where in the text each row begins.
    starts: Indices
    indices: Indices
    values: Floats
    spellings: list[str]  # Each label once, in order of appearance; none if the file has none.
    spelling_of_row: Indices

    @cached_property
    def entries(self) -> Features:
        """A matrix whose column j holds index j."""
        shape = len(self.positions), int(self.indices.max(initial=-1)) + 1
        return sparse.csr_matrix((self.values, self.indices, self.starts), shape)

    def position_of(self, spelling: str) -> int:
        """Where in the text a label first stands."""
        row = np.argmax(self.spelling_of_row == self.spellings.index(spelling))
        return int(self.positions[row])


def parse_libsvm(text: Text, *, avoids_numba: bool = False) -> LibsvmRows:
    """Parse and check the text. Anything that is not LIBSVM data raises a `ValueError`."""
    content, characters = text.content, np.frombuffer(text.content, np.uint8)
    most_rows, most_entries = (np.count_nonzero(characters == one) for one in (NEWLINE, COLON))
    positions, starts = np.empty(most_rows, np.int64), np.zeros(most_rows + 1, np.int64)
    indices, values = np.empty(most_entries, np.int32), np.empty(most_entries)
    labels, inexact = np.empty_like(characters), np.empty_like(characters)

    scan = _scan if avoids_numba or len(content) <= INTERPRETED_BYTES else _compiled_scan()
    fault, n_rows, labels_end, inexact_end, is_sorted = scan(
        content, limits.MAX_FEATURE_INDEX, positions, starts, indices, values, labels, inexact
    )
    if fault != NOWHERE:
        raise refusal(text, fault, _token_problem(text, fault))
    if not n_rows:
        raise NoRows(f"{text.name}: the file is empty, or has only blank lines and comments")
    positions, starts = positions[:n_rows], starts[: n_rows + 1]
    indices, values = indices[: starts[-1]], values[: starts[-1]]

    def refuse_entry(entry: int, problem: str) -> ValueError:
        row = np.searchsorted(starts, entry, side="right") - 1
        found = list(re.finditer(rb"(?<!\S)\d+:", text.line_from(int(positions[row]))))
        return refusal(text, int(positions[row]) + found[entry - starts[row]].start(), problem)

    spellings, spelling_of_row = _labels_in(labels[:labels_end].tobytes(), text, positions)
    if inexact_end:
        lines = io.BytesIO(inexact[:inexact_end].tobytes())
        values[np.isnan(values)] = np.fromiter(map(float, lines), float)
        if (is_infinite := np.isinf(values)).any():
            raise refuse_entry(
                int(is_infinite.argmax()), "has a value too large for a 64-bit float"
            )
    if not is_sorted:
        cells = np.arange(n_rows).repeat(np.diff(starts)) * (limits.MAX_FEATURE_INDEX + 1) + indices
        order = np.argsort(cells, kind="stable")
        if len(repeats := order[1:][np.diff(cells[order]) == 0]):
            raise refuse_entry(repeats.min(), f"repeats index {indices[repeats.min()]} in its row")
        indices, values = indices[order], values[order]
    rows = LibsvmRows(text, positions, starts, indices, values, spellings, spelling_of_row)
    for spelling in spellings:
        if problem := label_problem(spelling):
            raise refusal(text, rows.position_of(spelling), problem)
    return rows


@cache
def _compiled_scan() -> Callable[..., tuple[int, int, int, int, bool]]:
    from numba.extending import register_jitable

    from svmtune.runtime.compiled import borrowing, compiled

    for helper in _past_blanks, _ends_entry, _read_digits, _read_sign, _read_value, _copy_line:
        # Counting references to the arrays would take longer than the scan.
        register_jitable(_nrt=False)(helper)
    return borrowing(compiled(_scan))


def _scan(
    text: bytes,
    max_index: int,
    positions: Indices,
    starts: Indices,
    indices: Indices,
    values: Floats,
    labels: Indices,
    inexact: Indices,
) -> tuple[int, int, int, int, bool]:
    """Fill the arrays. Labels and inexact values (NaN in `values`) are copied out, one a line.

    Returns the position of a fault, the number of rows, the bytes used of `labels` and `inexact`,
    and whether each row's indices rise. The text's last line feed ends every loop here.
    """
    at = n_rows = n_entries = labels_end = inexact_end = 0
    is_sorted = True
    while at < len(text):
        at = end = _past_blanks(text, at)
        if text[at] != NEWLINE and text[at] != HASH:
            positions[n_rows], previous = at, -1
            while text[end] != COLON and (text[end] == HASH or not _ends_entry(text[end])):
                end += 1
            end = at if text[end] == COLON else end  # A label has no colon.
            labels_end, at = _copy_line(text, at, end, labels, labels_end), _past_blanks(text, end)
            if text[at] == Q and text[at + 1] == LOWER_I and text[at + 2] == D:
                end = _read_digits(text, at + 4, 0)[1] if text[at + 3] == COLON else at
                at = _past_blanks(text, end) if end > at + 4 and _ends_entry(text[end]) else at

            while text[at] != NEWLINE and text[at] != HASH:
                index, colon = _read_digits(text, at, 0)
                is_index = colon > at and text[colon] == COLON and index <= max_index
                value, end = _read_value(text, colon + 1) if is_index else (math.nan, NOWHERE)
                if end == NOWHERE:
                    return at, n_rows, labels_end, inexact_end, is_sorted
                if math.isnan(value):
                    inexact_end = _copy_line(text, colon + 1, end, inexact, inexact_end)
                indices[n_entries], values[n_entries] = index, value
                is_sorted, previous = is_sorted and index > previous, index
                n_entries, at = n_entries + 1, _past_blanks(text, end)
            n_rows += 1
            starts[n_rows] = n_entries
        while text[at] != NEWLINE:
            at += 1
        at += 1
    return NOWHERE, n_rows, labels_end, inexact_end, is_sorted


def _past_blanks(text: bytes, at: int) -> int:
    while text[at] == SPACE or text[at] == TAB:
        at += 1
    return at


def _ends_entry(character: int) -> bool:
    return (character == SPACE) | (character == NEWLINE) | (character == TAB) | (character == HASH)


def _read_digits(text: bytes, at: int, number: int) -> tuple[int, int]:
    while ZERO <= text[at] <= NINE:
        if number < EXACT_LIMIT:  # So it never wraps round.
            number = 10 * number + (text[at] - ZERO)
        at += 1
    return number, at


def _read_sign(text: bytes, at: int) -> tuple[int, int]:
    return (-1, at + 1) if text[at] == MINUS else (1, at + (text[at] == PLUS))


def _read_value(text: bytes, at: int) -> tuple[float, int]:
    """A decimal number, or NaN if it would be inexact, and its end, or NOWHERE if it is none."""
    sign, start = _read_sign(text, at)
    significand, end = _read_digits(text, start, 0)
    power, n_digits = 0, end - start
    if text[end] == POINT:
        start = end + 1
        significand, end = _read_digits(text, start, significand)
        power, n_digits = start - end, n_digits + end - start
    if n_digits and (text[end] == LOWER_E or text[end] == UPPER_E):
        exponent_sign, start = _read_sign(text, end + 1)
        exponent, end = _read_digits(text, start, 0)
        power, n_digits = power + exponent_sign * exponent, end - start
    if not (n_digits and _ends_entry(text[end])):
        return math.nan, NOWHERE
    if significand >= EXACT_LIMIT or abs(power) >= len(POWERS_OF_TEN):
        return math.nan, end
    if power < 0:
        return sign * significand / POWERS_OF_TEN[-power], end
    return sign * significand * POWERS_OF_TEN[power], end


def _copy_line(text: bytes, start: int, end: int, lines: Indices, lines_end: int) -> int:
    for offset in range(end - start):
        lines[lines_end + offset] = text[start + offset]
    lines[lines_end + end - start] = NEWLINE
    return lines_end + end - start + 1


def refusal(text: Text, position: int, problem: str) -> ValueError:
    """The error for a token, with the likelier cause if the fault lies with the whole file."""
    if kind := text_lookalike(text.content):
        problem = f"is not LIBSVM data (label index:value ...); the file looks like {kind}"
    elif text.lacked_final_newline and text.content[position:-1] == text.token_at(position):
        problem += "; the file ends here, so it may be cut off"
    return ValueError(text.remark(position, problem))


def _token_problem(text: Text, position: int) -> str:
    """Why the scan stopped at this token."""
    index, colon, value = text.token_at(position).decode(errors="replace").partition(":")
    if not colon:
        return "is not an index:value entry"
    if index == "qid":
        return "is not a query id, which is a whole number and comes straight after the label"
    if not (index.isascii() and index.isdigit()):
        return "has an index that is not a whole number from 0 up"
    if float(index) > limits.MAX_FEATURE_INDEX:
        return f"has an index above the limit of {limits.MAX_FEATURE_INDEX:,}"
    if not value:
        return "has no value straight after its colon"
    if NOT_FINITE.fullmatch(value):
        return "has a missing or infinite value; fill it in, or remove the row"
    if is_number(value.replace(",", ".")):
        return "has a comma in its value; write decimals with a point, and no other separators"
    return "has a value that is not a number"


def _labels_in(lines: bytes, text: Text, positions: Indices) -> tuple[list[str], Indices]:
    """From a line for each row to the different spellings, and each row's place among them."""
    labels = lines.decode().split("\n")[:-1]
    places = defaultdict[str, int](count().__next__)
    place_of_row = np.fromiter(map(places.__getitem__, labels), np.intp, len(labels))
    if "" in places and len(places) > 1:
        problem = "begins a row with no label, though other rows have one"
        raise refusal(text, int(positions[labels.index("")]), problem)
    return list(filter(None, places)), place_of_row


def libsvm_dataset(rows: LibsvmRows, training: Training | None, *, may_be_dense: bool) -> Dataset:
    if training and isinstance(training.layout, TableLayout):
        raise ValueError(
            f"{rows.text.name}: a LIBSVM file has no named columns, but the training data was a "
            "table; give these rows as a table with the same columns"
        )
    labels = _typed_labels(rows, training.labels if training else None)
    if training and isinstance(training.layout, LibsvmLayout):
        layout = training.layout
    elif training:
        layout = LibsvmLayout(int(rows.indices.min(initial=1)), training.n_features)
    elif len(rows.indices):
        firsts = np.sort(np.unique(labels, return_index=True)[1])
        kept = firsts if is_text(labels) else firsts[: limits.MAX_NUMERIC_SPELLINGS]
        first_index = int(rows.indices.min(initial=1))
        n_features = int(rows.indices.max()) + 1 - first_index
        layout = LibsvmLayout(first_index, n_features, tuple(rows.spellings[k] for k in kept))
    else:
        raise ValueError(f"{rows.text.name}: no row has an index:value entry")
    y = labels[rows.spelling_of_row] if rows.spellings else None
    return Dataset(_features(rows, layout, may_be_dense=may_be_dense), y, layout)


def _typed_labels(rows: LibsvmRows, known: Labels | None) -> Labels:
    """The label of each of the file's spellings."""
    labels = typed_labels(rows.spellings, known)
    if not (is_text(labels) and rows.spellings):
        return labels
    words = [spelling for spelling in rows.spellings if not is_number(spelling)]
    # A new word that labels no row with entries is a title or a broken line.
    with_entries = np.unique(rows.spelling_of_row[np.diff(rows.starts) > 0])
    expected = {rows.spellings[place] for place in with_entries}
    expected.update(() if known is None else known.tolist())
    if stray := next((word for word in words if word not in expected), None):
        problem = "stands alone on its line, and is not the label of any row with entries"
        raise refusal(rows.text, rows.position_of(stray), problem)
    if known is not None and not is_text(known):
        culprit = words[0] if words else max(rows.spellings, key=len)
        problem = "is not a number of the kind that the training labels are"
        raise refusal(rows.text, rows.position_of(culprit), problem)
    if known is None and 0 < len(words) < len(labels):
        problem = "is a word among numbers, so all the labels are read as text"
        warn(rows.text.remark(rows.position_of(words[0]), problem))
    return labels


def _features(rows: LibsvmRows, layout: LibsvmLayout, *, may_be_dense: bool) -> Features:
    columns, values, starts = rows.indices - layout.first_index, rows.values, rows.starts
    shape = len(rows.positions), layout.n_features
    if (is_outside := (columns < 0) | (columns >= layout.n_features)).any():
        dropped = np.unique(rows.indices[is_outside]).tolist()
        warn(
            f"{rows.text.name}: ignored feature{'s' * (len(dropped) > 1)} {listed(dropped, str)}, "
            f"outside the training data's indices {layout.first_index} to "
            f"{layout.first_index + layout.n_features - 1}"
            + "; check that both files count their features from the same index"
            * (0 in dropped)
        )
        starts = starts - np.searchsorted(np.flatnonzero(is_outside), starts)
        columns, values = columns[~is_outside], values[~is_outside]
    if may_be_dense and math.prod(shape) <= MAX_DENSE_CELLS:
        X = np.zeros(shape)
        X[np.arange(shape[0]).repeat(np.diff(starts)), columns] = values
        return X
    matrix = sparse.csr_matrix((values, columns, starts), shape)
    matrix.eliminate_zeros()
    return matrix
