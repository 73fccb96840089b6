"""Running tasks on a Dask cluster: one at a time on each worker, and again if a worker is lost.

Dask's own placement knows nothing of the kernels that a worker holds, and it cannot bring back
scattered data. So every task is pinned, and the client keeps the data for workers that join.
"""

import pickle
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any

from svmtune.runtime.arrays import deferred
from svmtune.runtime.clock import watching_the_compiler, working_clock
from svmtune.runtime.memory import resolve_limit
from svmtune.runtime.threads import Resources, Workers, serial_blas

_distributed, _cloudpickle = deferred("distributed"), deferred("cloudpickle")

_SECONDS_TO_CONNECT = 10
_SECONDS_BETWEEN_POLLS = 0.002
_SECONDS_BETWEEN_REFRESHES = 0.25
_SECONDS_WITHOUT_WORKERS = 60
_MOST_ATTEMPTS = {"lost": 3, "paused": 10}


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
    """One worker's copy of the work. Dask holds it as data, and frees it when the client does."""

    def __init__(self, pickled_work: bytes, memory_limit: float | str | None, topic: str) -> None:
        self._pickled_work, self._memory_limit, self._topic = pickled_work, memory_limit, topic

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that spills it to disk keeps the data, and computes the kernels again."""
        return Resident, (self._pickled_work, self._memory_limit, self._topic)

    def perform(self, pickled_arguments: bytes) -> Any:
        worker = _distributed.get_worker()
        task = worker.state.tasks[worker.get_current_task()]

        def guard() -> None:
            # Dask cannot stop a thread, and only marks its task.
            if task.state == "cancelled":
                raise TaskCancelled

        def report(is_compiling: bool) -> None:
            worker.log_event(self._topic, {"task": task.key, "is_compiling": is_compiling})

        report(False)  # It tells the client that the task has begun.
        work, host = self._prepared
        guarded = host.resources.workers.guarded_by(guard)
        with guarded, serial_blas(), watching_the_compiler(report), suppress(TaskCancelled):
            return work(host, *pickle.loads(pickled_arguments))

    @cached_property
    def _prepared(self) -> tuple[Work, Host]:
        worker, memory = _distributed.get_worker(), resolve_limit(self._memory_limit)
        if self._memory_limit is None and (allowed := worker.memory_manager.memory_limit):
            memory = min(memory, allowed // 2)
        resources = Resources(Workers(worker.state.nthreads), memory)
        host = Host(resources, partial(worker.log_event, self._topic))
        return pickle.loads(self._pickled_work), host


class TaskCancelled(Exception):
    """Unwinds a task that its client has cancelled, or left behind by dying."""


@dataclass(frozen=True)
class Assignment:
    """One call of the work, which becomes a Dask task."""

    key: str
    arguments: tuple[Any, ...]
    """They are pickled each time that the task is sent, as they are then."""


@dataclass
class _Worker:
    """The client's view of one worker."""

    address: str
    data: Any = None
    resident: Any = None
    batch: deque[Assignment] = field(default_factory=deque)
    running: Any = None
    """Dask's future for the first task of the batch, once that is sent."""


class Cluster:
    """Runs batches of tasks, each batch in order and on one worker."""

    def __init__(self, client: Any, work: Work, memory_limit: float | str | None) -> None:
        self._client, self._memory_limit = client, memory_limit
        self._pickled_work = _pickled(work)
        self._workers: list[_Worker] = []
        self._waiting: deque[deque[Assignment]] = deque()
        self._failures: Counter[tuple[str, str]] = Counter()
        self._last_had_workers = self._next_refresh = time.monotonic()
        self._topic = f"svmtune-{uuid.uuid4().hex}"
        self._notes: deque[str] = deque()
        self._is_compiling: dict[str, bool] = {}
        """By Dask's key, for each task that a worker has begun."""
        client.subscribe_topic(self._topic, self._receive)
        # An adaptive cluster starts a worker only for a task that waits, and keeps its last one
        # only while that holds a result. Pinned tasks cannot ask for a worker, so this one does.
        self._keep_alive = client.submit(int, pure=False)

    def schedule(self, batches: Iterable[Iterable[Assignment]]) -> None:
        """Queue these batches in place of every task that has not begun."""
        for worker in self._workers:
            worker.batch = deque([worker.batch[0]] if worker.running else [])
        begun = self._assigned_keys()
        fresh = (deque(task for task in batch if task.key not in begun) for batch in batches)
        self._waiting = deque(filter(None, fresh))

    def prioritise(self, task: Assignment) -> None:
        """Make this the next task to begin, unless a worker has it already."""
        if task.key in self._assigned_keys():
            return
        batch = next((each for each in self._waiting if each[0].key == task.key), deque([task]))
        self._waiting = deque([batch, *(each for each in self._waiting if each is not batch)])

    def next_finished(self, check: Callable[[], object]) -> tuple[str, Future[Any]]:
        """A task's key, and its result or error. `check` is called while waiting, and may raise."""
        while True:
            check()
            busy = (worker.running.key for worker in self._workers if worker.running)
            is_compiling = any(map(self._is_compiling.get, busy))
            with working_clock.stopped() if is_compiling else nullcontext():
                if finished := self._poll_workers():
                    return finished
                time.sleep(_SECONDS_BETWEEN_POLLS)

    def take_notes(self) -> Iterator[str]:
        """The notes that the workers have sent since the last call."""
        while self._notes:
            yield self._notes.popleft()

    def close(self) -> None:
        """End the tasks that are running, and have the workers drop their data and kernels."""
        self._pickled_work = b""  # The client keeps its handlers, and so this object, for good.
        if self._client.status == "running":
            self._client.unsubscribe_topic(self._topic)
            self._client.cancel(self._keep_alive)
            self._release(self._workers)

    def _assigned_keys(self) -> set[str]:
        return {task.key for worker in self._workers for task in worker.batch}

    def _receive(self, event: tuple[float, Any]) -> None:
        match event[1]:
            case {"task": key, "is_compiling": is_compiling}:
                self._is_compiling[key] = is_compiling
            case note:
                self._notes.append(note)

    def _poll_workers(self) -> tuple[str, Future[Any]] | None:
        if time.monotonic() >= self._next_refresh:
            self._refresh_workers()
        for worker in list(self._workers):
            if not worker.running:
                self._send_next(worker)
        for worker in list(self._workers):
            if worker.running and worker.running.done() and (finished := self._collect(worker)):
                return finished
        return None

    def _refresh_workers(self) -> None:
        """Drop the workers that have left or are paused, and add those that have joined."""
        present, now = self._client.nthreads().keys(), time.monotonic()
        ready = present & self._client.sync(self._client.scheduler.ncores_running).keys()
        for worker in list(self._workers):
            # A paused worker finishes the task that it has begun, but begins no other.
            has_begun = worker.running and worker.running.key in self._is_compiling
            if worker.address not in present:
                self._drop(worker)
            elif worker.address not in ready and not has_begun:
                self._drop(worker, "paused")  # Dropping its data may also let it resume.
        self._workers += map(_Worker, sorted(ready - {worker.address for worker in self._workers}))
        self._next_refresh = now + _SECONDS_BETWEEN_REFRESHES
        if self._workers:
            self._last_had_workers = now
        elif now - self._last_had_workers >= _SECONDS_WITHOUT_WORKERS:
            raise ConnectionError(
                f"Dask has kept every worker paused for {_SECONDS_WITHOUT_WORKERS} s. Give them "
                "more memory, or set a lower memory limit."
                if present
                else f"The cluster has had no worker for {_SECONDS_WITHOUT_WORKERS} s. Start one "
                f"with: dask worker {self._client.scheduler.address}"
            )

    def _send_next(self, worker: _Worker) -> None:
        if not worker.batch and self._waiting:
            worker.batch = self._waiting.popleft()
        if not worker.batch:
            return
        arguments, here = _pickled(worker.batch[0].arguments), [worker.address]
        try:
            if worker.resident is None:
                # Scattering waits for the worker. With bytes, it need not wait for any import.
                worker.data = self._client.scatter(self._pickled_work, here, hash=False, timeout=1)
                worker.resident = self._client.submit(
                    Resident, worker.data, self._memory_limit, self._topic, workers=here, pure=False
                )
            worker.running = self._client.submit(
                Resident.perform, worker.resident, arguments, workers=here, pure=False
            )
        except TimeoutError:  # The scheduler scatters to no worker that is paused.
            self._drop(worker, "paused")
        except (CancelledError, OSError, KeyError):  # The last is for a worker that has just left.
            self._drop(worker)

    def _collect(self, worker: _Worker) -> tuple[str, Future[Any]] | None:
        outcome: Future[Any] = Future()
        try:
            outcome.set_result(worker.running.result())
        except (CancelledError, _distributed.KilledWorker):
            self._drop(worker)
            return None
        except Exception as error:
            outcome.set_exception(error)
        worker.running = None
        # It has the latest kernel and solutions, so it is the first to be offered more.
        self._workers.sort(key=lambda other: other is not worker)
        return worker.batch.popleft().key, outcome

    def _drop(self, worker: _Worker, how: str = "lost") -> None:
        """Forget a worker, and queue its tasks again."""
        self._workers.remove(worker)
        self._release([worker])
        if not worker.batch:
            return
        self._waiting.appendleft(worker.batch)
        key, most = worker.batch[0].key, _MOST_ATTEMPTS[how]
        self._failures[key, how] += 1
        if self._failures[key, how] == most:
            raise ConnectionError(
                f"{most} workers were {how} on the same task, {key}. If they ran out of memory, "
                "set a lower memory limit."
            )

    def _release(self, workers: Iterable[_Worker]) -> None:
        held = (future for each in workers for future in (each.running, each.resident, each.data))
        self._client.cancel([future for future in held if future is not None])


@contextmanager
def open_cluster(
    client: Any, work: Work, memory_limit: float | str | None = None
) -> Iterator[Cluster | None]:
    """Without a client there is no cluster."""
    if client is None:
        yield None
        return
    with connected(client) as running, closing(Cluster(running, work, memory_limit)) as cluster:
        yield cluster


def _pickled(value: Any) -> bytes:
    """As bytes, Dask neither searches a value for its own keys nor unpickles it on the way."""
    return bytes(_cloudpickle.dumps(value))


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """A client is left open. The connection to a scheduler's address is ours to close."""
    if client is None:
        yield None
        return
    require_dask("A cluster")
    if isinstance(client, str) and client:
        with _distributed.Client(client, timeout=_SECONDS_TO_CONNECT, set_as_default=False) as own:
            yield own
        return
    if not isinstance(client, _distributed.Client):
        raise ValueError(
            "client must be a dask.distributed.Client, a scheduler's address or None; got "
            f"{client!r}."
        )
    if client.asynchronous or client.status != "running":
        raise ValueError("client must be open, and not asynchronous.")
    yield client


def require_dask(user: str) -> None:
    if find_spec("distributed") is None:
        raise ValueError(f"{user} needs Dask. Install it with: pip install 'svmtune[dask]'")
