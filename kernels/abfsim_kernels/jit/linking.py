"""Compiling inner kernels to LLVM IR only.

Numba optimises every function, with all its callees, and turns it into machine code. An inner
kernel is only ever linked into an entry point, where that work is done again, so here it is
skipped. That shortens a first run by about a third.
"""

from typing import Any

from llvmlite import ir
from numba.core import codegen, compiler


class _NoMachineCode:
    """Numba's code generator, but for the one call that needs a loaded function."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def __getattr__(self, name: str) -> Any:
        return getattr(self._generator, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass


def _keep_loops_as_written(module: ir.Module) -> None:
    """The loops are short and vectorised by hand; LLVM's unrolling only adds to each one's cost."""
    hints = [
        module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.runtime.disable")]),
        module.add_metadata(
            [ir.MetaDataString(module, "llvm.loop.isvectorized"), ir.IntType(32)(1)]
        ),
    ]
    for function in module.functions:
        earlier = set()
        for block in function.blocks:
            earlier.add(id(block))
            if block.terminator and earlier.intersection(map(id, block.terminator.operands)):
                # A loop's metadata must begin with a reference to itself.
                loop = ir.values.MDValue(module, hints, name=str(len(module.metadata)))
                loop.operands = (loop, *hints)
                block.terminator.set_metadata("llvm.loop", loop)


def record_pointer(words: int) -> ir.Type:
    """The LLVM type of a part. Numba packs no struct of its own, so this one can be recognised."""
    return ir.LiteralStructType([ir.ArrayType(ir.IntType(64), words)], packed=True).as_pointer()


def _describe_arguments(function: ir.Function) -> None:
    """Let LLVM read a record ahead of any loop, and keep vectors in registers across calls."""
    for argument in function.args:
        target = getattr(argument.type, "pointee", argument.type)
        members = target.elements if isinstance(target, ir.LiteralStructType) else ()
        if members and target.packed:
            argument.attributes.dereferenceable = 8 * members[0].count
            argument.attributes.align = 8
        if any(isinstance(member, ir.VectorType) for member in members):
            function.attributes.add("alwaysinline")


class _LinkOnlyLibrary(codegen.JITCodeLibrary):
    hints: frozenset[str] = frozenset()  # from the decorators in `compiling`

    @property
    def codegen(self) -> Any:
        return _NoMachineCode(self._codegen)

    def add_ir_module(self, ir_module: ir.Module) -> None:
        if "autovectorised" not in self.hints:
            _keep_loops_as_written(ir_module)
        for function in ir_module.functions:
            if not function.is_declaration:
                _describe_arguments(function)
                if "inlined" in self.hints:
                    function.attributes.add("alwaysinline")
        super().add_ir_module(ir_module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LinkOnlyCompiler(compiler.Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.hints = getattr(func, "hints", frozenset())
        return super().compile_extra(func)
