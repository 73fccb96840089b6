"""The nu and one-class SVMs beside LIBSVM.

LIBSVM is scikit-learn's, with a 2 GB cache.
"""

import numpy as np
from protocol import command_line, geometric_mean, print_header, print_row, read, short, timed
from sklearn import svm
from sklearn.preprocessing import StandardScaler

import svmtune

SINGLE_FITS = [
    ("NuSVC", "binary/a9a", {"nu": 0.4}),
    ("NuSVC", "unscaled/eeg-eye-state", {"nu": 0.7}),
    ("NuSVC", "binary/phishing", {"nu": 0.2}),
    ("NuSVR", "regression/cpusmall_scale", {"nu": 0.5, "C": 10}),
    ("NuSVR", "regression/abalone_scale", {"nu": 0.5, "C": 10}),
    ("OneClassSVM", "binary/a9a", {"nu": 0.5}),
    ("OneClassSVM", "unscaled/htru2", {"nu": 0.5}),
    ("OneClassSVM", "unscaled/htru2", {"nu": 0.1}),
]


def sample(folder, name, n_rows):
    X, y = read(folder, name)
    rows = np.random.default_rng(0).permutation(len(y))[:n_rows]
    return X[rows].toarray(), y[rows]


def values_of(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def single_fit(folder, kind, name, params):
    X, y = sample(folder, name, 10_000)
    X = X if name.startswith("binary") else StandardScaler().fit_transform(X)
    getattr(svmtune, kind)(**params).fit(X[:1000], y[:1000])
    ours, model = timed(lambda: getattr(svmtune, kind)(**params).fit(X, y))
    theirs, peer = timed(lambda: getattr(svm, kind)(cache_size=2000, **params).fit(X, y))
    difference = np.abs(values_of(model, X[:500]) - values_of(peer, X[:500])).max()
    times = f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}x"
    print_row(f"{kind}, nu = {params['nu']}", short(name), len(y), *times, f"{difference:.1g}")
    return theirs / ours


def single_fits(folder):
    print_header("one fit", "set", "rows", "svmtune", "LIBSVM", "ratio", "largest difference")
    ratios = [single_fit(folder, *fit) for fit in SINGLE_FITS]
    print_row("geometric mean", "", "", "", "", f"{geometric_mean(ratios):.1f}x", "")


PARTS = {"fits": single_fits}


def main():
    parser = command_line(__doc__)
    parser.add_argument("--only", choices=PARTS)
    args = parser.parse_args()
    for name in [args.only] if args.only else PARTS:
        PARTS[name](args.data)


if __name__ == "__main__":
    main()
