"""The report: a fitted model and its facts as one web page that needs no other file."""

import base64
import platform
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from svmtune import __version__
from svmtune.data.dataset import Dataset
from svmtune.estimators.display import METHODS
from svmtune.export.record import Fitted, Searched
from svmtune.model.contributions import Quantity
from svmtune.model.explanation import effect_curve
from svmtune.model.output import Targets
from svmtune.reports import drawing, wording
from svmtune.reports.assessment import Assessment, output_facts
from svmtune.reports.facts import Facts, ranked_importances
from svmtune.solver.evaluator import CompiledEvaluator
from svmtune.tuning.efforts import EFFORTS
from svmtune.tuning.merit import Merit, OneStandardError, Parsimony, Psi, resolve_merit
from svmtune.tuning.metrics import positive_class

_WIDTH = 5.2
_LIBRARIES = ("NumPy", "SciPy", "Numba", "scikit-learn")
_MOST_BARS, _MOST_EFFECTS, _MOST_OUTPUTS = 20, 3, 10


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
        environment = Environment(
            loader=PackageLoader("svmtune.reports"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=_shown,
        )
        environment.globals["wording"] = wording
        search, compression = self.fitted.search, self.facts["compression"]
        outputs = output_facts(self.assessment, self.training.layout)[:_MOST_OUTPUTS]
        alike = defaultdict[str, list[str]](list)  # By treatment, so a wide table stays short.
        for column in self.facts["columns"] or ():
            alike[column["treatment"]].append(column["name"])
        libraries = {name: version(name) for name in _LIBRARIES}
        return environment.get_template("report.html").render(
            report=self,
            facts=self.facts,
            search=search and self._search(search),
            outputs=[output | self._pictures_of(k, output) for k, output in enumerate(outputs)],
            class_sizes=self._class_sizes(),
            most_curves=drawing.MOST_CURVES,
            compression=compression and _picture(drawing.draw_compression, compression),
            importances=self._importances(),
            column_groups=alike.items(),
            versions={"svmtune": __version__, "Python": platform.python_version(), **libraries},
        )

    def _search(self, search: Searched) -> Facts:
        result, method, front = search.result, str(search.params["method"]), search.pareto_front()
        places, path = [point["index"] for point in front], None
        tried = drawing.Tried.of(result.table(), result.best_index, self.facts["kernel"], places)
        with suppress(ValueError):  # The search may have neither a C nor a gamma to draw.
            path = _picture(drawing.draw_search_path, tried)
        return {
            "method": METHODS.get(method.lower(), method),
            "merit": _in_words(EFFORTS[result.effort].merit(resolve_merit(search.params["merit"]))),
            "path": path,
            "front": _picture(drawing.draw_pareto_front, tried),
            "front_points": [own | {"is_chosen": own["index"] == tried.chosen} for own in front],
        }

    def _class_sizes(self) -> list[int]:
        """The training rows of each class, or with each of several labels."""
        y, classes = np.asarray(self.training.y), self.facts["classes"] or ()
        return [int(np.sum(y[:, own] if y.ndim > 1 else y == own)) for own in classes]

    def _pictures_of(self, number: int, output: Facts) -> Facts:
        """Of the predictions for one label or target."""
        own, name = self.assessment.outputs[number], output["name"] or "value"
        if own.labels is None:
            # Around a logarithm, the tube is not of one width.
            tube = 0.0 if self.facts["log_target"] else self.facts["params"].get("epsilon", 0.0)
            if isinstance(targets := self.fitted.model.output, Targets):
                tube *= float(targets.units[number])
            return {
                "agreement": _picture(drawing.draw_agreement, own.predicted, own.truth, name),
                "residuals": _picture(drawing.draw_residuals, own.predicted, own.truth, name, tube),
                "has_tube": tube > 0,
            }
        decisions, labels = own.decisions(), output["confusion"]["labels"]
        by_class = dict(enumerate(decisions.T)) if decisions.ndim > 1 else {}
        if not by_class:
            positive = positive_class(own.labels)
            by_class = {positive: decisions if positive else -decisions}
        curves = [
            drawing.Roc.of(labels[k], own.truth == k, own.predicted == k, values)
            for k, values in by_class.items()
            if 0 < np.mean(own.truth == k) < 1
        ]
        worst = sorted(curves, key=lambda curve: curve.area)[: drawing.MOST_CURVES]
        return {
            "roc": worst and _picture(drawing.draw_roc, worst),
            "positive": labels[min(by_class)] if len(by_class) == 1 else None,
        }

    def _importances(self) -> Facts | None:
        """With a picture of the effect of each of the first columns that have a curve."""
        if not (shown := dict(ranked_importances(self.facts)[:_MOST_BARS])):
            return None
        model, effects = self.fitted.model, dict[str, str]()
        X, quantity = model.features(self.training.rows_for_models()), Quantity.of(model).name
        labels = model.output_names if model.n_outputs > 1 else self.facts["labels"] or []
        if self.facts["positive_label"] is not None:
            quantity, labels = f"{quantity} for {wording.shortened(labels[1], 16)}", []
        for name in shown:
            if len(effects) == _MOST_EFFECTS:
                break
            if curve := effect_curve(model, X, name, CompiledEvaluator()):
                values, means = curve
                if isinstance(model.output, Targets):  # They have different units.
                    quantity = "change, in standard deviations"
                    means = (means - means.mean(axis=0)) / model.output.units
                effects[name] = _picture(
                    drawing.draw_effect, name, values, means, quantity, labels, height=3.2
                )
        bars = _picture(drawing.draw_importances, shown, height=0.8 + 0.22 * len(shown))
        return {"bars": bars, "shown": len(shown), "effects": effects}


def _picture(draw: Callable[..., object], *arguments: object, height: float = 4.0) -> str:
    """The `data:` address of what `draw` makes of new axes and these arguments."""
    svg = drawing.rendered(lambda ax: draw(ax, *arguments), "svg", (_WIDTH, height))
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def _in_words(merit: Merit) -> str:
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


def _shown(value: Any) -> Any:
    """Markup comes only from the template's own macros."""
    if isinstance(value, int):
        return f"{value:,}"
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return wording.printable(value) if is_text else value
