"""Each format of table gives what the same table gives as CSV."""

import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from svmtune import SvmtuneWarning, read_data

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
    ("pattern", "day"), [('"dd/MM/yyyy"', "01/02/1970"), ("yyyyMMdd", "19700201")]
)
def test_arff_dates_are_read_as_declared(read_text, pattern, day):
    head = f"@relation r\n@attribute on date {pattern}\n@attribute y {{0,1}}\n@data\n"
    assert read_text(f"{head}{day},0\n?,1\n").X.tolist() == [[31], [31]]


def test_options_outrank_what_arff_declares(read_text):
    head = "@relation r\n@attribute a {1,2,3}\n@attribute y {0,1}\n@attribute n real\n@data\n"
    data = read_text(head + "1,0,7\n3,1,8\n", numeric="1", drop="n")
    assert (data.X.tolist(), data.y.tolist()) == ([[1], [3]], [0, 1])


@pytest.mark.parametrize(
    ("row", "problem"), [("many,Oslo,ill", "not valid ARFF"), ("1,Oslo,ill,{2}", ".*`weights`")]
)
def test_a_faulty_row_of_arff_has_its_line(read_text, row, problem):
    with pytest.raises(ValueError, match=f"line 8: {problem}"):
        read_text(f"{HEAD}1,Oslo,ill\n{row}\n")


def test_an_attribute_that_keel_does_not_list_as_an_input_is_named(read_text):
    with pytest.warns(SvmtuneWarning, match="@inputs lacks 'town'"):
        data = read_text(KEEL.replace("mass, town\n@outputs", "mass\n @outputs town,"))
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
