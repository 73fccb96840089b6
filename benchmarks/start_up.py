"""Whole commands, start-up included, beside LIBSVM's grid.py. It needs Debian's libsvm-tools."""

import lzma
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from protocol import Results, command_line, print_header, print_row, timed

SVMTUNE = [sys.executable, "-m", "svmtune"]
TURNS = 9


def seconds(*command, **variables):
    # An installed package has its bytecode.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables
    return timed(
        lambda: subprocess.run(command, env=environment, capture_output=True, check=True), 1e-9
    )[0]


def measure(folder, scratch):
    rows, cache = scratch / "heart_scale", {"NUMBA_CACHE_DIR": str(scratch)}
    rows.write_bytes(lzma.decompress((folder / "binary/heart_scale.xz").read_bytes()))
    # Debian's copy has one worker, and the number can be set only in its text.
    grid, on_all_cores = Path(shutil.which("svm-grid")), scratch / "grid.py"
    before, after = grid.read_text().split("nr_local_worker = 1\n")
    on_all_cores.write_text(f"{before}nr_local_worker = {os.cpu_count()}\n{after}")
    options = ["-svmtrain", shutil.which("svm-train"), "-gnuplot", "null", "-out", "null", rows]
    commands = {
        "`svmtune tune heart_scale`": [*SVMTUNE, "tune", rows],
        "`svm-grid heart_scale`, as installed": [sys.executable, grid, *options],
        "the same, with a worker on each core": [sys.executable, on_all_cores, *options],
        "importing Numba and SciPy": [sys.executable, "-c", "import numba, scipy.sparse"],
        "`svmtune --help`": [*SVMTUNE, "--help"],
    }
    seconds(*SVMTUNE, "tune", rows)
    first = seconds(*SVMTUNE, "tune", rows, **cache)
    turns = [[seconds(*command) for command in commands.values()] for _ in range(TURNS)]
    medians = dict(zip(commands, np.median(turns, axis=0).tolist(), strict=True))
    return medians | {"the first `svmtune tune heart_scale`, which compiles": first}


def main():
    args = command_line(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        found = Results(args.results).get("commands", lambda: measure(args.data, Path(scratch)))
    print_header("command", "time", "times `svmtune tune`'s")
    for label, value in found.items():
        print_row(label, f"{value:.2f} s", f"{value / next(iter(found.values())):.2f}")


if __name__ == "__main__":
    main()
