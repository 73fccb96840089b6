"""Running the experiment on a cluster, one problem a worker. Only the client writes to the disk."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from svmtune.study.answer import Answer
from svmtune.study.problem import HeldOutProblem
from svmtune.study.protocol import Study, run_problem
from svmtune.tuning.checkpoint import Checkpoint
from svmtune.tuning.cluster.dispatch import Assignment, open_cluster
from svmtune.tuning.cluster.resident import Host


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
