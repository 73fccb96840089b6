"""From a fitted model and its facts to the page."""

import base64
import copy
import io
import platform
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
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
from svmtune.reports import wording
from svmtune.reports.assessment import Assessment, ClassAssessment, ValueAssessment
from svmtune.reports.facts import Facts, confusion_facts, ranked_importances
from svmtune.reports.page import plots
from svmtune.reports.plots.search import plot_pareto_front, plot_search_path
from svmtune.tuning.efforts import EFFORTS
from svmtune.tuning.merit import OneStandardError, Parsimony, Psi, finalists, resolve_merit
from svmtune.tuning.trial import Trial

# Text is left for the browser to draw, since it has fonts for every script.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "svmtune", "font.size": 10.5}
_WIDTH = 5.2

_METHODS = {
    "mads": "mesh adaptive direct search (MADS)",
    "gps": "generalised pattern search",
    "coordinate": "coordinate search",
    "grid": "a grid search",
}

_LIBRARIES = ("NumPy", "SciPy", "Numba", "scikit-learn")
_MOST_BARS = 20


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
    def of(cls, tuner: Any) -> "SearchSection":
        result = tuner._result
        alike = [trial for trial in result.trials if _features(trial) == _features(result.best)]
        try:
            path = picture(lambda ax: plot_search_path(_showing(tuner, alike), ax=ax))
        except ValueError:
            path = None
        compared = _showing(tuner, finalists(result.trials))
        return cls(
            _METHODS.get(str(tuner.method).lower(), str(tuner.method)),
            _in_words(EFFORTS[result.effort].merit(resolve_merit(tuner.merit))),
            path,
            picture(lambda ax: plot_pareto_front(compared, ax=ax)),
            [
                point | {"is_chosen": point["index"] == result.best_index}
                for point in tuner.pareto_front_
            ],
        )


def _features(trial: Trial) -> tuple[Any, ...]:
    """C and gamma mean the same only within one kind of model."""
    names = ("scale", "sharpness", "log_target", "multi_class", "threshold")
    return tuple(map(trial.params.get, names))


def _showing(tuner: Any, trials: list[Trial]) -> Any:
    """The tuner as if it had tried these points alone."""
    shown = copy.copy(tuner)
    shown._result = replace(
        tuner._result,
        trials=trials,
        best_index=trials.index(tuner._result.best),
    )
    return shown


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
    model: Any
    training: Dataset
    facts: Facts
    summary: list[tuple[str, str]]
    """Lines as in the terminal. One with no heading goes on from the last."""
    assessment: Assessment
    test_name: str | None
    """None if the assessment is of held-out training rows."""
    command: str

    def html(self) -> str:
        assessment = self.assessment
        return (
            _environment()
            .get_template("report.html")
            .render(
                report=self,
                facts=self.facts,
                search=SearchSection.of(self.model) if "evaluations" in self.facts else None,
                classes=self._classes(assessment)
                if isinstance(assessment, ClassAssessment)
                else None,
                values=self._values(assessment)
                if isinstance(assessment, ValueAssessment)
                else None,
                compression=(found := self.facts["compression"])
                and picture(lambda ax: plots.draw_compression(ax, found)),
                importances=self._importances(),
                column_groups=self._column_groups(),
                versions=_versions(),
            )
        )

    def _classes(self, assessment: ClassAssessment) -> Facts:
        confusion = confusion_facts(assessment, self.training.layout)
        curves, labels = plots.roc_curves(assessment), confusion["labels"]
        return confusion | {
            "roc": curves and picture(lambda ax: plots.draw_roc(ax, assessment, curves, labels)),
            "most_curves": plots.MOST_CURVES,
            "sizes": [int(np.sum(self.training.y == label)) for label in self.facts["classes"]],
        }

    def _values(self, assessment: ValueAssessment) -> Facts:
        target, epsilon = self.facts["target"] or "value", self.facts["params"].get("epsilon", 0)
        epsilon = 0.0 if self.facts["log_target"] else epsilon  # Its tube is not of one width.
        return {
            "errors": assessment.errors(),
            "r2": assessment.score("r2"),
            "agreement": picture(lambda ax: plots.draw_agreement(ax, assessment, target)),
            "residuals": picture(lambda ax: plots.draw_residuals(ax, assessment, target, epsilon)),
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
        bars = picture(lambda ax: plots.draw_importances(ax, shown), height=0.8 + 0.22 * len(shown))
        return {"bars": bars, "shown": len(shown)}


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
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
