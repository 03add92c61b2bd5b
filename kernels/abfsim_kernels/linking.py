"""Compiling inner kernels to LLVM IR only.

Numba optimises every function, with all its callees, and turns it into machine code. An inner
kernel is only ever linked into an entry point, where that work is done again, so here it is
skipped. This more than halves the time of a first run.
"""

from typing import Any

from numba.core import codegen, compiler


class _NoMachineCode:
    """Numba's code generator, but for the one call that needs a loaded function."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def __getattr__(self, name: str) -> Any:
        return getattr(self._generator, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _LinkOnlyLibrary(codegen.JITCodeLibrary):
    @property
    def codegen(self) -> Any:
        return _NoMachineCode(self._codegen)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LinkOnlyCompiler(compiler.Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)
