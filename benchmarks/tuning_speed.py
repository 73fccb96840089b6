"""The time to a tuned model, beside GridSearchCV, scikit-learn-intelex and Optuna."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from protocol import LARGER, Results, command_line, geometric_mean, print_header, print_row, short
from tuners import measure

# Each column is a peer's time over ours.
RATIOS = {
    "grid": ("grid", "standard"),
    "intelex": ("intelex", "standard"),
    "optuna": ("optuna", "standard"),
    "same-points": ("grid", "our grid"),
    "default": ("grid", "default"),
}

DRAWN = {
    "standard": ("svmtune, standard", "tab:blue"),
    "default": ("svmtune", "tab:blue"),
    "untuned": ("SVC, untuned", "0.35"),
    "lightgbm": ("LightGBM, untuned", "0.35"),
    "optuna": ("Optuna", "0.35"),
    "grid": ("GridSearchCV", "0.35"),
}


def draw(results, folder, names, path):
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    ax = figure.subplots()
    for tuner, (label, colour) in DRAWN.items():
        runs = [measure(results, folder, tuner, name) for name in names]
        seconds = geometric_mean(run["seconds"] for run in runs)
        score = 100 * np.mean([run["score"] for run in runs])
        ax.scatter(seconds, score, s=60, color=colour)
        look = {"textcoords": "offset points", "ha": "center", "color": colour}
        ax.annotate(label, (seconds, score), (0, 8), **look)
    ax.set(xscale="log", xlabel="seconds to a fitted model", ylabel="test accuracy, %")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.margins(0.12)
    ax.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def main():
    parser = command_line(__doc__)
    parser.add_argument("--sets", nargs="+", default=LARGER, help="such as binary/a1a")
    parser.add_argument("--against", nargs="+", choices=RATIOS, default=list(RATIOS))
    parser.add_argument("--picture", type=Path, help="draw score against time in this file")
    args = parser.parse_args()
    results, ratios = Results(args.results), {column: [] for column in args.against}

    print_header("set", "standard", *args.against)
    for name in args.sets:

        def seconds(tuner, name=name):
            return measure(results, args.data, tuner, name)["seconds"]

        cells = []
        for column in args.against:
            theirs, ours = map(seconds, RATIOS[column])
            ratios[column].append(theirs / ours)
            cells.append(f"{theirs:.1f} s, {theirs / ours:.0f}x")
        print_row(short(name), f"{seconds('standard'):.3f} s", *cells)
    print_row("geometric mean", "", *(f"{geometric_mean(each):.0f}x" for each in ratios.values()))
    if args.picture:
        draw(results, args.data, args.sets, args.picture)


if __name__ == "__main__":
    main()
