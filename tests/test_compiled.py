"""Where compiled code is kept when the package's own folder cannot be written to."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import svmtune

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache by XDG")

PROGRAM = """
import numpy as np
from svmtune.kernels import catalogue

catalogue.Gaussian(1.0).apply(tile := np.ones((1, 1)))
print(catalogue.__file__, f"{tile.item():.4f}")
"""


@pytest.fixture
def compiles(tmp_path):
    """Runs a copy of the package that nobody, even root, can put a cache into."""
    package = tmp_path / "site" / "svmtune"
    source = Path(svmtune.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "kernels" / "__pycache__").touch()

    def run(user_cache):
        variables = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
        variables |= {"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(user_cache)}
        done = subprocess.run(
            [sys.executable, "-c", PROGRAM], env=variables, capture_output=True, text=True
        )
        assert done.stdout == f"{package / 'kernels' / 'catalogue.py'} -0.6321\n", done.stderr
        return "Compiling for this processor" in done.stderr

    return run


def test_a_read_only_install_keeps_its_compiled_code_in_the_users_cache(compiles, tmp_path):
    assert compiles(tmp_path / "cache")
    assert not compiles(tmp_path / "cache")


def test_with_nowhere_to_keep_compiled_code_it_still_runs(compiles, tmp_path):
    (tmp_path / "cache").touch()
    assert compiles(tmp_path / "cache")
