"""A LIBSVM file's rows as a matrix and labels, in its own columns or a training file's."""

import numpy as np
from scipy.sparse import csr_matrix

from svmtune.diagnostics import warn
from svmtune.files.content import Dataset
from svmtune.files.layout import LibsvmLayout, TableLayout
from svmtune.files.libsvm_text import LibsvmRows, refusal
from svmtune.files.like import Training
from svmtune.labels import MAX_NUMERIC_SPELLINGS, Labels, is_number, is_text, typed_labels

MAX_LISTED_INDICES = 5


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
            _warn(rows.text.remark(rows.position_of(words[0]), problem))
    elif not is_text(known):
        culprit = words[0] if words else max(rows.spellings, key=len)
        problem = "is not a number of the kind that the training labels are"
        raise refusal(rows.text, rows.position_of(culprit), problem)
    return labels


def _refuse_stray_words(rows: LibsvmRows, new_words: set[str]) -> None:
    """A word that only ever stands alone is a title or a broken line, not a class of empty rows."""
    with_entries = set(rows.spelling_of_row[np.diff(rows.entries.indptr) > 0].tolist())
    for place, spelling in enumerate(rows.spellings):
        if spelling in new_words and place not in with_entries:
            problem = "stands alone on its line, and is not the label of any row with entries"
            raise refusal(rows.text, rows.position_of(spelling), problem)


def _features(rows: LibsvmRows, layout: LibsvmLayout) -> csr_matrix:
    entries = rows.entries
    columns = entries.indices - layout.first_index
    is_outside = (columns < 0) | (columns >= layout.n_features)
    if is_outside.any():
        _warn(_dropped_features(rows.text.name, np.unique(entries.indices[is_outside]), layout))
        columns[is_outside] = entries.data[is_outside] = 0  # To go with the other zeros.
    X = csr_matrix((entries.data, columns, entries.indptr), (entries.shape[0], layout.n_features))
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


def _warn(message: str) -> None:
    warn(message)
