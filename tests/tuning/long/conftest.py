import os
import signal
from contextlib import contextmanager

import pytest

from tests.tuning.long.seam import watching


@pytest.fixture
def evaluated():
    """The (C, gamma) of each point that this process cross-validates."""
    points = []

    def noting(point, workers, evaluate):
        points.append((point["C"], point["gamma"]))
        return evaluate()

    with watching(noting):
        yield points


@pytest.fixture
def press_ctrl_c():
    if os.name != "posix":
        pytest.skip("only POSIX lets a process send itself SIGINT")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: os.kill(os.getpid(), signal.SIGINT)
    signal.signal(signal.SIGINT, before)


@contextmanager
def local_cluster(n_workers):
    """A cluster of worker processes that only this machine can reach, and its client."""
    distributed = pytest.importorskip("distributed", reason="needs svmtune[dask]")
    with (
        distributed.LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield cluster, client


@pytest.fixture(scope="module")
def cluster_client():
    with local_cluster(2) as (_, client):
        yield client


@pytest.fixture
def empty_cluster():
    with local_cluster(0) as cluster_and_client:
        yield cluster_and_client
