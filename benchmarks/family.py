"""The nu and one-class SVMs beside LIBSVM, GridSearchCV beside scikit-learn's, and one search
for 20 labels beside 20 searches.

LIBSVM is scikit-learn's, with a 2 GB cache. Both grid searches get every core.
"""

import numpy as np
from protocol import command_line, geometric_mean, print_header, print_row, read, short, timed
from sklearn import model_selection, svm
from sklearn.decomposition import PCA
from sklearn.metrics import f1_score
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import svmtune

SINGLE_FITS = [
    ("NuSVC", "unscaled/eeg-eye-state", {"nu": 0.7}),
    ("NuSVC", "binary/phishing", {"nu": 0.2}),
    ("NuSVR", "regression/cpusmall_scale", {"nu": 0.5}),
    ("NuSVR", "regression/cpusmall_scale", {"nu": 0.5, "C": 10}),
    ("OneClassSVM", "unscaled/htru2", {"nu": 0.5}),
    ("OneClassSVM", "binary/phishing", {"nu": 0.1}),
]
GRID = {"svc__C": 2.0 ** np.arange(-5, 16, 2), "svc__gamma": 2.0 ** np.arange(-15, 4, 2)}
GRID_WITH_PCA = {
    "pca__n_components": [5, 10],
    "svc__C": 2.0 ** np.arange(-1, 10, 2),
    "svc__gamma": 2.0 ** np.arange(-9, 0, 2),
}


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
    print_row(f"{kind} {params}", short(name), len(y), *times, f"{difference:.1g}")
    return theirs / ours


def single_fits(folder):
    print_header("one fit", "set", "rows", "svmtune", "LIBSVM", "ratio", "largest difference")
    ratios = [single_fit(folder, *fit) for fit in SINGLE_FITS]
    print_row("geometric mean", "", "", "", "", f"{geometric_mean(ratios):.1f}x", "")


def grid_search(folder, name, steps, grid, **options):
    X, y = sample(folder, name, 2000)
    pipeline = make_pipeline(*steps, svm.SVC())
    svmtune.GridSearchCV(pipeline, {"svc__C": [1, 2]}, **options).fit(X[:300], y[:300])
    (ours, own), (theirs, peer) = (
        timed(lambda kind=kind: kind(pipeline, grid, n_jobs=-1, **options).fit(X, y))
        for kind in (svmtune.GridSearchCV, model_selection.GridSearchCV)
    )
    means = [name for name in peer.cv_results_ if name in ("mean_test_score", "mean_train_score")]
    difference = max(np.abs(own.cv_results_[name] - peer.cv_results_[name]).max() for name in means)
    is_same = (own.best_index_, own.best_score_) == (peer.best_index_, peer.best_score_)
    search = f"{len(peer.cv_results_['params'])} points on {short(name)}"
    times = f"{ours:.2f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}x"
    print_row(search, *times, "yes" if is_same else "no", f"{difference:.4f}")


def grid_searches(folder):
    """A plain Pipeline, and then one of six classes with PCA and the training scores."""
    agreement = "same winner and score", "largest difference"
    print_header("2,000 rows", "svmtune", "scikit-learn", "ratio", *agreement)
    grid_search(folder, "binary/svmguide1", [StandardScaler()], GRID)
    steps = [StandardScaler(), PCA()]
    grid_search(folder, "multiclass/satimage_scale", steps, GRID_WITH_PCA, return_train_score=True)


def many_labels(folder, name, n_labels=20):
    """Each label says whether one column is above its median, and the rest are the features."""
    X, _ = sample(folder, name, 2000)
    columns = np.argsort(-(np.median(X, axis=0) < X).mean(axis=0), kind="stable")[:n_labels]
    Y, X = X[:, columns] > np.median(X[:, columns], axis=0), np.delete(X, columns, axis=1)
    X, X_test, Y, Y_test = model_selection.train_test_split(X, Y, train_size=1500, random_state=0)
    svmtune.TunedSVC(max_evals=3).fit(X[:300], Y[:300])
    together = svmtune.TunedSVC(effort="standard")
    separate = MultiOutputClassifier(together)
    (ours, _), (theirs, _) = (
        timed(lambda each=each: each.fit(X, Y)) for each in (together, separate)
    )
    scores = (
        f1_score(Y_test, each.predict(X_test), average="micro") for each in (together, separate)
    )
    times = f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}"
    print_row(short(name), *times, " / ".join(f"{score:.3f}" for score in scores))


def labels(folder):
    print_header("20 labels", "one search", "20 searches", "share of the cost", "test F1")
    for name in "multiclass/satimage_scale", "binary/phishing":
        many_labels(folder, name)


PARTS = {"fits": single_fits, "grid": grid_searches, "labels": labels}


def main():
    parser = command_line(__doc__)
    parser.add_argument("--only", choices=PARTS)
    args = parser.parse_args()
    for name in [args.only] if args.only else PARTS:
        PARTS[name](args.data)


if __name__ == "__main__":
    main()
