"""The default search's 90% intervals and sets beside MAPIE's around LightGBM, on real tables.

The tables are those of tabular.py. MAPIE is cross-conformal on five folds, with its default
scores, and LightGBM has its default parameters. A size is an interval's width over the target's
standard deviation, or the number of classes in a set.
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


def measure(side, args, name, task):
    X, X_test, y, y_test = cut(args.data, name, task, 0)
    X_test, y_test = X_test[: args.test_rows], y_test[: args.test_rows]
    found = side(X[: args.rows], y[: args.rows], X_test, task == "regression")
    if task == "regression":
        low, high = found.T
        return [np.mean((low <= y_test) & (y_test <= high)), np.mean(high - low) / y.std()]
    return [found[np.arange(len(found)), y_test].mean(), found.sum(axis=1).mean()]


def main():
    parser = command_line(__doc__)
    parser.add_argument("--rows", type=int, default=2000, help="the most to train on")
    parser.add_argument("--test-rows", type=int, default=2000)
    args = parser.parse_args()
    results, table = Results(args.results), []
    tasks = pd.read_csv(args.data / "tabular" / "MANIFEST.tsv", sep="\t", index_col="name").task
    print_header("set", "coverage", "size", "MAPIE's coverage", "MAPIE's size", "ratio of sizes")
    for name, task in tasks.items():
        own, theirs = (
            results.get(
                f"{side.__name__}|{name}|{args.rows}|{args.test_rows}",
                lambda case=(side, args, name, task): measure(*case),
            )
            for side in (ours, mapie)
        )
        table.append([*own, *theirs, own[1] / theirs[1]])
        print_row(name, *(f"{figure:.3f}" for figure in table[-1]))
    coverages, _, peers, _, ratios = np.transpose(table)
    print(f"\nMean coverage {coverages.mean():.1%}, and MAPIE's {peers.mean():.1%}.")
    print(f"{np.sum((coverages >= 0.88) & (coverages <= 0.93))} sets are between 88% and 93%.")
    print(f"The geometric mean of the ratios is {geometric_mean(ratios):.3f}.")


if __name__ == "__main__":
    main()
