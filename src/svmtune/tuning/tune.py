"""Tuning an SVM: which plans to search and in what order, and then the model at the best point."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from svmtune.diagnostics import Diagnostic
from svmtune.search import Grid
from svmtune.svm.backend import SolveFailed
from svmtune.svm.data import Split
from svmtune.svm.model import Model
from svmtune.svm.params import Point
from svmtune.svm.predictions import Predictions
from svmtune.svm.trainer import Trainer
from svmtune.tuning.diagnosis import (
    diagnose_bounds,
    diagnose_choice,
    diagnose_solves,
    suggest_thorough,
)
from svmtune.tuning.merit import choose
from svmtune.tuning.metrics import best_threshold
from svmtune.tuning.oddities import diagnose_skew, diagnose_wild_values
from svmtune.tuning.plan import Plan, SearchSpace, plan_search
from svmtune.tuning.result import SearchResult, finalists
from svmtune.tuning.row_order import diagnose_order
from svmtune.tuning.search import Search
from svmtune.tuning.thorough import challenge, has_only_indicators, stands_out
from svmtune.tuning.trial import Trial
from svmtune.tuning.validation import CrossValidation

FIRST_SUBSAMPLE = 3000
_GROWTH = 4
# On a later, larger subsample the search only checks the neighbourhood.
_EVALS_PER_LATER_STAGE = 7


@dataclass
class Tuning:
    """Call `run` while the search is running, and `finish` after it."""

    search: Search
    objective: CrossValidation
    space: SearchSpace
    is_thorough: bool
    tunes_threshold: bool
    _plans: dict[tuple[Any, str | None], Plan] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.tunes_threshold and self.objective.steering.metric is None:
            raise ValueError("tune_threshold needs scoring to be a name, or made by make_scorer.")
        if self.is_thorough and self._is_grid:
            raise ValueError('effort="thorough" needs a direct search, and not method="grid".')

    def run(self) -> None:
        """Search widely on the first subsample, and check the best point on each larger one."""
        search, params, kernels = self.search, self.objective.params, self.space.kernels
        first, *later = self.objective.stages
        standard = {"scale": params.scale, "sharpness": 0.0} if self.is_thorough else {}
        search.explore([self._plan({"kernel": kernel, **standard}) for kernel in kernels])
        if self.is_thorough and not first.is_precomputed:
            # A scaler or a kernel that the user chose is kept.
            varied = not has_only_indicators(self._trainer(len(first)).scaled(params))
            scales = ["quantile", "range"] if varied and params.scale == "auto" else []
            others = ["laplacian"] if varied and kernels == ["rbf"] else []
            challenge(search, self._plan, scales, others)
        for stage in later:
            best = self._best().params
            search.explore([self._plan(best).around(best, len(stage))], _EVALS_PER_LATER_STAGE)

    def finish(self) -> tuple[SearchResult, Point, Model]:
        """What the search found, the parameters that it settled on, and their model on all rows."""
        search, objective = self.search, self.objective
        if not search.trials and search.stop_reason == "interrupted":
            raise KeyboardInterrupt
        if not search.trials:
            raise ValueError(
                "Not even one model could be fitted and tested within "
                f"time_budget={search.budget.seconds:g} s. Allow more time."
            )
        best = self._best()
        held_out, chosen = self._held_out(best), dict(best.params)
        if self.tunes_threshold and (metric := objective.steering.metric):
            chosen["threshold"] = best_threshold(held_out, metric)
            held_out = held_out.above(chosen["threshold"])
        result = self._result(best, held_out)

        params, out_of_time = objective.params.at(chosen), search.budget.is_spent
        start = self._trainer(best.n_rows).warm_start(params, out_of_time)
        objective.release()  # The final fit may need its matrices' memory.
        model = Trainer(objective.data, search.resources).fit(params, start, held_out, out_of_time)
        wild = diagnose_wild_values(objective.data, model.transforms)
        return replace(result, diagnostics=[*wild, *result.diagnostics]), chosen, model

    @property
    def _is_grid(self) -> bool:
        return isinstance(self.search.method, Grid)

    def _trainer(self, n_rows: int) -> Trainer:
        return self.objective.trainer(n_rows, self.search.resources)

    def _plan(self, point: Point) -> Plan:
        """The search within the kernel, the scale and the sharpness of this point."""
        params = self.objective.params.at(point)
        if (key := (params.kernel, params.scale)) not in self._plans:
            trainer = self._trainer(len(self.objective.stages[0]))
            X, task = trainer.scaled(params), trainer.data.task
            params = replace(params, class_weight=self.objective.params.class_weight)
            self._plans[key] = plan_search(params, X, task, self.space, for_grid=self._is_grid)
        fixed = {name: point[name] for name in ("scale", "sharpness") if name in point}
        return replace(self._plans[key], space=self._plans[key].space | fixed)

    def _best(self) -> Trial:
        """By merit, but the standard preparation keeps its place unless another stands out."""
        leader, trials = self.search.leader(), finalists(self.search.trials)
        standard = [trial for trial in trials if trial.usable and self._is_standard(trial.params)]
        if not standard or leader in standard:
            return leader
        holder = choose(self.search.merit, standard)
        return leader if stands_out(leader, holder) else holder

    def _is_standard(self, point: Point) -> bool:
        scale = self.objective.params.scale
        is_plain = point.get("scale", scale) == scale and not point.get("sharpness")
        return is_plain and point["kernel"] in self.space.kernels

    def _held_out(self, trial: Trial) -> Predictions:
        trainer, params = self._trainer(trial.n_rows), self.objective.fold_params(trial.params)
        if (decisions := self.search.decisions.get(trial)) is None:
            return trainer.cross_predict(params)[0]
        return Predictions.of(trainer.data.tested(), decisions, params)

    def _result(self, best: Trial, held_out: Predictions) -> SearchResult:
        trials, objective, trainer = self.search.trials, self.objective, self._trainer(best.n_rows)
        # Only the user's ranges and a default grid's box are narrow enough to hold a search back.
        narrow = {*self.space.entries, *(("C", "gamma") if self._is_grid else ())}
        space = self._plan(best.params).space
        baseline = objective.baseline(trainer.data)
        diagnostics: list[Diagnostic] = [
            *diagnose_choice(finalists(trials), best, held_out, baseline),
            *diagnose_bounds({name: space[name] for name in space if name in narrow}, best.params),
            *diagnose_solves(trials),
        ]

        def predict(split: Split) -> Predictions:
            other = Trainer(replace(trainer.data, splits=[split]), self.search.resources)
            return other.cross_predict(objective.fold_params(best.params))[0]

        if self.search.stop_reason == "finished":
            with suppress(SolveFailed):
                diagnostics += diagnose_order(objective.data, trainer.data, held_out, predict)
        if not self.is_thorough:
            diagnostics += diagnose_skew(held_out)
        if not self.is_thorough and objective.params.scale is not None:
            scaled = trainer.scaled(objective.params)
            diagnostics += suggest_thorough(scaled, trainer.data.task, best.sv_rate)
        reason, metric = self.search.stop_reason, objective.steering.name
        return SearchResult(trials, trials.index(best), reason, metric, baseline, diagnostics)


def stage_sizes(n_rows: int, subsample: Any) -> list[int]:
    """The numbers of rows to search on, in turn. The final fit has all rows whatever they are."""
    first = FIRST_SUBSAMPLE if subsample == "auto" else subsample
    if first is None or n_rows <= (2 * first if subsample == "auto" else first):
        return [n_rows]
    sizes = [first, min(first * _GROWTH, n_rows)]
    # A cross-validation costs several final fits, so later stages keep well below the whole.
    while sizes[-1] * _GROWTH**2 <= n_rows:
        sizes.append(sizes[-1] * _GROWTH)
    return sizes
