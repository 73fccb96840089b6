"""The report: a fitted model and its facts as one web page that needs no other file."""

import base64
import io
import platform
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from svmtune import __version__
from svmtune.data.dataset import Dataset
from svmtune.estimators.display import METHODS
from svmtune.export.record import Fitted
from svmtune.model.contributions import Quantity
from svmtune.model.explanation import effect_curve
from svmtune.reports import drawing, wording
from svmtune.reports.assessment import Assessment, ClassAssessment, ValueAssessment
from svmtune.reports.facts import Facts, confusion_facts, ranked_importances
from svmtune.solver.evaluator import CompiledEvaluator
from svmtune.tuning.efforts import EFFORTS
from svmtune.tuning.merit import (
    OneStandardError,
    Parsimony,
    Psi,
    finalists,
    pareto_front,
    resolve_merit,
)
from svmtune.tuning.trial import Trial

# Text is left for the browser to draw, since it has fonts for every script.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "svmtune", "font.size": 10.5}
_WIDTH = 5.2

_LIBRARIES = ("NumPy", "SciPy", "Numba", "scikit-learn")
_MOST_BARS, _MOST_EFFECTS = 20, 3


def picture(draw: Callable[[Axes], object], height: float = 4.0) -> str:
    """A `data:` address of what `draw` puts on new axes, whatever the user's Matplotlib style."""
    svg = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(_WIDTH, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


@dataclass(frozen=True)
class SearchSection:
    method: str
    merit: str
    path: str | None
    """None if the search has neither a C nor a gamma to draw."""
    front: str
    front_points: list[dict[str, Any]]

    @classmethod
    def of(cls, fitted: Fitted) -> "SearchSection | None":
        if (search := fitted.search) is None:
            return None
        result, method = search.result, str(search.params["method"])

        def showing(trials: list[Trial]) -> drawing.Tried:
            best = trials.index(result.best)
            table = replace(result, trials=trials, best_index=best).table()
            front = list(map(trials.index, pareto_front(finalists(trials))))
            return drawing.Tried.of(table, best, fitted.params["kernel"], front)

        alike = [trial for trial in result.trials if _features(trial) == _features(result.best)]
        try:
            path = picture(lambda ax: drawing.draw_search_path(ax, showing(alike)))
        except ValueError:
            path = None
        compared = showing(finalists(result.trials))
        front = search.pareto_front()
        return cls(
            METHODS.get(method.lower(), method),
            _in_words(EFFORTS[result.effort].merit(resolve_merit(search.params["merit"]))),
            path,
            picture(lambda ax: drawing.draw_pareto_front(ax, compared)),
            [point | {"is_chosen": point["index"] == result.best_index} for point in front],
        )


def _features(trial: Trial) -> tuple[Any, ...]:
    """C and gamma mean the same only within one kind of model."""
    names = ("scale", "sharpness", "log_target", "bounded", "trend", "multi_class", "threshold")
    return tuple(map(trial.params.get, names))


def _in_words(merit: Any) -> str:
    match merit:
        case Parsimony(price):
            return (
                "the best balance of score and size, where halving the support vectors is worth "
                f"{price:g} standard errors of the score"
            )
        case OneStandardError():
            return "the fewest support vectors within one standard error of the best score"
        case Psi(0):
            return "the best score"
        case Psi(number):
            return f"the best value of Benatti and Pedroso's merit function psi{number}"
    return "the best value of a given merit function"


@dataclass(frozen=True)
class Report:
    name: str
    """Of the training file."""
    fitted: Fitted
    training: Dataset
    facts: Facts
    summary: list[tuple[str, str]]
    """Lines as in the terminal. One with no heading goes on from the last."""
    assessment: Assessment
    test_name: str | None
    """None if the assessment is of held-out training rows."""
    command: str

    def html(self) -> str:
        found, compression = self.assessment, self.facts["compression"]
        template = _environment().get_template("report.html")
        return template.render(
            report=self,
            facts=self.facts,
            search=SearchSection.of(self.fitted),
            classes=self._classes(found) if isinstance(found, ClassAssessment) else None,
            values=self._values(found) if isinstance(found, ValueAssessment) else None,
            compression=compression
            and picture(lambda ax: drawing.draw_compression(ax, compression)),
            importances=self._importances(),
            column_groups=self._column_groups(),
            versions=_versions(),
        )

    def _classes(self, assessment: ClassAssessment) -> Facts:
        confusion = confusion_facts(assessment, self.training.layout)
        curves, labels = drawing.roc_curves(assessment), confusion["labels"]
        return confusion | {
            "roc": curves and picture(lambda ax: drawing.draw_roc(ax, assessment, curves, labels)),
            "most_curves": drawing.MOST_CURVES,
            "sizes": [int(np.sum(self.training.y == label)) for label in self.facts["classes"]],
        }

    def _values(self, assessment: ValueAssessment) -> Facts:
        target, epsilon = self.facts["target"] or "value", self.facts["params"].get("epsilon", 0)
        epsilon = 0.0 if self.facts["log_target"] else epsilon  # Its tube is not of one width.
        return {
            "errors": assessment.errors(),
            "r2": assessment.score("r2"),
            "agreement": picture(lambda ax: drawing.draw_agreement(ax, assessment, target)),
            "residuals": picture(
                lambda ax: drawing.draw_residuals(ax, assessment, target, epsilon)
            ),
        }

    def _column_groups(self) -> list[tuple[str, list[str]]]:
        """Each treatment with the columns that had it, so that a wide table stays short."""
        names = defaultdict[str, list[str]](list)
        for column in self.facts["columns"] or ():
            names[column["treatment"]].append(column["name"])
        return list(names.items())

    def _importances(self) -> Facts | None:
        if not (shown := ranked_importances(self.facts)[:_MOST_BARS]):
            return None
        bars = picture(
            lambda ax: drawing.draw_importances(ax, shown), height=0.8 + 0.22 * len(shown)
        )
        return {"bars": bars, "shown": len(shown), "effects": self._effects(list(dict(shown)))}

    def _effects(self, names: list[str]) -> dict[str, str]:
        """A picture for each of the first columns that have a curve."""
        model, pictures = self.fitted.model, dict[str, str]()
        X, quantity = model.features(self.training.rows_for_models()), Quantity.of(model).name
        labels = [] if model.classes is None else self.training.layout.spell(model.classes)
        if len(labels) == 2:
            quantity, labels = f"{quantity} for {wording.shortened(labels[1], 16)}", []
        for name in names:
            if len(pictures) < _MOST_EFFECTS and (
                curve := effect_curve(model, X, name, CompiledEvaluator())
            ):
                draw = partial(drawing.draw_effect, name, *curve, quantity, labels)
                pictures[name] = picture(draw, height=3.2)
        return pictures


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("svmtune.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.globals["wording"] = wording
    return environment


def _shown(value: Any) -> Any:
    """Markup comes only from the template's own macros."""
    if isinstance(value, int):
        return f"{value:,}"
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return wording.printable(value) if is_text else value


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in _LIBRARIES}
    return {"svmtune": __version__, "Python": platform.python_version(), **libraries}
