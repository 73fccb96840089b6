"""Tuning the Tanimoto kernel on generated fingerprints, beside the usual way to do it.

That is a matrix from SciPy's sparse product, and a grid of nine values of C around scikit-learn's
SVC. Each side has one thread, and times are processor times.
"""

import argparse
import time

import numpy as np
from protocol import print_header, print_row
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from svmtune import TunedSVC


def fingerprints(n_rows):
    """Variations on 50 scaffolds of 2,048 bits, whose class is a noisy sum over the bits."""
    rng = np.random.default_rng(0)
    scaffolds = rng.random((50, 2048)) < 0.015
    bits = scaffolds[rng.integers(50, size=n_rows)] | (rng.random((n_rows, 2048)) < 0.01)
    activity = bits @ rng.normal(size=2048) + 2 * rng.normal(size=n_rows)
    return sparse.csr_matrix(bits, dtype=float), activity > np.median(activity)


def tanimoto(A, B):
    shared = (A @ B.T).toarray()
    return shared / (A.getnnz(axis=1)[:, None] + B.getnnz(axis=1) - shared)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3000)
    n = parser.parse_args().rows
    X, y = fingerprints(2 * n)
    TunedSVC("tanimoto", n_jobs=1).fit(X[:200], y[:200])  # Loads the compiled code.
    print_header("side", "seconds", "test accuracy")
    for side, rows in {"sparse": X, "dense": X.toarray()}.items():
        began = time.process_time()
        tuner = TunedSVC("tanimoto", n_jobs=1).fit(rows[:n], y[:n])
        print_row(side, f"{time.process_time() - began:.2f}", f"{tuner.score(rows[n:], y[n:]):.1%}")
    began = time.process_time()
    grid = GridSearchCV(SVC(kernel="precomputed"), {"C": 2.0 ** np.arange(-5, 13, 2)})
    grid.fit(tanimoto(X[:n], X[:n]), y[:n])
    seconds = time.process_time() - began
    print_row("scikit-learn", f"{seconds:.2f}", f"{grid.score(tanimoto(X[n:], X[:n]), y[n:]):.1%}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
