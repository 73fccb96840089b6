"""Arrow splits a long file, which must give what a short one does, faults included."""

import warnings

import numpy as np
import pandas as pd
import pytest

from svmtune.data import delimited, rows

rng, N = np.random.default_rng(0), 1500
FRAME = pd.DataFrame(
    {
        "id": np.arange(N) + 1,
        "x": np.where(rng.random(N) < 0.1, np.nan, rng.normal(size=N)),
        "price": rng.integers(1000, 9999, N) / 1000,
        "count": rng.integers(-5, 500, N),
        "on": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 10**8, N), "s"),
        "town": rng.choice(["Köln, Mitte", "Oslo", "", "new\N{NO-BREAK SPACE}town"], N),
        "code": rng.choice(["007", "010"], N),
        "y": rng.choice(["+1", "-1"], N),
    }
)
CLEAN = FRAME.to_csv(index=False)
LINES = CLEAN.splitlines(keepends=True)
WHOLE = "n;y\n" + 3000 * "120;a\n75;b\n"


def with_line(line):
    return "".join([*LINES[:900], line, *LINES[900:]])


CASES = {
    "clean": (CLEAN, {}),
    "title, crlf and blank end": (
        "\ufeffSurvey\r\n\r\n" + CLEAN.replace("\n", "\r\n") + "\r\n",
        {},
    ),
    "european": (FRAME.to_csv(index=False, sep=";", decimal=",").encode("cp1252"), {}),
    "utf-16": (CLEAN.encode("utf-16"), {}),
    "no header": (FRAME.drop(columns="town").to_csv(index=False, header=False), {}),
    "named": (CLEAN, {"categorical": "code", "groups": "count", "weights": "price"}),
    "regression with gaps": (CLEAN, {"target": "x"}),
    "whole target": (CLEAN, {"target": "count"}),
    "whole numbers": (WHOLE, {}),
    "nan as C prints it": (with_line("9,-nan(ind),1,1,2020-01-01,Oslo,007,-1\n"), {}),
    "hour alone": (with_line("9,1,1,1,2020-01-01T10,Oslo,007,-1\n"), {}),
    "stray unit": (CLEAN.replace(",010,", ",10 kg,") + "9,1,1,1,2020-01-01,Oslo,1 lb,-1\n", {}),
}
IRREGULAR = {
    "comment": with_line("# a remark\n"),
    "blank": with_line(",,,,,,,\n"),
    "header again": with_line(LINES[0]),
    "word": with_line("9,many,1,1,2020-01-01,Oslo,007,-1\n"),
    "hexadecimal": WHOLE + "0x1F;a\n5;b\n",
    "decimals or thousands": WHOLE + "1.234;a\n5;b\n",
    "infinite": with_line("9,inf,1,1,2020-01-01,Oslo,007,-1\n"),
    "open quote": with_line('9,1,1,1,2020-01-01,"Oslo,007,-1\n'),
    "last row of gaps": CLEAN + "NA,NA,,,,,,\n",
    "footnote": CLEAN + "Source: the clinic\n",
    "padded footnote": CLEAN + ",,,,,,,\nSource: the clinic,,,,,,,\n",
    "padded comment": with_line("#remark,,,,,,,\n"),
    "quoted comment": with_line('"#a, b",,,,,,,\n'),
    "quoted header again": with_line('"' + LINES[0].strip().replace(",", '", "') + '"\n'),
    "empty lines": CLEAN.replace("\n", "\n\n"),
    "blank with spaces": with_line(", , , , , , , \n"),
    "total": WHOLE.replace("n;y", "k;n;y").replace("\n1", "\n3;1").replace("\n7", "\n5;7")
    + "Total;585000;\n",
    "no total": "k;n;y\n" + 3000 * "p;120;a\nq;75;b\n" + "Total;3;a\n",
    "short row": with_line("9,1,1\n"),
    "long row": with_line("9,1,1,1,2020-01-01,Oslo,007,-1,5\n"),
    "spare separator": with_line("9,1,1,1,2020-01-01,Bern,007,-1,\n"),
    "cell past the names": "n;y\n" + 1500 * "1;a;\n2;b;\n" + "3;a;4\n" + 50 * "1;a;\n",
    "line break, then a fault": with_line(
        '9,1,1,1,2020-01-01,"Os\n\nlo",007,-1\n# "a\nb"\n9,many,1,1,2020-01-01,Oslo,007,-1\n'
    ),
    "open quote at the end": WHOLE + '5;"a\n' + 100 * "6;b\n",
    "padding": WHOLE.replace(";", " ; "),
    "padded quotes": with_line('9,1,1,1,2020-01-01, "Oslo",007, -1\n'),
    "aligned": WHOLE.replace(";", " \t ").replace("\n", "\n  "),
    "spaces for a cell": '"n" k y\n' + 900 * "1 5 a\n2 7 b\n" + "1  a\n" + 900 * "1 5 a\n2 7 b\n",
    "names of rows": '"n" "y"\n' + "".join(f'"r{k}" {k % 7} "{k % 2}"\n' for k in range(2000)),
    "other gaps": with_line("9,NA,-,?,NULL,NA,007,-1\n"),
}


def outcome(read_text, content, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            data = read_text(content, **options)
            again = read_text(content, like=data)
        except ValueError as error:
            return str(error)
    arrays = (data.X, data.y, data.groups, data.weights, again.X, again.y)
    lists = [None if each is None else (each.tolist(), each.dtype) for each in arrays]
    return lists, data.layout, data.notes, [str(each.message) for each in caught]


@pytest.mark.parametrize("name", CASES | IRREGULAR)
def test_a_long_file_gives_what_a_short_one_does(read_text, monkeypatch, name):
    content, options = CASES.get(name) or (IRREGULAR[name], {})
    expected = outcome(read_text, content, **options)
    monkeypatch.setattr(delimited, "LONG_BYTES", 2**14)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**14)
    assert outcome(read_text, content, **options) == expected


@pytest.mark.parametrize("name", ["comment", "blank", "header again", "footnote", "total"])
def test_a_row_that_is_not_data_leaves_the_others_to_arrow(read_text, monkeypatch, name):
    n_rows, table_of_rows = [], rows._rectangle
    monkeypatch.setattr(delimited, "LONG_BYTES", 2**14)
    monkeypatch.setattr(
        rows, "_rectangle", lambda *given: n_rows.append(len(given[1])) or table_of_rows(*given)
    )
    outcome(read_text, IRREGULAR[name])
    assert max(n_rows) < N / 5
