"""Linking compiled functions so that each is optimised once, in a copy that is its caller's own.

Numba optimises a callee again inside every caller above it, and all callers then share whichever
copy was loaded first. That makes compiling slow, and lets the last digits depend on the order.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core import codegen, compiler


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
