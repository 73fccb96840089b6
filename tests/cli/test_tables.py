import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from svmtune import SVC, load, read_data, save
from tests.estimators.test_raw_tables import reviews

HEADER = ["id", "dose", "ward", "family", "trust", "outcome"]


def patients(count, seed):
    doses = np.random.default_rng(seed).uniform(0, 10, count).round(2).tolist()
    return [
        [row + 1, dose, "AB"[row % 2], f"f{row % 10}", 1 + row % 3, "well" if dose > 5 else "=ill"]
        for row, dose in enumerate(doses)
    ]


def write_csv(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


@pytest.fixture
def clinic(svmtune):
    """The file `clinic.csv`, in which one dose and two outcomes are missing."""
    rows = patients(60, seed=0)
    rows[3][1] = rows[7][-1] = rows[8][-1] = ""
    write_csv("clinic.csv", [HEADER, *rows])


@pytest.mark.parametrize(
    ("name", "target", "least"),
    [
        ("Heart", "AHD", 0.8),
        ("bank", "y", 0.89),
        ("penguins", "species", 0.97),
        ("winequality-red", "quality", 0.58),
    ],
)
def test_public_tables_need_no_option_but_the_target(
    svmtune, facts_of, data_folder, name, target, least
):
    table = data_folder / "tables" / f"{name}.csv"
    facts = facts_of("tune", table, "-o m --target", target)
    assert facts["cv_score"] > least
    predicted = svmtune("predict m", table).stdout.splitlines()
    assert len(predicted) == len(table.read_text().splitlines()) - 1
    assert set(predicted) <= set(facts["labels"])


def test_the_summary_says_what_became_of_each_column_and_row(svmtune, clinic):
    summary = svmtune("train clinic.csv --groups family --weights trust").stdout
    for said in (
        "58 rows, 2 features",
        "skipped 2 rows with no label",
        "outcome, the last column",
        "numbers: dose\n",
        "categories: ward (2)",
        "id: left out",
        "dose: 1 missing, set to the median",
        "family: 10 groups",
        "trust: the rows' weights",
    ):
        assert said in summary
    assert "last column" not in svmtune("train clinic.csv --target outcome").stdout


def test_columns_are_named_with_commas_or_by_repeating_the_option(facts_of, clinic):
    facts = facts_of("train clinic.csv --drop ward,family --drop id --categorical trust")
    roles = [column["role"] for column in facts["columns"]]
    assert roles == ["left out", "number", "left out", "left out", "category", "target"]
    write_csv("commas.csv", [["id", "dose", "ward, wing", *HEADER[3:]], *patients(20, seed=0)])
    dropped = facts_of("train commas.csv --drop", Path('"ward, wing"'))["columns"][2]
    assert dropped["role"] == "left out"


def test_groups_and_weights_reach_the_search(facts_of, clinic):
    facts = facts_of("tune clinic.csv --groups family --weights trust --max-evals 1 -o m")
    data, twin = read_data("clinic.csv", groups="family", weights="trust"), load("m")
    scores = [
        twin.fit(*data, weights, groups).best_score_
        for weights, groups in [
            (data.weights, data.groups),
            (None, data.groups),
            (data.weights, None),
        ]
    ]
    assert facts["cv_score"] == scores[0] not in scores[1:]


def test_every_row_is_predicted_and_only_labelled_ones_are_scored(svmtune, facts_of, clinic):
    svmtune("train clinic.csv --drop family -C 100 -o m")
    rows = [["outcome", "trust", "ward", "dose"], ["well", 1, "A", 9], ["", 1, "B", 1]]
    write_csv("new.csv", [*rows, ["well", 2, "A", 0.5]])
    result = svmtune("predict m new.csv")
    assert result.stdout.split() == ["well", "=ill", "=ill"]
    assert "50.00% on 2 rows" in result.stderr
    facts = facts_of("train clinic.csv --drop family -C 100 --test new.csv")
    assert (facts["test_score"], facts["test_rows"], facts["test_rows_skipped"]) == (0.5, 2, 1)


def test_csv_has_the_models_numbers_and_no_formula(svmtune, clinic):
    svmtune("train clinic.csv --probability -o m")
    model = load("m")
    X = read_data("clinic.csv", like=model).X
    printed = svmtune("predict m clinic.csv --probability --decision-values").stdout
    header, *rows = csv.reader(io.StringIO(printed))
    assert header == ["prediction", "probability_=ill", "probability_well", "decision_well"]
    numbers = np.column_stack([model.predict_proba(X), model.decision_function(X)])
    assert np.array_equal(np.array(rows)[:, 1:].astype(float), numbers)
    svmtune("predict m clinic.csv -o out.csv")
    assert set(Path("out.csv").read_text().split()) == {"prediction", "well", "'=ill"}


def test_probabilities_are_refused_if_the_model_has_none(svmtune, clinic):
    svmtune("train clinic.csv -o m")
    assert "no probabilities" in svmtune("predict m clinic.csv --probability", status=2).stderr


def test_an_ambiguous_table_names_the_flag_that_settles_it(svmtune, facts_of):
    Path("days.tsv").write_text("day\ty\n01/02/2024\ta\n03/04/2024\tb\n05/06/2024\ta\n")
    assert "say which with --dates" in svmtune("train days.tsv", status=2).stderr
    facts = facts_of("train days.tsv --dates day-first --separator tab --header")
    assert facts["columns"][0]["role"] == "date"


def test_training_and_test_rows_may_be_sheets_of_one_workbook(facts_of, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        for name, count in ("old", 40), ("new", 15):
            sheet = book.add_worksheet(name)
            for number, row in enumerate([HEADER, *patients(count, seed=count)]):
                sheet.write_row(number, 0, [str(cell).lstrip("=") for cell in row])
    facts = facts_of("train book.xlsx --sheet old --test book.xlsx --test-sheet new")
    assert (facts["rows"], facts["test_rows"]) == (40, 15)


def test_users_text_is_neither_markup_nor_control_codes(svmtune):
    write_csv("odd.csv", [["id", "[bold]dose[/]", "\x1b[2Jward", *HEADER[3:]], *patients(20, 0)])
    save(SVC().fit([[0], [1]], ["\x1b[31mred", "two\nlines"]), "m")
    Path("rows").write_text("1:0\n1:1\n")
    results = [
        svmtune("train odd.csv"),
        svmtune("inspect m"),
        svmtune("predict m rows"),
        svmtune("train odd.csv --report \x1b[2J -o \x1b[2J", status=2),
    ]
    for result in results:
        assert "\x1b" not in result.output
        assert r"\x1b[" in result.output
    assert "[bold]dose[/]" in results[0].stdout
    assert len(results[2].stdout.splitlines()) == 2


def test_text_goes_through_every_step_of_the_commands(svmtune, facts_of):
    frame, y = reviews(500)
    frame.assign(stars=y)[:300].to_csv("old.csv", index=False)
    frame.assign(stars=y)[300:].to_csv("new.csv", index=False)
    facts = facts_of("tune old.csv --test new.csv --nested --cv 3 --compress -o m")
    assert min(facts["test_score"], facts["nested_score"]) > 0.85
    assert facts_of("predict m new.csv")["score"] == facts["test_score"]
    assert "text: review" in svmtune("inspect m").stdout
    assert facts_of("train old.csv --scale auto --report report.html")["report"]


def test_time_order_follows_the_dates_and_not_the_file(facts_of):
    rng = np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=200, freq="7D")
    frame = pd.DataFrame(
        {"on": days, "x": rng.normal(size=200), "y": rng.normal(size=200).cumsum()}
    )
    frame.to_csv("sorted.csv", index=False)
    frame.sample(frac=1, random_state=0).to_csv("shuffled.csv", index=False)
    in_order, shuffled = (
        facts_of(f"tune {name}.csv --time-order --effort standard")
        for name in ("sorted", "shuffled")
    )
    assert shuffled["cv_score"] == pytest.approx(in_order["cv_score"])
