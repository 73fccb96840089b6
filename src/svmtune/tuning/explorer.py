"""A search for an SVM's parameters: the plan around any point, and the best trial so far."""

from dataclasses import dataclass, field, replace
from typing import Any

from svmtune.search import Grid
from svmtune.svm.data import Data
from svmtune.svm.params import Point
from svmtune.svm.trainer import Trainer
from svmtune.tuning.merit import choose
from svmtune.tuning.plan import Plan, SearchSpace, plan_search
from svmtune.tuning.search import Search
from svmtune.tuning.thorough import (
    has_small_classes,
    winner,
)
from svmtune.tuning.trial import Trial
from svmtune.tuning.validation import CrossValidation

_OF_A_PLAN = ("scale", "sharpness", "log_target", "multi_class", "solver")


@dataclass
class Explorer:
    search: Search
    objective: CrossValidation
    space: SearchSpace
    solver: str
    """As the user gave it, and so perhaps "auto"."""
    chooses_multi_class: bool
    _plans: dict[tuple[Any, ...], Plan] = field(default_factory=dict)

    @property
    def is_grid(self) -> bool:
        return isinstance(self.search.method, Grid)

    @property
    def first_stage(self) -> Data:
        return self.objective.stages.exact[0]

    @property
    def may_try_ovr(self) -> bool:
        is_free = self.chooses_multi_class and self.objective.params.multi_class == "ovo"
        return is_free and has_small_classes(self.first_stage)

    def trainer(self, n_rows: int) -> Trainer:
        return self.objective.trainer(n_rows, self.search.resources)

    def plan(self, point: Point) -> Plan:
        """The search within the kernel, the scale and the sharpness of this point."""
        params = self.objective.params.at(point)
        if (key := (params.kernel, params.scale, params.log_target)) not in self._plans:
            trainer = self.trainer(len(self.first_stage))
            trainer = trainer.of_logarithm if params.log_target else trainer
            X, task = trainer.scaled(params), trainer.data.task
            params = replace(params, class_weight=self.objective.params.class_weight)
            self._plans[key] = plan_search(params, X, task, self.space, for_grid=self.is_grid)
        fixed = {name: point[name] for name in _OF_A_PLAN if name in point}
        return replace(self._plans[key], space=self._plans[key].space | fixed)

    def best(self) -> Trial:
        merit = self.search.merit
        trials = [trial for trial in self.search.finalists() if trial.usable]
        # Low-rank trials come last, and may be on the same rows as the exact ones.
        trials = [trial for trial in trials if "solver" in trial.params] or trials
        standard = [trial for trial in trials if self._is_standard(trial.params)]
        if not standard or len(standard) == len(trials):
            return choose(merit, trials or self.search.finalists())
        return winner(merit, standard, [trial for trial in trials if trial not in standard])

    def _is_standard(self, point: Point) -> bool:
        scale = self.objective.params.scale
        is_plain = point.get("scale", scale) == scale and not point.get("sharpness")
        return is_plain and "multi_class" not in point and point["kernel"] in self.space.kernels
