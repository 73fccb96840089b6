"""The driver of every search. It runs a method on an objective, and records the trials.

The tuners, `DirectSearchCV` and the paper's experiment each supply an `Objective` and `Plan`s. The
budget, the checkpoint and the cluster are handled here.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from typing import Any, NoReturn

from svmtune.runtime.arrays import Floats
from svmtune.runtime.clock import working_clock
from svmtune.runtime.threads import Resources
from svmtune.search import Grid
from svmtune.search.loop import Record
from svmtune.search.methods import Method
from svmtune.search.space import Vector
from svmtune.training.params import Point
from svmtune.tuning.checkpoint import Checkpoint
from svmtune.tuning.cluster import Assignment, Cluster, Host, open_cluster
from svmtune.tuning.merit import Merit, guidance, noise, winner
from svmtune.tuning.plan import Plan, Role
from svmtune.tuning.trial import Trial

_MOST_KEPT_DECISIONS = 10_000_000
# The search notices its deadline a little late, and then has to choose and diagnose.
_SPARE_SHARE = 0.05


class Objective(ABC):
    """What a search evaluates at each point.

    A cluster's workers each get a copy, which is pickled before the first evaluation.
    `n_rows` is the size of the subsample to evaluate on, for an objective that has several.
    """

    @abstractmethod
    def key(self, point: Point, n_rows: int) -> str:
        """The evaluation's name in a checkpoint, which later releases must keep."""

    @abstractmethod
    def evaluate(self, point: Point, n_rows: int, resources: Resources) -> Trial:
        """It calls `resources.workers.check` wherever it may be interrupted."""

    def evaluate_on(self, host: Host, point: Point, n_rows: int) -> Trial:
        """`evaluate`, on a cluster's worker."""
        return self.evaluate(point, n_rows, host.resources)

    def column(self, point: Point) -> object:
        """A grid's consecutive points go to one worker if they agree in this."""
        return object()

    def cost(self, trial: Trial, resources: Resources) -> float | None:
        """The seconds of the final fit at a trial's point, if a time budget must cover them."""
        return None

    def stored(self, trial: Trial) -> Any:
        """A trial as a checkpoint holds it."""
        return trial.findings()

    def restored(self, point: Point, stored: Any) -> Trial:
        return Trial.from_findings(point, stored)

    def is_complete(self, trial: Trial, n_rows: int) -> bool:
        """Whether a restored trial has every score and every split that `evaluate` gives."""
        return True


class Budget:
    """Limits on evaluations and seconds. Its clock starts now, and stops while Numba compiles."""

    def __init__(
        self,
        max_evals: int | None = None,
        seconds: float | None = None,
        clock: Callable[[], float] = working_clock,
        *,
        awaits_a_score: bool = False,
    ) -> None:
        self.max_evals, self.seconds = max_evals, seconds or math.inf
        self.awaits_a_score = awaits_a_score
        """Whether the search goes on past its time until some point has a score."""
        self.reserve = 0.0
        """The seconds that the search leaves to the final fit."""
        self._clock, self._began = clock, clock()

    def elapsed(self) -> float:
        return self._clock() - self._began

    def left(self) -> float:
        return self.seconds - self.elapsed()


class _SearchEnded(Exception):
    """Unwinds a search that is cut short, from any depth and any thread."""


@dataclass
class Search:
    """Probe and refine any number of plans inside `running`, and then read the trials.

    It takes trials in its method's order, even from a cluster, so resuming is replaying.
    """

    objective: Objective
    method: Method
    merit: Merit
    seed: int
    resources: Resources
    budget: Budget = field(default_factory=Budget)
    on_trial: Callable[[Trial], object] = lambda trial: None
    is_interrupted: Callable[[], bool] = lambda: False

    trials: list[Trial] = field(default_factory=list, init=False)
    decisions: dict[Trial, Floats] = field(default_factory=dict, init=False)
    """Kept so that the chosen point need not be solved again when time has run out."""
    stop_reason: str = field(default="finished", init=False)
    _seen: defaultdict[Plan, dict[tuple[float, ...], Trial]] = field(
        default_factory=lambda: defaultdict(dict), init=False
    )
    _leader: dict[int, Trial] = field(default_factory=dict, init=False)
    """Under the number of trials that it leads."""
    _checkpoint: Checkpoint = field(init=False)
    _cluster: Cluster | None = field(init=False)
    _prefetched: dict[str, Future[Trial]] = field(default_factory=dict, init=False)
    """What the cluster has finished before the method asked for it."""

    @contextmanager
    def running(
        self, checkpoint: Checkpoint, client: Any = None, memory_limit: float | str | None = None
    ) -> Iterator[None]:
        """The block ends early, and quietly, when the search is cut short."""
        self._checkpoint, workers = checkpoint, self.resources.workers
        with (
            open_cluster(client, self.objective.evaluate_on, memory_limit) as self._cluster,
            workers.guarded_by(self._end_if_due),
            suppress(_SearchEnded),
        ):
            yield

    def explore(self, plans: Sequence[Plan]) -> None:
        self.probe(plans)
        self.refine(plans, None)

    def probe(self, plans: Sequence[Plan], *, is_glance: bool = False) -> None:
        """Evaluate the plans' probes or, for a grid, all of their points."""
        if not isinstance(self.method, Grid):
            self._probed(plans, is_glance)
            return
        for plan in plans:
            grid = plan.default_grid() if self.method == Grid() else self.method
            record = self._record(plan, lambda trial: -trial.score, None)
            grid.run(record, plan.domain(), plan.encoded_probes[0], min_step=1, seed=0)

    def refine(self, plans: Sequence[Plan], most_evals: int | None) -> None:
        """Let the method go on from each plan's best probe. The probes count as evaluations."""
        if isinstance(self.method, Grid):
            return
        # The merit may depend on the noise, which the probes are the first to show.
        value = guidance(self.merit, probes := self._probed(plans))
        for plan in plans:
            record = self._record(plan, value, most_evals)
            record.least_gain = plan.least_gain * noise(probes)
            for x in self._probes_of(plan):
                record.evaluate(x)
            start = record.best.x if record.best else plan.encoded_probes[0]
            self.method.run(record, plan.domain(), start, min_step=plan.last_step, seed=self.seed)

    def leader(self) -> Trial:
        """The trial that would be chosen if the search ended now."""
        if len(self.trials) not in self._leader:
            self._leader = {len(self.trials): winner(self.merit, self.trials)}
        return self._leader[len(self.trials)]

    def _probed(self, plans: Sequence[Plan], is_glance: bool = False) -> list[Trial]:
        self._prefetch_at((plan, x) for plan in plans for x, _ in plan.probes_for(is_glance))
        return [self._trial_at(plan, x) for plan in plans for x in self._probes_of(plan, is_glance)]

    def _probes_of(self, plan: Plan, is_glance: bool = False) -> Iterator[Vector]:
        scores: list[float] = []
        for x, role in plan.probes_for(is_glance):
            if not (role is Role.LONG_SHOT and scores[-1] < scores[-2]):
                yield x
                scores.append(self._trial_at(plan, x).score)

    def _record(self, plan: Plan, value: Callable[[Trial], float], most: int | None) -> Record:
        ahead = (lambda xs: self._prefetch_at((plan, x) for x in xs)) if self._cluster else None
        return Record(lambda x: value(self._trial_at(plan, x)), max_evals=most, look_ahead=ahead)

    def _trial_at(self, plan: Plan, x: Vector) -> Trial:
        if tuple(x) not in (seen := self._seen[plan]):
            seen[tuple(x)] = self._run_trial(plan.coordinates.decode(x), plan)
        return seen[tuple(x)]

    def _prefetch_at(self, upcoming: Iterable[tuple[Plan, Vector]]) -> None:
        self._prefetch(
            (plan.coordinates.decode(x), plan.n_rows)
            for plan, x in upcoming
            if tuple(x) not in self._seen[plan]
        )

    def _run_trial(self, point: Point, plan: Plan) -> Trial:
        if len(self.trials) == self.budget.max_evals:
            self._end("max_evals")
        self._reserve_time()
        found = self._evaluate(point, plan.n_rows)
        # A cluster returns copies of the user's own objects.
        trial = replace(found, params=point, candidate=plan.candidate, decisions=None)
        self.trials.append(trial)
        if trial.usable and found.decisions is not None:
            self._keep_decisions(trial, found.decisions)
        try:
            self.on_trial(trial)
        except StopIteration:
            self._end("callback")
        return trial

    def _evaluate(self, point: Point, n_rows: int) -> Trial:
        if self._checkpoint.is_unused and self._cluster is None:  # No key is needed.
            self.resources.workers.check()
            return self.objective.evaluate(point, n_rows, self.resources)
        key = self.objective.key(point, n_rows)
        if key not in self._prefetched and (restored := self._restore(key, point, n_rows)):
            return restored
        if self._cluster is None:
            self.resources.workers.check()
            trial = self.objective.evaluate(point, n_rows, self.resources)
            self._checkpoint.add({key: self.objective.stored(trial)})
            return trial

        if key not in self._prefetched:
            self._cluster.prioritise(Assignment(key, (point, n_rows)))
        while key not in self._prefetched:
            finished, outcome = self._cluster.next_finished(self._end_if_due)
            if outcome.exception() is None:
                self._checkpoint.add({finished: self.objective.stored(outcome.result())})
            self._prefetched[finished] = outcome
        # A point's error is raised only now, since the method might never have asked for it.
        return self._prefetched.pop(key).result()

    def _restore(self, key: str, point: Point, n_rows: int) -> Trial | None:
        def read(stored: Any) -> Trial:
            trial = self.objective.restored(point, stored)
            if not self.objective.is_complete(trial, n_rows):
                raise ValueError("the trial lacks a score or a split")
            return trial

        return self._checkpoint.restore(key, read)

    def _prefetch(self, upcoming: Iterable[tuple[Point, int]]) -> None:
        """Tell the cluster, in order, of the evaluations that the method may ask for next."""
        if self._cluster is None:
            return
        affordable = self.budget.max_evals and self.budget.max_evals - len(self.trials)
        by_key = {self.objective.key(*each): each for each in islice(upcoming, affordable)}
        assignments = [
            Assignment(key, arguments)
            for key, arguments in by_key.items()
            if key not in self._prefetched and self._restore(key, *arguments) is None
        ]
        column = self.objective.column if isinstance(self.method, Grid) else lambda _: object()
        columns = groupby(assignments, lambda assignment: column(assignment.arguments[0]))
        self._cluster.schedule(batch for _, batch in columns)

    def _keep_decisions(self, trial: Trial, decisions: Floats) -> None:
        if len(self.decisions) * decisions.size < _MOST_KEPT_DECISIONS:
            self.decisions[trial] = decisions
        elif self.leader() is trial:
            del self.decisions[next(iter(self.decisions))]
            self.decisions[trial] = decisions

    def _reserve_time(self) -> None:
        """End early enough for the leader's final fit, but keep half of the time for the search."""
        seconds = self.budget.seconds
        if seconds == math.inf or not self._has_a_score():
            return
        if (cost := self.objective.cost(self.leader(), self.resources)) is not None:
            self.budget.reserve = min(cost + _SPARE_SHARE * seconds, seconds / 2)

    def _end_if_due(self) -> None:
        if self.is_interrupted():
            self._end("interrupted")
        budget = self.budget
        is_late = budget.elapsed() >= budget.seconds - budget.reserve
        if is_late and (self._has_a_score() or not budget.awaits_a_score):
            self._end("time_budget")

    def _has_a_score(self) -> bool:
        return any(trial.usable for trial in self.trials)

    def _end(self, reason: str) -> NoReturn:
        if self.stop_reason == "finished":
            self.stop_reason = reason
        raise _SearchEnded
