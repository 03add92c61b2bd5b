"""The compiled core of abfsim. Private: use it through `abfsim`.

State is NamedTuples of arrays ("parts") whose methods Numba compiles. Nothing here checks its
input, and nothing compiled allocates.
"""
