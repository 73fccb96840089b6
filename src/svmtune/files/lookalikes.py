"""What a file is, judged by how it begins: to choose its reader, or to word its refusal."""

import re

SAMPLE_BYTES = 2**14
SAMPLE_LINES = 50

WORKBOOK = rb"PK\x03\x04|\xd0\xcf\x11\xe0"
LIBSVM_ROW = rb"([^\s,;]+[ \t]+)?((\d+|qid):[^\s,;:]*([ \t]+|$))+\d*"  # The sample may cut it.
# Loose enough for a row with a bad label or value, but not for a CSV row with a time of day.
FAULTY_LIBSVM_ROW = rb"(([^\s,;]+|[+-]?[\d,]+)[ \t]+)?(\d+|qid):[^\s,;:]*(,\d*)?(\s|$)"
TABLE_HEADER = rb"[^:]*[,;\t][^:]*"

UNPACK, CONVERT = "unpack it first", "save its table as CSV or Parquet"
BINARY_SIGNATURES = {
    WORKBOOK: f"a zip archive or an Excel workbook; {UNPACK}, or {CONVERT}",
    rb"\x28\xb5\x2f\xfd": f"a Zstandard archive; {UNPACK}",
    rb"7z\xbc\xaf": f"a 7-Zip archive; {UNPACK}",
    rb"Rar!\x1a": f"a RAR archive; {UNPACK}",
    rb"(?s).{257}ustar": f"a tar archive; {UNPACK}",
    rb"\x80[\x02-\x05]": f"a Python pickle, which could run code; load it yourself and {CONVERT}",
    rb"\x89HDF": f"an HDF5 file; {CONVERT}",
    rb"MATLAB \d": f"a MATLAB file; {CONVERT}",
    rb"SQLite format 3": f"an SQLite database; {CONVERT}",
    rb"RD[AX][23]\n|X\n\0\0\0": f"one of R's data files; {CONVERT}",
    rb"\$FL[23]|<stata_dta>": f"an SPSS or Stata file; {CONVERT}",
    rb"%PDF-": f"a PDF document; {CONVERT}",
}
TYPED_FORMATS = {rb"PAR1\x15": "Parquet", rb"ARROW1\0|FEA1": "Feather", rb"\x93NUMPY": "npy"}
ARFF = re.compile(rb"(?i)(\s*(%.*)?\n)*+\s*@relation\b")
TEXT_SIGNATURES = {
    rb"\Asvm_type ": "a LIBSVM model; name the data file here",
    rb"\Aversion https://git-lfs": "a Git LFS pointer; fetch the file with git lfs pull",
    rb"\A\s*<[!?a-zA-Z]": f"HTML or XML; download the raw file, or {CONVERT}",
    rb'\A\s*(\{\s*"|\[\s*[\[{])': f"JSON; {CONVERT}",
}


def binary_lookalike(content: bytes) -> str | None:
    """The binary format that the content begins like, if any, and what to do with it."""
    return next(
        (kind for start, kind in BINARY_SIGNATURES.items() if re.match(start, content)), None
    )


def text_lookalike(content: bytes) -> str | None:
    """The text format that the content resembles, if that is one which is not data to read."""
    sample = content[:SAMPLE_BYTES]
    return next((kind for mark, kind in TEXT_SIGNATURES.items() if re.search(mark, sample)), None)


def typed_format(head: bytes) -> str | None:
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        return "workbook"
    return next((kind for start, kind in TYPED_FORMATS.items() if re.match(start, head)), None)


def is_table(content: bytes, *, expected: bool) -> bool:
    """Whether text is a table rather than LIBSVM data.

    Lines of one word each could be either a column or bare labels, and are what is `expected`.
    """
    uncommented = (line.partition(b"#")[0].strip() for line in content[:SAMPLE_BYTES].splitlines())
    lines = [line for line in uncommented if line][:SAMPLE_LINES]
    divided = [line for line in lines if re.search(rb"[,;|:\t ]", line)]
    if not divided:
        return expected and bool(lines)
    if text_lookalike(content):
        return False
    if 2 * sum(bool(re.fullmatch(LIBSVM_ROW, line)) for line in divided) >= len(divided):
        return False
    if re.fullmatch(TABLE_HEADER, divided[0]):
        return True
    if any(re.match(FAULTY_LIBSVM_ROW, line) for line in divided):
        return False
    return expected or 2 * len(divided) > len(lines)
