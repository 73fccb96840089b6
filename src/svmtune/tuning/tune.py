"""Tuning an SVM: which plans to search and in what order, and then the model at the best point."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from svmtune.diagnostics import Diagnostic
from svmtune.search import Grid
from svmtune.svm.backend import SolveFailed, WarmStart
from svmtune.svm.data import Data, Split
from svmtune.svm.model import Model
from svmtune.svm.params import Point
from svmtune.svm.predictions import Predictions
from svmtune.svm.trainer import Trainer
from svmtune.tuning.diagnosis import (
    diagnose_bounds,
    diagnose_choice,
    diagnose_flatness,
    diagnose_solves,
    on_some_classes,
)
from svmtune.tuning.final import Final, FinalFit
from svmtune.tuning.hint import suggest_linear, suggest_ovr, suggest_thorough
from svmtune.tuning.merit import Parsimony, choose
from svmtune.tuning.metrics import best_threshold
from svmtune.tuning.oddities import diagnose_skew, diagnose_wild_values, is_skewed
from svmtune.tuning.outputs import diagnose_rare_labels
from svmtune.tuning.plan import Plan, SearchSpace, plan_search
from svmtune.tuning.result import SearchResult, finalists
from svmtune.tuning.row_order import diagnose_order
from svmtune.tuning.search import Search
from svmtune.tuning.thorough import (
    EVALS_WHEN_LEARNED,
    FOR_THE_BEST_SCORE,
    WIDE,
    challenge,
    has_only_indicators,
    has_small_classes,
    is_text,
    try_logarithm,
    winner,
)
from svmtune.tuning.trial import Trial
from svmtune.tuning.validation import CrossValidation
from svmtune.tuning.work import is_too_much, suits_low_rank

# On a later, larger subsample the search only checks the neighbourhood.
_EVALS_PER_LATER_STAGE = 7
_NEARLY_LINEAR = 4  # The probe with a small gamma and a large C.
_EVALS_WHEN_LOW_RANK = 6
_OF_A_PLAN = ("scale", "sharpness", "log_target", "multi_class", "solver")


@dataclass
class Tuning:
    """Call `run` while the search is running, and `finish` after it."""

    search: Search
    objective: CrossValidation
    space: SearchSpace
    is_thorough: bool
    tunes_threshold: bool
    solver: str
    """As the user gave it, and so perhaps "auto"."""
    chooses_multi_class: bool
    _has_put_off_learning: bool = False
    _plans: dict[tuple[Any, ...], Plan] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.tunes_threshold and self.objective.steering.metric is None:
            raise ValueError("tune_threshold needs scoring to be a name, or made by make_scorer.")
        if self.is_thorough and self._is_grid:
            raise ValueError('effort="thorough" needs a direct search, and not method="grid".')

    def run(self) -> None:
        """Search widely on the first subsample, and check the best point on each larger one."""
        search, params, kernels = self.search, self.objective.params, self.space.kernels
        first, *later = self.objective.stages.exact
        if params.careful and kernels == ["linear"] and first.X.shape[1] > len(first):
            self._seek_best_score()  # The model is its w, however many support vectors make that.
        standard = {"scale": params.scale, "sharpness": 0.0} if self.is_thorough else {}
        search.explore([self._plan({"kernel": kernel, **standard}) for kernel in kernels])
        if self.is_thorough and not first.is_precomputed:
            self._challenge(first)
        for stage in later:
            if self._goes_low_rank():
                break
            best = self._best().params
            search.explore([self._plan(best).around(len(stage), best)], _EVALS_PER_LATER_STAGE)
        if self._goes_low_rank():
            self._search_low_rank()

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

        final = self._fit_finally(best, chosen, held_out)
        diagnostics = [
            *diagnose_wild_values(objective.data, final.model.transforms),
            *result.diagnostics,
            *final.diagnostics(objective.data.n_all, was_chosen=self.solver != "auto"),
        ]
        chosen["solver"] = final.solver
        return replace(result, diagnostics=diagnostics), chosen, final.model

    def _fit_finally(self, best: Trial, chosen: Point, held_out: Predictions) -> Final:
        search, objective, data = self.search, self.objective, self.objective.data
        params, solver = objective.params.at(chosen), self._final_solver(best)
        may_turn = self.solver == "auto" and suits_low_rank(data, params)
        seconds = math.inf
        if search.budget.seconds < math.inf:
            # Under a budget, an exact fit on a few rows comes first, and shows the machine's pace.
            is_measured = solver == params.solver
            seconds = objective.cost(best, search.resources) if is_measured else seconds
            solver = "exact" if may_turn and not is_measured and self._has_all_rows else solver

        def warm_start() -> WarmStart | None:
            start = self._trainer(best.n_rows).warm_start(params) if solver == "exact" else None
            objective.release()  # The final fit may need its matrices' memory.
            return start

        of_all_classes = held_out if held_out.task.n_groups == data.task.n_groups else None
        params = replace(params, solver=solver)
        final = FinalFit(data, params, of_all_classes, search.budget, search.resources, search.seed)
        return final.run(warm_start, seconds, may_turn=may_turn)

    def _final_solver(self, best: Trial) -> str:
        data, search, params = (
            self.objective.data,
            self.search,
            self.objective.params.at(best.params),
        )
        if self.solver != "auto" or params.solver == "low-rank":
            return params.solver if self.solver == "auto" else self.solver
        if not self._has_all_rows:
            return "low-rank"
        if not (params.careful and suits_low_rank(data, params)):
            return "exact"
        is_late = search.budget.seconds < math.inf and (
            self.objective.cost(best, search.resources) > search.budget.left()
        )
        return "low-rank" if is_late or is_too_much(data, params, best.sv_rate) else "exact"

    @property
    def _has_all_rows(self) -> bool:
        return (whole := self.objective.data.whole) is None or whole.is_in_memory

    def _goes_low_rank(self) -> bool:
        is_exact = self.objective.params.solver == "exact"
        return self._has_put_off_learning or (
            is_exact and self._final_solver(self._best()) != "exact"
        )

    def _learns_later(self) -> bool:
        """Whether the learned kernel will be low-rank, and so is best judged on many more rows."""
        leader = self.search.leader()
        learned = replace(leader, params=leader.params | {"kernel": "learned"})
        return len(self.objective.stages.exact) > 1 and self._final_solver(learned) == "low-rank"

    def _search_low_rank(self) -> None:
        """On many more rows, where a point that was too flexible for a few may be the best."""
        search, n_rows, best = self.search, len(self.objective.stages.low_rank), self._best().params

        def plan_for(point: Point) -> Plan:
            plan = self._plan(point | {"solver": "low-rank"})
            if "epsilon" not in point or "epsilon" in self.space.entries:
                return plan
            # A wide tube buys no smaller model here.
            return replace(plan, space=plan.space | {"epsilon": point["epsilon"] / 4})

        floor, plan = -math.inf, plan_for(best)
        if self._has_put_off_learning:
            learned = plan_for(best | {"kernel": "learned", "sharpness": 0.0})
            search.explore([learned.around(n_rows, learned.probes[0])], _EVALS_WHEN_LOW_RANK)
            floor = self._best().score
        search.explore([plan.around(n_rows, best, plan.probes[0])], _EVALS_WHEN_LOW_RANK, floor)

    def _seek_best_score(self) -> None:
        if self.search.merit == Parsimony():
            self.search.merit = FOR_THE_BEST_SCORE

    @property
    def _is_grid(self) -> bool:
        return isinstance(self.search.method, Grid)

    def _challenge(self, stage: Data) -> None:
        """A scaler, a kernel or a merit that the user chose is kept."""
        search, params = self.search, self.objective.params
        is_kernel_free = self.space.kernels == ["rbf"]
        if params.careful:
            self._seek_best_score()
        if self._may_try_ovr(stage):
            point = search.leader().params | {"multi_class": "ovr"}
            search.explore([self._plan(point)], EVALS_WHEN_LEARNED)
        if params.careful and is_kernel_free and is_text(stage.X):
            point = search.leader().params | {"kernel": "linear"}
            search.explore([self._plan(point)], EVALS_WHEN_LEARNED)
        elif params.careful and is_kernel_free and self._learns_later():
            self._has_put_off_learning = True
        elif params.careful and is_kernel_free:
            if stage.X.shape[1] > WIDE:
                challenge(search, self._plan, [], [])
            point = search.leader().params | {"kernel": "learned", "sharpness": 0.0}
            search.explore([self._plan(point)], EVALS_WHEN_LEARNED)
        else:
            varied = not has_only_indicators(self._trainer(len(stage)).scaled(params))
            scales = ["quantile", "range"] if varied and params.scale == "auto" else []
            challenge(search, self._plan, scales, ["laplacian"] * (varied and is_kernel_free))
        # The user's ranges for these are in the target's own units.
        has_own_units = {"C", "epsilon"} & {*self.space.entries}
        if params.careful and is_skewed(self.objective.data.task) and not has_own_units:
            try_logarithm(search, self._plan, self._best())

    def _may_try_ovr(self, stage: Data) -> bool:
        is_free = self.chooses_multi_class and self.objective.params.multi_class == "ovo"
        return is_free and has_small_classes(stage)

    def _trainer(self, n_rows: int) -> Trainer:
        return self.objective.trainer(n_rows, self.search.resources)

    def _plan(self, point: Point) -> Plan:
        """The search within the kernel, the scale and the sharpness of this point."""
        params = self.objective.params.at(point)
        if (key := (params.kernel, params.scale, params.log_target)) not in self._plans:
            trainer = self._trainer(len(self.objective.stages.exact[0]))
            trainer = trainer.of_logarithm if params.log_target else trainer
            X, task = trainer.scaled(params), trainer.data.task
            params = replace(params, class_weight=self.objective.params.class_weight)
            self._plans[key] = plan_search(params, X, task, self.space, for_grid=self._is_grid)
        fixed = {name: point[name] for name in _OF_A_PLAN if name in point}
        return replace(self._plans[key], space=self._plans[key].space | fixed)

    def _best(self) -> Trial:
        trials, merit = (
            [trial for trial in self.search.finalists() if trial.usable],
            self.search.merit,
        )
        trials = [trial for trial in trials if "solver" in trial.params] or trials
        standard = [trial for trial in trials if self._is_standard(trial.params)]
        if not standard or len(standard) == len(trials):
            return choose(merit, trials or self.search.finalists())
        return winner(merit, standard, [trial for trial in trials if trial not in standard])

    def _is_standard(self, point: Point) -> bool:
        scale = self.objective.params.scale
        is_plain = point.get("scale", scale) == scale and not point.get("sharpness")
        return is_plain and "multi_class" not in point and point["kernel"] in self.space.kernels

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
            *diagnose_bounds({name: space[name] for name in space if name in narrow}, best.params),
            *diagnose_solves(trials),
        ]
        reason, metric = self.search.stop_reason, objective.steering.name
        if objective.data.task.n_outputs > 1:  # The other diagnoses are of one target.
            diagnostics += diagnose_flatness(finalists(trials))
            diagnostics += diagnose_rare_labels(objective.data)
            return SearchResult(trials, trials.index(best), reason, metric, baseline, diagnostics)
        diagnostics[:0] = diagnose_choice(finalists(trials), best, held_out, baseline)

        def predict(split: Split) -> Predictions:
            other = Trainer(replace(trainer.data, splits=[split]), self.search.resources)
            return other.cross_predict(objective.fold_params(best.params))[0]

        if self.search.stop_reason == "finished":
            with suppress(SolveFailed):
                diagnostics += diagnose_order(objective.data, trainer.data, held_out, predict)
        if not self.is_thorough:
            diagnostics += diagnose_skew(held_out)
        if trainer.data.task.n_groups < objective.data.task.n_groups:
            diagnostics.append(
                on_some_classes(trainer.data.task.n_groups, objective.data.task.n_groups)
            )
        budget = self.search.budget
        if not self.is_thorough and reason == "finished" and budget.elapsed() < budget.seconds / 2:
            diagnostics += self._hints(best, held_out)
        return SearchResult(trials, trials.index(best), reason, metric, baseline, diagnostics)

    def _hints(self, best: Trial, held_out: Predictions) -> Iterator[Diagnostic]:
        """What the thorough search would try first, tried once."""
        objective, first = self.objective, self.objective.stages.exact[0]
        trainer, params = self._trainer(best.n_rows), objective.params

        def attempt(change: Point, probe: int) -> tuple[Trial, Trial]:
            """The first stage's best trial, and its rival."""
            own = [trial for trial in self.search.trials if trial.n_rows == len(first)]
            plain = choose(self.search.merit, own)
            plan = self._plan(plain.params | change)
            point = plan.around(len(first), plan.probes[min(probe, len(plan.probes) - 1)]).probes[0]
            return plain, objective.evaluate(point, len(first), self.search.resources)

        if self._may_try_ovr(first) and not self.space.entries:
            yield from suggest_ovr(*attempt({"multi_class": "ovr"}, _NEARLY_LINEAR))
        elif best.params["kernel"] == "rbf" and is_text(first.X):
            yield from suggest_linear(*attempt({"kernel": "linear"}, 0))
        elif best.params["kernel"] == "rbf" and params.scale is not None:
            yield from suggest_thorough(trainer.scaled(params), trainer.data.task, held_out)
