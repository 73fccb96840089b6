import pytest

from svmtune.data.reading import read_data


@pytest.fixture(scope="session")
def read_text(tmp_path_factory):
    """`read_data` on a file named `data` that holds the given text or bytes."""
    path = tmp_path_factory.mktemp("reader") / "data"

    def write_and_read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(path, **options)

    return write_and_read
