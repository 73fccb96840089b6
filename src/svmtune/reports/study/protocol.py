"""The paper's methods as it sets them up, and running them on one machine or a cluster.

Every coordinate is an exponent of 2.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from svmtune.estimators.tuners import TunedSVC
from svmtune.model.model import Status
from svmtune.reports.study.objective import HeldOutAccuracy
from svmtune.reports.study.problem import HeldOutProblem
from svmtune.reports.study.verdict import GRID_AXIS, Answer, on_lattice
from svmtune.runtime.memory import resolve_limit
from svmtune.runtime.messages import quietly
from svmtune.runtime.threads import start_resources
from svmtune.search import Range
from svmtune.search.minimize import Method, resolve_method
from svmtune.tuning.checkpoint import Checkpoint, open_shared
from svmtune.tuning.cluster import Assignment, Host, open_cluster
from svmtune.tuning.merit import Psi
from svmtune.tuning.plan import Plan
from svmtune.tuning.search import Search

PAPER_METHODS = ("grid", "coordinate", "mads")
METHODS = (*PAPER_METHODS, "default")

_START = {"log2_C": 0.0, "log2_gamma": 0.0}
_FIRST_STEP, _LAST_STEP = 10.0, 0.5
# A search may leave the grid's box, but not the range of float32.
_LARGEST_EXPONENT = 100.0

# Raise it when an evaluation changes its meaning, so that older stores are passed over.
_STORE_VERSION = 1


def default_search(
    problem: HeldOutProblem,
    merit: Psi,
    seed: int,
    memory: int,
    n_jobs: int | None,
    guard: Callable[[], None],
) -> Answer:
    """`TunedSVC` with the experiment's merit. It scales the features and cross-validates."""
    tuner = TunedSVC(
        merit=merit,
        callback=lambda _: guard(),
        memory_limit=memory,
        n_jobs=n_jobs,
        random_state=seed,
    )
    with quietly():  # Its advice is about a model we discard.
        tuner.fit(problem.X, problem.y)
    return Answer(
        problem.name,
        "default",
        tuner.n_evals_,
        accuracy=float(np.mean(tuner.predict(problem.X_test) == problem.y_test)),
        sv_rate=tuner.n_support_vectors_ / len(problem.y),
        C=float(tuner.best_params_["C"]),
        gamma=float(tuner.best_params_["gamma"]),
        inexact=sum(status != Status.SOLVED for status in tuner.cv_results_["status"].tolist()),
    )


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
        space = dict.fromkeys(_START, Range(-reach, reach))
        steps = dict.fromkeys(_START, _FIRST_STEP)
        plan = Plan(space, [_START], last_step=_LAST_STEP / _FIRST_STEP, steps=steps)
        return on_lattice(plan, reach) if self.lattice else plan

    def store(self, problem: HeldOutProblem, checkpoint: Checkpoint | None = None) -> Checkpoint:
        """In the checkpoint if there is one, and else in `folder`. Other data has another."""
        name = f"v{_STORE_VERSION}-{problem.fingerprint()}"
        return (
            checkpoint.section(f"{name} ")
            if checkpoint
            else open_shared(self.folder / f"{name}.jsonl")
        )


def run_problem(
    problem: HeldOutProblem,
    study: Study,
    before_work: Callable[[], object] = lambda: None,
    *,
    store: Checkpoint | None = None,
    guard: Callable[[], None] = lambda: None,
    peers: Mapping[str, Method] = MappingProxyType({}),
) -> list[Answer]:
    """Each method's answer. The function and its first two arguments can be pickled.

    `before_work` is called, on any thread, ahead of each piece of work that is not stored yet: a
    search's point, or a gamma of the grid. It may raise, and the next call goes on from there.
    `guard` may do the same, and is called inside the solves. `peers` are further direct searches,
    whose answers come last.
    """
    store = store or study.store(problem)
    memory = resolve_limit(study.memory_limit)

    # On the lattice, all methods then minimise one function, as they do in the paper.
    shared_axis = GRID_AXIS if study.lattice and "grid" in study.methods else ()

    def run(method: str) -> Answer:
        if method == "default":
            return _default_answer(problem, study, store, memory, before_work, guard)
        objective = HeldOutAccuracy(problem, before_work, study.max_steps, shared_axis)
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
    memory: int,
    before_work: Callable[[], object],
    guard: Callable[[], None],
) -> Answer:
    """Its points start from one another and its path may change with a release: it is one entry."""
    key = f"default {version('svmtune')} {study.merit} seed {study.seed}"
    if store.restore(key, Answer.restored) is None:
        before_work()
        answer = default_search(problem, study.merit, study.seed, memory, study.n_jobs, guard)
        store.add({key: asdict(answer)})
    return replace(Answer.restored(store.get(key)), problem=problem.name)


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
        cluster.expect(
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
