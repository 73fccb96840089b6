"""A finished search's result, with all that its user should be told of it."""

from contextlib import suppress
from dataclasses import replace

from svmtune.diagnostics import Diagnostic
from svmtune.svm.backend import SolveFailed
from svmtune.svm.data import Split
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
from svmtune.tuning.explorer import Explorer
from svmtune.tuning.hint import suggest_linear, suggest_ovr, suggest_thorough
from svmtune.tuning.merit import choose
from svmtune.tuning.oddities import diagnose_skew
from svmtune.tuning.outputs import diagnose_rare_labels
from svmtune.tuning.result import SearchResult, finalists
from svmtune.tuning.row_order import diagnose_order
from svmtune.tuning.thorough import (
    is_text,
)
from svmtune.tuning.trial import Trial

_NEARLY_LINEAR = 4  # The probe with a small gamma and a large C.


def review(
    explorer: Explorer, best: Trial, held_out: Predictions, *, is_thorough: bool
) -> SearchResult:
    search, objective = explorer.search, explorer.objective
    trials, stage, task = (
        search.trials,
        objective.stages.with_rows(best.n_rows),
        objective.data.task,
    )
    # Only the user's ranges and a default grid's box are narrow enough to hold a search back.
    narrow = {*explorer.space.entries, *(("C", "gamma") if explorer.is_grid else ())}
    space, baseline = explorer.plan(best.params).space, objective.baseline(stage)
    found: list[Diagnostic] = [
        *diagnose_bounds({name: space[name] for name in space if name in narrow}, best.params),
        *diagnose_solves(trials),
    ]
    result = SearchResult(
        trials, trials.index(best), search.stop_reason, objective.steering.name, baseline, found
    )
    if task.n_outputs > 1:  # The other diagnoses are of one target.
        found += [*diagnose_flatness(finalists(trials)), *diagnose_rare_labels(objective.data)]
        return result

    def predict(split: Split) -> Predictions:
        other = Trainer(replace(stage, splits=[split]), search.resources)
        return other.cross_predict(objective.fold_params(best.params))[0]

    found[:0] = diagnose_choice(finalists(trials), best, held_out, baseline)
    if stage.task.n_groups < task.n_groups:
        found.append(on_some_classes(stage.task.n_groups, task.n_groups))
    has_time = search.stop_reason == "finished" and search.budget.left() >= search.budget.elapsed()
    if has_time:
        with suppress(SolveFailed):
            found += diagnose_order(objective.data, stage, held_out, predict)
    if not is_thorough:
        found += diagnose_skew(held_out)
        found += _hints(explorer, best, held_out) if has_time else []
    return result


def _hints(explorer: Explorer, best: Trial, held_out: Predictions) -> list[Diagnostic]:
    """From one trial of what the thorough search would try."""
    search, first, params = explorer.search, explorer.first_stage, explorer.objective.params

    def attempt(change: Point, probe: int) -> tuple[Trial, Trial]:
        """The first stage's best trial, and its rival."""
        plain = choose(search.merit, [each for each in search.trials if each.n_rows == len(first)])
        plan = explorer.plan(plain.params | change)
        (point,) = plan.around(len(first), plan.probes[min(probe, len(plan.probes) - 1)]).probes
        return plain, explorer.objective.evaluate(point, len(first), search.resources)

    is_default = best.params["kernel"] == "rbf" and not explorer.space.entries
    hints: list[Diagnostic] = []
    if explorer.may_try_ovr and not explorer.space.entries:
        hints += suggest_ovr(*attempt({"multi_class": "ovr"}, _NEARLY_LINEAR))
    if is_text(first.X):
        hints += suggest_linear(*attempt({"kernel": "linear"}, 0)) if is_default else []
    elif not hints and best.params["kernel"] == "rbf" and params.scale is not None:
        trainer = explorer.trainer(best.n_rows)
        hints += suggest_thorough(trainer.scaled(params), trainer.data.task, held_out)
    return hints
