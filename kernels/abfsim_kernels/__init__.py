"""The compiled core of abfsim. Private: use it through `abfsim`.

State lives in *parts*: objects that hold arrays, and whose methods Numba compiles. Nothing
compiled allocates or checks its input.
"""
