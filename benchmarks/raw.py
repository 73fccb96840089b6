"""The default search beside skrub's encoders and tuned LightGBM, on tables as people keep them.

DATA/raw holds CSV files whose last column is `target`, and a MANIFEST.tsv with each one's `name`
and `task`. Both sides get the frame as pandas reads it and one thread, and times are processor
times. With --scale it times generated reviews and timestamps at two sizes instead.
"""

import time

import numpy as np
import pandas as pd
from protocol import (
    Results,
    command_line,
    geometric_mean,
    in_new_process,
    peak_bytes,
    print_header,
    print_row,
)
from sklearn.metrics import r2_score
from table_peers import tuned_lightgbm
from tabular import cut

from svmtune import TunedSVC, TunedSVR


def encoded_by_skrub(X, X_test):
    from skrub import DatetimeEncoder, StringEncoder, TableVectorizer, ToCategorical

    encoder = TableVectorizer(
        low_cardinality=ToCategorical(),
        high_cardinality=StringEncoder(random_state=0),
        datetime=DatetimeEncoder(add_weekday=True, add_day_of_year=True),
    )
    parts = encoder.fit_transform(X), encoder.transform(X_test)
    return (part.set_axis(range(part.shape[1]), axis=1) for part in parts)  # LightGBM limits names.


def measure(folder, side, name, task, split):
    X, X_test, y, y_test = cut(folder, name, task, split, "raw")
    n_classes, began = 0 if task == "regression" else int(y.max()) + 1, time.process_time()
    if side == "lightgbm":
        X, X_test = encoded_by_skrub(X, X_test)
        found = tuned_lightgbm(X, y, X_test, n_classes)
        found, seconds = found.argmax(axis=1) if n_classes else found, time.process_time() - began
    else:
        model = (TunedSVC if n_classes else TunedSVR)(n_jobs=1).fit(X, y)
        seconds, found = time.process_time() - began, model.predict(X_test)
    score = np.mean(found == y_test) if n_classes else r2_score(y_test, found)
    return {"score": 100 * score, "seconds": seconds}


def reviews(n_rows):
    """Sixty words from a long tail, of which a few lean towards the label."""
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list("abcdefghilmnoprstu"), 6)) for _ in range(30_000)])
    y, drawn = rng.integers(2, size=n_rows), rng.zipf(1.3, (n_rows, 60)) % len(words)
    drawn[:, :4] = rng.integers(100, 300, (n_rows, 4)) + 100 * y[:, None]
    return pd.DataFrame({"review": list(map(" ".join, words[drawn]))}), y


def timestamps(n_rows):
    rng = np.random.default_rng(0)
    when = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(10**8, size=n_rows), unit="s")
    is_busy = (when.hour > 7) & (when.hour < 19) & (when.day_of_week < 5)
    load = rng.normal(size=n_rows)
    return pd.DataFrame({"when": when, "load": load}), is_busy + load / 2 + rng.normal(
        0, 0.3, n_rows
    ) > 0.5


def load_compiled_code():
    for solver in "exact", "low-rank":
        TunedSVC(solver=solver).fit(*timestamps(300))


def at_scale(make, n_rows):
    load_compiled_code()
    X, y = make(n_rows)
    before, began = peak_bytes(), time.perf_counter()
    score = TunedSVC().fit(X, y).best_score_
    return (
        f"{score:.2%}",
        f"{time.perf_counter() - began:.0f} s",
        f"{(peak_bytes() - before) / 1e6:,.0f} MB",
    )


def main():
    parser = command_line(__doc__)
    parser.add_argument("--splits", nargs="+", type=int, default=[0])
    parser.add_argument("--scale", action="store_true")
    args = parser.parse_args()
    if args.scale:
        print_header("table", "rows", "selection score", "time", "memory added")
        for make, sizes in (reviews, (25_000, 100_000)), (timestamps, (250_000, 1_000_000)):
            for size in sizes:
                print_row(make.__name__, f"{size:,}", *in_new_process(at_scale, make, size))
        return
    results, leads, times = Results(args.results), [], []
    tasks = pd.read_csv(args.data / "raw" / "MANIFEST.tsv", sep="\t", index_col="name").task

    def figures(side, name):
        runs = [
            results.get(
                f"{side}|{name}|{k}", lambda k=k: measure(args.data, side, name, tasks[name], k)
            )
            for k in args.splits
        ]
        return pd.DataFrame(runs).mean()

    load_compiled_code()
    print_header("set", "skrub and LightGBM", "svmtune", "lead", "time")
    for name in tasks.index:
        theirs, ours = figures("lightgbm", name), figures("svmtune", name)
        leads.append(ours.score - theirs.score)
        times.append(ours.seconds / theirs.seconds)
        scores = f"{theirs.score:.2f}", f"{ours.score:.2f}"
        print_row(name, *scores, f"{leads[-1]:+.2f}", f"{times[-1]:.2f}")
    print_row("mean", "", "", f"{np.mean(leads):+.2f}", f"{geometric_mean(times):.2f}")


if __name__ == "__main__":
    main()
