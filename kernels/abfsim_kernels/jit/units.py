"""From kernels' bitcode to machine code, in units that all their callers share."""

import pickle
from typing import Any

from llvmlite import binding
from numba.core.registry import cpu_target

from . import cache
from .digests import compiler_digest, digest

KERNEL, CALLEE = "kernel", "callee.{}"  # the only symbols in bitcode that lead to other kernels
_UNIT_BYTES = 25_000  # of bitcode. Inlining a larger kernel would gain nothing.
_loaded: dict[str, Any] = {}  # by symbol: a unit's machine code, or None for another kernel


class Linkable:
    """A kernel's bitcode with its callees'. To Numba it is a library that callers link in.

    A large kernel is a *unit*, with machine code of its own. Callers copy a small one.
    """

    _reload_init = ()

    def __init__(self, symbol: str, bitcode: bytes, callees: "list[Linkable]") -> None:
        self.symbol, self.bitcode, self.callees = symbol, bitcode, callees
        # LLVM links only what is called already, so each copy stands after its last caller.
        below = [copy for callee in callees if not callee.is_unit for copy in callee.copies]
        self.copies: list[Linkable] = [self, *reversed({c.symbol: c for c in below[::-1]}.values())]
        self.is_unit: bool = sum(len(copy.bitcode) for copy in self.copies) > _UNIT_BYTES and all(
            b"alwaysinline" not in line for line in self._module().get_function(symbol).attributes
        )

    def load_units(self) -> None:
        """Give this process the machine code of the units at and below this kernel."""
        if self.symbol not in _loaded:
            for callee in self.callees:
                callee.load_units()
            _loaded[self.symbol] = self._machine_code() if self.is_unit else None

    def _machine_code(self) -> Any:
        """This unit's machine code with its small callees, from the cache or compiled now."""
        generator = cpu_target.target_context.codegen()
        name = f"unit-{digest(compiler_digest(), self.symbol)}"
        if entry := cache.read(name):
            return generator.unserialize_library(pickle.loads(entry))
        library, module = generator.create_library(self.symbol), self._with_copies()
        for value in definitions(module):
            # The loader would let an internal symbol stand for another module's copy of its name.
            if not is_environment(value):
                value.linkage = "external" if value.name == self.symbol else "private"
        library.enable_object_caching()
        library._final_module.link_in(module)
        cache.write(name, pickle.dumps(library.serialize_using_object_code()))
        return library

    def _ensure_finalized(self) -> None:
        pass

    def _get_module_for_linking(self) -> binding.ModuleRef:
        self.load_units()
        return binding.parse_assembly("") if self.is_unit else self._with_copies()

    def _with_copies(self) -> binding.ModuleRef:
        module, *others = [copy._module() for copy in self.copies]
        for other in others:
            module.link_in(other)
        return module

    def _module(self) -> binding.ModuleRef:
        module = binding.parse_bitcode(self.bitcode)
        rename(module, {CALLEE.format(i): callee.symbol for i, callee in enumerate(self.callees)})
        function = module.get_function(KERNEL)
        function.name, function.linkage = self.symbol, "linkonce_odr"
        return module


def rename(module: binding.ModuleRef, names: dict[str, str]) -> None:
    """Rename those of these functions that the module has. LLVM drops those never called."""
    for function in module.functions:
        if function.name in names:
            function.name = names[function.name]


def definitions(module: binding.ModuleRef) -> list[binding.ValueRef]:
    values = [*module.functions, *module.global_variables]
    return [value for value in values if not (value.is_declaration or value.name == KERNEL)]


def is_environment(value: binding.ValueRef) -> bool:
    """Whether it points to a function's Python objects, which `print` in a user's part needs."""
    return value.name.startswith("_ZN08NumbaEnv")
