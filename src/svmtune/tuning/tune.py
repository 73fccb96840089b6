"""Tuning an SVM: one pipeline from rows and settings to a model, for every effort.

    first sample    probe the plain kernel, then each candidate that the effort proposes
                    refine the leader, and a rival that may yet win
    larger samples  score the best two again, and refine the leader, low-rank if need be
    all rows        fit the winner

The standard effort proposes nothing, which leaves a direct search of the plain kernel.
"""

from dataclasses import dataclass, replace

from svmtune.model.model import Model
from svmtune.runtime.threads import Resources, start_resources
from svmtune.training.data import Data
from svmtune.training.least_squares import MOST_ROWS_EXACTLY
from svmtune.training.params import Point
from svmtune.tuning.checkpoint import Checkpoint
from svmtune.tuning.diagnosis import diagnose_wild_values, review
from svmtune.tuning.efforts import Effort, baseline, effort_for
from svmtune.tuning.estimate import calibrated
from svmtune.tuning.final import fit_finally, solver_for
from svmtune.tuning.merit import FOR_THE_BEST_SCORE, Parsimony, lead
from svmtune.tuning.metrics import best_threshold
from svmtune.tuning.plan import Plan
from svmtune.tuning.race import Race
from svmtune.tuning.search import Search
from svmtune.tuning.settings import Settings, open_or_resume
from svmtune.tuning.trial import Candidate, SearchResult, Trial
from svmtune.tuning.validation import CrossValidation, NewTrainer, Stages

# Comparing points needs less precision than the model that is returned.
_SLACK_OF_A_DIRECT_SEARCH = 10.0
# On a later, larger subsample the search only checks the neighbourhood.
_EVALS_PER_LATER_STAGE, _EVALS_WHEN_LOW_RANK = 7, 6
_MOST_GROWTH_OF_C = 4.0  # A solve's work grows with C, and steeply on many noisy rows.
_EVALS_OF_A_RIVAL = 3  # For each parameter.
_WITHIN_REACH = 1.0  # In standard errors.
_NEARLY_NOISELESS = 0.05  # A loss, in the target's deviations.
# The probes' epsilon is a quarter of the target's deviation, and alone causes about this loss.
_LOSS_WITHIN_A_TUBE = 0.15


@dataclass(frozen=True)
class Tuned:
    model: Model
    params: Point
    """What the search settled on, with the final fit's solver and any tuned threshold."""
    result: SearchResult


def tune(data: Data, settings: Settings) -> Tuned:
    """Search on the data's splits, and fit the winner on all rows."""
    effort = effort_for(settings)
    with (
        start_resources(settings.n_jobs, settings.memory_limit) as resources,
        open_or_resume(data, settings) as (checkpoint, space),
    ):
        race = _new_race(data, replace(settings, space=space), effort, resources)
        with race.search.running(checkpoint, settings.client, settings.memory_limit):
            _race_on_first_stage(race, effort)
            _check_on_later_stages(race)
        return _finish(race, effort)


def best_trial(
    data: Data, settings: Settings, resources: Resources, new_trainer: NewTrainer
) -> Trial:
    """The winner alone, from the same search with no checkpoint, cluster or final fit."""
    effort = effort_for(settings)
    race = _new_race(data, settings, effort, resources)
    race.objective.new_trainer = new_trainer
    with race.search.running(Checkpoint()):
        _race_on_first_stage(race, effort)
        _check_on_later_stages(race)
    _require_trials(race.search)
    return race.leader


def _race_on_first_stage(race: Race, effort: Effort) -> None:
    # On several classes the learned kernel mostly wins, and each of the others' probes costs much.
    plain, is_glance = baseline(race), effort.is_selective and race.first_stage.task.n_groups > 2
    race.probe(plain, is_glance=is_glance)
    if not any(trial.usable for trial in race.search.trials):
        race.refine(plain, None)  # The method looks further for a point that has a score.
    elif effort.is_selective:
        for candidate in effort.candidates(race):
            race.probe(candidate, is_glance=is_glance)
        _refine_contenders(race, effort)
    else:
        race.refine(plain, None)
        for candidate in effort.candidates(race):
            race.probe(candidate)
            race.refine(candidate, effort.evals)


def _refine_contenders(race: Race, effort: Effort) -> None:
    """Refine the leader, and give its best rival a few steps if that may yet overtake it.

    Where C follows from the known noise, a search would only follow the folds' own.
    """

    def refine(candidate: Candidate) -> None:
        race.refine(candidate, None if candidate is race.plain else effort.evals)

    if (first := race.leader).candidate and not first.has_known_noise:
        refine(first.candidate)
    searchable = (t for t in race.search.trials if t.usable and not t.has_known_noise)
    others = (trial for trial in searchable if trial.candidate is not first.candidate)
    if (rival := max(others, key=lambda trial: trial.score, default=None)) and rival.candidate:
        has_little_error = max(first.loss, rival.loss) < _LOSS_WITHIN_A_TUBE
        is_limited_by_epsilon = "epsilon" in rival.params and has_little_error
        if is_limited_by_epsilon or rival.score > race.leader.score:
            # Without noise, a plain kernel can go on gaining digits for many steps.
            is_exact = is_limited_by_epsilon and first.loss < _NEARLY_NOISELESS
            race.refine(rival.candidate, None if is_exact else _EVALS_OF_A_RIVAL)
            if race.leader.candidate is rival.candidate:
                refine(rival.candidate)


def _check_on_later_stages(race: Race) -> None:
    """Score the contenders on larger samples: exactly, or by the low-rank solver if need be."""
    stages = race.objective.stages
    for stage in stages.exact[1:]:
        if _goes_low_rank(race):
            break
        plans = [
            race.plan_of(each).around(len(stage), each.params)
            for each in _contenders(race)
            if len(stage) <= MOST_ROWS_EXACTLY or not each.params.get("least_squares")
        ]
        plans = [plan.with_ceiling_on_C(_MOST_GROWTH_OF_C) for plan in plans]
        # Where the folds share no work, score only one point.
        leading = race.objective.params.at(race.leader.params)
        is_costly = leading.least_squares or race.trainer(len(stage)).uses_labels(leading)
        _probe_and_refine_leader(race, plans, 1 if is_costly else _EVALS_PER_LATER_STAGE)
    if _goes_low_rank(race):
        plans = [_low_rank_plan(race, trial) for trial in _contenders(race)]
        _probe_and_refine_leader(race, plans, _EVALS_WHEN_LOW_RANK)


def _contenders(race: Race) -> list[Trial]:
    """The leader, and a close runner-up if that may gain more from more rows at a like cost."""
    leader, rival = race.leader, race.runner_up()
    is_settled = leader.params["kernel"] == "linear" or leader.params.get("least_squares")
    if rival is None or is_settled or lead(leader, rival) > _WITHIN_REACH:
        return [leader]
    return [leader, rival]


def _probe_and_refine_leader(race: Race, plans: list[Plan], most_evals: int) -> None:
    race.search.probe(plans)
    leading = [plan for plan in plans if plan.candidate is race.leader.candidate]
    race.search.refine(leading, most_evals)


def _goes_low_rank(race: Race) -> bool:
    return not race.settings.is_grid and solver_for(race, race.leader) == "low-rank"


def _low_rank_plan(race: Race, trial: Trial) -> Plan:
    """It also tries the central probe, which may have been too flexible for the few rows before."""
    fixed: Point = {"solver": "low-rank"}
    if "epsilon" in trial.params and "epsilon" not in race.settings.space.entries:
        # A low-rank model's size is fixed, so shrink epsilon.
        fixed["epsilon"] = trial.params["epsilon"] / 4
    if trial.params.get("least_squares"):  # Another C costs little, and another gamma a whole pass.
        fixed["gamma"] = trial.params["gamma"]
    plan = race.plan_of(trial).fixing(fixed)
    return plan.around(len(race.objective.stages.low_rank), trial.params, plan.probes[0])


def _new_race(data: Data, settings: Settings, effort: Effort, resources: Resources) -> Race:
    stages = Stages.of(data, settings.subsample, settings.seed, is_brief=effort.is_selective)
    objective = CrossValidation(
        data,
        stages,
        settings.params,
        1.0 if settings.is_grid else _SLACK_OF_A_DIRECT_SEARCH,
        settings.scorers,
        settings.score_estimator,
        measures_ranking=bool(effort.proposals),
    )
    merit, first = effort.merit(settings.merit), stages.exact[0]
    # A wide linear model is stored as its w, so its support vectors cost nothing.
    is_wide_and_linear = settings.space.kernels == ["linear"] and first.X.shape[1] > len(first)
    search = Search(
        objective,
        settings.method,
        FOR_THE_BEST_SCORE if is_wide_and_linear and merit == Parsimony() else merit,
        settings.seed,
        resources,
        settings.budget,
        settings.on_trial,
        settings.is_interrupted,
    )
    return Race(search, objective, settings)


def _require_trials(search: Search) -> None:
    if not search.trials and search.stop_reason == "interrupted":
        raise KeyboardInterrupt
    if not search.trials:
        raise ValueError(
            "Not even one model could be fitted and tested within "
            f"time_budget={search.budget.seconds:g} s. Allow more time."
        )


def _finish(race: Race, effort: Effort) -> Tuned:
    """Tune the leader's threshold, fit it on all rows, and gather the diagnostics."""
    search, objective, settings = race.search, race.objective, race.settings
    _require_trials(search)
    best = race.leader
    held_out, chosen, moved = race.held_out(best), dict(best.params), 0.0
    if settings.tune_threshold and (metric := objective.steering.metric):
        moved = best_threshold(held_out, metric)
        chosen["threshold"], held_out = chosen.get("threshold", 0.0) + moved, held_out.above(moved)
    result = review(race, best, held_out, moved)
    stage, n_classes = objective.stages.with_rows(best.n_rows), objective.data.task.n_groups
    conformal = calibrated(stage, held_out, moved) if stage.task.n_groups == n_classes else None

    params = objective.params.at(chosen)
    if params.probability and held_out.task.n_groups < objective.data.task.n_groups:
        held_out = race.held_out(replace(best, n_rows=len(objective.stages.exact[1])))
    final = fit_finally(race, best, params, held_out)
    diagnostics = [
        *diagnose_wild_values(objective.data, final.model.transforms),
        *result.diagnostics,
        *final.diagnostics(objective.data.n_all),
    ]
    trials = [_as_reported(trial, effort, settings) for trial in result.trials]
    result = replace(result, trials=trials, diagnostics=diagnostics, effort=effort.name)
    return Tuned(
        replace(final.model, conformal=conformal), chosen | {"solver": final.solver}, result
    )


def _as_reported(trial: Trial, effort: Effort, settings: Settings) -> Trial:
    """The trial with the parameters that the effort may have chosen, and no others."""
    params = dict(trial.params)
    if effort.name == "thorough":
        params |= {"scale": settings.params.scale, "sharpness": 0.0} | params
    elif effort.name == "standard" and len(settings.space.kernels) == 1:
        del params["kernel"]
    return replace(trial, params=params, answers=None)
