"""A model file in LIBSVM's format, or an error that gives the line and what is wrong.

No array takes its size from a count in the header until the file has shown that many values.
"""

import io
import re
from array import array
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_matrix

from svmtune.arrays import Floats
from svmtune.files.libsvm_models.header import Header, is_finite
from svmtune.files.libsvm_models.model import KERNEL_TYPES, LABEL_RANGE, SVM_TYPES, LibsvmModel
from svmtune.files.libsvm_models.precomputed import are_serial_numbers, serial_numbers
from svmtune.files.libsvm_text import parse_libsvm
from svmtune.files.source import Source
from svmtune.files.text import Text, decode
from svmtune.kernels.catalogue import KERNELS, kernel_of
from svmtune.kernels.kernel import Kernel
from svmtune.limits import MAX_CLASSES

HEAD_BYTES = 1024

_COUNTS, _DEGREES = range(2**31), range(1001)
# A class of weight zero gets an infinite rho, as does a one-class model with a nu of 1. One this
# large decides just as surely.
_LARGEST_RHO = 1e300


def is_libsvm_model(head: bytes) -> bool:
    """Whether a file's first bytes are those of a LIBSVM model, in any encoding."""
    return re.search(rb"(?<!\w)svm_type\s", head[:HEAD_BYTES].replace(b"\0", b"")) is not None


def read_libsvm_model(source: Source) -> LibsvmModel:
    header = Header.of(decode(source))
    svm_type, kernel = header.choice("svm_type", SVM_TYPES), _kernel(header)
    is_classifier = svm_type.endswith("svc")
    labels = _labels(header) if is_classifier else ()
    n_pairs = max(len(labels) * (len(labels) - 1) // 2, 1)
    rho = header.numbers("rho", n_pairs, may_be_infinite=not svm_type.endswith("svr"))
    has_probabilities = "probA" in header or "probB" in header
    prob_a = header.numbers("probA", n_pairs) if has_probabilities else None
    prob_b = header.numbers("probB", n_pairs) if has_probabilities and is_classifier else None

    (total,) = header.whole_numbers("total_sv", 1, _COUNTS)
    sizes = header.whole_numbers("nr_sv", len(labels), _COUNTS) if is_classifier else [total]
    if sum(sizes) != total:
        raise header.fault("nr_sv", f"adds up to {sum(sizes):,}, but total_sv is {total:,}")
    coefficients, vectors = _support_vectors(header, total, max(len(labels) - 1, 1))
    rho = rho.clip(-_LARGEST_RHO, _LARGEST_RHO)
    if kernel.is_precomputed and not are_serial_numbers(serial_numbers(vectors)):
        raise header.fault(
            "kernel_type", "is 'precomputed', so each support vector needs a serial number, as 0:7"
        )
    return LibsvmModel(
        svm_type, kernel, labels, np.array(sizes), vectors, coefficients, rho, prob_a, prob_b
    )


def _kernel(header: Header) -> Kernel:
    names = {theirs: ours for ours, theirs in KERNEL_TYPES.items()}
    name = names[header.choice("kernel_type", names)]
    params = {
        field: header.whole_numbers(field, 1, _DEGREES)[0]
        if field == "degree"
        else header.numbers(field, 1)[0]
        for field in KERNELS[name].parameters()
    }
    if params.get("gamma", 0) < 0:
        raise header.fault("gamma", "must not be negative")
    return kernel_of(name, params)


def _labels(header: Header) -> tuple[int, ...]:
    (count,) = header.whole_numbers("nr_class", 1, _COUNTS)
    if not 2 <= count <= MAX_CLASSES:
        raise header.fault(
            "nr_class", f"is {count:,}, and a classifier needs 2 to {MAX_CLASSES:,} classes"
        )
    labels = header.whole_numbers("label", count, LABEL_RANGE)
    if len(set(labels)) < count:
        raise header.fault("label", "names a class twice")
    return tuple(labels)


def _support_vectors(header: Header, total: int, n_coefficients: int) -> tuple[Floats, csr_matrix]:
    text = header.text
    coefficients, as_data = _split_lines(text, header.end, n_coefficients)
    if (found := coefficients.shape[1]) != total:
        cause = "; it may be cut off" if found < total else ""
        raise header.fault("total_sv", f"is {total:,}, but the file holds {found:,}{cause}")
    if not total:
        return coefficients, csr_matrix((0, 1))
    if text.lacked_final_newline:
        raise ValueError(
            f"{text.place(len(text.content) - 1)}: the last support vector has no line end, so it "
            "may be cut off; if it is whole, add one"
        )
    vectors = parse_libsvm(as_data).entries
    vectors.eliminate_zeros()
    return coefficients, vectors


def _split_lines(text: Text, start: int, n_coefficients: int) -> tuple[Floats, Text]:
    """The coefficients, and the rest as a data file that has the model's line numbers."""
    coefficients, rows = array("d"), io.BytesIO()
    rows.write(b"\n" * text.content.count(b"\n", 0, start))
    lines = io.BytesIO(text.content)
    lines.seek(start)
    for line in lines:
        if words := line.split(maxsplit=n_coefficients):
            leading = [word.decode(errors="replace") for word in words[:n_coefficients]]
            if problem := _coefficient_problem(leading, n_coefficients):
                raise ValueError(f"{text.place(lines.tell() - 1)}: {problem}")
            coefficients.extend(map(float, leading))
            rows.write(b"0 " + b"".join(words[n_coefficients:]).rstrip())
        rows.write(b"\n")
    by_vector = np.array(coefficients).reshape(-1, n_coefficients)
    return np.ascontiguousarray(by_vector.T), replace(text, content=rows.getvalue())


def _coefficient_problem(words: list[str], wanted: int) -> str | None:
    rule = f"a support vector of this model begins with {wanted:,} coefficient{'s' * (wanted > 1)}"
    if stray := next((word for word in words if not is_finite(word)), None):
        return f"{stray!r:.40} is not a finite number, and {rule}"
    return f"the line is too short: {rule}" if len(words) < wanted else None
