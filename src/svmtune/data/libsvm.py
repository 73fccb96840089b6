"""Reads data files in LIBSVM's format.

`parse_libsvm` checks any text with the compiled scanner. `quick_dataset` takes a small, faultless
file to predict without it, because loading Numba takes longer than the prediction.
"""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from svmtune.data import limits
from svmtune.data.cells import (
    MAX_NUMERIC_SPELLINGS,
    NOT_FINITE,
    NUMBER,
    is_number,
    is_text,
    label_problem,
    typed_labels,
)
from svmtune.data.dataset import Dataset, Training
from svmtune.data.layout import LibsvmLayout, TableLayout
from svmtune.data.source import Text, text_lookalike
from svmtune.data.table import NoRows
from svmtune.runtime.arrays import Features, Labels, sparse
from svmtune.runtime.messages import warn

if TYPE_CHECKING:
    from svmtune.data.libsvm_scan import Scan

MAX_LISTED_INDICES = 5
PLAIN_FILE = re.compile(
    rf"(?:{NUMBER.pattern}(?: +\d{{1,9}}:{NUMBER.pattern})++ *\r?\n)++".encode()
)
MAX_DENSE_CELLS = 2**24


@dataclass(frozen=True)
class LibsvmRows:
    """A file's rows, with their indices and labels as they were written."""

    text: Text
    positions: NDArray[np.int64]  # Where in the text each row begins.
    entries: Features  # Column j holds index j. Sorted, and with the zeros that were written.
    spellings: list[str]  # Each once, in order of appearance; none if the file has no labels.
    spelling_of_row: NDArray[np.intp]

    def position_of(self, spelling: str) -> int:
        """Where in the text a label first stands."""
        row = np.argmax(self.spelling_of_row == self.spellings.index(spelling))
        return int(self.positions[row])


def parse_libsvm(text: Text) -> LibsvmRows:
    """Parse and check the text. Anything that is not LIBSVM data raises a `ValueError`."""
    from svmtune.data.libsvm_scan import scan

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
    if NOT_FINITE.fullmatch(value):
        return "has a missing or infinite value; fill it in, or remove the row"
    if is_number(value.replace(",", ".")):
        return "has a comma in its value; write decimals with a point, and no other separators"
    return "has a value that is not a number"


def _distinct_labels(text: Text, scanned: "Scan") -> tuple[list[str], NDArray[np.intp]]:
    """The different spellings, and each row's place among them."""
    places = {label: place for place, label in enumerate(dict.fromkeys(scanned.labels))}
    place_of_row = np.fromiter(map(places.__getitem__, scanned.labels), np.intp)
    if b"" not in places:
        return [label.decode(errors="replace") for label in places], place_of_row
    if len(places) > 1:
        position = int(scanned.row_positions[scanned.labels.index(b"")])
        raise refusal(text, position, "begins a row with no label, though other rows have one")
    return [], place_of_row


def _sorted_entries(text: Text, scanned: "Scan") -> Features:
    if (overflows := np.flatnonzero(np.isinf(scanned.values))).size:
        position = _entry_position(text, scanned, overflows[0])
        raise refusal(text, position, "has a value too large for a 64-bit float")

    shape = len(scanned.labels), int(scanned.indices.max(initial=-1)) + 1
    as_written = sparse.csr_matrix((scanned.values, scanned.indices, scanned.row_starts), shape)
    entries = as_written if as_written.has_sorted_indices else as_written.sorted_indices()
    if not entries.has_canonical_format:
        repeat = _first_repeat(as_written)
        position = _entry_position(text, scanned, repeat)
        raise refusal(text, position, f"repeats index {scanned.indices[repeat]} in its row")
    return entries


def _first_repeat(entries: Features) -> int:
    """The number of the first entry whose row and index an earlier entry has."""
    cells = entries.tocoo()
    is_repeat = np.ones(entries.nnz, bool)
    _, firsts = np.unique(np.ravel_multi_index(cells.coords, cells.shape), return_index=True)
    is_repeat[firsts] = False
    return int(is_repeat.argmax())


def _entry_position(text: Text, scanned: "Scan", entry: int) -> int:
    """Where in the text the entry of this number begins."""
    row = np.searchsorted(scanned.row_starts, entry, side="right") - 1
    row_position = int(scanned.row_positions[row])
    starts = [found.start() for found in re.finditer(rb"(?<!\S)\d+:", text.line_from(row_position))]
    return row_position + starts[int(entry - scanned.row_starts[row])]


def libsvm_dataset(rows: LibsvmRows, training: Training | None) -> Dataset:
    layout = None if training is None else _training_layout(training, rows)
    labels = _labels(rows, None if training is None else training.labels)
    layout = layout or _own_layout(rows, labels)
    y = labels[rows.spelling_of_row] if rows.spellings else None
    return Dataset(_features(rows, layout), y, layout)


def _own_layout(rows: LibsvmRows, labels: Labels) -> LibsvmLayout:
    if rows.entries.nnz == 0:
        raise ValueError(f"{rows.text.name}: no row has an index:value entry")
    firsts = np.sort(np.unique(labels, return_index=True)[1])
    kept = firsts if is_text(labels) else firsts[:MAX_NUMERIC_SPELLINGS]
    first_index = _first_index(rows)
    n_features = rows.entries.shape[1] - first_index
    return LibsvmLayout(first_index, n_features, tuple(rows.spellings[first] for first in kept))


def _training_layout(training: Training, rows: LibsvmRows) -> LibsvmLayout:
    if isinstance(training.layout, TableLayout):
        raise ValueError(
            f"{rows.text.name}: a LIBSVM file has no named columns, but the training data was a "
            "table; give these rows as a table with the same columns"
        )
    return training.layout or LibsvmLayout(_first_index(rows), training.n_features)


def _first_index(rows: LibsvmRows) -> int:
    return 0 if 0 in rows.entries.indices else 1


def _labels(rows: LibsvmRows, known: Labels | None) -> Labels:
    """The label of each of the file's spellings."""
    labels = typed_labels(rows.spellings, known)
    if not is_text(labels):
        return labels
    words = [spelling for spelling in rows.spellings if not is_number(spelling)]
    _refuse_stray_words(rows, set(words).difference([] if known is None else known.tolist()))
    if known is None:
        if words and len(words) < len(labels):
            problem = "is a word among numbers, so all the labels are read as text"
            warn(rows.text.remark(rows.position_of(words[0]), problem))
    elif not is_text(known):
        culprit = words[0] if words else max(rows.spellings, key=len)
        problem = "is not a number of the kind that the training labels are"
        raise refusal(rows.text, rows.position_of(culprit), problem)
    return labels


def _refuse_stray_words(rows: LibsvmRows, new_words: set[str]) -> None:
    """Refuse a label that no row with entries has, since it is a title or a broken line."""
    with_entries = set(rows.spelling_of_row[np.diff(rows.entries.indptr) > 0].tolist())
    for place, spelling in enumerate(rows.spellings):
        if spelling in new_words and place not in with_entries:
            problem = "stands alone on its line, and is not the label of any row with entries"
            raise refusal(rows.text, rows.position_of(spelling), problem)


def _features(rows: LibsvmRows, layout: LibsvmLayout) -> Features:
    entries = rows.entries
    columns = entries.indices - layout.first_index
    is_outside = (columns < 0) | (columns >= layout.n_features)
    if is_outside.any():
        warn(_dropped_features(rows.text.name, np.unique(entries.indices[is_outside]), layout))
        columns[is_outside] = entries.data[is_outside] = 0  # Removed with the other zeros.
    X = sparse.csr_matrix(
        (entries.data, columns, entries.indptr), (entries.shape[0], layout.n_features)
    )
    X.eliminate_zeros()
    return X


def _dropped_features(name: str, indices: Labels, layout: LibsvmLayout) -> str:
    listed = ", ".join(map(str, indices[:MAX_LISTED_INDICES]))
    if len(indices) > MAX_LISTED_INDICES:
        listed += f" and {len(indices) - MAX_LISTED_INDICES:,} more"
    last_index = layout.first_index + layout.n_features - 1
    message = (
        f"{name}: ignored feature{'s' * (len(indices) > 1)} {listed}, "
        f"outside the training data's indices {layout.first_index} to {last_index}"
    )
    if indices[0] == 0:
        message += "; check that both files count their features from the same index"
    return message


def quick_dataset(content: bytes, training: Training) -> Dataset | None:
    """Dense rows to predict, or None if the file needs `parse_libsvm` to read or to refuse it."""
    if not PLAIN_FILE.fullmatch(content):
        return None
    lines = content.decode().splitlines()
    spellings, entries = zip(*(line.split(maxsplit=1) for line in lines), strict=True)
    indices, values = np.array(" ".join(entries).replace(":", " ").split(), float).reshape(-1, 2).T
    layout = training.layout or LibsvmLayout(int(indices.min() > 0), training.n_features)
    if not isinstance(layout, LibsvmLayout) or len(lines) * layout.n_features > MAX_DENSE_CELLS:
        return None
    columns = indices.astype(np.intp) - layout.first_index
    rows = np.arange(len(lines)).repeat([line.count(":") for line in entries])
    labels = typed_labels(spellings, training.labels)
    if (
        not 0 <= columns.min() <= columns.max() < layout.n_features
        or ((np.diff(columns) <= 0) & (np.diff(rows) == 0)).any()
        or not np.isfinite(values).all()
        or is_text(labels)
        or any(map(label_problem, set(spellings)))
    ):
        return None
    X = np.zeros((len(lines), layout.n_features))
    X[rows, columns] = values
    return Dataset(X, labels, layout)
