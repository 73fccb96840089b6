import pytest
from scipy import sparse

from svmtune import SVC, memory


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


def test_columns_that_no_row_uses_cost_nothing():
    X = sparse.csr_array(([1.0, 1.0], ([0, 1], [0, 10**12])))
    assert SVC(scale="auto").fit(X, [0, 1]).predict(X).tolist() == [0, 1]
    with pytest.raises(ValueError, match="more than is free"):
        SVC(kernel=lambda A, B: A @ B.T).fit(X, [0, 1])
