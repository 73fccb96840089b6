"""What the benchmarks share: the data sets and how they are cut, timing, and resumable results."""

import argparse
import functools
import json
import lzma
import multiprocessing
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import train_test_split

LARGER = [
    "binary/svmguide1",
    "unscaled/phoneme",
    "unscaled/eeg-eye-state",
    "unscaled/htru2",
    "unscaled/mammography",
    "unscaled/wilt",
    "binary/w1a",
    "binary/phishing",
]
"""The two-class sets that have at least 1,000 training rows when cut."""
SMALLER = [
    "binary/a1a",
    "unscaled/banknote",
    "unscaled/qsar-biodeg",
    "binary/heart_scale",
    "binary/australian_scale",
    "binary/breast-cancer_scale",
    "binary/diabetes_scale",
    "binary/fourclass_scale",
    "binary/german.numer_scale",
    "binary/ionosphere_scale",
    "binary/sonar_scale",
    "binary/colon-cancer",
    "binary/splice",
    "binary/svmguide3",
]
MULTICLASS = [
    f"multiclass/{name}"
    for name in (
        "glass_scale",
        "svmguide2",
        "vehicle_scale",
        "segment_scale",
        "satimage_scale",
        "dna_scale",
    )
]
REGRESSION = [
    f"regression/{name}"
    for name in ("mpg_scale", "concrete", "mg_scale", "abalone_scale", "cpusmall_scale")
]


def command_line(description):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument(
        "--results", type=Path, help="a file that keeps measurements, to resume from"
    )
    warnings.simplefilter("ignore")
    return parser


@functools.cache
def read(folder, name):
    with lzma.open(folder / f"{name}.xz") as file:
        X, y = load_svmlight_file(file)
    # scikit-learn's SVC takes 32-bit indices only.
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, y


def cut(folder, name, split):
    """Dense and unscaled: 60% of the rows, but at most 2,000, to train on and the rest to test."""
    X, y = read(folder, name)
    if name not in MULTICLASS + REGRESSION:
        y = (y == y.max()).astype(int)
    stratify = None if name in REGRESSION else y
    size = min(2000, int(0.6 * len(y)))
    return train_test_split(X.toarray(), y, train_size=size, stratify=stratify, random_state=split)


def timed(work, enough=2.0):
    """The median seconds and the last result, over up to 25 runs or `enough` seconds."""
    times = []
    while len(times) < 25 and sum(times) < enough:
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return float(np.median(times)), result


def in_new_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_bytes():
    """Of this process. It needs Linux or macOS."""
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class Results:
    """Measurements by key. One that the file already has is not taken again."""

    def __init__(self, path):
        self._path = path
        lines = path.read_text().splitlines() if path and path.exists() else []
        self._known = dict(map(json.loads, lines))

    def get(self, key, measure):
        if key not in self._known:
            self._known[key] = measure()
            if self._path:
                with self._path.open("a") as file:
                    print(json.dumps([key, self._known[key]]), file=file)
        return self._known[key]


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row("---", *["---:"] * (len(cells) - 1))


def short(name):
    return name.split("/")[1].removesuffix("_scale")
