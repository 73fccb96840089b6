import csv
import math
from dataclasses import asdict

import pytest

from svmtune.cli.compare import results_csv, summary_rows
from svmtune.reports.study.verdict import (
    Answer,
    judge,
    performance_ratios,
    summarise,
)


def answer(problem="p", method="m", evaluations=10, accuracy=0.8, sv_rate=0.15):
    return Answer(problem, method, evaluations, accuracy, sv_rate, 1.0, 1.0, 0)


@pytest.mark.parametrize(
    ("accuracy", "sv_rate", "solved"),
    [(0.76, 0.18, True), (0.759, 0.15, False), (0.8, 0.181, False)],
)
def test_an_answer_may_lose_5_percent_of_accuracy_and_have_20_percent_more_vectors(
    accuracy, sv_rate, solved
):
    elsewhere = answer("other", accuracy=1.0, sv_rate=0.01)
    results = judge([answer(), answer(accuracy=accuracy, sv_rate=sv_rate), elsewhere])
    assert [result["solved"] for result in results] == [True, solved, True]


RESULTS = judge(
    [
        *(answer("tie", "a", 20), answer("tie", "b", 20), answer("tie", "c", accuracy=0.1)),
        *(answer("gap", "a", 20), answer("gap", "b", 50), answer("gap", "c", accuracy=0.1)),
        *(answer("none", "a", 20, 0.9, 0.9), answer("none", "b", 20, 0.5, 0.1)),
        answer("none", "c", accuracy=0.1),
    ]
)


def test_ratios_are_to_the_cheapest_method_that_solved_the_problem():
    assert performance_ratios(RESULTS) == {
        "a": [1, 1, math.inf],
        "b": [1, 2.5, math.inf],
        "c": [math.inf] * 3,
    }


def test_the_summary_counts_ties_for_both_and_unsolved_problems_for_none():
    assert summary_rows(list(map(asdict, summarise(RESULTS)))) == [
        ["", "a", "b", "c"],
        ["Most efficient", "66.7%", "33.3%", "0.0%"],
        ["Solved", "66.7%", "66.7%", "0.0%"],
        ["Reached at tau", "1.0", "2.5", "-"],
        ["Mean evaluations", "20.0", "30.0", "10.0"],
        ["Saved against the grid", "98.8%", "98.2%", "99.4%"],
    ]


@pytest.mark.parametrize(
    ("results", "message"),
    [(RESULTS[:-1], "no result of c on none"), (RESULTS * 2, "two results of a on tie")],
)
def test_missing_and_repeated_results_are_refused(results, message):
    with pytest.raises(ValueError, match=message):
        performance_ratios(results)


def test_no_name_reaches_a_spreadsheet_as_a_formula():
    formulas, plain = ["=1+1", "+1", "-x", "@A1", "\t=1"], ['a,"b";=c', "café"]
    text = results_csv(judge([answer(name) for name in formulas + plain])).decode()
    rows = list(csv.DictReader(text.splitlines()))
    assert [row["problem"] for row in rows] == [f"'{name}" for name in formulas] + plain
    assert rows[0]["accuracy"] == "0.8"
