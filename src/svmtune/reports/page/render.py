"""From a fitted model and its facts to the page."""

import platform
from collections import defaultdict
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from svmtune import __version__
from svmtune.files.content import Dataset
from svmtune.reports import wording
from svmtune.reports.assessment import Assessment, ClassAssessment, ValueAssessment
from svmtune.reports.facts import Facts, confusion_facts, ranked_importances
from svmtune.reports.page import plots
from svmtune.reports.page.pictures import picture
from svmtune.reports.page.search import SearchSection

_LIBRARIES = ("NumPy", "SciPy", "Numba", "scikit-learn")
_MOST_BARS = 20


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
