import os
import signal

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


@pytest.fixture(scope="module")
def cluster_client():
    """Of two worker processes, which only this machine can reach."""
    distributed = pytest.importorskip("distributed", reason="needs svmtune[dask]")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client
