"""What lives on a worker between tasks."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from svmtune.blas import serial_blas
from svmtune.clock import watching_the_compiler
from svmtune.memory import resolve_limit
from svmtune.workers import Resources, Workers


@dataclass(frozen=True)
class Host:
    """What a worker offers to the work that runs on it."""

    resources: Resources
    """Their `workers.check` raises once nobody waits for the task."""
    tell: Callable[[str], object]
    """Sends a note to the client, from any thread, without waiting for the task to end."""


Work = Callable[..., Any]
"""Called with a `Host` and a task's arguments. It may keep anything for the next call."""


class Resident:
    """One worker's copy of the work. Dask holds it as data, so it goes when its client lets go."""

    def __init__(self, pickled_work: bytes, memory_limit: float | str | None, topic: str) -> None:
        self._pickled_work, self._memory_limit, self._topic = pickled_work, memory_limit, topic

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that spills it to disk keeps the data, and computes the kernels again."""
        return Resident, (self._pickled_work, self._memory_limit, self._topic)

    def perform(self, pickled_arguments: bytes) -> Any:
        from distributed import get_worker

        worker = get_worker()
        task = worker.state.tasks[worker.get_current_task()]

        def guard() -> None:
            # Dask cannot stop a thread, and only marks its task.
            if task.state == "cancelled":
                raise TaskCancelled

        def report(is_compiling: bool) -> None:
            worker.log_event(self._topic, {"task": task.key, "is_compiling": is_compiling})

        report(False)  # It tells the client that the task has begun.
        with (
            self._host.resources.workers.guarded_by(guard),
            serial_blas(),
            watching_the_compiler(report),
        ):
            try:
                return self._work(self._host, *pickle.loads(pickled_arguments))
            except TaskCancelled:
                return None

    @cached_property
    def _work(self) -> Work:
        work: Work = pickle.loads(self._pickled_work)
        return work

    @cached_property
    def _host(self) -> Host:
        from distributed import get_worker

        worker, memory = get_worker(), resolve_limit(self._memory_limit)
        if self._memory_limit is None and (allowed := worker.memory_manager.memory_limit):
            memory = min(memory, allowed // 2)
        resources = Resources(Workers(worker.state.nthreads), memory)
        return Host(resources, partial(worker.log_event, self._topic))


class TaskCancelled(Exception):
    """Unwinds a task that its client has cancelled, or left behind by dying."""
