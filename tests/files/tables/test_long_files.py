"""Arrow parses a long file, and must give what the rows' own reader gives, faults included."""

import warnings

import numpy as np
import pandas as pd
import pytest

from svmtune.data import delimited as bulk
from svmtune.data import reading as reader
from svmtune.data import source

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


IN_BULK = {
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
ROW_BY_ROW = {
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


@pytest.mark.parametrize("name", IN_BULK | ROW_BY_ROW)
def test_a_long_file_gives_what_a_short_one_does(read_text, monkeypatch, name):
    content, options = IN_BULK.get(name) or (ROW_BY_ROW[name], {})
    expected, tables, real = outcome(read_text, content, **options), [], bulk.bulk_table
    monkeypatch.setattr(source, "HEAD_BYTES", 2**14)
    monkeypatch.setattr(reader, "SAMPLE_LINES", 100)
    monkeypatch.setattr(
        bulk, "bulk_table", lambda *given: tables.append(real(*given)) or tables[-1]
    )
    assert outcome(read_text, content, **options) == expected
    assert any(tables) == (name in IN_BULK)
