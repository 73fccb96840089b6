"""The default search beside tuned LightGBM, default CatBoost and xRFM, on real tables.

DATA/tabular holds CSV files whose last column is `target`, and a MANIFEST.tsv with each one's
`name` and `task`. Every side has one thread, and times are processor times.
"""

import time

import numpy as np
import pandas as pd
from boosting import default_catboost, tuned_lightgbm, tuned_xrfm
from protocol import Results, command_line, geometric_mean, print_header, print_row
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import train_test_split

from svmtune import TunedSVC, TunedSVR

PEERS = {"lightgbm": tuned_lightgbm, "catboost": default_catboost, "xrfm": tuned_xrfm}
OURS = {
    "default": {},
    "standard": {"effort": "standard"},
    "thorough": {"effort": "thorough"},
    "calibrated": {"probability": True},
}


def cut(folder, name, task, split, suite="tabular", *, whole=False):
    """To train on, 60% of the rows but at most 2,000, or 80% if `whole`. At most 5,000 to test."""
    X = pd.read_csv(folder / suite / f"{name}.csv.xz")
    y = X.pop("target").to_numpy()
    classes = None if task == "regression" else np.unique(y, return_inverse=True)[1]
    size = int(0.8 * len(y)) if whole else min(2000, int(0.6 * len(y)))
    X, X_test, y, y_test = train_test_split(
        X, y if classes is None else classes, train_size=size, stratify=classes, random_state=split
    )
    return X, X_test[:5000], y, y_test[:5000]


def measure(folder, side, name, task, split, *, whole=False):
    X, X_test, y, y_test = cut(folder, name, task, split, whole=whole)
    n_classes = 0 if task == "regression" else int(y.max()) + 1
    began, notes = time.process_time(), {}
    if side in PEERS:
        text = X.select_dtypes(exclude=["number", "bool"])
        types = {column: X[column].astype("category").dtype for column in text}
        found = PEERS[side](X.astype(types), y, X_test.astype(types), n_classes)
        seconds = time.process_time() - began
    else:
        model = (TunedSVC if n_classes else TunedSVR)(n_jobs=1, **OURS[side]).fit(X, y)
        seconds = time.process_time() - began
        found = getattr(model, "predict_proba", model.predict)(X_test)
        notes = {
            "diagnostics": [note.code for note in model.diagnostics_],
            "params": str(model.best_params_),
        }
    if found.ndim == 2:
        notes["log_loss"] = log_loss(y_test, found, labels=range(n_classes))
        found = found.argmax(axis=1)
    score = np.mean(found == y_test) if n_classes else r2_score(y_test, found)
    return {"score": 100 * score, "seconds": seconds, **notes}


def main():
    parser = command_line(__doc__)
    parser.add_argument("--splits", nargs="+", type=int, default=[2, 3, 4])
    parser.add_argument(
        "--only", nargs="+", choices=[*PEERS, *OURS], help="measure these, and print nothing"
    )
    parser.add_argument(
        "--catboost", action="store_true", help="add it, which is slow on many classes"
    )
    args = parser.parse_args()
    results = Results(args.results)
    tasks = pd.read_csv(args.data / "tabular" / "MANIFEST.tsv", sep="\t", index_col="name").task
    for side in (
        OURS if not args.only or set(args.only) & set(OURS) else ()
    ):  # Loads the compiled code.
        TunedSVC(**OURS[side]).fit(np.random.default_rng(0).normal(size=(60, 3)), [0, 1] * 30)

    def figure(side, name, key="score"):
        runs = (
            results.get(
                f"{side}|{name}|{split}",
                lambda split=split: measure(args.data, side, name, tasks[name], split),
            )
            for split in args.splits
        )
        return np.mean([run[key] for run in runs])

    with_classes = tasks.index[tasks != "regression"]
    if args.only:
        for side in args.only:
            for name in with_classes if side == "calibrated" else tasks.index:
                figure(side, name)
        return

    sides = ["lightgbm", *["catboost"] * args.catboost, "standard", "thorough", "default"]
    scores = pd.DataFrame(
        {side: {name: figure(side, name) for name in tasks.index} for side in sides}
    )
    times = {
        name: figure("default", name, "seconds") / figure("lightgbm", name, "seconds")
        for name in tasks.index
    }
    losses = {
        name: figure("calibrated", name, "log_loss") / figure("lightgbm", name, "log_loss")
        for name in with_classes
    }
    print_header("set", *sides, "lead", "time", "log loss")
    leads = scores.default - scores.lightgbm
    groups = {name: [name] for name in tasks.index}
    groups |= {f"{task}, mean": tasks.index[tasks == task] for task in tasks.unique()}
    for title, names in (groups | {"all, mean": tasks.index}).items():
        own_losses = [losses[name] for name in names if name in losses]
        print_row(
            title,
            *(f"{score:.2f}" for score in scores.loc[names].mean()),
            f"{leads[names].mean():+.2f}",
            f"{geometric_mean(times[name] for name in names):.2f}",
            f"{geometric_mean(own_losses):.2f}" if own_losses else "",
        )
    print(f"\nThe default is ahead of LightGBM on {(leads > 0).sum()} of {len(leads)} sets.")
    for side in "default", "thorough":
        ratios = (
            figure(side, n, "seconds") / figure("standard", n, "seconds") for n in tasks.index
        )
        print(
            f"The {side} search takes {geometric_mean(ratios):.1f} times the standard one's time."
        )


if __name__ == "__main__":
    main()
