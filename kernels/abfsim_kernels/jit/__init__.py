"""Everything about Numba itself. It builds on Numba's internals, so `setup.cfg` caps the version.

`parts` gives compiled code its objects, and `compiling` has the decorators. `kernels`, `linking`
and `units` lead from a Python function to machine code, and `cache` keeps that on disk.

The cache has two kinds of entry. One holds a kernel's bitcode. It is named after the kernel's
bytecode, the values that it names and its argument types. The other holds the machine code of a
unit or an entry point, with copies of the small kernels that it calls. It is named after all the
bitcode beneath it.

Every name also holds the versions, the processor, Numba's settings, and the files that generate
LLVM code themselves: this folder, and five in `simd`. An edit to one of those compiles everything.
"""
