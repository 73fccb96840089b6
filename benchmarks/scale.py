"""Time and peak memory of the standard search on large data. Needs Linux or macOS."""

import numpy as np
from protocol import (
    Results,
    command_line,
    in_new_process,
    peak_bytes,
    print_header,
    print_row,
    read,
    timed,
)
from scipy import sparse

from svmtune import TunedSVC

SEARCHES = {
    "a9a, a tenth of the rows": ("binary/a9a", 10, {}),
    "a9a": ("binary/a9a", 1, {}),
    "w8a, a tenth of the rows": ("binary/w8a", 10, {}),
    "w8a, 2 GB limit": ("binary/w8a", 1, {"memory_limit": "2GB"}),
    "skin_nonskin, a tenth of the rows": ("binary/skin_nonskin", 10, {}),
    "skin_nonskin": ("binary/skin_nonskin", 1, {}),
    "1,000,000 sparse features": (None, 1, {}),
}


def wide_sparse_rows(n_rows=5000, n_features=1_000_000, entries=50):
    """Like short texts: a few common features tell the class, and the others are rare."""
    rng = np.random.default_rng(0)
    y, columns = rng.integers(2, size=n_rows), rng.integers(1000, n_features, (n_rows, entries))
    columns[:, :10] = rng.integers(300, size=(n_rows, 10)) + 100 * y[:, None]
    starts = np.arange(n_rows + 1) * entries
    return sparse.csr_matrix(
        (rng.random(columns.size), columns.ravel(), starts), (n_rows, n_features)
    ), y


def search(folder, name, every, params):
    X, y = wide_sparse_rows() if name is None else read(folder, name)
    X, y = X[::every], y[::every]
    few = slice(None, None, len(y) // 1000)
    TunedSVC(max_evals=1).fit(X[few], y[few])  # Loads the compiled code.
    seconds, tuner = timed(lambda: TunedSVC(effort="standard", **params).fit(X, y), enough=1e-9)
    peak = peak_bytes()
    return [
        f"{len(y):,}",
        f"{seconds:.1f} s",
        f"{peak / 1e9:.2f} GB",
        tuner.n_evals_,
        f"{tuner.best_score_:.2%}",
    ]


def main():
    args = command_line(__doc__).parse_args()
    results = Results(args.results)
    print_header(
        "standard search on", "rows", "time", "peak memory", "evaluations", "selection score"
    )
    for label, case in SEARCHES.items():
        print_row(
            label, *results.get(label, lambda case=case: in_new_process(search, args.data, *case))
        )


if __name__ == "__main__":
    main()
