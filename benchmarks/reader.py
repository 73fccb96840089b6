"""Time `read_data` against scikit-learn's `load_svmlight_file`, and check that they agree.

    python benchmarks/reader.py DATA_FOLDER

Every LIBSVM set in the folder that unpacks to a megabyte or more is read as plain text, so that
neither reader is timed on decompression.
"""

import argparse
import lzma
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.datasets import load_svmlight_file

from svmtune.data.reading import read_data

MEGABYTE = 10**6


def best_seconds(read: Callable[[Path], object], path: Path, repeats: int) -> float:
    """Processor time, which other work on the machine disturbs less than the clock."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        read(path)
        times.append(time.process_time() - start)
    return min(times)


def readers_agree(path: Path) -> bool:
    X, y = read_data(path)
    their_X, their_y = load_svmlight_file(path)
    return X.shape == their_X.shape and (their_X != X).nnz == 0 and np.array_equal(y, their_y)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()

    ratios = []
    print(f"{'file':<22}{'MB':>6}{'svmtune ms':>12}{'sklearn ms':>12}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as scratch:
        plain = Path(scratch) / "data"
        for archive in sorted(arguments.data_folder.rglob("*.xz")):
            if archive.name.endswith(".csv.xz"):
                continue
            megabytes = plain.write_bytes(lzma.decompress(archive.read_bytes())) / MEGABYTE
            if megabytes < 1:
                continue
            if not readers_agree(plain):
                raise SystemExit(f"the readers disagree on {archive}")
            ours = best_seconds(read_data, plain, arguments.repeats)
            theirs = best_seconds(load_svmlight_file, plain, arguments.repeats)
            ratios.append(theirs / ours)
            print(
                f"{archive.stem:<22}{megabytes:>6.1f}{1000 * ours:>12.1f}{1000 * theirs:>12.1f}"
                f"{ratios[-1]:>8.1f}"
            )
    if not ratios:
        raise SystemExit(f"no LIBSVM set in {arguments.data_folder} holds a megabyte or more")
    print(
        f"{len(ratios)} files, equal values: {statistics.geometric_mean(ratios):.1f} times as fast "
        f"(geometric mean), from {min(ratios):.1f} to {max(ratios):.1f}"
    )


if __name__ == "__main__":
    main()
