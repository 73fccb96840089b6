import bz2
import gzip
import io
import lzma
import random
import sys
import tracemalloc

import pytest

from svmtune.data import limits
from svmtune.data.source import Source, read_source

CONTENT = b"+1 1:0.5 3:2\n-1 2:1.5\n"
PACKERS = {"gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress}
each_archive = pytest.mark.parametrize(("kind", "pack"), PACKERS.items(), ids=PACKERS)


@pytest.fixture
def read(tmp_path):
    def write_and_read(content):
        path = tmp_path / "data.txt"
        path.write_bytes(content)
        return read_source(path).content

    return write_and_read


@each_archive
def test_compression_is_found_from_the_content(read, kind, pack):
    assert read(pack(CONTENT)) == CONTENT


def test_a_misleading_extension_is_ignored(tmp_path):
    path = tmp_path / "plain.gz"
    path.write_bytes(CONTENT)
    assert read_source(path) == Source(str(path), CONTENT)


@each_archive
def test_joined_and_padded_streams_are_all_read(read, kind, pack):
    long = random.Random(0).randbytes(150_000)
    assert read(pack(long) + bytes(8) + pack(CONTENT) + bytes(4)) == long + CONTENT


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_dash_reads_standard_input(monkeypatch, pack):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pack(CONTENT))))
    assert read_source("-") == Source("standard input", CONTENT)


@each_archive
def test_an_archive_cut_off_anywhere_is_refused(read, kind, pack):
    packed = pack(CONTENT)
    for length in range(6, len(packed)):
        with pytest.raises(ValueError, match=f"data.txt: the {kind} archive is cut off"):
            read(packed[:length])


@each_archive
@pytest.mark.parametrize("sound_streams", [0, 1])
def test_a_damaged_stream_is_refused_even_after_a_sound_one(read, kind, pack, sound_streams):
    damaged = bytearray(pack(CONTENT))
    damaged[-7] ^= 0xFF
    with pytest.raises(ValueError, match=f"data.txt: the {kind} archive is damaged"):
        read(sound_streams * pack(CONTENT) + damaged)


def test_a_runaway_archive_is_refused_before_it_is_unpacked(read, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", limits.MIB)
    monkeypatch.setattr(limits, "MAX_EXPANSION", 10)
    two_gib = 2048 * gzip.compress(bytes(limits.MIB))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="unpacks to more than 1 MiB"):
            read(two_gib)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * limits.MIB


def test_a_large_archive_of_ordinary_density_is_read(read, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 1000)
    digits = random.Random(0).randbytes(150_000).hex().encode()
    assert read(gzip.compress(digits)) == digits


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_size_limit_is_exact(read, monkeypatch, pack):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    assert read(pack(1000 * b"1")) == 1000 * b"1"
    with pytest.raises(ValueError, match=r"data\.txt: .*limit"):
        read(pack(1001 * b"1"))


def test_the_size_limit_holds_for_standard_input(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CONTENT)))
    with pytest.raises(ValueError, match="standard input: larger than the limit"):
        read_source("-")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        read_source(tmp_path / "absent")
    assert str(caught.value) == f"cannot read {tmp_path / 'absent'}: there is no such file"


def test_a_folder_is_called_a_folder(tmp_path):
    with pytest.raises(IsADirectoryError, match="it is a folder"):
        read_source(tmp_path)


def test_an_unreadable_file_is_named(tmp_path, monkeypatch):
    def deny(*_):
        raise PermissionError(13, "Permission denied")

    (tmp_path / "private").write_bytes(CONTENT)
    monkeypatch.setattr(type(tmp_path), "open", deny)  # Modes do not bind an administrator.
    with pytest.raises(PermissionError, match=r"^cannot read .*private: permission denied$"):
        read_source(tmp_path / "private")
