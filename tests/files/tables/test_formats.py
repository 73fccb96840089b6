"""Each format of table gives what the same table gives as CSV."""

import io
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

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
