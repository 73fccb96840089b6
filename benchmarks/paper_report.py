"""What paper.py writes: the table of docs/paper.md, its profiles and the results by problem."""

import csv
import math
import re
from dataclasses import replace
from typing import NamedTuple

from matplotlib.figure import Figure
from paper_runs import READINGS, Setting, max_steps

from svmtune.plots import plot_performance_profile
from svmtune.reports.study.verdict import GRID_AXIS, judge, summarise


class Published(NamedTuple):
    most_efficient: float
    solved: float
    tau: float
    evaluations_saved: float


PUBLISHED = {
    "grid": Published(0.088, 0.912, 112.1, 0.0),
    "coordinate": Published(0.471, 0.706, 1.3, 0.981),
    "mads": Published(0.471, 0.824, 2.7, 0.979),
}
# A verdict depends on the rivals, so NOMAD is judged in our MADS's place and not beside it.
THIRD_METHODS = {"mads": "our MADS", "nomad": "NOMAD"}
HEADINGS = (
    *("theta1", "method", "most efficient", "solved", "at tau", "evaluations saved"),
    *("fails on ac", "fails on vs", "ends outside the box", "solved if confined"),
    "unfinished solves",
)


def write_report(problems, answers, docs):
    """`answers` has, for each `Setting`, every method's answer on every problem."""
    page, table = docs / "paper.md", markdown(table_rows(answers))
    filled = re.sub(
        r"(?s)(<!-- table -->\n).*?(<!-- end -->)",
        lambda marks: f"{marks[1]}{table}\n{marks[2]}",
        page.read_text(encoding="utf-8"),
    )
    page.write_text(filled, encoding="utf-8")
    write_results(problems, answers, docs / "paper-results.csv")
    draw_profiles(answers, docs / "images" / "paper-profiles.png")


def judged_with(method, answers):
    """The results of the three methods that `method` is judged among."""
    absent = "mads" if method == "nomad" else "nomad"
    return judge([answer for answer in answers if answer.method != absent])


def results_of(method, answers):
    return [result for result in judged_with(method, answers) if result["method"] == method]


def summary_of(method, answers):
    (own,) = (each for each in summarise(judged_with(method, answers)) if each.method == method)
    return own


def table_rows(answers):
    def figures(own):
        shares = own.most_efficient, own.solved
        return [*map("{:.1%}".format, shares), f"{own.tau:.1f}", f"{own.evaluations_saved:.1%}"]

    def failures(method, answers, **ignored):
        """By one half of the rule, with the other half's figure made the same for all."""
        levelled = [replace(answer, **ignored) for answer in answers]
        return sum(not result["solved"] for result in results_of(method, levelled))

    rows = [["the paper", method, *figures(own)] for method, own in PUBLISHED.items()]
    for theta1 in READINGS:
        free, confined = (answers[Setting(theta1, confined)] for confined in (False, True))
        for method in (*PUBLISHED, "nomad"):
            own = [answer for answer in free if answer.method == method]
            unfinished = sum(answer.inexact for answer in own)
            rows.append(
                [
                    theta1,
                    method,
                    *figures(summary_of(method, free)),
                    failures(method, free, sv_rate=1.0),
                    failures(method, free, accuracy=1.0),
                    sum(map(is_outside_the_box, own)),
                    f"{summary_of(method, confined).solved:.1%}",
                    f"{unfinished:,} of {sum(answer.evaluations for answer in own):,}",
                ]
            )
    return rows


def is_outside_the_box(answer):
    return max(abs(math.log2(answer.C)), abs(math.log2(answer.gamma))) > GRID_AXIS[-1]


def markdown(rows):
    rule = ["---", "---", *["--:"] * (len(HEADINGS) - 2)]
    padded = ([*row, *[""] * (len(HEADINGS) - len(row))] for row in (HEADINGS, rule, *rows))
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in padded)


def write_results(problems, answers, path):
    by_name = {problem.name: problem for problem in problems}
    rows = [
        {
            "problem": result["problem"],
            "training_rows": len(by_name[result["problem"]].y),
            "max_steps": max_steps(by_name[result["problem"]]),
            **setting._asdict(),
            "method": method,
            "evaluations": result["evaluations"],
            "unfinished": result["inexact"],
            "ac": f"{100 * result['accuracy']:.2f}",
            "vs": f"{100 * result['sv_rate']:.2f}",
            "log2_C": f"{math.log2(result['C']):.1f}",
            "log2_gamma": f"{math.log2(result['gamma']):.1f}",
            "solved": result["solved"] if setting.theta1 in READINGS else "",
        }
        for setting, found in answers.items()
        for method in dict.fromkeys(answer.method for answer in found)
        for result in results_of(method, found)
    ]
    rows.sort(key=lambda row: list(by_name).index(row["problem"]))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def draw_profiles(answers, path):
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    panels = figure.subplots(len(THIRD_METHODS), len(READINGS), sharey=True)
    for axes, (third, name) in zip(panels, THIRD_METHODS.items(), strict=True):
        for ax, theta1 in zip(axes, READINGS, strict=True):
            plot_performance_profile(judged_with(third, answers[Setting(theta1, False)]), ax=ax)
            # The paper states only two points of each profile: at tau = 1, and at its top.
            for line, own, shape in zip(ax.get_lines(), PUBLISHED.values(), "osD", strict=True):
                look = {"marker": shape, "color": line.get_color(), "s": 70, "facecolors": "none"}
                ends = (1, own.tau), (own.most_efficient, own.solved)
                ax.scatter(*ends, clip_on=False, zorder=3, **look)
            ax.get_legend().set_loc((0.78, 0.03))
            ax.set(title=f"theta1 = {theta1}, with {name}", xlim=(1, 256))
    figure.savefig(path, dpi=100)
