"""`TunedOneClassSVM` beside IsolationForest, on ten labelled sets.

Each set's most common class is taken as clean. Both sides train without labels on up to `--rows`
clean rows with 5% of others mixed in, and the AUC is on new rows of both kinds. The false alarms
are those on new clean rows, after training on the clean rows alone.
"""

import numpy as np
from protocol import command_line, print_header, print_row, read, short
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from svmtune import TunedOneClassSVM

SETS = [
    *(f"unscaled/{name}" for name in ("banknote", "htru2", "mammography", "phoneme", "wilt")),
    *(f"binary/{name}_scale" for name in ("breast-cancer", "diabetes", "ionosphere")),
    *(f"multiclass/{name}_scale" for name in ("satimage", "segment")),
]


def cut(folder, name, most, seed):
    """Clean rows and outliers to train on, and clean rows and outliers to test on."""
    X, y = read(folder, name)
    labels, counts = np.unique(y, return_counts=True)
    rng, is_clean = np.random.default_rng(seed), y == labels[counts.argmax()]
    clean, odd = (rng.permutation(X[side].toarray()) for side in (is_clean, ~is_clean))
    size = min(most, len(clean) // 2)
    return clean[:size], odd[: size // 19], clean[size:][:2000], odd[size // 19 :][:2000]


def measure(folder, name, most, seed):
    clean, odd, new_clean, new_odd = cut(folder, name, most, seed)
    new, is_clean = (
        np.vstack([new_clean, new_odd]),
        np.repeat([1, 0], [len(new_clean), len(new_odd)]),
    )
    areas = [
        roc_auc_score(is_clean, model.fit(np.vstack([clean, odd])).decision_function(new))
        for model in (IsolationForest(random_state=seed), TunedOneClassSVM(n_jobs=1))
    ]
    return *areas, np.mean(TunedOneClassSVM(n_jobs=1).fit(clean).predict(new_clean) < 0)


def main():
    parser = command_line(__doc__)
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3, 4, 5])
    args = parser.parse_args()
    print_header("set", "IsolationForest's AUC", "svmtune's AUC", "false alarms at 5%")
    found = {
        short(name): np.mean([measure(args.data, name, args.rows, seed) for seed in args.seeds], 0)
        for name in SETS
    }
    for name, (theirs, ours, alarms) in (found | {"mean": np.mean([*found.values()], 0)}).items():
        print_row(name, f"{theirs:.3f}", f"{ours:.3f}", f"{alarms:.1%}")


if __name__ == "__main__":
    main()
