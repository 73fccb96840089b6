"""A model in LIBSVM's format. Numbers keep every digit, so that nothing changes on the way."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import IO, Any

import numpy as np
from scipy.sparse import csr_matrix

from svmtune.files.libsvm_models.model import KERNEL_TYPES, LibsvmModel
from svmtune.labels import plain_spelling


def write_libsvm_model(model: LibsvmModel, file: IO[bytes]) -> None:
    lines = chain(
        _header(model), ["SV"], sparse_lines(model.coefficients.T.tolist(), model.vectors)
    )
    file.writelines(f"{line}\n".encode() for line in lines)


def _header(model: LibsvmModel) -> Iterator[str]:
    kernel = model.kernel
    yield f"svm_type {model.svm_type}"
    yield f"kernel_type {KERNEL_TYPES[kernel.name]}"
    fields: dict[str, Any] = {
        **{name: kernel.params.get(name) for name in ("degree", "gamma", "coef0")},
        "nr_class": len(model.labels) or 2,
        "total_sv": model.vectors.shape[0],
        "rho": model.rho,
        "label": model.labels or None,
        "probA": model.prob_a,
        "probB": model.prob_b,
        "nr_sv": model.group_sizes if model.labels else None,
    }
    for name, values in fields.items():
        if values is not None:
            yield " ".join([name, *_spelled(np.ravel(values).tolist())])


def sparse_lines(leading: Iterable[Iterable[float]], rows: csr_matrix) -> Iterator[str]:
    """Each row's leading numbers, such as its label, and then its `index:value` entries."""
    rows = rows.sorted_indices()
    for numbers, run in zip(leading, pairwise(rows.indptr), strict=True):
        indices, values = rows.indices[slice(*run)], rows.data[slice(*run)]
        entries = map("{}:{}".format, indices.tolist(), _spelled(values.tolist()))
        yield " ".join([*_spelled(numbers), *entries])


def _spelled(numbers: Iterable[float]) -> Iterator[str]:
    return (plain_spelling(number or 0) for number in numbers)  # Negating makes a zero -0.
