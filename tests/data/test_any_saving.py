"""However a table is saved, it gives the same numbers."""

import csv
import gzip
import io
import lzma
import re
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from svmtune import read_data

pytestmark = pytest.mark.filterwarnings("ignore:.*taken for cp1252")

NAMES = ["größe", "net sum", "town", "class"]
TOWNS = ["Århus", "Köln, Mitte", "San José"]
ROW = st.tuples(
    st.integers(-(10**9), 10**9).map(lambda cents: cents / 100),
    st.integers(-(10**7), 10**7) | st.none(),
    st.sampled_from(TOWNS),
    st.sampled_from(["ill", "très bien"]),
)
EVERY_CATEGORY = [
    (0.5, 20, TOWNS[0], "ill"),
    (1.5, 30, TOWNS[1], "très bien"),
    (2.5, 40, TOWNS[2], "ill"),
]
TABLES = st.lists(ROW, max_size=6).filter(lambda rows: sum(row[1] is None for row in rows) < 3)
TABLES = TABLES.map(lambda rows: rows + 2 * EVERY_CATEGORY)
STYLES = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t"),
        "decimal": st.sampled_from(".,"),
        "thousands": st.sampled_from(["", "mark", "\N{NO-BREAK SPACE}"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "top": st.sampled_from([[], [NAMES], [["Survey, 2024"], [], NAMES]]),
        "missing": st.sampled_from(["", "NA", "n/a", "?", "-", "NULL", "#N/A"]),
        "padding": st.sampled_from(["", " "]),
        "case": st.sampled_from([str, str.upper]),
        "gap": st.sampled_from([[], [[]], [4 * [""]]]),
        "pack": st.sampled_from([bytes, gzip.compress, lambda b: lzma.compress(b, preset=0)]),
    }
)


def saved(rows, style):
    other = ",."[style["decimal"] == ","]
    marks = {".": style["decimal"], ",": style["thousands"].replace("mark", other)}

    def written(value):
        if isinstance(value, str):
            return style["padding"] + style["case"](value) + style["padding"]
        return style["missing"] if value is None else f"{value:,}".translate(str.maketrans(marks))

    text = io.StringIO()
    writer = csv.writer(
        text,
        delimiter=style["separator"],
        quoting=style["quoting"],
        lineterminator=style["newline"],
    )
    for row in [*style["top"], rows[0], *style["gap"], *rows[1:]]:
        writer.writerow(map(written, row))
    return style["pack"](text.getvalue().encode(style["encoding"]))


def features(rows):
    median = np.median([row[1] for row in rows if row[1] is not None])
    return [
        [size, median if net is None else net, *(town == each for each in sorted(TOWNS))]
        for size, net, town, _ in rows
    ]


@settings(max_examples=150)
@given(TABLES, STYLES)
def test_a_table_saved_in_any_style_gives_the_clean_result(read_text, rows, style):
    data = read_text(saved(rows, style))
    assert data.X.tolist() == features(rows)
    assert data.y.tolist() == [style["case"](row[3]) for row in rows]


@settings(max_examples=100)
@given(TABLES, STYLES)
def test_a_table_saved_in_any_style_suits_a_model_of_the_clean_one(read_text, rows, style):
    train = read_data(pd.DataFrame(rows, columns=NAMES))
    data = read_text(saved(rows, style | {"top": style["top"] or [NAMES]}), like=train)
    assert len(data.y) == len(rows) + (style["gap"] == [4 * [""]])
    data = data.labelled()
    assert (data.X.tolist(), data.y.tolist()) == (features(rows), [row[3] for row in rows])


@settings(max_examples=20)
@given(TABLES)
def test_a_workbook_gives_the_clean_result(read_text, workbook, rows):
    assert read_text(workbook(one=[["Survey"], [], NAMES, *rows])).X.tolist() == features(rows)


PIECES = ["x", "y", "id", "1", "0", "2.5", "1,234", "-", "NA", "5%", "$", "Total", "# ", "é", '"']
PIECES += ["1/2/2020", "true", "1e999", ",", ",", ",", ";", "\t", " ", "\n", "\n", "\n"]


@settings(max_examples=250)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.booleans())
def test_any_text_gives_finite_numbers_or_a_message_that_names_the_file(read_text, text, is_new):
    like = read_text("x,y\n1,a\n2,b\n") if is_new else None
    with warnings.catch_warnings(action="ignore"):
        try:
            data = read_text(text, like=like)
        except ValueError as error:
            is_sound = re.match(r".*[/\\]data[,:] ", str(error))
        else:
            is_sound = np.isfinite(data.X.sum())
    assert is_sound


@pytest.mark.parametrize(
    ("name", "target", "separator", "shape"),
    [
        ("Heart", "AHD", ",", (303, 19)),
        ("bank", "y", ";", (4521, 48)),
        ("penguins", "sex", ",", (333, 11)),
        ("winequality-red", "quality", ";", (1599, 11)),
    ],
)
def test_a_public_table_agrees_with_pandas(data_folder, name, target, separator, shape):
    path = data_folder / "tables" / f"{name}.csv"
    data, frame = read_data(path, target), pd.read_csv(path, sep=separator)
    labelled = frame.dropna(subset=target)
    assert (data.X.shape, data.y.tolist()) == (shape, labelled[target].tolist())
    for feature, values in zip(data.feature_names, data.X.T, strict=True):
        name, _, category = feature.partition("=")
        column = labelled[name.removesuffix(" is missing")]
        if name.endswith(" is missing"):
            assert np.array_equal(values, column.isna())
        else:
            expected = column == category if category else column.fillna(column.median())
            assert np.array_equal(values, expected)
    for source in (path, frame):
        again = read_data(source, like=data)
        assert again.X.shape[0] == len(frame)
        assert np.array_equal(again.labelled().X, data.X)


def test_plain_text_needs_none_of_the_heavy_libraries(tmp_path):
    (tmp_path / "table").write_text("x,y\n1,a\n2,b\n")
    script = "import sys, svmtune; svmtune.read_data('table'); print(*sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
    )
    assert {b"pandas", b"python_calamine"}.isdisjoint(run.stdout.split())
