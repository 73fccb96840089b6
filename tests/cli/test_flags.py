import pytest

from svmtune.cli.console import in_flags


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ('Scale them (scale="auto") or not.', "Scale them (--scale auto) or not."),
        ("within time_budget=0.5 s, at tol=1e-05.", "within --time-budget 0.5 s, at --tol 1e-05."),
        (
            "tune_threshold goes with probability=True.",
            "--tune-threshold goes with --probability.",
        ),
        ("cv must be at least 2", "--cv must be at least 2"),
        ("a.csv: `drop` names 'x'", "a.csv: --drop names 'x'"),
        (
            "Mercer's rule fails, so kernel=\"rbf\" is safer's",
            "Mercer's rule fails, so --kernel rbf is safer's",
        ),
        ("Try subsample=None", "Try --subsample none"),
    ],
)
def test_parameters_become_flags(message, reworded):
    assert in_flags(message) == reworded


@pytest.mark.parametrize(
    "message",
    [
        "the column 'time_budget' has 'C=1' and '`drop`'",
        "cannot read runs/C=1/class_weight.csv",
        "time_budget.csv, line 2",
        "--start takes pairs such as C=8,gamma=0.1; got '5'.",
        "The best gamma is at the end of its range, so the kernel must be wrong.",
    ],
)
def test_prose_and_users_text_are_left_alone(message):
    assert in_flags(message) == message
