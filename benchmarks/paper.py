"""Rerun Benatti and Pedroso's experiment, and write its tables and profiles into docs/paper.md.

Usage: python benchmarks/paper.py DATA [--state FOLDER] [--minutes M]

DATA holds the LIBSVM data page's two-class files. The small problems are run in full. The large
ones get M minutes: direct searches first, then the grid from the smallest up. Every evaluation is
kept in the state folder, so the same command goes on from wherever it stopped.
"""

import argparse
import re
import sys
import time
import warnings
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean, median

import joblib
from matplotlib.figure import Figure

from svmtune import Psi, SvmtuneWarning, read_data
from svmtune.memory import resolve_limit
from svmtune.plots import plot_performance_profile
from svmtune.study.pairing import pair_files
from svmtune.study.problem import HeldOutProblem
from svmtune.study.protocol import GRID_AXIS, PAPER_METHODS, Study, run_problem
from svmtune.study.tables import summary_rows
from svmtune.study.verdict import judge, summarise

DOCS = Path(__file__).parents[1] / "docs"
# Second versions of a problem, and a set five times the size of any other.
LEFT_OUT = {"breast-cancer", "splice_scale", "skin_nonskin"}
MOST_SMALL_ROWS = 5000
READINGS = (10, 0.1)
# Of the minutes, so that one hard search cannot keep all the later ones from starting.
SHARE_A_SEARCH = 0.1

PUBLISHED = {
    "Most efficient": ("8.8%", "47.1%", "47.1%"),
    "Solved": ("91.2%", "70.6%", "82.4%"),
    "Reached at tau": ("112.1", "1.3", "2.7"),
    "Saved against the grid": ("0.0%", "98.1%", "97.9%"),
}
# The paper's profile is known only at its ends: (tau, share solved) at tau = 1 and at the top.
PUBLISHED_ENDS = [
    [(1, float(first[:-1]) / 100), (float(tau), float(last[:-1]) / 100)]
    for first, last, tau in zip(*list(PUBLISHED.values())[:3], strict=True)
]


class OutOfTime(Exception):
    pass


def read_problems(folder):
    warnings.simplefilter("ignore", SvmtuneWarning)  # The page discloses what they say.
    pairs = [pair for pair in pair_files(sorted(folder.iterdir())) if pair.name not in LEFT_OUT]
    problems = [HeldOutProblem.read(pair, read_data, seed=0) for pair in pairs]
    return sorted(problems, key=lambda problem: len(problem.y))


def run_all(problems, study):
    return [answer for problem in problems for answer in run_problem(problem, study)]


def run_large(problems, study, seconds):
    """The answers that are stored or that can be had in time, by (problem, method)."""
    deadline, answers = time.monotonic() + seconds, {}

    def attempt(problem, method, study, allowance):
        own_deadline = min(deadline, time.monotonic() + allowance)

        def stop_when_late():
            if time.monotonic() >= own_deadline:
                raise OutOfTime

        with suppress(OutOfTime):
            alone = replace(study, methods=(method,))
            found = run_problem(problem, alone, stop_when_late, guard=stop_when_late)
            (answers[problem.name, method],) = found

    # A search spends most of its time on one thread, so each core takes its own.
    cores = joblib.cpu_count()
    on_one_core = replace(study, n_jobs=1, memory_limit=resolve_limit(None) // cores)
    joblib.Parallel(cores, require="sharedmem", batch_size=1)(
        joblib.delayed(attempt)(problem, method, on_one_core, SHARE_A_SEARCH * seconds)
        for problem in problems
        for method in ("coordinate", "mads")
    )
    for problem in problems:
        attempt(problem, "grid", study, seconds)
    return answers


def markdown(rows):
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    return "\n".join([lines[0], "|---" + "|--:" * (len(rows[0]) - 1) + "|", *lines[1:]])


def beside_the_paper(results):
    (_, *methods), *rows = summary_rows(summarise(results))
    table = [["", *(f"{method}{whose}" for method in methods for whose in ("", " (paper)"))]]
    for name, *ours in rows:
        pairs = zip(ours, PUBLISHED.get(name, ("",) * len(ours)), strict=True)
        table.append([name, *(cell for pair in pairs for cell in pair)])
    return markdown(table)


def is_outside_grid(result):
    low, high = 2 ** GRID_AXIS[0], 2 ** GRID_AXIS[-1]
    return not (low <= result["C"] <= high and low <= result["gamma"] <= high)


def causes(answers_by_reading):
    """Which half of the success rule each failure broke, and where the answers lie."""
    heading = ["theta1", "method", "failed", "on accuracy", "on support vectors"]
    table = [
        [*heading, "answers outside the grid", "mean accuracy", "mean rate", "unsolved points"]
    ]
    for theta1, answers in answers_by_reading.items():
        results = judge(answers)
        by_accuracy = judge([replace(answer, sv_rate=1.0) for answer in answers])
        by_support = judge([replace(answer, accuracy=1.0) for answer in answers])
        for method in PAPER_METHODS:
            own = [result for result in results if result["method"] == method]
            failures = (
                sum(not result["solved"] for result in judged if result["method"] == method)
                for judged in (results, by_accuracy, by_support)
            )
            table.append(
                [
                    theta1,
                    method,
                    *failures,
                    sum(map(is_outside_grid, own)),
                    f"{fmean(result['accuracy'] for result in own):.1%}",
                    f"{fmean(result['sv_rate'] for result in own):.1%}",
                    f"{sum(r['inexact'] for r in own):,} of {sum(r['evaluations'] for r in own):,}",
                ]
            )
    return markdown(table)


def confined(problems, study):
    """A control: the same runs, with the direct searches kept inside the grid's box."""
    table = [["theta1", "", *PAPER_METHODS]]
    for theta1 in READINGS:
        boxed = replace(study, merit=Psi(1, theta1=theta1), reach=GRID_AXIS[-1])
        _, *rows = summary_rows(summarise(judge(run_all(problems, boxed))))
        table += [[theta1, *row] for row in rows[:4]]
    return markdown(table)


def merit_comparison(problems, study):
    """The grid's best point under each merit. The grid is stored, so this trains nothing."""
    merits = {"psi0": Psi(0)} | {
        f"psi{number}, theta = {theta}": Psi(number, theta1=theta, theta2=theta)
        for theta in READINGS
        for number in range(1, 5)
    }
    best = {
        name: run_all(problems, replace(study, merit=merit, methods=("grid",)))
        for name, merit in merits.items()
    }
    losses = ["median loss", "worst loss", "within 1 point of psi0"]
    table = [["merit", "mean accuracy", "mean rate", *losses]]
    for name, answers in best.items():
        lost = [100 * (a.accuracy - b.accuracy) for a, b in zip(best["psi0"], answers, strict=True)]
        table.append(
            [
                name,
                f"{fmean(answer.accuracy for answer in answers):.1%}",
                f"{fmean(answer.sv_rate for answer in answers):.1%}",
                f"{median(lost):.1f}",
                f"{max(lost):.1f}",
                f"{sum(loss <= 1 for loss in lost)} of {len(lost)}",
            ]
        )
    return markdown(table)


def by_problem(problems, results):
    found = {(result["problem"], result["method"]): result for result in results}

    def cell(result):
        if result is None:
            return "missing"
        text = f"{100 * result['accuracy']:.1f} / {100 * result['sv_rate']:.1f}"
        text += f" / {result['evaluations']}" * (result["method"] != "grid")
        return text if result.get("solved", True) else f"~~{text}~~"

    rows = [
        [name, f"{size:,}", *(cell(found.get((name, method))) for method in PAPER_METHODS)]
        for name, size in ((problem.name, len(problem.y)) for problem in problems)
    ]
    return markdown([["problem", "training rows", *PAPER_METHODS], *rows])


def draw_profiles(results_by_reading, path):
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    axes = figure.subplots(1, len(results_by_reading), sharey=True)
    for ax, (theta1, results) in zip(axes, results_by_reading.items(), strict=True):
        plot_performance_profile(results, ax=ax)
        for line, ends, shape in zip(ax.get_lines(), PUBLISHED_ENDS, "osD", strict=True):
            look = {"marker": shape, "color": line.get_color(), "s": 70, "facecolors": "none"}
            ax.scatter(*zip(*ends, strict=True), clip_on=False, zorder=3, **look)
        ax.get_legend().set_loc((0.42, 0.2))
        ax.set(title=f"theta1 = {theta1}: our lines, the paper's markers", xlim=(1, 256))
    figure.savefig(path, dpi=100)


def fill_in(page, tables):
    """Replace what stands between <!-- NAME --> and <!-- end --> with that table."""

    def filled(match):
        return f"<!-- {match[1]} -->\n{tables[match[1]]}\n<!-- end -->"

    text = page.read_text(encoding="utf-8")
    page.write_text(re.sub(r"<!-- (.+?) -->\n(?s:.*?)<!-- end -->", filled, text), encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--state", type=Path, default=Path("build/paper"))
    parser.add_argument("--minutes", type=float, default=90, help="for the large problems")
    arguments = parser.parse_args()

    problems = read_problems(arguments.data)
    small = [problem for problem in problems if len(problem.y) <= MOST_SMALL_ROWS]
    large = problems[len(small) :]
    study = Study(arguments.state / "evaluations", Psi(1))
    answers = {
        theta1: run_all(small, replace(study, merit=Psi(1, theta1=theta1))) for theta1 in READINGS
    }
    print(f"The {len(small)} small problems are done.", file=sys.stderr)
    of_large = run_large(large, study, 60 * arguments.minutes)

    # A verdict needs all three answers, since each is held against the others.
    whole = {p.name for p in large if all((p.name, method) in of_large for method in PAPER_METHODS)}
    judged = judge([answer for answer in of_large.values() if answer.problem in whole])
    partial = [asdict(answer) for answer in of_large.values() if answer.problem not in whole]
    results = {theta1: judge(own) for theta1, own in answers.items()}

    tables = {
        "confined": confined(small, study),
        "causes": causes(answers),
        "merits": merit_comparison(small, study),
        "large problems": by_problem(large, judged + partial),
    }
    for theta1, own in results.items():
        tables[f"summary {theta1}"] = beside_the_paper(own)
        tables[f"problems {theta1}"] = by_problem(small, own)
    fill_in(DOCS / "paper.md", tables)
    draw_profiles(results, DOCS / "images" / "paper-profiles.png")
    print(
        f"{len(of_large)} of the large problems' {len(large) * len(PAPER_METHODS)} runs are done."
    )


if __name__ == "__main__":
    main()
