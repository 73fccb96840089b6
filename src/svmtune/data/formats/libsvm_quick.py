"""A small, plain LIBSVM file without Numba or SciPy, which take longer to load than it does."""

import re

import numpy as np

from svmtune.data.dataset import Dataset, Training
from svmtune.data.labels import is_text, label_problem, typed_labels
from svmtune.data.layout import LibsvmLayout

_NUMBER = rb"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_FILE = re.compile(rb"(?:%s(?: +\d{1,9}:%s)++ *\r?\n)++" % (_NUMBER, _NUMBER))
_MOST_CELLS = 2**24


def quick_dataset(content: bytes, training: Training) -> Dataset | None:
    """Dense rows for a model. None if there is anything to say of the file, or any doubt."""
    if not _FILE.fullmatch(content):
        return None
    lines = content.decode().splitlines()
    spellings, entries = zip(*(line.split(maxsplit=1) for line in lines), strict=True)
    indices, values = np.array(" ".join(entries).replace(":", " ").split(), float).reshape(-1, 2).T
    layout = training.layout or LibsvmLayout(int(indices.min() > 0), training.n_features)
    if not isinstance(layout, LibsvmLayout) or len(lines) * layout.n_features > _MOST_CELLS:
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
