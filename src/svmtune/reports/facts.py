"""What is known of a model, under the keys of `--json`. The summary and the page both read it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from svmtune.data.cells import plain_spelling
from svmtune.data.layout import Layout, LibsvmLayout, TableLayout
from svmtune.data.table import Note
from svmtune.data.treatments import Category, Feature, Number, Target, Treatment
from svmtune.export.record import Fitted, Searched
from svmtune.model.explanation import feature_effects, shares_of
from svmtune.model.model import Model
from svmtune.training.params import TARGET_FLAGS, choices_in
from svmtune.tuning.metrics import positive_class
from svmtune.tuning.validation import stage_sizes

Facts = dict[str, Any]

SCORED = "with a score learned from the target, never from a row's own"


def model_facts(fitted: Fitted, notes: Sequence[Note] = ()) -> Facts:
    """All that a model file holds. Only a tuned model has the keys of a search.

    The reader's `notes` say more of the columns, but a model file does not keep them.
    """
    model, params, kernel = fitted.model, fitted.params, fitted.model.function.kernel
    price = {name: params[name] for name in ("nu", "C") if name in params}
    has_tube = "epsilon" in params and not params.get("least_squares")
    tube = {"epsilon": params["epsilon"]} if has_tube else {}
    is_regression = model.task == "regression"
    facts = {
        "task": model.task,
        "rows": fitted.n_rows,
        "features": model.width,
        "outputs": model.n_outputs,
        **_class_facts(fitted),
        "kernel": kernel.name,
        "params": price | kernel.params | tube,
        "scale": params.get("scale"),
        "sharpness": params.get("sharpness", 0.0),
        "feature_weights": _feature_weights(model),
        "feature_importances": _importances(model),
        **{name: params.get(name, False) if is_regression else None for name in TARGET_FLAGS},
        "choices": {name: params[name] for name in choices_in(params)},
        "support_vectors": len(model.support),
        "sv_rate": len(model.support) / fitted.n_rows,
        "compression": compression_facts(model),
        "solver": params.get("solver", "exact"),
        "multi_class": params.get("multi_class", "ovo") if model.task == "classification" else None,
        "status": model.report.status.value,
        **_column_facts(model.layout, notes),
    }
    if model.takes_any_width:  # LIBSVM's file says nothing of how its model was trained.
        return facts | {"params": kernel.params} | dict.fromkeys(("rows", "sv_rate", "status"))
    return facts | _search_facts(fitted.search, fitted.n_rows) if fitted.search else facts


def compression_facts(model: Model) -> Facts | None:
    if model.compression is None:
        return None
    scoring = "r2" if model.task == "regression" else "accuracy"
    return asdict(model.compression) | {"scoring": scoring}


def ranked_importances(facts: Facts) -> list[tuple[str, float]]:
    """Each column's name and importance, from the most important down."""
    pairs = [(entry["name"], entry["importance"]) for entry in facts["feature_importances"] or ()]
    return sorted((pair for pair in pairs if pair[1] > 0), key=lambda pair: -pair[1])


def _feature_weights(model: Model) -> list[Facts] | None:
    if (weights := model.feature_weights()) is None:
        return None
    pairs = zip(_names(model, range(len(weights))), weights.tolist(), strict=True)
    return [{"name": name, "weight": weight} for name, weight in pairs]


def _importances(model: Model) -> list[Facts] | None:
    """A table's columns all have one. Of plain features, those that have none are left out."""
    if (effects := feature_effects(model)) is None:
        return None
    if isinstance(model.layout, TableLayout):
        by_column = model.layout.summed_by_column(effects)
        names, effects = list(by_column), np.array(list(by_column.values()))
    else:
        names, effects = _names(model, np.flatnonzero(effects).tolist()), effects[effects > 0]
    pairs = zip(names, shares_of(effects).tolist(), strict=True)
    return [{"name": name, "importance": share} for name, share in pairs]


def _names(model: Model, features: Iterable[int]) -> list[str]:
    layout = model.layout
    if names := layout.feature_names if isinstance(layout, TableLayout) else model.names:
        return [names[feature] for feature in features]
    first = layout.first_index if isinstance(layout, LibsvmLayout) else 0
    return [f"feature {first + feature}" for feature in features]


def _class_facts(fitted: Fitted) -> Facts:
    model = fitted.model
    if model.task != "classification":
        return dict.fromkeys(("classes", "labels", "positive_label", "probability", "threshold"))
    classes = np.arange(model.n_outputs) if model.classes is None else model.classes
    labels = model.output_names
    if model.n_outputs == 1:  # A model that was fitted on arrays has no layout.
        layout = model.layout
        labels = layout.spell(classes) if layout else list(map(plain_spelling, classes.tolist()))
    is_binary = len(classes) == 2 and model.n_outputs == 1
    return {
        "classes": classes.tolist(),
        "labels": labels,
        "positive_label": labels[positive_class(classes)] if is_binary else None,
        "probability": model.has_probabilities,
        "threshold": fitted.params.get("threshold", 0.0) if is_binary else None,
    }


def _search_facts(search: Searched, n_rows: int) -> Facts:
    result, best = search.result, search.result.best
    scores = {name: score.mean for name, score in best.scores.items()}
    sizes = sorted({trial.n_rows for trial in result.trials})
    # Fewer rows alone prove nothing, as those of weight zero are in no sample.
    stages = stage_sizes(n_rows, search.params.get("subsample", "auto"))
    has_stages = len(sizes) > 1 or len(stages) > 1 or best.params.get("solver") == "low-rank"
    return {
        "best_params": dict(best.params),
        "tuned_threshold": search.params.get("tune_threshold", False),
        "effort": result.effort,
        "gain_over_plain": None if math.isnan(result.gain) else result.gain,
        "scoring": result.metric,
        "estimate": result.estimate and asdict(result.estimate),
        "cv_score": best.score,
        "cv_standard_error": best.standard_error,
        "cv_baseline": result.baseline,
        "cv_rows": best.n_rows,
        "cv_scores": scores if len(scores) > 1 else {result.metric: best.score},
        "splits": len(best.fit_seconds),
        "evaluations": len(result.trials),
        "search_rows": sizes,
        "subsampled": sizes[0] < n_rows and has_stages,
        "stop_reason": result.stop_reason,
        "diagnostics": list(map(asdict, result.diagnostics)),
    }


def _column_facts(layout: Layout | None, notes: Sequence[Note]) -> Facts:
    if not isinstance(layout, TableLayout):
        return {"target": None, "columns": None}
    noted, names = {note.column: note for note in notes}, [one.name for one in layout.targets]
    scored = {score.column for score in layout.scores}
    return {
        "target": names if len(names) > 1 else next(iter(names), None),
        "columns": [
            _column(one, noted.get(one.name), one.name in scored) for one in layout.columns
        ],
    }


def _column(column: Treatment, note: Note | None, is_scored: bool) -> Facts:
    role, plainly, missing = "left out", "left out", None
    if isinstance(column, Feature):
        role, plainly = column.role, column.description
        missing = note and note.text.removeprefix(plainly).removeprefix("; ")
    elif isinstance(column, Target):
        role, plainly = "target", "the target"
    role, treatment = (note.role, note.text) if note else (role, plainly)
    categories = list(column.categories) if isinstance(column, Category) else None
    if isinstance(column, Number) and is_scored:
        role, categories = "code", list(map(plain_spelling, column.levels))
        treatment = treatment.replace(plainly, "numeric codes", 1)
    return {
        "name": column.name,
        "role": role,
        "categories": categories,
        "scored": is_scored,
        "treatment": f"{treatment}; {SCORED}" if is_scored else treatment,
        "missing": missing or None,
    }
