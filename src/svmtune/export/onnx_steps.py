"""Each step of a `Model` as ONNX nodes in float64. Transforms and kernels are traced.

ONNX cannot trim text, and changes its case only where a locale is installed. So each category
becomes a regular expression, in RE2's syntax, for the cells that have its `category_key`.
"""

import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from svmtune.data.categories import truth_places
from svmtune.data.cells import FULL_WIDTH, MISSING, category_key, is_number
from svmtune.data.layout import TableLayout
from svmtune.data.treatments import DAYS_IN, Category, Date, Feature, Number, Text
from svmtune.export.onnx_graph import INT64, Tensor, side_by_side
from svmtune.model.model import Model
from svmtune.model.output import (
    LEAST_PROBABILITY,
    BestClass,
    Classes,
    Indicators,
    Inliers,
    Targets,
    Values,
)
from svmtune.model.transforms import Transform
from svmtune.runtime.arrays import as_dense

_SPACE = r"[\s\pZ]"
# "None" is what `astype(str)` makes of a gap.
_GAP = f"{MISSING.pattern}|[.]+|[-\N{EN DASH}\N{EM DASH}]+|None"
_OTHER_FORMS = {chr(plain): chr(wide) for wide, plain in FULL_WIDTH.items()} | {"ss": "ß"}


def category_features(column: Category, cells: Any) -> Any:
    """As `Category.encode` gives them."""
    keys = list(map(category_key, column.categories))
    n_alike = Counter(keys)
    patterns = [
        _literal(category, {}) + f"|{_spellings(key)}" * (n_alike[key] == 1)
        for category, key in zip(column.categories, keys, strict=True)
    ]
    for key, place in truth_places(column.categories).items():
        patterns[place] += f"|{_spellings(key)}"
    found = side_by_side([_matches(cells, pattern) for pattern in patterns]).cast()
    if column.flags_missing:
        is_gap = _matches(cells, _GAP).cast() * (1 - found.sum(axis=1, keepdims=True))
        return side_by_side([found, is_gap])
    return found @ np.array([[-0.5], [0.5]]) + 0.5 if column.width < len(patterns) else found


def _matches(cells: Any, pattern: str) -> Any:
    """Whatever spaces or single quotes surround the cell."""
    padded = f"{_SPACE}*(?:{pattern}){_SPACE}*"
    return cells.then("RegexFullMatch", pattern=f"{padded}|'{padded}'")


def _spellings(key: str) -> str:
    """In any case, with a full stop or without, and for a number with leading or trailing zeros."""
    text = rf"(?i:{_literal(key, _OTHER_FORMS)})\."
    if category_key(key) != key:  # Without its full stop, it would be another category.
        return text
    if not is_number(key):
        return f"{text}?"
    whole, _, fraction = key.removeprefix("-").partition(".")
    sign = "-" if key.startswith("-") else r"\+?"
    digits = f"{whole.lstrip('0')}[.,]{fraction}0*" if fraction else f"{whole}(?:[.,]0*)?"
    return f"{text}?|{sign}0*{digits}"


def _literal(text: str, other_forms: dict[str, str]) -> str:
    """With any spacing, and with accents that are composed or not."""

    def either_form(part: str) -> str:
        other = other_forms.get(part) or unicodedata.normalize("NFD", part)
        return re.escape(part) if other == part else f"(?:{re.escape(part)}|{other})"

    words = ("".join(map(either_form, re.findall("ss|.", word))) for word in text.split())
    return f"{_SPACE}+".join(words)


def table_features(layout: TableLayout, columns: list[Any]) -> Any:
    """From the cells of each of the layout's features, (rows, 1), to all features and scores."""
    cells = dict(zip((one.name for one in layout.features), columns, strict=True))
    own = {one.name: _encoded(one, cells[one.name]) for one in layout.features}
    terms = own | {
        one.name: (cells[one.name] == np.array([one.levels])).cast()
        for one in layout.features
        if isinstance(one, Number) and one.levels
    }
    scores = [terms[score.column] @ score.by_term[:, None] for score in layout.scores]
    return side_by_side([*own.values(), *scores])


def _encoded(column: Feature, cells: Any) -> Any:
    if isinstance(column, Text):
        raise ValueError(
            f"ONNX cannot read the text in {column.name!r}. Use svmtune.serve, or train without "
            "that column."
        )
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
    features = [filled, *[gaps.cast()] * column.flags_missing]
    for cycle in column.cycles if isinstance(column, Date) else ():
        turns = filled / DAYS_IN[cycle]
        # The cosine is a shifted sine, as ONNX Runtime has only that in float64.
        waves = np.sin(2 * np.pi * (turns - np.floor(turns) + np.array([[0, 0.25]])))
        features.append(waves * (1 - gaps.cast()))
    return side_by_side(features)


def answers(model: Model, X: Any, *, break_ties: bool) -> dict[str, Any]:
    """From the model's features to its outputs, by name. The prediction comes first."""
    function = model.function
    for step in model.transforms:
        X = _traced(step, X)
    if function.kernel.is_linear or not len(model.support):
        decisions = X @ as_dense(function.weights()).T + function.intercepts
    else:
        values = function.kernel.between(X, as_dense(function.vectors))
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


def _traced(step: Transform, X: Tensor) -> Tensor:
    """The transform's own `apply` writes its nodes."""
    try:
        if isinstance(found := step.apply(X), Tensor):
            return found
        raise TypeError("its result does not come from its rows")
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"The model's {step.kind!r} transform cannot be exported to ONNX: {error}. Predict "
            "with svmtune.serve instead."
        ) from error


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
