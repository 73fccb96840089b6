"""Each format of table gives what the same table gives as CSV."""

import datetime
import gzip
import io
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from svmtune import read_data

FRAME = pd.DataFrame(
    {
        "body mass": [0.5, None, 2.5, 0.0],
        "town": ["Oslo", "San José", "Bern", "Oslo"],
        "y": ["ill", "well", "ill", "well"],
    }
)
X = [[0.5, 0, 1, 0], [0.5, 0, 0, 1], [2.5, 1, 0, 0], [0, 0, 1, 0]]
HEAD = """% A comment
@RELATION 'the survey'
@ATTRIBUTE 'body mass'\tREAL
@attribute town {Oslo, 'San José', Bern}
@attribute y {ill,well}
@DATA
"""
KEEL = """@relation survey
@attribute y{ill, well}
@attribute mass real[0.0, 2.5]
@attribute town {Oslo, SanJose, Bern}
@inputs mass, town
@outputs y
@data
ill, 0.5, Oslo
well, <null>, SanJose
ill, 2.5, Bern
well, 0, Oslo
"""


def written(write):
    write(content := io.BytesIO())
    return content.getvalue()


def zipped(content):
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("survey/data.csv", FRAME.to_csv(index=False))
        archive.writestr("survey/README.txt", "About")
        archive.writestr("__MACOSX/._data.csv", "")


FORMATS = {
    "arff": HEAD + "0.5,Oslo,ill\n?,'San José',well\n2.5,Bern,ill\n0,Oslo,well\n",
    "sparse arff": HEAD + "{0 0.5}\n{0 ?, 1 'San José', 2 well}\n{0 2.5, 1 Bern}\n{2 well}\n",
    "keel": KEEL,
    "parquet": written(FRAME.set_axis([7, 3, 9, 1]).to_parquet),
    "feather": written(FRAME.to_feather),
    "polars' feather": written(pl.from_pandas(FRAME).write_ipc),
    "ods": written(lambda file: FRAME.to_excel(file, engine="odf", index=False)),
    "zip": written(zipped),
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_gives_the_table(read_text, name):
    data = read_text(FORMATS[name])
    assert (data.X.tolist(), data.y.tolist()) == (X, FRAME.y.tolist())
    assert read_text(FORMATS[name], like=data).X.tolist() == X


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, pd.DataFrame.convert_dtypes]
)
def test_a_frame_gives_the_table(convert):
    data = read_data(convert(FRAME))
    assert (data.X.tolist(), data.y.tolist()) == (X, FRAME.y.tolist())


def test_arff_says_which_numbers_are_categories_and_which_text_is_a_date(read_text):
    head = (
        '@relation r\n@attribute a {1,2,3}\n@attribute on date "yyyy-MM-dd"\n@attribute y {0,1}\n'
    )
    data = read_text(head + "@data\n1,1970-01-02,0\n2,1970-01-03,1\n3,?,1\n")
    assert (data.X.tolist(), data.y.tolist()) == (
        [[1, 0, 0, 1], [0, 1, 0, 2], [0, 0, 1, 1.5]],
        [0, 1, 1],
    )


def test_a_fault_in_arff_is_named(read_text):
    with pytest.raises(ValueError, match=r"not valid ARFF .*50%"):
        read_text(HEAD + "0.5,'50%',ill\n")


MATRIX, LABELS = np.array([[0.5, 7], [1.5, 3], [4, 3]]), np.array([1, 0, 1])


@pytest.mark.parametrize(
    "write",
    [
        lambda file: np.save(file, np.column_stack([MATRIX, LABELS]).astype(">f4")),
        lambda file: np.save(file, np.rec.fromarrays([*MATRIX.T, LABELS], names="a,b,y")),
        lambda file: np.savez_compressed(file, target=LABELS, data=MATRIX),
        lambda file: np.savez(file, a=MATRIX[:, 0], b=MATRIX[:, 1], y=LABELS),
    ],
)
def test_numpys_files_give_the_table(read_text, write):
    data = read_text(written(write))
    assert (data.X.tolist(), data.y.tolist()) == (MATRIX.tolist(), LABELS.tolist())


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (written(lambda file: np.save(file, MATRIX.astype(object))), "could run code"),
        (written(lambda file: np.savez(file, X=MATRIX, other=MATRIX)), "a matrix and its labels"),
        (written(FRAME.to_pickle), "load it yourself"),
        (FORMATS["parquet"][:-20], "cannot be read as a table in Parquet"),
    ],
    ids=["objects", "two matrices", "pickle", "cut off"],
)
def test_what_is_refused_is_told_what_to_do(read_text, content, advice):
    with pytest.raises(ValueError, match=advice):
        read_text(content)


def test_arff_may_have_comments_and_escapes_anywhere(read_text):
    data = read_text(
        "@relation r\n@attribute 'it\\'s' real % in cm\n@attribute b {'5 %', 'is real'} % two\n"
        "@attribute y {a, A}\n@data\n1,'5 %',a % first\n4,'is real',A\n"
    )
    assert data.feature_names == ("it's", "b=is real")
    assert (data.X.tolist(), data.y.tolist()) == ([[1, 0], [4, 1]], ["a", "A"])


@pytest.mark.parametrize(
    ("pattern", "day"),
    [
        ('"dd/MM/yyyy"', "01/02/1970"),
        ("yyyyMMdd", "19700201"),
        ('"MM.dd.yyyy H:mm"', "'02.01.1970 0:00'"),
        ("\"EEE, d MMM yy 'at' h a\"", "'Sun, 1 Feb 70 at 12 AM'"),
        (r"'yyyy-DDD\'T\'HH:mm:ss.SSSXXX'", "1970-032T02:00:00.000+02:00"),
        ("MM/dd", "02/01"),
    ],
)
def test_arff_dates_are_read_as_declared(read_text, pattern, day):
    head = f"@relation r\n@attribute on date {pattern}\n@attribute y {{0,1}}\n@data\n"
    assert read_text(f"{head}{day},0\n?,1\n").X.tolist() == [[31], [31]]


def test_options_outrank_what_arff_declares(read_text):
    head = "@relation r\n@attribute a {1,2,3}\n@attribute y {0,1}\n@attribute n real\n@data\n"
    data = read_text(head + "1,0,7\n3,1,8\n", numeric="1", drop="n")
    assert (data.X.tolist(), data.y.tolist()) == ([[1], [3]], [0, 1])


@pytest.mark.parametrize(
    ("row", "problem"), [("many,Oslo,ill", "not valid ARFF"), ("1,Oslo,ill,{-2}", ".*not a weight")]
)
def test_a_faulty_row_of_arff_has_its_line(read_text, row, problem):
    with pytest.raises(ValueError, match=f"line 8: {problem}"):
        read_text(f"{HEAD}1,Oslo,ill\n{row}\n")


def test_an_attribute_that_keel_does_not_list_as_an_input_is_left_out(read_text):
    content = KEEL.replace("mass, town\n@outputs", "mass\n @outputs town,")
    assert len(read_text(content, categorical="town").feature_names) == 4
    data = read_text(content)
    assert data.feature_names == ("mass",)
    assert data.y.tolist() == FRAME.y.tolist()


@pytest.mark.parametrize("save", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
def test_a_saved_index_is_not_the_target(read_text, save):
    data = read_text(written(lambda file: save(FRAME.set_index("town"), file)))
    assert (data.feature_names[0], data.y.tolist()) == ("town=Bern", FRAME.y.tolist())


def test_labels_as_wide_as_their_matrix_are_told_by_name(read_text):
    data = read_text(written(lambda file: np.savez(file, y=LABELS[:, None], X=MATRIX[:, :1])))
    assert data.y.tolist() == LABELS.tolist()


def archive_of(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def test_a_zip_archives_table_is_told_from_its_notes(read_text):
    array = written(lambda file: np.save(file, MATRIX))
    assert read_text(archive_of({"a.npy": array, "README": "About"})).y.tolist() == [7, 3, 3]
    table = FRAME.to_csv(index=False)
    assert read_text(archive_of({"licenses.csv": table, "LICENSE.txt": ""})).X.tolist() == X
    with pytest.raises(ValueError, match=r"'a\.csv\.gz'; unpack it"):
        read_text(archive_of({"a.csv.gz": gzip.compress(table.encode())}))


def arff_of(first, last, *rows):
    return "\n".join(
        ["@relation r", f"@attribute x {first}", f"@attribute y {last}", "@data", *rows]
    )


@pytest.mark.parametrize(
    ("declared", "problem"),
    [
        ("date yyyy-ww", "line 2: 'ww' in the date format 'yyyy-ww' is not supported"),
        ("date yyyy-MM-dd", "line 5: '01.02.2024' is not a date in the declared format"),
        ("{}", "line 2: the attribute's list of values is empty"),
        ("{" + ",".join(f"v{k}" for k in range(60)), "line 2: .* does not end in '}'"),
    ],
)
def test_a_faulty_declaration_of_arff_is_refused(read_text, declared, problem):
    with pytest.raises(ValueError, match=problem):
        read_text(arff_of(declared, "{a,b}", "01.02.2024,a"))


def test_a_long_nominal_list_may_have_values_that_lack_their_quotes(read_text):
    towns = "{" + "".join(f"t{k}, " for k in range(60)) + "'a, b', O'Hare, New York}"
    rows = "'New York',a", "'a, b',b", '"O\'Hare",a', "{1 b}"
    data = read_text(arff_of(towns, "{a,b}", *rows))
    assert data.feature_names == ("x=New York", "x=O'Hare", "x=a, b", "x=t0")


def test_declared_classes_that_are_one_number_stay_apart(read_text):
    content = arff_of("real", "{1,01,1.0}", "5,1", "7,01", "9,1.0")
    data = read_text(content)
    assert data.y.tolist() == read_text(content, like=data).y.tolist() == ["1", "01", "1.0"]


def test_a_row_of_arff_may_end_in_its_weight(read_text):
    content = arff_of("real", "{a,b}", "5,a,{2}", "6,?,{9}", "7,b", "{0 8, 1 b}, { 0.5 }")
    data = read_text(content)
    assert (data.X.ravel().tolist(), data.weights.tolist()) == ([5, 7, 8], [2, 1, 0.5])
    assert read_text(content, like=data).weights.tolist() == [2, 9, 1, 0.5]


def test_int96_dates_do_not_wrap_round(read_text):
    days = [datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1)]
    table = pa.table({"until": days, "y": ["a", "b"]})
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    data = read_text(written(lambda file: parquet.write_table(table, file, **options)))
    assert data.X.ravel().tolist() == [(day - datetime.datetime(1970, 1, 1)).days for day in days]


@pytest.mark.skipif(not hasattr(pa, "decimal32"), reason="They came with Arrow 19.")
@pytest.mark.parametrize("write", [parquet.write_table, feather.write_feather])
@pytest.mark.parametrize("kind", ["decimal32", "decimal64"])
def test_narrow_decimals_are_numbers(read_text, write, kind):
    prices = pa.array([Decimal("1.250"), None, Decimal("-3.750")], getattr(pa, kind)(6, 3))
    data = read_text(written(lambda file: write(pa.table({"x": prices, "y": [0, 1, 0]}), file)))
    assert data.X.ravel().tolist() == [1.25, -1.25, -3.75]


def test_text_that_is_stored_as_bytes_is_text(read_text):
    table = pa.table({"town": [b"Bern", "Köln".encode()], "n": [b"7", b"2.5"], "y": [b"p", b"e"]})
    data = read_text(written(lambda file: parquet.write_table(table, file)))
    assert data.feature_names == ("town=Köln", "n")
    assert (data.X.tolist(), data.y.tolist()) == ([[0, 7], [1, 2.5]], ["p", "e"])


@pytest.mark.parametrize("kind", [datetime.datetime, pd.Timestamp])
def test_times_among_dates_are_kept(kind):
    moments = pd.Series([datetime.date(1970, 1, 2), kind(1970, 1, 3, 12), None], dtype=object)
    data = read_data(pd.DataFrame({"on": moments, "y": [0, 1, 0]}))
    assert data.X.ravel().tolist() == [1, 2.5, 1.75]


def test_a_categorical_of_numbers_stays_one_in_parquet(read_text):
    frame = pd.DataFrame({"zone": pd.Categorical([10, 20, 30]), "y": [0, 1, 0]})
    assert read_text(written(frame.to_parquet)).feature_names == read_data(frame).feature_names


def test_each_chunk_may_have_its_own_dictionary():
    codes = pa.array([0, 99], pa.int8())
    levels = ([*(f"{letter}{k}" for k in range(99)), None] for letter in "pq")
    chunks = pa.chunked_array([pa.DictionaryArray.from_arrays(codes, one) for one in levels])
    data = read_data(pa.table({"x": chunks, "y": [0, 1, 0, 1]}))
    assert data.X.tolist() == np.eye(3)[[0, 2, 1, 2]].tolist()


def test_a_time_that_python_cannot_hold_may_name_a_group():
    days = pa.array([0, 4 * 10**11, 0], pa.timestamp("s"))
    data = read_data(pa.table({"day": days, "x": [5, 3, 8], "y": [0, 1, 0]}), groups="day")
    assert data.groups[0] == data.groups[2] != data.groups[1]


def test_a_parquet_file_of_too_many_cells_is_refused_unread(read_text, monkeypatch):
    monkeypatch.setattr("svmtune.data.limits.MAX_CELLS", 10)
    monkeypatch.delattr(parquet.ParquetFile, "read")
    with pytest.raises(ValueError, match="limit of 10 cells"):
        read_text(FORMATS["parquet"])
