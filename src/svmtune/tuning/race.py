"""A race between kinds of model, called candidates, which share one search and its folds."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from svmtune.search import MADS
from svmtune.training.backend import SolveFailed
from svmtune.training.data import Data
from svmtune.training.least_squares import fits_exactly
from svmtune.training.params import Point
from svmtune.training.predictions import Predictions
from svmtune.training.trainer import Trainer
from svmtune.tuning.merit import Parsimony, choose, finalists, winner
from svmtune.tuning.plan import IN_OCTAVES, Plan, plan_search
from svmtune.tuning.search import Search
from svmtune.tuning.settings import Settings
from svmtune.tuning.trial import Candidate, Trial
from svmtune.tuning.validation import CrossValidation

_PILOT_SPLITS = 2
_MOST_LOSS_ON_LANDMARKS = 1.05  # As a multiple of the exact fit's.


@dataclass
class Race:
    search: Search
    objective: CrossValidation
    settings: Settings
    _centred: dict[tuple[object, ...], Plan] = field(default_factory=dict)
    """By the choices that move a plan's centre."""
    _plans: dict[Candidate, list[Plan]] = field(default_factory=dict)
    _suffice: dict[Candidate, bool] = field(default_factory=dict)

    @property
    def first_stage(self) -> Data:
        return self.objective.stages.exact[0]

    @property
    def plain(self) -> Candidate | None:
        """The first candidate, which the others challenge."""
        return self.search.trials[0].candidate

    @property
    def leader(self) -> Trial:
        return self.search.leader()

    def challenger(self, change: Point, needed_lead: float) -> Candidate:
        """The leader's kind of model, with a change."""
        leader = self.leader
        choices = leader.candidate.choices if leader.candidate else {}
        return Candidate(choices | {"kernel": leader.params["kernel"]} | change, needed_lead)

    def probe(self, candidate: Candidate, *, is_glance: bool = False) -> None:
        """Score a few far-apart points of the candidate, on the first stage."""
        self.search.probe(self._plans_of(candidate), is_glance=is_glance)

    def refine(self, candidate: Candidate, evals_per_parameter: int | None) -> None:
        """Let the method go on from the candidate's best probe. None sets no limit."""
        plans = self._plans_of(candidate)
        more = evals_per_parameter and evals_per_parameter * len(plans[0].coordinates.names)
        self.search.refine(plans, more + len(plans[0].probes) if more else None)

    def runner_up(self) -> Trial | None:
        """The trial that would lead without the leader's candidate."""
        leading = self.leader.candidate
        others = [trial for trial in self.search.trials if trial.candidate is not leading]
        rival = winner(self.search.merit, others) if any(t.usable for t in others) else None
        return rival if rival in finalists(self.search.trials) else None

    def pilot_lead(self, candidate: Candidate) -> float:
        """How much better than the leader the candidate's first probe does on the first folds.

        It is in standard errors of a smooth loss, which tells far more than so few rows' score.
        """
        if (own := self._pilot(self.first_probe(candidate))) is None:
            return -math.inf
        leaders = self.held_out(self.leader).take(slice(len(own.decisions)))
        gains = leaders.row_losses() - own.row_losses()
        return float(gains.mean() * math.sqrt(len(gains)) / (np.std(gains) or math.inf))

    @property
    def fits_squares_exactly(self) -> bool:
        return fits_exactly(self.objective.data, self.search.resources.memory)

    def landmarks_suffice(self, candidate: Candidate) -> bool:
        """Whether least squares on a quarter of the rows as landmarks err little more than on all.

        So it is with noisy targets. Those with much detail need every row as a vector.
        """
        if candidate not in self._suffice:
            point = self.first_probe(candidate)
            pilots = (self._pilot(point | {"solver": each}) for each in ("exact", "low-rank"))
            exact, rough = (each.loss(least_squares=True) if each else math.nan for each in pilots)
            self._suffice[candidate] = rough <= _MOST_LOSS_ON_LANDMARKS * exact
        return self._suffice[candidate]

    def first_probe(self, candidate: Candidate) -> Point:
        return self._plans_of(candidate)[0].probes[0]

    def _pilot(self, point: Point) -> Predictions | None:
        """A point's predictions on the first folds alone, or None if it has no model."""
        params = self.objective.fold_params(point)
        try:
            return self.trainer(len(self.first_stage)).cross_predict(params, _PILOT_SPLITS)[0]
        except SolveFailed:
            return None

    def gain_over_plain(self) -> float:
        """The leader's score less the first candidate's, on the most rows that scored both."""
        usable = [trial for trial in self.search.trials if trial.usable]
        ours, plain = (
            [trial for trial in usable if trial.candidate is candidate]
            for candidate in (self.leader.candidate, self.plain)
        )
        sizes = {trial.n_rows for trial in ours} & {trial.n_rows for trial in plain}
        if ours == plain or not sizes:
            return math.nan
        best, plain_best = (
            choose(self.search.merit, [trial for trial in own if trial.n_rows == max(sizes)])
            for own in (ours, plain)
        )
        return best.score - plain_best.score

    def held_out(self, trial: Trial) -> Predictions:
        """A trial's predictions. Its folds are solved again unless the search kept them."""
        trainer, params = self.trainer(trial.n_rows), self.objective.fold_params(trial.params)
        if (decisions := self.search.decisions.get(trial)) is None:
            return trainer.cross_predict(params)[0]
        return Predictions.of(trainer.data.tested(), decisions, params)

    def trainer(self, n_rows: int) -> Trainer:
        return self.objective.trainer(n_rows, self.search.resources)

    def plan_of(self, trial: Trial) -> Plan:
        """The search within the trial's own kernel."""
        assert trial.candidate
        return self._plan(trial.candidate, trial.params["kernel"])

    def _plans_of(self, candidate: Candidate) -> list[Plan]:
        if candidate not in self._plans:
            kernel = candidate.choices.get("kernel")
            kernels = self.settings.space.kernels if kernel is None else [kernel]
            plans = (self._plan(candidate, kernel) for kernel in kernels)
            is_coarse = not candidate.choices and self._allows_coarse_search
            self._plans[candidate] = [plan.coarse() if is_coarse else plan for plan in plans]
        return self._plans[candidate]

    @property
    def _allows_coarse_search(self) -> bool:
        """For classes, unless the user chose to search longer, in other ranges or by another rule.

        A regression's score is smooth, so a gain far below its standard error is still real.
        """
        settings = self.settings
        is_usual = isinstance(settings.method, MADS) and isinstance(settings.merit, Parsimony)
        has_ranges = not settings.space.entries.keys().isdisjoint(IN_OCTAVES)
        has_classes = self.first_stage.task.classes is not None
        return has_classes and is_usual and settings.effort != "thorough" and not has_ranges

    def _plan(self, candidate: Candidate, kernel: object) -> Plan:
        params = self.objective.params.at(candidate.choices | {"kernel": kernel})
        key = kernel, params.scale, params.log_target, params.trend, params.least_squares
        if key not in self._centred:
            trainer, settings = self.trainer(len(self.first_stage)), self.settings
            self._centred[key] = plan_search(
                params, trainer, settings.space, for_grid=settings.is_grid
            )
        return replace(self._centred[key].fixing(candidate.choices), candidate=candidate)
