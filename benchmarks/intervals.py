"""The default search's 90% intervals and sets beside MAPIE's around LightGBM, on real tables.

The tables are those of tabular.py. MAPIE is cross-conformal on five folds, with its default
scores, and LightGBM has its default parameters. A size is an interval's width over the target's
standard deviation, or the number of classes in a set. One split's coverage has a standard error of
1 to 3 points, so each table gets the mean of several.
"""

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from mapie.classification import CrossConformalClassifier
from mapie.regression import CrossConformalRegressor
from protocol import Results, command_line, geometric_mean, print_header, print_row
from tabular import cut

from svmtune import TunedSVC, TunedSVR

COVERAGE = 0.9
QUIET = {"verbose": -1, "n_jobs": 1}


def ours(X, y, X_test, is_regression):
    if is_regression:
        return TunedSVR(n_jobs=1).fit(X, y).predict_interval(X_test, COVERAGE)
    return TunedSVC(n_jobs=1).fit(X, y).predict_set(X_test, COVERAGE)


def mapie(X, y, X_test, is_regression):
    both = pd.get_dummies(pd.concat([X, X_test])).to_numpy(float)
    X, X_test = both[: len(X)], both[len(X) :]
    if is_regression:
        peer = CrossConformalRegressor(LGBMRegressor(**QUIET), COVERAGE, random_state=0)
        return peer.fit_conformalize(X, y).predict_interval(X_test)[1][:, :, 0]
    peer = CrossConformalClassifier(LGBMClassifier(**QUIET), COVERAGE, random_state=0)
    return peer.fit_conformalize(X, y).predict_set(X_test)[1][:, :, 0]


def measure(side, args, name, task, split):
    X, X_test, y, y_test = cut(args.data, name, task, split)
    X_test, y_test = X_test[: args.test_rows], y_test[: args.test_rows]
    found = side(X[: args.rows], y[: args.rows], X_test, task == "regression")
    if task == "regression":
        low, high = found.T
        return [np.mean((low <= y_test) & (y_test <= high)), np.mean(high - low) / y.std()]
    return [found[np.arange(len(found)), y_test].mean(), found.sum(axis=1).mean()]


def summary(name, coverages):
    """`coverages` has the shape (tables, splits)."""
    means = coverages.mean(axis=1)
    of_means, of_runs = (((each >= 0.88) & (each <= 0.93)) for each in (means, coverages))
    ends = f"{means.min():.1%} to {means.max():.1%}"
    print_row(name, f"{means.mean():.1%}", ends, of_means.sum(), f"{of_runs.mean():.0%}")


def main():
    parser = command_line(__doc__)
    parser.add_argument("--rows", type=int, default=2000, help="the most to train on")
    parser.add_argument("--test-rows", type=int, default=2000)
    parser.add_argument("--splits", nargs="+", type=int, default=[6, 7, 8, 9, 10])
    parser.add_argument("--alone", action="store_true", help="leave MAPIE out, which is slower")
    args = parser.parse_args()
    results, sides, table = Results(args.results), [ours] if args.alone else [ours, mapie], []
    tasks = pd.read_csv(args.data / "tabular" / "MANIFEST.tsv", sep="\t", index_col="name").task

    def figures(side, name, split):
        key = f"{side.__name__}|{name}|{split}|{args.rows}|{args.test_rows}"
        return results.get(key, lambda: measure(side, args, name, tasks[name], split))

    print_header("set", *["coverage", "size", "MAPIE's coverage", "MAPIE's size"][: 2 * len(sides)])
    for name in tasks.index:
        table.append([[figures(side, name, split) for split in args.splits] for side in sides])
        print_row(name, *(f"{figure:.3f}" for figure in np.mean(table[-1], axis=1).ravel()))
    coverages, sizes = np.transpose(table, (3, 1, 0, 2))
    print_header(
        "side", "mean coverage", "range", "tables within 88 to 93%", "single splits within"
    )
    for side, own in zip(sides, coverages, strict=True):
        summary(side.__name__, own)
    if not args.alone:
        ratio = geometric_mean(sizes[0].mean(axis=1) / sizes[1].mean(axis=1))
        print(f"\nIn the geometric mean, our sizes are {ratio:.3f} times MAPIE's.")


if __name__ == "__main__":
    main()
