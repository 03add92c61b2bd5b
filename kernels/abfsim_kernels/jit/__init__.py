"""Everything about Numba itself. It builds on Numba's internals, so `setup.cfg` caps the version.

The cache has two kinds of entry. A kernel's holds its bitcode, and is named after its bytecode, the
values that it names and its argument types. A unit's or an entry point's holds machine code, with
copies of the small kernels that it calls, and is named after all bitcode beneath it. Every name
also holds the versions, the processor, Numba's settings, and the files that generate LLVM code
themselves: this folder, and five in `simd`. An edit to one of those compiles everything.
"""
