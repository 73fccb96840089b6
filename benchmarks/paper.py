"""Rerun Benatti and Pedroso's experiment, and write its table, profiles and CSV file into docs/.

    python benchmarks/paper.py DATA [--state FOLDER] [--without NAME...]

DATA holds the LIBSVM data page's two-class files. Every evaluation is kept in the state folder, so
the same command goes on from wherever it stopped. It needs PyNomadBBO.
"""

import argparse
import sys
from pathlib import Path

from paper_report import write_report
from paper_runs import LEFT_OUT, read_problems, run_settings

DOCS = Path(__file__).parents[1] / "docs"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--state", type=Path, default=Path("build/paper"))
    parser.add_argument("--without", nargs="+", default=[], help="problems to leave out")
    arguments = parser.parse_args()

    problems = read_problems(arguments.data, LEFT_OUT | set(arguments.without))
    answers = {}
    for count, problem in enumerate(problems, 1):
        print(f"[{count}/{len(problems)}] {problem.name}", file=sys.stderr)
        for setting, found in run_settings(problem, arguments.state / "evaluations").items():
            answers.setdefault(setting, []).extend(found)
    write_report(problems, answers, DOCS)


if __name__ == "__main__":
    main()
