"""The compiled core of abfsim. It is private: use it through `abfsim`.

State lives in *parts*: objects that hold arrays, and whose methods Numba compiles. Nothing compiled
allocates or checks its input. docs/kernels.md explains this dialect, and follows an episode through
the code.

Docstrings use the manual's notation, and give an array's shape in brackets:

    S, A, H   states, actions and steps. Steps count from 0.
    d         the length of a feature vector φ(x, a), which is S·A in a table
    m         the members of an ensemble
    G         the groups of steps that share an estimate: H, or 1 if they are tied
    D         the length of a row φ^τ of the rewards' regression: dH, or d if tied

A shape is that of the mathematics. Most axes are padded with zeros up to whole vectors. A number
that changes is kept in an array of one entry, since a part's attributes are set only once.
"""
