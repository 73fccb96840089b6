"""Tuning an SVM: which plans to search and in what order, and then the model at the best point."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from svmtune.diagnostics import Diagnostic
from svmtune.search import Grid
from svmtune.svm.backend import SolveFailed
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
)
from svmtune.tuning.hint import suggest_thorough
from svmtune.tuning.merit import Parsimony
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
    try_logarithm,
    winner,
)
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
    _plans: dict[tuple[Any, ...], Plan] = field(default_factory=dict)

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
            self._challenge(first)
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

    def _challenge(self, stage: Data) -> None:
        """A scaler, a kernel or a merit that the user chose is kept."""
        search, params = self.search, self.objective.params
        is_kernel_free = self.space.kernels == ["rbf"]
        if params.careful and search.merit == Parsimony():
            search.merit = FOR_THE_BEST_SCORE
        if params.careful and is_kernel_free:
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

    def _trainer(self, n_rows: int) -> Trainer:
        return self.objective.trainer(n_rows, self.search.resources)

    def _plan(self, point: Point) -> Plan:
        """The search within the kernel, the scale and the sharpness of this point."""
        params = self.objective.params.at(point)
        if (key := (params.kernel, params.scale, params.log_target)) not in self._plans:
            trainer = self._trainer(len(self.objective.stages[0]))
            trainer = trainer.of_logarithm if params.log_target else trainer
            X, task = trainer.scaled(params), trainer.data.task
            params = replace(params, class_weight=self.objective.params.class_weight)
            self._plans[key] = plan_search(params, X, task, self.space, for_grid=self._is_grid)
        fixed = {
            name: point[name] for name in ("scale", "sharpness", "log_target") if name in point
        }
        return replace(self._plans[key], space=self._plans[key].space | fixed)

    def _best(self) -> Trial:
        trials, merit = (
            [trial for trial in self.search.finalists() if trial.usable],
            self.search.merit,
        )
        standard = [trial for trial in trials if self._is_standard(trial.params)]
        if not standard or len(standard) == len(trials):
            return self.search.leader()
        return winner(merit, standard, [trial for trial in trials if trial not in standard])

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
        is_plain = best.params["kernel"] == "rbf" and objective.params.scale is not None
        if not self.is_thorough and is_plain and self.search.stop_reason == "finished":
            scaled = trainer.scaled(objective.params)
            diagnostics += suggest_thorough(scaled, trainer.data.task, held_out)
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
