"""LIBSVM's model file: what it holds, and reading and writing it.

No array takes its size from a count in the header until the file has shown that many values.

With a precomputed kernel, index 0 of a training row is its serial number, from 1, and index j of
any row is its kernel value with the row of that number. A model keeps only the serial numbers.
"""

import io
import re
from array import array
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix

from svmtune.data.cells import counted, is_number, plain_spelling
from svmtune.data.libsvm import parse_libsvm
from svmtune.data.limits import MAX_CLASSES, MAX_FEATURE_INDEX
from svmtune.data.source import Source, Text, decode
from svmtune.model.function import DecisionFunction
from svmtune.model.kernels import KERNELS, Kernel, kernel_of
from svmtune.model.output import Calibration
from svmtune.runtime.arrays import Floats, Indices

FIELDS = (
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
    *("label", "probA", "probB", "prob_density_marks", "nr_sv"),
)

_TOKEN = re.compile(rb"[^ \t\n]+")
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,18}")

SVM_TYPES = {
    "c_svc": "SVC",
    "nu_svc": "NuSVC",
    "one_class": "OneClassSVM",
    "epsilon_svr": "SVR",
    "nu_svr": "NuSVR",
}
"""The kind of estimator for each of LIBSVM's types, in the order of svm-train's `-s`."""

KERNEL_TYPES = {
    "linear": "linear",
    "poly": "polynomial",
    "rbf": "rbf",
    "sigmoid": "sigmoid",
    "precomputed": "precomputed",
}
"""From our names to LIBSVM's, in the order of svm-train's `-t`."""

LABEL_RANGE = range(-(2**31), 2**31)
HEAD_BYTES = 1024

_COUNTS, _DEGREES = range(2**31), range(1001)
# A class of weight zero gets an infinite rho, as does a one-class model with a nu of 1. One this
# large decides just as surely.
_LARGEST_RHO = 1e300


def serial_numbers(rows: csr_matrix) -> Floats:
    return np.asarray(rows[:, [0]].toarray().ravel())


def are_serial_numbers(numbers: Floats, highest: int = MAX_FEATURE_INDEX) -> bool:
    return bool(((numbers >= 1) & (numbers <= highest) & (numbers % 1 == 0)).all())


def training_matrix(rows: csr_matrix, name: str) -> tuple[Floats, Indices]:
    """The square matrix of these rows, and their serial numbers. They may be a larger set's."""
    numbers, highest = serial_numbers(rows), rows.shape[1] - 1
    if not are_serial_numbers(numbers, highest):
        raise ValueError(
            f"{name}: with a precomputed kernel each row needs a serial number at index 0, as in "
            f"0:7, from 1 to the highest index, which is {highest:,}"
        )
    columns = numbers.astype(np.intp)
    return rows[:, columns].toarray(), columns


@dataclass(frozen=True)
class Header:
    """Each value is checked as it is asked for, since the fields decide each other's lengths."""

    text: Text
    positions: dict[str, int]
    """Where in the text each field's name stands."""
    end: int
    """Where the line after `SV` begins."""

    @classmethod
    def of(cls, text: Text) -> Self:
        positions: dict[str, int] = {}
        end = 0
        while token := _TOKEN.search(text.content, end):
            name = token[0].decode(errors="replace")
            end = text.content.index(b"\n", token.end()) + 1
            if name == "SV":
                return cls(text, positions, end)
            if name not in FIELDS or name in positions:
                problem = "is repeated" if name in positions else "is not a field of a LIBSVM model"
                raise ValueError(text.remark(token.start(), problem))
            positions[name] = token.start()
        raise ValueError(f"{text.name}: the model ends before its SV line, so it is cut off")

    def choice(self, name: str, choices: Collection[str]) -> str:
        (word,) = self._words(name, 1)
        if word not in choices:
            raise self.fault(name, f"is {word!r:.40}, and svmtune reads {', '.join(choices)}")
        return word

    def whole_numbers(self, name: str, count: int, allowed: range) -> list[int]:
        words = self._words(name, count)
        for word in words:
            if not (_WHOLE_NUMBER.fullmatch(word) and int(word) in allowed):
                wanted = f"a whole number from {allowed[0]:,} to {allowed[-1]:,}"
                raise self.fault(name, f"has {word!r:.40} where it needs {wanted}")
        return list(map(int, words))

    def numbers(self, name: str, count: int, *, may_be_infinite: bool = False) -> Floats:
        words = self._words(name, count)
        for word in words:
            if not (is_finite(word) or (may_be_infinite and word in ("inf", "-inf"))):
                raise self.fault(name, f"has {word!r:.40} where it needs a finite number")
        return np.array(list(map(float, words)))

    def fault(self, name: str, problem: str) -> ValueError:
        return ValueError(self.text.remark(self.positions[name], problem))

    def _words(self, name: str, count: int) -> list[str]:
        if name not in self.positions:
            raise ValueError(f"{self.text.name}: the model has no {name} line")
        line = self.text.line_from(self.positions[name]).decode(errors="replace")
        words = line.split(maxsplit=count + 1)[1:]
        if len(words) != count:
            found = "more" if len(words) > count else f"{len(words):,}"
            raise self.fault(name, f"needs {counted(count, 'value')}, and has {found}")
        return words


def is_finite(word: str) -> bool:
    return is_number(word) and abs(float(word)) < np.inf


@dataclass(frozen=True)
class LibsvmModel:
    """A file's content, in our own signs: a positive decision favours a pair's second label."""

    svm_type: str
    labels: tuple[int, ...]
    """Empty unless it is a classifier."""
    function: DecisionFunction
    """Its vectors are sparse, and their column j holds index j."""
    calibration: Calibration | None = None
    error_scale: float | None = None
    """For a regression, the scale of the errors' Laplace distribution."""

    @property
    def is_regression(self) -> bool:
        return self.svm_type.endswith("svr")

    @property
    def sign(self) -> float:
        """LIBSVM's decision values are ours times this."""
        return -1.0 if self.labels else 1.0

    @property
    def rho(self) -> Floats:
        return -self.sign * self.function.constants()

    def with_function(self, **changes: Any) -> Self:
        return replace(self, function=replace(self.function, **changes))

    def swapped(self) -> Self:
        """The same model of two classes, with its labels the other way round."""
        function, calibration = self.function, self.calibration
        order = np.roll(np.arange(function.vectors.shape[0]), function.group_sizes[1])
        calibration = calibration and replace(calibration, offsets=-calibration.offsets)
        return replace(self, labels=self.labels[::-1], calibration=calibration).with_function(
            group_sizes=function.group_sizes[::-1].copy(),
            vectors=function.vectors[order],
            coefficients=-function.coefficients[:, order],
            intercepts=-function.intercepts,
        )


def renumbered(rows: csr_matrix, shift: int) -> csr_matrix:
    """The rows with each entry moved by `shift` columns, which must leave none before column 0."""
    shape = rows.shape[0], max(rows.shape[1] + shift, 1)
    return csr_matrix((rows.data, rows.indices + shift, rows.indptr), shape)


def is_libsvm_model(head: bytes) -> bool:
    """Whether a file's first bytes are those of a LIBSVM model, in any encoding."""
    return re.search(rb"(?<!\w)svm_type\s", head[:HEAD_BYTES].replace(b"\0", b"")) is not None


def read_libsvm_model(source: Source) -> LibsvmModel:
    header = Header.of(decode(source))
    svm_type, kernel = header.choice("svm_type", SVM_TYPES), _kernel(header)
    labels = _labels(header) if svm_type.endswith("svc") else ()
    n_pairs = max(len(labels) * (len(labels) - 1) // 2, 1)
    rho = header.numbers("rho", n_pairs, may_be_infinite=not svm_type.endswith("svr"))
    calibration = scale = None
    if header.positions.keys() & {"probA", "probB"}:
        prob_a = header.numbers("probA", n_pairs)
        calibration = Calibration(-prob_a, header.numbers("probB", n_pairs)) if labels else None
        scale = float(prob_a[0]) if svm_type.endswith("svr") else None

    (total,) = header.whole_numbers("total_sv", 1, _COUNTS)
    sizes = header.whole_numbers("nr_sv", len(labels), _COUNTS) if labels else [total]
    if sum(sizes) != total:
        raise header.fault("nr_sv", f"adds up to {sum(sizes):,}, but total_sv is {total:,}")
    coefficients, vectors = _support_vectors(header, total, max(len(labels) - 1, 1))
    if kernel.is_precomputed and not are_serial_numbers(serial_numbers(vectors)):
        raise header.fault(
            "kernel_type", "is 'precomputed', so each support vector needs a serial number, as 0:7"
        )
    sign, rho = -1.0 if labels else 1.0, rho.clip(-_LARGEST_RHO, _LARGEST_RHO)
    function = DecisionFunction(kernel, vectors, np.array(sizes), sign * coefficients, -sign * rho)
    model = LibsvmModel(svm_type, labels, function, calibration, scale)
    # Our kernel values lack an offset, so the intercepts take it.
    return model.with_function(intercepts=function.intercepts + kernel.offset * function.sums())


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


def _support_vectors(header: Header, total: int, count: int) -> tuple[Floats, csr_matrix]:
    """Each line has `count` coefficients. The rest is read as a data file with the same lines."""
    text, coefficients, rows = header.text, array("d"), io.BytesIO()
    rule = f"a support vector of this model begins with {counted(count, 'coefficient')}"
    rows.write(b"\n" * text.content.count(b"\n", 0, header.end))
    (lines := io.BytesIO(text.content)).seek(header.end)
    for line in lines:
        if words := line.split(maxsplit=count):
            leading = [word.decode(errors="replace") for word in words[:count]]
            stray = next((word for word in leading if not is_finite(word)), None)
            if stray or len(leading) < count:
                fault = (
                    f"{stray!r:.40} is not a finite number" if stray else "the line is too short"
                )
                raise ValueError(f"{text.place(lines.tell() - 1)}: {fault}, and {rule}")
            coefficients.extend(map(float, leading))
            rows.write(b"0 " + b"".join(words[count:]).rstrip())
        rows.write(b"\n")
    if (found := len(coefficients) // count) != total:
        cause = "; it may be cut off" if found < total else ""
        raise header.fault("total_sv", f"is {total:,}, but the file holds {found:,}{cause}")
    if total and text.lacked_final_newline:
        raise ValueError(
            f"{text.place(len(text.content) - 1)}: the last support vector has no line end, so it "
            "may be cut off; if it is whole, add one"
        )
    as_data = replace(text, content=rows.getvalue())
    vectors = parse_libsvm(as_data).entries if total else csr_matrix((0, 1))
    vectors.eliminate_zeros()
    return np.ascontiguousarray(np.reshape(coefficients, (total, count)).T), vectors


def model_lines(model: LibsvmModel) -> Iterator[bytes]:
    function, calibration = model.function, model.calibration
    yield f"svm_type {model.svm_type}\nkernel_type {KERNEL_TYPES[function.kernel.name]}\n".encode()
    fields: dict[str, Any] = {
        **{name: function.kernel.params.get(name) for name in ("degree", "gamma", "coef0")},
        "nr_class": len(model.labels) or 2,
        "total_sv": function.vectors.shape[0],
        "rho": model.rho,
        "label": model.labels or None,
        "probA": -calibration.slopes if calibration else model.error_scale,
        "probB": calibration and calibration.offsets,
        "nr_sv": function.group_sizes if model.labels else None,
        "SV": (),
    }
    for name, values in fields.items():
        if values is not None:
            yield _line([name, *_spelled(np.ravel(values).tolist())])
    yield from sparse_lines((model.sign * function.coefficients).T.tolist(), function.vectors)


def sparse_lines(leading: Iterable[Iterable[float]], rows: csr_matrix) -> Iterator[bytes]:
    """Each row's leading numbers, such as its label, and then its `index:value` entries."""
    rows = rows.sorted_indices()
    for numbers, run in zip(leading, pairwise(rows.indptr), strict=True):
        indices, values = rows.indices[slice(*run)], rows.data[slice(*run)]
        entries = map("{}:{}".format, indices.tolist(), _spelled(values.tolist()))
        yield _line([*_spelled(numbers), *entries])


def _line(words: list[str]) -> bytes:
    return f"{' '.join(words)}\n".encode()


def _spelled(numbers: Iterable[float]) -> Iterator[str]:
    return (plain_spelling(number or 0) for number in numbers)  # Negating makes a zero -0.
