"""The rows of a LIBSVM text file, or an error that gives the line, the token and what is wrong."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from svmtune import limits
from svmtune.files.libsvm_scan import Scan, scan
from svmtune.files.lookalikes import text_lookalike
from svmtune.files.text import Text
from svmtune.labels import MISSING, is_number, label_problem
from svmtune.tables.table import NoRows


@dataclass(frozen=True)
class LibsvmRows:
    """A file's rows as it numbers and spells them."""

    text: Text
    positions: NDArray[np.int64]  # Where in the text each row begins.
    entries: csr_matrix  # Column j holds index j. Sorted, and with the zeros that were written.
    spellings: list[str]  # Each once, in order of appearance; none if the file has no labels.
    spelling_of_row: NDArray[np.intp]

    def position_of(self, spelling: str) -> int:
        """Where in the text a label first stands."""
        row = np.argmax(self.spelling_of_row == self.spellings.index(spelling))
        return int(self.positions[row])


def parse_libsvm(text: Text) -> LibsvmRows:
    """Parse and check the text. Anything that is not LIBSVM data raises a `ValueError`."""
    scanned = scan(text.content)
    if scanned.fault is not None:
        raise refusal(text, scanned.fault, _token_problem(text, scanned.fault))
    if not scanned.labels:
        raise NoRows(f"{text.name}: the file is empty, or has only blank lines and comments")
    spellings, spelling_of_row = _distinct_labels(text, scanned)
    entries = _sorted_entries(text, scanned)
    rows = LibsvmRows(text, scanned.row_positions, entries, spellings, spelling_of_row)
    for spelling in spellings:
        if problem := label_problem(spelling):
            raise refusal(text, rows.position_of(spelling), problem)
    return rows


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
    if MISSING.fullmatch(value):
        return "has a missing or infinite value; fill it in, or remove the row"
    if is_number(value.replace(",", ".")):
        return "has a comma in its value; write decimals with a point, and no other separators"
    return "has a value that is not a number"


def _distinct_labels(text: Text, scanned: Scan) -> tuple[list[str], NDArray[np.intp]]:
    """The different spellings, and each row's place among them."""
    places = {label: place for place, label in enumerate(dict.fromkeys(scanned.labels))}
    place_of_row = np.fromiter(map(places.__getitem__, scanned.labels), np.intp)
    if b"" not in places:
        return [label.decode(errors="replace") for label in places], place_of_row
    if len(places) > 1:
        position = int(scanned.row_positions[scanned.labels.index(b"")])
        raise refusal(text, position, "begins a row with no label, though other rows have one")
    return [], place_of_row


def _sorted_entries(text: Text, scanned: Scan) -> csr_matrix:
    if (overflows := np.flatnonzero(np.isinf(scanned.values))).size:
        position = _entry_position(text, scanned, overflows[0])
        raise refusal(text, position, "has a value too large for a 64-bit float")

    shape = len(scanned.labels), int(scanned.indices.max(initial=-1)) + 1
    as_written = csr_matrix((scanned.values, scanned.indices, scanned.row_starts), shape)
    entries = as_written if as_written.has_sorted_indices else as_written.sorted_indices()
    if not entries.has_canonical_format:
        repeat = _first_repeat(as_written)
        position = _entry_position(text, scanned, repeat)
        raise refusal(text, position, f"repeats index {scanned.indices[repeat]} in its row")
    return entries


def _first_repeat(entries: csr_matrix) -> int:
    """The number of the first entry whose row and index an earlier entry has."""
    cells = entries.tocoo()
    is_repeat = np.ones(entries.nnz, bool)
    _, firsts = np.unique(np.ravel_multi_index(cells.coords, cells.shape), return_index=True)
    is_repeat[firsts] = False
    return int(is_repeat.argmax())


def _entry_position(text: Text, scanned: Scan, entry: int) -> int:
    """Where in the text the entry of this number begins."""
    row = np.searchsorted(scanned.row_starts, entry, side="right") - 1
    row_position = int(scanned.row_positions[row])
    starts = [found.start() for found in re.finditer(rb"(?<!\S)\d+:", text.line_from(row_position))]
    return row_position + starts[int(entry - scanned.row_starts[row])]
