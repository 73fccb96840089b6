"""How much memory a fit may use."""

import functools
import math
import multiprocessing
import os
import re
import threading
import time
from contextlib import suppress
from multiprocessing.dummy import DummyProcess
from pathlib import Path

import psutil

_SHARE_OF_FREE = 0.5
_MOST_AT_ONCE = 16
_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}
_SMALLEST_LIMIT = 2**20

# Containers, Slurm and systemd all limit memory through Linux's control groups.
_CGROUP = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
# By controller, which version 2 leaves unnamed: the files of limits, and the statistic of use.
_CGROUP_VERSIONS = {
    "": (("memory.max", "memory.high"), "anon"),
    "memory": (("memory.limit_in_bytes",), "total_rss"),
}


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


def resolve_limit(memory_limit: float | str | None) -> int:
    """Bytes, from a number of bytes, a text such as "2GB", or None for half of what is free.

    The workers of a pool share that half.
    """
    if memory_limit is None:
        return max(int(_SHARE_OF_FREE * free_memory() / count_pool_workers()), _SMALLEST_LIMIT)
    size = _parse(memory_limit) if isinstance(memory_limit, str) else memory_limit
    if not _SMALLEST_LIMIT <= size < math.inf:
        raise ValueError(
            'memory_limit must be at least 1 MB, in bytes or with a unit as in "500MB" or "2GB"; '
            f"got {memory_limit!r}."
        )
    return int(size)


def free_memory() -> int:
    """Bytes that this process can still get, from the machine and from its control groups."""
    machine = psutil.virtual_memory()
    free = int(machine.available)
    for limit_file, in_use in _limit_files(_CGROUP, _OWN_CGROUPS):
        with suppress(OSError, ValueError, KeyError):  # The limit is "max", or the group is gone.
            if (limit := int(limit_file.read_bytes())) < machine.total:
                lines = limit_file.with_name("memory.stat").read_text().splitlines()
                free = min(free, limit - int(dict(map(str.split, lines))[in_use]))
    return free


def largest_block(memory: int, n_problems: int = 1) -> int:
    """The side of the largest float64 kernel block that fits beside the solver's copies of it.

    Room is kept for as many problems as a large machine would solve at once, and not for the
    threads at hand, because the side shapes the result.
    """
    return max(math.isqrt(memory // (4 * 8 * min(n_problems, _MOST_AT_ONCE))), 64)


@functools.cache
def _limit_files(root: Path, own_cgroups: Path) -> list[tuple[Path, str]]:
    """Each with its statistic of use. A limit on any group above this process's own binds it."""
    groups, found = {}, []
    with suppress(OSError):
        groups = dict(re.findall(r"^\d+:([^:]*):/(.*)$", own_cgroups.read_text(), re.MULTILINE))
    for controller, (names, in_use) in _CGROUP_VERSIONS.items():
        own = Path(groups.get(controller, ""))
        files = (
            root / controller / group / name for group in (own, *own.parents) for name in names
        )
        found += [(file, in_use) for file in files if os.access(file, os.R_OK)]
    return found


def _parse(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*)\s*([KMGT]?)I?B?", text.strip().upper())
    return float(match[1]) * _UNITS[match[2]] if match else math.nan
