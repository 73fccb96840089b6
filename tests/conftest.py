import functools
import lzma
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from sklearn.datasets import load_svmlight_file

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

DATA = Path(os.environ.get("SVMTUNE_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data_folder():
    """The folder of public data sets, which is not part of the repository."""
    if not DATA.is_dir():
        pytest.skip("needs the public data sets: point SVMTUNE_DATA at their folder")
    return DATA


@pytest.fixture(scope="session")
def public_set(data_folder):
    """Reads a set such as "binary/a1a" with scikit-learn's reader, so as not to lean on ours."""

    @functools.cache
    def read(name):
        with lzma.open(data_folder / f"{name}.xz") as file:
            return load_svmlight_file(file)

    return read


@pytest.fixture
def small_scale(monkeypatch):
    """A thousand rows are a full sample, and a hundred landmarks are enough."""
    from svmtune.training import data as whole
    from svmtune.training import landmarks, least_squares, low_rank

    monkeypatch.setattr(whole, "FEWEST_SAMPLED", 1000)
    monkeypatch.setattr(whole, "MOST_SAMPLED", 1000)
    monkeypatch.setattr(landmarks, "_FEWEST_LANDMARKS", 100)
    monkeypatch.setattr(landmarks, "WIDEST_PANEL", 100)
    monkeypatch.setattr(least_squares, "WIDEST_PANEL", 100)
    monkeypatch.setattr(low_rank, "_FEWEST_FOR_A_PAIR", 50)
