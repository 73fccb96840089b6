import io
import lzma
import pickle
import re

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from sklearn.datasets import load_svmlight_file

from svmtune import SvmtuneWarning
from svmtune.data import libsvm, limits
from svmtune.data.reading import read_data, read_with
from svmtune.data.table import Options

CLEAN = "+1 1:0.5 3:-2\n-1\n-1 2:1e-320 3:40\n"
SAME_AS_CLEAN = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "joined files with boms": CLEAN.replace("\n-1\n", "\n\ufeff-1\n"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16-le without bom": CLEAN.encode("utf-16-le"),
    "utf-16-be without bom": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "lone cr": CLEAN.replace("\n", "\r"),
    "dos end of file": CLEAN + "\x1a",
    "no final newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(" ", "\t"),
    "stray blanks": CLEAN.replace(" ", " \t ").replace("\n", "  \n "),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n\n"),
    "pasted from a document": "+1\u00a01:0.5 3:\u22122\n\u22121\n-1 2:1e-320 3:40\u200b\n",
    "comments": "# caf\xe9 1:2\n+1 1:0.5 3:-2 # 4:1\n-1 #\n-1 2:1e-320 3:40#x",
    "qid": "+1 qid:7 1:0.5 3:-2\n-1 qid:7\n-1 qid:80 2:1e-320 3:40\n",
    "unsorted": "+1 3:-2 1:0.5\n-1\n-1 3:40 2:1e-320\n",
    "written zeros": "+1 1:0.5 2:0 3:-2\n-1 1:-0.0 2:1e-999\n-1 2:1e-320 3:40\n",
    "other spellings": "1.0 01:.5 3:-2.\n-1e0\n-01 2:0.1E-319 3:+4e+1\n",
}


@pytest.fixture(autouse=True, scope="module", params=[0, 2**15], ids=["compiled", "interpreted"])
def _either_way(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(libsvm, "INTERPRETED_BYTES", request.param)
        yield


@pytest.mark.filterwarnings("ignore:.*ignored feature")
@pytest.mark.parametrize("content", [CLEAN, "1 3:1 1:2", "1 0:7 1:2 4:1\n-1 9:1\n1 3:5\n"])
def test_a_small_file_to_predict_gives_the_same_rows_densely(read_text, tmp_path, content):
    (path := tmp_path / "rows").write_text(content)
    training = read_text(CLEAN)
    small = read_with(path, Options(), training, None, is_small=True)
    usual = read_data(path, like=training)
    np.testing.assert_array_equal(small.X, usual.X.toarray(), strict=True)
    np.testing.assert_array_equal(small.y, usual.y, strict=True)


@pytest.mark.parametrize("content", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_an_untidy_file_is_read_as_the_clean_one(read_text, content):
    X, y = read_text(content)
    assert X.shape == (3, 3)
    assert X.indptr.tolist() == [0, 2, 2, 4]
    assert X.indices.tolist() == [0, 2, 1, 2]
    assert X.data.tolist() == [0.5, -2, 1e-320, 40]
    assert y.tolist() == [1, -1, -1]
    assert (X.dtype, X.indices.dtype, X.indptr.dtype) == (np.float64, np.int32, np.int32)


@pytest.mark.parametrize(
    ("line", "token", "problem"),
    [
        ("1 1:nan", "1:nan", "missing or infinite"),
        ("1 1:2 2:-Inf", "2:-Inf", "missing or infinite"),
        ("1 qid:1 3:1 2:1e999 1:1", "2:1e999", "too large"),
        ("1 2:5 2:6", "2:6", "repeats index 2"),
        ("1 2:0 1:1 02:6 # 2:7", "02:6", "repeats index 2"),
        ("1 0.5 0.25", "0.5", "not an index:value entry"),
        ("1,0.5,0.25", "1,0.5,0.25", "not a label"),
        ("END", "END", "stands alone"),
        ("1:2 2:3", "1:2", "no label"),
        ("1 -1:2", "-1:2", "index that is not a whole number"),
        ("1 1.5:2", "1.5:2", "index that is not a whole number"),
        ("1 :2", ":2", "index that is not a whole number"),
        ("1 100000001:2", "100000001:2", "limit of 100,000,000"),
        ("1 18446744073709551617:2", "18446744073709551617:2", "limit of 100,000,000"),
        ("1 1: 2", "1:", "no value"),
        ("1 1:2,5", "1:2,5", "comma"),
        ("1 1:2:3", "1:2:3", "not a number"),
        ("1 1:1_000", "1:1_000", "not a number"),
        ("1 1:.", "1:.", "not a number"),
        ("1 1:1 qid:3", "qid:3", "query id"),
        ("1 qid: 1:1", "qid:", "query id"),
        ("nan 1:1", "nan", "missing label"),
        ("? 1:1", "?", "missing label"),
        ("1e999 1:1", "1e999", "too large"),
        ("1,2 1:1", "1,2", "one label"),
        ("a\x07 1:1", "a\x07", "invisible"),
        ("\x0c", "\x0c", "invisible"),
        ("1 \x0c", "\x0c", "not an index:value entry"),
        (201 * "a" + " 1:1", 40 * "a" + "...", "limit of 200"),
    ],
)
def test_a_fault_is_reported_with_file_line_and_token(read_text, line, token, problem):
    with pytest.raises(ValueError, match=f"data, line 4: {re.escape(repr(token))} .*{problem}"):
        read_text(f"# title\r\n-1 1:1\r\n\r\n{line}\r\n-1 2:1\r\n")


@pytest.mark.parametrize("end", ["1 2", "1 2:", "1 2:-", "1 2:1e", "1 2:1e-", "-"])
def test_a_cut_off_last_line_is_reported_as_one(read_text, end):
    with pytest.raises(ValueError, match=f"line 2: '{end.split()[-1]}' .*may be cut off"):
        read_text(f"1 1:1\n{end}")


@pytest.mark.parametrize("content", ["", "\n \n", "\ufeff", "# only this"])
def test_an_empty_file_is_refused(read_text, content):
    with pytest.raises(ValueError, match="data: the file is empty"):
        read_text(content)


@pytest.mark.parametrize(
    ("content", "resemblance"),
    [
        ('{"rows": [1, 2]}', "JSON"),
        ("<!DOCTYPE html>\n<title>404</title>", "HTML"),
        ("% iris\n@RELATION iris\n", "ARFF"),
        ("svm_type c_svc\nSV\n1 1:1\n", "LIBSVM model"),
        (b"PK\x03\x04\x14\0", "zip archive"),
        (pickle.dumps([1]), "pickle"),
        (bytes(range(256)), "binary"),
        (CLEAN.encode("utf-16")[:-1], "damaged or in an unknown encoding"),
    ],
)
def test_another_kind_of_file_is_told_what_it_looks_like(read_text, content, resemblance):
    with pytest.raises(ValueError, match=f"data[,:] .*{resemblance}"):
        read_text(content)


def test_the_line_limit_is_exact(read_text, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 8)
    assert read_text("1 1:1\n1 1:1234\n1 1:1\n").X.data.tolist() == [1, 1234, 1]
    with pytest.raises(ValueError, match="line 2: longer than the limit"):
        read_text("1 1:1\n1 1:12345\n1 1:1\n")


def test_the_highest_index_is_allowed(read_text):
    assert read_text(f"1 {limits.MAX_FEATURE_INDEX}:1").X.shape == (1, limits.MAX_FEATURE_INDEX)


@given(
    st.builds(
        "{}{}.{}e{}".format,
        st.sampled_from(["", "+", "-"]),
        st.text("0123456789", min_size=1, max_size=18),
        st.text("0123456789", max_size=12),
        st.integers(-30, 30),
    )
)
@example("9007199254740991e22")
@example("9007199254740993e-5")
@example("9007199254740993.0000000000000000001")
@example("1e23")
@example("1.7976931348623157e308")
@example("2.4703282292062328e-324")
@example("0." + 400 * "0" + "1e400")
@example("1e-18446744073709551616")
def test_values_are_rounded_as_python_rounds_them(read_text, number):
    assert read_text(f"1 1:{number}\n").X[0, 0] == float(number)


@given(
    arrays(
        float,
        array_shapes(min_dims=2, max_dims=2),
        elements=st.floats(allow_nan=False, allow_infinity=False),
        fill=st.just(0.0),
    ),
    st.sampled_from([0, 1]),
    st.sampled_from(["\n", "\r\n", " # note\r"]),
    st.randoms(),
)
def test_a_written_matrix_is_read_back_exactly(read_text, matrix, first_index, line_end, random):
    lines = []
    for label, row in enumerate(matrix.tolist()):
        entries = [f"{index}:{value!r}" for index, value in enumerate(row, first_index)]
        random.shuffle(entries)
        lines.append(" ".join([str(label), *entries]))
    X, y = read_text(line_end.join(lines))
    assert np.array_equal(X.toarray(), matrix)
    assert X.nnz == np.count_nonzero(matrix)
    assert y.tolist() == list(range(len(matrix)))


@pytest.mark.filterwarnings("ignore::svmtune.runtime.messages.SvmtuneWarning")
@given(st.lists(st.sampled_from([*"012:: \t\n\r.e-+#,\x0b\x1c\u2003", " 1:1", "qid:"])))
def test_any_text_is_read_or_refused_in_one_line_that_names_the_file(read_text, pieces):
    message = None
    try:
        assert np.isfinite(read_text("".join(pieces)).X.data).all()
    except ValueError as error:
        message = str(error)
    assert message is None or re.fullmatch(r".*data(, line \d+)?: .+", message)


@pytest.mark.parametrize(
    "name",
    [
        "binary/a1a",
        "binary/colon-cancer",
        "binary/svmguide1",
        "binary/svmguide3",
        "binary/w1a",
        "multiclass/svmguide2",
        "regression/mg_scale",
    ],
)
def test_real_files_give_the_same_bits_as_scikit_learn(data_folder, name):
    path = data_folder / f"{name}.xz"
    X, y = read_data(path)
    their_X, their_y = load_svmlight_file(io.BytesIO(lzma.decompress(path.read_bytes())))
    their_X.eliminate_zeros()
    assert X.shape == their_X.shape
    assert np.array_equal(X.indptr, their_X.indptr)
    assert np.array_equal(X.indices, their_X.indices)
    assert X.data.tobytes() == their_X.data.tobytes()
    assert np.array_equal(y, their_y)


def test_a_code_page_is_read_with_a_warning_that_names_it(read_text):
    with pytest.warns(SvmtuneWarning, match="taken for cp1252"):
        assert read_text("café 1:1\nthé 1:2\n".encode("cp1252")).y.tolist() == ["café", "thé"]
