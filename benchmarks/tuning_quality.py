"""Test scores, support vectors and times of each effort's search, beside a grid's."""

import numpy as np
from protocol import (
    LARGER,
    MULTICLASS,
    REGRESSION,
    SMALLER,
    Results,
    command_line,
    geometric_mean,
    print_header,
    print_row,
    short,
)
from tuners import measure

from svmtune import TunedSVC, read_data

# The sets, our tuner, its peer, and how far under the peer's score a set may always be.
SUITES = {
    "standard": (LARGER + SMALLER, "standard", "grid", 0.02),
    "default": (LARGER + SMALLER, "default", "grid", 0.01),
    "thorough": (LARGER + SMALLER, "thorough", "grid", 0.01),
    "madelon": (["binary/madelon"], "default", "grid", 0.01),
    "multiclass": (MULTICLASS, "standard", "grid", 0.02),
    "regression": (REGRESSION, "standard regression", "regression grid", 0.02),
}


def compare(results, folder, suite, n_splits):
    """Scores and support vectors are means over the splits. Times are those of the first."""
    names, tuner, peer, allowance = SUITES[suite]
    print_header("set", "grid", "svmtune", "difference", "support vectors", "speed")
    gains, sizes, speeds, losers = [], [], [], []
    for name in names:
        theirs, ours = (
            [measure(results, folder, each, name, split) for split in range(n_splits)]
            for each in (peer, tuner)
        )
        their_score, our_score = (
            np.mean([run["score"] for run in runs]) for runs in (theirs, ours)
        )
        gains.append(our_score - their_score)
        sizes.append(
            geometric_mean(a["vectors"] / b["vectors"] for a, b in zip(ours, theirs, strict=True))
        )
        speeds.append(theirs[0]["seconds"] / ours[0]["seconds"])
        error = (
            0
            if name in REGRESSION
            else np.sqrt(their_score * (1 - their_score) / ours[0]["test_rows"])
        )
        if -gains[-1] > max(allowance, 2 * error):
            losers.append(short(name))
        print_row(
            short(name),
            f"{100 * their_score:.2f}",
            f"{100 * our_score:.2f}",
            f"{100 * gains[-1]:+.2f}",
            f"{sizes[-1]:.2f}",
            f"{speeds[-1]:.0f}x",
        )
    print_row(
        "mean",
        "",
        "",
        f"{100 * np.mean(gains):+.2f}",
        f"{geometric_mean(sizes):.2f}",
        f"{geometric_mean(speeds):.0f}x",
    )
    print_row(
        "median",
        "",
        "",
        f"{100 * np.median(gains):+.2f}",
        f"{np.median(sizes):.2f}",
        f"{np.median(speeds):.0f}x",
    )
    print(
        f"\nUnder the grid by more than {100 * allowance:g} points and two standard errors: "
        f"{', '.join(losers) or 'none'}"
    )


def official_splits(folder):
    print_header("set", "standard", "auto")
    for name in "binary/madelon", "binary/splice":
        train = read_data(folder / f"{name}.xz")
        test = read_data(folder / f"{name}.t.xz", like=train)
        scores = (
            TunedSVC(effort=effort).fit(*train).score(*test) for effort in ("standard", "auto")
        )
        print_row(short(name), *(f"{100 * score:.2f}" for score in scores))


def main():
    parser = command_line(__doc__)
    parser.add_argument("suite", choices=[*SUITES, "official"])
    parser.add_argument("--splits", type=int, default=3)
    args = parser.parse_args()
    if args.suite == "official":
        official_splits(args.data)
    else:
        compare(Results(args.results), args.data, args.suite, args.splits)


if __name__ == "__main__":
    main()
