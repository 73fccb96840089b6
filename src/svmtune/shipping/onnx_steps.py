"""Each step of a `Model` in plain ONNX operators and float64. The kernels write their own."""

from typing import Any

import numpy as np

from svmtune.arrays import Floats, Indices, as_dense
from svmtune.features.embedding import Embedding, softly_clipped
from svmtune.features.fences import Fences
from svmtune.features.ranks import Ranks
from svmtune.features.relevance import Weights
from svmtune.features.scaling import Scaling
from svmtune.features.transform import Transform
from svmtune.features.used_columns import UsedColumns
from svmtune.shipping.graph import INT64, side_by_side
from svmtune.shipping.onnx_categories import category_features
from svmtune.svm.calibration import LEAST_PROBABILITY
from svmtune.svm.model import Model
from svmtune.svm.output import BestClass, Classes, Indicators, Inliers, Targets, Values
from svmtune.tables.treatments import Category, Feature, Number


def encoded(column: Feature, cells: Any) -> Any:
    """From a table's column, (rows, 1), to its features."""
    if isinstance(column, Category):
        return category_features(column, cells)
    if isinstance(column, Number):
        if column.words:
            raise ValueError(
                f"ONNX has no input for {column.name!r}, which has both numbers and words. Use "
                "svmtune.serve, or train with the column named in `numeric` or `categorical`."
            )
        for code in column.missing_codes:
            cells = (cells == code).then("Where", np.nan, cells)
    if column.fill is None:
        return cells
    filled = (gaps := np.isnan(cells)).then("Where", column.fill, cells)
    return side_by_side([filled, gaps.cast()]) if column.flags_missing else filled


def answers(model: Model, X: Any, *, break_ties: bool) -> dict[str, Any]:
    """From the model's features to its outputs, by name. The prediction comes first."""
    width, function = model.n_features, model.function
    for step in model.transforms:
        X, width = _transformed(step, X, width), step.width_after(width)
    if function.kernel.is_linear or not len(model.support):
        decisions = X @ as_dense(function.weights()).T + function.intercepts
    else:
        values = function.kernel.plainly(X, as_dense(function.vectors))
        decisions = values @ function.by_pair() + function.intercepts
    match model.output:
        case Values(is_logarithm):
            return {"value": (np.exp(decisions) if is_logarithm else decisions).reshape(-1)}
        case Targets(units):
            return {"value": decisions * units}
        case Indicators():
            return {"label": (decisions > 0).cast(INT64), "decision": decisions}
        case Inliers():
            decisions = decisions.reshape(-1)
            return {"label": (2 * (decisions >= 0).cast() - 1).cast(INT64), "decision": decisions}
    return _of_classes(model.output, decisions, break_ties=break_ties)


def _transformed(step: Transform, X: Any, width: int) -> Any:
    match step:
        case Scaling(offset, spread):
            return (X - offset) / spread
        case Weights(weights):
            return X * weights
        case Fences(columns, low, high):
            return _replaced(X, columns, X[:, columns].clip(low, high), width)
        case Ranks(columns, values, ranks):
            return (
                _replaced(X, columns, _interpolated(X[:, columns], values, ranks), width)
                if len(columns)
                else X
            )
        case UsedColumns(columns, _, power):
            is_other = np.isin(np.arange(width), columns, invert=True).astype(float)
            length = (abs(X) ** power @ is_other[:, None]) ** (1 / power)
            return side_by_side([X[:, columns], length])
        case Embedding(columns, values, ranks, offset, spread, mixing):
            chosen = X[:, columns]
            mixed = softly_clipped((chosen - offset) / spread) @ mixing
            return side_by_side([_interpolated(chosen, values, ranks), mixed])
    raise ValueError(f"it has a step of the kind {step.kind!r}")


def _replaced(X: Any, columns: Indices, values: Any, width: int) -> Any:
    sources = np.arange(width)
    sources[columns] = width + np.arange(len(columns))
    return side_by_side([X, values])[:, sources]


def _interpolated(X: Any, values: Floats, ranks: Floats) -> Any:
    """As a sum of ramps, one between each two knots."""
    runs, rises = np.diff(values), np.diff(ranks)
    shares = (X.reshape(-1, len(values), 1) - values[:, :-1]) / np.where(runs > 0, runs, 1.0)
    return (shares.clip(0, 1) * rises).sum(axis=2) + ranks[:, 0]


def _of_classes(output: Classes, decisions: Any, *, break_ties: bool) -> dict[str, Any]:
    count, more = len(output.labels), {}
    ranking = scores = decisions
    if calibration := output.calibration:
        log_odds = decisions * calibration.slopes + calibration.offsets
        favour = np.zeros(count) if output.preferences is None else output.preferences
        if count == 2:
            more["probabilities"] = 1 / (1 + np.exp(log_odds * np.array([1.0, -1.0])))
            ranking = scores = log_odds + np.diff(favour)
        elif isinstance(output, BestClass):
            more["probabilities"] = log_odds.then("Softmax", axis=1)
            ranking = scores = log_odds.then("LogSoftmax", axis=1) + favour
        else:
            more["probabilities"] = _coupled(1 / (1 + np.exp(-log_odds)), count)
            ranking = scores = np.log(more["probabilities"]) + favour
    elif count > 2 and not isinstance(output, BestClass):
        is_first, is_second = (np.eye(count)[side] for side in np.triu_indices(count, 1))
        votes = (decisions > 0).cast() @ (is_second - is_first) + is_first.sum(axis=0)
        confidence = decisions @ (is_second - is_first)
        scores = votes + confidence / (3 * (abs(confidence) + 1))
        ranking = scores if break_ties else votes
    if count == 2:
        scores = scores.reshape(-1)
        places = (scores > 0).cast(INT64)
    else:
        places = ranking.then("ArgMax", axis=1, keepdims=0)
    return {
        "label": places.graph.node("Gather", labels_of(output), places),
        "decision": scores,
        **more,
    }


def labels_of(output: Classes) -> Any:
    """As int64, float64, booleans or text."""
    labels = np.array(output.labels.tolist())
    return labels if labels.dtype.kind in "bif" else labels.astype(str).astype(object)


def _coupled(for_second: Any, count: int) -> Any:
    """As `Calibration` couples pairs. ONNX cannot solve a system, so this eliminates by hand."""
    for_second = for_second.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    first, second = np.triu_indices(count, 1)
    places = np.zeros((count, count), np.int64)
    places[first, second], places[second, first] = np.arange(2 * len(first)).reshape(2, -1)
    chances = side_by_side([1 - for_second, for_second])
    eye = np.eye(count)
    beats, beaten = (chances[:, each] * (1 - eye) for each in (places, places.T))
    system = (beaten * beaten).sum(axis=2, keepdims=True) * eye - beats * beaten + 1
    system = system @ np.eye(count, count + 1) + np.eye(count + 1)[-1]
    for k in range(count):  # It is positive definite, so it needs no pivoting.
        row = system[:, [k]]
        system = system - (system[:, :, [k]] - eye[:, [k]]) * (row / row[:, :, [k]])
    solution = np.maximum(system[:, :, count], 1e-15)
    return solution / solution.sum(axis=1, keepdims=True)
