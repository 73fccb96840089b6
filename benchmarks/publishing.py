"""How honest `estimate_` is, and how valid and quick the permutation test is.

The truth is the final model's score on new rows: 2,000 or more generated ones, or a table's test
rows. Every side has one thread, and times are processor times. `--only` runs some of the parts.
"""

import itertools
import time

import numpy as np
import pandas as pd
from protocol import command_line, print_header, print_row
from scipy.signal import lfilter
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, permutation_test_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from tabular import cut

from svmtune import TunedSVC, TunedSVR
from svmtune.tuning import estimate

GRID = {"svc__C": 2.0 ** np.arange(-5, 16, 2), "svc__gamma": 2.0 ** np.arange(-15, 4, 2)}


def study(rng, n_subjects, repeats, effect, width=20):
    """Each subject has one label, and rows that scatter around a point of its own."""
    subjects = np.arange(n_subjects).repeat(repeats)
    X = rng.normal(size=(n_subjects, width))[subjects]
    X += rng.normal(0, 0.5, X.shape)
    X[:, :5] += effect * (subjects[:, None] % 2)
    return X, subjects % 2, subjects if repeats > 1 else None


def seconds_of(work):
    began = time.process_time()
    result = work()
    return time.process_time() - began, result


def judged(tuner, X, y, groups, X_new, y_new):
    spent, compute = [], estimate._estimate

    def timed(*arguments):
        seconds, found = seconds_of(lambda: compute(*arguments))
        spent.append(seconds)
        return found

    estimate._estimate = timed
    seconds, found = seconds_of(lambda: tuner.fit(X, y, groups=groups).estimate_)
    estimate._estimate = compute
    truth = tuner.score(X_new, y_new)
    return (
        tuner.best_score_ - truth,
        found.score - truth,
        found.low <= truth <= found.high,
        found.high - found.low,
        spent[0] / (seconds - spent[0]),
    )


def print_judged(name, runs):
    best, ours, covers, width, cost = 100 * np.mean(runs, axis=0)
    cells = f"{best:+.1f}", f"{ours:+.1f}", f"{covers:.0f}%", f"{width:.1f}", f"{cost:.1f}%"
    print_row(name, len(runs), *cells)


def estimates(args):
    print_header("data", "runs", "best_score_", "estimate_", "covered", "width", "time added")
    everything = []
    for kind, (effect, repeats) in enumerate(itertools.product((0, 0.8), (1, 4))):
        runs = []
        for seed in range(args.studies // 4):
            rng = np.random.default_rng([args.seed, kind, seed])
            rows = study(rng, 60 if repeats == 1 else 30, repeats, effect)
            runs.append(judged(TunedSVC(n_jobs=1), *rows, *study(rng, 4000, 1, effect)[:2]))
        name = ("an effect" if effect else "no effect") + ", in groups" * (repeats > 1)
        print_judged(name, runs)
        everything += runs
    print_judged("all studies", everything)


def others(args):
    """Other scores than accuracy, and a series whose features and noise both drift."""
    print_header("data", "runs", "best_score_", "estimate_", "covered", "width", "time added")
    for name in "roc_auc", "balanced_accuracy", "f1", "blocks of time":
        runs = []
        for seed in range(args.studies // 4):
            rng = np.random.default_rng([args.seed, seed])
            if name == "blocks of time":
                drifts = lfilter([1], [1, -0.8], rng.normal(size=(4300, 6)), axis=0)
                X, y = drifts[:, 1:], drifts[:, :3].sum(axis=1)
                tuner = TunedSVR(cv=TimeSeriesSplit(), n_jobs=1)
                runs.append(judged(tuner, X[:300], y[:300], None, X[300:], y[300:]))
            else:
                rows, new = study(rng, 60, 1, 0.8), study(rng, 4000, 1, 0.8)
                runs.append(judged(TunedSVC(scoring=name, n_jobs=1), *rows, *new[:2]))
        print_judged(name, runs)


def tables(args):
    print_header("data", "runs", "best_score_", "estimate_", "covered", "width", "time added")
    tasks = pd.read_csv(args.data / "tabular" / "MANIFEST.tsv", sep="\t", index_col="name").task
    runs = []
    for (name, task), split in itertools.product(tasks.items(), args.splits):
        X, X_test, y, y_test = cut(args.data, name, task, split)
        tuner = (TunedSVR if task == "regression" else TunedSVC)(n_jobs=1)
        runs.append(judged(tuner, X[: args.rows], y[: args.rows], None, X_test, y_test))
    print_judged(f"tables, up to {args.rows:,} rows", runs)


def speed(args):
    X, y, _ = study(np.random.default_rng(0), 100, 1, 0, 5000)
    grid = GridSearchCV(make_pipeline(StandardScaler(), SVC()), GRID)
    # The true labels and one permutation are two searches.
    theirs = seconds_of(lambda: permutation_test_score(grid, X, y, cv=[split(y)], n_permutations=1))
    print_header("search", "seconds for each", "times quicker")
    print_row("GridSearchCV", f"{theirs[0] / 2:.3g}", 1)
    for kernel, count in ("rbf", args.permutations), ("auto", args.permutations // 5):
        tuner = TunedSVC(kernel, n_jobs=1)
        tuner.permutation_test(X, y, None, 2)  # Loads the compiled code.
        each = seconds_of(lambda: tuner.permutation_test(X, y, None, count))[0] / (count + 1)  # noqa: B023
        print_row(f'kernel="{kernel}"', f"{each:.3g}", f"{theirs[0] / 2 / each:.0f}")


def split(y):
    """One outer split, so that each of scikit-learn's permutations is one search, as ours is."""
    return np.arange(2, len(y)), np.arange(2)


def validity(args):
    print_header("null studies", "runs", "p <= 0.05", "p <= 0.25", "p <= 0.5", "mean p")
    for repeats in 1, 3:
        pvalues = np.array(
            [
                TunedSVC("rbf", n_jobs=1, random_state=seed)
                .permutation_test(*study(np.random.default_rng(seed), 30, repeats, 0, 200), 19)
                .pvalue
                for seed in range(args.studies // 2)
            ]
        )
        shares = (f"{np.mean(pvalues <= level):.0%}" for level in (0.05, 0.25, 0.5))
        name = "in groups" if repeats > 1 else "independent rows"
        print_row(name, len(pvalues), *shares, f"{pvalues.mean():.2f}")


def main():
    parts = {part.__name__: part for part in (estimates, others, tables, speed, validity)}
    parser = command_line(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--permutations", type=int, default=999)
    parser.add_argument("--rows", type=int, default=2000, help="the most of a table's to train on")
    parser.add_argument("--splits", nargs="+", type=int, default=[3, 4])
    args = parser.parse_args()
    TunedSVC(effort="thorough").fit(*study(np.random.default_rng(0), 60, 1, 0, 200)[:2])  # Loads.
    for name in args.only:
        parts[name](args)


if __name__ == "__main__":
    main()
