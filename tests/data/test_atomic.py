import errno
import io
import os
import stat
from pathlib import Path

import pytest

from svmtune.data.writing import check_writable, write_atomically

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, links and devices")


def write(path, content=b"new", then_raise=None):
    with write_atomically(path) as file:
        file.write(content)
        if then_raise:
            raise then_raise


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    return path


def test_the_file_is_replaced_only_at_the_end(model):
    with write_atomically(model) as file:
        file.write(b"new")
        file.flush()
        assert model.read_bytes() == b"old"
    assert contents(model.parent) == {"model": b"new"}


@pytest.mark.parametrize(
    "error", [KeyboardInterrupt(), ValueError(), FileNotFoundError(2, "No such file", "another")]
)
@pytest.mark.parametrize("name", ["model", "fresh"])
def test_a_failure_passes_through_and_changes_nothing(model, error, name):
    with pytest.raises(type(error)) as caught:
        write(model.with_name(name), then_raise=error)
    assert caught.value is error
    assert contents(model.parent) == {"model": b"old"}


def test_a_full_disk_is_reported_under_the_users_path(model):
    with pytest.raises(OSError, match=r"^cannot write .*model: no space left$") as caught:
        write(model, then_raise=OSError(errno.ENOSPC, "No space left"))
    assert caught.value.errno == errno.ENOSPC
    assert contents(model.parent) == {"model": b"old"}


def test_a_wrapper_may_close_the_file(model):
    with write_atomically(model) as file, io.TextIOWrapper(file, "utf-8") as text:
        text.write("new")
    assert model.read_bytes() == b"new"


@posix_only
def test_a_new_file_has_ordinary_permissions(model):
    write(model.with_name("fresh"))
    assert model.with_name("fresh").stat().st_mode == model.stat().st_mode


@posix_only
def test_an_existing_file_keeps_its_mode(model):
    model.chmod(0o640)
    write(model)
    assert stat.S_IMODE(model.stat().st_mode) == 0o640


@posix_only
@pytest.mark.parametrize("name", ["model", "not-yet-there"])
def test_a_link_is_followed_and_kept(model, name):
    link = model.with_name("link")
    link.symlink_to(name)
    write(link)
    assert link.is_symlink()
    assert model.with_name(name).read_bytes() == b"new"


@posix_only
def test_a_pipe_is_written_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    check_writable(pipe)  # It would wait for a reader if it opened the pipe.
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert reader.read() == b"new"
    assert pipe.is_fifo()


@posix_only
def test_redirected_standard_output_is_appended_to(capfd):
    os.write(1, b"before ")
    write("/dev/stdout")
    os.write(1, b" after")
    assert capfd.readouterr().out == "before new after"


@pytest.mark.parametrize("attempt", [write, check_writable])
@pytest.mark.parametrize(
    ("path", "error", "reason"),
    [
        ("absent/model", FileNotFoundError, "its folder does not exist"),
        (".", IsADirectoryError, "it is a folder, not a file"),
        ("absent/", IsADirectoryError, "it is a folder, not a file"),
    ],
)
def test_a_bad_path_is_named_as_given(tmp_path, monkeypatch, attempt, path, error, reason):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error) as caught:
        attempt(path)
    assert str(caught.value) == f"cannot write {path}: {reason}"
    assert contents(Path()) == {}


@pytest.mark.parametrize("attempt", [write, check_writable])
def test_a_read_only_file_is_not_replaced(model, monkeypatch, attempt):
    monkeypatch.setattr(os, "access", lambda *_: False)  # Modes do not bind an administrator.
    with pytest.raises(PermissionError, match="model: permission denied"):
        attempt(model)
    assert contents(model.parent) == {"model": b"old"}


def test_checking_leaves_no_trace(model):
    check_writable(model)
    check_writable(model.with_name("fresh"))
    assert contents(model.parent) == {"model": b"old"}
