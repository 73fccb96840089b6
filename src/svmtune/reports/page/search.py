"""The page's account of a search."""

import copy
from dataclasses import dataclass, replace
from typing import Any

from svmtune.reports.page.pictures import picture
from svmtune.reports.plots.pareto import plot_pareto_front
from svmtune.reports.plots.search_path import plot_search_path
from svmtune.tuning.efforts import EFFORTS
from svmtune.tuning.merit import OneStandardError, Parsimony, Psi, finalists, resolve_merit
from svmtune.tuning.trial import Trial

_METHODS = {
    "mads": "mesh adaptive direct search (MADS)",
    "gps": "generalised pattern search",
    "coordinate": "coordinate search",
    "grid": "a grid search",
}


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
