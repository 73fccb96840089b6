"""How many workers of one pool, such as joblib's, share this machine's memory."""

import functools
import multiprocessing
import os
import re
import threading
import time
from contextlib import suppress
from multiprocessing.dummy import DummyProcess

import psutil


def count_pool_workers() -> int:
    """This worker and its siblings, as processes or as threads. Outside a pool it is 1."""
    count = 1
    if multiprocessing.parent_process() is not None:
        count = _count_processes(os.getpid(), int(time.monotonic()))
    if isinstance(threading.current_thread(), DummyProcess):  # joblib's threads are of this class.
        count *= sum(isinstance(thread, DummyProcess) for thread in threading.enumerate())
    return count


@functools.lru_cache(maxsize=1)
def _count_processes(pid: int, second: int) -> int:
    """Listing processes takes longer than a small fit, so a count is kept for its `second`."""
    count = 0
    with suppress(psutil.Error):
        own = psutil.Process(pid)
        for sibling in psutil.Process(own.ppid()).children():
            with suppress(psutil.Error):
                count += _command(sibling) == _command(own)
    return max(count, 1)


def _command(process: psutil.Process) -> str:
    """A pool starts its workers with one command, but for the numbers of their names and pipes."""
    return re.sub(r"\d+", "", " ".join(process.cmdline()))
