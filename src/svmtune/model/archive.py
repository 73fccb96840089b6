"""A JSON document with arrays in it, as one zip file that holds no code.

`model.json` is the document. Each array in it is replaced by `{"$array": NAME}` and stored beside
it in NumPy's .npy format. Members are not compressed, so none can unpack to more than the file's
own size, and the zip's checksums cover every byte of them.
"""

import io
import json
import math
import struct
import zipfile
from collections.abc import Callable
from typing import IO, Any, TypeVar

import numpy as np
from numpy.lib import format as npy

from svmtune import __version__

DOCUMENT = "model.json"
SIGNATURE = b"PK\x03\x04"
FORMAT = "svmtune model"
VERSION = 3

Document = dict[str, Any]
Restored = TypeVar("Restored")

_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    struct.error,
    zipfile.BadZipFile,
)


def write_archive(document: Any, file: IO[bytes]) -> None:
    arrays: dict[str, Any] = {}

    def reference(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            raise TypeError(f"Cannot store {value!r}.")
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = np.ascontiguousarray(value)
        return {"$array": name}

    text = json.dumps(document, default=reference, allow_nan=False, indent=1)
    with zipfile.ZipFile(file, "w") as archive:
        # Naming members by ZipInfo fixes their dates, so that equal models give equal files.
        archive.writestr(zipfile.ZipInfo(DOCUMENT), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def opened(content: bytes, name: str, restore: Callable[[Document], Restored]) -> Restored:
    """What `restore` makes of a model file. Any damage is a `ValueError` that names the file."""
    try:
        document = read_archive(content)
        if document["format"] != FORMAT:
            raise ValueError("it names another format")
        if document["version"] <= VERSION:
            return restore(document)
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{name} is damaged, or is not a model file: {cause}") from error
    raise ValueError(
        f"{name} has model format {document['version']}, and svmtune {__version__} reads formats "
        f"up to {VERSION}. Upgrade svmtune."
    )


def read_archive(content: bytes) -> Any:
    """Raises `ValueError`, `KeyError` or one of zipfile's errors if the content is damaged."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        unread = len(content)

        def read(name: str) -> bytes:
            nonlocal unread
            member = archive.getinfo(name)
            unread -= member.file_size
            if member.compress_type != zipfile.ZIP_STORED or unread < 0:
                raise ValueError(f"{name} is compressed, or larger than the file")
            return archive.read(member)

        def resolve(value: dict[str, Any]) -> Any:
            return _array(read(value["$array"])) if "$array" in value else value

        return json.loads(read(DOCUMENT), object_hook=resolve)


def _array(content: bytes) -> Any:
    stream = io.BytesIO(content)
    npy.read_magic(stream)
    shape, _, dtype = npy.read_array_header_1_0(stream)
    if math.prod(shape) * max(dtype.itemsize, 1) != len(content) - stream.tell():
        raise ValueError("an array is not the size that its header gives")
    stream.seek(0)
    array = npy.read_array(stream, allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)
