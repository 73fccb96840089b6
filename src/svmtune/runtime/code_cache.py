"""Keeping compiled code between runs, and linking it so that each function is optimised once.

Numba optimises a callee again inside every caller above it, and all callers then share whichever
copy was loaded first. That makes compiling slow, and lets the last digits depend on the order.
"""

import functools
import inspect
import logging
import os
import pickle
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from llvmlite.binding import Linkage
from numba.core import caching, codegen, compiler, serialize
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).parents[1]
_IMPORTED_MODULE = re.compile(rb"^from svmtune(?:\.| import )([\w.]+)", re.MULTILINE)
_NAMED_FOLDER, _BESIDE_THE_SOURCE, _USERS_FOLDER, *_ = caching.CacheImpl._locator_classes


def cache_for(function: Callable[..., object]) -> Any:
    """It renames `function`, so call it before Numba sees the function."""
    # Numba's cache misses edits to a callee in another file. It names its entries after the
    # function, so a name that carries the sources' checksum goes stale with any of them.
    function.__qualname__ += f"_{_checksum(Path(inspect.getfile(function)).parent)}"
    try:
        return _Cache(function)
    except RuntimeError:  # The function has no source file.
        return caching.NullCache()


class _ReadOnly(_BESIDE_THE_SOURCE):  # type: ignore[misc,valid-type]
    """Where no folder can be written to, Numba would not read any either."""

    def ensure_cache_path(self) -> None:
        pass


class _Serialiser(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (*caching.CacheImpl._locator_classes, _ReadOnly)


class _Files(caching.IndexDataCacheFile):  # type: ignore[misc]
    """One function's index and entries in one folder.

    An entry has a checksum, as damaged machine code would crash the process. It repeats its key,
    as a failed write or a race between processes can leave the index pointing at another entry.
    """

    def save(self, key: Any, data: Any) -> None:
        content = serialize.dumps((self._version, self._source_stamp, key, data))
        super().save(key, (zlib.crc32(content), content))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # Unpickling a damaged file can raise anything.
            checksum, content = super().load(key)
            if checksum == zlib.crc32(content):
                *identity, data = pickle.loads(content)
                if identity == [self._version, self._source_stamp, key]:
                    return data
        return None

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):
            index = super()._load_index()
            own = {self._data_name(number + 1) for number in range(len(index))}
            if set(index.values()) == own:
                return dict(index)
        return {}


class _Folders:
    """Writes to the first folder, and reads from any."""

    def __init__(self, files: list[_Files]) -> None:
        self._files, self.save, self.flush = files, files[0].save, files[0].flush

    def load(self, key: Any) -> Any:
        return next(filter(None, (files.load(key) for files in self._files)), None)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Serialiser
    _has_warned = False

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        name, stamp = self._impl.filename_base, self._impl.locator.get_source_stamp()
        folders = dict.fromkeys([self.cache_path, *self._read_only_folders(function)])
        self._cache_file = _Folders([_Files(folder, name, stamp) for folder in folders])

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, which loading has no need of."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except OSError as error:
            if not _Cache._has_warned:
                _Cache._has_warned = True
                logging.getLogger("svmtune").warning(
                    f"Cannot keep the compiled code in {self.cache_path}: {error.strerror}. The "
                    "next run will compile again. NUMBA_CACHE_DIR can name another folder."
                )

    def _read_only_folders(self, function: Callable[..., object]) -> list[str]:
        """Whoever built an image, or installed the package, may have filled one of them."""
        kinds = [_NAMED_FOLDER] * bool(numba.config.CACHE_DIR) + [_BESIDE_THE_SOURCE, _USERS_FOLDER]
        folders = [kind(function, inspect.getfile(function)).get_cache_path() for kind in kinds]
        # Numba has found those before its choice to be unwritable.
        chosen = folders.index(self.cache_path) if self.cache_path in folders else 0
        later = folders[chosen + 1 :]
        return folders[:chosen] + [folder for folder in later if not os.access(folder, os.W_OK)]


@functools.cache
def _checksum(folder: Path) -> str:
    """Of the compiled sources in `folder` and in the solver's, and of the modules that they import.

    Those hold the compiler's options, and constants that are frozen into the code.
    """
    paths = sorted({*folder.glob("*.py"), *(_PACKAGE / "solver").glob("*.py")})
    sources = [text for path in paths if b"svmtune.runtime.compiled" in (text := path.read_bytes())]
    names = {name.decode() for text in sources for name in _IMPORTED_MODULE.findall(text)}
    imported = (_PACKAGE / f"{name.replace('.', '/')}.py" for name in sorted(names))
    sources += [path.read_bytes() for path in imported if path.is_file()]
    return f"{zlib.crc32(b''.join(sources)):08x}"


class Pipeline(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        kind = _CalleeLibrary if self.state.flags.no_cpython_wrapper else _Library
        self.state.library = kind(self.state.targetctx.codegen(), "svmtune")
        self.state.library.enable_object_caching()


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    _PRIVATE: tuple[Linkage, ...] = (Linkage.linkonce_odr,)

    def _optimize_functions(self, module: Any) -> None:
        """The whole module's passes include these."""
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            is_python = (
                function.name.startswith("_ZN") and not function.is_declaration
            )  # Not the runtime.
            if is_python and function.linkage in self._PRIVATE:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class _CalleeLibrary(_Library):
    """Callers get its code as it was written. Its own copy is private, and so is dropped unused."""

    _PRIVATE = (Linkage.linkonce_odr, Linkage.external)

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for function in self._shared_module.functions:
            if function.linkage == Linkage.external and not function.is_declaration:
                function.linkage = Linkage.linkonce_odr
        super()._optimize_final_module()
