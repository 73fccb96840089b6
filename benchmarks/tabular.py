"""The default search beside tuned LightGBM, default CatBoost and xRFM, on real tables.

DATA/tabular holds CSV files whose last column is `target`, and a MANIFEST.tsv with each one's
`name` and `task`. Every side has one thread, and times are processor times.
"""

import time
from functools import partial

import numpy as np
import pandas as pd
from protocol import Results, command_line, geometric_mean, print_header, print_row
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import train_test_split
from table_peers import default_catboost, tuned_lightgbm, tuned_xrfm

from svmtune import TunedSVC, TunedSVR

PEERS = {"lightgbm": tuned_lightgbm, "catboost": default_catboost, "xrfm": tuned_xrfm}
OURS = {
    "default": {},
    "standard": {"effort": "standard"},
    "thorough": {"effort": "thorough"},
    "calibrated": {"probability": True},
}
WHOLE = ["letter", "dry-bean", "income-survey", "pol"]
FIGURES = {"score": np.mean, "seconds": geometric_mean, "log_loss": geometric_mean}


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
        "--sides",
        nargs="+",
        choices=[*PEERS, *OURS],
        default=["lightgbm", "xrfm", "standard", "default", "calibrated"],
        help="CatBoost takes minutes on each table of many classes",
    )
    parser.add_argument("--whole", action="store_true", help="use all rows of four large tables")
    args = parser.parse_args()
    results = Results(args.results)
    tasks = pd.read_csv(args.data / "tabular" / "MANIFEST.tsv", sep="\t", index_col="name").task
    tasks = tasks[WHOLE] if args.whole else tasks
    for side in OURS.keys() & args.sides:  # Loads the compiled code.
        X = np.random.default_rng(0).normal(size=(200, 3))
        TunedSVC(**OURS[side]).fit(X, (X > 0).sum(axis=1))

    runs = pd.DataFrame(
        {"side": side, "name": name}
        | results.get(
            "whole|" * args.whole + f"{side}|{name}|{split}",
            partial(measure, args.data, side, name, task, split, whole=args.whole),
        )
        for side in args.sides
        for name, task in tasks.items()
        for split in args.splits
        if side != "calibrated" or task != "regression"
    )
    for figure, mean in FIGURES.items():
        table = runs.pivot_table(figure, "name", "side", sort=False)
        print_header(figure, *table.columns)
        groups = {f"{task}, mean": tasks.index[tasks == task] for task in tasks.unique()}
        groups = {name: [name] for name in table.index} | groups | {"all, mean": tasks.index}
        for title, names in groups.items():
            own = table.reindex(names).dropna(how="all")
            if len(own):
                print_row(title, *(f"{mean(own[side].dropna()):.4g}" for side in own))


if __name__ == "__main__":
    main()
