"""Where compiled code is kept, when it goes stale, and running without it."""

import errno
import gc
import inspect
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import threading
from importlib import import_module
from pathlib import Path
from unittest import mock

import numba
import numpy as np
import pytest
from llvmlite.binding import ffi
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock

import svmtune
from svmtune.runtime import compiled
from svmtune.runtime.clock import compiling_beside
from svmtune.training.trainer import learn_a_small_kernel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache by XDG")

PROGRAM = """
import numpy as np
from svmtune.model.kernels import Gaussian
from svmtune.solver import formulas

formulas.apply_formula(Gaussian(1.0), tile := np.ones((1, 1)))
print(formulas.__file__, f"{tile.item():.4f}")
"""


@pytest.fixture
def compiles(tmp_path):
    """Runs a copy of the package that nobody, even root, can put a cache into."""
    package = tmp_path / "site" / "svmtune"
    source = Path(svmtune.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "solver" / "__pycache__").touch()

    def run(user_cache):
        variables = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
        variables |= {"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(user_cache)}
        done = subprocess.run(
            [sys.executable, "-c", PROGRAM], env=variables, capture_output=True, text=True
        )
        assert done.stdout == f"{package / 'solver' / 'formulas.py'} -0.6321\n", done.stderr
        return "Compiling for this processor" in done.stderr

    return run


def test_a_read_only_install_keeps_its_compiled_code_in_the_users_cache(compiles, tmp_path):
    assert compiles(tmp_path / "cache")
    assert not compiles(tmp_path / "cache")


def test_with_nowhere_to_keep_compiled_code_it_still_runs(compiles, tmp_path):
    (tmp_path / "cache").touch()
    assert compiles(tmp_path / "cache")


TINY = """
from svmtune.runtime.compiled import compiled

@compiled
def double(x):
    return x + x
"""


@pytest.fixture
def run_tiny(tmp_path, monkeypatch):
    """Defines and calls a function as a new process would, and says whether it was compiled."""
    (tmp_path / "tiny.py").write_text(TINY)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def run(x=21):
        compiled._checksum.cache_clear()
        double = runpy.run_path(str(tmp_path / "tiny.py"), run_name=__name__)["double"]
        assert double(x) == 2 * x
        return bool(double.stats.cache_misses)

    yield run
    compiled._checksum.cache_clear()


DAMAGE = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "one byte": lambda content: content.replace(b"\x7fELF", b"\x7fELG").replace(b".1.", b"/1."),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_file_is_compiled_again_and_mended(run_tiny, tmp_path, pattern, damage):
    run_tiny()
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert [run_tiny(), run_tiny()] == [True, False]


def test_an_index_that_points_at_another_entry_is_a_miss(run_tiny, tmp_path):
    run_tiny(21), run_tiny(0.25)
    of_integers, of_floats = sorted(tmp_path.rglob("*.nbc"))
    shutil.copy(of_integers, of_floats)
    assert run_tiny(0.25)


def test_a_full_disk_costs_only_the_cache(run_tiny, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", refuse)
    monkeypatch.setattr(compiled._Cache, "_has_warned", False)
    assert [run_tiny(), run_tiny()] == [True, True]
    assert caplog.text.count("No space left") == 1


@pytest.mark.parametrize(
    ("warmed", "named", "read_only"),
    [
        ("", "", "__pycache__"),
        ("", "", ""),
        ("named", "named", "named"),
        ("", "named", "__pycache__"),
    ],
    ids=["the package", "everything", "the named folder", "the package, with another named"],
)
def test_a_cache_that_has_become_read_only_is_used(
    run_tiny, tmp_path, monkeypatch, warmed, named, read_only
):
    def is_writable(path, mode=os.W_OK):  # Permissions would not stop root.
        return not Path(path).is_relative_to(tmp_path / read_only)

    def refusing(write):
        def guarded(*arguments, **named):
            if not is_writable(named.get("dir") or arguments[-1]):
                raise OSError(errno.EROFS, "Read-only file system")
            return write(*arguments, **named)

        return guarded

    monkeypatch.setattr(numba.config, "CACHE_DIR", warmed and str(tmp_path / warmed))
    run_tiny()
    monkeypatch.setattr(numba.config, "CACHE_DIR", named and str(tmp_path / named))
    monkeypatch.setattr(os, "access", is_writable)
    monkeypatch.setattr(os, "replace", refusing(os.replace))
    monkeypatch.setattr(tempfile, "TemporaryFile", refusing(tempfile.TemporaryFile))
    assert [run_tiny(), run_tiny(0.25), run_tiny(0.25)] == [False, True, not read_only]


@pytest.mark.parametrize(
    ("edited", "is_stale"),
    [
        ("runtime/compiled.py", True),
        ("solver/formulas.py", True),
        ("model/kernels.py", True),
        ("runtime/arrays.py", True),
        ("plots.py", False),
    ],
)
def test_an_edit_to_what_compiled_code_imports_makes_it_stale(
    run_tiny, tmp_path, monkeypatch, edited, is_stale
):
    package = tmp_path / "svmtune"
    shutil.copytree(compiled._PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(compiled, "_PACKAGE", package)
    run_tiny()
    with (package / edited).open("a") as file:
        file.write("EDITED = True\n")
    assert run_tiny() == is_stale


def callees_of(function):
    """The package's functions that a compiled function names, directly or through others."""
    found, pending = set(), [function]
    while pending:
        found.add(caller := pending.pop())
        for name in caller.__code__.co_names:
            value = caller.__globals__.get(name)
            callee = getattr(value, "py_func", None) or getattr(value, "_defn", value)
            is_ours = inspect.isfunction(callee) and callee.__module__.startswith("svmtune.")
            if is_ours and callee not in found:
                pending.append(callee)
    return found


def test_the_checksum_covers_every_callee():
    package, checked = Path(svmtune.__file__).parent, 0
    for path in package.rglob("*.py"):
        if b"from svmtune.runtime.compiled import" not in path.read_bytes():
            continue
        module = import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
        for value in vars(module).values():
            if isinstance(value, numba.core.dispatcher.Dispatcher):
                covered = compiled._sources(Path(inspect.getfile(value.py_func)).parent)
                files = {Path(inspect.getfile(each)) for each in callees_of(value.py_func)}
                assert files <= covered.keys(), value
                checked += 1
    assert checked > 50


@pytest.mark.parametrize("lock", [global_compiler_lock, ffi.lib._lock], ids=["Numba", "LLVM"])
def test_after_ctrl_c_at_a_compilers_lock_another_thread_can_compile(lock, monkeypatch):
    def interrupted(_):
        monkeypatch.undo()
        lock.__enter__()
        raise KeyboardInterrupt

    double, found = compiled.compiled(lambda x: x + x), []
    double._cache = caching.NullCache()
    double(0.5)
    gc.collect()  # Or else a finaliser could get the interrupt.
    monkeypatch.setattr(type(lock), "__enter__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        double(1)
    (other := threading.Thread(target=lambda: found.append(double(1)), daemon=True)).start()
    other.join(30)
    assert found == [2]


EVERY_LOOP = """
import sys
import numpy as np
from scipy import sparse
from svmtune import SVC, SVR, TunedSVC, TunedSVR, read_data
from svmtune.runtime.threads import Workers
from svmtune.solver.cholesky import Cholesky

X, y = read_data(sys.argv[1])
wide = sparse.hstack([sparse.csr_array(X), sparse.eye_array(len(y))], format="csr")
found = [SVC(kernel=kernel, scale="auto", tol=1e-6).fit(wide, y).decision_function(wide)
         for kernel in ("rbf", "laplacian", "matern", "linear", "poly")]
found.append(SVR(C=100, scale="auto", tol=1e-6).fit(X, y).predict(X))
found.append(TunedSVC(max_evals=2, cv=2, tol=1e-6).fit(X, y).decision_function(X))
found.append(TunedSVR(kernel="learned", max_evals=2, cv=2).fit(X, y).predict(X))
matrix = np.eye(608) + 0.01 * (1 + np.eye(608, k=200) + np.eye(608, k=-200))
system = Cholesky(608, lambda run: matrix[run, run.start :], np.dtype("float32"), Workers())
found.append(system.solve(np.cos(np.arange(608))[:, None], tol=1e-4))
np.save(sys.argv[2], np.concatenate(found, axis=None))
"""


def test_with_the_compiler_switched_off_the_results_are_the_same(tmp_path, monkeypatch):
    rows = [f"{k % 3} 1:{300 * (k % 3) + 7 * k}.25 2:-{k % 5}e-1\n" for k in range(30)]
    (tmp_path / "rows").write_text("".join(rows))
    subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", "-c", EVERY_LOOP, "rows", "slow.npy"],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        cwd=tmp_path,
        check=True,
        timeout=120,  # On a wrong matrix the solver may never end.
    )
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "rows"), str(tmp_path / "fast.npy")])
    exec(EVERY_LOOP, {})
    assert np.load(tmp_path / "slow.npy") == pytest.approx(np.load(tmp_path / "fast.npy"), abs=1e-3)


SEARCH = """
import numpy as np
from svmtune import TunedSVC

X = np.random.default_rng(0).normal(size=(600, 5))
tuner = TunedSVC().fit(X, X[:, 0] * X[:, 1] > X[:, 2] ** 2 - 0.5)
print(tuner.best_params_, tuner.best_estimator_.dual_coef_.tobytes().hex())
"""


def test_the_run_that_compiles_rounds_as_later_runs_do(tmp_path):
    first, second = (
        subprocess.run(
            [sys.executable, "-c", SEARCH],
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
            capture_output=True,
            text=True,
            check=True,
        )
        for _ in range(2)
    )
    assert ["Compiling" in run.stderr for run in (first, second)] == [True, False]
    assert first.stdout == second.stdout


def test_a_second_process_helps_only_a_run_that_compiles_and_ends_with_it(run_tiny):
    for is_first in True, False:
        with mock.patch("subprocess.Popen") as start, compiling_beside(learn_a_small_kernel):
            assert run_tiny() == run_tiny(0.25) == is_first
        assert start.call_count == start.return_value.kill.call_count == is_first
        if is_first:
            program = start.call_args.args[0][-1]
    exec(program, {})
