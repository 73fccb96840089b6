"""The document in a model file as a fitted estimator.

Compiled code trusts the shapes and indices that it is given, so all of them are checked here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.arrays import Features, Indices
from svmtune.diagnostics import Diagnostic
from svmtune.estimators.inputs import MAX_CLASSES
from svmtune.estimators.parameters import check_parameters
from svmtune.features.embedding import Embedding
from svmtune.features.fences import Fences
from svmtune.features.ranks import Ranks
from svmtune.features.recipe import transformed
from svmtune.features.relevance import Weights
from svmtune.features.scaling import Scaling
from svmtune.features.transform import Transform
from svmtune.features.used_columns import UsedColumns
from svmtune.files.layout import TableLayout, layout_from_json
from svmtune.files.model_writing import ESTIMATORS, Document
from svmtune.files.values import from_json
from svmtune.kernels.catalogue import kernel_of
from svmtune.kernels.kernel import Kernel
from svmtune.solver.problem import Status
from svmtune.svm.calibration import Calibration
from svmtune.svm.function import DecisionFunction
from svmtune.svm.model import Model, SolveReport
from svmtune.svm.output import Classes, Indicators, Inliers, Output, Targets, Values
from svmtune.tuning.result import SearchResult
from svmtune.tuning.trial import Trial

_OUTPUT_KINDS = {
    "SVC": ["classes"],
    "NuSVC": ["classes"],
    "SVR": ["value", "exponential"],
    "NuSVR": ["value"],
    "OneClassSVM": ["inliers"],
    "MultiLabelSVC": ["indicators"],
    "MultiTargetSVR": ["targets"],
}


def restore_model(document: Document) -> Any:
    svm = _estimator(document["estimator"])
    svm._model = _model(document, _OUTPUT_KINDS[document["estimator"]["kind"]])
    _require(svm.kernel == svm._model.function.kernel.name, "kernel")
    _set_inputs(svm, document)
    svm.shape_fit_ = (int(document["training"]["rows"]), svm.n_features_in_)
    if document["search"] is None:
        return svm

    tuner = _estimator(document["search"]["tuner"])
    tuner.best_estimator_, tuner._result = svm, _search(document["search"])
    _set_inputs(tuner, document)
    return tuner


def _estimator(stored: Document) -> Any:
    return ESTIMATORS[stored["kind"]](
        **{name: from_json(value) for name, value in stored["params"].items()}
    )


def _set_inputs(estimator: Any, document: Document) -> None:
    estimator.n_features_in_ = int(document["features"]["count"])
    if (names := document["features"]["names"]) is not None:
        _require(len(names) == estimator.n_features_in_, "feature names")
        estimator.feature_names_in_ = np.array(names, dtype=object)


def _model(document: Document, output_kinds: list[str]) -> Model:
    features, machine = document["features"], document["machine"]
    n_features = int(features.get("encoded", features["count"]))
    output, n_groups, n_outputs = _output(_of_kind(document["output"], *output_kinds))
    n_pairs = max(n_groups * (n_groups - 1) // 2, n_outputs)

    transforms: tuple[Transform, ...] = ()
    width = n_features
    for step in document["transforms"]:
        transforms += (_TRANSFORMS[_of_kind(step, *_TRANSFORMS)["kind"]](step, width),)
        width = transforms[-1].width_after(width)
    kernel = _kernel(machine["kernel"])
    is_embedded = any(isinstance(step, Embedding) for step in transforms[-1:])
    _require(kernel.is_learned == is_embedded, "kernel")
    sizes = _array(machine, "group_sizes", n_groups, dtype=np.int64)
    _require(bool((sizes >= 0).all()), "group_sizes")
    n_vectors = sum(sizes.tolist())
    vectors = _vectors(machine, n_vectors, 0 if kernel.is_precomputed else n_features)
    with np.errstate(over="ignore", invalid="ignore"):  # Predicting refuses what overflows.
        seen_by_kernel = transformed(vectors, transforms)
    function = DecisionFunction(
        kernel,
        seen_by_kernel,
        sizes,
        _array(machine, "coefficients", max(n_groups - 1, n_outputs), n_vectors),
        _array(machine, "intercepts", n_pairs),
    )

    layout = None if document["layout"] is None else layout_from_json(document["layout"])
    _require(layout is None or layout.n_features == n_features, "layout")
    support = _array(document["training"], "support", n_vectors, dtype=np.int64)
    report = _report(document["training"], n_pairs)
    if (columns := features.get("columns")) is not None:
        _require(isinstance(layout, TableLayout), "columns")
        columns = {name: str(text) for name, text in columns.items()}
    return Model(transforms, function, output, support, vectors, report, layout, columns)


def _output(stored: Document) -> tuple[Output, int, int]:
    """Also the numbers of groups and of outputs."""
    match stored["kind"]:
        case "classes":
            classes = _classes(stored)
            return classes, len(classes.labels), 1
        case "inliers":
            return Inliers(), 1, 1
        case "indicators":
            return Indicators(count := int(stored["count"])), 1, count
        case "targets":
            return Targets(_array(stored, "units", count := len(stored["units"]))), 1, count
    return Values(stored["kind"] == "exponential"), 1, 1


def _classes(output: Document) -> Classes:
    labels = output["classes"]
    if not isinstance(labels, np.ndarray):
        labels = np.array(from_json(labels), dtype=object)
    _require(labels.ndim == 1 and 2 <= len(labels) <= MAX_CLASSES, "classes")
    calibration, n_pairs = None, len(labels) * (len(labels) - 1) // 2
    if output["calibration"] is not None:
        stored = _of_kind(output["calibration"], "pairwise sigmoid")
        calibration = Calibration(
            _array(stored, "slopes", n_pairs), _array(stored, "offsets", n_pairs)
        )
    preferences = _array(output, "preferences", len(labels)) if "preferences" in output else None
    return Classes(labels, _array(output, "class_weight", len(labels)), calibration, preferences)


def _scaling(stored: Document, n_features: int) -> Scaling:
    spread = _array(stored, "spread", n_features, finite=False)
    _require(bool((spread > 0).all()), "spread")
    return Scaling(_array(stored, "offset", n_features), spread)


def _columns(stored: Document, n_features: int) -> Indices:
    columns: Indices = _array(stored, "columns", len(stored["columns"]), dtype=np.int64)
    _require(bool((np.diff(columns, prepend=-1, append=n_features) > 0).all()), "columns")
    return columns


def _fences(stored: Document, n_features: int) -> Fences:
    columns = _columns(stored, n_features)
    return Fences(columns, *(_array(stored, end, len(columns)) for end in ("low", "high")))


def _ranks(stored: Document, n_features: int) -> Ranks:
    columns, n_knots = _columns(stored, n_features), stored["values"].shape[1]
    _require(n_knots > 0, "values")
    return Ranks(
        columns, *(_array(stored, key, len(columns), n_knots) for key in ("values", "ranks"))
    )


def _embedding(stored: Document, n_features: int) -> Embedding:
    ranks = _ranks(stored, n_features)
    count = len(ranks.columns)
    scaling, mixing = _scaling(stored, count), _array(stored, "mixing", count, count)
    return Embedding(
        ranks.columns, ranks.values, ranks.ranks, scaling.offset, scaling.spread, mixing
    )


def _weights(stored: Document, n_features: int) -> Weights:
    return Weights(_array(stored, "weights", n_features))


def _used_columns(stored: Document, n_features: int) -> UsedColumns:
    _require(stored["width"] == n_features and stored["power"] in (1, 2), "used columns")
    return UsedColumns(_columns(stored, n_features), n_features, int(stored["power"]))


_TRANSFORMS: dict[str, Callable[[Document, int], Transform]] = {
    Embedding.kind: _embedding,
    Fences.kind: _fences,
    Ranks.kind: _ranks,
    Scaling.kind: _scaling,
    UsedColumns.kind: _used_columns,
    Weights.kind: _weights,
}


def _kernel(stored: Document) -> Kernel:
    params = {name: stored[name] for name in ("gamma", "degree", "coef0")}
    check_parameters({"kernel": stored["name"], **params})
    return kernel_of(stored["name"], params)


def _vectors(stored: Document, n_vectors: int, n_features: int) -> Features:
    if isinstance(parts := stored["vectors"], np.ndarray):
        return _array(stored, "vectors", n_vectors, n_features)
    indptr = _array(parts, "indptr", n_vectors + 1, dtype=np.int64)
    indices = _array(parts, "indices", indptr[-1], dtype=np.int64)
    vectors = sparse.csr_matrix(
        (_array(parts, "data", indptr[-1]), indices, indptr), (n_vectors, n_features)
    )
    vectors.check_format(full_check=True)
    return vectors


def _report(stored: Document, n_pairs: int) -> SolveReport:
    figures = ("kkt_gaps", "margins", "primal_objectives", "dual_objectives")
    return SolveReport(
        status=Status(stored["status"]),
        met_negative_curvature=bool(stored["met_negative_curvature"]),
        steps=_array(stored, "steps", n_pairs, dtype=np.int64),
        **{name: _array(stored, name, n_pairs, finite=False) for name in figures},
    )


def _search(stored: Document) -> SearchResult:
    trials = [
        Trial.from_findings(dict(from_json(trial["params"])), trial) for trial in stored["trials"]
    ]
    _require(0 <= stored["best_index"] < len(trials), "best_index")
    return SearchResult(
        trials,
        int(stored["best_index"]),
        str(stored["stop_reason"]),
        str(stored["metric"]),
        float(from_json(stored["baseline"])),
        [Diagnostic(str(note["code"]), str(note["message"])) for note in stored["diagnostics"]],
        float(stored["seconds"]),
    )


def _array(
    stored: Document, key: str, *shape: int, dtype: Any = np.float64, finite: bool = True
) -> Any:
    array = stored[key]
    _require(isinstance(array, np.ndarray) and array.shape == shape, key)
    array = array.astype(dtype, casting="safe", order="C", copy=False)
    _require(not finite or bool(np.isfinite(array).all()), key)
    return array


def _of_kind(stored: Document, *kinds: str) -> Document:
    """A step that is not understood must stop the load, since skipping it would change answers."""
    if stored["kind"] not in kinds:
        raise ValueError(
            f"it has a step of the kind {stored['kind']!r:.40}, which this version does not know"
        )
    return stored


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"its entry for {what} does not fit the rest")
