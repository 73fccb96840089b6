"""The paper's methods as it sets them up, and running them on one machine or a cluster.

Every coordinate is an exponent of 2.
"""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from svmtune.model.model import Status
from svmtune.reports.study.paths import Paths
from svmtune.reports.study.problem import HeldOutProblem
from svmtune.reports.study.verdict import CELLS_PER_OCTAVE, GRID_AXIS, Answer
from svmtune.runtime.memory import resolve_limit
from svmtune.runtime.messages import quietly
from svmtune.runtime.threads import Resources, start_resources
from svmtune.search import Range
from svmtune.search.methods import Method, resolve_method
from svmtune.search.space import Space, Vector
from svmtune.training.backend import Fold
from svmtune.training.params import Point
from svmtune.tuning.checkpoint import Checkpoint, open_shared
from svmtune.tuning.cluster import Assignment, Host, open_cluster
from svmtune.tuning.merit import Psi
from svmtune.tuning.metrics import score_of_splits
from svmtune.tuning.plan import Plan
from svmtune.tuning.search import Objective, Search
from svmtune.tuning.trial import Trial

PAPER_METHODS = ("grid", "coordinate", "mads")
METHODS = (*PAPER_METHODS, "default")

_START = {"log2_C": 0.0, "log2_gamma": 0.0}
_FIRST_STEP, _LAST_STEP = 10.0, 0.5
# A search may leave the grid's box, but not the range of float32.
_LARGEST_EXPONENT = 100.0

# Raise it when an evaluation changes its meaning, so that older stores are passed over.
_STORE_VERSION = 1


@dataclass
class HeldOutAccuracy(Objective):
    """The objective: one training at `log2_C` and `log2_gamma`, and the test rows' accuracy.

    Within the solver's tolerance, a solution depends on where the solver starts. So a grid point
    always starts from the C below it, any other always from nothing, and the two are stored apart.
    """

    problem: HeldOutProblem
    max_steps: int | None = None
    shared_axis: Sequence[float] = ()
    """A search reads the stored grid wherever both of its exponents are among these."""
    _paths: Paths | None = None
    _found: dict[tuple[float, ...], list[dict[str, Any]]] = field(default_factory=dict)

    def key(self, point: Point, n_rows: int) -> str:
        is_shared = all(exponent in self.shared_axis for exponent in point.values())
        return self._key("grid" if is_shared else "point", point)

    def evaluate(self, point: Point, n_rows: int, resources: Resources) -> Trial:
        self._paths = self._paths or self._new_paths(resources)
        (trial,) = self._along(self._paths, [point])
        return trial

    def grid(self, axis: Sequence[float], store: Checkpoint, resources: Resources) -> list[Trial]:
        """Every pair of exponents, with C varying fastest."""
        columns = [[{"log2_C": c, "log2_gamma": g} for c in axis] for g in axis]

        def found(point: Point) -> Trial | None:
            return store.restore(self._key("grid", point), partial(self.restored, point))

        # Every point is read, so that all of a column's damaged entries are withdrawn.
        missing = [each for each in columns if None in list(map(found, each))]
        queue = iter(missing)

        def work_through(paths: Paths) -> None:
            for column in queue:
                trials = self._along(paths, column)
                store.add({self._key("grid", trial.params): self.stored(trial) for trial in trials})

        if missing:
            # Run one path per thread if memory allows; otherwise compute kernel tiles in parallel.
            first = self._new_paths(resources)
            affordable = resources.memory // first.kernels.memory_to_store
            count = min(resources.workers.count, affordable, len(missing))
            others = [self._new_paths(resources) for _ in range(count - 1)]
            resources.workers.map(work_through, [first, *others])
        return [self.restored(p, store.get(self._key("grid", p))) for each in columns for p in each]

    def stored(self, trial: Trial) -> dict[str, Any]:
        """The stored result does not depend on the merit, so any merit can reuse it."""
        found = {"accuracy": trial.scores["accuracy"].mean, "sv_rate": trial.sv_rate}
        return trial.params | found | {"status": trial.status}

    def restored(self, point: Point, stored: dict[str, Any]) -> Trial:
        # An unfinished solve can have any number of support vectors, so it gets no score.
        accuracy, status = float(stored["accuracy"]), Status(stored["status"])
        scores = {"score": accuracy if status is Status.SOLVED else math.nan, "accuracy": accuracy}
        return Trial(
            point,
            status.value,
            {name: score_of_splits([value]) for name, value in scores.items()},
            len(self.problem.y),
            fit_seconds=np.zeros(1),
            score_seconds=np.zeros(1),
            sv_rate=float(stored["sv_rate"]),
            loss=0.0,
        )

    def _new_paths(self, resources: Resources) -> Paths:
        return Paths(self.problem.X, self.problem.task, self.problem.X_test, resources)

    def _along(self, paths: Paths, column: list[Point]) -> list[Trial]:
        Cs = [2.0 ** point["log2_C"] for point in column]
        gamma = paths.kernels.least_equivalent(2.0 ** column[0]["log2_gamma"])
        if (work := (gamma, *Cs)) not in self._found:
            folds = paths.predict(Cs, gamma, self.max_steps)
            self._found[work] = list(map(self._findings, folds))
        return list(map(self.restored, column, self._found[work]))

    def _findings(self, fold: Fold) -> dict[str, Any]:
        accuracy = float(np.mean(self.problem.task.predict(fold.decisions) == self.problem.y_test))
        return {"accuracy": accuracy, "sv_rate": fold.sv_rate, "status": fold.status.value}

    def _key(self, kind: str, point: Point) -> str:
        limit = "" if self.max_steps is None else f" within {self.max_steps}"
        return f"{kind} {point['log2_C']!r} {point['log2_gamma']!r}{limit}"


class _LatticePlan(Plan):
    """Its coordinates are whole numbers of half octaves, which every method can round to."""

    @cached_property
    def coordinates(self) -> Space:
        return _Lattice(self.space)


class _Lattice(Space):
    def encode(self, params: Mapping[str, Any]) -> Vector:
        return super().encode({name: params[name] * CELLS_PER_OCTAVE for name in params})

    def decode(self, x: Vector) -> dict[str, Any]:
        return {name: cell / CELLS_PER_OCTAVE for name, cell in super().decode(x).items()}


@dataclass(frozen=True)
class Study:
    """What to run on each problem. Evaluations are kept in `folder`."""

    folder: Path
    merit: Psi
    methods: tuple[str, ...] = PAPER_METHODS
    seed: int = 0
    memory_limit: float | str | None = None
    n_jobs: int | None = None
    lattice: bool = True
    """Whether the searches round their trial points to half octaves, as the grid's are."""
    confined: bool = False
    """Whether they stay inside the grid's box."""
    max_steps: int | None = None
    """Past this many steps a solve is unfinished. None leaves the solver's own limit."""

    def __post_init__(self) -> None:
        if not self.methods or not set(self.methods) <= set(METHODS):
            raise ValueError(f"The methods are {', '.join(METHODS)}; got {list(self.methods)}.")
        if self.seed < 0:
            raise ValueError(f"The seed must be at least 0; got {self.seed}.")
        if self.n_jobs == 0:
            raise ValueError("n_jobs must be a number of threads, or -1 for all cores; got 0.")
        if self.max_steps is not None and not 1 <= self.max_steps <= 10**18:
            raise ValueError(
                f"max_steps must be at least 1, and at most 1e18; got {self.max_steps}."
            )
        resolve_limit(self.memory_limit)

    def plan(self) -> Plan:
        """Where a direct search begins, and with what steps."""
        reach = GRID_AXIS[-1] if self.confined else _LARGEST_EXPONENT
        kind, unit = (_LatticePlan, CELLS_PER_OCTAVE) if self.lattice else (Plan, 1)
        space = dict.fromkeys(_START, Range(-reach * unit, reach * unit, integer=self.lattice))
        steps = dict.fromkeys(_START, _FIRST_STEP * unit)
        return kind(space, [_START], last_step=_LAST_STEP / _FIRST_STEP, steps=steps)

    def store(self, problem: HeldOutProblem, checkpoint: Checkpoint | None = None) -> Checkpoint:
        """In the checkpoint if there is one, and else in `folder`. Other data has another."""
        name = f"v{_STORE_VERSION}-{problem.fingerprint()}"
        if checkpoint:
            return checkpoint.section(f"{name} ")
        return open_shared(self.folder / f"{name}.jsonl")


def run_problem(
    problem: HeldOutProblem,
    study: Study,
    *,
    store: Checkpoint | None = None,
    guard: Callable[[], None] = lambda: None,
    peers: Mapping[str, Method] = MappingProxyType({}),
) -> list[Answer]:
    """Each method's answer. This function, the problem and the study can be pickled.

    `guard` is called inside the solves, on any thread. It may raise, and the next call goes on from
    what was stored. `peers` are further direct searches, whose answers come last.
    """
    store = store or study.store(problem)
    memory = resolve_limit(study.memory_limit)

    # On the lattice, all methods then minimise one function, as they do in the paper.
    shared_axis = GRID_AXIS if study.lattice and "grid" in study.methods else ()

    def run(method: str) -> Answer:
        if method == "default":
            return _default_answer(problem, study, store, guard)
        objective = HeldOutAccuracy(problem, study.max_steps, shared_axis)
        with (
            start_resources(study.n_jobs, memory) as resources,
            resources.workers.guarded_by(guard),
        ):
            if method == "grid":
                trials = objective.grid(GRID_AXIS, store, resources)
            else:
                steering = peers.get(method) or resolve_method(method)
                search = Search(objective, steering, study.merit, study.seed, resources)
                with search.running(store):
                    search.explore([study.plan()])
                trials = search.trials
        return Answer.among(problem.name, method, trials, study.merit)

    methods = [*study.methods, *peers]
    grid_first = sorted(methods, key=lambda method: method != "grid")
    answers = {method: run(method) for method in grid_first}
    return [answers[method] for method in methods]


def _default_answer(
    problem: HeldOutProblem,
    study: Study,
    store: Checkpoint,
    guard: Callable[[], None],
) -> Answer:
    """`TunedSVC` with the experiment's merit. It scales the features and cross-validates.

    It is stored as one entry, since its points start from one another and may change in a release.
    """
    from svmtune.estimators.tuners import TunedSVC  # Only this method needs scikit-learn.

    key = f"default {version('svmtune')} {study.merit} seed {study.seed}"
    if stored := store.restore(key, Answer.restored):
        return replace(stored, problem=problem.name)
    tuner = TunedSVC(
        merit=study.merit,
        callback=lambda _: guard(),
        memory_limit=study.memory_limit,
        n_jobs=study.n_jobs,
        random_state=study.seed,
    )
    with quietly():  # Its advice is about a model we discard.
        tuner.fit(problem.X, problem.y)
    answer = Answer(
        problem.name,
        "default",
        tuner.n_evals_,
        accuracy=float(np.mean(tuner.predict(problem.X_test) == problem.y_test)),
        sv_rate=tuner.n_support_vectors_ / len(problem.y),
        C=float(tuner.best_params_["C"]),
        gamma=float(tuner.best_params_["gamma"]),
        inexact=sum(status != Status.SOLVED for status in tuner.cv_results_["status"].tolist()),
    )
    store.add({key: asdict(answer)})
    return answer


def run_on_cluster(
    client: Any, problems: Sequence[HeldOutProblem], study: Study, stores: Sequence[Checkpoint]
) -> Iterator[tuple[int, list[Answer]]]:
    """Each problem's place and answers, as it ends. Its store gets each evaluation on the way."""
    # A large problem that began last would leave the other workers idle.
    places = sorted(range(len(problems)), key=lambda place: -len(problems[place].y))
    with open_cluster(
        client, partial(_run_remotely, problems, study), study.memory_limit
    ) as cluster:
        assert cluster is not None

        def store_notes() -> None:
            for place, new in map(json.loads, cluster.take_notes()):
                stores[place].add(new)

        # A store's own dict grows, so a task that is sent again goes on from where it was lost.
        cluster.schedule(
            [Assignment(problems[place].name, (place, stores[place].results))] for place in places
        )
        try:
            for _ in problems:
                place, answers, known = cluster.next_finished(store_notes)[1].result()
                store_notes()
                stores[place].add(known)  # The last notes may still be on their way.
                yield place, answers
        finally:
            store_notes()


def _run_remotely(
    problems: Sequence[HeldOutProblem], study: Study, host: Host, place: int, known: dict[str, Any]
) -> tuple[int, list[Answer], dict[str, Any]]:
    workers = host.resources.workers
    study = replace(study, n_jobs=workers.count, memory_limit=host.resources.memory)
    store = Checkpoint(known, lambda new: host.tell(json.dumps([place, new])))
    return place, run_problem(problems[place], study, store=store, guard=workers.check), known
