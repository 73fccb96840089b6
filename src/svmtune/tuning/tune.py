"""Tuning an SVM: which plans to search and in what order, and then the model at the best point."""

import math
from dataclasses import dataclass, replace

from svmtune.svm.data import Data
from svmtune.svm.model import Model
from svmtune.svm.params import Point
from svmtune.svm.predictions import Predictions
from svmtune.tuning.explorer import Explorer
from svmtune.tuning.final import fit_finally
from svmtune.tuning.merit import Parsimony
from svmtune.tuning.metrics import best_threshold
from svmtune.tuning.oddities import diagnose_wild_values, is_skewed
from svmtune.tuning.plan import Plan
from svmtune.tuning.result import SearchResult
from svmtune.tuning.review import review
from svmtune.tuning.solvers import solver_for
from svmtune.tuning.thorough import (
    EVALS_WHEN_LEARNED,
    FOR_THE_BEST_SCORE,
    WIDE,
    challenge,
    has_only_indicators,
    is_text,
    try_logarithm,
)
from svmtune.tuning.trial import Trial

# On a later, larger subsample the search only checks the neighbourhood.
_EVALS_PER_LATER_STAGE, _EVALS_WHEN_LOW_RANK = 7, 6


@dataclass
class Tuning:
    """Call `run` while the search is running, and `finish` after it."""

    explorer: Explorer
    is_thorough: bool
    tunes_threshold: bool
    _has_put_off_learning: bool = False

    def __post_init__(self) -> None:
        if self.tunes_threshold and self.explorer.objective.steering.metric is None:
            raise ValueError("tune_threshold needs scoring to be a name, or made by make_scorer.")
        if self.is_thorough and self.explorer.is_grid:
            raise ValueError('effort="thorough" needs a direct search, and not method="grid".')

    def run(self) -> None:
        """Search widely on the first subsample, and check the best point on each larger one."""
        explorer, search, kernels = self.explorer, self.explorer.search, self.explorer.space.kernels
        params, (first, *later) = explorer.objective.params, explorer.objective.stages.exact
        if kernels == ["linear"] and first.X.shape[1] > len(first):
            self._seek_best_score()  # The model is its w, however many support vectors make that.
        standard = {"scale": params.scale, "sharpness": 0.0} if self.is_thorough else {}
        search.explore([explorer.plan({"kernel": kernel, **standard}) for kernel in kernels])
        if self.is_thorough and not first.is_precomputed:
            self._challenge(first)
        for stage in later:
            if self._goes_low_rank():
                break
            best = explorer.best().params
            search.explore([explorer.plan(best).around(len(stage), best)], _EVALS_PER_LATER_STAGE)
        if self._goes_low_rank():
            self._search_low_rank()

    def finish(self) -> tuple[SearchResult, Point, Model]:
        """What the search found, the parameters that it settled on, and their model on all rows."""
        explorer, search, objective = self.explorer, self.explorer.search, self.explorer.objective
        if not search.trials and search.stop_reason == "interrupted":
            raise KeyboardInterrupt
        if not search.trials:
            raise ValueError(
                "Not even one model could be fitted and tested within "
                f"time_budget={search.budget.seconds:g} s. Allow more time."
            )
        best = explorer.best()
        held_out, chosen = self._held_out(best), dict(best.params)
        if self.tunes_threshold and (metric := objective.steering.metric):
            chosen["threshold"] = best_threshold(held_out, metric)
            held_out = held_out.above(chosen["threshold"])
        result = review(explorer, best, held_out, is_thorough=self.is_thorough)

        params = objective.params.at(chosen)
        if params.probability and held_out.task.n_groups < objective.data.task.n_groups:
            held_out = self._held_out(replace(best, n_rows=len(objective.stages.exact[1])))
        final = fit_finally(explorer, best, params, held_out)
        diagnostics = [
            *diagnose_wild_values(objective.data, final.model.transforms),
            *result.diagnostics,
            *final.diagnostics(objective.data.n_all, was_chosen=explorer.solver != "auto"),
        ]
        return (
            replace(result, diagnostics=diagnostics),
            chosen | {"solver": final.solver},
            final.model,
        )

    def _challenge(self, stage: Data) -> None:
        """A scaler, a kernel or a merit that the user chose is kept."""
        explorer, search, params = (
            self.explorer,
            self.explorer.search,
            self.explorer.objective.params,
        )
        is_kernel_free = explorer.space.kernels == ["rbf"]
        self._seek_best_score()
        if explorer.may_try_ovr:
            self._try({"multi_class": "ovr"})
        if not (params.careful and is_kernel_free):
            varied = not has_only_indicators(explorer.trainer(len(stage)).scaled(params))
            scales = ["quantile", "range"] if varied and params.scale == "auto" else []
            challenge(search, explorer.plan, scales, ["laplacian"] * (varied and is_kernel_free))
        elif is_text(stage.X):
            self._try({"kernel": "linear"})
        elif self._learns_later():
            self._has_put_off_learning = True
        else:
            if stage.X.shape[1] > WIDE and "multi_class" not in search.leader().params:
                challenge(search, explorer.plan, [], [])
            self._try({"kernel": "learned", "sharpness": 0.0})
        # The user's ranges for these are in the target's own units.
        has_own_units = {"C", "epsilon"} & {*explorer.space.entries}
        if params.careful and is_skewed(explorer.objective.data.task) and not has_own_units:
            try_logarithm(search, explorer.plan, explorer.best())

    def _try(self, change: Point) -> None:
        search = self.explorer.search
        search.explore([self.explorer.plan(search.leader().params | change)], EVALS_WHEN_LEARNED)

    def _seek_best_score(self) -> None:
        if self.explorer.objective.params.careful and self.explorer.search.merit == Parsimony():
            self.explorer.search.merit = FOR_THE_BEST_SCORE

    def _goes_low_rank(self) -> bool:
        explorer = self.explorer
        if explorer.is_grid:
            return False
        return self._has_put_off_learning or solver_for(explorer, explorer.best()) == "low-rank"

    def _learns_later(self) -> bool:
        """Whether the learned kernel will be low-rank, and so is best judged on many more rows."""
        explorer, leader = self.explorer, self.explorer.search.leader()
        # A regression that seeks the best score has a thin tube, which most rows lie outside.
        sv_rate = 1.0 if "epsilon" in leader.params else leader.sv_rate
        learned = replace(leader, params=leader.params | {"kernel": "learned"}, sv_rate=sv_rate)
        has_more_rows = len(explorer.objective.stages.exact) > 1
        return has_more_rows and solver_for(explorer, learned) == "low-rank"

    def _search_low_rank(self) -> None:
        """On many more rows, where a point that was too flexible for a few may be the best."""
        explorer, search = self.explorer, self.explorer.search
        n_rows, best = len(explorer.objective.stages.low_rank), explorer.best().params

        def plan_for(point: Point) -> Plan:
            plan = explorer.plan(point | {"solver": "low-rank"})
            if "epsilon" not in point or "epsilon" in explorer.space.entries:
                return plan
            # A wide tube buys no smaller model here.
            return replace(plan, space=plan.space | {"epsilon": point["epsilon"] / 4})

        plan, floor = plan_for(best), -math.inf
        points = [best, plan.probes[0]]
        if self._has_put_off_learning:
            learned = plan_for(best | {"kernel": "learned", "sharpness": 0.0})
            search.explore([learned.around(n_rows, learned.probes[0])], _EVALS_WHEN_LOW_RANK)
            points, floor = [best], explorer.best().score
        search.explore([plan.around(n_rows, *points)], _EVALS_WHEN_LOW_RANK, floor)

    def _held_out(self, trial: Trial) -> Predictions:
        explorer = self.explorer
        trainer, params = (
            explorer.trainer(trial.n_rows),
            explorer.objective.fold_params(trial.params),
        )
        if (decisions := explorer.search.decisions.get(trial)) is None:
            return trainer.cross_predict(params)[0]
        return Predictions.of(trainer.data.tested(), decisions, params)
