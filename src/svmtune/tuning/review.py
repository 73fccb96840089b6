"""A finished search's result, with all that its user should be told of it."""

from contextlib import suppress
from dataclasses import replace

from svmtune.diagnostics import Diagnostic
from svmtune.svm.backend import SolveFailed
from svmtune.svm.data import Split
from svmtune.svm.predictions import Predictions
from svmtune.svm.trainer import Trainer
from svmtune.tuning.diagnosis import (
    diagnose_bounds,
    diagnose_choice,
    diagnose_flatness,
    diagnose_solves,
    on_some_classes,
)
from svmtune.tuning.merit import finalists
from svmtune.tuning.outputs import diagnose_rare_labels
from svmtune.tuning.race import Race
from svmtune.tuning.result import SearchResult
from svmtune.tuning.row_order import diagnose_order
from svmtune.tuning.trial import Trial


def review(race: Race, best: Trial, held_out: Predictions) -> SearchResult:
    search, objective, settings = race.search, race.objective, race.settings
    trials, stage, task = (
        search.trials,
        objective.stages.with_rows(best.n_rows),
        objective.data.task,
    )
    # Only the user's ranges and a default grid's box are narrow enough to hold a search back.
    narrow = {*settings.space.entries, *(("C", "gamma") if settings.is_grid else ())}
    space, baseline = race.plan_of(best).space, objective.baseline(stage)
    found: list[Diagnostic] = [
        *diagnose_bounds({name: space[name] for name in space if name in narrow}, best.params),
        *diagnose_solves(trials),
    ]
    result = SearchResult(
        trials,
        trials.index(best),
        search.stop_reason,
        objective.steering.name,
        baseline,
        found,
        gain=race.gain_over_plain(),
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
    return result
