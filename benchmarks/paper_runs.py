"""The problems of paper.py, and every run that it makes on one of them."""

import warnings
from dataclasses import replace
from typing import NamedTuple

from paper_nomad import Nomad

from svmtune import Psi, SvmtuneWarning, read_data
from svmtune.reports.study.problem import HeldOutProblem, pair_files
from svmtune.reports.study.protocol import Study, run_problem

# Second versions of a problem, and a set five times the size of any other.
LEFT_OUT = {"breast-cancer", "splice_scale", "skin_nonskin"}
READINGS = (10, 0.1)

# A step costs more on more rows. Both numbers were set by the cost of the run alone.
MOST_STEPS, MOST_STEPS_TIMES_ROWS = 300_000, 5_000_000_000
# Fixed, because it sets the size of the solver's blocks and so the last digits of a solution.
MEMORY_LIMIT = "7GB"


class Setting(NamedTuple):
    theta1: float
    confined: bool


SETTINGS = [Setting(theta1, confined) for confined in (False, True) for theta1 in READINGS]
ACCURACY_ALONE = Setting(0, confined=True)
"""The grid's best point under psi0, which shows what each reading gives up."""


def read_problems(folder, left_out):
    warnings.simplefilter("ignore", SvmtuneWarning)  # The page discloses what they say.
    pairs = [pair for pair in pair_files(sorted(folder.iterdir())) if pair.name not in left_out]
    problems = [HeldOutProblem.read(pair, read_data, seed=0) for pair in pairs]
    return sorted(problems, key=lambda problem: len(problem.y))


def max_steps(problem):
    return min(MOST_STEPS, MOST_STEPS_TIMES_ROWS // len(problem.y))


def run_settings(problem, folder, n_jobs=None):
    """The problem's answers in each setting. Only what `folder` lacks is trained."""
    study = Study(
        folder, Psi(0), memory_limit=MEMORY_LIMIT, n_jobs=n_jobs, max_steps=max_steps(problem)
    )
    answers = {ACCURACY_ALONE: run_problem(problem, replace(study, methods=("grid",)))}
    for setting in SETTINGS:
        own = replace(study, merit=Psi(1, theta1=setting.theta1), confined=setting.confined)
        answers[setting] = run_problem(problem, own, peers={"nomad": Nomad()})
    return answers
