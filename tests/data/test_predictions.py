import csv
import io

import openpyxl
import pytest

from svmtune.data.writing import table_bytes


def predictions_csv(labels, scores=None):
    return table_bytes({"prediction": labels} | (scores or {}), ".csv").decode()


def test_scores_follow_the_label_at_full_precision():
    text = predictions_csv(["a, b", "c"], {"decision": [-0.1 - 0.2, 1e-30]})
    assert text == 'prediction,decision\n"a, b",-0.30000000000000004\nc,1e-30\n'


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+2", "@SUM(A1)", " =A1", "\tx", "-"])
def test_a_formula_stays_text_as_a_label_and_as_a_name(text):
    rows = list(csv.reader(predictions_csv([text], {text: [1.0]}).splitlines()))
    assert rows == [["prediction", f"'{text}"], [f"'{text}", "1.0"]]


@pytest.mark.parametrize("number", ["-1", "+1", "-2.5e-07"])
def test_a_signed_number_stays_a_number(number):
    assert predictions_csv([number]) == f"prediction\n{number}\n"


def test_scores_of_another_length_are_refused():
    with pytest.raises(ValueError, match="shorter"):
        predictions_csv(["a", "b"], {"decision": [1.0]})


def test_a_sheet_has_an_infinite_score_as_text():
    content = table_bytes({"high": [float("inf"), 1.5]}, ".xlsx")
    assert list(openpyxl.load_workbook(io.BytesIO(content)).active.values)[1:] == [("inf",), (1.5,)]
