"""From the LLVM IR that Numba makes of one kernel to bitcode that any process can link."""

import ctypes
from typing import Any

from llvmlite import binding, ir
from numba.core import codegen
from numba.core.environment import lookup_environment

from .units import CALLEE, KERNEL, Linkable, definitions, is_environment, rename

_environments: list[Any] = []  # kept alive, since machine code holds their addresses


def record_pointer(words: int) -> ir.Type:
    """The LLVM type of a part. Numba packs no struct of its own, so this one can be recognised."""
    return ir.LiteralStructType([ir.ArrayType(ir.IntType(64), words)], packed=True).as_pointer()


def _keep_loops_as_written(module: ir.Module) -> None:
    """Keep LLVM from unrolling loops, which are short and vectorised by hand."""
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


class KernelLibrary(codegen.JITCodeLibrary):
    """Receives one kernel's IR. It links no other kernel in, and makes no machine code."""

    def __init__(self, generator: Any, hints: frozenset[str]) -> None:
        super().__init__(generator, KERNEL)
        self.hints, self.callees = hints, list[Any]()

    def add_linking_library(self, library: Any) -> None:
        if not isinstance(library, Linkable):
            super().add_linking_library(library)
        elif all(library.symbol != callee.symbol for callee in self.callees):
            self.callees.append(library)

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

    def bitcode(self, mangled_name: str) -> bytes:
        """The kernel with whatever of Numba's own or a user's `@njit` functions it calls.

        Numba's symbols hold counters that differ between processes, so all are made private.
        """
        self._ensure_finalized()
        whole, needed = self._final_module, binding.parse_assembly("")
        rename(whole, {callee.symbol: CALLEE.format(i) for i, callee in enumerate(self.callees)})
        whole.get_function(mangled_name).name = KERNEL
        for value in definitions(whole):
            value.linkage = "available_externally" if is_environment(value) else "internal"
        needed.link_in(whole)  # which leaves out all that the kernel does not use
        for place, value in enumerate(definitions(needed)):
            if is_environment(value):
                _provide_environment(value.name)
            else:
                value.name = f"private.{place}"
        return needed.as_bitcode()


def _provide_environment(name: str) -> None:
    _environments.append(ctypes.py_object(lookup_environment(name)))
    binding.add_symbol(name, ctypes.addressof(_environments[-1]))
