"""One fit and its predictions on large sets, beside scikit-learn-intelex and LIBSVM.

LIBSVM is scikit-learn's SVC with a 2 GB cache, on sparse rows where the file is sparse, as
svm-train has them. scikit-learn-intelex gets dense rows, which it is fastest on.
"""

import numpy as np
from protocol import (
    Results,
    command_line,
    geometric_mean,
    print_header,
    print_row,
    read,
    short,
    timed,
)
from sklearn import svm
from sklearn.preprocessing import MinMaxScaler
from sklearnex.svm import SVC as IntelexSVC

from svmtune import SVC, TunedSVC

GAMMAS = {
    "binary/a6a": 2.0**-7,
    "binary/a9a": 2.0**-7,
    "binary/w8a": "auto",
    "binary/phishing": "auto",
    "binary/skin_nonskin": "auto",
    "multiclass/satimage_scale": "auto",
}
SOLVERS = {
    "svmtune": SVC,
    "intelex": lambda **params: IntelexSVC(cache_size=2000, **params),
    "LIBSVM": lambda **params: svm.SVC(cache_size=2000, **params),
}


def measure(results, folder, solver, name, **params):
    def run():
        X, y = read(folder, name)
        if name == "binary/skin_nonskin":
            X = MinMaxScaler((-1, 1)).fit_transform(X.toarray())
        elif solver == "intelex" or X.nnz > 0.5 * np.prod(X.shape):
            X = X.toarray()
        few, rows = slice(None, None, len(y) // 1000), np.arange(10_000) * len(y) // 10_000
        SOLVERS[solver](**params).fit(X[few], y[few]).predict(X[few])
        fit, model = timed(lambda: SOLVERS[solver](**params).fit(X, y))
        queries = X[rows]
        predict, labels = timed(lambda: model.predict(queries))
        return {"fit": fit, "predict": predict, "accuracy": float(np.mean(labels == y[rows]))}

    return results.get(f"{solver}|{name}|{params}", run)


def least_work(folder, name):
    """A fit's seconds, and those of its support vectors' kernel rows at the best product rate."""
    X, y = read(folder, name)
    square = np.ones((3000, 3000), np.float32)
    fastest = min(timed(lambda: square @ square, 1e-9)[0] for _ in range(9))
    rate = 2 * len(square) ** 3 / fastest
    seconds, model = timed(lambda: SVC(C=8, gamma=GAMMAS[name]).fit(X, y))
    return seconds, 2 * len(model.support_) * np.prod(X.shape, dtype=float) / rate, rate


def main():
    args = command_line(__doc__).parse_args()
    results, ratios = Results(args.results), []
    print_header(
        "set", "svmtune", "intelex", "LIBSVM", "predict", "intelex's predict", "accuracies"
    )
    for name, gamma in GAMMAS.items():
        ours, intelex, libsvm = runs = [
            measure(results, args.data, solver, name, C=8, gamma=gamma) for solver in SOLVERS
        ]
        pairs = [
            (intelex["fit"], ours["fit"]),
            (libsvm["fit"], ours["fit"]),
            (intelex["predict"], ours["predict"]),
        ]
        ratios.append([theirs / own for theirs, own in pairs])
        cells = [f"{theirs:.2f} s, {theirs / own:.1f}x" for theirs, own in pairs]
        accuracies = " / ".join(f"{run['accuracy']:.2%}" for run in runs)
        print_row(
            short(name),
            f"{ours['fit']:.2f} s",
            *cells[:2],
            f"{ours['predict']:.3f} s",
            cells[2],
            accuracies,
        )
    means = [f"{geometric_mean(column):.1f}x" for column in zip(*ratios, strict=True)]
    print_row("geometric mean", "", *means[:2], "", means[2], "")

    ours, bound, rate = results.get("least|a9a", lambda: least_work(args.data, "binary/a9a"))
    print_header("a9a", "svmtune", "beside")
    print_row(
        f"its support vectors' kernel rows, at {rate / 1e9:.0f} GFLOP/s",
        f"{ours:.2f} s",
        f"{bound:.2f} s, {bound / ours:.2f}x",
    )
    ours, theirs = (
        measure(results, args.data, solver, "binary/a9a", kernel="linear")["fit"]
        for solver in ("svmtune", "LIBSVM")
    )
    print_row(
        "LIBSVM, linear kernel, C = 1", f"{ours:.2f} s", f"{theirs:.1f} s, {theirs / ours:.1f}x"
    )
    ours = results.get(
        "search|a9a", lambda: timed(lambda: TunedSVC("rbf").fit(*read(args.data, "binary/a9a")))[0]
    )
    theirs = measure(results, args.data, "LIBSVM", "binary/a9a", C=8, gamma=GAMMAS["binary/a9a"])[
        "fit"
    ]
    print_row(
        "one LIBSVM fit, beside our whole search",
        f"{ours:.2f} s",
        f"{theirs:.1f} s, {theirs / ours:.1f}x",
    )


if __name__ == "__main__":
    main()
