"""The decorators that compile every inner loop, and how the compiled code is kept and linked.

The cache and the linking extend Numba's private classes, for these reasons:

- Numba's cache misses an edit to a callee in another file, so entries carry a checksum of those.
- It crashes on a damaged entry, raises on a full disk, and ignores a read-only folder.
- It imports its whole compiler before it loads anything, which takes half a second.
- It optimises a callee again inside every caller above it, and all callers then share whichever
  copy was loaded first. That makes compiling slow, and lets the last digits depend on the order.
"""

import functools
import inspect
import logging
import os
import pickle
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import caching, cgutils, codegen, compiler, event, serialize
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import intrinsic
from numpy.typing import NDArray

from svmtune.runtime.clock import around_forks, working_clock

IS_INTERPRETED = bool(numba.config.DISABLE_JIT)
"""Under NUMBA_DISABLE_JIT=1, which debuggers and coverage tools need, every loop runs as Python."""

Function = TypeVar("Function", bound=Callable[..., object])
Result = TypeVar("Result")

index = cast(Callable[[Any], int], np.int64)
"""Numba compiles a callee anew for each literal or narrower integer. This makes all of them one."""

_CACHE_LINE = 64
_PACKAGE = Path(__file__).parents[1]
_IMPORTED_MODULE = re.compile(rb"^from svmtune(?:\.| import )([\w.]+)", re.MULTILINE)
_NAMED_FOLDER, _BESIDE_THE_SOURCE, _USERS_FOLDER, *_ = caching.CacheImpl._locator_classes


def compiled(function: Function) -> Function:
    """Compile on first use, with exact floating-point semantics and without the GIL."""
    return _compile(function, fastmath=False)


def fused(function: Function) -> Function:
    """Like `compiled`, but a product and a sum may round once. Nothing is reordered."""
    return _compile(function, fastmath={"contract"})


def fused_by_address(function: Callable[..., None], signature: Any) -> Any:
    """Like `fused`, but compiled now, as a C function whose `address` other code may call."""
    if IS_INTERPRETED:
        return SimpleNamespace(address=function)
    options, cache = {"error_model": "numpy", "fastmath": {"contract"}}, _cache_for(function)
    c_function: Any = CFunc(function, (signature.args, signature.return_type), {}, options)
    c_function._cache = cache
    # Numba announces no compilation of a C function.
    with working_clock.stopped(), _releasing_locks():
        c_function.compile()
    return c_function


def vectorised(function: Function) -> Function:
    """Like `fused`, and sums may be reordered. NaN and infinity keep their meaning."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def inner(function: Function) -> Function:
    """Mark a compiled function that Python never calls, which spares compiling its wrapper."""
    if not IS_INTERPRETED:  # Its callers' entries in the cache hold its code.
        function._cache = caching.NullCache()  # type: ignore[attr-defined]
    return _with_options(function, no_cpython_wrapper=True)


def brief(function: Function) -> Function:
    """Mark a compiled function as over in microseconds, less than handing over the GIL takes."""
    return _with_options(function, nogil=False)


def borrowing(function: Function) -> Function:
    """Mark a compiled function that makes no array, and so need not count references to any.

    A count is an atomic operation, which threads that share a matrix would fight over.
    """
    return _with_options(function, _nrt=False)


def in_llvm(twin: Callable[..., Result]) -> Callable[[Callable[..., Any]], Callable[..., Result]]:
    """Define a Numba intrinsic that does what `twin` does. Interpreted code gets the twin."""
    return lambda typer: twin if IS_INTERPRETED else intrinsic(prefer_literal=True)(typer)


@in_llvm(lambda: None)
def fence(_: Any) -> Any:
    """Keeps a flag and the data that it vouches for in order, as other threads see them."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        builder.fence("acq_rel")
        return context.get_dummy_value()

    return numba.void(), emit


def _view(value: Any) -> Any:
    value = np.asarray(value)
    return value.view(f"{'i' if value.dtype.kind == 'f' else 'f'}{value.itemsize}")[()]


@in_llvm(_view)
def reinterpret(_: Any, value: Any) -> Any:
    """From a float to the integer with the same bits, or back. Numba's `view` compiles slowly."""
    family = "int" if isinstance(value, numba.types.Float) else "float"
    other = getattr(numba, f"{family}{value.bitwidth}")
    return other(value), lambda context, builder, _, given: builder.bitcast(
        given[0], context.get_value_type(other)
    )


@in_llvm(lambda value: np.int32(_view(value) >> (8 * value.itemsize - 32)))
def high_bits(_: Any, value: Any) -> Any:
    """A float's highest 32 bits, as an integer."""

    def emit(_context: Any, builder: Any, _: Any, given: Any) -> Any:
        whole = ir.IntType(value.bitwidth)
        bits = builder.lshr(builder.bitcast(given[0], whole), whole(value.bitwidth - 32))
        return builder.trunc(bits, ir.IntType(32))

    return numba.int32(value), emit


@in_llvm(cast(Callable[..., NDArray[Any]], np.empty))
def empty(_: Any, shape: Any, dtype: Any) -> Any:
    """As `np.empty`, which is compiled anew for each use and aligns to half a cache line only."""
    kind = numba.types.Array(dtype.dtype, getattr(shape, "count", 1), "C")
    sizes_type = numba.types.UniTuple(numba.intp, 2) if kind.ndim == 2 else numba.intp

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        sizes = cgutils.unpack_tuple(builder, given[0]) if kind.ndim == 2 else [given[0]]
        item = context.get_data_type(kind.dtype)
        strides = [cgutils.intp_t(context.get_abi_sizeof(item))]
        for size in reversed(sizes):
            strides.insert(0, builder.mul(strides[0], size))
        owner = context.nrt.meminfo_alloc_aligned(builder, strides.pop(0), _CACHE_LINE)
        data = builder.bitcast(context.nrt.meminfo_data(builder, owner), item.as_pointer())
        array = context.make_array(kind)(context, builder)
        layout = {"shape": sizes, "strides": strides, "itemsize": strides[-1]}
        context.populate_array(array, data=data, meminfo=owner, **layout)
        return array._getvalue()

    return kind(sizes_type, dtype), emit


def _compile(function: Function, fastmath: set[str] | bool) -> Function:
    if IS_INTERPRETED:  # Compiled code overflows and divides by zero without a warning.
        return np.errstate(all="ignore")(function)
    cache = _cache_for(function)
    dispatcher = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        fastmath=fastmath,
        no_cfunc_wrapper=True,
        _nrt=True,  # Or else it would inherit this from whichever caller is compiled first.
        pipeline_class=_Pipeline,
    )
    dispatcher._cache, dispatcher.compile = cache, _releasing_locks()(dispatcher.compile)
    return cast(Function, dispatcher)


@contextmanager
def _releasing_locks() -> Iterator[None]:
    """Ctrl-C can leave the compiler's locks held, and another thread would then wait for ever."""
    locks = global_compiler_lock._lock, llvm.ffi.lib._lock._lock
    taken_here = [lock for lock in locks if not lock._is_owned()]
    try:
        yield
    finally:
        for lock in taken_here:
            while lock._is_owned():
                lock.release()


def _with_options(function: Function, **options: object) -> Function:
    if not IS_INTERPRETED:
        function.targetoptions.update(options)  # type: ignore[attr-defined]
    return function


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    """Says once why a first run is slow. Numba reports only what its cache does not have."""

    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("svmtune."):
            self.given = True
            logging.getLogger("svmtune").warning(
                "Compiling for this processor, which takes up to half a minute. Later runs reuse "
                "the result."
            )

    def on_end(self, ended: event.Event) -> None:
        pass


def _cache_for(function: Callable[..., object]) -> Any:
    """The function's cache. This renames the function, so call it before Numba sees that."""
    # Numba's cache misses edits to a callee in another file. It names its entries after the
    # function, so a name that carries the sources' checksum goes stale with any of them.
    function.__qualname__ += f"_{_checksum(Path(inspect.getfile(function)).parent)}"
    try:
        return _Cache(function)
    except RuntimeError:  # The function has no source file.
        return caching.NullCache()


class _ReadOnly(_BESIDE_THE_SOURCE):  # type: ignore[misc,valid-type]
    """The last choice of folder. Without it, Numba reads no cache if it can write to none."""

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
        """As Numba's own, but without first importing all that Numba can compile."""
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
        """Other folders to read, which whoever installed the package may have filled."""
        kinds = [_NAMED_FOLDER] * bool(numba.config.CACHE_DIR) + [_BESIDE_THE_SOURCE, _USERS_FOLDER]
        folders = [kind(function, inspect.getfile(function)).get_cache_path() for kind in kinds]
        # Numba has found those before its choice to be unwritable.
        chosen = folders.index(self.cache_path) if self.cache_path in folders else 0
        later = folders[chosen + 1 :]
        return folders[:chosen] + [folder for folder in later if not os.access(folder, os.W_OK)]


@functools.cache
def _checksum(folder: Path) -> str:
    return f"{zlib.crc32(b''.join(_sources(folder).values())):08x}"


def _sources(folder: Path) -> dict[Path, bytes]:
    """The files that compiled code in `folder` may take callees, constants or options from.

    They are the compiled modules of that folder and of the solver's, and all that those import.
    """
    paths = sorted({*folder.glob("*.py"), *(_PACKAGE / "solver").glob("*.py")})
    texts = {path: path.read_bytes() for path in paths}
    own = {path: text for path, text in texts.items() if b"svmtune.runtime.compiled" in text}
    names = {name.decode() for text in own.values() for name in _IMPORTED_MODULE.findall(text)}
    imported = (_PACKAGE / f"{name.replace('.', '/')}.py" for name in sorted(names))
    return own | {path: path.read_bytes() for path in imported if path.is_file()}


class _Pipeline(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = library = _Library(self.state.targetctx.codegen(), "svmtune")
        library.is_inner = self.state.flags.no_cpython_wrapper
        library.enable_object_caching()


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Callers link its code as it was written. Only a function that Python calls is optimised."""

    is_inner = False

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        own, self._shared_module = self._final_module, self._final_module.clone()
        for function, shared in zip(own.functions, self._shared_module.functions, strict=True):
            if function.is_declaration:
                continue
            is_exported = function.linkage == llvm.Linkage.external
            if is_exported:
                shared.linkage = llvm.Linkage.linkonce_odr
            # Only the names of compiled Python begin so. Numba's runtime must stay shared.
            if function.name.startswith("_ZN") and (self.is_inner or not is_exported):
                function.linkage = llvm.Linkage.internal

        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.loop_unrolling = True
        options.slp_vectorization = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        first = llvm.create_new_module_pass_manager()
        first.add_global_dead_code_eliminate_pass()
        rounds = [first]
        if not self.is_inner:
            # A loop that still counted references could not be vectorised.
            first.add_sroa_pass()
            first.add_instruction_combine_pass()
            first.add_simplify_cfg_pass()
            rounds.append(builder.getModulePassManager())
        for passes in rounds:
            passes.add_refprune_pass()
            passes.run(own, builder)


event.register("numba:compile", _CompilationNotice())
around_forks(global_compiler_lock)
