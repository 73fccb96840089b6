"""The model file: one zip file that holds no code, and the `Model` in it, read with NumPy alone.

`model.json` is the document. Each array in it is replaced by `{"$array": NAME}` and stored beside
it in NumPy's .npy format. Members are not compressed, so none can unpack to more than the file's
own size, and the zip's checksums cover every byte of them.

Compiled code trusts the shapes and indices that it is given, so all of them are checked here.
"""

import io
import json
import math
import struct
import zipfile
from collections.abc import Callable
from typing import IO, Any, TypeVar

import numpy as np
from numpy.lib import format as npy

from svmtune import __version__
from svmtune.data.layout import TableLayout, layout_from_json
from svmtune.data.limits import MAX_CLASSES
from svmtune.model.conformal import Intervals, Sets
from svmtune.model.function import DecisionFunction
from svmtune.model.kernels import KERNELS, Kernel, kernel_of
from svmtune.model.model import Compression, Lazy, Model, Size, SolveReport, Status
from svmtune.model.output import (
    BestClass,
    Calibration,
    Classes,
    Indicators,
    Inliers,
    Output,
    Sigmoids,
    Softmax,
    Targets,
    Values,
)
from svmtune.model.transforms import Stored, Transform, transform_kinds, transformed
from svmtune.model.transforms.ranks import Embedding
from svmtune.model.transforms.scaling import UsedColumns
from svmtune.runtime.arrays import Features, sparse

DOCUMENT = "model.json"
SIGNATURE = b"PK\x03\x04"
FORMAT = "svmtune model"
VERSION = 3

Document = dict[str, Any]
Restored = TypeVar("Restored")
Part = TypeVar("Part", bound=Stored)

_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    struct.error,
    zipfile.BadZipFile,
)

_MOST_DENSE_CELLS = 2**27
_OUTPUT_KINDS = {
    "SVC": ["classes", "best class"],
    "NuSVC": ["classes"],
    "SVR": ["value", "exponential"],
    "NuSVR": ["value"],
    "OneClassSVM": ["inliers"],
    "MultiLabelSVC": ["indicators"],
    "MultiTargetSVR": ["targets"],
}


def write_archive(document: Any, file: IO[bytes]) -> None:
    arrays: dict[str, Any] = {}

    def reference(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            raise TypeError(f"Cannot store {value!r}.")
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = np.ascontiguousarray(value)
        return {"$array": name}

    text = json.dumps(document, default=reference, allow_nan=False, indent=1)
    with zipfile.ZipFile(file, "w") as archive:
        # Naming members by ZipInfo fixes their dates, so that equal models give equal files.
        archive.writestr(zipfile.ZipInfo(DOCUMENT), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def opened(content: bytes, name: str, restore: Callable[[Document], Restored]) -> Restored:
    """What `restore` makes of a model file. Any damage is a `ValueError` that names the file."""
    try:
        document = read_archive(content)
        if document["format"] != FORMAT:
            raise ValueError("it names another format")
        if document["version"] <= VERSION:
            return restore(document)
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{name} is damaged, or is not a model file: {cause}") from error
    raise ValueError(
        f"{name} has model format {document['version']}, and svmtune {__version__} reads formats "
        f"up to {VERSION}. Upgrade svmtune."
    )


def read_archive(content: bytes) -> Any:
    """Raises `ValueError`, `KeyError` or one of zipfile's errors if the content is damaged."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        unread = len(content)

        def read(name: str) -> bytes:
            nonlocal unread
            member = archive.getinfo(name)
            unread -= member.file_size
            if member.compress_type != zipfile.ZIP_STORED or unread < 0:
                raise ValueError(f"{name} is compressed, or larger than the file")
            return archive.read(member)

        def resolve(value: dict[str, Any]) -> Any:
            return _unpacked(read(value["$array"])) if "$array" in value else value

        return json.loads(read(DOCUMENT), object_hook=resolve)


def _unpacked(content: bytes) -> Any:
    stream = io.BytesIO(content)
    npy.read_magic(stream)
    shape, _, dtype = npy.read_array_header_1_0(stream)
    if math.prod(shape) * max(dtype.itemsize, 1) != len(content) - stream.tell():
        raise ValueError("an array is not the size that its header gives")
    stream.seek(0)
    array = npy.read_array(stream, allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def read_model(document: Document, *, prefers_dense: bool = False) -> Model:
    """If it `prefers_dense`, only a huge set of vectors is sparse, and unused columns go."""
    output_kinds = _OUTPUT_KINDS[document["estimator"]["kind"]]
    features, machine = document["features"], document["machine"]
    n_features = int(features.get("encoded", features["count"]))
    output, n_groups, n_outputs = _output(_of_kind(document["output"], *output_kinds))
    n_pairs = max(n_groups * (n_groups - 1) // 2, n_outputs)

    transforms, width = _transforms(document["transforms"], n_features)
    kernel = _kernel(machine["kernel"])
    is_embedded = any(isinstance(step, Embedding) for step in transforms[-1:])
    require(kernel.is_learned == is_embedded, "kernel")
    if is_shared := "compression" in document and n_groups > 2 and len(machine["group_sizes"]) == 1:
        n_groups = 1
    sizes = _array(machine, "group_sizes", n_groups, dtype=np.int64)
    require(bool((sizes >= 0).all()), "group_sizes")
    n_vectors, n_columns = sum(sizes.tolist()), 0 if kernel.is_precomputed else n_features
    used = transforms[0] if transforms and isinstance(transforms[0], UsedColumns) else None
    vectors = _vectors(machine, "vectors", n_vectors, n_columns, prefers_dense, used)
    if "centres" in machine:
        seen_by_kernel = _vectors(machine, "centres", n_vectors, width, prefers_dense)
    else:
        with np.errstate(over="ignore", invalid="ignore"):  # Predicting refuses what overflows.
            seen_by_kernel = transformed(vectors, transforms[vectors.shape[1] != n_columns :])
    n_rows = n_pairs if is_shared else max(n_groups - 1, n_outputs)
    coefficients = _array(machine, "coefficients", n_rows, n_vectors)
    intercepts = _array(machine, "intercepts", n_pairs)
    function = DecisionFunction(kernel, seen_by_kernel, sizes, coefficients, intercepts)

    layout = None if document["layout"] is None else layout_from_json(document["layout"])
    require(layout is None or layout.n_features == n_features, "layout")
    if isinstance(layout, TableLayout) and len(layout.targets) > 1:
        is_several = isinstance(output, Indicators | Targets)
        require(is_several and len(layout.targets) == n_outputs, "targets")
    support = _array(document["training"], "support", n_vectors, dtype=np.int64)
    report = _report(document["training"], n_pairs)
    if (columns := features.get("columns")) is not None:
        require(isinstance(layout, TableLayout), "columns")
        columns = {name: str(text) for name, text in columns.items()}
    effects, medians, trend = [
        _array(machine, key, n_features) if key in machine else None
        for key in ("effects", "medians", "trend")
    ]
    compression = _compression(document["compression"]) if "compression" in document else None
    names = features["names"]
    require(names is None or len(names) == features["count"], "feature names")
    model = Model(
        transforms,
        function,
        output,
        support,
        vectors,
        report,
        layout,
        columns,
        compression,
        effects,
        medians,
        trend=trend,
        n_inputs=int(features["count"]),
        names=None if names is None else tuple(names),
        breaks_ties=document["estimator"]["params"].get("break_ties") is True,
        conformal=Lazy.of(_conformal(document["conformal"], output, n_features))
        if "conformal" in document
        else None,
    )
    return model.of_any_width() if document.get("takes_any_width") else model


def _conformal(stored: Document, output: Output, n_features: int) -> Intervals | Sets:
    require(isinstance(output, Classes | Values), "conformal")
    if isinstance(output, Values):
        return _restored(Intervals, _of_kind(stored, Intervals.kind), n_features)
    require(not (stored["by_margins"] and isinstance(output, BestClass)), "by_margins")
    return _restored(Sets, _of_kind(stored, Sets.kind), n_features)


def _compression(stored: Document) -> Compression:
    sizes: Document = {"sizes": tuple(Size(**size) for size in stored["sizes"])}
    return Compression(**stored | sizes)


def _output(stored: Document) -> tuple[Output, int, int]:
    """Also the numbers of groups and of outputs."""
    match stored["kind"]:
        case "classes":
            classes = _classes(stored, Classes)
            return classes, len(classes.labels), 1
        case "best class":
            classes = _classes(stored, BestClass)
            return classes, 1, len(classes.labels)
        case "inliers":
            return Inliers(), 1, 1
        case "indicators":
            return _indicators(stored, count := int(stored["count"])), 1, count
        case "targets":
            return Targets(_array(stored, "units", count := len(stored["units"]))), 1, count
    low, high = float(stored.get("low", -np.inf)), float(stored.get("high", np.inf))
    require(low <= high, "bounds")
    return Values(stored["kind"] == "exponential", low, high), 1, 1


def _indicators(output: Document, count: int) -> Indicators:
    require(count > 1, "count")
    if "calibration" not in output:
        return Indicators(count)
    stored = _of_kind(output["calibration"], "sigmoids")
    sigmoids = Sigmoids(_array(stored, "slopes", count), _array(stored, "offsets", count))
    preferences = _array(output, "preferences", count) if "preferences" in output else None
    return Indicators(count, sigmoids, preferences)


def _classes(output: Document, kind: type[Classes]) -> Classes:
    labels = output["classes"]
    if not isinstance(labels, np.ndarray):
        labels = np.array(labels, dtype=object)
    fewest = 3 if kind is BestClass else 2
    require(labels.ndim == 1 and fewest <= (count := len(labels)) <= MAX_CLASSES, "classes")
    require(bool((labels == labels).all()), "classes")  # No label is NaN.
    calibration = None
    if (stored := output["calibration"]) is not None:
        name, make, size = "pairwise sigmoid", Calibration, count * (count - 1) // 2
        if kind is BestClass:
            name, make, size = "softmax", Softmax, count
        stored = _of_kind(stored, name)
        calibration = make(_array(stored, "slopes", size), _array(stored, "offsets", size))
    preferences = _array(output, "preferences", count) if "preferences" in output else None
    return kind(labels, _array(output, "class_weight", count), calibration, preferences)


def _transforms(stored: list[Document], width: int) -> tuple[tuple[Transform, ...], int]:
    """The transforms for rows of this width, and the width of their output."""
    kinds, transforms = transform_kinds(), []
    for step in stored:
        transforms.append(_restored(kinds[_of_kind(step, *kinds)["kind"]], step, width))
        width = transforms[-1].width_after(width)
    return tuple(transforms), width


def _restored(kind: type[Part], stored: Document, width: int) -> Part:
    lengths, values = {"features": width}, {}
    for name, (dtype, shape) in kind.stored_fields().items():
        if shape is None:
            require(type(stored[name]) is dtype, name)
            require(dtype is not float or math.isfinite(stored[name]), name)
            values[name] = stored[name]
            continue
        require(np.ndim(stored[name]) == len(shape.axes), name)
        wanted = map(lengths.setdefault, shape.axes, np.shape(stored[name]))
        values[name] = array = _array(stored, name, *wanted, dtype=dtype, finite=shape.finite)
        if shape.positive:
            require(bool((array > 0).all()), name)
        if shape.rising:
            require(len(array) > 0 and bool((np.diff(array) >= 0).all()), name)
        if shape.are_columns:
            require(bool((np.diff(array, prepend=-1, append=width) > 0).all()), name)
    part = kind(**values)
    require(part.is_valid(width), kind.kind)
    return part


def _kernel(stored: Document) -> Kernel:
    gamma, degree, coef0 = (stored[name] for name in ("gamma", "degree", "coef0"))
    require(stored["name"] in KERNELS, "kernel")
    require(type(degree) is int and 0 <= degree <= 1000, "degree")
    require(all(type(value) in (int, float) for value in (gamma, coef0)), "kernel")
    require(math.isfinite(gamma + coef0) and gamma >= 0, "gamma")
    return kernel_of(stored["name"], stored)


def _vectors(
    stored: Document,
    key: str,
    count: int,
    width: int,
    prefers_dense: bool,
    used: UsedColumns | None = None,
) -> Features:
    """A dense matrix of sparse rows is as `used` would make it."""
    if isinstance(parts := stored[key], np.ndarray):
        return _array(stored, key, count, width)
    starts = _array(parts, "indptr", count + 1, dtype=np.int64)
    indices = _array(parts, "indices", starts[-1], dtype=np.int64)
    values = _array(parts, "data", starts[-1])
    require(starts[0] == 0 and bool((np.diff(starts) >= 0).all()), "indptr")
    require(bool(((indices >= 0) & (indices < width)).all()), "indices")
    n_dense = used.width_after(width) if used else width
    if not prefers_dense or count * n_dense > _MOST_DENSE_CELLS:
        return sparse.csr_matrix((values, indices, starts), (count, width))
    vectors, columns = (
        np.zeros((count, n_dense)),
        used.columns.searchsorted(indices) if used else indices,
    )
    np.add.at(vectors, (np.arange(count).repeat(np.diff(starts)), columns), values)
    return vectors


def _report(stored: Document, n_pairs: int) -> SolveReport:
    figures = ("kkt_gaps", "margins", "primal_objectives", "dual_objectives")
    return SolveReport(
        status=Status(stored["status"]),
        met_negative_curvature=bool(stored["met_negative_curvature"]),
        steps=_array(stored, "steps", n_pairs, dtype=np.int64),
        **{name: _array(stored, name, n_pairs, finite=False) for name in figures},
    )


def _array(
    stored: Document, key: str, *shape: int, dtype: Any = np.float64, finite: bool = True
) -> Any:
    array = stored[key]
    require(isinstance(array, np.ndarray) and array.shape == shape, key)
    array = array.astype(dtype, casting="safe", order="C", copy=False)
    require(not finite or bool(np.isfinite(array).all()), key)
    return array


def _of_kind(stored: Document, *kinds: str) -> Document:
    """A step that is not understood must stop the load, since skipping it would change answers."""
    if stored["kind"] not in kinds:
        raise ValueError(
            f"it has a step of the kind {stored['kind']!r:.40}, which this version does not know"
        )
    return stored


def require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"its entry for {what} does not fit the rest")
