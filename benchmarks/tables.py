"""Reading a clean 100 MB CSV file beside pandas, and a frame of numbers beside a copy of it.

Each file is read in a new process. Its time leaves out the imports, and its memory does not.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import print_header, print_row, timed

from svmtune import read_data

PROGRAM = """
import re, sys, time
{imports}
began = time.perf_counter()
read(sys.argv[1])
seconds, status = time.perf_counter() - began, open("/proc/self/status").read()
print(seconds, re.search(r"VmHWM:\\s*(\\d+)", status)[1])
"""
IMPORTS = {
    "pandas": "from pandas import read_csv as read",
    "svmtune": "from svmtune import read_data as read; "
    "import charset_normalizer, numpy.ma, pyarrow.compute, pyarrow.csv",
}


def tables():
    rng = np.random.default_rng(0)

    def numbers(n_rows, n_columns):
        return pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x")

    yield "20 floats, all digits", numbers(250_000, 20).assign(y=rng.integers(2, size=250_000))
    yield "20 floats, 4 decimals", numbers(640_000, 21).round(4)
    mixed = numbers(1_000_000, 8).round(4).mask(rng.random((1_000_000, 8)) < 0.02)
    for name in "abc":
        mixed[name] = rng.choice(["north", "south", "east"], len(mixed))
    mixed["on"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(999, size=10**6), "D")
    yield "numbers, gaps, words, dates", mixed.assign(y=rng.choice(["yes", "no"], len(mixed)))


def read_once(reader, path):
    """Seconds, and the peak in MB."""
    command = [sys.executable, "-c", PROGRAM.format(imports=IMPORTS[reader]), path]
    seconds, kilobytes = map(float, subprocess.check_output(command).split())
    return seconds, kilobytes / 1000


def main():
    print_header("table", "size", "pandas", "svmtune", "time", "memory")
    for name, frame in tables():
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(path := Path(folder, "table.csv"), index=False)
            runs = [[read_once(reader, path) for reader in IMPORTS] for _ in range(5)]
            size = f"{path.stat().st_size / 1e6:.0f} MB"
        theirs, ours = np.median(runs, axis=0)
        cells = (f"{seconds:.2f} s, {peak:.0f} MB" for seconds, peak in (theirs, ours))
        print_row(name, size, *cells, *(f"{ratio:.2f}x" for ratio in ours / theirs))

    frame = next(tables())[1]
    ours, copy = timed(lambda: read_data(frame))[0], timed(lambda: frame.to_numpy(copy=True))[0]
    print(f"\nThe first table as a frame: {ours:.3f} s, or {ours / copy:.1f} times a copy.")


if __name__ == "__main__":
    main()
