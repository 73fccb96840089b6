from unittest import mock

import joblib
import pytest
from joblib.externals.loky import get_reusable_executor
from scipy import sparse

from svmtune import SVC
from svmtune.runtime import memory


@pytest.mark.parametrize(
    ("given", "size"), [("2GB", 2**31), ("1.5 MiB", 1.5 * 2**20), ("500m", 500 * 2**20), (2e9, 2e9)]
)
def test_sizes_are_read_with_or_without_units(given, size):
    assert memory.resolve_limit(given) == size


def test_a_containers_limit_caps_the_default(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text(f"{300 * 2**20}\n")
    (tmp_path / "memory.stat").write_text(f"anon {100 * 2**20}\nfile 12345\n")
    monkeypatch.setattr(memory, "_CGROUP", tmp_path)
    assert memory.resolve_limit(None) == 100 * 2**20


@pytest.mark.parametrize(
    ("membership", "group", "limit_file", "statistic"),
    [
        ("0::/system.slice/job_7/step_0/user", "system.slice/job_7", "memory.max", "anon"),
        ("0::/user.slice/run.scope", "user.slice/run.scope", "memory.high", "anon"),
        (
            "5:cpu:/\n4:memory:/slurm/job/step",
            "memory/slurm/job",
            "memory.limit_in_bytes",
            "total_rss",
        ),
        ("4:memory:/docker/unseen", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_limit_on_any_group_around_the_process_caps_the_default(
    tmp_path, monkeypatch, membership, group, limit_file, statistic
):
    (tmp_path / "own").write_text(membership + "\n")
    (tmp_path / group).mkdir(parents=True)
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / group / limit_file).write_text(f"{90 * 2**20}\n")
    (tmp_path / group / "memory.stat").write_text(f"{statistic} {10 * 2**20}\n")
    monkeypatch.setattr(memory, "_CGROUP", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    assert memory.resolve_limit(None) == 40 * 2**20


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_the_workers_of_a_pool_share_the_default(backend):
    def default_of_600_mb():
        with mock.patch.object(memory, "free_memory", return_value=600 * 2**20):
            return memory.resolve_limit(None)

    with joblib.Parallel(3, backend=backend) as pool:
        assert pool([joblib.delayed(default_of_600_mb)()]) == [100 * 2**20]
    get_reusable_executor().shutdown()
    assert default_of_600_mb() == 300 * 2**20


def test_columns_that_no_row_uses_cost_nothing():
    X = sparse.csr_array(([1.0, 1.0], ([0, 1], [0, 10**12])))
    assert SVC(scale="auto").fit(X, [0, 1]).predict(X).tolist() == [0, 1]
    with pytest.raises(ValueError, match="more than is free"):
        SVC(kernel=lambda A, B: A @ B.T).fit(X, [0, 1])
